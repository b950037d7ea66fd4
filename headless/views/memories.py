"""Memories for people to read: as a list, or one in full."""

import sys
from collections.abc import Sequence

from aimem.headless.views.tables import print_table
from aimem.store import Memory
from aimem.store.base.text import printable
from aimem.store.base.times import iso, short_span
from aimem.store.base.wording import describe_finding, describe_pending, flags


def print_list(memories: Sequence[Memory], format: str, now: int) -> None:
    if format == "markdown":
        for memory in memories:
            print(printable(_bullet(memory)))
    elif sys.stdout.isatty():
        rows = [(m.id, m.tier, short_span(now - m.updated_at), _summary(m)) for m in memories]
        print_table(("Id", "Tier", "Age", "Memory"), rows, format)
    else:
        print_table((), [(m.id, m.tier, _summary(m)) for m in memories], format)


def _text(memory: Memory) -> str:
    return memory.match.excerpt if memory.match and memory.match.excerpt else memory.text


def _remarks(memory: Memory) -> list[str]:
    remarks = [f"Why: {memory.rationale}"] if memory.rationale else []
    remarks += map(describe_finding, memory.check.problems)
    if memory.match and memory.match.reasons:
        remarks.append(f"Score {memory.match.score:.3g}: {'; '.join(memory.match.reasons)}")
    return remarks


def _summary(memory: Memory) -> str:
    marks = "".join(f"[{flag}] " for flag in flags(memory))
    place = f" ({memory.source})" if memory.source else ""
    return " — ".join([f"{marks}{_text(memory)}{place}", *_remarks(memory)])


def _bullet(memory: Memory) -> str:
    about = ", ".join([memory.tier, *flags(memory), *map(str, filter(None, [memory.source]))])
    lines = [f"- `{memory.id}` ({about}) {_text(memory)}", *(f"- {r}" for r in _remarks(memory))]
    return "\n".join(lines).replace("\n", "\n  ")


def print_in_full(memory: Memory, format: str) -> None:
    facts = [
        ("Id", memory.id),
        ("Tier", ", ".join([memory.tier, *flags(memory), *["global"] * memory.is_global])),
        ("Why", memory.rationale),
        ("Topics", ", ".join(memory.topics)),
        ("Task", memory.task),
        ("Source", memory.source and str(memory.source)),
        ("Updated", f"{iso(memory.updated_at)} by {memory.updated_by}"),
        ("Confirmed", memory.confirmed_at and iso(memory.confirmed_at)),
        ("Expires", memory.expires_at and iso(memory.expires_at)),
        ("Waiting", memory.pending and describe_pending(memory.pending)),
        *(("Link", f"{link.relation} {link.to}") for link in memory.links),
        ("Check", memory.check.status),
        *(("Finding", describe_finding(finding)) for finding in memory.check.findings),
    ]
    form = "- **{}:** {}" if format == "markdown" else "{:<10}{}"
    lines = [form.format(name, value) for name, value in facts if value]
    print(printable("\n".join([memory.text, "", *lines])))
