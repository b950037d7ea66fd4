import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from aimem.store import Store, StoreDamaged, StoreError
from aimem.store.db import queries, schema, tables
from aimem.store.db.schema import FORMAT, MIGRATIONS


def test_the_store_is_durable_and_readable_from_a_read_only_folder(store):
    db = store._core.scope.db
    pragmas = ("journal_mode", "synchronous", "fullfsync", "cache_spill", "secure_delete")
    assert [db.value(f"PRAGMA {name}") for name in pragmas] == ["delete", 3, 1, 0, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_only_its_owner_can_read_the_store(store):
    assert stat.S_IMODE(store.home.store.stat().st_mode) == 0o600
    assert stat.S_IMODE(store.home.data.stat().st_mode) == 0o700


@pytest.mark.parametrize("table", tables.Table.__subclasses__(), ids=lambda table: table.__name__)
def test_each_model_has_the_columns_that_the_migrations_made(store, table):
    with closing(sqlite3.connect(store.home.store)) as raw:
        columns = raw.execute(f'PRAGMA table_info("{table._meta.table_name}")').fetchall()
    made = [(name, not required) for _, name, _, required, _, _ in columns]
    assert [(field.column_name, field.null) for field in table._meta.sorted_fields] == made


FIXED_SQL = {
    name: sql
    for name, sql in vars(queries).items()
    if name.isupper() and name[0] != "_" and isinstance(sql, str)
}
BLANKS = {"visible": "1", "condition": "1", "columns": "*", "table": "memory"}
# Each piece of a statement fits one of these.
FRAMES = (
    "{}",
    "{} 1",
    "SELECT 1 {}",
    "SELECT 1 FROM memory AS m {}",
    "SELECT {} FROM memory AS m",
    "SELECT 1 FROM memory AS m ORDER BY {}",
    "SELECT {} FROM checkout",
    "SELECT {} FROM event",
)


def _compiles(connection, sql):
    try:
        connection.execute(f"EXPLAIN {sql}")
    except sqlite3.ProgrammingError as error:  # It compiled, and now wants its values.
        return "bindings" in str(error)
    except sqlite3.OperationalError:
        return False
    return True


def test_all_fixed_sql_fits_the_tables_that_the_models_describe(store):
    with closing(sqlite3.connect(store.home.store)) as raw:

        def fits(sql):
            filled = sql.format(**BLANKS).replace("IN (*)", "IN (?)")
            return any(_compiles(raw, frame.format(filled)) for frame in FRAMES)

        assert not fits("m.no_such_column = ?")
        assert [name for name, sql in FIXED_SQL.items() if not fits(sql)] == []


def test_there_is_a_migration_for_every_format():
    assert len(MIGRATIONS) == FORMAT


def test_a_store_from_the_future_is_refused_untouched(store, repo):
    with closing(sqlite3.connect(store.home.store)) as raw:
        raw.execute("PRAGMA user_version = 99")
    before = store.home.store.read_bytes()
    with pytest.raises(StoreError, match="format 99.*Upgrade"):
        Store.open(repo.root)
    assert store.home.store.read_bytes() == before


def test_a_garbage_file_is_refused_untouched(repo, tmp_path):
    path = tmp_path / "aimem" / "aimem.db"
    path.parent.mkdir()
    path.write_bytes(b"not a database " * 500)
    with pytest.raises(StoreDamaged, match="doctor --repair"):
        Store.open(repo.root)
    assert path.read_bytes() == b"not a database " * 500


def _add_a_format(monkeypatch, step):
    monkeypatch.setattr(schema, "FORMAT", FORMAT + 1)
    monkeypatch.setattr(schema, "MIGRATIONS", (*MIGRATIONS, step))


def test_a_migration_runs_once_after_a_backup(store, repo, monkeypatch):
    memory = store.add("Kept across formats")
    _add_a_format(monkeypatch, lambda db: db.run("CREATE TABLE later (x)"))
    for _ in range(2):
        with Store.open(repo.root) as migrated:
            assert migrated.get(memory.id).text == "Kept across formats"
    (backup,) = store.home.backups.glob("*.db")
    with closing(sqlite3.connect(backup)) as raw:
        assert raw.execute("PRAGMA user_version").fetchone() == (FORMAT,)


def test_a_failing_migration_changes_nothing(store, repo, monkeypatch):
    def step(db):
        db.run("DELETE FROM event")
        raise KeyboardInterrupt

    memory = store.add("Kept across formats")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        _add_a_format(patch, step)
        Store.open(repo.root)
    with Store.open(repo.root) as reopened:
        assert len(reopened.history.log(memory.id)) == 1
