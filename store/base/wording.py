"""How a memory's condition is put into words, the same in the app, the brief and a terminal."""

from aimem.store.base.model import Finding, Memory, Pending
from aimem.store.base.text import one_line
from aimem.store.base.times import iso

BRIEF_TITLE = "# Memory of "  # Tells a brief from a reminder, in an agent's own history.

_VERDICTS = {
    "ok": "holds",
    "unchecked": "was not checked",
    "unfound": "was never found",
    "elsewhere": "is on another branch",
    "changed": "has changed",
    "moved": "has moved",
    "gone": "is gone",
}


def describe_finding(finding: Finding) -> str:
    """Such as "`src/auth.py` is now `src/auth/core.py` (renamed in 3f2a1c9)"."""
    moved = finding.status == "moved" and finding.now
    verdict = f"is now `{finding.now}`" if moved else _VERDICTS[finding.status]
    evidence = f" ({finding.evidence})" if finding.evidence else ""
    return one_line(f"`{finding.subject}` {verdict}{evidence}")


def describe_pending(pending: Pending) -> str:
    """Such as "codex asks to expire it"."""
    wishes = []
    for name, value in pending.changes.items():
        if name == "state":
            wishes.append("expire it" if value == "expired" else f"make it {value}")
        elif name == "expires_at":
            wishes.append(f"let it expire at {iso(value)}" if value else "let it last")
        elif name == "confirmed_at":
            wishes.append("confirm it")
        elif name == "links":
            wishes.append(f"link it: {', '.join(' '.join(link) for link in value or ())}")
        elif name in ("text", "rationale", "tier", "task", "topics"):
            shown = ", ".join(value) if isinstance(value, list) else value
            wishes.append(f"set its {name} to “{shown or ''}”")
    return f"{pending.by} asks to {' and '.join(wishes) or 'change its anchors'}"


def flags(memory: Memory) -> list[str]:
    """What is out of the ordinary about a memory, a word or two each."""
    marks = {
        memory.state: memory.state != "active",
        "pinned": memory.pinned,
        "change held": memory.pending is not None,
        "conflict": memory.conflicted,
        memory.check.status: bool(memory.check.problems),
    }
    return [word for word, applies in marks.items() if applies]
