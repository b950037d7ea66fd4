"""Which tasks are branches that are neither finished nor merged. A brief imports this."""

from collections.abc import Iterable

from aimem.store.base.git import Repository, ask_git
from aimem.store.context import Context


def unmerged(ctx: Context, tasks: Iterable[str]) -> set[str]:
    """Those of the tasks whose decisions do not yet belong to the whole workspace."""
    repository, names = ctx.checkout.repository, set(tasks)
    if not repository or not names:
        return set()
    default = repository.default_branch()
    trunk = default and repository.tip(default)
    outcomes = ctx.memories("m.kind != 'note' AND m.kind = 'outcome' AND m.state != 'held'")
    unfinished = names - {outcome.task for outcome in outcomes} - {default}
    tips = {name: tip for name in unfinished if (tip := repository.tip(name))}
    if not tips or not trunk:
        return set(tips)
    space = f"merged:{ctx.checkout.number}"
    known = ctx.cache.get_many(space, tips)
    if outdated := [name for name, tip in tips.items() if known.get(name, ())[:2] != [tip, trunk]]:
        merged = _merged(repository, trunk, outdated)
        learned = {name: [tips[name], trunk, name in merged] for name in outdated}
        ctx.cache.put_many(space, learned)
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
