"""The commands. Each is imported only when it is run, or when help lists them all."""

from importlib import import_module
from keyword import iskeyword

from aimem.headless.command import Command

# The module that declares each command, in the order that help lists them.
_MODULES = {
    "adding": ("add",),
    "query": ("query",),
    "curation": (
        *("show", "edit", "link", "pin", "unpin", "confirm"),
        *("expire", "restore", "approve", "reject"),
    ),
    "verify": ("verify",),
    "prune": ("prune",),
    "exchange": ("import", "export"),
    "sources": ("sources",),
    "history": ("log", "undo", "rollback", "revert"),
    "purge": ("purge",),
    "task": ("task",),
    "handoff": ("handoff",),
    "install": ("install", "uninstall"),
    "mcp": ("mcp",),
    "hook": ("hook",),
    "sync": ("sync", "trust", "settle"),
    "recovery": ("backup", "doctor"),
    "workspace": ("workspace",),
    "shell": ("locate", "completions"),
}
NAMES = {name: module for module, names in _MODULES.items() for name in names}


def load(name: str) -> Command:
    module = import_module(f"{__name__}.{NAMES[name]}")
    found: Command = getattr(module, f"{name}_" if iskeyword(name) else name)
    return found
