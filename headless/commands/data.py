"""The commands that move and guard the data: import, export, sync, backup, doctor, workspace."""

from __future__ import annotations

import json
import signal
import sys
from argparse import BooleanOptionalAction
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from aimem.headless.call import Call, argument, command, note, note_problems, say, say_json
from aimem.store import InvalidInput
from aimem.store.base.model import Progress
from aimem.store.base.text import count_memories, iso, plural, short_span

if TYPE_CHECKING:
    from aimem.store.exchange.transfer import Imported
    from aimem.store.sync.devices import Device
    from aimem.store.sync.merge import Rival

DAMAGED = 1


@command(
    argument("paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input"),
    argument("--dry-run", action="store_true", help="show what would come in, and change nothing"),
    example="aimem import notes.md --dry-run",
)
def import_(call: Call) -> None:
    """Bring in Markdown, our JSON, or another memory tool's files.

    The files of MCP server-memory, basic-memory, deja-vu, engram and ai-memory are recognised by
    their content. Importing twice adds nothing, and one `aimem undo` takes an import back.
    """
    args = call.args
    if not args.paths:
        mirrored = [
            memory for memory in call.store.search(everything=True, limit=0) if memory.source
        ]
        if call.wants_json:
            call.print_memories(mirrored)
        note(f"{plural(len(mirrored), 'statement')} mirrored, with no need of an import.")
        note("`aimem sources` lists those files. Name a PATH to bring in any other.")
        return
    exchange = call.store.exchange
    inputs = [sys.stdin.buffer if path == "-" else path for path in args.paths]
    with call.progress("Importing") as progress:
        imported = exchange.import_files(*inputs, dry_run=args.dry_run, progress=progress)
    note_problems(imported.warnings)
    if call.wants_json or args.dry_run:
        call.print_memories(exchange.memories(imported))
        note(_summary(imported, args.dry_run))
    else:
        say(_summary(imported, args.dry_run))


def _summary(imported: Imported, dry_run: bool) -> str:
    added = count_memories(len(imported.added))
    asides = {
        "updated": len(imported.updated),
        "already known": imported.known,
        "left out as purged": imported.purged,
    }
    opening = f"{'Would add' if dry_run else 'Added'} {added} from {', '.join(imported.formats)}"
    parts = [opening, *(f"{n:,} {what}" for what, n in asides.items() if n)]
    if imported.loose_links:
        parts.append(f"left out {plural(imported.loose_links, 'link')} to notes that are not in it")
    return "; ".join(parts) + "."


@command(
    argument("path", nargs="?", metavar="PATH", help="a file, or a folder for --format markdown"),
    example="aimem export notes --format markdown",
)
def export(call: Call) -> None:
    """Write every memory as JSON, or as a folder of Markdown.

    With no PATH the JSON goes to standard output. `--format markdown` writes one file for each
    memory, fit to commit; importing the folder, edited or not, updates the same memories. It
    overwrites only an earlier export, and keeps ignored and personal files out of the repository.
    """
    path = None if call.args.path == "-" else call.args.path
    format = "markdown" if call.args.format == "markdown" else "json"
    if path:
        written, left_out = call.store.exchange.export_to(path, format)
        note(f"Wrote {count_memories(written)} to {path}.")
        if left_out:
            note(f"Left out {count_memories(left_out)} from ignored or personal files.")
    elif format == "markdown":
        raise InvalidInput("Name a folder for the Markdown: aimem export DIR --format markdown.")
    else:
        say_json(call.store.exchange.export())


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


@command(
    argument("path", metavar="PATH", help="a file, or a folder to put one in"),
    example="aimem backup ~/backups/",
)
def backup(call: Call) -> None:
    """Make a consistent copy of the whole store, even while others write."""
    path = call.store.backup(call.args.path)
    if call.wants_json:
        say_json({"path": str(path), "bytes": path.stat().st_size})
    else:
        say(f"Backed up to {path}.")


@command(
    argument("--repair", action="store_true", help="rebuild what is derived, or salvage the store"),
    example="aimem doctor --repair",
)
def doctor(call: Call) -> int:
    """Check the store, its hash chains, its index and the agents' wiring.

    Exits with 1 if anything is broken. A repair keeps a damaged file, and says what was lost.
    """
    from aimem.store.recovery.doctor import Doctor

    part = Doctor(call.args.directory, home=call.args.home)
    repairs = part.repair() if call.args.repair else []
    found = part.examine()
    healthy = all(diagnosis.status != "broken" for diagnosis in found)
    if call.wants_json:
        say_json({"ok": healthy, "repairs": repairs, "checks": [d._asdict() for d in found]})
    else:
        done = [("repair", "done", sentence) for sentence in repairs]
        call.print_table(("Check", "Status", "Detail"), [*done, *found])
    return 0 if healthy else DAMAGED


@command(
    argument(
        "action",
        nargs="?",
        default="list",
        choices=("list", "merge", "split"),
        help="default: list",
    ),
    argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="for merge, the other workspace's name, id or folder; for split, ids to take along",
    ),
    example="aimem workspace merge ../shop-fork",
)
def workspace(call: Call) -> None:
    """List workspaces, or correct a wrong guess.

    `merge` makes another workspace part of this one. `split` gives this clone a workspace of its
    own; memories stay behind unless they are named. Neither is undone by `aimem undo`.
    """
    if call.args.action == "merge":
        _merge(call)
    elif call.args.action == "split":
        _split(call)
    listed = call.store.workspaces.list()
    if call.wants_json:
        say_json([{**each._asdict(), "checkouts": [*map(str, each.checkouts)]} for each in listed])
        return
    rows = [
        (w.id, w.name + " (here)" * w.current, f"{w.memories:,}", ", ".join(map(str, w.checkouts)))
        for w in listed
    ]
    call.print_table(("Id", "Name", "Memories", "Checkouts"), rows)


def _merge(call: Call) -> None:
    if len(call.args.names) != 1:
        raise InvalidInput("Name the one workspace to merge. `aimem workspace list` shows them.")
    other = call.store.workspaces.find(call.args.names[0])
    here = call.store.checkout.workspace.name
    note(f"{other.name} ({other.id}, {count_memories(other.memories)}) would join {here}.")
    if call.agrees("Merge them?"):
        call.store.workspaces.merge(other.id)


def _split(call: Call) -> None:
    taken = count_memories(len(call.args.names))
    note(f"{call.store.root} would get a workspace of its own, with its files' notes and {taken}.")
    if call.agrees("Split it off?"):
        call.store.workspaces.split(call.args.names)
