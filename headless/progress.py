"""Shows a person at a terminal that a command is at work. Nothing here draws in a pipe."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from aimem.store.base.model import Progress

_QUIET_SECONDS = 1.0
_STREAMS = ("stdin", "stdout", "stderr")


@contextmanager
def bar(label: str) -> Iterator[Progress]:
    """For work that can be counted. Gives the function to report to."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    with _drawn(label, sys.stderr) as report:
        yield report


@contextmanager
def _drawn(label: str, terminal: TextIO) -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(file=terminal)
    with Bar(
        console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as shown:
        task = shown.add_task(label, total=None)
        yield lambda done, total: shown.update(task, completed=done, total=total or None)


class _Watched:
    """Stands in for a standard stream, and tells of any use of it."""

    def __init__(self, stream: TextIO, on_use: Callable[[], None]) -> None:
        self._stream, self._on_use = stream, on_use

    def __getattr__(self, name: str) -> Any:
        self._on_use()
        return getattr(self._stream, name)


class Silence:
    """Draws a bar once a command has been silent for a second, whatever it is doing.

    The command's first use of a standard stream ends that. Asking whether one is a terminal counts,
    so the bar never covers a prompt, the app or a program that we hand the terminal to.
    """

    def __init__(self) -> None:
        self._undo = ExitStack()

    def watch(self) -> None:
        if not sys.stderr.isatty():
            return
        drawing, terminal = self._undo.enter_context(ExitStack()), sys.stderr
        timer = threading.Timer(
            _QUIET_SECONDS, lambda: drawing.enter_context(_drawn("Working", terminal))
        )
        for name in _STREAMS:
            self._undo.callback(setattr, sys, name, stream := getattr(sys, name))
            setattr(sys, name, _Watched(stream, self._on_use))
        self._undo.callback(timer.join)
        self._undo.callback(timer.cancel)
        timer.start()

    def end(self) -> None:
        self._undo.close()

    def _on_use(self) -> None:
        if threading.current_thread() is threading.main_thread():  # Not the bar's own drawing.
            self.end()
