"""A first sync of 10,000 memories, and of one change after it, through a remote on this disk.

A stand-in for ssh runs the far side's git here, and records every byte that passes.
"""

import json

from tests.bench.frame import Place, at_most, bench_environment, target, timed
from tests.support import Repo

LARGEST = 10_000
STAND_IN = """sh -c 'tee -a "$WIRE" | sh -c "$2" | tee -a "$WIRE"' ssh"""


def measure(bench):
    size = min(LARGEST, *bench.sizes)
    laptop, folder = bench.place(), bench.folder()
    server = Place(laptop.repo.clone(folder / "shop"), bench_environment(folder))
    remote, notes = Repo(bench.folder()), folder / "notes.jsonl"
    remote.git("init", "-q", "--bare")
    notes.write_text("".join(json.dumps(note) + "\n" for note in bench.notes(size)))
    laptop.run("aimem", "import", notes, "--yes")

    def sync(place):
        """Seconds, and the kilobytes that crossed in both directions."""
        wire = bench.folder() / "wire"
        tap = {"GIT_SSH_COMMAND": STAND_IN, "GIT_SSH_VARIANT": "simple", "WIRE": str(wire)}
        tapped = place._replace(environment=place.environment | tap)
        seconds = timed(tapped.run, "aimem", "sync", f"here.invalid:{remote.root}") / 1000
        return seconds, wire.stat().st_size / 1000

    def results(name, limit):
        (sending, sent), (receiving, received) = sync(laptop), sync(server)
        detail = f"{sending:.2g} s to send, {receiving:.2g} s to receive"
        yield at_most(name, size, sending + receiving, target(size, limit, None), " s", detail)
        return sent, received

    yield from results("First sync, both devices together", 20)
    with server.open() as store:
        store.sync.trust(store.sync.devices()[1].id)
    sync(laptop), sync(server)
    laptop.run("aimem", "add", "The staging queue is NATS")
    sent, received = yield from results("Sync of one change, both devices together", 2)
    assert "NATS" in server.run("aimem", "query", "staging queue NATS")
    detail = f"{sent:.2g} kB pushed, {received:.2g} kB fetched"
    limit = target(size, 100, None)
    yield at_most("Transfer for one change", size, sent + received, limit, " kB", detail)
