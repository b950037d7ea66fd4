"""How memories, tasks and failures stand as time passes. A brief imports this: keep it light."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from aimem.store.base.git import Repository, ask_git
from aimem.store.base.model import PREFIX, Memory, derived_id, text_key
from aimem.store.base.settings import Settings
from aimem.store.base.text import HOUR
from aimem.store.db import queries
from aimem.store.db.connection import Cache
from aimem.store.db.queries import COLUMNS, IS_ACTIVE
from aimem.store.db.scope import Scope, to_memory

FADED = 0.1  # A lesson weaker than this expires.
_START_WITHOUT_FIX = 0.5  # A lesson that knows no way out is worth less, and fades sooner.
_LEAST_IF_WRITTEN = 0.5  # Age lowers the rank of what somebody wrote, but only so far.
_PRECISION = HOUR  # So that serving the same brief again writes nothing.
_NEVER = 2**40
_KEY_LENGTH = 8


def renewed_at(memory: Memory) -> int:
    """When its ageing starts. A recurrence rewords a lesson, so it counts as an update."""
    return max(memory.updated_at, memory.confirmed_at or 0)


def is_derived(memory: Memory) -> bool:
    """Whether upkeep wrote this, and nobody has made it theirs by rewording or pinning it."""
    return (
        memory.kind in ("lesson", "summary")
        and not memory.pinned
        and memory.tier == ("fact" if memory.kind == "lesson" else "ephemera")
        and memory.details.get("wording") == text_key(memory.text)
    )


def strength(memory: Memory, now: int, settings: Settings) -> float:
    """From 1 down to 0. Pins and decisions stay at 1, and only derived memories go below 0.5."""
    if memory.pinned or memory.tier == "decision":
        return 1.0
    windows = max(now - renewed_at(memory), 0) // settings.decay_window
    left = settings.decay_factor**windows
    if not is_derived(memory):
        return _LEAST_IF_WRITTEN + (1 - _LEAST_IF_WRITTEN) * left
    lacks_fix = memory.kind == "lesson" and not memory.details.get("fix")
    return left * (_START_WITHOUT_FIX if lacks_fix else 1.0)


# What the prune queue and the brief both ask of a pair of memories.


def folder_of(memory: Memory) -> tuple[str, ...]:
    """The folder that a statement applies to; `a/.cursor/rules/x.mdc` applies to `a`."""
    path = PurePosixPath(memory.source.path if memory.source else "")
    if path.is_absolute():
        return ()
    parts = path.parent.parts
    hidden = next((n for n, part in enumerate(parts) if part.startswith((".", "~"))), len(parts))
    return parts[:hidden]


def apply_together(one: Memory, other: Memory) -> bool:
    """A subfolder's file, or a workspace, may well overrule what is said more widely."""
    if one.source and other.source and one.source.path == other.source.path:
        return one.context == other.context  # In two contexts, they are about two things.
    return folder_of(one) == folder_of(other) and one.is_global == other.is_global


def proposal_key(kind: str, *memories: Memory) -> str:
    return derived_id(kind, *sorted(m.id for m in memories)).removeprefix(PREFIX)[:_KEY_LENGTH]


def dismissed_keys(scope: Scope) -> set[str]:
    return set(scope.db.column(queries.DISMISSED_KEYS, (scope.workspace,)))


# When each memory was last given to an agent. Best effort: it never makes a read fail or wait.


def _space(scope: Scope) -> str:
    return f"served:{scope.workspace}"


def last_served(scope: Scope, cache: Cache, ids: Iterable[str] | None = None) -> dict[str, int]:
    """The time, to the hour, for those of the ids that were ever served; with no ids, for all."""
    return cache.get_many(_space(scope), ids)


def record_served(scope: Scope, cache: Cache, ids: Iterable[str]) -> None:
    now, served = scope.now(), list(ids)
    known = last_served(scope, cache, served)
    due = {id: now for id in served if abs(now - known.get(id, 0)) >= _PRECISION}
    cache.put_many(_space(scope), due)


def forget_usage(scope: Scope, cache: Cache, ids: Iterable[str]) -> None:
    cache.drop(_space(scope), ids)


def last_active(scope: Scope, task: str) -> int:
    """When anybody last wrote to the task, started it or came back to it."""
    latest: int = scope.db.value(queries.TASK_LAST_ACTIVE, (scope.workspace, task))
    return latest


def idle_ephemera(scope: Scope, settings: Settings, task: str) -> list[tuple[Memory, int | None]]:
    """The task's ephemera that hibernate or should, each with the seconds it has left to live.

    Upkeep may not run for days, so a task is taken to have fallen asleep when it became idle, not
    when upkeep noticed: what was alive at that moment has lost none of its time.
    """
    idle_from = last_active(scope, task) + settings.hibernate_after
    alive_at = idle_from if idle_from <= scope.now() else _NEVER
    found = scope.memories(queries.IDLE_EPHEMERA, (task, alive_at))
    return [(memory, _time_left(settings, memory, idle_from)) for memory in found]


