import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.base.redaction import redact
from aimem.store.db.scope import encode
from aimem.store.memories.events import Chain, Event, hash_payload
from aimem.store.sync import wire

ID = "ctx_" + "a" * 12
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)
FIELDS = ("text", "tier", "pinned", "topics", "links", "anchors", "details", "pending", "kind")


def line(content, **changes):
    payload, salt = content if isinstance(content, str) else encode(content), "0" * 32
    sealed = (hash_payload(salt, payload), salt, payload, "", "", False)
    event = Event("", ID, None, "add", "user", None, "d" * 12, 5, "b", None, None, *sealed)
    event = event._replace(**changes)
    return wire.write_events([event._replace(id=event.expected_id())])


def test_a_well_formed_event_is_read():
    assert wire.read_event(line({"set": {"text": "Ok"}}), "ws").subject == ID


def test_an_event_is_read_whatever_todays_rules_on_secrets_say():
    secret = "DB_PASSWORD=hunter2Xk9qL"
    assert secret != redact(secret)
    fields = {"text": secret, "topics": [secret], "details": {"cause": secret}}
    event = wire.read_event(line({"set": fields}, author=secret), "ws")
    assert (event.content()["set"], event.author) == (fields, secret)


@pytest.mark.parametrize(
    "content",
    [
        {"set": {"text": "x" * 70_000}},
        {"set": {"tier": "Decisions"}},
        {"set": {"details": {"n": float("nan")}}},
        {"set": {}, "merges": [1]},
        {"set": {}, "more": 1},
        {"set": {}, "statement": {"path": "../CLAUDE.md", "key": "0" * 32}},
        {"set": {}, "statement": {"path": "/etc/motd", "key": "0" * 32}},
        '{"set":{"text":"\\ud800"}}',
        "[" * 64_000,
    ],
    ids=lambda content: ascii(content)[:40],
)
def test_what_we_could_not_have_written_is_refused(content):
    with pytest.raises(InvalidInput):
        wire.read_event(line(content), "ws")


@given(st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=2))
def test_whatever_is_accepted_can_be_folded(fields):
    try:
        event = wire.read_event(line({"set": {"text": "Ok"} | fields}), "ws")
    except InvalidInput:
        return
    memory = Chain([event._replace(trusted=True)]).memory(ID, "ws")
    assert memory is None or isinstance(memory.text, str)


@given(st.sampled_from(Event._fields[1:11]), JSON)
def test_any_value_in_any_place_is_read_or_refused(name, value):
    with suppress(InvalidInput):
        assert getattr(wire.read_event(line({"set": {}}, **{name: value}), "ws"), name) == value
    for read in (wire.read_manifest, wire.read_statement):
        with pytest.raises(InvalidInput):
            read(json.dumps({"format": 1, "id": value, name: value}).encode())
