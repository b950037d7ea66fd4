"""What happens in an agent's session, in words that belong to no vendor."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

# "resume" is a session that goes on, after a pause or a compaction. "compaction" is a warning of
# one, from an agent that takes no text then.
EventKind = Literal[
    "start", "resume", "compaction", "prompt", "success", "failure", "edit", "message", "end"
]
OPENINGS = ("start", "resume")  # Those that the brief answers.

# Opens an agent that gets its handoff from a hook. It is ours, so it is nobody's goal.
TAKE_OVER = "Take over the work that the aimem handoff describes."
_SHORTEST_GOAL = 12  # Bytes: more than "go on" or "yes please", and four CJK characters.


class SessionEvent(NamedTuple):
    kind: EventKind
    session: str = ""
    directory: str = ""
    text: str = ""  # The prompt, the failed command's output, or the agent's message.
    command: str = ""
    exit_code: int | None = None
    files: tuple[str, ...] = ()


def command_event(command: str, exit_code: int | None, output: str) -> list[SessionEvent]:
    """Nothing for a command that is still running, or never ran."""
    if not command.strip() or exit_code is None:
        return []
    if exit_code == 0:
        return [SessionEvent("success", command=command, exit_code=0)]
    return [SessionEvent("failure", text=output, command=command, exit_code=exit_code)]


def edit_event(paths: Iterable[str]) -> list[SessionEvent]:
    files = tuple(dict.fromkeys(path for path in paths if path))
    return [SessionEvent("edit", files=files)] if files else []


def in_session(events: Iterable[SessionEvent], session: str, directory: str) -> list[SessionEvent]:
    return [event._replace(session=session, directory=directory) for event in events]


def states_a_goal(prompt: str) -> bool:
    """Whether a prompt says what the user wants, unlike "go on" or a notice from the client."""
    text = prompt.strip()
    return len(text.encode(errors="replace")) >= _SHORTEST_GOAL and not (
        text == TAKE_OVER
        or (text.startswith("/") and " " not in text)
        or (text.startswith("<") and text.endswith(">"))
    )


def within(root: Path, event: SessionEvent) -> SessionEvent:
    """The event with only those of its files that lie in the checkout, relative to it."""
    found = []
    for name in event.files:
        try:
            path = Path(os.path.realpath(root / event.directory / name))
            found.append(path.relative_to(root).as_posix())
        except (OSError, ValueError):
            continue
    return event._replace(files=tuple(found))
