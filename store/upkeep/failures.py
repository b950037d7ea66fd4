"""Records failed commands and what fixed them, and turns those that recur into lessons."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.errors import KB, InvalidInput
from aimem.store.base.model import Link, Memory
from aimem.store.base.redaction import redact, redacted_excerpt
from aimem.store.base.text import head_and_tail, one_line, plural
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.scope import Scope
from aimem.store.memories.curate import Draft, add_to
from aimem.store.memories.events import load_chains
from aimem.store.memories.writer import Change, Writer
from aimem.store.upkeep.causes import find_cause, is_no_failure, job_of, only_looks, redoes
from aimem.store.upkeep.ephemera import derived_fields, evictions
from aimem.store.upkeep.standing import (
    FADED,
    awaiting_success,
    failures_with_cause,
    is_derived,
    lesson_id,
    lessons_by_signature,
    strength,
)

_STEPS_KEPT = 3
TOPIC = "lesson"
_SESSIONS_TO_LEARN = 2
_TIMES_TO_LEARN_IF_FIXED = 3
# With the words around them, these keep a lesson under 400 characters.
_COMMAND_WIDTH, _CAUSE_WIDTH, _FIX_WIDTH = 70, 140, 120
_SOURCES_LINKED = 5
_OUTPUT_READ = 32 * KB
_OUTPUT_KEPT = 4 * KB
_COMMAND_KEPT = 1 * KB


# A trail is what a session did after each open failure. It is only a hint, so it is cached.


def _space(scope: Scope) -> str:
    return f"trail:{scope.workspace}"


def _key(writer: Writer) -> str:
    return writer.actor.session or writer.actor.name


def _steps(writer: Writer, cache: Cache) -> dict[str, list[str]]:
    return cache.get(_space(writer), _key(writer)) or {}


def _extend_trail(
    writer: Writer, cache: Cache, waiting: Sequence[Memory], steps: Sequence[str]
) -> None:
    before = _steps(writer, cache)
    after = {
        failure.id: list(dict.fromkeys([*before.get(failure.id, ()), *steps]))[-_STEPS_KEPT:]
        for failure in waiting
    }
    if after != before:
        cache.put(_space(writer), _key(writer), after)


def _fixes_on_trail(
    writer: Writer, cache: Cache, fixed: Sequence[Memory], success: str
) -> dict[str, str]:
    """For each failure, oldest first, what was done between it and the success; may be empty."""
    steps, found = _steps(writer, cache), {}
    for failure, following in zip(fixed, [*fixed[1:], None], strict=True):
        done = steps.get(failure.id, [])
        if following:  # What came after the next failure belongs to that one.
            done = [step for step in done if step not in steps.get(following.id, ())]
            if following.details.get("signature") == failure.details.get("signature"):
                done = []  # It failed the same way again, so that was no fix.
        elif not done and _differs(success, str(failure.details.get("command"))):
            done = [f"running it as `{one_line(success, 100)}`"]
        found[failure.id] = ", ".join(done)
    return found


def _differs(success: str, failure: str) -> bool:
    """Whether the same job was run another way, as against a wider job that includes it."""
    return success != failure and len(job_of(success)[-1]) == len(job_of(failure)[-1])


def forget_abandoned_trails(scope: Scope, cache: Cache, waiting: Sequence[Memory]) -> None:
    ids = {failure.id for failure in waiting}
    trails = cache.get_many(_space(scope))
    if abandoned := [key for key, steps in trails.items() if ids.isdisjoint(steps)]:
        cache.drop(_space(scope), abandoned)


def has_faded(lesson: Memory) -> bool:
    """Whether age expired it. One that somebody expired has been updated since it faded."""
    return lesson.state == "expired" and lesson.details.get("faded") == lesson.updated_at


def known_lesson(scope: Scope, signature: str) -> Memory | None:
    """The lesson for a cause, unless somebody has put it away."""
    for lesson in lessons_by_signature(scope, [signature]):
        if lesson.state == "active" or has_faded(lesson):
            return lesson
    return None


def learn_lesson(writer: Writer, signature: str) -> bool:
    """Fold a cause's failures into its lesson and drop them. False if it has not earned one."""
    if not _changes(writer, signature):  # Most failures teach nothing, and need no lock.
        return False
    with writer.batch("learn", "upkeep") as batch:
        batch.record(_changes(writer, signature))
    return True


