"""What a person sees while a command works, on a real pseudo-terminal."""

import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest

from aimem.headless.progress import bar
from tests.support import SCRIPTS, write_lock

pty = pytest.importorskip("pty")


@contextmanager
def on_a_terminal(*command):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([SCRIPTS / "aimem", *command], env=environment, **streams) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            yield terminal
            assert process.wait() == 0


def read_until(terminal, text):
    """Fails with an OSError if the command ends without drawing it."""
    drawn = b""
    while text not in drawn:
        drawn += terminal.read(4096)
    return drawn


def test_a_command_that_is_silent_for_a_second_shows_that_it_works(store, monkeypatch):
    monkeypatch.chdir(store.root)
    store.add("First")
    with ExitStack() as locked:
        locked.enter_context(write_lock(store.home.store))
        with on_a_terminal("add", "Staging needs the VPN") as terminal:
            read_until(terminal, b"Working")
            locked.close()
            before_the_result = read_until(terminal, b"VPN").rpartition(b"Working")[2]
    assert b"\x1b[2K" in before_the_result  # The bar's line is erased.
    assert len(store.search("vpn")) == 1


def test_a_counted_bar_shows_its_count_and_keeps_no_thread(monkeypatch):
    """A long `verify` is shared among the cores only while it has no other thread."""
    ours, theirs = pty.openpty()
    before = set(threading.enumerate())
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "w") as stderr:
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr("sys.stderr", stderr)
        with bar("Verifying") as report:
            started = set(threading.enumerate()) - before
            report(1, 4)
            read_until(terminal, b"25%")
            for thread in started:
                thread.join(30)
            assert set(threading.enumerate()) <= before
