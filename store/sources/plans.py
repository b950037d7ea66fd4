"""Write-back: a change to source files is planned, shown as a diff, and then applied."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.fields import clean_text
from aimem.store.memories.curation import edited_fields, expiry_fields
from aimem.store.memories.lookup import find_memories, find_memory
from aimem.store.memories.permissions import permitted_change, require_user
from aimem.store.sources import mirror
from aimem.store.sources.draft import FileDraft, NeedsEditor, source_of
from aimem.store.sources.journal import WRITING, change_files
from aimem.store.sources.patches import Patch
from aimem.store.sources.wordings import register_statement
from aimem.store.verify.anchoring import reanchor
from aimem.store.verify.verdicts import checked

__all__ = [
    "NeedsEditor",
    "Plan",
    "Replacement",
    "apply_plan",
    "plan_edit",
    "plan_removal",
    "plan_replacements",
]


class Replacement(NamedTuple):
    """Write `new` for `old` on one line of a memory's source file."""

    memory: Memory
    line: int
    old: str
    new: str
    column: int  # Where `old` begins.


class FilePlan(NamedTuple):
    path: str
    diff: str
    patch: Patch
    ids: Sequence[str]
    new_keys: Mapping[str, str]  # By which the reworded statements keep their ids.


class Plan(NamedTuple):
    """A change that has not been made yet. Front ends show `diff` and `paths`."""

    label: str
    memories: tuple[Memory, ...]
    files: tuple[FilePlan, ...] = ()
    changes: tuple[Change, ...] = ()  # Events that are recorded in the same batch.

    @property
    def diff(self) -> str:
        return "".join(file.diff for file in self.files)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.files)


def plan_edit(ctx: Context, id: str, text: str | None, **others: Any) -> Plan:
    """Reword a statement in its file. A memory that has no file is edited all the same."""
    require_user(ctx, WRITING)
    memory = find_memory(ctx, id)
    fields, drafts = edited_fields(ctx, memory, **others), []
    if text is not None and (text := clean_text(text)) != memory.text:
        if memory.source:
            drafts = [FileDraft(ctx, memory.source.path)]
            drafts[0].reword(memory, text)
        else:
            fields["text"] = text
        if memory.anchors is not None:
            fields["anchors"] = reanchor(ctx, memory, text)
    changes = permitted_change(ctx, memory, "edit", fields)
    return Plan("edit", (memory,), _planned(drafts), tuple(changes))


def plan_removal(ctx: Context, ids: Iterable[str], reason: str | None = None) -> Plan:
    """Expire memories, and remove those that are mirrored from their files."""
    require_user(ctx, WRITING)
    memories = find_memories(ctx, ids)
    by_file = defaultdict(list)
    changes = []
    for memory in memories:
        changes += permitted_change(ctx, memory, "expire", expiry_fields(memory, None, reason))
        if memory.source:
            by_file[memory.source.path].append(memory)
    drafts = [FileDraft(ctx, path) for path in by_file]
    for draft in drafts:
        draft.remove(by_file[draft.name])
    return Plan("expire", tuple(memories), _planned(drafts), tuple(changes))


def plan_replacements(
    ctx: Context, replacements: Iterable[Replacement], label: str = "fix"
) -> Plan:
    drafts: dict[str, FileDraft] = {}
    memories = {}
    for memory, line, old, new, column in replacements:
        path = source_of(memory).path
        if path not in drafts:
            drafts[path] = FileDraft(ctx, path)
        drafts[path].replace(memory, line, old, new, column)
        memories[memory.id] = memory
    return Plan(label, tuple(memories.values()), _planned(drafts.values()))


def _planned(drafts: Iterable[FileDraft]) -> tuple[FilePlan, ...]:
    return tuple(
        FilePlan(draft.name, draft.diff(), patch, draft.ids, draft.new_keys())
        for draft in drafts
        if (patch := draft.patch()).before != patch.after
    )


def apply_plan(ctx: Context, plan: Plan) -> list[Memory]:
    """Make the whole change as one batch, or none of it. Gives the memories as they then are."""
    ids = list(dict.fromkeys([*(m.id for m in plan.memories), *(c.id for c in plan.changes)]))
    try:
        with open_batch(ctx, plan.label) as batch:
            batch.record(plan.changes)
            found = {memory.id: memory for memory in ctx.memories_with("id", ids)}
            for file in plan.files:
                for id in file.new_keys.keys() & found.keys():
                    register_statement(
                        ctx.db, found[id].workspace, file.path, file.new_keys[id], id
                    )
            if plan.files:
                change_files(batch, {file.patch: file.ids for file in plan.files})
    finally:
        mirror.refresh(ctx)  # After a failed commit, this is also what puts the files back.
    present = {memory.id: memory for memory in checked(ctx, ctx.memories_with("id", ids))}
    return [present.get(id) or found[id] for id in ids if id in found]
