"""One run of a command: its arguments, its store, and its ways of speaking to the caller."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from aimem.store import Memory, Store
from aimem.store.base.json_form import memory_json
from aimem.store.base.model import Progress
from aimem.store.base.text import printable

_PROBLEMS_SHOWN = 5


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
    def __init__(self, args: Namespace) -> None:
        self.args = args

    @cached_property
    def store(self) -> Store:
        return Store.open(self.args.directory, home=self.args.home, agent=self.args.agent)

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    @property
    def wants_json(self) -> bool:
        return bool(self.args.format == "json")

    def print_memories(self, memories: Sequence[Memory]) -> None:
        if self.wants_json:
            say_json([memory_json(memory) for memory in memories])
            return
        from aimem.headless.views import memories as view

        view.print_list(memories, self.args.format, self.store.now())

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
        from aimem.headless.views.tables import print_table

        print_table(headings, rows, self.args.format)

    def show_diff(self, diff: str) -> None:
        """Show what is about to change. JSON results keep stdout to themselves."""
        from aimem.headless.views.diffs import print_diff

        print_diff(diff, sys.stderr if self.wants_json else sys.stdout)

    def agrees(self, question: str) -> bool:
        """Ask before a change that has just been shown. With no terminal, only --yes agrees."""
        if self.args.yes:
            return True
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            note("Nothing was changed. Pass --yes to go ahead.")
            return False
        sys.stdout.flush()
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return True
        note("Nothing was changed.")
        return False

    @contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        """Gives a function to report progress to, which draws a bar if there is a terminal."""
        if not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total or None)
