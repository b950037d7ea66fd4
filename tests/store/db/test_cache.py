import sqlite3
from contextlib import closing

from aimem.store.db.connection import Cache


def test_values_come_back_by_space_and_key(tmp_path):
    with closing(Cache(tmp_path / "cache.db")) as cache:
        assert cache.get("verdict", "a") is None
        cache.put_many("verdict", {"a": [1], "b": {"x": None}})
        cache.put("usage", "a", 7)
        cache.drop("verdict", ["a"])
        assert cache.get_many("verdict") == {"b": {"x": None}}
        assert cache.get("usage", "a") == 7


def test_a_damaged_cache_is_replaced(tmp_path):
    (tmp_path / "cache.db").write_bytes(b"garbage" * 1000)
    with closing(Cache(tmp_path / "cache.db")) as cache:
        assert cache.get("usage", "a") is None
        cache.put("usage", "a", 1)
        cache.put("usage", "a", 2)
        assert cache.get("usage", "a") == 2


def test_a_locked_cache_drops_the_write(tmp_path):
    with closing(Cache(tmp_path / "cache.db")) as cache:
        cache.put("usage", "a", 1)
        with closing(sqlite3.connect(tmp_path / "cache.db", isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            cache.put("usage", "a", 2)
        assert cache.get("usage", "a") == 1


def test_erasing_leaves_no_bytes(tmp_path):
    with closing(Cache(tmp_path / "cache.db")) as cache:
        cache.put("verdict", "a", "zebraquartz")
        cache.erase()
        assert cache.get("verdict", "a") is None
    assert b"zebraquartz" not in (tmp_path / "cache.db").read_bytes()
