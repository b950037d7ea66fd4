"""The signs for a memory's condition. Each has a shape of its own, so that none needs colour."""

from typing import NamedTuple

from textual.content import Content

from aimem.store import Finding, Memory
from aimem.store.base.model import Status, Tier, describe_finding
from aimem.tui.look.text import MUTED, hanging, plain, prose


class Badge(NamedTuple):
    sign: str
    style: str
    meaning: str

    def draw(self, label: str = "") -> Content:
        return plain(f"{self.sign} {label}".rstrip(), self.style)


CHECKS: dict[Status, Badge] = {
    "ok": Badge("✓", "$success", "ok: all that it names still holds"),
    "unchecked": Badge("·", MUTED, "unchecked: it names nothing on disk"),
    "unfound": Badge("?", MUTED, "unfound: what it names never existed"),
    "elsewhere": Badge("↗", "$secondary", "elsewhere: it holds on another branch"),
    "changed": Badge("~", "$warning", "changed: its lines were edited"),
    "moved": Badge("→", "bold $warning", "moved: a new place, name, version or value"),
    "gone": Badge("✗", "bold $error", "gone: what it names was removed"),
}
WAITING = Badge("!", "bold $accent", "waits for your approval")
CONFLICT = Badge("≠", "bold $error", "two devices changed it")
INACTIVE = Badge("–", MUTED, "expired, superseded or hibernated")
UNLOADED = Badge("▲", "$warning", "past the part of its file that an agent loads")
PINNED = Badge("◆", "$accent", "pinned")
MARKED = Badge("●", "bold $primary", "marked")
LEGEND = (*CHECKS.values(), WAITING, CONFLICT, INACTIVE, UNLOADED, PINNED, MARKED)
TIER_STYLES: dict[Tier, str] = {"fact": "$primary", "decision": "$accent", "ephemera": "$secondary"}


def waits(memory: Memory) -> bool:
    return memory.state == "held" or memory.pending is not None


def condition(memory: Memory) -> Badge:
    """What most needs saying about a memory."""
    if memory.conflicted:
        return CONFLICT
    if waits(memory):
        return WAITING
    return CHECKS[memory.check.status] if memory.state == "active" else INACTIVE


def finding_row(finding: Finding, width: int) -> Content:
    label = CHECKS[finding.status].draw(finding.status)
    return hanging(label + "  ", prose(describe_finding(finding)), width)
