import pytest

from aimem.store import Store, UnknownMemory


def test_undo_survives_a_restart_and_goes_further_back_each_time(store, repo):
    memory = store.add("Use bcrypt")
    store.edit(memory.id, text="Use argon2id")
    store.pin(memory.id)
    with Store.open(repo.root) as later:
        assert later.history.undo().label == "pin"
        assert not later.get(memory.id).pinned
        assert later.history.undo().changed[0].text == "Use bcrypt"
        assert [m.id for m in later.history.undo().removed] == [memory.id]
        assert later.history.undo() is None
    with pytest.raises(UnknownMemory):
        store.get(memory.id)


def test_a_bulk_action_is_one_undo(store):
    ids = [store.add(f"Note {n}").id for n in range(3)]
    store.expire(*ids)
    store.history.undo()
    assert len(store.search(limit=0)) == 3


def test_undo_takes_back_only_the_callers_batch(store):
    mine = store.add("Mine")
    store.expire(mine.id)
    theirs = store.acting_as("codex").add("Theirs")
    store.history.undo()
    assert {memory.id for memory in store.search(limit=0)} == {mine.id, theirs.id}


def test_a_field_that_somebody_changed_since_is_skipped_and_named(store):
    memory = store.add("Use bcrypt")
    store.edit(memory.id, text="Use scrypt", topics=["auth"])
    store.acting_as("codex").edit(memory.id, text="Use argon2id")
    reversal = store.history.undo()
    assert reversal.skipped == (f"{memory.id}: codex has since changed its text",)
    assert (reversal.changed[0].text, reversal.changed[0].topics) == ("Use argon2id", ())


def test_undoing_a_supersession_brings_the_old_memory_back_with_its_pin(store):
    old = store.add("Queue is Redis", pinned=True)
    store.add("Queue is NATS", supersedes=old.id)
    store.history.undo()
    assert [(m.id, m.pinned) for m in store.search("queue")] == [(old.id, True)]


def test_an_agents_undo_cannot_reach_what_the_user_has_pinned_since(store):
    codex = store.acting_as("codex")
    memory = codex.add("Use bcrypt")
    codex.edit(memory.id, text="Use argon2id")
    store.pin(memory.id)
    assert codex.history.undo().skipped and codex.history.undo().skipped
    assert store.get(memory.id).text == "Use argon2id"


def test_undo_gives_a_statement_its_files_topics_back(store, repo):
    repo.write({"CLAUDE.md": "## Style\n\n- Use tabs\n"})
    (statement,) = store.search("tabs")
    store.edit(statement.id, topics=["indent"])
    store.history.undo()
    assert store.get(statement.id).topics == statement.topics != ()
