"""A sync is killed before each git command that writes, and each transaction that it commits."""

import shutil
import subprocess
import sys
from itertools import count

from aimem.store.recovery.checks import check_store
from aimem.store.recovery.patient import Patient
from tests.store.sync.fleet import holders, served

KILLED = 9
DYING_SYNC = f"""
import os, subprocess, sys
import peewee
from aimem.store import Store

root, home, left = sys.argv[1], sys.argv[2], int(sys.argv[3])

READS = "version ls-remote for-each-ref cat-file ls-tree verify-commit ssh-keygen".split()

def fatal(function):
    def step(*args, **options):
        global left
        writes = not any(word in READS for command in args[1:2] for word in command)
        if writes and (left := left - 1) < 0:
            os._exit({KILLED})
        return function(*args, **options)
    return step

sync = Store.open(root, home=home).sync
subprocess.Popen.__init__ = fatal(subprocess.Popen.__init__)
peewee.Database.commit = fatal(peewee.Database.commit)
sync.run()
"""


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

    for step in count():
        for number, folder in enumerate(changing):
            shutil.rmtree(folder)
            shutil.copytree(tmp_path / f"saved-{number}", folder)
        command = [sys.executable, "-c", DYING_SYNC, laptop.root, laptop.home.data, str(step)]
        if (code := subprocess.run(command).returncode) == 0:
            break
        assert code == KILLED
        found = check_store(Patient(laptop.home, laptop.root, laptop.now))
        assert {diagnosis.status for diagnosis in found} == {"ok"}
        laptop, server = fleet.device("laptop", laptop.root), fleet.device("server", server.root)
        assert fleet.sync(laptop).problems == fleet.sync(server).problems == ()
        assert served(laptop) == served(server) == ["From the laptop", "From the server"]
        assert holders(laptop.home.data, "zebraquartz") == [], step
        fleet.close()
    assert step > 15
