"""`aimem sources`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from aimem.headless.call import Call, note, say_json
from aimem.headless.command import argument, command
from aimem.store.sources.api import Load, SourceFile


@command(
    argument("--suggest", action="store_true", help="offer facts read from the manifests"),
    example="aimem sources",
)
def sources(call: Call) -> None:
    """List the files that are mirrored, and what each costs each agent.

    Costs are for a session that starts in this folder. A file that cannot be read, or that runs
    past an agent's loading limit, is named with its line and the cause.
    """
    if call.args.suggest:
        _suggest(call)
        return
    files = call.store.sources.files()
    if call.wants_json:
        say_json([_as_json(file) for file in files])
        return
    rows = [(f.path, f"{f.statements:,}", f"{f.tokens:,}", _loaders(f)) for f in files if f.tokens]
    call.print_table(("Source", "Statements", "Tokens", "Loaded at start by"), rows)
    if not files:
        note("No agent's notes were found. `aimem sources --suggest` offers some first facts.")
    elif totals := _totals(files):
        note(f"Tokens in every session: {totals}.")
    for file in files:
        for problem in file.problems:
            note(str(problem))


def _as_json(file: SourceFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "statements": file.statements,
        "tokens": file.tokens,
        "global": file.is_global,
        "read_only": file.read_only,
        "loads": [load._asdict() for load in file.loads],
        "problems": [{"line": problem.line, "cause": problem.cause} for problem in file.problems],
    }


def _loaders(file: SourceFile) -> str:
    def described(load: Load) -> str:
        return f"{load.agent} (cut at line {load.cut_at})" if load.cut_at else load.agent

    return ", ".join(map(described, file.loads))


def _totals(files: Sequence[SourceFile]) -> str:
    tokens: Counter[str] = Counter()
    for file in files:
        tokens.update({load.agent: load.tokens for load in file.loads})
    return ", ".join(f"{agent} {count:,}" for agent, count in tokens.most_common())


def _suggest(call: Call) -> None:
    offered = call.store.sources.suggestions()
    for suggestion in offered:
        note(f"{suggestion.text} ({', '.join(suggestion.anchors)})")
    if not offered:
        note("The manifests say nothing that the store does not hold.")
    agreed = offered and call.agrees("Add these facts?")
    call.print_memories(call.store.sources.accept(offered) if agreed else [])
