"""The file that a symbol is said to be in, as in "`hash_password` in `src/auth.py`"."""

import re
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import Past
from aimem.store.verify.kinds.paths import find_path
from aimem.store.verify.kinds.symbols import COMPOUND, body_digest, declared_in, new_home
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree

_HOMED_NAME = r"(?P<name>[A-Za-z_]\w{2,99}+)"
_PATH = r"(?P<path>(?:[\w.-]{1,80}+/){0,12}+[\w-]{1,80}+(?:\.[a-z]{1,8}+){1,2}+)"
_HOUSED = (
    re.compile(
        rf"(?<![\w/-]){_HOMED_NAME}(?:\(\))?`?(?: (?:function|method|class|struct|trait|helper))?"
        rf"(?: (?:is |lives )?(?:defined )?(?:in|from) | \((?:in )?)`?{_PATH}"
    ),
    re.compile(rf"(?<![\w./-]){_PATH}::?{_HOMED_NAME}"),
)


class SymbolFiles(Resolver):
    kind = "home"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        for pattern in _HOUSED if line.mode == "prose" and "." in line.text else ():
            for found in pattern.finditer(line.text):
                name, path = found["name"], found["path"]
                is_marked = line.is_quoted(found.start("name")) or not name.isalpha()
                if is_marked or line.is_note or not name[1:].islower():
                    subject, span = f"{path}:{name}", found.span()
                    yield self._claim(line, *span, subject=subject, name=name, bases=line.bases)

    def words(self, name: str) -> list[str]:
        return [name]

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        file = find_path(claim.subject.partition(":")[0], claim, tree)
        found = file and declared_in(tree, file.path, claim.name)
        return Resolution(file.path, claim.name, kind=found.kind) if file and found else None

    def digest(self, seen: Resolution, tree: Tree) -> str:
        return body_digest(seen, tree)

    def is_described(self, claim: Claim, seen: Resolution, tree: Tree) -> bool:
        return True

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return any(place.promise for place in past.lost_lines(claim.name))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """If the file is gone, its own anchor says so."""
        now = repo.now
        repo.depend_on(seen.path)
        if now.content(seen.path) is None:
            return None
        if found := declared_in(now, seen.path, seen.name):
            return self._holds(subject, seen.path, found.line)
        # A file that imports it may well be handing it on.
        facts = now.facts(seen.path)
        if line := facts.code.get(seen.name) or facts.strings.get(seen.name):
            return self._holds(subject, seen.path, line)
        change = repo.breaking_change(seen, lambda tree: declared_in(tree, seen.path, seen.name))
        commit = change.commit if change else None
        if change and (heir := new_home(seen.name, change, now)):
            # There is no fix: the statement may say more of that file, which is still true.
            spelled = f"{heir[0]}:{seen.name}"
            moved = Finding(self.kind, subject, "moved", spelled, evidence=f"moved {change.when}")
            return moved._replace(commit=commit, path=heir[0], path_line=heir[1].line)
        # Any other name is a symbol too, and that anchor tells where it went.
        if COMPOUND.search(seen.name) or not seen.name.islower() or not seen.kind:
            return None
        evidence = f"removed {when(change)}"
        return Finding(self.kind, subject, "gone", evidence=evidence, commit=commit, path=seen.path)
