"""How a vendor's module says what belongs in its agent's settings."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.home import Home

SERVER = "aimem"
HOOK_TOOL = "hook"
_TOOL_TIMEOUT = 20  # Seconds: enough for a server to start. Agents would wait up to ten minutes.
# They say where the store and the sources are. Some agents hide them from a server, not a hook.
PLACE_VARIABLES = (
    *("AIMEM_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "HERMES_HOME"),
)

Keys = tuple[str, ...]


class Server(NamedTuple):
    """Our entry among the MCP servers. Fields that the user adds to it stay."""

    keys: Keys
    fields: Mapping[str, Any]


class Hooks(NamedTuple):
    """Our items in one event's list of hooks."""

    keys: Keys
    items: Sequence[Any]


class Listed(NamedTuple):
    """A value that a list must hold."""

    keys: Keys
    value: str


class Default(NamedTuple):
    """A setting that we make unless the user has. A `shared` one serves others' entries too."""

    keys: Keys
    value: Any
    shared: bool = False


Entry = Server | Hooks | Listed | Default


class SettingsFile(NamedTuple):
    path: Path
    entries: Sequence[Entry]


class Plugin(NamedTuple):
    """A file that is wholly ours, as its first line says."""

    path: Path
    content: str


Wiring = SettingsFile | Plugin


class Launcher(NamedTuple):
    """How one agent is to start aimem, so that its hooks and its server open the same store."""

    agent: str
    program: str
    options: tuple[str, ...] = ()
    has_sh: bool = os.name != "nt"

    @classmethod
    def of(cls, agent: str, home: Home) -> Launcher:
        # One folder for both is what --home makes, so naming it is exact, whatever chose it.
        options = ("--home", str(home.data)) if home.data == home.config else ()
        return cls(agent, _program(), options)

    @property
    def server(self) -> dict[str, Any]:
        return {"command": self.program, "args": ["mcp", "--agent", self.agent, *self.options]}

    @property
    def server_with_places(self) -> dict[str, Any]:
        """For an agent that gives a server only the variables that its entry spells out."""
        names = [name for name in PLACE_VARIABLES if name != "AIMEM_HOME" and os.environ.get(name)]
        return self.server | ({"env": {name: os.environ[name] for name in names}} if names else {})

    @property
    def hook_argv(self) -> list[str]:
        return [self.program, "hook", self.agent, *self.options]

    @property
    def plain(self) -> str:
        import shlex

        if self.has_sh:
            return shlex.join(self.hook_argv)
        # Forward slashes mean the same to cmd, PowerShell and Git Bash.
        words = (word.replace("\\", "/") for word in self.hook_argv)
        return " ".join(word if shlex.quote(word) == word else f'"{word}"' for word in words)

    @property
    def awaited(self) -> str:
        """A hook whose answer counts. If aimem is gone, the agent must still get its prompt."""
        return f"{self.plain} 2>/dev/null || true" if self.has_sh else self.plain

    def detached(self, unless: str | None = None) -> str:
        """A hook that the agent does not wait for, unless its payload holds the given text."""
        if not self.has_sh:
            return self.plain
        feed = 'printf %s "$aimem_event" |'
        run = f"({feed} {self.plain}) >/dev/null 2>&1 &"
        if unless:
            run = f"case $aimem_event in *'{unless}'*) {feed} {self.awaited};; *) {run} ;; esac"
        return f"aimem_event=$(cat); {run}"


def _program() -> str:
    """This installation's `aimem`, by a full path, as an agent's PATH may not be the user's."""
    import shutil
    import sysconfig

    on_path = shutil.which("aimem")
    folders = (os.path.dirname(sys.argv[0]) or None, sysconfig.get_path("scripts"))
    own = shutil.which("aimem", path=os.pathsep.join(filter(None, folders)))
    # A link on the PATH, such as pipx makes, outlasts the environment behind it.
    found = on_path if on_path and (not own or os.path.samefile(own, on_path)) else own
    return os.path.abspath(found) if found else "aimem"


def command_hook(command: str, matcher: str | None = None, **options: Any) -> dict[str, Any]:
    return _group({"type": "command", "command": command, **options}, matcher)


def tool_hook(*fields: str, matcher: str | None = None) -> dict[str, Any]:
    """A hook that calls the running server with these fields of the payload, in its own shape."""
    template: dict[str, Any] = {}
    for field in ("hook_event_name", "session_id", "cwd", *fields):
        parent, _, name = field.rpartition(".")
        (template.setdefault(parent, {}) if parent else template)[name] = f"${{{field}}}"
    call = {"type": "mcp_tool", "server": SERVER, "tool": HOOK_TOOL, "input": template}
    return _group(call | {"timeout": _TOOL_TIMEOUT}, matcher)


def _group(handler: dict[str, Any], matcher: str | None) -> dict[str, Any]:
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [handler]}


def hooks(**by_event: Sequence[Any]) -> list[Entry]:
    return [Hooks(("hooks", event), items) for event, items in by_event.items()]


def is_our_command(command: str) -> bool:
    return bool(re.search(r"""(?i)(?<![\w-])aimem(\.exe)?["']* hook """, command))
