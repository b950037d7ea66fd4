"""Moves checkouts and memories between workspaces."""

from collections.abc import Collection

from aimem.store.db.connection import Database
from aimem.store.ledger.events import insert_events, load_chains
from aimem.store.ledger.projection import project


def merge(db: Database, source: str, target: str) -> None:
    """Make everything of one workspace the other's. The caller holds the write lock."""
    ids = _ids(db, "SELECT subject FROM event WHERE workspace = ? ORDER BY seq", source)
    ids += _ids(db, "SELECT id FROM statement WHERE workspace = ?", source)
    for table in _tables_with(db, "workspace"):
        # What the target has already, such as an event that both received, is kept once.
        db.run(
            f'UPDATE OR IGNORE "{table}" SET workspace = ? WHERE workspace = ?', (target, source)
        )
        db.run(f'DELETE FROM "{table}" WHERE workspace = ?', (source,))
    for workspace in (source, target):
        project(db, workspace, dict.fromkeys(ids))
    db.run("DELETE FROM workspace WHERE id = ?", (source,))


def copy_memories(db: Database, ids: Collection[str], source: str, target: str) -> None:
    chains = load_chains(db, source, ids)
    insert_events(db, (e._replace(workspace=target) for chain in chains.values() for e in chain))
    project(db, target, ids)


def move_memories(db: Database, ids: Collection[str], source: str, target: str) -> None:
    copy_memories(db, ids, source, target)
    db.rows_in("DELETE FROM event WHERE workspace = ? AND subject IN (*)", (source,), ids)
    project(db, source, ids)


def renumber_checkout(db: Database, number: int, workspace: str) -> None:
    """Put a checkout in another workspace, under a new number, with nothing mirrored yet."""
    old = db.value("SELECT workspace FROM checkout WHERE number = ?", (number,))
    mirrored = _ids(db, "SELECT id FROM statement WHERE checkout = ?", number)
    for table in _tables_with(db, "checkout"):
        db.run(f'DELETE FROM "{table}" WHERE checkout = ?', (number,))
    project(db, old, mirrored)
    db.run(
        "UPDATE checkout SET workspace = ?, task = NULL, "
        "number = (SELECT max(number) + 1 FROM checkout) WHERE number = ?",
        (workspace, number),
    )


def _ids(db: Database, sql: str, param: object) -> list[str]:
    return [id for (id,) in db.rows(sql, (param,))]


def _tables_with(db: Database, column: str) -> list[str]:
    """Asked of the schema, so that no table is forgotten. `memory` follows by projection."""
    return _ids(
        db,
        "SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type = 'table' AND t.name != 'memory' AND c.name = ?",
        column,
    )
