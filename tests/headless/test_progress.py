"""What a person sees while a command works, on a real pseudo-terminal."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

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
