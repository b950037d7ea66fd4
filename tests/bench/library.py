"""Importing, and `Store.get` and `Store.search` in a process that stays open."""

import random
from statistics import median

from tests.bench.frame import at_most, p95, target, timed

_QUERIES = 400
_FIRST_QUERIES = 50


def measure(bench):
    for size in bench.sizes:
        place = bench.filled(size)
        yield from _bulk(bench, size)
        warming, *queries = bench.queries(size, _QUERIES + 1)
        with place.open() as store:
            assert store.search(warming)
            ids = random.Random(3).choices(store.browser.listing().ids(), k=_QUERIES)
            searches = [timed(store.search, query) for query in queries]
            gets = [timed(store.get, id) for id in ids]
        with place.open_copy(bench.folder()) as store:
            firsts = [timed(store.search, query) for query in queries[:_FIRST_QUERIES]]
        yield at_most("`Store.get`, median", size, median(gets), target(size, 1, 1), " ms")
        yield at_most("`Store.search`, median", size, median(searches), target(size, 2, 15), " ms")
        yield at_most("`Store.search`, p95", size, p95(searches), target(size, 10, 50), " ms")
        name = "`Store.search` of memories never yet verified, median"
        yield at_most(name, size, median(firsts), None, " ms")


def _bulk(bench, size):
    took, verified = bench.import_seconds[size], bench.verify_seconds[size]
    name, ratio = 'Import, against `python -c "import peewee"`', took / bench.baseline_seconds[size]
    yield at_most(name, size, ratio, target(size, 20, 200), "x", f"{took:.1f} s")
    name, limit = "First `verify` of them all, against their import", target(size, None, 0.5)
    yield at_most(name, size, verified / took, limit, "x", f"{verified:.1f} s")
