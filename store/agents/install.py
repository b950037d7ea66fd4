"""Wires agents up and unwires them, and says whether each is still wired. Needs no store."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from aimem.store.agents.config_edit import parse_config, rewrite_config
from aimem.store.agents.registry import VENDORS
from aimem.store.agents.vendor import (
    SERVER,
    Default,
    Entry,
    Hooks,
    Keys,
    Launcher,
    Listed,
    Payload,
    Plugin,
    Server,
    SettingsFile,
    Vendor,
    Wiring,
    is_our_handler,
    launchers_in,
)
from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.files import replace_file
from aimem.store.base.redaction import redact
from aimem.store.base.settings import Home, agent_folder
from aimem.store.base.text import diff_of

Data = dict[str, Any]
# By dotted keys, what stood where our entries went: an empty container, or the user's own value.
Earlier = dict[str, Any]

_MISSING = object()
# By path, what uninstalling needs to know of how each file stood before we first changed it:
# "made", the outermost file or folder that was not there, and "earlier", for `entries`.
Receipts = dict[str, dict[str, Any]]


class WrongShape(Exception):
    """Something of another type stands where our entry belongs."""


def with_entries(data: Data, entries: Sequence[Entry]) -> Data:
    for entry in entries:
        found = _find(data, entry.keys)
        match entry:
            case Server(keys, fields):
                value: Any = _container(found, dict, keys) | dict(fields)
            case Hooks(keys, items):
                value = _replacing_ours(_container(found, list, keys), items)
            case Listed(keys, item):
                listed = _container(found, list, keys)
                value = listed if item in listed else [*listed, item]
            case Default(_, usual):
                value = usual if found is _MISSING else found
        data = _with(data, entry.keys, value)
    return data


def what_stood(data: Data, entries: Sequence[Entry]) -> Earlier:
    """What `without_entries` will need to know, to give this data back."""
    earlier: Earlier = {}
    for entry in entries:
        for length in range(1, len(entry.keys) + 1):
            if (found := _find(data, entry.keys[:length])) in ({}, [], None):
                earlier[_dotted(entry.keys[:length])] = found
        match entry:
            case Server(keys, fields) if isinstance(found, dict) and not _is_our_server(found):
                earlier[_dotted(keys)] = {name: found[name] for name in fields if name in found}
            case Listed(keys, item) if isinstance(found, list) and item in found:
                earlier[_dotted(keys)] = item
            case Default(keys) if found is not _MISSING:
                earlier[_dotted(keys)] = found
    return earlier


def without_entries(data: Data, entries: Sequence[Entry], earlier: Earlier) -> Data:
    for entry in reversed(entries):
        found, before = _find(data, entry.keys), earlier.get(_dotted(entry.keys), _MISSING)
        value = found
        match entry:
            case Server(_, fields) if _is_our_server(found):
                added = {name: value for name, value in found.items() if name not in fields}
                value = added | before if isinstance(before, dict) else _MISSING
            case Hooks() if isinstance(found, list):
                value = _replacing_ours(found, ())
            case Listed(_, item) if isinstance(found, list) and before != item:
                value = [other for other in found if other != item]
            case Default(_, usual, shared) if found == usual and before is _MISSING:
                value = found if shared and len(data) > 1 else _MISSING
        if value != found:
            data = _with_pruned(data, entry.keys, value, earlier)
    return data


def holds_ours(data: Data, entry: Entry) -> bool:
    """Whether the server or a hook is there, even if not as it would be written today."""
    found = _find(data, entry.keys)
    if isinstance(entry, Hooks):
        return isinstance(found, list) and _replacing_ours(found, ()) != found
    return isinstance(entry, Server) and _is_our_server(found)


def _is_our_server(entry: Any) -> bool:
    words = (entry.get("args") or entry.get("command")) if isinstance(entry, dict) else None
    return isinstance(words, list) and "mcp" in words and "--agent" in words


def _handlers(item: Any) -> list[Any]:
    """An item in an event's list is a group of handlers, or a handler itself."""
    is_group = isinstance(item, dict) and isinstance(item.get("hooks"), list)
    return item["hooks"] if is_group else [item]


