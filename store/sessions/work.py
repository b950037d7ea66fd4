"""Gathers what a handoff says: one session's work, from its captures, its transcript and git."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from aimem.store.agents.conversation import (
    Conversation,
    Turn,
    goes_on,
    is_instruction,
    is_notice,
    takes_over,
    typed,
)
from aimem.store.agents.transcripts import Transcript
from aimem.store.agents.vendor import SessionEvent, within
from aimem.store.base.errors import KB
from aimem.store.base.git import GitError, Repository, ask_git, git_entries
from aimem.store.base.model import Memory
from aimem.store.base.redaction import redact
from aimem.store.base.settings import Home
from aimem.store.base.text import DAY, WEEK, one_line, plural
from aimem.store.brief.focus import ask_changed
from aimem.store.brief.handoff import (
    BRANCH,
    DECISIONS,
    FAILURES,
    FILES,
    GOAL,
    INSTRUCTIONS,
    NEXT_STEPS,
    PLAN,
    SECTIONS,
    Delivery,
    Handoff,
    Line,
    agent_of,
    from_memory,
    recipient_of,
)
from aimem.store.brief.page import text_of
from aimem.store.db import tables
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.db.tables import m
from aimem.store.memories.writer import Writer
from aimem.store.sessions.archive import Archive, only_named
from aimem.store.sessions.captures import later_prompts
from aimem.store.sessions.queue import CAPTURED_SIZE
from aimem.store.upkeep.causes import is_no_failure, redoes
from aimem.store.upkeep.ephemera import Digest
from aimem.store.upkeep.standing import open_failures, open_lessons, waking_ephemera
from aimem.store.verify.verdicts import Verifier

_MOST_DECISIONS = 30
_MOST_FILES = 20
_MOST_FAILURES = 5
_MOST_COMMITS = 10
_MOST_STEPS = 40
_MOST_INSTRUCTIONS = 300
_INSTRUCTION_SIZE = 8 * KB
_LINE_WIDTH = 200
_LONGEST_CHAIN = 5  # Of sessions that each only said to go on, with no handoff between them.
_COUNTED_SIZE = 4096 * KB  # The lines of a larger new file are not counted.
_UNANSWERED = "The session ended before the agent answered the user's last instruction."
_TELLING = ("goal", "edits", "message", "summary")


@dataclass(eq=False)
class _Work:
    """One session, as hooks captured it and as its agent wrote it down. Either may be missing."""

    agent: str
    session: str | None
    root: Path
    time: int = 0
    captures: list[Memory] = field(default_factory=list)  # Oldest first.
    transcript: Transcript | None = None
    branch: str = ""

    @cached_property
    def talk(self) -> Conversation:
        return self.transcript.read() if self.transcript else Conversation(self.agent)

    def captured(self, kind: str) -> Memory | None:
        return next((memory for memory in reversed(self.captures) if memory.kind == kind), None)

    @cached_property
    def prompts(self) -> list[Turn]:
        """The transcript's, with any that only a hook heard put in after the one before them."""
        prompts, place = [turn for turn in self.talk.turns if turn.role == "user"], 0
        keys = [_key(turn.text) for turn in prompts]
        goals = [memory for memory in self.captures if memory.kind == "goal"]
        heard = [text for goal in goals for text in (goal.text, *later_prompts(goal))]
        for text in filter(None, map(typed, heard)):
            if (key := _key(text)) in keys:
                place = max(place, keys.index(key) + 1)
            else:
                prompts.insert(place, Turn("user", text))
                keys.insert(place, key)
                place += 1
        return prompts

    @property
    def instructions(self) -> list[Turn]:
        return [turn for turn in self.prompts if turn.is_instruction]

    @property
    def opening(self) -> Turn | None:
        """The first prompt that is more than a greeting."""
        return next((t for t in self.prompts if t.is_instruction or goes_on(t.text)), None)

    @property
    def was_cut_off(self) -> bool:
        """Then its last message is older than an instruction, which may overrule it."""
        telling = [t for t in self.talk.turns if t.role == "agent" or t.is_instruction]
        return bool(telling) and telling[-1].role == "user"

    @property
    def started(self) -> int:
        return min(
            filter(None, [self.talk.started, *(c.created_at for c in self.captures)]), default=0
        )

    @property
    def edited(self) -> Sequence[str]:
        event = SessionEvent("edit", directory=self.talk.directory, files=tuple(self.talk.files))
        return [*within(self.root, event).files, *Digest.of(self.captures).files]

    def did_work(self) -> bool:
        """Unlike a session that was only opened, greeted, asked questions or cut off at once."""
        talk, asked = self.talk, self.instructions
        if self.edited or talk.steps or talk.proposal:
            return True
        if asked and all(turn.text.endswith(("?", "\uff1f")) for turn in asked):
            return False
        # Hooks see few tools, so with no transcript an answer has to stand for the work.
        acted = talk.used_tools if self.transcript else self.captured("message")
        return bool(acted) or len(asked) > 1


