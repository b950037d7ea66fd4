"""The terminal that the app runs on, which may go away, and the signals that ask the app to end."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from aimem.store import Refused

_KEYS, _DISPLAY = 0, 1  # File descriptors.
_HANGUP = 1  # SIGHUP, which Windows lacks.
_ENDINGS = signal.valid_signals() & {_HANGUP, signal.SIGINT, signal.SIGTERM}


class _Display(io.FileIO):
    def write(self, data: Any) -> int:
        """A failure would end Textual's writing thread, and the app would wait for it for ever."""
        try:
            return super().write(data)
        except OSError:
            return len(data)


class Terminal:
    def __init__(self) -> None:
        if not os.isatty(_KEYS):
            raise Refused(
                "The app reads keys from a terminal, and its input is not one. "
                "Run it without `<` or a pipe, or add --print."
            )
        self._signal = 0
        self.insists = False  # Whether the app was asked to end a second time.

    def ending(self) -> int:
        """The signal that asks the app to end, or 0. A terminal that is gone counts as a hangup."""
        return self._signal or (0 if os.isatty(_KEYS) else _HANGUP)

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Meanwhile a signal is only noted, so that it cuts no write short."""
        with ExitStack() as restoring:
            for number in _ENDINGS:
                if signal.getsignal(number) != signal.SIG_IGN:
                    restoring.callback(signal.signal, number, signal.signal(number, self._note))
            # Textual draws on this stream, even if `2>` has sent it to a file.
            restoring.callback(setattr, sys, "__stderr__", sys.__stderr__)
            display = io.BufferedWriter(_Display(_DISPLAY, "w", closefd=False))
            sys.__stderr__ = io.TextIOWrapper(display, "utf-8", "replace")  # type: ignore[misc]
            yield

    def _note(self, number: int, _frame: object) -> None:
        # One closed terminal can send several hangups.
        self.insists |= bool(self._signal) and number != _HANGUP
        self._signal = self._signal or number
