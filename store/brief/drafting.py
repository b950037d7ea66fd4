"""Gathers what a handoff should hold: from captures, else from the last agent's transcript."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from aimem.store.agents.events import SessionEvent, states_a_goal
from aimem.store.agents.transcripts import Transcript, newest_transcript
from aimem.store.base.git import GitError
from aimem.store.base.limits import KB
from aimem.store.base.model import Memory
from aimem.store.base.redaction import redact, redacted_excerpt
from aimem.store.base.text import one_line, plural
from aimem.store.base.times import WEEK
from aimem.store.brief.changes import ask_changed
from aimem.store.brief.handoff import DECISIONS, FAILURES, FILES, GOAL, NEXT_STEPS, SECTIONS, Line
from aimem.store.context import Context
from aimem.store.db.rows import IS_ACTIVE
from aimem.store.sources.markers import BEGIN
from aimem.store.upkeep import causes, shell
from aimem.store.upkeep.digest import Digest
from aimem.store.upkeep.dormancy import returning
from aimem.store.upkeep.episodes import open_failures, open_lessons

_MOST_DECISIONS = 30
_MOST_FILES = 20
_MOST_FAILURES = 5
_QUOTED_SIZE = 2 * KB
_CLEARLY_LATER = 300  # Seconds.
_TELLING = ("goal", "edits", "message", "summary")


def gather(ctx: Context) -> list[Line]:
    """The lines of a handoff of the work in hand, in the order of their sections."""
    task = ctx.current_task()
    sleeping = returning(ctx, task)
    captures = _last_session(ctx, task, sleeping)
    transcript = _uncaptured_session(ctx, captures)
    if transcript:
        captures = []
    session = captures[-1].session if captures else ctx.actor.session
    lines = [Line.of(DECISIONS, memory) for memory in _decisions(ctx, task, session)]
    failures = [
        memory
        for memory in (*open_failures(ctx), *sleeping)
        if memory.details.get("open") and (memory.task == task or _of_session(memory, session))
    ]
    lines += [Line.of(FAILURES, m) for m in (*open_lessons(ctx), *failures)][:_MOST_FAILURES]
    if captures:
        lines += _from_captures(captures)
        edited = Digest.of(captures).files
    else:
        events = transcript.events if transcript else ()
        lines += _from_transcript(events, [str(m.details.get("command")) for m in failures])
        edited = [file for event in events for file in event.files]
    lines += _files(ctx, edited)
    return sorted(lines, key=lambda line: SECTIONS.index(line.section))


def _of_session(memory: Memory, session: str | None) -> bool:
    return session is not None and memory.session == session


def _last_session(ctx: Context, task: str | None, sleeping: list[Memory]) -> list[Memory]:
    """What was captured of the actor's own session, else of the task's last, oldest first."""
    stored = ctx.memories(f"m.tier = 'ephemera' AND {IS_ACTIVE}", (ctx.now(),), "ORDER BY m.number")
    captures = [memory for memory in (*sleeping, *stored) if memory.kind in _TELLING]
    captures.sort(key=lambda memory: memory.updated_at)
    own = [memory for memory in captures if _of_session(memory, ctx.actor.session)]
    # A session may start on the default branch, and its task's branch be made later.
    chosen = (
        own
        or [memory for memory in captures if memory.task == task]
        or [memory for memory in captures if memory.task is None]
    )
    if not chosen:
        return []
    last = [memory for memory in captures if memory.session == chosen[-1].session]
    if any(memory.kind == "goal" for memory in last):
        return last
    # A session that took over from another states no goal: the earlier one stands.
    earlier = [m for m in captures if m.kind == "goal" and m.task == chosen[-1].task]
    return earlier[-1:] + last


def _uncaptured_session(ctx: Context, captures: Sequence[Memory]) -> Transcript | None:
    """The last session, if no hook saw it: an earlier one's captures are not the work in hand."""
    if not captures:
        return newest_transcript(ctx.root)
    last = captures[-1]
    if _of_session(last, ctx.actor.session):
        return None
    found = newest_transcript(ctx.root, since=last.updated_at + _CLEARLY_LATER)
    is_captured = found and ctx.memories(
        "m.kind != 'note' AND m.session = ?", (found.session,), "LIMIT 1"
    )
    return None if is_captured else found


def _decisions(ctx: Context, task: str | None, session: str | None) -> list[Memory]:
    """The task's and the session's; with no task, those of the last week."""
    return ctx.memories(
        f"m.tier = 'decision' AND {IS_ACTIVE} AND m.source_path IS NULL AND (m.task = ? "
        "OR m.session = ? OR (? IS NULL AND m.task IS NULL AND m.updated_at > ?))",
        (ctx.now(), task, session, task, ctx.now() - WEEK),
        f"ORDER BY m.updated_at DESC, m.number DESC LIMIT {_MOST_DECISIONS}",
    )


def _from_captures(captures: Sequence[Memory]) -> list[Line]:
    latest = {memory.kind: memory for memory in captures}
    told = {GOAL: latest.get("goal") or latest.get("summary"), NEXT_STEPS: latest.get("message")}
    return [Line.of(section, memory) for section, memory in told.items() if memory]


def _from_transcript(events: Sequence[SessionEvent], known_failures: Sequence[str]) -> list[Line]:
    prompts = [e.text for e in events if e.kind == "prompt" and BEGIN not in e.text]
    goals = list(filter(states_a_goal, prompts))
    lines = [_quoted(GOAL, goal) for goal in goals[:1]]
    lines += [_quoted(GOAL, f"Last asked: {goal}") for goal in goals[1:][-1:]]
    failing = [e for e in _still_failing(events) if redact(e.command) not in known_failures]
    lines += [_quoted(FAILURES, f"$ {e.command}\n{e.text}") for e in failing[::-1][:_MOST_FAILURES]]
    messages = [event.text for event in events if event.kind == "message" and event.text.strip()]
    return lines + [_quoted(NEXT_STEPS, message) for message in messages[-1:]]


def _still_failing(events: Iterable[SessionEvent]) -> list[SessionEvent]:
    failing: list[SessionEvent] = []
    for event in events:
        if event.kind in ("success", "failure"):
            recent = failing[-4 * _MOST_FAILURES :]
            failing = [e for e in recent if not shell.redoes(event.command, e.command)]
        if event.kind == "failure" and not causes.is_no_failure(
            event.command, event.text, event.exit_code
        ):
            failing.append(event)
    return failing


def _quoted(section: str, text: str) -> Line:
    return Line(section, redacted_excerpt(text, _QUOTED_SIZE), quoted=True)


def _files(ctx: Context, edited: Iterable[str]) -> list[Line]:
    """What the agent edited, then what else git knows to have changed."""
    files = list(edited)
    if ctx.checkout.repository:
        with suppress(GitError):
            files += ask_changed(ctx.checkout.repository)
    names = [one_line(file) for file in dict.fromkeys(files)]
    more = len(names) - _MOST_FILES
    rest = [f"and {plural(more, 'other file')}"] if more > 0 else []
    return [Line(FILES, redact(name)) for name in names[:_MOST_FILES] + rest]
