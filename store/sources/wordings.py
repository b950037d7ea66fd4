"""The wordings that each statement has had, by which it is known again here and elsewhere."""

from aimem.store.db.connection import Database


def find_statement(db: Database, workspace: str, path: str, key: str) -> str | None:
    """The id of the statement in that file that has, or once had, the text with that key."""
    sql = "SELECT id FROM wording WHERE workspace = ? AND path = ? AND key = ?"
    id: str | None = db.value(sql, (workspace, path, key))
    return id


def register_statement(db: Database, workspace: str, path: str, key: str, id: str) -> None:
    """Give this id to the statement with that wording, when its file is next read with it."""
    db.run("INSERT OR REPLACE INTO wording VALUES (?, ?, ?, ?)", (workspace, path, key, id))


def known_wordings(db: Database, workspace: str, path: str) -> dict[str, str]:
    sql = "SELECT key, id FROM wording WHERE workspace = ? AND path = ?"
    return dict(db.rows(sql, (workspace, path)))
