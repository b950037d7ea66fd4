"""A sync is killed between its steps, and inside the git that it runs."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count

import pytest

from aimem.store import AimemError
from aimem.store.recovery.doctor import DoctorTarget, check_store
from tests.store.sync.fleet import branch_of, holders, id_of, served
from tests.support import SCRIPTS

KILLED = 9
# For each number read, a sync that dies before that many steps that write: git commands and
# commits. They are forked, as starting Python would cost more than the sync.
DYING_SYNCS = f"""
import os, sqlite3, subprocess, sys
import aimem.store.sync.run
from aimem.store import Store

READS = "version ls-remote for-each-ref cat-file ls-tree verify-commit ssh-keygen".split()

def fatal(function):
    def step(*args, **options):
        global left
        writes = not any(word in READS for command in args[1:2] for word in command)
        if writes and (left := left - 1) < 0:
            os._exit({KILLED})
        return function(*args, **options)
    return step

def watched(*args, connect=sqlite3.connect, **options):
    connection = connect(*args, **options)
    connection.set_trace_callback(lambda sql: sql == "COMMIT" and commit())
    return connection

sqlite3.connect = watched
for left in map(int, sys.stdin):
    if not os.fork():
        commit = lambda: None
        sync = Store.open(sys.argv[1], home=sys.argv[2]).sync
        subprocess.Popen.__init__ = fatal(subprocess.Popen.__init__)
        commit = fatal(commit)
        sync.run()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def exit_codes(store, prepare):
    """Of syncs that are killed ever later, until one gets to its end."""
    command = [sys.executable, "-c", DYING_SYNCS, store.root, store.home.data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as syncs:
        for step in count():
            prepare()
            os.write(syncs.stdin.fileno(), b"%d\n" % step)
            if (code := int(syncs.stdout.readline())) == 0:
                return
            yield code


def test_after_a_kill_at_any_step_both_sides_work_and_the_next_sync_completes(fleet, tmp_path):
    laptop, server = fleet.trusting("laptop", "server")
    doomed = laptop.add("The code word is zebraquartz").id
    fleet.sync(laptop, server)
    laptop.add("From the laptop")
    server.add("From the server")
    server.purge(doomed)
    fleet.sync(server)
    fleet.close()
    changing = (laptop.home.data, server.home.data, fleet.remote)
    for number, folder in enumerate(changing):
        shutil.copytree(folder, tmp_path / f"saved-{number}")

    def start_over():
        for number, folder in enumerate(changing):
            shutil.rmtree(folder)
            shutil.copytree(tmp_path / f"saved-{number}", folder)

    for step, code in enumerate(exit_codes(laptop, start_over)):
        assert code == KILLED
        found = check_store(DoctorTarget(laptop.home, laptop.root, laptop.now))
        assert {diagnosis.status for diagnosis in found} == {"ok"}
        laptop, server = fleet.device("laptop", laptop.root), fleet.device("server", server.root)
        assert fleet.sync(laptop).problems == fleet.sync(server).problems == ()
        assert served(laptop) == served(server) == ["From the laptop", "From the server"]
        assert holders(laptop.home.data, "zebraquartz") == [], step
        fleet.close()
    assert step >= 15


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(group):
    listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True)
    return bool(re.search(rf"(?m)^ *{group} +[^Z ]", listing.stdout))


@contextmanager
def stalled_sync(store, verb, folder):
    """A sync whose git is inside a fetch or a push, where it stays until the block ends."""
    gate, inside, script = folder / "gate", folder / "inside", folder / "stall"
    script.write_text(
        f"#!/bin/sh\nps -o pgid= -p $$ > {inside}.new; mv {inside}.new {inside}\n"
        f'until [ -e {gate} ]; do sleep 0.05; done\nexec "$@"\n'
    )
    script.chmod(0o755)
    shutil.copy(script, folder / "pre-receive")
    stall = f"[uploadpack]\npackObjectsHook = {script}\n"
    (folder / "config").write_text(stall if verb == "fetch" else f"[core]\nhooksPath = {folder}\n")
    with subprocess.Popen(
        [SCRIPTS / "aimem", "sync", "--home", store.home.data],
        cwd=store.root,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"GIT_CONFIG_GLOBAL": str(folder / "config")},
    ) as process:
        try:
            wait_for(inside.exists)
            group = int(inside.read_text())
            yield process, group
        finally:
            gate.touch()
    wait_for(lambda: not is_running(group))


@pytest.mark.parametrize("verb", ["fetch", "push"])
def test_a_git_that_outlives_its_killed_sync_does_no_harm(fleet, tmp_path, verb):
    laptop, server = fleet.trusting("laptop", "server")
    doomed = server.add("The code word is zebraquartz").id
    fleet.sync(laptop, server)
    laptop.add("Before")

    with stalled_sync(laptop, verb, tmp_path) as (process, _):
        process.kill()
        process.wait()
        server.purge(doomed)
        laptop.add("Meanwhile")
        assert fleet.sync(server, laptop).problems == ()

    laptop.add("After")
    assert fleet.sync(laptop).problems == fleet.sync(server).problems == ()
    assert served(laptop) == served(server) == ["After", "Before", "Meanwhile"]
    assert holders(laptop.home.data, "zebraquartz") == []


def test_a_sync_that_is_told_to_end_takes_its_git_along(fleet, tmp_path):
    laptop = fleet.device("laptop")
    fleet.sync(laptop)
    laptop.add("Use argon2id")

    with stalled_sync(laptop, "push", tmp_path) as (process, group):
        process.terminate()
        wait_for(lambda: not is_running(group))

    assert fleet.sync(laptop).sent == 1


def test_a_lock_left_on_the_remote_by_its_killed_git_is_explained(fleet):
    laptop = fleet.device("laptop")
    fleet.sync(laptop)
    laptop.add("Use argon2id")
    (fleet.remote / "refs" / "heads" / f"{branch_of(laptop)}.lock").touch()

    with pytest.raises(AimemError, match=rf"{id_of(laptop)}\.lock.*delete"):
        fleet.sync(laptop)


def test_a_damaged_local_copy_is_made_again(fleet):
    laptop = fleet.device("laptop")
    fleet.sync(laptop)
    laptop.add("Use argon2id")
    for folder in (laptop.home.sync / "copy" / "objects").glob("??"):
        shutil.rmtree(folder)

    assert fleet.sync(laptop).sent == 1
