"""Kills real processes at random moments of their work."""

import itertools
import os
import random
import signal
import time
import traceback

from aimem.store.base.files import stamp
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.world import data_folder, scratch_world

ROUNDS_PER_STORE = 20  # Then a new one, so that checking all of it stays quick.


def run(count, seed):
    """Yields a line of figures for each scenario."""
    for n, kind in enumerate(SCENARIOS):
        share = len(range(n, count, len(SCENARIOS)))
        chance = random.Random(f"{seed} {kind.__name__}")
        duration = _time_once(kind)
        acknowledged = mid_write = 0
        for start in range(0, share, ROUNDS_PER_STORE):
            with scratch_world() as repo:
                scenario, told = kind(repo), []
                for round in range(start, min(start + ROUNDS_PER_STORE, share)):
                    journal = data_folder() / "aimem.db-journal"
                    left_before = stamp(journal)
                    told += _kill_after(chance.uniform(0, 1.3 * duration), scenario, f"r{round}")
                    mid_write += stamp(journal) not in ("", left_before)
                    try:
                        scenario.verify(told)
                    except Exception as error:
                        error.add_note(f"In {kind.__name__}, round {round} of seed {seed}.")
                        raise
                acknowledged += len(told)
        yield (
            f"{kind.__name__}: {share} kills, {mid_write} of them inside a write transaction; "
            f"all {acknowledged} acknowledgements held"
        )


def _time_once(kind):
    """How long the work takes here and now. The first run also imports what the forks will need."""
    for _ in range(2):
        with scratch_world() as repo:
            scenario = kind(repo)
            scenario.prepare("r")
            started = time.monotonic()
            scenario.work("r", lambda text: None)
    return time.monotonic() - started


def _kill_after(delay, scenario, tag):
    """Fork a worker, kill it, and give what it had acknowledged."""
    scenario.prepare(tag)
    reading, writing = os.pipe()
    if (worker := os.fork()) == 0:
        try:
            for n in itertools.count() if scenario.repeats else [0]:
                scenario.work(f"{tag}n{n}", lambda text: os.write(writing, f"{text}\n".encode()))
            signal.pause()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writing)
    time.sleep(delay)
    os.kill(worker, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(worker, 0)[1]), "The worker failed before it was killed."
    with open(reading) as pipe:
        return pipe.read().splitlines()
