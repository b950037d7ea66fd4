from aimem.store import Store
from aimem.store.base.model import Link
from aimem.store.memories.batch import Batch
from aimem.store.memories.curate import Draft, add_to
from aimem.store.memories.projection import outdated_ids
from aimem.store.upkeep.standing import last_served, record_served
from tests.support import write_lock, writer_of


def pass_days(store, clock, days):
    for _ in range(days):
        clock.advance("1d")
        store.upkeep.run()


def stored(store):
    """The ids that still have events."""
    return {id for (id,) in store._core.scope.db.rows("SELECT subject FROM event")}


def reopened(store, clock, settings):
    store.home.settings.write_text(settings)
    return Store.open(store.root, clock=clock)


def test_past_the_count_an_agents_oldest_ephemera_go_first(store, clock):
    with reopened(store, clock, "ephemera_max_count = 3") as bounded:
        bounded.add("The user's", tier="ephemera")
        bounded.add("Pinned", tier="ephemera", pinned=True)
        for number in range(5):
            bounded.acting_as("codex").add(f"Flood {number}", tier="ephemera")
        assert bounded.upkeep.run().evicted == 3
    assert {m.text for m in store.search()} == {"The user's", "Pinned", "Flood 3", "Flood 4"}


def test_failures_keep_within_the_bytes_as_they_come(store, clock):
    with reopened(store, clock, "ephemera_max_bytes = 2500") as bounded:
        for letter in "abcde":
            bounded.upkeep.add_failure(f"make {letter}", "é" * 500)
    assert sorted(m.details["command"] for m in store.search()) == ["make d", "make e"]


def test_a_waiting_handoff_and_what_it_quotes_are_not_evicted(store, clock):
    quoted = store.add("The goal", tier="ephemera")
    links = [Link("derived-from", quoted.id)]
    with writer_of(store).batch("handoff") as batch:
        add_to(batch, Draft("Carry on", tier="ephemera", kind="handoff", links=links))
    store.add("Newer", tier="ephemera")
    with reopened(store, clock, "ephemera_max_count = 1") as bounded:
        assert bounded.upkeep.run().evicted == 0


def test_spent_ephemera_are_deleted_chain_and_all_and_nothing_else_is(store, clock):
    agent = store.acting_as("codex")
    agent.add("Scratch", tier="ephemera")
    agent.add("Scratch for all", tier="ephemera", is_global=True)
    synced, cited = agent.add("Synced", tier="ephemera"), agent.add("Cited", tier="ephemera")
    store._core.scope.db.run("UPDATE event SET synced = 1 WHERE subject = ?", (synced.id,))
    fact, pin = agent.add("A fact"), store.add("A pin", tier="ephemera", pinned=True)
    agent.link(fact.id, "derived-from", cited.id)
    expired = agent.expire(agent.add("An expired fact").id)[0]
    pass_days(store, clock, 6)
    assert stored(store) == {m.id for m in (synced, cited, fact, pin, expired)}
    assert outdated_ids(store._core.scope.db) == []


def test_what_the_user_expired_can_be_restored_for_a_month(store, clock):
    kept, lost = (store.acting_as("codex").add(text, tier="ephemera") for text in "ab")
    store.expire(kept.id, lost.id)
    pass_days(store, clock, 30)
    assert store.restore(kept.id)[0].state == "active"
    pass_days(store, clock, 5)
    assert stored(store) == {kept.id}


def test_a_clock_that_jumps_ahead_and_back_deletes_nothing_alive(store, clock):
    store.upkeep.run()
    note, today = store.acting_as("codex").add("Scratch", tier="ephemera"), clock.time
    clock.advance("3000d")
    for _ in range(3):
        store.upkeep.run()
    clock.time = today
    store.upkeep.run()
    assert store.get(note.id).state == "active"


def test_old_batches_go_but_the_latest_can_always_be_undone(store, clock):
    with store._core.scope.db.writing():
        for number in range(120):
            add_to(Batch(writer_of(store), "import", "import"), Draft(f"Fact {number}"))
    for _ in range(3):
        clock.advance("40d")
        store.upkeep.run()
    assert store._core.scope.db.value("SELECT count(*) FROM batch") == 100
    assert store.history.undo()


def test_a_slice_stops_at_its_deadline_and_the_next_goes_on(store, clock, monkeypatch):
    monkeypatch.setattr("aimem.store.upkeep.ephemera._CHUNK", 2)
    for n in range(5):
        store.acting_as("codex").add(f"Scratch {n}", tier="ephemera")
    clock.advance("3d")
    store.upkeep.run()
    clock.advance("3d")
    first, rest = store.upkeep.run(0), store.upkeep.run()
    assert (first.deleted, first.finished, rest.deleted, rest.finished) == (2, False, 3, True)


def test_even_the_shortest_slice_reaches_every_job(store, clock):
    for _ in range(2):
        store.upkeep.add_failure("make", "error: the disk is full")
    clock.advance("400d")
    assert store.upkeep.run(0).faded == 1


def test_even_the_shortest_slices_delete_what_is_spent(store, clock):
    store.acting_as("codex").add("Scratch", tier="ephemera")
    for _ in range(2):
        clock.advance("3d")
        store.upkeep.run(0)
    assert stored(store) == set()


def test_upkeep_gives_way_to_another_writer(store, clock):
    with (
        Store.open(store.root, clock=clock, lock_wait=0.01) as hurried,
        write_lock(store.home.store),
    ):
        assert not hurried.upkeep.run().finished


def test_being_served_is_noted_to_the_hour(store, clock):
    first = clock.time
    record_served(store._core.scope, store._core.cache, ["a"])
    clock.advance("5m")
    record_served(store._core.scope, store._core.cache, ["a", "b"])
    assert last_served(store._core.scope, store._core.cache, ["a", "b", "c"]) == {
        "a": first,
        "b": clock.time,
    }
