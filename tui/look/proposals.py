"""A proposal of the prune queue, as a row and in full."""

from textual.content import Content

from aimem.store import Memory
from aimem.store.base.text import plural
from aimem.store.upkeep.prune import Proposal
from aimem.tui.look.diffs import contrasted
from aimem.tui.look.text import (
    ago,
    in_columns,
    line,
    lines,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
    spread,
    tail,
)

_STYLES = {"stale": "$warning", "unused": "$muted", "duplicate": "$secondary", "conflict": "$error"}
_GUTTER = muted(" │ ")


def proposal_row(proposal: Proposal, width: int) -> Content:
    kind = plain(f"{proposal.kind:<10}", _STYLES[proposal.kind])
    saving = muted(f"−{proposal.tokens:,}")
    return spread(kind + prose_line(proposal.memories[-1].text), saving, width)


def draw_proposal(proposal: Proposal, now: int, width: int) -> Content:
    *others, last = proposal.memories
    reason = prose(proposal.reason).stylize_before("bold")
    then = " It stays in its file until you remove it there too." if last.source else ""
    saving = muted(f"Accepting saves {plural(proposal.tokens, 'token')}.{then}")
    if not others:
        return paragraphs([reason, _card(last, prose(last.text), False, now, width), saving])
    kept, dropped = contrasted(others[0].text, last.text, "bold underline $warning")
    column = (width - _GUTTER.cell_length) // 2
    cards = [_card(others[0], kept, True, now, column), _card(last, dropped, False, now, column)]
    return paragraphs([reason, in_columns(cards, column, _GUTTER), saving])


def _card(memory: Memory, text: Content, kept: bool, now: int, width: int) -> Content:
    fate = plain("✓ keep ", "bold $success") if kept else plain("✗ drop ", "bold $error")
    origin = memory.source or f"{memory.updated_by}, {ago(now - memory.updated_at)}"
    return lines([fate + line(tail(str(origin), width - fate.cell_length), "$muted"), text])
