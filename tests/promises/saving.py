"""Saves what a user of the installed release has on disk: `python -m tests.promises.saving NAME`.

Run it once for each release, from that release's source. The archive never changes afterwards.

    shop/           the repository
    laptop/         a data folder: the store, the cache, a capture not yet written, the sync key
    memory.git/     the remote, with a branch of the laptop's and one of a second device's
    export.json     `aimem export`, and notes/ its Markdown form
    seen.json       what the library said of the laptop's store, just before it was closed

The sync key is made for the archive, and guards nothing else.
"""

import json
import shutil
import sqlite3
import sys
import tarfile
import zlib
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from aimem.store import Store
from tests.promises.world import DRIFT, FAILURE, FILES, claude_event, run, scratch_folder
from tests.support import Clock, Repo

FOLDER = Path(__file__).parent / "releases"
_PLACE = "/home/dev"  # Stands in the archive for the folder that it is unpacked into.
_UNWRITTEN = "s2"  # The session whose capture is still in its file.
_DATABASES = ("aimem.db", "cache.db")

# Stemmers disagree on these words, and an index holds stems.
WORDS = {
    "js": "Bundle the js with esbuild",
    "possibly": "The importer is possibly too slow",
    "added": "Coupons were added for the spring sale",
    "day": "Backups run once a day",
    "generously": "Timeouts are set generously",
    "dying": "Workers keep dying at midnight",
    "削除": "毎晩キャッシュを削除する",
    "größe": "Die Größe der Bilder ist begrenzt",
    "c++": "The pricing core is C++",
}
# One of each kind of anchor.
ANCHORED = {
    "path": "Rates are in `src/rates.py`",
    "glob": "Migrations match `migrations/*.sql`",
    "link": "Read [the guide](docs/guide.md) first",
    "span": "The tax bands are at src/rates.py:1-2",
    "symbol": "Call `hash_password()` on every secret",
    "home": "`monthly()` in `src/reports.py` sums the month",
    "flag": "Pass `--dry-run` to see what would happen",
    "command": "Run `make test` before pushing",
    "dependency": "We fetch with `httpx`",
    "version": "We need Python 3.11+",
    "value": "`TIMEOUT` is 30",
}


def unpack(release, folder):
    """Lay the archive out as if it had been written in this folder."""
    with tarfile.open(FOLDER / release / "disk.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    _move(folder / "laptop", _PLACE, str(folder))
    return json.loads((folder / "seen.json").read_text(encoding="utf-8"))


def _move(data, old, new):
    """Rewrite the paths that a data folder holds. No event holds one, so hashes still hold."""
    for name in _DATABASES:
        with closing(sqlite3.connect(data / name, isolation_level=None)) as db:
            columns = db.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                "WHERE t.type = 'table' AND c.type = 'TEXT' AND t.name != 'event'"
            ).fetchall()
            db.execute("PRAGMA synchronous = OFF")
            for table, column in columns:
                db.execute(
                    f'UPDATE "{table}" SET "{column}" = replace("{column}", ?1, ?2) '
                    f'WHERE instr("{column}", ?1)',
                    (old, new),
                )
            db.execute("VACUUM")
    for path in list((data / "captures").iterdir()):
        path.touch()  # Or it counts as abandoned after a week.
        path.rename(path.with_suffix(f".{zlib.crc32(f'{new}/shop'.encode()):08x}"))


def describe(store):
    """What must never change by itself. Verdicts may, as a later release can know better."""
    fields = (
        *("text", "tier", "state", "pinned", "rationale", "topics", "task", "kind", "is_global"),
        *("links", "created_by", "created_at", "updated_by", "session", "confirmed_at"),
        *("expires_at", "conflicted"),
    )
    memories = {
        memory.id: {name: getattr(memory, name) for name in fields}
        | {
            "source": memory.source and memory.source[:3],
            "pending": memory.pending and [memory.pending.by, dict(memory.pending.changes)],
        }
        for memory in store.search(everything=True, limit=0)
        if memory.session != _UNWRITTEN
    }
    log = [
        (entry.id, entry.memory, entry.op, entry.author, entry.time, entry.text, entry.trusted)
        for entry in store.history.log(limit=0)
        if entry.session != _UNWRITTEN
    ]
    tasks = [task[:4] for task in store.tasks.list()]
    devices = [device[:4] for device in store.sync.devices()]
    whole = {"memories": memories, "log": log, "tasks": tasks, "devices": devices}
    return json.loads(json.dumps(whole))


def one(store, words):
    [memory] = [m for m in store.search(everything=True, limit=0) if m.text.startswith(words)]
    return memory


def _curate_statements(store, repo):
    for words in ("Use tabs", "Releases are cut", "Components live", "Prefer small"):
        store.pin(one(store, words).id)
    store.expire(one(store, "Write the changelog").id, reason="It is generated now")
    store.expire(one(store, "Name branches").id, after="30d")
    store.edit(one(store, "Run the linter").id, text="Run the linter and the types first")
    store.edit(one(store, "Passwords are").id, topics=["auth"], rationale="One place to audit")
    # Reworded in the file after it was pinned, so its id is not the one that its words give.
    repo.commit({"CLAUDE.md": repo.read("CLAUDE.md").replace("Prefer small", "Prefer very small")})
    store.add("The queue is `OrderQueue`", anchors=["src/jobs.py"])
    store.add("Old invoices came from `src/invoices.py` and look the same")
    repo.commit(DRIFT, "Rename jobs, and drop invoices")
    store.confirm(one(store, "Invoices are drawn").id, one(store, "Reports come").id)


