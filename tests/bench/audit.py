"""A first audit queue from an empty store, a repeat, and `--since` on a ten-commit branch.

It measures the real checkouts in AIMEM_BENCH_REPOS, separated as in PATH, and this repository.
"""

import statistics

from tests.bench.frame import ROOT, Place, at_most, bench_environment, timed
from tests.bench.verify import REAL
from tests.support import Repo


def measure(bench):
    for root in REAL or [ROOT] * (ROOT / ".git").exists():
        yield from _times(bench, root)


def _times(bench, root):
    def seconds(place, *args):
        return timed(place.run, "aimem", *args) / 1000

    def empty():
        return Place(Repo(root), bench_environment(bench.folder()))

    place, since = empty(), ("--since", "HEAD~10")
    yield at_most(f"First `audit`, {root.name}", None, seconds(place, "audit"), 10, " s")
    repeat = statistics.median(seconds(place, "audit") for _ in range(3))
    yield at_most(f"Repeated `audit`, {root.name}", None, repeat, 0.5, " s")
    for command in ("verify", "audit"):
        for store, where in (("in use", place), ("empty", empty())):
            name = f"`{command} --since`, store {store}, {root.name}"
            yield at_most(name, None, seconds(where, command, *since), 2, " s")