def _key(text: str) -> tuple[str, str]:
    """Equal for a prompt and its capture, which is redacted and may have lost its middle."""
    plain = " ".join(redact(text).split()).strip('"')
    return plain[:_LINE_WIDTH], plain[-_LINE_WIDTH:]


class Gatherer:
    """Fills in one draft."""

    def __init__(self, writer: Writer, verifier: Verifier, cache: Cache, home: Home) -> None:
        self._writer = writer
        self._verifier = verifier
        self._delivery = Delivery(writer, verifier, cache)
        self._archive = Archive(writer, home)
        self._task = writer.current_task()
        self._sleeping = waking_ephemera(writer, writer.settings, self._task)

    def fill(self, handoff: Handoff, session: str | None) -> Handoff:
        """The handoff with the lines of that session, or else of the work in hand."""
        work = self._named(session) if session is not None else self._in_hand()
        earlier = self._inherited(work, _LONGEST_CHAIN)
        is_sender = work.session == self._writer.actor.session  # Which is still answering.
        lines = [
            *self._account(work, earlier),
            *(Line.of(DECISIONS, m) for m in _decisions(self._writer, self._task, work.session)),
            *([Line(NEXT_STEPS, _UNANSWERED)] if work.was_cut_off and not is_sender else []),
            *_state_of_git(work, is_here=work.root == self._writer.root),
        ]
        if [line.section for line in lines] == [BRANCH]:  # There is no work to place.
            lines = []
        lines.sort(key=lambda line: SECTIONS.index(line.section))
        if work.transcript:
            handoff = handoff._replace(session=work.session, agent=work.agent)
        return handoff._replace(lines=tuple(lines))

    @cached_property
    def _sessions(self) -> list[_Work]:
        """Newest first."""
        writer, found = self._writer, dict[str | None, _Work]()
        for transcript, talk in self._archive.glances():
            root, time = self._archive.root_of(talk.directory), talk.ended or transcript.time
            work = _Work(talk.agent, talk.session, root, time, [], transcript, talk.branch)
            found.setdefault(talk.session, work)
        query = tables.visible(writer).where(m.tier == "ephemera", m.kind.in_(_TELLING))
        stored = writer.read(query.where(tables.active(writer.now())).order_by(m.number))
        captures = defaultdict(list)
        for memory in sorted((*self._sleeping, *stored), key=lambda memory: memory.updated_at):
            if memory.kind in _TELLING:
                captures[memory.session].append(memory)
        for session, own in captures.items():
            agent = agent_of(own[0].created_by) or ""
            work = found.setdefault(session, _Work(agent, session, writer.root))
            work.captures, work.time = own, max(work.time, own[-1].updated_at)
        # Of two in one second, the one whose capture was written last is the later.
        order = {memory.session: n for n, memory in enumerate(stored)}
        return sorted(
            found.values(), key=lambda w: (w.time, order.get(w.session, -1)), reverse=True
        )

    def _named(self, prefix: str) -> _Work:
        by_id = {work.session: work for work in self._sessions if work.session}
        if not by_id:
            self._archive.require_open()
        return by_id[only_named(prefix, by_id)]

    def _in_hand(self) -> _Work:
        actor, root = self._writer.actor, self._writer.root
        own = (work for work in self._sessions if actor.session and work.session == actor.session)
        nothing = _Work(actor.name, actor.session, root)
        return next(own, None) or self._last_at_work(self._sessions) or nothing

    def _last_at_work(self, sessions: Iterable[_Work]) -> _Work | None:
        """Of this checkout's last day, the newest that did real work, on this task if any did."""
        here = [
            w for w in sessions if w.root == self._writer.root and (w.transcript or self._fits(w))
        ]
        latest = next((work for work in here if work.instructions or work.did_work()), None)
        if latest is None:
            return None
        recent = [work for work in here if work.time > latest.time - DAY]
        recent.sort(key=lambda work: not self._fits(work))
        return next((work for work in recent if work.did_work()), latest)

    def _fits(self, work: _Work) -> bool:
        """A session may start on the default branch, and its task's branch be made later."""
        if work.captures:
            return any(memory.task in (self._task, None) for memory in work.captures)
        repository = self._writer.checkout.repository
        usual = (repository.branch(), repository.default_branch()) if repository else ()
        return work.branch in ("", "HEAD", *usual)

    def _inherited(self, work: _Work, depth: int) -> list[Line]:
        """The lines of the work that this session took over, if it did."""
        opening = work.opening
        carries_on = opening is None or goes_on(opening.text)
        asked_at = (opening.time if opening else 0) or work.time
        for sent in self._delivery.ever_sent():
            memory = sent.memory
            was_there = asked_at - WEEK < memory.created_at <= asked_at
            is_for_it = recipient_of(memory) in (None, work.agent) and was_there
            is_own = work.session in (memory.session, memory.details.get("session"))
            is_free = sent.taken_by in (None, f"{work.agent} at launch")
            if (sent.taken_by == f"{work.agent} {work.session}") or (
                carries_on and is_for_it and is_free and not is_own
            ):
                return list(from_memory(self._writer, self._verifier, memory).lines)
        is_new = opening and opening.is_instruction and not takes_over(opening.text)
        if not depth or work not in self._sessions or is_new:
            return []
        before = self._last_at_work(self._sessions[self._sessions.index(work) + 1 :])
        if before is None:
            return []
        earlier = self._inherited(before, depth - 1)
        return self._account(before, earlier)

    def _account(self, work: _Work, earlier: Sequence[Line]) -> list[Line]:
        """What the session has to tell, with what still stands of the work that it took over."""
        return [
            *self._asked(work, earlier),
            *(self._plan(work) or [line for line in earlier if line.section == PLAN]),
            *self._failures(work, earlier),
            *(self._last_message(work) or filter(_is_last_message, earlier)),
        ]

    def _asked(self, work: _Work, earlier: Sequence[Line]) -> list[Line]:
        """The goal, and every instruction since: the earlier sessions' first."""
        lines = [line for line in earlier if line.section in (GOAL, INSTRUCTIONS)]
        has_goal, captured = any(line.section == GOAL for line in lines), work.captured("goal")
        for turn in work.instructions:
            text = self._archive.cleaned(turn.text, _INSTRUCTION_SIZE)
            if not (is_instruction(text) or turn.question):  # It was private, or purged.
                continue
            if has_goal:
                question = self._archive.cleaned(turn.question, KB)
                remark = question and f"in answer to: {question}"
                line = Line(INSTRUCTIONS, text, quoted=True, remark=remark)
                lines.append(line._replace(replaces=captured.id if captured else None))
            else:
                lines.append(_told(GOAL, text, captured))
                has_goal = True
        if not has_goal and (summary := work.captured("summary")):
            lines.append(Line.of(GOAL, summary))
        goal = [line for line in lines if line.section == GOAL]
        # One that was said again stands where it was said last, as it overrides those between.
        later = {(x.text, x.remark): x for x in reversed(lines) if x.section == INSTRUCTIONS}
        if goal:
            later.pop((goal[0].text, ""), None)
        return [*goal, *reversed(list(later.values())[:_MOST_INSTRUCTIONS])]

    def _plan(self, work: _Work) -> list[Line]:
        steps = list(work.talk.steps.values())
        if len(steps) > _MOST_STEPS:
            steps = [step for step in steps if step.status != "completed"][:_MOST_STEPS]
        texts = list(map(str, steps)) or [work.talk.proposal]
        return [self._quoted(PLAN, text) for text in texts if text.strip()]

    def _failures(self, work: _Work, earlier: Sequence[Line]) -> list[Line]:
        writer = self._writer
        captured = [
            memory
            for memory in (*open_failures(writer), *self._sleeping)
            if memory.details.get("open")
            and (
                memory.session == work.session
                if memory.session and (work.captures or work.transcript)
                else memory.task == self._task
            )
        ]
        lessons = open_lessons(writer, writer.settings)
        lines = [Line.of(FAILURES, memory) for memory in (*lessons, *captured)]
        known = {memory.details.get("command") for memory in (*lessons, *captured)}
        lines += [
            self._quoted(FAILURES, f"$ {event.command}\n{event.text}")
            for event in reversed(_still_failing(work.talk.commands))
            if redact(event.command) not in known
        ]
        run = [event.command for event in work.talk.commands]
        for line in earlier:
            command = line.text.partition("\n")[0].removeprefix("$ ")
            if line.section == FAILURES and not any(redoes(again, command) for again in run):
                lines.append(line)
        return lines[:_MOST_FAILURES]

    def _last_message(self, work: _Work) -> list[Line]:
        """The transcript's is the later: a turn that is cut off fires no hook."""
        captured = work.captured("message")
        if said := [turn.text for turn in work.talk.turns if turn.role == "agent"]:
            return [_told(NEXT_STEPS, self._archive.cleaned(said[-1], CAPTURED_SIZE), captured)]
        return [Line.of(NEXT_STEPS, captured)] if captured and not is_notice(captured.text) else []

    def _quoted(self, section: str, text: str) -> Line:
        return Line(section, self._archive.cleaned(text, CAPTURED_SIZE), quoted=True)


