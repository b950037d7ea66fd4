"""A warm search by meaning, with the real model."""

import sqlite3
import threading
from contextlib import closing
from statistics import median

from tests.bench.frame import Result, at_most, target, timed

_NAME = "Semantic search, warm, median"
_EMBEDDED = 500
_QUERIES = 100
# Embedding them all would take minutes, and a scan costs the same whatever the vectors hold.
_REUSE_VECTORS = """
    WITH embedded AS MATERIALIZED (SELECT min(id) AS first, count(*) AS count FROM search_vector)
    INSERT OR IGNORE INTO search_vector (number, model, passages)
    SELECT m.number, v.model, v.passages FROM embedded CROSS JOIN memory AS m
    CROSS JOIN search_vector AS v ON v.id = first + m.number % count
"""


def measure(bench):
    for size in bench.sizes:
        with bench.filled(size).open_copy(bench.folder(), with_cache=True) as store:
            milliseconds = _embed_some(store)
            if store.meaning.reason:
                yield Result(_NAME, None, f"not measured. {store.meaning.reason}")
                return
            each = milliseconds / store.meaning.state().embedded
            with closing(sqlite3.connect(store.home.store)) as db, db:
                db.execute(_REUSE_VECTORS)
            state = store.meaning.prepare()
            assert state.embedded == state.total
            times = [timed(store.search, q, semantic=True) for q in bench.queries(size, _QUERIES)]
        yield at_most(_NAME, size, median(times), target(size, 20, 50), " ms")
        yield at_most("Embedding one memory", size, each, None, " ms")


def _embed_some(store):
    stop = threading.Event()
    stop.set()
    store.meaning.prepare(stop=stop)  # Only loads the model.
    stop.clear()
    return timed(store.meaning.prepare, lambda done, _: done >= _EMBEDDED and stop.set(), stop)
