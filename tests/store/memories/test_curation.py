import pytest

from aimem.store import InvalidInput, Link, Refused, UnknownMemory


def test_an_edit_changes_only_what_it_names(store):
    memory = store.add("Use bcrypt", rationale="Familiar", topics=["auth"])
    edited = store.edit(memory.id, text="Use argon2id", rationale="")
    assert (edited.id, edited.text, edited.rationale) == (memory.id, "Use argon2id", None)
    assert edited.topics == ("auth",)
    assert store.search("bcrypt") == []


def test_a_change_of_tier_starts_or_stops_the_clock(store, clock):
    memory = store.add("Staging is down")
    assert store.edit(memory.id, tier="ephemera").expires_at == clock.time + 86400
    assert store.edit(memory.id, tier="fact").expires_at is None


def test_rewording_a_statement_supersedes_it_and_leaves_the_file(store, repo):
    repo.write({"CLAUDE.md": "# Style\n\n- Use tabs\n"})
    (statement,) = store.pin(store.search("tabs")[0].id)
    edited = store.edit(statement.id, text="Use spaces")
    assert (edited.source, edited.pinned, edited.topics) == (None, True, statement.topics)
    assert store.get(statement.id).state == "superseded"
    assert repo.read("CLAUDE.md") == "# Style\n\n- Use tabs\n"


def test_a_pin_never_expires_until_it_is_taken_off(store, clock):
    memory = store.add("Staging is down", tier="ephemera")
    store.pin(memory.id)
    clock.advance("9w")
    assert store.get(memory.id).state == "active"
    with pytest.raises(Refused, match="Unpin it"):
        store.expire(memory.id, after="1h")
    assert store.unpin(memory.id)[0].expires_at == clock.time + 86400


def test_expiry_can_be_set_for_later_and_called_off(store, clock):
    soon, spared = store.add("Freeze deploys"), store.add("Freeze migrations")
    store.expire(soon.id, spared.id, after="7d")
    store.restore(spared.id)
    clock.advance("7d")
    assert [memory.id for memory in store.search("freeze")] == [spared.id]
    assert store.restore(soon.id)[0].state == "active"


def test_one_unknown_id_changes_none_of_the_others(store):
    memory = store.add("Untouched")
    with pytest.raises(UnknownMemory):
        store.expire(memory.id, "ctx_uuuu")
    assert store.get(memory.id).state == "active"


def test_links_are_kept_once_and_supersedes_retires_its_target(store):
    new, old = store.add("Queue is NATS"), store.add("Queue is Redis")
    store.link(new.id, "relates", old.id)
    store.link(new.id, "relates", old.id)
    linked, retired = store.link(new.id, "supersedes", old.id)
    assert linked.links == (Link("relates", old.id), Link("supersedes", old.id))
    assert retired.state == "superseded"
    with pytest.raises(Refused, match="can replace nothing"):
        store.link(old.id, "supersedes", new.id)
    with pytest.raises(InvalidInput, match="itself"):
        store.link(new.id, "relates", new.id)


def test_confirming_records_when(store, clock):
    memory = store.add("Still true")
    clock.advance("3d")
    assert store.confirm(memory.id)[0].confirmed_at == clock.time


def test_a_superseded_statement_is_served_again_once_its_file_rewords_it(store, repo):
    repo.write({"CLAUDE.md": "- Staging runs on port 8443\n"})
    (statement,) = store.search()
    store.edit(statement.id, text="Staging listens on 8443")
    assert store.get(statement.id).state == "superseded"
    repo.write({"CLAUDE.md": "- Staging runs on port 9443\n"})
    assert store.get(statement.id).state == "active"
