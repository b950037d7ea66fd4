"""The source files of a checkout: what each holds, what it costs, and what is wrong with it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aimem.store.base.encoding import split_lines
from aimem.store.base.limits import count_tokens
from aimem.store.context import Context
from aimem.store.sources.loading import loads_here
from aimem.store.sources.look import Problem
from aimem.store.sources.mirror import Mirror
from aimem.store.sources.scan import WHOLE, File


class Load(NamedTuple):
    """What a file costs one agent, in every session that starts in the caller's folder."""

    agent: str
    tokens: int
    cut_at: int | None = None  # The first line past the agent's limit.
    unloaded: int = 0  # Statements that reach past it.


class SourceFile(NamedTuple):
    """A file of notes. One that could not be read has only its problems."""

    path: str
    statements: int = 0
    tokens: int = 0
    is_global: bool = False
    read_only: bool = False
    loads: tuple[Load, ...] = ()
    problems: tuple[Problem, ...] = ()


def source_files(ctx: Context) -> list[SourceFile]:
    scan = ctx.keep(Mirror).scan(ctx)
    problems: dict[str, list[Problem]] = defaultdict(list)
    for problem in (*scan.problems, *_flaws(ctx)):
        problems[problem.path].append(problem)
    last_lines: dict[str, list[int]] = defaultdict(list)
    sql = "SELECT path, end_line FROM statement WHERE checkout = ?"
    for path, end_line in ctx.db.rows(sql, (ctx.checkout.number,)):
        last_lines[path].append(end_line)
    loads = loads_here(ctx)
    files = [
        _described(file, last_lines[name], loads, problems.pop(name, []))
        for name, file in scan.files.items()
    ]
    files += [SourceFile(path, problems=tuple(listed)) for path, listed in problems.items()]
    return sorted(files, key=lambda file: (file.is_global, file.path.count("/"), file.path))


def _flaws(ctx: Context) -> Iterator[Problem]:
    sql = "SELECT path, flaws FROM source_file WHERE checkout = ?"
    for path, flaws in ctx.db.rows(sql, (ctx.checkout.number,)):
        yield from (Problem(path, *flaw) for flaw in json.loads(flaws))


def _described(
    file: File,
    last_lines: Sequence[int],
    loads: Mapping[str, Mapping[str, int]],
    problems: list[Problem],
) -> SourceFile:
    tokens, costs = count_tokens(file.text), []
    for agent, loaded in loads.items():
        if (last := loaded.get(file.name)) == WHOLE:
            costs.append(Load(agent, tokens))
        elif last is not None:
            head = "".join(split_lines(file.text, keep_ends=True)[:last])
            costs.append(
                Load(agent, count_tokens(head), last + 1, sum(n > last for n in last_lines))
            )
            cause = f"From here on it is past {agent}'s limit, and is not loaded. Shorten the file."
            problems.append(Problem(file.name, last + 1, cause))
    problems.sort(key=lambda problem: problem.line or 0)
    traits = (file.place.is_global, file.place.read_only)
    return SourceFile(file.name, len(last_lines), tokens, *traits, tuple(costs), tuple(problems))
