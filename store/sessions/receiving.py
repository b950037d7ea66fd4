"""The first thing done with a hook's events. It needs no database, so it works when none opens."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aimem.store.agents.events import OPENINGS, SessionEvent
from aimem.store.base.git import Repository
from aimem.store.base.home import Home
from aimem.store.base.model import Actor
from aimem.store.sessions import owed, spool
from aimem.store.workspaces.identity import resolve_directory


def checkout_root(directory: str | os.PathLike[str]) -> Path:
    found = resolve_directory(directory)
    repository = Repository.holding(found)
    return repository.root if repository else found


def receive(
    home: Home, root: Path, actor: Actor, events: Sequence[SessionEvent]
) -> list[SessionEvent]:
    """Set aside one payload's events, and give those to answer: a missed start among them."""
    answered = [event for event in events if event.kind != "compaction"]
    for event in events:
        if event.kind in (*OPENINGS, "compaction"):
            with suppress(OSError):
                spool.make_folder(home)
            owed.note(home, actor, fresh=event.kind == "start")
        else:
            spool.put(home, root, actor, event)
    if answered and answered[0].kind == "prompt" and (missed := owed.opening(home, actor)):
        answered.insert(0, SessionEvent(missed))
    return answered
