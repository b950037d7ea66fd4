"""An event, as a row and in full, and what a rollback would do."""

from collections.abc import Iterator
from hashlib import sha256

from textual.content import Content

from aimem.store.base.text import count_memories, iso
from aimem.store.history import Entry, Reversal, describe_change
from aimem.tui.look.diffs import word_diff
from aimem.tui.look.text import (
    MUTED,
    age,
    ago,
    facts,
    heading,
    line,
    lines,
    muted,
    paragraphs,
    plain,
    prose,
    prose_line,
)

_OP_STYLES = {"add": "$success", "expire": "$error", "purge": "$error", "edit": "$warning"}
_NO_TEXT = "(Its text is purged, or not in this checkout.)"
_NO_DIFF = sha256().hexdigest()
_MOST_LISTED = 200


def event_row(entry: Entry, now: int, width: int) -> Content:
    return Content(" ").join(
        [
            muted(f" {age(now - entry.time)}"),
            line(entry.author, "$secondary").truncate(8, ellipsis=True, pad=True),
            line(entry.op, _OP_STYLES.get(entry.op, "$accent")).truncate(
                9, ellipsis=True, pad=True
            ),
            prose_line(entry.text) if entry.text else muted(_NO_TEXT),
        ]
    )


def draw_event(entry: Entry, now: int, width: int) -> Content:
    text, others = prose(entry.text) if entry.text else muted(_NO_TEXT), []
    for change in entry.changes:
        reworded = change.before and change.after
        if change.field == "text":
            text = word_diff(change.before, change.after) if reworded else text
        elif change.field == "rationale" and reworded:
            others.append(plain("rationale: ") + word_diff(change.before, change.after))
        else:
            told = change._replace(before=None) if entry.op == "add" else change
            others.append(line(describe_change(told), "$accent"))
    if not entry.trusted:
        others.append(line(f"No effect: the device {entry.device} is not trusted.", "$warning"))
    dirty = entry.diff_hash not in (None, _NO_DIFF)
    commit = entry.commit and entry.commit[:7] + (", with uncommitted work" if dirty else "")
    about = {
        "When": f"{iso(entry.time)}, {ago(now - entry.time)}",
        "Session": entry.session,
        "Commit": commit,
        "Memory": entry.memory,
        "Event": entry.id[:12],
    }
    return paragraphs([text, lines(others), facts(about, width)])


def draw_rollback(plan: Reversal, width: int) -> Content:
    def parts() -> Iterator[Content]:
        for fate, sign, memories in (
            ("removed", plain("- ", "$error"), plan.removed),
            ("changed back", plain("~ ", "$warning"), plan.changed),
        ):
            if memories:
                rows = (sign + prose_line(memory.text) for memory in memories[:_MOST_LISTED])
                title = heading(f"{count_memories(len(memories))} {fate}")
                yield lines([title, *(row.truncate(width, ellipsis=True) for row in rows)])
        yield lines(line(f"Left alone: {sentence}", "$warning") for sentence in plan.skipped)
        yield plain("No file changes, and undo takes a rollback back.", MUTED)

    return paragraphs(parts())
