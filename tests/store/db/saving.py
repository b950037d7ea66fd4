"""Saves a store in the current format: `python -m tests.store.db.saving`.

Run it once for each new format. A saved store stands for what users have, and never changes.
"""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from aimem.store import Store
from aimem.store.db.schema import FORMAT
from tests.chaos.world import scratch_world
from tests.support import Clock, Repo

FOLDER = Path(__file__).parent / "formats"
SAVED_AT = 1_800_000_000
FILES = {"CLAUDE.md": "## Style\n\n- Use tabs\n- Wrap at 100\n", "src/auth.py": "TIMEOUT = 30\n"}


def the_repository(root, setenv):
    """The same first commit every time, so that a saved store knows it for its own."""
    for who in ("AUTHOR", "COMMITTER"):
        setenv(f"GIT_{who}_DATE", f"{SAVED_AT - 1000} +0000")
    root.mkdir(parents=True)
    repo = Repo(root)
    repo.git("init", "-q", "-b", "main")
    repo.commit(FILES, "Start")
    return repo


def _fill(store):
    codex = store.acting_as("codex", "session-1")
    store.pin(store.search("tabs")[0].id)
    old = codex.add("Queue is Redis", tier="decision", rationale="Familiar", task="queue")
    store.add("Queue is NATS", tier="decision", topics=["queue"], supersedes=old.id)
    store.confirm(store.add("`TIMEOUT` is 30", anchors=["src/auth.py:TIMEOUT"]).id)
    store.add("毎晩キャッシュを削除する", is_global=True)
    store.add("Staging is down", tier="ephemera", ttl="2h")
    codex.expire(store.add("Deploy only from main", pinned=True).id)
    store.purge(store.add("zebraquartz").id)
    for _ in range(2):
        store.upkeep.add_failure("python app.py", "ModuleNotFoundError: No module named 'yaml'")
    store.handoffs.send(store.handoffs.draft("codex", "Finish the queue"))
    store.edit(store.add("Port is 80").id, text="Port is 8443")


def save():
    with scratch_world() as scratch:
        repo = the_repository(scratch.root.parent / "saved" / "shop", os.environ.__setitem__)
        with Store.open(repo.root, clock=Clock(SAVED_AT)) as store:
            _fill(store)
            memories = store.exchange.export()
        with closing(sqlite3.connect(store.home.store, isolation_level=None)) as db:
            db.execute(
                "UPDATE checkout SET root = '/home/dev/shop', common_dir = '/home/dev/shop/.git'"
            )
            db.execute("VACUUM")
        content = store.home.store.read_bytes()
        assert os.fsencode(scratch.root.parent) not in content
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{FORMAT}.db.gz").write_bytes(gzip.compress(content, mtime=0))
    stored = [memory for memory in memories if not memory["source"]]
    (FOLDER / f"{FORMAT}.json").write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    save()
