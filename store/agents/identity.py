"""Who is calling, and where each agent keeps its own files."""

import os
from pathlib import Path

from aimem.store.base.model import USER, Actor

AGENTS = ("claude", "codex", "gemini", "cursor", "opencode", "hermes")

# The variable that marks an agent's shell, and the one that holds its session, if any. An agent
# that another started sees both sets; Claude Code, the likeliest to start one, comes last.
_SHELLS = {
    "codex": ("CODEX_SESSION_ID", "CODEX_SESSION_ID"),
    "gemini": ("GEMINI_CLI", ""),
    "cursor": ("CURSOR_AGENT", ""),
    "opencode": ("OPENCODE_SESSION_ID", "OPENCODE_SESSION_ID"),
    "hermes": ("HERMES_SESSION_ID", "HERMES_SESSION_ID"),
    "claude": ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID"),
}


def current_actor(name: str | None = None, session: str | None = None) -> Actor:
    """The named actor, else `AIMEM_AGENT`, else the agent whose shell this is, else the user."""
    shell = next((agent for agent, (mark, _) in _SHELLS.items() if os.environ.get(mark)), USER)
    name = name or os.environ.get("AIMEM_AGENT") or shell
    if session is None and name in _SHELLS:
        session = os.environ.get(_SHELLS[name][1])
    return Actor(name, session)


def agent_folder(agent: str) -> Path:
    """The agent's user-level folder, wherever its own variables have moved it."""

    def moved(variable: str, usual: Path) -> Path:
        return Path(os.environ.get(variable) or usual)

    home = Path.home()
    return {
        "claude": moved("CLAUDE_CONFIG_DIR", home / ".claude"),
        "codex": moved("CODEX_HOME", home / ".codex"),
        "gemini": moved("GEMINI_CLI_HOME", home) / ".gemini",
        "cursor": home / ".cursor",
        "opencode": moved("XDG_CONFIG_HOME", home / ".config") / "opencode",
        "hermes": moved("HERMES_HOME", home / ".hermes"),
    }[agent]
