"""Drafts a handoff from captures or the last agent's transcript, and sends or launches it."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress

from aimem.store.agents.install import gets_brief
from aimem.store.agents.registry import vendor_named
from aimem.store.agents.transcripts import Transcript, newest_transcript
from aimem.store.agents.vendor import TAKE_OVER, SessionEvent, states_a_goal
from aimem.store.base.errors import KB, InvalidInput, Refused
from aimem.store.base.git import Checkout, GitError
from aimem.store.base.model import Actor, Link, Memory
from aimem.store.base.redaction import redact, redacted_excerpt
from aimem.store.base.text import BRIEF_BEGIN, WEEK, one_line, plural
from aimem.store.brief.candidates import ask_changed
from aimem.store.brief.compose import Composer, session_budget
from aimem.store.brief.handoff import (
    DECISIONS,
    FAILURES,
    FILES,
    GOAL,
    NEXT_STEPS,
    NO_NOTE,
    SECTIONS,
    Delivery,
    Handoff,
    Line,
    recipient_of,
    refreshed,
    to_details,
)
from aimem.store.brief.page import Brief
from aimem.store.db import tables
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.curate import Draft, creation, supersession
from aimem.store.memories.fields import clean_text
from aimem.store.memories.writer import Change, Part, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.upkeep.causes import is_no_failure, redoes
from aimem.store.upkeep.ephemera import Digest
from aimem.store.upkeep.standing import open_failures, open_lessons, waking_ephemera
from aimem.store.verify.verdicts import Verifier

_MOST_DECISIONS = 30
_MOST_FILES = 20
_MOST_FAILURES = 5
_QUOTED_SIZE = 2 * KB
_CLEARLY_LATER = 300  # Seconds.
_TELLING = ("goal", "edits", "message", "summary")
LIFETIME = WEEK
_LONGEST_PROMPT = 30_000  # Windows allows a command line 32,767 characters.
_ANYONE = ("", "any", "anyone")


def gather(writer: Writer) -> list[Line]:
    """The lines of a handoff of the work in hand, in the order of their sections."""
    task = writer.current_task()
    sleeping = waking_ephemera(writer, writer.settings, task)
    captures = _last_session(writer, writer.actor, task, sleeping)
    transcript = _uncaptured_session(writer, writer.actor, captures)
    if transcript:
        captures = []
    session = captures[-1].session if captures else writer.actor.session
    lines = [Line.of(DECISIONS, memory) for memory in _decisions(writer, task, session)]
    failures = [
        memory
        for memory in (*open_failures(writer), *sleeping)
        if memory.details.get("open") and (memory.task == task or _of_session(memory, session))
    ]
    lines += [Line.of(FAILURES, m) for m in (*open_lessons(writer, writer.settings), *failures)][
        :_MOST_FAILURES
    ]
    if captures:
        lines += _from_captures(captures)
        edited = Digest.of(captures).files
    else:
        events = transcript.events if transcript else ()
        lines += _from_transcript(events, [str(m.details.get("command")) for m in failures])
        edited = [file for event in events for file in event.files]
    lines += _files(writer.checkout, edited)
    return sorted(lines, key=lambda line: SECTIONS.index(line.section))


def _of_session(memory: Memory, session: str | None) -> bool:
    return session is not None and memory.session == session


def _last_session(
    scope: Scope, actor: Actor, task: str | None, sleeping: list[Memory]
) -> list[Memory]:
    """What was captured of the actor's own session, else of the task's last, oldest first."""
    query = tables.visible(scope).where(m.tier == "ephemera", tables.active(scope.now()))
    stored = scope.read(query.order_by(m.number))
    captures = [memory for memory in (*sleeping, *stored) if memory.kind in _TELLING]
    captures.sort(key=lambda memory: memory.updated_at)
    own = [memory for memory in captures if _of_session(memory, actor.session)]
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


def _uncaptured_session(
    scope: Scope, actor: Actor, captures: Sequence[Memory]
) -> Transcript | None:
    """The last session, if no hook saw it: an earlier one's captures are not the work in hand."""
    if not captures:
        return newest_transcript(scope.root)
    last = captures[-1]
    if _of_session(last, actor.session):
        return None
    found = newest_transcript(scope.root, since=last.updated_at + _CLEARLY_LATER)
    captured = tables.visible(scope).where(m.kind != "note").limit(1)
    is_captured = found and scope.read(captured.where(m.session == found.session))
    return None if is_captured else found


def _decisions(scope: Scope, task: str | None, session: str | None) -> list[Memory]:
    """The task's and the session's; with no task, those of the last week."""
    ours = m.task == task if task else m.task.is_null() & (m.updated_at > scope.now() - WEEK)
    query = tables.visible(scope).where(
        m.tier == "decision",
        tables.active(scope.now()),
        m.source_path.is_null(),
        ours | (m.session == session) if session else ours,
    )
    return scope.read(query.order_by(m.updated_at.desc(), m.number.desc()).limit(_MOST_DECISIONS))


def _from_captures(captures: Sequence[Memory]) -> list[Line]:
    latest = {memory.kind: memory for memory in captures}
    told = {GOAL: latest.get("goal") or latest.get("summary"), NEXT_STEPS: latest.get("message")}
    return [Line.of(section, memory) for section, memory in told.items() if memory]


def _from_transcript(events: Sequence[SessionEvent], known_failures: Sequence[str]) -> list[Line]:
    prompts = [e.text for e in events if e.kind == "prompt" and BRIEF_BEGIN not in e.text]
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
            failing = [e for e in recent if not redoes(event.command, e.command)]
        if event.kind == "failure" and not is_no_failure(
            event.command, event.text, event.exit_code
        ):
            failing.append(event)
    return failing


