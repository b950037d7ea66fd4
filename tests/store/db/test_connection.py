import itertools
import os
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from aimem.store import Refused, Store, StoreBusy, StoreError
from aimem.store.db import connection
from aimem.store.memories import workspaces as identity
from tests.support import Repo, write_lock


def test_a_held_lock_lets_reads_through_and_fails_a_write_visibly(store, repo):
    store.add("Staging runs on port 8443")
    with write_lock(store.home.store), Store.open(repo.root, lock_wait=0.05) as waiting:
        assert [m.text for m in waiting.search("staging")] == ["Staging runs on port 8443"]
        with pytest.raises(StoreBusy, match="locked by another process"):
            waiting.add("Never stored")
    assert store.search("never stored", everything=True) == []


def test_a_new_checkout_can_be_read_under_a_held_lock(store, repo, tmp_path):
    store.add("Staging runs on port 8443")
    other = repo.worktree(tmp_path / "other", "topic")
    other.write({"CLAUDE.md": "- Staging is rebuilt nightly\n"})
    with write_lock(store.home.store), Store.open(other.root, lock_wait=0.05) as waiting:
        assert len(waiting.search("staging")) == 2
        with pytest.raises(StoreBusy):
            waiting.add("Not yet")


CHANGES = {
    "add": lambda store: store.add("Deploys need a tag"),
    "import": lambda store: store.exchange.import_files(store.root / "notes.jsonl"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_checkout_first_opened_under_a_held_lock_is_written_to_after_it(
    store, repo, tmp_path, change
):
    other = repo.worktree(tmp_path / "other", "topic")
    other.write({"notes.jsonl": '{"text": "Deploys need a tag"}'})
    with write_lock(store.home.store):
        late = Store.open(other.root, lock_wait=0.05)
    with late:
        change(late)
    assert [m.text for m in store.search("deploys")] == ["Deploys need a tag"]


@pytest.fixture
def unknown(tmp_path):
    return Repo.create(tmp_path / "unknown", {"CLAUDE.md": "- Use tabs\n- Ship on Mondays\n"})


@pytest.fixture
def only_writes_wait(monkeypatch):
    """Gives an event that is set once anything waits for the lock."""
    waiting = threading.Event()

    def sleep(seconds):
        waiting.set()
        time.sleep(seconds)

    monkeypatch.setattr(identity, "_FIRST_VISIT_WAIT", 0)
    monkeypatch.setattr(connection, "_STUCK_AFTER", 120)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    return waiting


def test_no_read_of_a_new_checkout_waits_for_a_held_lock_again(store, unknown, only_writes_wait):
    with write_lock(store.home.store), Store.open(unknown.root) as late:
        assert late.review.verify().checked == len(late.exchange.export()) == 2
        assert late.history.log() == late.tasks.list() == late.sync.conflicts() == []
        assert late.upkeep.proposals() == late.handoffs.waiting() == late.sources.problems() == []
        assert late.workspaces.list()[0].name == "unknown"
    assert not only_writes_wait.is_set()


def test_a_part_that_began_on_a_copy_waits_its_turn_to_write(store, unknown, only_writes_wait):
    with ThreadPoolExecutor() as pool:
        with write_lock(store.home.store):
            late = Store.open(unknown.root)
            starting = pool.submit(late.tasks.start, "billing")
            assert only_writes_wait.wait(120)
            assert len(late.search()) == 2
        with late:
            starting.result()
    with Store.open(unknown.root) as reopened:
        assert reopened.tasks.current() == "billing"


def test_a_read_that_began_on_a_copy_leaves_nothing_of_it_in_the_store(store, unknown):
    with write_lock(store.home.store):
        late = Store.open(unknown.root, lock_wait=0)
        slow_reader = late.sources
    with late:
        late.add("Deploys need a tag")
        unknown.write({"AGENTS.md": "- Prices are in cents\n"})
        assert len(slow_reader.files()) == 2
    with Store.open(unknown.root) as reopened:
        assert len(reopened.search()) == 4


def test_a_plan_made_on_a_copy_is_not_written_to_the_copys_workspace(store, unknown):
    with write_lock(store.home.store):
        late = Store.open(unknown.root, lock_wait=0)
        ids = [late.search("tabs")[0].id]
        plan = late.sources.plan_removal(ids)
    with late:
        with pytest.raises(Refused, match="Try again"):
            late.sources.apply(plan)
        assert "tabs" in unknown.read("CLAUDE.md")
        assert [m.state for m in late.sources.apply(late.sources.plan_removal(ids))] == ["expired"]


def test_a_write_is_refused_if_its_workspace_was_merged_away_while_it_waited(store, unknown):
    with Store.open(unknown.root) as other:
        upkeep = other.upkeep
        store.workspaces.merge("unknown")
        with pytest.raises(Refused, match="Try again"):
            upkeep.add_failure("make", "error: no rule")


def test_a_write_in_a_new_checkout_waits_longer_for_the_lock_than_a_read(
    store, repo, tmp_path, only_writes_wait
):
    other = repo.worktree(tmp_path / "other", "topic")
    with ThreadPoolExecutor() as pool:
        with write_lock(store.home.store):
            late = Store.open(other.root)
            adding = pool.submit(late.add, "Deploys need a tag")
            assert only_writes_wait.wait(120)
        with late:
            assert store.get(adding.result().id).text == "Deploys need a tag"


def test_a_write_outwaits_others_that_keep_committing_but_not_a_stuck_lock(repo, monkeypatch):
    monkeypatch.setattr(connection, "_STUCK_AFTER", 5)
    seconds, commits = itertools.count(), iter(range(20))
    with Store.open(repo.root) as store, closing(sqlite3.connect(store.home.store)) as other:

        def let_another_write(_):
            other.commit()
            if (n := next(commits, None)) is not None:
                other.execute("INSERT INTO meta VALUES (?, ?)", (f"key {n}", "x" * 5000))

        clock = SimpleNamespace(monotonic=seconds.__next__, sleep=let_another_write)
        monkeypatch.setattr(connection, "time", clock)
        other.execute("BEGIN IMMEDIATE")
        assert store.add("Stored after twenty others").state == "active"
        assert next(commits, None) is None

        clock.sleep = lambda _: None
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreBusy):
            store.add("Never stored")


def test_threads_share_a_store_and_lose_nothing(store):
    with ThreadPoolExecutor(6) as pool:
        added = list(pool.map(lambda n: store.add(f"Note number {n}").id, range(30)))
    assert {memory.id for memory in store.search(limit=0)} == set(added)


def test_a_full_disk_is_named_and_changes_nothing(store):
    db = store._core.scope.db
    kept = store.add("Kept")
    db.run(f"PRAGMA max_page_count = {db.value('PRAGMA page_count')}")
    with pytest.raises(StoreError, match="is full"):
        store.add("word " * 10_000)
    assert [memory.id for memory in store.search(limit=0)] == [kept.id]


def test_the_revision_moves_only_when_a_memory_does(store, repo):
    before = store.revision()
    store.search("anything")
    assert store.revision() == before
    with Store.open(repo.root) as other:
        other.add("From another process")
    assert store.revision() > before


PUTTING_BACK = {"renamed": os.replace, "copied over": shutil.copyfile}


@pytest.mark.parametrize("put_back", PUTTING_BACK.values(), ids=PUTTING_BACK)
def test_an_open_store_follows_a_backup_that_takes_its_place(store, repo, tmp_path, put_back):
    store.add("Staging is older than the backup")
    backup = store.backup(tmp_path / "copy.db")
    store.add("Staging is newer than the backup")
    repo.write({"AGENTS.md": "- Staging is in a file\n"})
    assert len(store.search("staging")) == 3

    put_back(backup, store.home.store)

    kept = {"Staging is older than the backup", "Staging is in a file"}
    assert {m.text for m in store.search("staging")} == kept
    store.add("Staging came afterwards")
    with Store.open(repo.root) as other:
        assert {m.text for m in other.search("staging")} == kept | {"Staging came afterwards"}


def test_an_open_store_starts_again_when_its_folder_is_deleted(store, repo):
    store.add("Before")
    shutil.rmtree(store.home.data)
    store.add("After")
    with Store.open(repo.root) as other:
        assert [m.text for m in other.search()] == ["After"]
