import pytest

from aimem.store import InvalidInput, Refused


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