def _quoted(section: str, text: str) -> Line:
    return Line(section, redacted_excerpt(text, _QUOTED_SIZE), quoted=True)


def _files(checkout: Checkout, edited: Iterable[str]) -> list[Line]:
    """What the agent edited, then what else git knows to have changed."""
    files = list(edited)
    if checkout.repository:
        with suppress(GitError):
            files += ask_changed(checkout.repository)
    names = [one_line(file) for file in dict.fromkeys(files)]
    more = len(names) - _MOST_FILES
    rest = [f"and {plural(more, 'other file')}"] if more > 0 else []
    return [Line(FILES, redact(name)) for name in names[:_MOST_FILES] + rest]


class Handoffs(Part):
    """`store.handoffs`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror, cache: Cache) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror
        self._cache = cache

    def draft(self, to: str | None = None, note: str = "") -> Handoff:
        """A handoff of the work in hand, verified. Nothing is stored until it is sent."""
        addressed = self._ready(Handoff(to, note, ()))
        return self.refreshed(addressed._replace(lines=tuple(gather(self._writer))))

    def refreshed(self, handoff: Handoff) -> Handoff:
        """The same choices, with each line's memory read and verified again."""
        return refreshed(self._writer, self._verifier, handoff)

    def preview(self, handoff: Handoff) -> Brief:
        """The whole brief that the receiving agent would get, were it to start now."""
        handoff = self._ready(handoff)
        composer = Composer(
            self._writer,
            self._verifier,
            self._mirror,
            self._cache,
            self._writer.settings,
            handoff.to,
            session_budget(self._writer.settings, handoff.to),
        )
        return composer.compose(handoff, record_use=False)

    def send(self, handoff: Handoff) -> Memory:
        """Leave it for the agent's next fresh session, in place of one that still waits."""
        return self._send(self._ready(handoff))

    def launch(self, handoff: Handoff) -> list[str]:
        """Send it, and give the command that opens its agent. Run that in the checkout's root."""
        handoff = self._ready(handoff)
        if handoff.to is None:
            raise InvalidInput("Name the agent to launch, as in --to codex.")
        vendor = vendor_named(handoff.to)
        program = shutil.which(vendor.program)
        if program is None:
            raise Refused(
                f"Cannot launch {vendor.title}: {vendor.program} is not on the PATH. "
                "Install it, or send the handoff without launching."
            )
        prompt, taken_by = TAKE_OVER, None
        if vendor.takes_prompt and not gets_brief(vendor.name):
            text = self.preview(handoff).text
            # Windows runs such a script through its shell, which would obey parts of the text.
            if len(text) > _LONGEST_PROMPT or program.lower().endswith((".cmd", ".bat")):
                prompt += f" To read it, run: aimem-tui --print --agent {vendor.name}"
            else:
                prompt, taken_by = f"{prompt}\n\n{text}", f"{vendor.name} at launch"
        self._send(handoff, taken_by)
        return [program, *vendor.launch_argv(prompt)[1:]]

    def waiting(self) -> list[Memory]:
        """The handoffs that no session has taken yet."""
        return Delivery(self._writer, self._verifier, self._cache).waiting()

    def _ready(self, handoff: Handoff) -> Handoff:
        """As it will be stored, so that what is previewed is what is delivered."""
        to = (handoff.to or "").strip()
        lines = [line for line in handoff.lines if line.text.strip()]
        return handoff._replace(
            to=None if to.lower() in _ANYONE else vendor_named(to).name,
            note=clean_text(handoff.note) if handoff.note.strip() else "",
            lines=tuple(line._replace(text=clean_text(line.text)) for line in lines),
            by=self._writer.actor.name,
            time=self._writer.now(),
        )

    def _send(self, handoff: Handoff, taken_by: str | None = None) -> Memory:
        self._to_write()
        task, until = self._writer.current_task(), self._writer.now() + LIFETIME
        details = to_details(handoff, task) | {"taken_by": taken_by}
        ids = [line.memory.id for line in handoff.lines if line.included and line.memory]
        with self._writer.batch("handoff") as batch:
            self._writer.enforce_rate_limit()
            held = self._writer.writes_are_held()
            quoted = [
                memory
                for memory in self._writer.memories_with("id", ids)
                if memory.tier == "ephemera"
            ]
            replaced = [
                old
                for old in Delivery(self._writer, self._verifier, self._cache).waiting()
                if old.details.get("task") == task
                and (recipient_of(old) == handoff.to or None in (recipient_of(old), handoff.to))
                and not old.pinned
            ]
            links = [Link("derived-from", memory.id) for memory in quoted]
            links += [Link("supersedes", old.id) for old in replaced]
            draft = Draft(
                handoff.note or NO_NOTE,
                tier="ephemera",
                kind="handoff",
                details=details,
                links=links,
                anchors=(),
                expires_at=until,
            )
            change = creation(self._writer, draft, held=held)
            batch.record([change._replace(fields={**change.fields, "task": None})])
            if not held:
                batch.record([*map(supersession, replaced), *_kept_until(quoted, until)])
            return self._writer.find(change.id)


def _kept_until(captures: list[Memory], until: int) -> list[Change]:
    """Captures last a day, and must last as long as the handoff that quotes them."""
    return [
        Change.to(memory, "keep", {"expires_at": until})._replace(
            stamp={"updated_by": memory.updated_by, "updated_at": memory.updated_at}
        )
        for memory in captures
        if memory.expires_at is not None and memory.expires_at < until
    ]
