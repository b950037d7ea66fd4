"""`aimem sync`, `aimem trust` and `aimem settle`."""

import json
import signal
import sys
from argparse import BooleanOptionalAction
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from aimem.headless.call import Call, note, say, say_json
from aimem.headless.command import argument, command
from aimem.store import InvalidInput
from aimem.store.base.model import Progress
from aimem.store.base.text import count_memories
from aimem.store.base.times import iso, short_span
from aimem.store.sync.api import Device, Rival


@command(
    argument("remote", nargs="?", metavar="REMOTE", help="any git remote; default: the last one"),
    argument(
        "--global",
        dest="include_global",
        action=BooleanOptionalAction,
        help="sync the global memories too; remembered",
    ),
    example="aimem sync ssh://host/~/memory.git",
)
def sync(call: Call) -> None:
    """Exchange this workspace's memories with your other devices, through a git remote.

    What a device sends takes effect once you have run `aimem trust` on it.
    """
    with _ending_cleanly(), _progress_between_prompts(call) as progress:
        report = call.store.sync.run(
            call.args.remote,
            include_global=call.args.include_global,
            progress=progress,
            interactive=bool(sys.stdin and sys.stdin.isatty()),
        )
    if call.wants_json:
        say_json(report._asdict() | {"untrusted": [d._asdict() for d in report.untrusted]})
    else:
        say(report.summary)
    for problem in report.problems:
        note(problem)
    for device in report.untrusted:
        note(
            f"{device.name} is not trusted. If `aimem trust` there shows {device.fingerprint}, "
            f"run `aimem trust {device.id}` here."
        )
    if report.conflicts:
        note(f"{count_memories(report.conflicts)} in conflict: see Review, or `aimem settle`.")


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Take SIGTERM, as from `timeout`, for Ctrl+C: else git and ssh would be left running."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


@contextmanager
def _progress_between_prompts(call: Call) -> Iterator[Progress]:
    """A bar for each step, and none between steps, where it would wipe out a question from ssh."""
    bar: list[Progress] = []
    with ExitStack() as shown:

        def report(done: int, total: int) -> None:
            if done >= total:
                bar.clear()
                shown.close()
                return
            if not bar:
                bar.append(shown.enter_context(call.progress("Syncing")))
            bar[0](done, total)

        yield report


@command(
    argument("device", nargs="?", metavar="DEVICE", help="its id, a prefix, or its fingerprint"),
    argument("--revoke", action="store_true", help="hold whatever else it sends"),
    example="aimem trust 4f9k2m7q1x8b",
)
def trust(call: Call) -> None:
    """List the devices that you sync with, or trust one.

    Compare fingerprints first: a trusted device can change and purge what your agents are told.
    """
    part, named = call.store.sync, call.args.device
    if named is not None:
        _print_devices(call, [part.revoke(named) if call.args.revoke else part.trust(named)])
    elif call.args.revoke:
        raise InvalidInput("Name the device to revoke. `aimem trust` lists them.")
    else:
        _print_devices(call, part.devices())


def _print_devices(call: Call, devices: Sequence[Device]) -> None:
    if call.wants_json:
        say_json([device._asdict() for device in devices])
        return
    now = call.store.now()
    rows = [
        (d.id, d.name, d.standing, d.fingerprint, short_span(now - d.last_seen), str(d.held or ""))
        for d in devices
    ]
    call.print_table(("Device", "Name", "Standing", "Fingerprint", "Seen", "Held"), rows)
    if not devices:
        note("No device is known yet. `aimem sync REMOTE` makes this one's key.")


@command(
    argument("id", nargs="?", metavar="ID", help="a memory in conflict"),
    argument("version", nargs="?", metavar="VERSION", help="the version to keep, as listed"),
    example="aimem settle ctx_7k2m9q4x8b1d 3f2a1c9e",
)
def settle(call: Call) -> None:
    """List the conflicts that syncing left, or keep one version of a memory."""
    store, args = call.store, call.args
    if args.version is not None:
        call.print_changed([store.sync.settle(args.id, args.version)])
        return
    memories = [store.get(args.id)] if args.id else store.sync.conflicts()
    versions = [(memory.id, rival) for memory in memories for rival in store.sync.rivals(memory.id)]
    if call.wants_json:
        say_json([{"context_id": id, **rival._asdict()} for id, rival in versions])
    elif versions:
        rows = [(id, r.event[:8], r.author, r.device, iso(r.time), _says(r)) for id, r in versions]
        call.print_table(("Id", "Version", "By", "Device", "Time", "Says"), rows)
    else:
        note("Nothing is in conflict.")


def _says(rival: Rival) -> str:
    said = (f"{name}: {json.dumps(v, ensure_ascii=False)}" for name, v in rival.fields.items())
    return ("[served] " if rival.served else "") + "; ".join(said)
