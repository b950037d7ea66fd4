import pytest

from aimem.store import InvalidInput, Refused, UnknownMemory


def texts(store):
    return {memory.text for memory in store.search(limit=0)}


def test_a_rollback_takes_back_one_agents_recent_work_as_one_undo(store, clock):
    codex = store.acting_as("codex")
    early, port = codex.add("Learnt long ago"), store.add("Port is 8443")
    clock.advance("3h")
    codex.add("Confused")
    codex.edit(port.id, text="Port is 80")
    codex.edit(port.id, text="Port is 81")
    codex.expire(early.id)
    store.acting_as("claude").add("Sound")
    confused = texts(store)

    plan = store.history.plan_rollback("2h", by="codex")
    assert (len(plan.changed), len(plan.removed), texts(store)) == (2, 1, confused)
    store.history.rollback("2h", by="codex")
    assert texts(store) == {"Learnt long ago", "Port is 8443", "Sound"}
    store.history.undo()
    assert texts(store) == confused


def test_other_authors_later_changes_survive_and_the_clash_is_named(store):
    codex = store.acting_as("codex")
    adopted, port = codex.add("Adopted"), store.add("Port is 8443")
    codex.edit(port.id, text="Port is 80", topics=["wrong"])
    store.edit(port.id, text="Port is 443")
    store.pin(adopted.id)
    reversal = store.history.rollback("1h", by="codex")
    assert texts(store) == {"Adopted", "Port is 443"}
    assert store.get(port.id).topics == ()
    assert {(c.memory, c.fields, c.by) for c in reversal.clashes} == {
        (adopted.id, ("pin",), "user"),
        (port.id, ("text",), "user"),
    }


def test_a_rollback_returns_to_the_last_version_by_somebody_else(store):
    codex, port = store.acting_as("codex"), store.add("Port is 1")
    codex.edit(port.id, text="Port is 2")
    store.edit(port.id, text="Port is 3")
    codex.edit(port.id, text="Port is 4")
    store.history.rollback("1h", by="codex")
    assert texts(store) == {"Port is 3"}


def test_an_agent_may_not_roll_back(store):
    with pytest.raises(Refused):
        store.acting_as("codex").history.rollback("1h")


def test_any_earlier_version_can_be_restored(store):
    memory = store.add("Use bcrypt", rationale="Familiar")
    store.edit(memory.id, text="Use argon2id", rationale="", topics=["auth"], tier="decision")
    store.pin(memory.id)
    first = store.history.log(memory.id)[-1]
    reverted = store.history.revert(memory.id, first.id[:8])
    assert (reverted.text, reverted.rationale, reverted.tier) == ("Use bcrypt", "Familiar", "fact")
    assert (reverted.topics, reverted.pinned) == ((), True)
    with pytest.raises(InvalidInput, match="aimem log"):
        store.history.revert(memory.id, "zz")


def test_somebody_elses_later_choice_of_the_same_value_survives(store):
    id = store.add("Port is 8443").id
    store.acting_as("codex").expire(id)
    store.restore(id)
    store.expire(id)

    (clash,) = store.history.rollback("1h", by="codex").clashes

    assert (store.get(id).state, clash.by) == ("expired", "user")


def test_a_change_that_its_author_undid_does_not_stand_in_the_way(store):
    id, claude = store.add("Port is 1").id, store.acting_as("claude")
    store.acting_as("codex").edit(id, text="Port is 2")
    claude.edit(id, text="Port is 3")
    claude.history.undo()

    assert store.history.rollback("1h", by="codex").clashes == ()
    assert texts(store) == {"Port is 1"}


def test_the_preview_is_what_happens_even_to_a_memory_that_comes_back(store, clock):
    codex, port = store.acting_as("codex"), store.add("Port is 8443")
    codex.add("Sound")
    clock.advance("3h")
    codex.history.undo()
    codex.edit(port.id, text="Port is 80")

    plan = store.history.plan_rollback("1h")

    assert {memory.text for memory in plan.changed} == {"Port is 8443", "Sound"}
    assert plan.effects == store.history.rollback("1h").effects
    assert texts(store) == {"Port is 8443", "Sound"}


def test_one_memory_can_be_brought_back_from_a_rollback(store):
    codex = store.acting_as("codex")
    id = codex.add("Sound").id
    codex.edit(id, text="Confused")
    codex.add("Also confused")
    store.history.rollback("1h", by="codex")
    first = store.history.log(id)[-1].id

    with pytest.raises(Refused):
        codex.history.revert(id, first)
    store.history.revert(id, first)

    assert texts(store) == {"Sound"}


def test_a_purged_memory_keeps_its_log_but_has_no_version_to_restore(store):
    id = store.add("Use bcrypt").id
    store.purge(id)

    purged, added = store.history.log(id)

    assert (purged.op, added.op, added.text) == ("purge", "add", None)
    with pytest.raises(UnknownMemory, match="purged"):
        store.history.revert(id, added.id)