def _changes(scope: Scope, signature: str) -> list[Change]:
    seen = [failure for failure in failures_with_cause(scope, signature) if not failure.pinned]
    fresh = [failure for failure in seen if not failure.details.get("learned")]
    lesson, id = known_lesson(scope, signature), lesson_id(signature)
    if lesson is None and (not _is_earned(fresh) or load_chains(scope.db, scope.workspace, [id])):
        return []  # A chain with no lesson to show was expired or purged, and must stay so.
    changes = [_dropped(failure) for failure in fresh]
    if lesson is None:
        fields = {"tier": "fact", "kind": "lesson", "topics": [TOPIC], "anchors": []}
        changes.append(Change(scope.workspace, id, "learn", fields | _taught({}, seen, fresh)))
    elif is_derived(lesson) and seen:
        fields = _taught(lesson.details, seen, fresh)
        if fresh or fields["text"] != lesson.text:
            changes.append(Change.to(lesson, "recur", fields | {"state": "active"}))
    return changes


def _occasion(failure: Memory) -> str | None:
    return failure.id if failure.details.get("reported") else failure.session


def _is_earned(fresh: Sequence[Memory]) -> bool:
    return len(set(map(_occasion, fresh))) >= _SESSIONS_TO_LEARN or (
        len(fresh) >= _TIMES_TO_LEARN_IF_FIXED and "fix" in fresh[-1].details
    )


def _dropped(failure: Memory) -> Change:
    fields: dict[str, Any] = {"details": {**failure.details, "learned": True}}
    # Somebody who made a failure a fact wants it kept.
    dropped = {"state": "expired"} if failure.tier == "ephemera" else {}
    return Change.to(failure, "learn", fields | dropped)


def _taught(
    before: Mapping[str, Any], seen: Sequence[Memory], fresh: Sequence[Memory]
) -> dict[str, Any]:
    counted = {_occasion(failure) for failure in seen if failure.details.get("learned")}
    fixed = [failure for failure in seen if failure.details.get("fix")]
    example = (fixed or seen)[-1]
    # A fix belongs with the command that it fixed.
    told = before if before.get("fix") and not fixed else example.details
    details = {
        **{name: told.get(name) for name in ("command", "cause", "fix")},
        "count": before.get("count", 0) + len(fresh),
        "sessions": before.get("sessions", 0) + len(set(map(_occasion, fresh)) - counted),
    }
    sources = {failure.id: None for failure in [*seen[-_SOURCES_LINKED:], example]}
    links = [Link("derived-from", id) for id in sources]
    return derived_fields(_wording(details), details) | {"links": links}


def _wording(details: Mapping[str, Any]) -> str:
    command = one_line(str(details["command"]), _COMMAND_WIDTH)
    cause = one_line(str(details["cause"]), _CAUSE_WIDTH)
    often = f"{plural(details['count'], 'time')} in {plural(details['sessions'], 'session')}"
    text = f"`{command}` failed with “{cause}” ({often})."
    if details["fix"]:
        text += f" It next succeeded after: {one_line(str(details['fix']), _FIX_WIDTH)}"
    return text


def unlearned_signatures(scope: Scope) -> list[str]:
    """The causes that have failures which no lesson has counted, and may have something to add."""
    rows = scope.db.rows(queries.CAUSES, (scope.workspace,))
    return [signature for signature, count, all_learned in rows if count > 1 and not all_learned]


def fading_lessons(writer: Writer) -> list[Change]:
    """Expire the lessons that have faded, and bring back any that only a wrong clock aged."""
    changes = []
    for lesson in filter(is_derived, writer.memories(queries.LESSONS)):
        weak = strength(lesson, writer.now(), writer.settings) < FADED
        if weak and lesson.state == "active":
            details = {**lesson.details, "faded": lesson.updated_at}
            changes.append(Change.to(lesson, "fade", {"state": "expired", "details": details}))
        elif not weak and has_faded(lesson):
            details = {**lesson.details, "faded": None}
            changes.append(Change.to(lesson, "revive", {"state": "active", "details": details}))
    return changes


class Failure(NamedTuple):
    """A stored failure, which is already expired if a lesson took it in, and that lesson."""

    memory: Memory
    lesson: Memory | None


def lesson_for(
    scope: Scope, command: str, output: str, exit_code: int | None = None
) -> Memory | None:
    """What is already known of this failure. Writes nothing."""
    signature = (_failure(command, output, exit_code).details or {})["signature"]
    return known_lesson(scope, signature) if signature else None


