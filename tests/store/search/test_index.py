import pytest

from aimem.store import Store
from aimem.store.memories.projection import rebuild
from aimem.store.search import index
from aimem.store.search import index as words


@pytest.fixture
def db(store):
    return store._core.scope.db


def test_the_index_follows_edits_and_undo(store, db, found):
    memory = store.add("Queue is Redis", topics=["infra"])
    store.edit(memory.id, text="Queue is NATS", topics=["queues"])
    assert found("redis") == found("topic:infra") == []
    assert found("nats") == found("topic:queues") == ["Queue is NATS"]
    store.history.undo()
    assert (found("nats"), found("redis")) == ([], ["Queue is Redis"])
    assert index.problems(db) == []


def test_a_word_that_no_memory_has_any_more_leaves_the_word_list(store, db):
    store.add("Queues drain")
    store.edit(store.add("Queues overflow").id, text="Done")
    assert db.rows("SELECT word FROM search_word") == [("done",), ("drain",), ("queues",)]


def test_a_rebuild_gives_the_same_answers(store, db, fill, found):
    fill(["cache one", "cache the second one", "other"])
    before = found("cache one")
    rebuild(db)
    assert found("cache one") == before
    assert index.problems(db) == []


def test_entries_of_another_tokeniser_are_reported_and_can_be_deleted(store, db, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(words, "analyse", lambda text: index.Word(("elder",), ("elder",)))
        memory = store.add("Queue is Redis")
    assert index.problems(db) == ["The search index is wrong about 1 memory."]
    store.edit(memory.id, text="Queue is NATS")
    assert db.rows("SELECT rowid FROM search_text WHERE search_text MATCH 'elder'") == []
    assert index.problems(db) == []


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM search_entry",
        "DELETE FROM search_tag",
        "DELETE FROM memory",
        "UPDATE search_total SET entries = 7",
        "INSERT INTO search_text (search_text) VALUES ('delete-all')",
    ],
)
def test_damage_is_noticed_and_a_rebuild_mends_it(store, db, damage):
    store.add("Queue is Redis", topics=["infra"])
    db.run(damage)
    assert index.problems(db)
    rebuild(db)
    assert index.problems(db) == []


def test_scrubbing_leaves_no_trace_of_a_deleted_word_or_spelling(store, db, found):
    store.add("We are deploying")
    memory = store.add("zebraquartz deployed")
    number = db.value("SELECT number FROM memory WHERE id = ?", (memory.id,))
    with db.writing():
        db.run("DELETE FROM memory WHERE number = ?", (number,))
        db.run("DELETE FROM event WHERE memory = ?", (memory.id,))
        index.update(db, {number: memory}, {})
    index.scrub(db)
    content = db.path.read_bytes()
    assert b"ebraquartz" not in content and b"deployed" not in content
    assert found("deplying") == ["We are deploying"]


def test_memories_are_found_by_any_end_of_a_changed_files_path(store, fill):
    *named, _ = fill(["See src/auth.py", "auth.py is slow", "See lib/auth.py"])
    recalled = store.briefs.compose(path="src/auth.py").memories
    assert {memory.id for memory in recalled} == set(named)


@pytest.mark.parametrize("writable", [True, False])
def test_an_index_that_another_stemmer_made_is_made_again(repo, monkeypatch, writable):
    with monkeypatch.context() as patch:
        patch.setattr(index, "STEMMER", "another")
        patch.setattr(index, "analyse", lambda text: index.Word(("elder",), ("elder",)))
        with Store.open(repo.root) as earlier:
            memory = earlier.add("Queues live in Redis")
    before = earlier.home.store.read_bytes()
    if not writable:
        monkeypatch.setattr("os.access", lambda path, mode: False)
    with Store.open(repo.root) as store:
        assert [found.id for found in store.search("queue")] == [memory.id]
    assert (earlier.home.store.read_bytes() != before) == writable
