"""The devices that this store knows, itself among them, and the keys that they sign with."""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Literal, NamedTuple

from peewee import JOIN, fn

from aimem.store.base.errors import AimemError, InvalidInput
from aimem.store.base.git import git_bytes
from aimem.store.base.model import random_token
from aimem.store.base.settings import Home
from aimem.store.db import tables
from aimem.store.db.connection import Database
from aimem.store.db.scope import Scope, meta
from aimem.store.memories.fields import clean_label

_FIRST_GIT_TO_SIGN = (2, 34)
Standing = Literal["this", "trusted", "untrusted", "revoked"]

# The events that this store made, as against those that came under another's signature.
_RECEIPT = tables.Receipt.select().where(tables.Receipt.event == tables.Event.id)
MADE_HERE = tables.Event.trusted & ~fn.EXISTS(_RECEIPT)


def require_signing(home: Home) -> None:
    """An older git would take every signature for a bad one."""
    version = git_bytes(home.data, "version").decode(errors="replace").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_GIT_TO_SIGN:
        raise AimemError(f"Sync needs git 2.34 or later, not {version}. Upgrade git.")


def key_file(home: Home, device: str) -> Path:
    return home.sync / "keys" / device


def make_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft, public = path.with_name("draft"), path.with_name("draft.pub")
    draft.unlink(missing_ok=True)
    _ssh_keygen(draft, "-q", "-t", "ed25519", "-N", "", "-C", f"aimem-{path.name}")
    os.replace(public, path.with_suffix(".pub"))
    os.replace(draft, path)


def public_key(path: Path) -> str | None:
    if not path.exists():
        return None
    path.chmod(0o600)  # Copying the folder may have loosened it, and ssh-keygen then refuses it.
    return " ".join(_ssh_keygen(path, "-y", "-P", "").split()[:2])


def fingerprint(key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def _ssh_keygen(path: Path, *args: str) -> str:
    command = ["ssh-keygen", *args, "-f", str(path)]
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise AimemError(
            f"Cannot run ssh-keygen ({error.strerror}). Install OpenSSH's client and sync again."
        ) from error
    if done.returncode:
        raise AimemError(
            f"ssh-keygen cannot use {path} ({done.stderr.strip()}). "
            "Delete that file to sync as a new device."
        )
    return done.stdout


class Device(NamedTuple):
    id: str
    name: str  # What it calls itself. Only the fingerprint proves who it is.
    fingerprint: str
    standing: Standing
    last_seen: int
    held: int  # Memories with changes of its that wait for trust.


class Signer(NamedTuple):
    id: str
    name: str
    key: str
    former: tuple[str, ...]
    standing: Standing

    @property
    def is_trusted(self) -> bool:
        return self.standing in ("this", "trusted")

    def may_sign_for(self, device: str) -> bool:
        return device == self.id or device in self.former


def known_signers(db: Database) -> dict[str, Signer]:
    table = tables.Device
    rows = db.rows(table.select(table.id, table.name, table.key, table.former, table.standing))
    return {
        id: Signer(id, name, key, tuple(former.split()), standing)
        for id, name, key, former, standing in rows
    }


def note_seen(scope: Scope, signer: Signer) -> None:
    """Remember a device. Its key, former ids and standing stay as they were first recorded."""
    table = tables.Device
    seen = {"name": signer.name, "last_seen": scope.now()}
    row = signer._asdict() | {"former": " ".join(signer.former)} | seen
    scope.db.run(table.insert(row).on_conflict(conflict_target=[table.id], update=seen))


def set_standing(db: Database, id: str, standing: Standing) -> None:
    db.run(tables.Device.update(standing=standing).where(tables.Device.id == id))


def list_devices(db: Database) -> list[Device]:
    event, receipt = tables.Event, tables.Receipt
    counts = event.select(receipt.signer, fn.COUNT(event.subject.distinct())).join(
        receipt, JOIN.CROSS
    )
    held = dict(
        db.rows(counts.where(receipt.event == event.id, ~event.trusted).group_by(receipt.signer))
    )
    table = tables.Device
    query = table.select(table.id, table.name, table.key, table.standing, table.last_seen)
    return [
        Device(id, name, fingerprint(key), standing, last_seen, held.get(id, 0))
        for id, name, key, standing, last_seen in db.rows(
            query.order_by(table.standing != "this", table.name, table.id)
        )
    ]


def find_device(db: Database, named: str) -> Device:
    """By fingerprint, or by a prefix of its id. Never by name, which any device can claim."""
    found = [
        device
        for device in list_devices(db)
        if named == device.fingerprint or (named and device.id.startswith(named.lower()))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise InvalidInput(f"{named} begins {' and '.join(d.id for d in found)}. Give more of it.")
    raise InvalidInput(
        f"No known device has the id or fingerprint {named[:60]!r}. "
        "Sync there and then here; `aimem trust` lists the devices."
    )


def this_device(scope: Scope, home: Home, ids_in_use: set[str]) -> Signer:
    """This store as a signer, with its key made if need be.

    A store that was copied or restored without its key cannot sign for its id, which the
    original may still be using. It takes a new id, and keeps the old among its former ones.
    """
    db, id = scope.db, meta(scope.db, "device")
    name = clean_label(platform.node()[:64]) or "unnamed"
    known, key = known_signers(db).get(id), public_key(key_file(home, id))
    if known and known.key == key:
        return known._replace(name=name)
    former = {id}
    if known or (key is None and id in ids_in_use):
        id, key = random_token(), None
    if key is None:
        make_key(key_file(home, id))
        key = str(public_key(key_file(home, id)))
    with db.writing():
        former.update(
            db.column(tables.Event.select(tables.Event.device).distinct().where(MADE_HERE))
        )
        signer = Signer(id, name, key, tuple(sorted(former - {id})), "this")
        db.run(tables.Device.update(standing="trusted").where(tables.Device.standing == "this"))
        db.run(tables.Meta.update(value=id).where(tables.Meta.key == "device"))
        note_seen(scope, signer)
    return signer
