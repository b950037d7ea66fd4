"""The commands. Each is imported only when it is run, or when help lists them all."""

from importlib import import_module
from keyword import iskeyword

from aimem.headless.call import Command

# The module that declares each command, in the order that help lists them.
_MODULES = (
    ("curate", "add"),
    ("read", "query"),
    ("curate", "show edit move link pin unpin confirm expire restore approve reject"),
    ("review", "verify"),
    ("audit", "audit"),
    ("review", "prune"),
    ("data", "import export"),
    ("review", "sources log undo rollback revert"),
    ("curate", "purge task"),
    ("sessions", "sessions handoff capture"),
    ("agents", "install uninstall mcp hook"),
    ("data", "sync trust settle backup doctor workspace"),
    ("read", "locate completions"),
)
NAMES = {name: module for module, names in _MODULES for name in names.split()}


def load(name: str) -> Command:
    module = import_module(f"{__name__}.{NAMES[name]}")
    found: Command = getattr(module, f"{name}_" if iskeyword(name) else name)
    return found
