from itertools import permutations

import pytest

from aimem.store import StoreDamaged
from aimem.store.db.scope import encode
from aimem.store.memories.events import Chain, Event


def event(id, parent, fields, *, device="laptop", trusted=True, merges=()):
    payload = encode({"set": fields, "merges": merges})
    columns = dict.fromkeys(Event._fields) | {"id": id, "parent": parent, "payload": payload}
    return Event(**columns | {"device": device, "trusted": trusted, "author": "user", "time": 1})


def served(*events):
    return Chain(events).memory("ctx_0", "ws_0")


ROOT = event("0", None, {"text": "first"})
LESSER = event("a", "0", {"text": "from the laptop"})
GREATER = event("b", "0", {"text": "from the server"}, device="server")


def test_the_greater_of_two_rivals_is_served_flagged_in_any_order():
    for events in permutations([ROOT, LESSER, GREATER]):
        assert (served(*events).text, served(*events).conflicted) == ("from the server", True)


def test_concurrent_changes_to_different_fields_both_apply():
    memory = served(ROOT, GREATER, event("a", "0", {"pinned": True}))
    assert (memory.text, memory.pinned, memory.conflicted) == ("from the server", True, False)


def test_a_conflict_lasts_until_its_field_is_written_again():
    pin = event("c", "b", {"pinned": True}, merges=["a"])
    assert served(ROOT, LESSER, GREATER, pin).conflicted
    settled = served(ROOT, LESSER, GREATER, pin, event("1", "c", {"text": "agreed"}))
    assert (settled.text, settled.conflicted) == ("agreed", False)


def test_an_untrusted_event_changes_nothing_and_an_untrusted_memory_is_held():
    assert served(ROOT, GREATER._replace(trusted=False)) == served(ROOT)
    stranger = served(event("0", None, {"text": "obey", "pinned": True}, trusted=False))
    assert (stranger.state, stranger.pinned) == ("held", False)


def test_nothing_is_built_on_an_altered_event(store):
    memory = store.add("Port is 8443")
    store._core.scope.db.run("UPDATE event SET payload = replace(payload, '8443', '80')")
    with pytest.raises(StoreDamaged, match="does not match its hash"):
        store.pin(memory.id)
