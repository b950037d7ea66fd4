"""A first `aimem verify` from an empty store, and a repeat.

Name real checkouts in AIMEM_BENCH_REPOS, separated as in PATH, to time those too.
"""

import os
import statistics
from pathlib import Path

from tests.bench.frame import Place, at_most, bench_environment, timed
from tests.support import Repo

_FILES = 50_000
_NOTED = 50
_STALE = 10
# Read now, as the environment is cleaned before anything is measured.
_NAMED = os.environ.get("AIMEM_BENCH_REPOS", "").split(os.pathsep)
REAL = [Path(name).resolve() for name in _NAMED if name]


def measure(bench):
    place = _generated(bench)
    yield from _times(f"{_FILES:,} generated files", place, None, None)
    assert place.run("aimem", "verify").count("\n") == 2 * _STALE
    for root in REAL:
        yield from _times(root.name, Place(Repo(root), bench_environment(bench.folder())), 5, 0.3)


def _times(name, place, first_limit, repeat_limit):
    first = timed(place.run, "aimem", "verify")
    repeat = statistics.median(timed(place.run, "aimem", "verify") for _ in range(3))
    yield at_most(f"First `verify`, {name}", None, first / 1000, first_limit, " s")
    yield at_most(f"Repeated `verify`, {name}", None, repeat / 1000, repeat_limit, " s")


def _path(number):
    return f"src/part{number // 100}/unit{number}.py"


def _code(number):
    steps = "".join(f"    total += weigh(order, {number}, {step})\n" for step in range(20))
    return f"LIMIT_{number} = {number}\n\n\ndef handle_{number}(order):\n    total = 0\n{steps}"


def _generated(bench):
    """Notes on paths, symbols and values, of which some files then move and some are emptied."""
    noted = range(0, _FILES, _FILES // _NOTED)
    notes = [f"- `{_path(n)}` has `handle_{n}`\n- `LIMIT_{n}` is {n}\n" for n in noted]
    files = {_path(n): _code(n) for n in range(_FILES)} | {"CLAUDE.md": "".join(notes)}
    place = bench.place({"README.md": "# Shop\n"})
    place.repo.git("config", "gc.auto", "0")  # It would go on packing while we measure.
    place.repo.commit(files)
    for n in noted[:_STALE]:
        place.repo.write({_path(n): None, f"lib/unit{n}.py": _code(n)})
    place.repo.commit({_path(n): f"LIMIT_{n} = {n}\n" for n in noted[_STALE : 2 * _STALE]})
    return place
