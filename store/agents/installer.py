"""Wires agents up and unwires them: first as changes to show, then on disk."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.agents import documents, entries
from aimem.store.agents.diffs import unified
from aimem.store.agents.identity import agent_folder
from aimem.store.agents.registry import VENDORS
from aimem.store.agents.vendor import Vendor
from aimem.store.agents.wiring import SERVER, Launcher, Plugin, SettingsFile, Wiring
from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.files import replace_file
from aimem.store.base.home import Home
from aimem.store.base.redaction import redact

# By path, what uninstalling needs to know of how each file stood before we first changed it:
# "made", the outermost file or folder that was not there, and "earlier", for `entries`.
Receipts = dict[str, dict[str, Any]]


class FileChange(NamedTuple):
    """A text is None where there is no file."""

    agent: str
    path: Path
    before: str | None
    after: str | None
    receipt: dict[str, Any] | None = None

    @property
    def diff(self) -> str:
        """Without secrets, as the lines around ours may hold other servers' keys."""
        old, new = (os.devnull if t is None else str(self.path) for t in (self.before, self.after))
        return redact(unified(self.before or "", self.after or "", old, new))


def is_present(vendor: Vendor) -> bool:
    return vendor.is_installed() or agent_folder(vendor.name).is_dir()


def present_vendors() -> list[Vendor]:
    return [vendor for vendor in VENDORS.values() if is_present(vendor)]


def wiring_of(vendor: Vendor, home: Home) -> Sequence[Wiring]:
    return vendor.wiring(Launcher.of(vendor.name, home))


def plan_install(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
    planned = (_installing(v.name, wiring) for v in vendors for wiring in wiring_of(v, home))
    return _to_be_made([change for change in planned if change.before != change.after])


def plan_uninstall(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
    receipts = load_receipts(home)
    planned = (
        _uninstalling(vendor.name, wiring, receipts.get(str(wiring.path)))
        for vendor in vendors
        for wiring in wiring_of(vendor, home)
    )
    return _to_be_made([change for change in planned if change.before != change.after])


def install(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
    """Plans afresh, as a running agent may have rewritten its files since they were shown."""
    changes = plan_install(home, vendors)
    if first := {str(change.path): change.receipt for change in changes if change.receipt}:
        _save_receipts(home, load_receipts(home) | first)
    for change in changes:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(change.path, (change.after or "").encode())
    return changes


def uninstall(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
    changes, receipts = plan_uninstall(home, vendors), load_receipts(home)
    for change in changes:
        if change.after is None:
            change.path.unlink()
        else:
            replace_file(change.path, change.after.encode())
    for change in reversed(changes):
        made = receipts.pop(str(change.path), {}).get("made")
        for folder in change.path.parents:
            if made and folder.is_relative_to(made):
                with suppress(OSError):  # The agent has put something of its own there.
                    folder.rmdir()
    if changes and home.wiring.exists():
        _save_receipts(home, receipts)
    return changes


def read_text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8. Save it as that, and try again.") from error
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error


def is_our_plugin(plugin: Plugin, text: str | None) -> bool:
    return text is not None and text.startswith(plugin.content.splitlines()[0])


def _installing(agent: str, wiring: Wiring) -> FileChange:
    path, text = wiring.path, read_text(wiring.path)
    absent = [place for place in (path, *path.parents) if not os.path.lexists(place)]
    receipt: dict[str, Any] = {"made": str(absent[-1]) if absent else None}
    if isinstance(wiring, Plugin):
        if text is not None and not is_our_plugin(wiring, text):
            raise Refused(f"{path} is not the plugin that aimem writes. Rename it, and try again.")
        return FileChange(agent, path, text, wiring.content, receipt if text is None else None)
    data = documents.parse(path, text or "")
    try:
        after = documents.rewrite(path, text or "", entries.with_entries(data, wiring.entries))
    except entries.WrongShape as error:
        raise InvalidInput(f"{path}: {error}. Mend it, and try again.") from error
    if _is_wired(data, wiring):  # The receipt from the first time stands.
        return FileChange(agent, path, text, after)
    receipt["earlier"] = entries.what_stood(data, wiring.entries)
    return FileChange(agent, path, text, after, receipt)


def _uninstalling(agent: str, wiring: Wiring, receipt: dict[str, Any] | None) -> FileChange:
    path, text = wiring.path, read_text(wiring.path)
    if isinstance(wiring, Plugin):
        return FileChange(agent, path, text, None if is_our_plugin(wiring, text) else text)
    # A file that never was ours need not be sound.
    data = documents.parse(path, text) if text and SERVER in text else {}
    if text is None or not (data and (receipt or _is_wired(data, wiring))):
        return FileChange(agent, path, text, text)
    left = entries.without_entries(data, wiring.entries, (receipt or {}).get("earlier") or {})
    after = documents.rewrite(path, text, left)
    was_ours = receipt and receipt.get("made") and after.strip() in ("", "{}")
    return FileChange(agent, path, text, None if was_ours else after)


def _is_wired(data: entries.Data, file: SettingsFile) -> bool:
    return any(entries.holds_ours(data, entry) for entry in file.entries)


def _to_be_made(changes: list[FileChange]) -> list[FileChange]:
    """Refuses now what would otherwise fail half-way, or override a read-only mark."""
    for change in changes:
        if change.before is not None and not os.access(change.path, os.W_OK):
            raise Refused(f"{change.path} is read-only. Make it writable, and try again.")
    return changes


def load_receipts(home: Home) -> Receipts:
    try:
        receipts = json.loads(home.wiring.read_bytes())
    except (OSError, ValueError):
        return {}
    return receipts if isinstance(receipts, dict) else {}


def _save_receipts(home: Home, receipts: Receipts) -> None:
    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(home.wiring, json.dumps(receipts, indent=2, default=str).encode())