def _replacing_ours(listed: list[Any], items: Sequence[Any]) -> list[Any]:
    """Ours keep their places, and new ones go last: Codex trusts a hook by its position."""
    result, waiting = [], list(items)
    for item in listed:
        handlers = _handlers(item)
        theirs = [handler for handler in handlers if not is_our_handler(handler)]
        if theirs == handlers:
            result.append(item)
        elif theirs:
            result.append(item | {"hooks": theirs})
        elif waiting:
            result.append(waiting.pop(0))
    return result + waiting


def _dotted(keys: Keys) -> str:
    return ".".join(keys)


def _find(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data.get(key, _MISSING) if isinstance(data, dict) else _MISSING
    return data


def _container(found: Any, kind: type[Any], keys: Keys) -> Any:
    if found is _MISSING or found is None:
        return kind()
    if not isinstance(found, kind):
        raise WrongShape(f"`{_dotted(keys)}` should be a {'list' if kind is list else 'table'}")
    return found


def _with(data: Data, keys: Keys, value: Any) -> Data:
    if len(keys) > 1:
        inner = _container(_find(data, keys[:-1]), dict, keys[:-1])
        return _with(data, keys[:-1], inner | {keys[-1]: value})
    return data | {keys[0]: value}


def _with_pruned(data: Data, keys: Keys, value: Any, earlier: Earlier) -> Data:
    """A container that this leaves empty goes too, unless it was there before."""
    if value in ({}, []):
        before = earlier.get(_dotted(keys), _MISSING)
        value = before if before in ({}, [], None) else _MISSING
    if value is not _MISSING:
        return _with(data, keys, value)
    parent = {key: held for key, held in _find(data, keys[:-1]).items() if key != keys[-1]}
    return _with_pruned(data, keys[:-1], parent, earlier) if keys[:-1] else parent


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
        before, after = (self.before or "").splitlines(), (self.after or "").splitlines()
        return redact(diff_of(before, after, old, new, context=2)).removesuffix("\n")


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


def apply_install(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
    """Plans afresh, as a running agent may have rewritten its files since they were shown."""
    changes = plan_install(home, vendors)
    if first := {str(change.path): change.receipt for change in changes if change.receipt}:
        _save_receipts(home, load_receipts(home) | first)
    for change in changes:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(change.path, (change.after or "").encode())
    return changes


def apply_uninstall(home: Home, vendors: Sequence[Vendor]) -> list[FileChange]:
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
    data = parse_config(path, text or "")
    try:
        after = rewrite_config(path, text or "", with_entries(data, wiring.entries))
    except WrongShape as error:
        raise InvalidInput(f"{path}: {error}. Mend it, and try again.") from error
    if _is_wired(data, wiring):  # The receipt from the first time stands.
        return FileChange(agent, path, text, after)
    receipt["earlier"] = what_stood(data, wiring.entries)
    return FileChange(agent, path, text, after, receipt)


def _uninstalling(agent: str, wiring: Wiring, receipt: dict[str, Any] | None) -> FileChange:
    path, text = wiring.path, read_text(wiring.path)
    if isinstance(wiring, Plugin):
        return FileChange(agent, path, text, None if is_our_plugin(wiring, text) else text)
    # A file that never was ours need not be sound.
    data = parse_config(path, text) if text and SERVER in text else {}
    if text is None or not (data and (receipt or _is_wired(data, wiring))):
        return FileChange(agent, path, text, text)
    left = without_entries(data, wiring.entries, (receipt or {}).get("earlier") or {})
    after = rewrite_config(path, text, left)
    was_ours = receipt and receipt.get("made") and after.strip() in ("", "{}")
    return FileChange(agent, path, text, None if was_ours else after)


def _is_wired(data: Data, file: SettingsFile) -> bool:
    return any(holds_ours(data, entry) for entry in file.entries)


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


class WiringReport(NamedTuple):
    """Whether an agent is wired up as `aimem install` would wire it now."""

    agent: str
    state: Literal["absent", "not wired", "wired", "broken"]
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class _Piece(NamedTuple):
    """The server, or one event's hooks."""

    name: str
    is_hook: bool
    present: bool
    current: bool
    works: bool  # It starts an aimem that is there, on this store, if not as we would today.


def wiring_reports(home: Home, folder: Path) -> list[WiringReport]:
    """For sessions that start in the folder, whose own settings may switch hooks off."""
    return [_report(vendor, home, folder) for vendor in VENDORS.values()]


def gets_brief(agent: str, folder: Path | None = None) -> bool:
    """Whether a new session of this agent will be given the brief by a hook."""
    vendor, launcher = VENDORS[agent], Launcher(agent, "aimem")
    try:
        pieces = [piece for file in vendor.wiring(launcher) for piece in _pieces(file, launcher)]
    except InvalidInput:
        return False
    start = next(piece for piece in pieces if piece.is_hook)  # Each vendor lists it first.
    return start.present and vendor.obstacle(folder or Path.cwd()) is None


def _report(vendor: Vendor, home: Home, folder: Path) -> WiringReport:
    pieces, problems, unreadable, was_wired = [], [], [], False
    mend, launcher = f"Run `aimem install {vendor.name}`.", Launcher.of(vendor.name, home)
    for file in vendor.wiring(launcher):
        try:
            found = _pieces(file, launcher)
        except InvalidInput as error:
            unreadable.append(str(error))
            was_wired |= str(file.path) in load_receipts(home)
            continue
        pieces += found
        if missing := [piece.name for piece in found if not piece.present]:
            problems.append(f"{file.path} lacks {', '.join(missing)}. {mend}")
        if other := [p.name for p in found if p.present and not (p.current or p.works)]:
            cause = f"has a lost program or another store for {', '.join(other)}"
            problems.append(f"{file.path} {cause}. {mend}")
    if not any(piece.present for piece in pieces) and not was_wired:
        state: Literal["absent", "not wired"] = "not wired" if is_present(vendor) else "absent"
        return WiringReport(vendor.name, state, notes=tuple(unreadable))
    problems, notes = unreadable + problems, list(filter(None, [vendor.obstacle(folder)]))
    if not problems and not all(piece.current for piece in pieces):
        notes.append(f"The wiring is from another version of aimem, and can be updated. {mend}")
    return WiringReport(
        vendor.name, "broken" if problems else "wired", tuple(problems), tuple(notes)
    )


def _pieces(file: Wiring, launcher: Launcher) -> list[_Piece]:
    text = read_text(file.path)
    if isinstance(file, Plugin):
        call = re.search(r"ARGUMENTS\] = (\[.*\]);", text or "")
        works = _starts_this_store(Payload.parse(call[1] if call else "").texts, launcher)
        return [_Piece("the plugin", True, is_our_plugin(file, text), text == file.content, works)]
    data = parse_config(file.path, text or "")
    pieces = []
    for entry in file.entries:
        if isinstance(entry, Server | Hooks):
            is_hook, present = isinstance(entry, Hooks), holds_ours(data, entry)
            current = present and with_entries(data, [entry]) == data
            name = f"the {entry.keys[-1]} hook" if is_hook else "the server"
            works = present and _works(_find(data, entry.keys), entry, launcher)
            pieces.append(_Piece(name, is_hook, present, current, works))
    return pieces


def _works(found: Any, entry: Server | Hooks, launcher: Launcher) -> bool:
    if isinstance(entry, Server):
        words = Payload(found)["command"].texts + Payload(found)["args"].texts
        places = entry.fields.get("env", {}).items()
        has_places = all(Payload(found)["env"][name].text == path for name, path in places)
        return has_places and _starts_this_store(words, launcher)
    calls: list[Sequence[str]] = []
    for handler in (h for item in found for h in _handlers(item) if is_our_handler(h)):
        command, arguments = handler.get("command") or handler.get("bash"), handler.get("args")
        calls += [[command, *arguments]] if arguments else launchers_in(command or "")
    return all(_starts_this_store(call, launcher) for call in calls)


def _starts_this_store(words: Sequence[str], launcher: Launcher) -> bool:
    named = words[words.index("--home") + 1 :][:1] if "--home" in words else ()
    is_same = list(map(Path, named)) == list(map(Path, launcher.options[1:]))
    return bool(words) and is_same and shutil.which(words[0]) is not None
