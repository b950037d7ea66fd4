"""Shows a person at a terminal that a command is at work. Nothing here draws in a pipe."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from aimem.store.base.model import Progress

_QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.1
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

    # A counted bar changes only with its count. It has no thread, which would keep work from
    # being shared among forked processes.
    shown = Bar(
        console=Console(file=terminal),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    is_still, drawn = threading.Event(), -1

    def pulse() -> None:
        while not is_still.wait(_FRAME_SECONDS):
            shown.refresh()

    def report(done: int, total: int) -> None:
        nonlocal drawn
        shown.update(task, completed=done, total=total or None)
        if total and (percent := round(100 * done / total)) != drawn:
            is_still.set()
            shown.refresh()
            drawn = percent

    with shown, ExitStack() as undo:
        task = shown.add_task(label, total=None)
        (pulsing := threading.Thread(target=pulse, daemon=True)).start()
        undo.callback(pulsing.join)
        undo.callback(is_still.set)
        yield report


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