def _add_notes(store, repo):
    for text in (*WORDS.values(), *ANCHORED.values()):
        store.add(text)
    store.add("Hashing is memory-hard", anchors=["src/auth.py:hash_password"])
    store.confirm(store.add("Zero-rated goods come last", anchors=["src/rates.py:2-3"]).id)
    store.add("Answer in British English", is_global=True, pinned=True)
    store.add("Staging is down", tier="ephemera", ttl="2h")
    codex = store.acting_as("codex", "session-1")
    old = codex.add("Queue is Redis", tier="decision", rationale="Familiar", topics=["queue"])
    new = store.add("Queue is NATS", tier="decision", rationale="Ordered", supersedes=old.id)
    store.link(new.id, "relates", one(store, "The queue is").id)
    codex.expire(store.add("Deploy only from main", pinned=True).id)
    store.purge(store.add("zebraquartz").id)
    store.add("The billing port is 80")
    store.add("The billing port is 443")
    store.upkeep.dismiss(*[p for p in store.upkeep.proposals() if "billing" in p.memories[0].text])


def _work(store, hook):
    store.tasks.start("coupons")
    store.add("Coupons never stack", tier="decision", rationale="Margins")
    store.tasks.done("Coupons shipped")
    store.tasks.start("tax")
    store.add("Round tax per line", tier="decision", rationale="The law says so")
    hook("UserPromptSubmit", prompt="Move the checkout to the new tax service")
    hook("PostToolUse", tool_name="Edit", tool_input={"file_path": f"{store.root}/src/rates.py"})
    failure = {"tool_input": {"command": "make db"}, "error": "Exit code 2\nerror: no libquux"}
    hook("PostToolUseFailure", tool_name="Bash", **failure)
    hook("Stop", last_assistant_message="Rates are moved. Next: refunds.")
    for _ in range(2):
        store.upkeep.add_failure(*FAILURE)
    store.handoffs.send(store.handoffs.draft("codex", "Finish the refunds"))


def _sync(store, repo, folder, clock):
    repo.git("init", "-q", "--bare", "--template=", remote := str(folder / "memory.git"))
    disputed = store.add("Lunch is at noon")
    with patch("platform.node", return_value="laptop"):
        store.sync.run(remote, include_global=True)
    clone = repo.clone(folder / "clone")
    with (
        Store.open(clone.root, home=folder / "desk", clock=clock) as desk,
        patch("platform.node", return_value="desk"),
    ):
        desk.sync.trust(desk.sync.run(remote, include_global=True).untrusted[0].id)
        desk.add("The printer is on the second floor")
        desk.pin(one(desk, "Orders are queued").id)
        desk.edit(disputed.id, text="Lunch is at one")
        desk.sync.run()
    store.edit(disputed.id, text="Lunch is at two")
    with patch("platform.node", return_value="laptop"):
        store.sync.trust(store.sync.run().untrusted[0].id)
        # The last two changes, for undo: one in a file, and one in the store alone.
        store.sources.apply(
            store.sources.plan_edit(one(store, "Wrap").id, "Wrap lines at 120 columns")
        )
        store.edit(one(store, "Backups run").id, rationale="Disks fail")
        store.sync.run()


def save(release):
    with scratch_folder() as folder:
        clock, data = Clock(), folder / "laptop"
        repo = Repo(folder / "shop")
        repo.root.mkdir()
        repo.git("init", "-q", "-b", "main", "--template=")
        repo.commit(FILES, "Start")

        def hook(name, **fields):
            run("hook", "claude", "--home", data, stdin=claude_event(repo.root, name, **fields))

        with Store.open(repo.root, home=data, clock=clock) as store:
            _curate_statements(store, repo)
            _add_notes(store, repo)
            _work(store, hook)
            _sync(store, repo, folder, clock)
            clock.advance("5m")  # Past the hooks, which go by the real time.
            store.exchange.export_folder(folder / "notes")
            seen = describe(store) | {"time": clock.time}
            (folder / "seen.json").write_text(json.dumps(seen), encoding="utf-8")
        run("export", folder / "export.json", "-C", repo.root, "--home", data)
        with closing(sqlite3.connect(data / "aimem.db", isolation_level=None)) as writer:
            writer.execute("BEGIN IMMEDIATE")  # So that this capture has to wait in its file.
            hook(
                "UserPromptSubmit",
                session=_UNWRITTEN,
                prompt="Speed up the search page for mobiles",
            )
        for derived in ("backups", "sync/copy"):
            shutil.rmtree(data / derived, ignore_errors=True)
        (data / "hook-errors.log").unlink()
        _move(data, str(folder), _PLACE)
        _pack(folder, FOLDER / release / "disk.tar.xz")


def _pack(folder, target):
    def checked(member):
        path = folder / member.name
        assert not path.is_file() or bytes(folder) not in path.read_bytes(), path
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    target.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(target, "w:xz") as archive:
        for name in ("shop", "laptop", "memory.git", "export.json", "notes", "seen.json"):
            archive.add(folder / name, name, filter=checked)


if __name__ == "__main__":
    save(sys.argv[1])
