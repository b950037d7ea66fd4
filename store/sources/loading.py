"""Which statements an agent loads by itself when it starts."""

from collections.abc import Mapping

from aimem.store.base.model import Memory
from aimem.store.context import Context
from aimem.store.sources.mirror import Mirror


def loads_here(ctx: Context) -> Mapping[str, Mapping[str, int]]:
    """For each agent that starts in the caller's folder, the last line it loads of each file."""
    loads = ctx.keep(Mirror).watch.loads
    parts = ctx.directory.relative_to(ctx.root).parts
    folders = ("/".join(parts[:length]) for length in range(len(parts), -1, -1))
    return next((loads[folder] for folder in folders if folder in loads), {})


def loaded_lines(ctx: Context, agent: str) -> Mapping[str, int]:
    """The last line that the agent loads of each file. `claude-code` counts as `claude`."""
    return loads_here(ctx).get(agent.casefold().partition("-")[0], {})


def loaded_by(ctx: Context, agent: str) -> list[Memory]:
    """The statements, in any state, that the agent loads by itself; in the order of its files."""
    return [
        memory
        for path, last in loaded_lines(ctx, agent).items()
        for memory in ctx.memories(
            "m.source_path IS NOT NULL AND m.source_path = ? AND m.source_end_line <= ?",
            (path, last),
            "ORDER BY m.source_line",
        )
    ]
