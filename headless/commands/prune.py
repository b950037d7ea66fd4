"""`aimem prune`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from aimem.headless.call import Call, note, say, say_json
from aimem.headless.command import argument, command
from aimem.store import InvalidInput, Memory
from aimem.store.base.json_form import memory_json
from aimem.store.base.text import one_line, plural

if TYPE_CHECKING:
    from aimem.store.upkeep.proposals import Proposal

_WIDTH = 300


@command(
    argument("--accept", nargs="+", default=(), metavar="KEY", help="carry out these proposals"),
    argument("--keep", metavar="ID", help="with --accept: which of a pair's memories to keep"),
    argument("--dismiss", nargs="+", default=(), metavar="KEY", help="never propose these again"),
    example="aimem prune --yes",
)
def prune(call: Call) -> None:
    """List what could be pruned: conflicts, and stale, duplicate and unused memories.

    With --yes it does upkeep and merges exact duplicates. It settles a conflict or expires a
    memory only when given the proposal's key, and it never changes a file.
    """
    args, upkeep = call.args, call.store.upkeep
    if args.keep and not args.accept:
        raise InvalidInput("--keep goes with --accept. To keep both memories, use --dismiss.")
    with call.progress("Checking") as progress:
        queue = upkeep.proposals(progress)
    if args.accept or args.dismiss:
        _answer(call, _named(queue, args.accept), _named(queue, args.dismiss))
        return
    if not call.wants_json:
        _print_queue(queue, args.format)
    note(_tally(queue))
    exact = [proposal for proposal in queue if proposal.exact]
    question = f"Run upkeep and merge {plural(len(exact), 'exact duplicate')}?"
    merged = _tidy(call, exact) if (call.agrees(question) if exact else args.yes) else set()
    if call.wants_json:
        say_json([_json(p, p.exact and p.dropped[0].id in merged) for p in queue])


def _named(queue: Sequence[Proposal], keys: Sequence[str]) -> list[Proposal]:
    by_key = {proposal.key: proposal for proposal in queue}
    if unknown := [key for key in keys if key not in by_key]:
        raise InvalidInput(
            f"No proposal has the key {unknown[0][:40]!r}. `aimem prune` lists them."
        )
    return [by_key[key] for key in dict.fromkeys(keys)]


def _answer(call: Call, accepted: Sequence[Proposal], dismissed: Sequence[Proposal]) -> None:
    if {p.key for p in accepted} & {p.key for p in dismissed}:
        raise InvalidInput("A proposal cannot be both accepted and dismissed. Name it once.")
    dropped = call.store.upkeep.accept(*accepted, keep=call.args.keep)  # It may be refused.
    if dismissed:
        call.store.upkeep.dismiss(*dismissed)
        note(f"Dismissed {plural(len(dismissed), 'proposal')} for good.")
    call.print_changed(dropped)


def _tidy(call: Call, exact: Sequence[Proposal]) -> set[str]:
    """Do what is safe without a person, and give the ids of the copies that were merged."""
    report = call.store.upkeep.run()._asdict()
    finished = report.pop("finished")
    done = ", ".join(f"{count:,} {what}" for what, count in report.items() if count)
    unfinished = "" if finished else " It could not finish: the store is busy or read-only."
    note(f"Upkeep: {done or 'nothing done'}.{unfinished}")
    dropped = call.store.upkeep.accept(*exact) if exact else []
    merged = {memory.id for memory in dropped if memory.state == "superseded"}
    if merged:
        note(f"Merged {plural(len(merged), 'exact duplicate')}. `aimem undo` takes that back.")
    return merged


def _tally(queue: Sequence[Proposal]) -> str:
    if not queue:
        return "Nothing to prune."
    tokens = sum({p.dropped[0].id: p.tokens for p in queue}.values())
    return (
        f"{plural(len(queue), 'proposal')} would save {plural(tokens, 'token')}. "
        "Answer with --accept KEY or --dismiss KEY, or press P in the app."
    )


def _print_queue(queue: Sequence[Proposal], format: str) -> None:
    head, item = ("- `{}` **{}** ({}): {}", "  - {}: {}")
    if format != "markdown":
        head, item = ("{}  {} ({}): {}", "    {}  {}")
    for proposal in queue:
        kind = "exact duplicate" if proposal.exact else proposal.kind
        say(head.format(proposal.key, kind, plural(proposal.tokens, "token"), proposal.reason))
        for memory in proposal.memories:
            say(item.format("drop" if memory in proposal.dropped else "keep", _line(memory)))


def _line(memory: Memory) -> str:
    place = f" ({memory.source})" if memory.source else ""
    return f"{memory.id} {one_line(memory.text, _WIDTH)}{place}"


def _json(proposal: Proposal, accepted: bool) -> dict[str, Any]:
    memories = [memory_json(memory) for memory in proposal.memories]
    return proposal._asdict() | {"memories": memories, "accepted": accepted}