def record_failure(
    writer: Writer, command: str, output: str, exit_code: int | None = None
) -> Failure | None:
    """Capture a failure that a hook saw. None if it is no failure, as grep's exit 1 is not."""
    if not command.strip() or is_no_failure(command, output, exit_code):
        return None
    draft = _failure(command, output, exit_code)
    with writer.batch("failure", "capture") as batch:
        repeats = _repeats_a_lesson(writer, draft)
        id = add_to(batch, draft)
        # An agent in a loop would add an event to the lesson each time; those are counted later.
        return _digest(writer, id, learn=not repeats)


def add_failure(
    writer: Writer,
    command: str,
    output: str,
    *,
    topics: Sequence[str] = (),
    task: str | None = None,
    expires_at: int | None = None,
) -> Failure:
    """Store a failure that somebody reports. Each report counts as a session of its own."""
    if not command.strip():
        raise InvalidInput('A failure needs its command, as in --failed "make test".')
    draft = _failure(command, output, None, reported=True)
    with writer.batch("add") as batch:
        writer.enforce_rate_limit()
        id = add_to(batch, draft._replace(topics=topics, task=task, expires_at=expires_at))
        return _digest(writer, id, learn=True)


def _failure(command: str, output: str, exit_code: int | None, **marks: bool) -> Draft:
    command = redacted_excerpt(command, _COMMAND_KEPT)
    output = redacted_excerpt(output, _OUTPUT_READ)
    cause = find_cause(command, output, exit_code)
    details = {
        "command": command,
        "exit_code": exit_code,
        "cause": cause.line,
        "signature": cause.signature,
        "open": True,
    }
    text = f"$ {command}\n{head_and_tail(output, _OUTPUT_KEPT)}"
    return Draft(text, tier="ephemera", kind="failure", details=details | marks, anchors=())


def _repeats_a_lesson(writer: Writer, draft: Draft) -> bool:
    signature = (draft.details or {})["signature"]
    return any(
        failure.details.get("learned")
        and failure.details.get("signature") == signature
        and failure.session == writer.actor.session
        for failure in awaiting_success(writer, writer.settings)
    )


def _digest(writer: Writer, id: str, *, learn: bool) -> Failure:
    signature = writer.find(id).details["signature"]
    if signature and learn:
        learn_lesson(writer, signature)
    if excess := evictions(writer, writer.settings):
        with writer.batch("evict", "upkeep") as batch:
            batch.record(excess)
    return Failure(writer.find(id), signature and known_lesson(writer, signature))


def record_success(writer: Writer, cache: Cache, command: str) -> None:
    """Close the failures of this command, or note it as a step that may be fixing another."""
    waiting = _waiting_here(writer)
    if not waiting:
        return
    command = redacted_excerpt(command, _COMMAND_KEPT)
    fixed = [f for f in waiting if redoes(command, str(f.details.get("command")))]
    if fixed:
        _close(writer, cache, fixed, command)
    if not only_looks(command):
        still_open = [failure for failure in waiting if failure not in fixed]
        _extend_trail(writer, cache, still_open, [f"`{one_line(command, 80)}`"])


def note_edits(writer: Writer, cache: Cache, files: Sequence[str]) -> None:
    """Note edits, by paths relative to the checkout, as steps that may be fixing a failure."""
    if waiting := _waiting_here(writer):
        steps = [f"editing {one_line(redact(file), 80)}" for file in files]
        _extend_trail(writer, cache, waiting, steps)


def _waiting_here(writer: Writer) -> list[Memory]:
    """A success on one branch says nothing of another session's failure on another."""
    waiting = [
        failure for failure in awaiting_success(writer, writer.settings) if not failure.pinned
    ]
    if not waiting or writer.writes_are_held():
        return []
    task, session = writer.current_task(), writer.actor.session
    return [f for f in waiting if f.task == task or (session and f.session == session)]


def _close(writer: Writer, cache: Cache, fixed: list[Memory], command: str) -> None:
    fixes = _fixes_on_trail(writer, cache, fixed, command)
    with writer.batch("success", "upkeep") as batch:
        changes = []
        for failure in writer.memories_with("id", fixes):  # As they stand, now under the lock.
            details = {**failure.details, "open": False, "fix": fixes[failure.id]}
            spent = {"state": "expired"} if failure.tier == "ephemera" else {}
            changes.append(Change.to(failure, "fix", {"details": details} | spent))
        batch.record(changes)
        for signature in {failure.details.get("signature") for failure in fixed}:
            if signature:
                learn_lesson(writer, signature)
