"""The short form of `make chaos`."""

import subprocess
import sys
from pathlib import Path

import pytest

if sys.platform == "win32":
    pytest.skip("needs fork, signals and a pseudo-terminal", allow_module_level=True)

from tests.chaos import crowd, faults


def test_killed_processes_lose_nothing_and_leave_nothing_half_made():
    # In a process of its own, as forking one that has threads is not safe.
    command = [sys.executable, "-m", "tests.chaos", "--only", "kills", "--kills", "45"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(": 5 kills") == 9


def test_sixteen_writers_on_a_new_store_lose_nothing():
    (figures,) = crowd.run(writers=16, each=5, imported=5500)
    assert "all 5,585 stored" in figures


@pytest.mark.parametrize("fault", faults.QUICK, ids=lambda fault: fault.__name__)
def test_a_fault_is_named_and_loses_nothing(fault):
    try:
        faults.stage(fault)
    except faults.Unavailable as reason:
        pytest.skip(str(reason))
