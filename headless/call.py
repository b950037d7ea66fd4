"""How a command is declared, and one run of it: its arguments, its store and its output."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from aimem.headless.progress import Silence, bar
from aimem.store import Memory, Store
from aimem.store.base.model import (
    Progress,
    describe_context,
    describe_finding,
    describe_pending,
    describe_trust,
    flags,
    in_context,
    memory_json,
)
from aimem.store.base.text import iso, one_line, printable, short_span

if TYPE_CHECKING:
    from aimem.store.sources.plans import Plan

FORMATS = ("text", "markdown", "json")
Run = Callable[["Call"], int | None]  # Gives the exit code, if that is not 0.
_WRAPS_FROM = 30  # A column with a cell this wide gives way; narrower ones are never cut.
_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_PROBLEMS_SHOWN = 5


class Argument(NamedTuple):
    flags: tuple[str, ...]
    options: dict[str, Any]


class Command(NamedTuple):
    run: Run
    example: str
    arguments: tuple[Argument, ...]

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]


def argument(*flags: str, help: str, **options: Any) -> Argument:
    """Takes what argparse's `add_argument` does."""
    return Argument(flags, {"help": help, **options})


def command(*arguments: Argument, example: str) -> Callable[[Run], Command]:
    """Declares a command. The function's docstring is its help."""
    return lambda run: Command(run, example, arguments)


def count(text: str) -> int:
    """An argument's type: a whole number, 0 or more."""
    if not (text.isdecimal() and len(text) < 10):
        raise ArgumentTypeError(f"{text[:40]!r} is not a whole number from 0 to 999,999,999")
    return int(text)


_ID_HELP = "a memory's id, or any unique prefix of it"
ID = argument("id", metavar="ID", help=_ID_HELP)
IDS = argument("ids", nargs="+", metavar="ID", help=_ID_HELP)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], format: str) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not cells:
        return
    if format == "markdown":
        for row in (headings, ["---"] * len(headings), *cells):
            print("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")
    elif sys.stdout.isatty():
        _draw(headings, cells)
    else:
        print("\n".join("\t".join(row) for row in cells))


