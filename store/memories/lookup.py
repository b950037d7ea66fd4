"""Finds a memory by its id, or by any prefix that only it has."""

from collections.abc import Iterable

from aimem.store.base.errors import UnknownMemory
from aimem.store.base.ids import PREFIX
from aimem.store.base.model import Memory
from aimem.store.context import Context

_CANDIDATES_NAMED = 4


def find_memory(ctx: Context, id: str) -> Memory:
    return find_memories(ctx, [id])[0]


def find_memories(ctx: Context, ids: Iterable[str]) -> list[Memory]:
    """The memories in the order named, each once."""
    names = [_spelled_out(id) for id in ids]
    exact = {memory.id: memory for memory in ctx.memories_with("id", names)}
    found = [exact.get(name) or _by_prefix(ctx, name) for name in names]
    return list({memory.id: memory for memory in found}.values())


def _spelled_out(id: str) -> str:
    body = id.strip().strip("[]").lower().removeprefix(PREFIX)
    if not (body.isascii() and body.isalnum()):
        raise UnknownMemory(f"{id[:60]!r} is not a memory's id. `aimem query` lists the ids.")
    return PREFIX + body


def _by_prefix(ctx: Context, prefix: str) -> Memory:
    ids = ctx.db.rows(
        "SELECT m.id FROM memory AS m INDEXED BY memory_id_workspace_checkout "
        f"WHERE m.id >= ? AND m.id < ? AND {ctx.visible} LIMIT ?",
        (prefix, prefix + "~", _CANDIDATES_NAMED + 1),
    )
    if len(ids) > 1:
        named = ", ".join(id for (id,) in ids[:_CANDIDATES_NAMED])
        more = " and more" if len(ids) > _CANDIDATES_NAMED else ""
        raise UnknownMemory(f"{prefix} is ambiguous: it begins {named}{more}. Give more of the id.")
    for memory in ctx.memories_with("id", [id for (id,) in ids]):
        return memory
    raise UnknownMemory(
        f"No memory in this workspace has the id {prefix[:60]}. `aimem query --all` lists the ids."
    )
