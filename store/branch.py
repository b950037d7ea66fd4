"""Review in a pull request: what a branch made stale, and confirmations that a team shares."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.files import read_source
from aimem.store.base.git import Checkout, ask_git
from aimem.store.base.model import AUDIT, Finding, Memory
from aimem.store.base.text import decode, diff_of, split_lines
from aimem.store.documents.wording import Edit
from aimem.store.memories.writer import Writer
from aimem.store.sources.plans import FilePlan, Plan
from aimem.store.sources.write import WRITING, Patch
from aimem.store.verify.cache import Verdict
from aimem.store.verify.commits import BreakingChange, History
from aimem.store.verify.discovery import Discovery
from aimem.store.verify.engine import Judging
from aimem.store.verify.resolver import RepoState, is_commit_id
from aimem.store.verify.shared import NAME, Confirmation, read_shared, with_confirmations
from aimem.store.verify.trees import Tree, is_inside
from aimem.store.verify.verdicts import Verifier

_ATTRIBUTES = ".gitattributes"


class Branch(NamedTuple):
    base: str
    parents: dict[str, list[str]]  # Of each commit since, newest first.


def merge_base(checkout: Checkout, ref: str) -> str:
    root, repository = checkout.root, checkout.repository
    if not (repository and checkout.head):
        raise InvalidInput("--since needs git's history, and there is no commit here.")
    fetch = "fetch all history: `git fetch --unshallow`, or `fetch-depth: 0` in GitHub Actions"
    named = "\0" not in ref and ask_git(
        root, "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}"
    )
    if not named or not is_commit_id(named):
        advice = f"This is a shallow clone, so {fetch}"
        advice = advice if repository.shallow else "Name one such as origin/main, or fetch it"
        raise InvalidInput(f"{ref[:80]!r} is no branch, tag or commit here. {advice}.")
    if not (base := ask_git(root, "merge-base", named, "HEAD")):
        advice = f" This is a shallow clone, so {fetch}." * repository.shallow
        raise InvalidInput(f"{ref[:80]!r} has no commit in common with HEAD.{advice}")
    return base


def branch_since(checkout: Checkout, ref: str) -> Branch:
    base = merge_base(checkout, ref)
    listing = ask_git(checkout.root, "rev-list", "--parents", "--topo-order", f"{base}..HEAD", "--")
    rows = map(str.split, (listing or "").splitlines())
    return Branch(base, {commit: parents for commit, *parents in rows if parents})


class _BranchHistory(History):
    """Looks inside merges, which would else be blamed for what either side did."""

    def __init__(self, history: History, branch: Branch) -> None:
        vars(self).update(vars(history))
        self._branch = branch

    def breaking_change(
        self, since: str, now: Tree, holds: Callable[[Tree], object]
    ) -> BreakingChange | None:
        base, parents = self._branch
        held = holds(self.tree(base))
        # What held at the base was ended by the branch, even if it had come and gone before.
        found = super().breaking_change(
            base if held and since not in parents else since, now, holds
        )
        if not found or len(parents.get(found.commit or "", ())) < 2:
            return found
        for commit, (parent, *others) in parents.items():
            if not others and not holds(self._glance(commit)) and holds(self._glance(parent)):
                return BreakingChange(self._glance(parent), self._glance(commit), commit)
        return found if held else found._replace(commit=base)


def made_stale(verifier: Verifier, branch: Branch, flagged: Sequence[Memory]) -> list[Memory]:
    """The checked memories with only those findings that the branch, or the working tree, made."""
    flagged = [memory for memory in flagged if memory.check.problems]
    if not flagged:
        return []
    with verifier.reader.state() as repo, Discovery(verifier, repo) as discovery:
        history = repo.history and _BranchHistory(repo.history, branch)
        judging = Judging(verifier, RepoState(repo.now, history, repo.checkout), discovery.reading)
        ties, is_dirty = discovery.ties(flagged), bool(repo.now.uncommitted)

        def is_new(finding: Finding) -> bool:
            if finding.status not in ("gone", "moved", "changed") or finding.kind == AUDIT:
                return False
            if finding.commit:
                return finding.commit in branch.parents
            return is_dirty and "since it was written" not in finding.evidence

        left = []
        for memory in flagged:
            again = judging.verdict(memory, ties[memory.id]).check
            # A rule's globs and a hook's script are checked apart, and have no claims to judge.
            findings = (again if again.problems else memory.check).findings
            if new := [list(finding) for finding in findings if is_new(finding)]:
                left.append(replace(memory, check=Verdict(0, new, {}).check))
        return left


def plan_sharing(
    writer: Writer, verifier: Verifier, statements: Sequence[Memory], triggers: Sequence[Memory]
) -> Plan:
    """Record their findings as confirmed in `.aimem.toml`, and confirm here those that are stored.

    `triggers` are rules' globs and hooks' scripts, which come checked.
    """
    writer.require_user(WRITING)
    read_shared(writer.root)
    for memory in (*statements, *triggers):
        if not (memory.source and is_inside(memory.source.path)):
            raise Refused(
                f"{memory.id} stands in no file of this repository, so nobody else has it. "
                "Confirm it without --write."
            )
    # As a clone sees them, which has none of this store's confirmations.
    bare = verifier.checked([replace(memory, anchors=None) for memory in statements], fresh=True)
    new = {
        Confirmation.of(memory, finding)
        for memory in (*bare, *triggers)
        for finding in memory.check.findings
        if finding.status not in ("ok", "unchecked")
    }
    memories = writer.memories_with("id", [memory.id for memory in statements])
    anchors = verifier.vouch(memories, writer.actor.name)
    changes = [
        change
        for memory in memories
        for change in writer.permitted_change(
            memory, "confirm", {"confirmed_at": writer.now(), "anchors": anchors[memory.id]}
        )
    ]
    files = [_rewrite(writer, NAME, lambda text: with_confirmations(text, new))] if new else []
    if new and writer.checkout.repository and not os.path.lexists(writer.root / NAME):
        files.append(_rewrite(writer, _ATTRIBUTES, _with_union_merge))
    warnings = () if new else (f"No clone has a finding on this, so {NAME} needs no entry.",)
    changed = tuple(file for file in files if file.diff)
    return Plan("confirm", tuple(memories), changed, tuple(changes), warnings=warnings)


def _with_union_merge(text: str) -> str:
    """Two branches that each start the file, or add in one place, would else conflict."""
    ending = "\r\n" if "\r\n" in text else "\n"
    unended = ending * bool(text and not text.endswith("\n"))
    return text if NAME in text else f"{text}{unended}/{NAME} merge=union{ending}"


def _rewrite(writer: Writer, name: str, change: Callable[[str], str]) -> FilePlan:
    path = str(writer.root / name)
    if os.path.islink(path):
        raise Refused(f"{name} is a link, so nothing was written. Make it a plain file.")
    try:
        content = read_source(path) if os.path.exists(path) else None
        decoded = decode(content or b"")
    except InvalidInput as error:
        raise Refused(f"{name}: {error}") from None
    text = change(decoded.text)
    splices = Patch.splices_of(decoded, [Edit(0, len(decoded.text), text)])
    diff = diff_of(split_lines(decoded.text), split_lines(text), f"a/{name}", f"b/{name}")
    patch = Patch.of(path, content, splices, shared=False)
    return FilePlan(name, diff, patch, (), {}, writer.workspace, ())