def _is_last_message(line: Line) -> bool:
    return line.section == NEXT_STEPS and line.text != _UNANSWERED


def _told(section: str, text: str, capture: Memory | None) -> Line:
    """By its id where a capture says just this, so that it is read again on delivery."""
    if capture and text_of(capture) == text:
        return Line.of(section, capture)
    return Line(section, text, quoted=True, replaces=capture.id if capture else None)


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


def _state_of_git(work: _Work, *, is_here: bool) -> list[Line]:
    """The branch and its new commits; what the agent edited, then what else has changed."""
    files, counts, lines = list(work.edited), dict[str, str](), []
    if os.path.isdir(work.root) and (repository := Repository.holding(work.root)):
        branch = repository.branch() or f"a detached HEAD, at {(repository.head() or '')[:7]}"
        where = "" if is_here else f", in {work.root}"
        moved = work.branch not in ("", "HEAD", branch)
        was = f"; the session was on {work.branch}" if moved else ""
        commits = _commits(repository, work.started) if work.started else []
        lead = "below: its commits since the session began" if commits else ""
        lines = [Line(BRANCH, redact(one_line(f"On {branch}{where}{was}")), remark=lead), *commits]
        with suppress(GitError):
            counts = _uncommitted(repository)
            files += [*counts, *(name for name in ask_changed(repository) if name[-1] != "/")]
    names = list(dict.fromkeys(files))
    for name in names[:_MOST_FILES]:
        remark = counts.get(name, "")
        remark = _size_of_new(work.root / name) if remark == "new" else remark
        lines.append(Line(FILES, redact(one_line(name)), remark=remark))
    more = len(names) - _MOST_FILES
    return lines + ([Line(FILES, f"and {plural(more, 'other file')}")] if more > 0 else [])


