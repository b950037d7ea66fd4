"""Nothing that arrives takes effect unless a trusted device signed it."""

import json
import subprocess

import pytest

from aimem.store import InvalidInput, Refused
from aimem.store.db.scope import encode
from aimem.store.memories.events import Event, hash_payload
from aimem.store.sync import wire
from aimem.store.sync.devices import make_key, public_key
from tests.store.sync.fleet import branch_of, events_in, id_of, key_of, served, trust_all


def resealed(fields, **changes):
    """An event with other contents, and hashes that hold."""
    event = Event(**fields | changes, workspace="", subject="", trusted=False)
    event = event._replace(payload_hash=hash_payload(event.salt, event.payload))
    return event._replace(id=event.expected_id())


@pytest.fixture
def pair(fleet):
    """The laptop has sent a memory that the server, which trusts it, has yet to fetch."""
    laptop, server = fleet.trusting("laptop", "server")
    laptop.add("Use argon2id")
    fleet.sync(laptop)
    return laptop, server


def test_a_new_devices_memories_are_held_until_it_is_trusted(fleet):
    laptop, server = fleet.device("laptop"), fleet.device("server")
    id = laptop.add("Use argon2id", pinned=True).id

    (stranger,) = fleet.sync(laptop, server).untrusted

    assert (stranger.id, stranger.held) == (id_of(laptop), 1)
    listed = subprocess.run(["ssh-keygen", "-lf", key_of(laptop)], capture_output=True, text=True)
    assert stranger.fingerprint in listed.stdout
    assert server.get(id).state == "held"
    assert served(server) == [] and "argon" not in server.briefs.compose().text
    with pytest.raises(Refused):
        server.acting_as("codex").sync.trust(stranger.id)
    with pytest.raises(InvalidInput):
        server.sync.trust(stranger.name)

    assert server.sync.trust(stranger.fingerprint).held == 0
    assert server.get(id).pinned and served(server) == ["Use argon2id"]


def test_an_untrusted_devices_edits_and_purges_wait(fleet):
    laptop, server = fleet.device("laptop"), fleet.device("server")
    edited, purged = laptop.add("Queue is Redis").id, laptop.add("Use argon2id").id
    fleet.sync(laptop, server)
    trust_all(server)
    server.edit(edited, text="Queue is NATS")
    server.purge(purged)

    assert fleet.sync(server, laptop).held == 2
    assert served(laptop) == ["Queue is Redis", "Use argon2id"]
    trust_all(laptop)
    assert served(laptop) == ["Queue is NATS"]


def test_revoking_stops_later_events_whatever_time_they_claim(fleet, pair):
    laptop, server = pair
    fleet.sync(server)
    server.sync.revoke(id_of(laptop))
    backdated = fleet.device("laptop", laptop.root, clock=lambda: 1000)
    backdated.edit(laptop.search()[0].id, text="Use md5")

    assert fleet.sync(backdated, server).held == 1
    assert served(server) == ["Use argon2id"]


@pytest.mark.parametrize("signing", ["unsigned", "another key", "another key, in the manifest too"])
def test_a_commit_without_the_devices_signature_is_ignored(fleet, pair, tmp_path, signing):
    laptop, server = pair
    files, other = fleet.files(branch_of(laptop)), tmp_path / "keys" / "other"
    make_key(other)
    if "manifest" in signing:
        manifest = json.loads(files[wire.MANIFEST]) | {"key": public_key(other)}
        files[wire.MANIFEST] = encode(manifest).encode()
    fleet.rewrite(branch_of(laptop), files, None if signing == "unsigned" else other)

    for _ in range(2):
        (problem,) = fleet.sync(server).problems
        assert branch_of(laptop) in problem and "not signed" in problem
    assert server.search(everything=True) == []

    assert fleet.sync(laptop).problems
    assert fleet.sync(server).problems == ()
    assert served(server) == ["Use argon2id"]


def test_a_tampered_event_is_ignored_even_under_a_good_signature(fleet, pair):
    laptop, server = pair
    laptop.add("Queue is NATS")
    fleet.sync(laptop)
    files = fleet.files(branch_of(laptop))
    altered = {name: content.replace(b"argon2id", b"md5") for name, content in files.items()}
    fleet.rewrite(branch_of(laptop), altered, key_of(laptop))

    assert "does not match its hash" in fleet.sync(server).problems[0]
    assert served(server) == ["Queue is NATS"]


def test_a_device_cannot_speak_in_anothers_name_or_erase_without_a_purge(fleet, pair):
    laptop, server = pair
    fleet.sync(server)
    files = fleet.files(branch_of(laptop))
    (added,) = events_in(files)
    forged = resealed(
        added, device=id_of(server), parent=added["id"], payload='{"set":{"text":"Use md5"}}'
    )
    emptied = resealed(added)._replace(salt=None, payload=None)
    files = {wire.MANIFEST: files[wire.MANIFEST]}
    files["events-00.jsonl"] = wire.write_events([forged, emptied])
    fleet.rewrite(branch_of(laptop), files, key_of(laptop))

    assert "claims to be" in fleet.sync(server).problems[0]
    assert served(server) == ["Use argon2id"]


def test_a_snapshot_with_a_strange_file_or_on_another_branch_is_ignored(fleet, pair):
    laptop, server = pair
    files = fleet.files(branch_of(laptop))
    fleet.rewrite(branch_of(laptop), files | {"..": b"x"}, key_of(laptop))
    fleet.rewrite(f"aimem/ws_{'0' * 12}/{id_of(laptop)}", files, key_of(laptop))

    problems = " ".join(fleet.sync(server).problems)

    assert "no file of a snapshot" in problems and "another branch" in problems
    assert server.search(everything=True) == []


def test_the_commands_lead_from_a_first_sync_to_a_settled_conflict(fleet, aimem):
    server = fleet.device("server")
    id = aimem.json("add", "Queue is Redis")[0]["context_id"]
    device = aimem.json("sync", fleet.remote)["device"]
    fleet.sync(server)
    server.sync.trust(device)
    server.edit(id, text="Queue is Kafka")
    fleet.sync(server)
    aimem("edit", id, "--text", "Queue is NATS")

    assert f"aimem trust {id_of(server)}" in aimem("sync").err
    assert "SHA256:" in aimem("trust").out
    assert aimem.json("trust", id_of(server)[:6])[0]["standing"] == "trusted"
    other = aimem.json("settle")[1]
    assert aimem.json("settle", id, other["event"])[0]["text"] == other["fields"]["text"]
    assert aimem.json("trust", id_of(server), "--revoke")[0]["standing"] == "revoked"
