"""The real process on a pseudo-terminal, and the ways in which it is ended from outside."""

import os
import select
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from tests.support import SCRIPTS
from tests.tui.driver import PATIENCE, opened

termios = pytest.importorskip("termios")
LEAVES_THE_SCREEN = b"\x1b[?1049l"
# Under `nohup` or `&`, the tests would pass on their own deafness to these two.
HEEDING_SIGNALS = """
import os, signal, sys
for number in (signal.SIGHUP, signal.SIGINT):
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""
WITH_JOB_CONTROL = """
import fcntl, os, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execvp("bash", ["bash", "-c", 'set -m; "$0"; echo the shell has it; read; fg', sys.argv[1]])
"""


class Process:
    """The terminal is not its controlling one, so closing it sends no signal."""

    def __init__(self, folder, program=HEEDING_SIGNALS, **streams):
        self.terminal, other_end = os.openpty()
        termios.tcsetwinsize(other_end, (24, 80))
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, SCRIPTS / "aimem-tui"],
            cwd=folder,
            env=os.environ | {"TERM": "xterm-256color"},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end) | streams,
        )
        os.close(other_end)
        self.shown = b""

    def shows(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in self.shown:
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self.terminal], [], [], left)[0], self.shown[-2000:]
            assert (more := os.read(self.terminal, 1 << 16)), self.shown[-2000:]
            self.shown += more

    def hang_up(self):
        os.close(self.terminal)
        self.terminal = -1

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.hang_up()


def test_a_terminal_that_goes_away_ends_the_app_once_its_writes_are_done(repo, store, notes):
    with closing(Process(repo.root)) as app:
        app.shows(b"3 memories")
        with closing(sqlite3.connect(store.home.store, timeout=PATIENCE)) as other:
            other.execute("BEGIN IMMEDIATE")
            os.write(app.terminal, b"nNATS\x13p")  # Write a memory, save it with Ctrl+S, pin it.
            app.shows(b"NATS")  # A hangup would discard keys that were not read yet.
            app.hang_up()
            with pytest.raises(subprocess.TimeoutExpired):
                app.process.wait(1)
        assert app.exit_code() == 128 + signal.SIGHUP
    assert [memory.text for memory in store.search("is:pinned")] == ["NATS"]


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_a_signal_ends_the_app_as_quitting_does(repo, store, notes, name):
    with closing(Process(repo.root)) as app:
        app.shows(b"3 memories")
        os.write(app.terminal, b"3")
        app.shows(b"Nothing is pinned")
        app.process.send_signal(signal.Signals[name])
        app.shows(LEAVES_THE_SCREEN)
        assert app.exit_code() == 128 + signal.Signals[name]
    assert "pinned" in store.home.app_state.read_text()


def test_a_second_signal_drops_the_keys_that_wait_behind_a_lock(repo, store, notes):
    with closing(Process(repo.root)) as app:
        app.shows(b"3 memories")
        with closing(sqlite3.connect(store.home.store, timeout=PATIENCE)) as other:
            other.execute("BEGIN IMMEDIATE")
            os.write(app.terminal, b"*" + b"p" * 20 + b"x")  # Each would wait out the lock.
            app.shows(b"3 marked")
            app.process.send_signal(signal.SIGINT)
            app.process.send_signal(signal.SIGTERM)
            app.shows(LEAVES_THE_SCREEN)
        assert app.exit_code() in (128 + signal.SIGINT, 128 + signal.SIGTERM)
    assert len(store.search()) == 3


def test_ctrl_z_gives_the_shell_back_and_fg_returns_to_the_app(repo, notes):
    with closing(Process(repo.root, program=WITH_JOB_CONTROL)) as app:
        app.shows(b"3 memories")
        os.write(app.terminal, b"\x1a")
        app.shows(b"the shell has it")
        assert LEAVES_THE_SCREEN in app.shown
        app.shown = b""
        os.write(app.terminal, b"\n")
        app.shows(b"3 memories")
        os.write(app.terminal, b"q")
        assert app.exit_code() == 0


async def test_ctrl_c_twice_ends_an_app_that_is_waiting(store):
    async with opened(store) as user:
        user.app.keyboard.hold()
        await user.press("ctrl+c", "ctrl+c")
        assert user.app.return_code == 0


def test_input_that_is_not_a_terminal_is_refused(repo):
    with closing(Process(repo.root, stdin=subprocess.DEVNULL)) as app:
        app.shows(b"add --print")
        assert app.exit_code() == 2


def test_the_app_is_drawn_when_errors_are_sent_elsewhere(repo, notes):
    with closing(Process(repo.root, stderr=subprocess.DEVNULL)) as app:
        app.shows(b"3 memories")
        os.write(app.terminal, b"q")
        app.shows(LEAVES_THE_SCREEN)
        assert app.exit_code() == 0
