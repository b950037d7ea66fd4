"""What the killed processes were doing, and what must be true afterwards.

`work` runs in a process of its own, again and again with a new tag, and calls `acknowledge` after
each change that has returned. `check` is then given everything acknowledged so far.
"""

import json
import shutil
import time
from contextlib import contextmanager
from unittest.mock import patch

from aimem.store import Store
from aimem.store.db import schema
from aimem.store.db import schema as migrations
from aimem.store.db.schema import FORMAT, MIGRATIONS
from aimem.store.exchange import transfer as exchange
from tests.auditing import answer, drift
from tests.chaos.world import assert_sound, data_folder, everything


class Scenario:
    repeats = True

    def __init__(self, repo):
        self.repo = repo

    def open(self):
        return Store.open(self.repo.root)

    def prepare(self, tag):
        """Runs before each process is started."""

    def verify(self, acknowledged):
        with self.open() as store:
            self.check(store, acknowledged)
            assert_sound(store)


class Add(Scenario):
    """Adding a memory, and superseding it: two events that must land together."""

    def work(self, tag, acknowledge):
        with self.open() as store:
            old = store.add(f"old {tag}")
            acknowledge(old.text)
            acknowledge(store.add(f"new {tag}", supersedes=old.id).text)

    def check(self, store, acknowledged):
        found = everything(store)
        assert found.keys() >= set(acknowledged)
        for text, memory in found.items():
            if text.startswith("old"):
                assert (memory.state == "superseded") == (text.replace("old", "new") in found)


class Import(Scenario):
    """An import of several transactions. Cut short, it leaves whole memories, and can go on."""

    SIZE, TRANSACTION = 12, 4

    def file(self, tag):
        path = self.repo.root.parent / f"{tag}.json"
        notes = [{"text": f"{tag} note {n}", "topics": [tag]} for n in range(self.SIZE)]
        path.write_text(json.dumps(notes))
        return path

    def work(self, tag, acknowledge):
        with self.open() as store, patch.object(exchange, "_TRANSACTION_SIZE", self.TRANSACTION):
            store.exchange.import_files(self.file(tag))
            acknowledge(tag)

    def check(self, store, acknowledged):
        tags = [memory.topics[0] for memory in everything(store).values()]
        assert all(tags.count(tag) == self.SIZE for tag in acknowledged)
        for tag in {tag for tag in tags if tags.count(tag) < self.SIZE}:
            assert tags.count(tag) % self.TRANSACTION == 0
            assert len(store.exchange.import_files(self.file(tag)).added) == self.SIZE - tags.count(
                tag
            )


class Migration(Scenario):
    """Creating a store, then taking it to a made-up next format that rewrites a table."""

    repeats = False

    def prepare(self, tag):
        shutil.rmtree(data_folder(), ignore_errors=True)
        self.round = tag

    @staticmethod
    def step(db):
        db.run("CREATE TABLE copied AS SELECT * FROM event")
        db.run("DELETE FROM event")
        db.run("INSERT INTO event SELECT * FROM copied")

    @contextmanager
    def next_release(self):
        with (
            patch.object(schema, "FORMAT", FORMAT + 1),
            patch.object(migrations, "MIGRATIONS", (*MIGRATIONS, self.step)),
        ):
            yield

    def work(self, tag, acknowledge):
        with self.open() as store:
            acknowledge(store.add(f"{self.round} kept").text)
        with self.next_release():
            self.open().close()

    def verify(self, acknowledged):
        with self.next_release():
            super().verify(acknowledged)

    def check(self, store, acknowledged):
        assert everything(store).keys() >= {
            t for t in acknowledged if t.startswith(f"{self.round} ")
        }
        assert (store.home.backups / f"format-{FORMAT}.db").exists() or not everything(store)


class Upkeep(Scenario):
    """Days pass: failures become lessons, tasks end, and spent ephemera are deleted."""

    def __init__(self, repo):
        super().__init__(repo)
        self.now = time.time()

    def prepare(self, tag):
        self.now += 2 * 86400

    def open(self):
        return Store.open(self.repo.root, clock=lambda: self.now)

    def work(self, tag, acknowledge):
        word = "".join(chr(ord("a") + int(digit)) if digit.isdigit() else "x" for digit in tag)
        with self.open() as store:
            store.upkeep.run()
            store.tasks.start(tag)
            acknowledge(store.add(f"decided {tag}", tier="decision").text)
            store.add(f"scratch {tag}", tier="ephemera")
            for _ in range(2):
                store.upkeep.add_failure("python app.py", f"ImportError: no module named '{word}'")
            store.tasks.done(f"outcome {tag}")
            acknowledge(f"outcome {tag}")

    def check(self, store, acknowledged):
        found = everything(store)
        outcomes = {m.task for m in found.values() if m.kind == "outcome"}
        for text in acknowledged:
            kind, tag = text.split()
            assert tag in outcomes if kind == "outcome" else found[text].state == "active"
        active = [memory for memory in found.values() if memory.state == "active"]
        assert not [m for m in active if m.tier == "ephemera" and m.task in outcomes]