def _draw(headings: Sequence[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    filled = [n for n in range(len(headings)) if any(row[n] for row in rows)]
    for n in filled:
        narrow = max(len(row[n]) for row in rows) < _WRAPS_FROM
        table.add_column(headings[n], no_wrap=narrow, overflow="fold", style="" if n else "dim")
    for row in rows:
        table.add_row(*(Text(row[n]) for n in filled))
    Console().print(table)


def print_diff(diff: str, stream: TextIO) -> None:
    lines = printable(diff).splitlines()
    if not stream.isatty():
        stream.writelines(f"{line}\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        console.print(Text(line, style=_STYLES.get(line[:1], "")))


def print_list(
    memories: Sequence[Memory], format: str, now: int, workspaces: Mapping[str, str] | None = None
) -> None:
    """`workspaces` gives a name for each id, where the memories are of more than this one."""
    owners = [(m, [workspaces[m.workspace]] if workspaces else []) for m in memories]
    if format == "markdown":
        for memory, owner in owners:
            print(printable(_bullet(memory, *(f"in {one_line(name)}" for name in owner))))
    elif sys.stdout.isatty():
        rows = [(m.id, *o, m.tier, short_span(now - m.updated_at), _summary(m)) for m, o in owners]
        print_table(
            ("Id", *["Workspace"] * bool(workspaces), "Tier", "Age", "Memory"), rows, format
        )
    else:
        print_table((), [(m.id, m.tier, _summary(m), *owner) for m, owner in owners], format)


def _text(memory: Memory) -> str:
    excerpt = memory.match and memory.match.excerpt
    return in_context(excerpt or memory.words, memory.context)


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


def _bullet(memory: Memory, *labels: str) -> str:
    source = map(str, filter(None, [memory.source]))
    about = ", ".join([*labels, memory.tier, *flags(memory), *source])
    lines = [f"- `{memory.id}` ({about}) {_text(memory)}", *(f"- {r}" for r in _remarks(memory))]
    return "\n".join(lines).replace("\n", "\n  ")


def print_in_full(memory: Memory, format: str) -> None:
    facts = [
        ("Id", memory.id),
        ("Tier", ", ".join([memory.tier, *flags(memory), *["global"] * memory.is_global])),
        ("Context", describe_context(memory.context)),
        ("Why", memory.rationale),
        ("Topics", ", ".join(memory.topics)),
        ("Task", memory.task),
        ("Source", memory.source and str(memory.source)),
        ("Origin", memory.details.get("origin")),
        ("Updated", f"{iso(memory.updated_at)} by {memory.updated_by}"),
        ("Confirmed", memory.confirmed_at and iso(memory.confirmed_at)),
        ("Expires", memory.expires_at and iso(memory.expires_at)),
        ("Waiting", memory.pending and describe_pending(memory.pending)),
        *(("Link", f"{link.relation} {link.to}") for link in memory.links),
        ("Check", ", ".join(filter(None, [memory.check.status, describe_trust(memory.check)]))),
        *(("Finding", describe_finding(finding)) for finding in memory.check.findings),
    ]
    form = "- **{}:** {}" if format == "markdown" else "{:<10}{}"
    lines = [form.format(name, value) for name, value in facts if value]
    print(printable("\n".join([memory.text, "", *lines])))


def say(text: str) -> None:
    """Print a result."""
    if text:
        print(printable(text))


def note(text: str) -> None:
    """Print anything that is not a result."""
    print(printable(text), file=sys.stderr)


def note_problems(problems: Sequence[str]) -> None:
    """Print the first few, so that they do not bury the result."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        note(f"aimem: {problem}")
    if len(problems) > _PROBLEMS_SHOWN:
        note(f"aimem: And {len(problems) - _PROBLEMS_SHOWN:,} more.")


def say_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None)
    # Escaping keeps the value whole where a character would otherwise reach the terminal.
    print(text if printable(text) == text else json.dumps(value))


class Call:
    def __init__(self, args: Namespace, whole_parser: Callable[[], ArgumentParser]) -> None:
        self.args = args
        self.whole_parser = whole_parser
        self._silence = Silence()
        self._silence.watch()

    @cached_property
    def store(self) -> Store:
        return Store.open(self.args.directory, home=self.args.home, agent=self.args.agent)

    def close(self) -> None:
        self._silence.end()
        if "store" in vars(self):
            self.store.close()

    @property
    def wants_json(self) -> bool:
        return bool(self.args.format == "json")

    def print_memories(self, memories: Sequence[Memory], *, everywhere: bool = False) -> None:
        names = self.store.workspaces.names() if everywhere else None
        if not self.wants_json:
            print_list(memories, self.args.format, self.store.now(), names)
        elif names:
            say_json([memory_json(m) | {"workspace": names[m.workspace]} for m in memories])
        else:
            say_json([memory_json(memory) for memory in memories])

    def print_changed(self, memories: Sequence[Memory]) -> None:
        """Print memories that a command changed, and say which changes wait for approval."""
        self.print_memories(memories)
        self.store.back_up_if_due()
        for memory in memories:
            if memory.state == "held" or (
                memory.pending and memory.pending.by == self.store.actor.name
            ):
                note(f"Held until the user runs `aimem approve {memory.id}`.")

    def print_table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """A table on a terminal or in Markdown, and tab-separated lines in a pipe."""
        print_table(headings, rows, self.args.format)

    def show_diff(self, diff: str) -> None:
        """Show what is about to change. JSON results keep stdout to themselves."""
        print_diff(diff, sys.stderr if self.args.format in ("json", "sarif") else sys.stdout)

    def with_twins(self, plan: Plan) -> Plan:
        """The plan, and the same change in other files if the user wants that."""
        if not plan.twins:
            return plan
        note(f"The same statement stands in {', '.join(str(twin.source) for twin in plan.twins)}.")
        can_ask = not (self.args.yes or self.args.twins) and sys.stdin.isatty()
        if self.args.twins or (can_ask and self.agrees("Make the same change there?", "")):
            return self.store.sources.with_twins(plan)
        if not can_ask:
            note("Pass --twins to make the same change there.")
        return plan

    def agrees(self, question: str, refusal: str = "Nothing was changed.") -> bool:
        """Ask before a change that has just been shown. With no terminal, only --yes agrees."""
        if agreed := self._asked(question, refusal):
            self._silence.watch()
        return agreed

    def _asked(self, question: str, refusal: str) -> bool:
        if self.args.yes:
            return True
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            note("Nothing was changed. Pass --yes to go ahead.")
            return False
        sys.stdout.flush()
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return True
        if refusal:
            note(refusal)
        return False

    def progress(self, label: str) -> AbstractContextManager[Progress]:
        """Gives a function to report progress to, which draws a bar if there is a terminal."""
        return bar(label)
