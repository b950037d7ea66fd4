"""The real app, as a process on a pseudo-terminal."""

import os
import pty
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress

from aimem.store.base.text import without_colours
from tests.support import SCRIPTS

PATIENCE = 120  # Only a failing run waits this long.
# Owning its terminal, the app is hung up on if the run itself is killed.
ON_ITS_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class App:
    def __init__(self, directory):
        self._terminal, other_end = pty.openpty()
        termios.tcsetwinsize(other_end, (40, 200))
        self._process = subprocess.Popen(
            [sys.executable, "-c", ON_ITS_TERMINAL, SCRIPTS / "aimem-tui"],
            cwd=directory,
            env=os.environ | {"TERM": "xterm-256color"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
        )
        os.close(other_end)
        self._drawn, self._seen = bytearray(), 0
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        try:
            if not failure:
                self.type("\x11")  # Ctrl+Q quits from any screen.
                assert self._process.wait(PATIENCE) == 0, self.all_output[-2000:]
        finally:
            self._process.kill()
            self._reader.join()
            os.close(self._terminal)

    def _read(self):
        with suppress(OSError):
            while block := os.read(self._terminal, 65536):
                self._drawn += block

    @property
    def all_output(self):
        return without_colours(self._drawn.decode(errors="replace"))

    def type(self, keys):
        self._seen = len(self._drawn)
        os.write(self._terminal, keys.encode())

    def wait_for(self, text):
        """Until the text has been drawn since the last keys were typed."""
        deadline = time.monotonic() + PATIENCE
        while text not in without_colours(self._drawn[self._seen :].decode(errors="replace")):
            running = self._process.poll() is None and time.monotonic() < deadline
            assert running, f"{text!r} was never drawn:\n{self.all_output[-3000:]}"
            time.sleep(0.05)