def _commits(repository: Repository, since: int) -> list[Line]:
    options = ("--no-show-signature", "--first-parent", "--format=%h %s", f"--max-age={since}")
    found = (ask_git(repository.root, "log", *options, "HEAD", "--") or "").split("\n")
    texts = [one_line(redact(commit), _LINE_WIDTH) for commit in found[:_MOST_COMMITS] if commit]
    more = len(found) - _MOST_COMMITS
    texts += [f"and {plural(more, 'earlier commit')}"] if more > 0 else []
    return [Line(BRANCH, text) for text in texts]


def _uncommitted(repository: Repository) -> dict[str, str]:
    """Each such file, with the lines added and removed."""
    counts = {}
    # Not `git diff`, which may rewrite the index.
    options = ("--numstat", "--no-renames", "--ignore-submodules", "HEAD", "--")
    for entry in git_entries(repository.root, "diff-index", *options) if repository.head() else ():
        added, removed, name = entry.split("\t", 2)
        state = "uncommitted" if os.path.lexists(repository.root / name) else "deleted"
        counts[name] = f"{state}, " + ("binary" if added == "-" else f"+{added} -{removed}")
    new = git_entries(repository.root, "ls-files", "--others", "--exclude-standard")
    return counts | dict.fromkeys(new, "new")


def _size_of_new(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= _COUNTED_SIZE:
            content = path.read_bytes()
            return "new" if b"\0" in content else f"new, +{len(content.splitlines())} -0"
    return "new"
