"""Whether each agent is wired up as `aimem install` would wire it now. Needs no database."""

from __future__ import annotations

from typing import Literal, NamedTuple

from aimem.store.agents import documents, entries
from aimem.store.agents.installer import (
    is_our_plugin,
    is_present,
    load_receipts,
    read_text,
    wiring_of,
)
from aimem.store.agents.registry import VENDORS
from aimem.store.agents.vendor import Vendor
from aimem.store.agents.wiring import Hooks, Launcher, Plugin, Server, Wiring
from aimem.store.base.errors import InvalidInput
from aimem.store.base.home import Home


class WiringReport(NamedTuple):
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


def wiring_reports(home: Home) -> list[WiringReport]:
    return [_report(vendor, home) for vendor in VENDORS.values()]


def gets_brief(agent: str) -> bool:
    """Whether a new session of this agent will be given the brief by a hook."""
    vendor = VENDORS[agent]
    try:
        wiring = vendor.wiring(Launcher(agent, "aimem"))
        hooks = [piece for file in wiring for piece in _pieces(file) if piece.is_hook]
    except InvalidInput:
        return False
    return hooks[0].present and vendor.obstacle() is None  # Each vendor lists its start first.


def _report(vendor: Vendor, home: Home) -> WiringReport:
    pieces, problems, unreadable, was_wired = [], [], [], False
    mend = f"Run `aimem install {vendor.name}`."
    for file in wiring_of(vendor, home):
        try:
            found = _pieces(file)
        except InvalidInput as error:
            unreadable.append(str(error))
            was_wired |= str(file.path) in load_receipts(home)
            continue
        pieces += found
        if missing := [piece.name for piece in found if not piece.present]:
            problems.append(f"{file.path} lacks {', '.join(missing)}. {mend}")
        if other := [piece.name for piece in found if piece.present and not piece.current]:
            problems.append(
                f"{file.path} has another program, store or version for {', '.join(other)}. {mend}"
            )
    if not any(piece.present for piece in pieces) and not was_wired:
        state: Literal["absent", "not wired"] = "not wired" if is_present(vendor) else "absent"
        return WiringReport(vendor.name, state, notes=tuple(unreadable))
    problems = unreadable + problems
    notes = tuple(filter(None, [vendor.obstacle()]))
    return WiringReport(vendor.name, "broken" if problems else "wired", tuple(problems), notes)


def _pieces(file: Wiring) -> list[_Piece]:
    text = read_text(file.path)
    if isinstance(file, Plugin):
        return [_Piece("the plugin", True, is_our_plugin(file, text), text == file.content)]
    data = documents.parse(file.path, text or "")
    pieces = []
    for entry in file.entries:
        if isinstance(entry, Server | Hooks):
            is_hook, present = isinstance(entry, Hooks), entries.holds_ours(data, entry)
            current = present and entries.with_entries(data, [entry]) == data
            name = f"the {entry.keys[-1]} hook" if is_hook else "the server"
            pieces.append(_Piece(name, is_hook, present, current))
    return pieces