class Purge(Scenario):
    """Purging from the store and its backup. Cut short, it leaves a whole memory or no trace."""

    def work(self, tag, acknowledge):
        with self.open() as store:
            acknowledge(store.add(f"keep {tag}").text)
            secret = store.add(f"zebraquartz{tag}z")
            store.back_up_if_due()
            store.purge(secret.id)
            acknowledge(secret.text)

    def check(self, store, acknowledged):
        found = everything(store)
        assert found.keys() >= {text for text in acknowledged if text.startswith("keep")}
        assert not found.keys() & {text for text in acknowledged if text.startswith("zebra")}
        left = [memory.id for text, memory in found.items() if text.startswith("zebra")]
        if left:
            store.purge(*left)
        files = [path for path in data_folder().rglob("*") if path.is_file()]
        assert not [path.name for path in files if b"zebraquartz" in path.read_bytes()]


class WriteBack(Scenario):
    """Rewording a line of a source file, and undoing that."""

    def __init__(self, repo):
        super().__init__(repo)
        repo.commit({"CLAUDE.md": self.content("first")})

    def content(self, name):
        others = "".join(f"- Line {n} is left alone\r\n" for n in range(10))
        return f"\ufeff# Notes\r\n\r\n- The release is called {name}\r\n{others}"

    def work(self, tag, acknowledge):
        with self.open() as store:
            (statement,) = store.search("release")
            acknowledge(f"began {tag}")
            plan = store.sources.plan_edit(
                statement.id, f"The release is called {tag}", topics=[tag]
            )
            store.sources.apply(plan)
            acknowledge(f"wrote {tag}")
            store.history.undo()
            acknowledge(f"undid {tag}")

    def check(self, store, acknowledged):
        stage, tag = acknowledged[-1].split() if acknowledged else ("undid", "")
        on_disk = self.repo.read("CLAUDE.md")
        assert on_disk in [self.content(name) for name in ("first", *[tag] * (stage != "undid"))]
        (statement,) = store.search("release")
        # The file and the event of its batch agree, once the store has been opened again.
        written = self.repo.read("CLAUDE.md") != self.content("first")
        assert (statement.topics == (tag,)) == written
        while store.history.undo():
            pass
        assert self.repo.read("CLAUDE.md") == self.content("first")
        assert self.repo.git("status", "--porcelain", "--ignored") == ""


class TwoFiles(Scenario):
    """A change to two files at once, and its undo. Both files change, or neither."""

    BEFORE = {
        "CLAUDE.md": "# Notes\n\n- Releases are tagged by hand\n- Use tabs\n",
        "AGENTS.md": "# Notes\n\n- Deploys go out on Mondays\n- Use pnpm\n",
    }
    AFTER = {}

    def __init__(self, repo):
        super().__init__(repo)
        repo.commit(self.BEFORE)
        with self.open() as store:
            (self.pinned,) = store.pin(store.search("releases")[0].id)

    def work(self, tag, acknowledge):
        with self.open() as store:
            acknowledge("began")
            store.sources.apply(self.plan(store))
            acknowledge("wrote")
            store.history.undo()
            acknowledge("undid")

    def files(self):
        return {name: self.repo.read(name) for name in self.BEFORE}

    def check(self, store, acknowledged):
        (rule,) = store.search("releases")
        finished = acknowledged[-1:] in ([], ["undid"])
        assert self.files() in ([self.BEFORE] if finished else [self.BEFORE, self.AFTER])
        assert (rule.id, rule.pinned) == (self.pinned.id, True)
        assert rule.words in self.repo.read(rule.source.path)
        if self.files() == self.AFTER:
            store.history.undo()
        assert self.files() == self.BEFORE
        assert self.repo.git("status", "--porcelain", "--ignored") == ""


class Move(TwoFiles):
    AFTER = {
        "CLAUDE.md": "# Notes\n\n- Use tabs\n",
        "AGENTS.md": TwoFiles.BEFORE["AGENTS.md"] + "- Releases are tagged by hand\n",
    }

    def plan(self, store):
        return store.moves.plan(self.pinned.id, "AGENTS.md#Notes")


class StagedEdits(TwoFiles):
    AFTER = {
        "CLAUDE.md": "# Notes\n\n- Releases are tagged by CI\n- Use tabs\n",
        "AGENTS.md": "# Notes\n\n- Use pnpm\n",
    }

    def plan(self, store):
        reworded = store.sources.plan_edit(self.pinned.id, "Releases are tagged by CI")
        removed = store.sources.plan_removal([store.search("deploys")[0].id])
        return store.moves.combine([reworded, removed])


class AuditAnswers(Scenario):
    """Two answers given together, and their undo. Both are kept, or neither."""

    def __init__(self, repo):
        super().__init__(repo)
        drift(repo)
        with self.open() as store:
            self.ids = [store.search(word)[0].id for word in ("retried", "invoices")]

    def work(self, tag, acknowledge):
        retried, rounded = self.ids
        holds = answer(rounded, "holds", path="invoices.py", quote="round(invoice.total, 2)")
        with self.open() as store:
            acknowledge("began")
            assert len(store.audit.answer([answer(retried), holds]).kept) == 2
            acknowledge("answered")
            store.history.undo()
            acknowledge("undid")

    def answered(self, store):
        retried, rounded = map(store.get, self.ids)
        return [retried.check.status == "changed", bool(rounded.check.read_by)]

    def check(self, store, acknowledged):
        finished = acknowledged[-1:] in ([], ["undid"])
        assert self.answered(store) in [[False, False], *[[True, True]] * (not finished)]
        if all(self.answered(store)):
            store.history.undo()
        assert not any(self.answered(store))


SCENARIOS = (Add, Import, Migration, Upkeep, Purge, WriteBack, Move, StagedEdits, AuditAnswers)
