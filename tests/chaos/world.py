"""A scratch home and repository for one round, and what must hold of a store at any moment."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from aimem.store.db import tables
from aimem.store.memories.events import select_events
from aimem.store.memories.projection import outdated_ids
from aimem.store.search import index
from tests.support import Repo, clean_environment


@contextmanager
def scratch_world():
    """A new repository. Until the block ends, this process's environment is a clean one."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="aimem-chaos-") as folder:
        environment = clean_environment(Path(folder).resolve())
        os.environ.clear()
        os.environ.update(environment)
        try:
            yield Repo.create(Path(folder).resolve() / "shop")
        finally:
            os.environ.clear()
            os.environ.update(before)


def data_folder():
    return Path(os.environ["AIMEM_HOME"])


def assert_sound(store):
    db = store._core.scope.db
    assert db.rows("PRAGMA integrity_check") == [("ok",)]
    events = select_events(db, tables.Event.select())
    ids = {event.id for event in events}
    assert all(event.is_intact() and (not event.parent or event.parent in ids) for event in events)
    assert outdated_ids(db) == []
    assert index.problems(db) == []


def everything(store):
    """Every memory by its text, read without verifying it."""
    store.revision()
    return {memory.text: memory for memory in store._core.scope.memories()}
