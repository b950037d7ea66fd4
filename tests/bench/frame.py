"""What a benchmark works with: filled stores, timers, and the form of a result."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from aimem.store import Store
from aimem.store.base.settings import Home
from tests.bench import notes
from tests.support import NETWORK_VARIABLES, SCRIPTS, Repo, clean_environment

ROOT = Path(__file__).parents[2]
BASELINE = (sys.executable, "-c", "import peewee")
_BASELINES = 5  # On each side of an import, which is too long to interleave.


class Result(NamedTuple):
    name: str
    size: int | None  # How many memories, where that matters.
    figure: str
    target: str = ""
    holds: bool | None = None


class Place(NamedTuple):
    """A git repository with a home folder and a store of its own."""

    repo: Repo
    environment: dict[str, str]

    def open(self, **options):
        return Store.open(self.repo.root, home=self.environment["AIMEM_HOME"], **options)

    def open_copy(self, home, *, with_cache=False):
        """A store to change at will, in that folder."""
        original, copy = Home.find(self.environment["AIMEM_HOME"]), Home.find(home)
        shutil.copy(original.store, copy.store)
        if with_cache:
            shutil.copy(original.cache, copy.cache)
        return Store.open(self.repo.root, home=home)

    def run(self, program, *args, stdin=""):
        """Run an installed script, or a program by its path, and give what it printed."""
        done = subprocess.run(
            [SCRIPTS / program, *map(str, args)],
            cwd=self.repo.root,
            env=self.environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        return done.stdout


class Bench:
    def __init__(self, scratch, sizes, notes_file=None):
        self.sizes = sizes
        self.import_seconds, self.verify_seconds, self.baseline_seconds = {}, {}, {}
        self._scratch = scratch
        self._notes_file = notes_file
        self._filled = {}

    def folder(self):
        """A new empty folder, removed after the run."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def place(self, files=None):
        """A new repository of these files, with an empty store."""
        folder = self.folder()
        return Place(Repo.create(folder / "shop", files), bench_environment(folder))

    def notes(self, size):
        """That many objects for `aimem import`, the same in every run."""
        return notes.read(self._notes_file, size) if self._notes_file else notes.generate(size)

    def filled(self, size):
        """A place with that many notes, imported and verified. It is shared: write little to it."""
        if size not in self._filled:
            say(f"Filling a store with {size:,} notes")
            place, file = self.place(), self.folder() / "notes.jsonl"
            file.write_text("".join(json.dumps(note) + "\n" for note in self.notes(size)))
            baselines = [timed(place.run, *BASELINE) for _ in range(_BASELINES)]
            self.import_seconds[size] = timed(place.run, "aimem", "import", file, "--yes") / 1000
            baselines += [timed(place.run, *BASELINE) for _ in range(_BASELINES)]
            self.baseline_seconds[size] = statistics.median(baselines) / 1000
            # As the app does at its start.
            self.verify_seconds[size] = timed(place.run, "aimem", "verify") / 1000
            self._filled[size] = place
        return self._filled[size]

    def copy_of(self, size):
        """The filled place, with a store of its own to write to."""
        shared, home = self.filled(size), self.folder() / "aimem"
        shutil.copytree(shared.environment["AIMEM_HOME"], home)
        return Place(shared.repo, shared.environment | {"AIMEM_HOME": str(home)})

    def queries(self, size, count):
        """Searches for some of those notes: whole, abridged, half-typed and mistyped."""
        return notes.queries(self.notes(size), count)


def bench_environment(scratch):
    """A scratch home, with the network's settings and a model cache that outlasts the run."""
    models = os.environ.get("HF_HOME", str(ROOT / ".cache" / "huggingface"))
    return clean_environment(scratch) | NETWORK_VARIABLES | {"HF_HOME": models}


def enter(scratch):
    """Make that environment this process's own."""
    environment = bench_environment(scratch)
    os.environ.clear()
    os.environ.update(environment)


def say(text):
    print(text, file=sys.stderr, flush=True)


def timed(function, *args, **options):
    """Milliseconds that one call took."""
    start = time.perf_counter()
    function(*args, **options)
    return (time.perf_counter() - start) * 1000


def interleaved(contenders, rounds):
    """Milliseconds of each round, by name. They take turns, so that noise falls on all alike.

    A contender is called with the round's number, and once beforehand to warm it.
    """
    for run in contenders.values():
        run(0)
    times = {name: [] for name in contenders}
    for round in range(rounds):
        for name, run in contenders.items():
            times[name].append(timed(run, round))
    return times


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def at_most(name, size, value, limit, unit, detail=""):
    """A result that should not pass its limit, which is None where there is no target."""
    figure = f"{float(f'{value:.3g}'):,g}{unit}" + (f" ({detail})" if detail else "")
    if limit is None:
        return Result(name, size, figure)
    return Result(name, size, figure, f"{limit:g}{unit}", value <= limit)


def against(name, size, times, baseline, limit):
    """A result for the ratio of two median times."""
    ours, theirs = statistics.median(times), statistics.median(baseline)
    return at_most(name, size, ours / theirs, limit, "x", f"{ours:.3g} against {theirs:.3g} ms")


def target(size, small, large):
    """The target for 10,000 memories, or for 100,000; other sizes have none."""
    return {10_000: small, 100_000: large}.get(size)
