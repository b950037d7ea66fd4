"""Three devices edit, purge and sync at random."""

import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from aimem.store.db import tables
from aimem.store.memories.events import select_events
from tests.store.sync.fleet import Fleet, holders

ACTIONS = ("add", "edit", "edit", "edit", "pin", "expire", "purge", "sync", "sync")
STEPS = st.tuples(st.integers(0, 2), st.sampled_from(ACTIONS), st.integers(0, 9))


def state(store):
    memories = store.search(limit=0, everything=True)
    return sorted((m.id, m.text, m.state, m.pinned, m.conflicted) for m in memories)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=18, max_size=25), st.permutations(range(3)))
def test_three_devices_converge_and_lose_no_edit(tmp_path, repo, steps, order):
    with closing(Fleet(Path(tempfile.mkdtemp(dir=tmp_path)), repo)) as fleet:
        stores = fleet.trusting("a", "b", "c")
        written = {text: stores[0].add(text).id for text in ("Seed-one.", "Seed-two.")}
        purged = set()
        fleet.sync(*stores)
        for number, (device, action, choice) in enumerate(steps):
            store, text = stores[device], f"wording-{number}."
            ids = sorted({id for id, *_ in state(store)}, key=list(written.values()).index)
            id = ids[choice % len(ids)] if ids else None
            if action == "sync":
                fleet.sync(store)
            elif action == "add" or id is None:
                written[text] = store.add(text).id
            elif action == "edit":
                written[text] = store.edit(id, text=text).id
            else:
                getattr(store, action)(id)
                purged |= {id} if action == "purge" else set()
        for _ in range(2):
            assert all(fleet.sync(stores[device]).problems == () for device in order)

        assert state(stores[0]) == state(stores[1]) == state(stores[2])
        assert {id for id, *_ in state(stores[0])} == set(written.values()) - purged
        for store in stores:
            events = select_events(
                store._core.scope.db, tables.Event.filter(trusted=True, payload__is_not=None)
            )
            kept = {event.content()["set"].get("text") for event in events} - {None}
            assert kept == {text for text, id in written.items() if id not in purged}
            assert holders(store.home.data, *written.keys() - kept) == []
