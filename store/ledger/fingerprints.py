"""Recognises purged text without keeping it."""

import hashlib
from collections.abc import Callable, Iterable

from aimem.store.base.ids import text_key
from aimem.store.db.connection import Database
from aimem.store.db.meta import meta


def _fingerprinter(db: Database) -> Callable[[str], bytes]:
    key = bytes.fromhex(meta(db, "fingerprint_key"))
    return lambda text: hashlib.blake2b(text_key(text).encode(), key=key, digest_size=16).digest()


def remember_purged(db: Database, texts: Iterable[str]) -> None:
    fingerprint = _fingerprinter(db)
    db.run_many("INSERT OR IGNORE INTO fingerprint VALUES (?)", [(fingerprint(t),) for t in texts])


def purged_test(db: Database) -> Callable[[str], bool]:
    """A function that says whether a text, already cleaned, was purged."""
    known = {bytes(digest) for (digest,) in db.rows("SELECT digest FROM fingerprint")}
    fingerprint = _fingerprinter(db)
    return lambda text: bool(known) and fingerprint(text) in known