def _time_left(settings: Settings, memory: Memory, idle_from: int) -> int | None:
    if memory.expires_at is None:
        return None
    stopped = memory.details.get("asleep_from") if memory.state == "hibernated" else idle_from
    if not isinstance(stopped, int):
        return settings.ephemera_ttl
    return max(memory.expires_at - max(stopped, memory.created_at), 0)


def waking_ephemera(scope: Scope, settings: Settings, task: str | None) -> list[Memory]:
    """The current task's ephemera that the next upkeep will wake, as they will then be.

    With these a read can serve a resumed task whole, and still write nothing.
    """
    return [
        replace(memory, state="active", expires_at=None if left is None else scope.now() + left)
        for memory, left in (idle_ephemera(scope, settings, task) if task else ())
        if memory.state != "active"
    ]


def unmerged(scope: Scope, cache: Cache, tasks: Iterable[str]) -> set[str]:
    """Those of the tasks whose decisions do not yet belong to the whole workspace."""
    repository, names = scope.checkout.repository, set(tasks)
    if not repository or not names:
        return set()
    default = repository.default_branch()
    trunk = default and repository.tip(default)
    outcomes = scope.memories(queries.OUTCOMES)
    unfinished = names - {outcome.task for outcome in outcomes} - {default}
    tips = {name: tip for name in unfinished if (tip := repository.tip(name))}
    if not tips or not trunk:
        return set(tips)
    space = f"merged:{scope.checkout.number}"
    known = cache.get_many(space, tips)
    if outdated := [name for name, tip in tips.items() if known.get(name, ())[:2] != [tip, trunk]]:
        merged = _merged(repository, trunk, outdated)
        learned = {name: [tips[name], trunk, name in merged] for name in outdated}
        cache.put_many(space, learned)
        known |= learned
    return {name for name in tips if not known[name][2]}


def _merged(repository: Repository, trunk: str, names: list[str]) -> set[str]:
    args = ("for-each-ref", f"--merged={trunk}", "--format=%(refname:lstrip=2)", "refs/heads")
    contained = set((ask_git(repository.root, *args) or "").splitlines())
    return {name for name in names if name in contained and not _is_untouched(repository, name)}


def _is_untouched(repository: Repository, branch: str) -> bool:
    """A branch with no commit yet lies within the default one too, but nothing was merged."""
    moves = ask_git(repository.root, "reflog", "show", "--format=%gs", f"refs/heads/{branch}", "--")
    return bool(moves) and all(move.startswith("branch:") for move in str(moves).splitlines())


# Finds stored failures, and the lessons drawn from them. A failure is one failed run: ephemera of
# kind `failure`, whose text is `$ command` and then the output. Its details hold `command`,
# `exit_code` and `cause`; `signature`, unless it is ordinary work; `open`, until the command next
# succeeds; `fix`, from then on; and `learned`, once a lesson has counted it.


def _select(scope: Scope, index: str, condition: str, *params: object) -> list[Memory]:
    """Oldest first."""
    sql = (
        f"SELECT {COLUMNS} FROM memory AS m INDEXED BY {index} "
        f"WHERE m.workspace = ? AND {condition} ORDER BY m.created_at, m.number"
    )
    return [to_memory(row, scope.clock()) for row in scope.db.rows(sql, (scope.workspace, *params))]


def open_failures(scope: Scope) -> list[Memory]:
    """The latest active failure of each command that has not succeeded since, newest first."""
    active = _select(
        scope, "memory_open_failure", f"{queries.OPEN_FAILURE} AND {IS_ACTIVE}", scope.now()
    )
    latest: dict[tuple[str | None, str], Memory] = {}
    for failure in reversed(active):
        latest.setdefault((failure.task, str(failure.details.get("command"))), failure)
    return list(latest.values())


def awaiting_success(scope: Scope, settings: Settings) -> list[Memory]:
    """Open failures that are active or recent. One that a lesson took in still awaits its fix."""
    now = scope.now()
    return _select(
        scope, "memory_open_failure", queries.AWAITING_SUCCESS, now, now - settings.ephemera_ttl
    )


def open_lessons(scope: Scope, settings: Settings) -> list[Memory]:
    """The lessons whose failure has just happened again and is not yet fixed, for a handoff."""
    task = scope.current_task()
    failures = awaiting_success(scope, settings)
    return lessons_on(scope, [f for f in failures if f.details.get("learned") and f.task == task])


def lessons_on(scope: Scope, failures: Iterable[Memory]) -> list[Memory]:
    """The active lessons on the causes of these failures."""
    lessons = lessons_by_signature(scope, {str(f.details.get("signature")) for f in failures})
    return [lesson for lesson in lessons if lesson.state == "active"]


def failures_with_cause(scope: Scope, signature: str) -> list[Memory]:
    """Every failure with one cause that is still stored, expired or not, oldest first."""
    return _select(scope, "memory_signature", queries.WITH_CAUSE, signature)


def lesson_id(signature: str) -> str:
    """Two devices that learn one lesson give it one id, so a sync leaves one memory."""
    return derived_id("lesson", signature)


def lessons_by_signature(scope: Scope, signatures: Iterable[str]) -> list[Memory]:
    return scope.memories_with("id", map(lesson_id, signatures))
