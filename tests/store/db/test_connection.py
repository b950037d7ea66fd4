import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import pytest

from aimem.store import AimemError, Store, StoreBusy, StoreError
from aimem.store.db import connection
from aimem.store.workspaces import identity
from tests.support import write_lock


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


def test_a_write_in_a_new_checkout_waits_longer_for_the_lock_than_a_read(
    store, repo, tmp_path, monkeypatch
):
    monkeypatch.setattr(identity, "_FIRST_VISIT_WAIT", 0)
    other = repo.worktree(tmp_path / "other", "topic")
    with ThreadPoolExecutor() as pool:
        with write_lock(store.home.store):
            late = Store.open(other.root)
            adding = pool.submit(late.add, "Deploys need a tag")
            assert not wait([adding], timeout=0.3).done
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
    db = store._ctx.db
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


def test_a_store_that_was_replaced_while_open_says_so(store, tmp_path):
    store.add("Before")
    store.backup(tmp_path / "copy.db").replace(store.home.store)
    with pytest.raises(AimemError, match="Restart"):
        store.add("After")
