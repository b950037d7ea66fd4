"""Records failed commands, what was done next, and their later success."""

from collections.abc import Sequence
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.limits import KB
from aimem.store.base.model import Memory
from aimem.store.base.redaction import redact, redacted_excerpt
from aimem.store.base.text import head_and_tail, one_line
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.memories import permissions
from aimem.store.memories.adding import Draft, add_to
from aimem.store.memories.lookup import find_memory
from aimem.store.upkeep import bounds, causes, episodes, lessons, shell, trail

_OUTPUT_READ = 32 * KB
_OUTPUT_KEPT = 4 * KB
_COMMAND_KEPT = 1 * KB


class Failure(NamedTuple):
    """A stored failure, which is already expired if a lesson took it in, and that lesson."""

    memory: Memory
    lesson: Memory | None


def lesson_for(
    ctx: Context, command: str, output: str, exit_code: int | None = None
) -> Memory | None:
    """What is already known of this failure. Writes nothing."""
    command, output = (
        redacted_excerpt(command, _COMMAND_KEPT),
        redacted_excerpt(output, _OUTPUT_READ),
    )
    signature = causes.find_cause(command, output, exit_code).signature
    return lessons.known_lesson(ctx, signature) if signature else None


def record_failure(
    ctx: Context, command: str, output: str, exit_code: int | None = None
) -> Failure | None:
    """Capture a failure that a hook saw. None if it is no failure, as grep's exit 1 is not."""
    if not command.strip() or causes.is_no_failure(command, output, exit_code):
        return None
    draft = _episode(command, output, exit_code)
    with open_batch(ctx, "failure", "capture") as batch:
        repeats = _repeats_a_lesson(ctx, draft)
        id = add_to(batch, draft)
        # An agent in a loop would add an event to the lesson each time; those are counted later.
        return _digest(ctx, id, learn=not repeats)


def add_failure(
    ctx: Context,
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
    draft = _episode(command, output, None, reported=True)
    with open_batch(ctx, "add") as batch:
        permissions.enforce_rate_limit(ctx)
        id = add_to(batch, draft._replace(topics=topics, task=task, expires_at=expires_at))
        return _digest(ctx, id, learn=True)


def _episode(command: str, output: str, exit_code: int | None, **marks: bool) -> Draft:
    command, output = (
        redacted_excerpt(command, _COMMAND_KEPT),
        redacted_excerpt(output, _OUTPUT_READ),
    )
    cause = causes.find_cause(command, output, exit_code)
    details = {
        "command": command,
        "exit_code": exit_code,
        "cause": cause.line,
        "signature": cause.signature,
        "open": True,
    }
    text = f"$ {command}\n{head_and_tail(output, _OUTPUT_KEPT)}"
    return Draft(text, tier="ephemera", kind="failure", details=details | marks, anchors=())


def _repeats_a_lesson(ctx: Context, draft: Draft) -> bool:
    signature = (draft.details or {})["signature"]
    return any(
        episode.details.get("learned")
        and episode.details.get("signature") == signature
        and episode.session == ctx.actor.session
        for episode in episodes.awaiting_success(ctx)
    )


def _digest(ctx: Context, id: str, *, learn: bool) -> Failure:
    signature = find_memory(ctx, id).details["signature"]
    if signature and learn:
        lessons.learn(ctx, signature)
    if excess := bounds.evictions(ctx):
        with open_batch(ctx, "evict", "upkeep") as batch:
            batch.record(excess)
    return Failure(find_memory(ctx, id), signature and lessons.known_lesson(ctx, signature))


def record_success(ctx: Context, command: str) -> None:
    """Close the failures of this command, or note it as a step that may be fixing another."""
    waiting = _waiting_here(ctx)
    if not waiting:
        return
    command = redacted_excerpt(command, _COMMAND_KEPT)
    fixed = [e for e in waiting if shell.redoes(command, str(e.details.get("command")))]
    if fixed:
        _close(ctx, fixed, command)
    if not shell.only_looks(command):
        trail.extend(ctx, [e for e in waiting if e not in fixed], [f"`{one_line(command, 80)}`"])


def record_edits(ctx: Context, files: Sequence[str]) -> None:
    """Note edits, by paths relative to the checkout, as steps that may be fixing a failure."""
    if waiting := _waiting_here(ctx):
        trail.extend(ctx, waiting, [f"editing {one_line(redact(file), 80)}" for file in files])


def _waiting_here(ctx: Context) -> list[Memory]:
    """A success on one branch says nothing of another session's failure on another."""
    waiting = [episode for episode in episodes.awaiting_success(ctx) if not episode.pinned]
    if not waiting or permissions.writes_are_held(ctx):
        return []
    task, session = ctx.current_task(), ctx.actor.session
    return [e for e in waiting if e.task == task or (session and e.session == session)]


def _close(ctx: Context, fixed: list[Memory], command: str) -> None:
    fixes = trail.fixes(ctx, fixed, command)
    with open_batch(ctx, "success", "upkeep") as batch:
        changes = []
        for episode in ctx.memories_with("id", fixes):  # As they stand, now under the lock.
            details = {**episode.details, "open": False, "fix": fixes[episode.id]}
            spent = {"state": "expired"} if episode.tier == "ephemera" else {}
            changes.append(Change.to(episode, "fix", {"details": details} | spent))
        batch.record(changes)
        for signature in {episode.details.get("signature") for episode in fixed}:
            if signature:
                lessons.learn(ctx, signature)
