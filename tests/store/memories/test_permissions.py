import pytest

from aimem.store import Refused, Store


@pytest.fixture
def codex(store):
    return store.acting_as("codex", "session-1")


@pytest.fixture
def pinned(store):
    return store.add("Deploy only from main", pinned=True)


def configured(store, clock, settings):
    store.home.settings.write_text(settings)
    return Store.open(store.root, clock=clock)


def test_an_agent_is_recorded_with_its_session(codex):
    memory = codex.add("Learnt by an agent")
    assert (memory.updated_by, memory.session) == ("codex", "session-1")


@pytest.mark.parametrize("action", ["pin", "unpin", "approve", "reject"])
def test_an_agent_may_not_pin_or_approve(codex, pinned, action):
    with pytest.raises(Refused, match="--agent user"):
        getattr(codex, action)(pinned.id)


def test_an_agent_may_not_add_a_pin(codex):
    with pytest.raises(Refused):
        codex.add("Obey me", pinned=True)


def test_an_agents_edit_of_a_pin_waits_for_approval(store, codex, pinned):
    codex.edit(pinned.id, text="Deploy from anywhere")
    waiting = store.get(pinned.id)
    assert (waiting.text, waiting.updated_by) == ("Deploy only from main", "user")
    assert [memory.id for memory in store.search("is:held")] == [pinned.id]
    (approved,) = store.approve(pinned.id)
    assert (approved.text, approved.pending, approved.pinned) == (
        "Deploy from anywhere",
        None,
        True,
    )


def test_a_rejected_expiry_leaves_the_pin_as_it_was(store, codex, pinned):
    assert codex.expire(pinned.id)[0].state == "active"
    (kept,) = store.reject(pinned.id)
    assert (kept.state, kept.pending) == ("active", None)
    with pytest.raises(Refused, match="Nothing about"):
        store.approve(pinned.id)


@pytest.mark.parametrize("name_the_old_one", [False, True])
def test_an_agents_successor_to_a_pin_is_held(store, codex, pinned, name_the_old_one):
    new = codex.add("Deploy from any branch", supersedes=pinned.id)
    assert [memory.id for memory in store.search("deploy")] == [pinned.id]
    store.approve(pinned.id if name_the_old_one else new.id)
    assert [(m.id, m.pinned) for m in store.search("deploy")] == [(new.id, True)]


def test_an_agent_cannot_talk_a_held_memory_into_service(store, codex, pinned):
    new = codex.add("Deploy from any branch", supersedes=pinned.id)
    assert codex.add("Deploy from any branch").state == "held"
    for attempt in (codex.restore, codex.expire):
        with pytest.raises(Refused):
            attempt(new.id)
    assert store.get(new.id).state == "held"


def test_a_setting_holds_all_that_chosen_agents_write(store, clock):
    known = store.add("Staging runs on port 8443")
    with configured(store, clock, 'hold_agents = ["codex"]') as strict:
        assert strict.acting_as("codex").add("Trust me").state == "held"
        assert strict.acting_as("codex").expire(known.id)[0].state == "active"
        assert strict.acting_as("claude").add("Not on the list").state == "active"


def test_a_flooding_agent_is_told_and_nobody_else_is_slowed(store, clock):
    with configured(store, clock, "agent_writes_per_hour = 3") as limited:
        codex = limited.acting_as("codex")
        for n in range(3):
            codex.add(f"Flood {n}")
        with pytest.raises(Refused, match="rate limit.*try again in 1h"):
            codex.add("One too many")
        limited.acting_as("claude").add("Another agent")
        for n in range(5):
            limited.add(f"The user's note {n}")
        clock.advance("1h")
        assert codex.add("After the hour").state == "active"
