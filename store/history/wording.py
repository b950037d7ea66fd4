"""History put into words, the same in the app and a terminal."""

from aimem.store.base.text import count_memories, one_line, plural
from aimem.store.base.times import iso
from aimem.store.history.reverting import Reversal
from aimem.store.history.timeline import FieldChange

_SWITCHES = {
    "pinned": ("pinned", "unpinned"),
    "retracted": ("taken back", "brought back"),
    "pending": ("a change waits for approval", "nothing waits for approval"),
    "confirmed_at": ("confirmed", "confirmation taken back"),
}


def describe_change(change: FieldChange) -> str:
    """Such as "state: active → expired". Text is better shown by `word_diff`."""
    field, before, after = change
    if field in _SWITCHES:
        return _SWITCHES[field][not after]
    if field == "expires_at":
        return f"expires {iso(after)}" if after else "no longer expires"
    return f"{field}: {f'{_value(before)} → ' if before else ''}{_value(after) or 'none'}"


def _value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(" ".join(item) if isinstance(item, list) else item for item in value)
    return one_line(str(value or ""), 80)


def describe_reversal(reversal: Reversal) -> str:
    """Such as "2 memories restored, 1 file restored"."""
    counts = [
        reversal.changed and f"{count_memories(len(reversal.changed))} restored",
        reversal.removed and f"{count_memories(len(reversal.removed))} removed",
        reversal.files and f"{plural(len(reversal.files), 'file')} restored",
    ]
    return ", ".join(count for count in counts if isinstance(count, str)) or "no memory changed"
