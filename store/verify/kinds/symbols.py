"""Functions, types, constants, variables and keys, and the files that they are said to be in."""

import re
from collections.abc import Iterator
from functools import lru_cache

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line, Mention
from aimem.store.verify.code import (
    Place,
    declaration_in,
    is_widespread,
    places,
    places_in,
    words_in,
)
from aimem.store.verify.commits import BreakingChange, Past
from aimem.store.verify.kinds.paths import find_path, lost
from aimem.store.verify.moves import likely_new_name, new_name
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, extension, is_product, is_sample, is_settings, is_test

_HOMED_NAME = r"(?P<name>[A-Za-z_]\w{2,99}+)"
_PATH = r"(?P<path>(?:[\w.-]{1,80}+/){0,12}+[\w-]{1,80}+(?:\.[a-z]{1,8}+){1,2}+)"
_HOUSED = (
    re.compile(
        rf"(?<![\w/-]){_HOMED_NAME}(?:\(\))?`?(?: (?:function|method|class|struct|trait|helper))?"
        rf"(?: (?:is |lives )?(?:defined )?(?:in|from) | \((?:in )?)`?{_PATH}"
    ),
    re.compile(rf"(?<![\w./-]){_PATH}::?{_HOMED_NAME}"),
)
_NAME = re.compile(r"(?<![^\W\d])(?<![\d/\\-])[A-Za-z_]\w{2,99}+(?![/\\-])", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z0-9]_++[A-Za-z0-9]|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
_VARIABLE = re.compile(r"[A-Z][A-Z\d]*+(?:_[A-Z\d]++)++")
_DASHED_KEY = re.compile(r"[a-z][a-z\d]*+(?:-[a-z\d]++)++")
_FILE_ENDING = re.compile(r"\.(?:[a-z]{1,2}|[jt]sx|json|ya?ml|toml|mdc?|txt|java|html|lua|cpp)$")
_BOUND = re.compile(
    r"\b(?:let|const|var|val|mut|def|fn|func|function|class|struct|enum|interface|type|local|for|as)"
    r" +(\w+)|(?<!\w)(\w++)(?:, \w++)? *+(?::=|=(?![=>]))"
)
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g\.|for example|such as|like)\W{1,4}$")
_CALLS = re.compile(r"(?i)\bcall(?:s|ing)? `$")
_SAYS_WHAT_IT_IS = re.compile(r"`? (?:function|method|helper|class|struct|trait|interface|enum)\b")
_READS_ENVIRONMENT = re.compile(r"(?i)env|\$\{?$")

# How a name is written, which sets how well the code must vouch for it.
_QUOTED, _BARE, _PLAIN, _EXACT = "quoted", "bare", "plain", "exact"
# How well a place in the code vouches for it.
_READ, _MEMBER, _DECLARED_IN_A_TEST, _DECLARED = 1, 2, 3, 4


def new_home(name: str, change: BreakingChange, now: Tree) -> Place | None:
    """Its definition, if just one file has gained one since the change."""
    homes = {
        place.path: place
        for place in places(now, name)
        if place.is_declaration and place.role(now) == "code"
        if not declaration_in(change.before, place.path, name)
    }
    return homes.popitem()[1] if len(homes) == 1 else None


class SymbolFiles(Resolver):
    kind = "home"

    def claims(self, line: Line) -> Iterator[Claim]:
        for pattern in _HOUSED if line.mode == "prose" and "." in line.text else ():
            for found in pattern.finditer(line.text):
                name = found["name"]
                is_quoted = any(s.start <= found.start("name") < s.end for s in line.spans)
                if is_quoted or "_" in name or not name[1:].islower():
                    subject = f"{found['path']}:{name}"
                    yield self._claim(
                        line, *found.span(), subject=subject, name=name, bases=line.bases
                    )

    def words(self, name: str) -> list[str]:
        return [name]

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        file = find_path(claim.subject.partition(":")[0], claim, tree)
        is_there = file and declaration_in(tree, file.path, claim.name)
        return Resolution(file.path, claim.name) if file and is_there else None

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """If the file or the symbol is gone, its own anchor says so."""
        now = repo.now
        repo.depend_on(seen.path)
        # A file that imports it may well be handing it on.
        for place in places_in(now, seen.path, seen.name):
            if place.role(now) != "comment":
                return self._holds(subject, seen.path, place.line(now))
        if now.content(seen.path) is None:
            return None
        change = repo.breaking_change(seen, lambda tree: declaration_in(tree, seen.path, seen.name))
        if not (change and (heir := new_home(seen.name, change, now))):
            return None
        # There is no fix: the statement may say more of that file, which is still true.
        spelled = f"{heir.path}:{seen.name}"
        moved = Finding(self.kind, subject, "moved", spelled, evidence=f"moved {change.when}")
        return moved._replace(commit=change.commit, path=heir.path, path_line=heir.line(now))


@lru_cache(maxsize=4)
def _bound_in(first: Line) -> frozenset[str]:
    """The names that a code sample makes up for itself."""
    found = (names for line in first.sample for names in _BOUND.findall(line.text))
    return frozenset(name for names in found for name in names if not name[:1].isupper())


def _illustrated(line: Line) -> frozenset[str]:
    """The names that are declared in an example, as in "e.g. `class OrderError(Exception)`"."""
    examples = [
        span.text
        for span in line.spans
        if _EXAMPLE.search(line.text[max(span.start - 20, 0) : span.start])
    ]
    return frozenset(declared for text in examples for declared, _ in _BOUND.findall(text))


def _opens_sentence(text: str, start: int) -> bool:
    return not text[max(start - 2, 0) : start].strip()[-1:].isalpha()


def _is_real(path: str) -> bool:
    return not is_sample(path)


def _is_local(place: Place) -> bool:
    return place.before.isspace() and extension(place.path) in ("py", "sh")


def _is_read_from_environment(place: Place) -> bool:
    return bool(_VARIABLE.fullmatch(place.name) and _READS_ENVIRONMENT.search(place.before[-40:]))


def _may_define(place: Place) -> bool:
    return place.is_declaration or place.is_member or _is_read_from_environment(place)


def _rank(place: Place, form: str) -> int:
    """0 for a mere use, which may be of something from outside; more for a better definition."""
    if place.is_declaration:
        # `PATH=` in a script says nothing of what a memory means by PATH.
        if form == _PLAIN and (place.after.startswith("=") or _is_local(place)):
            return 0
        return _DECLARED_IN_A_TEST if is_test(place.path) else _DECLARED
    if is_test(place.path):
        return 0
    if _is_read_from_environment(place):
        return _READ
    return _MEMBER if form == _QUOTED and place.is_member else 0


def _is_in_earnest(place: Place, rank: int, tree: Tree) -> bool:
    """Not in a comment or a string that only looks like a definition. It costs a lexing."""
    role = place.role(tree)
    if rank == _READ:
        return role != "comment"
    return role == ("string" if rank == _MEMBER and place.is_quoted else "code")


def _is_alive(place: Place, seen: Resolution, tree: Tree) -> bool:
    """A comment never keeps a name alive; a string does if the name could be read from it."""
    role = place.role(tree)
    if not _COMPOUND.search(place.name) and "-" not in place.name:
        return role == "code" and (seen.form == _EXACT or not is_settings(place.path))
    is_loaded = place.is_quoted or place.before.endswith(("$", "{", '"')) or seen.form == "key"
    return role == "code" or (role == "string" and is_loaded)


def _living_in(tree: Tree, path: str, seen: Resolution) -> Place | None:
    found = sorted(places_in(tree, path, seen.name), key=lambda place: not place.is_declaration)
    return next((place for place in found if _is_alive(place, seen, tree)), None)


def _defined_in(tree: Tree, seen: Resolution) -> Place | None:
    if seen.form != "declared":
        return _living_in(tree, seen.path, seen)
    return declaration_in(tree, seen.path, seen.name)


def _is_in_wide_use(tree: Tree, name: str) -> bool:
    seen = Resolution(name=name)
    return is_widespread(places(tree, name), lambda place: _is_alive(place, seen, tree))


def _was_undefined(past: Past, name: str, now: Tree) -> bool:
    """Whether a line that defined it has gone, or now lies inside a comment."""
    return any(map(_may_define, places(past.lost, name))) or any(
        place.is_declaration and place.role(now) != "code" for place in places(now, name)
    )


class Symbols(Resolver):
    kind = "symbol"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        made_up = _bound_in(line.sample[0]) if line.sample else _illustrated(line)
        for mention in line.marked:
            if mention.alone and _DASHED_KEY.fullmatch(mention.text):
                span = (mention.start, mention.end)
                yield self._claim(line, *span, form=_QUOTED, name=mention.text)
            # In `tests/test_auth.py::test_login`, only the end is a name.
            path = mention.text.partition(":")[0]
            skipped = len(path) if "/" in path or _FILE_ENDING.search(path) else 0
            for found in _NAME.finditer(mention.text, skipped):
                form = self._form(found, mention, line)
                if form and found[0] not in made_up:
                    start, end = (mention.start + column for column in found.span())
                    yield self._claim(line, start, end, form=form, name=found[0])

    def words(self, name: str) -> list[str]:
        return words_in(name)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        name, form = claim.name, claim.form
        if form == _EXACT:
            path = claim.subject.partition(":")[0]
            seen = Resolution(path, name, form=_EXACT)
            place = _living_in(tree, path, seen)
            return seen._replace(line=place.line(tree)) if place else None
        return tree.derive(self._definition, name, form)

    def _definition(self, tree: Tree, name: str, form: str) -> Resolution | None:
        # A sample or a bare word means the product's code, unless it names a test.
        in_tests = form == _QUOTED or "test" in name.lower()
        best, best_rank = None, 0
        for place in places(tree, name, _is_real if in_tests else is_product):
            if (rank := _rank(place, form)) > best_rank and _is_in_earnest(place, rank, tree):
                best, best_rank = place, rank
                if rank == _DECLARED:
                    break
        if best is None:
            return None
        is_key = not best.is_declaration
        return Resolution(best.path, name, best.line(tree), form="key" if is_key else "declared")

    def would_hold(self, claim: Claim, now: Tree) -> bool:
        return now.derive(_is_in_wide_use, claim.name)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return past.derive(_was_undefined, claim.name, now)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        now = repo.now
        place = _defined_in(now, seen)
        if place is None and seen.form != _EXACT:
            place = self._survivor(seen, repo)
        if place:
            repo.depend_on(place.path)
            return self._holds(subject, place.path, place.line(now))
        if seen.form == _EXACT and (moved := self._rehoused(subject, seen, repo)):
            return moved
        change = repo.breaking_change(seen, lambda tree: _defined_in(tree, seen))
        if change and (renamed := self._renamed(subject, seen, change, repo)):
            return renamed
        commit = change.commit if change else None
        evidence = f"removed from {seen.path} {when(change)}"
        return Finding(self.kind, subject, "gone", evidence=evidence, commit=commit, path=seen.path)

    def _form(self, name: re.Match[str], mention: Mention, line: Line) -> str | None:
        if _COMPOUND.search(name[0]):
            return _QUOTED if mention.quoted else _BARE
        start, end = (mention.start + column for column in name.span())
        is_capital = name[0][0].isupper()
        if (mention.alone or is_capital) and _SAYS_WHAT_IT_IS.match(line.text, end):
            return _PLAIN if mention.quoted or not _opens_sentence(line.text, start) else None
        if not mention.quoted:
            return None
        owner = mention.text[: name.start()]
        is_member = owner.endswith(":") or (mention.alone and owner[:1].isupper())
        is_called = line.text.startswith("(", end) or _CALLS.search(line.text, start - 9, start)
        return _PLAIN if (mention.alone and is_capital) or is_member or is_called else None

    def _survivor(self, seen: Resolution, repo: RepoState) -> Place | None:
        """Where the name lives on: defined somewhere else, or in a way that we do not know."""
        now = repo.now
        found = places(now, seen.name, _is_real)
        alive = [place for place in found if _is_alive(place, seen, now)]
        if defined := next((p for p in alive if p.is_declaration), None):
            return defined
        then = repo.then(seen) if alive and seen.form == "declared" else None
        if then and _defined_in(then, seen) and not is_widespread(alive):
            # Uses that nobody has touched since are calls left behind, not a new definition.
            alive = [p for p in alive if p.before + p.name + p.after not in then.text(p.path)]
        return alive[0] if alive else None

    def _rehoused(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """A symbol that was given with its file, and has left it or gone along with it."""
        now = repo.now
        if now.content(seen.path) is None:
            outcome = repo.outcome(seen)
            if outcome.now and (place := _living_in(now, outcome.now, seen)):
                spelled = outcome.now + subject.removeprefix(seen.path)
                moved = lost(self.kind, subject, seen, outcome)._replace(now=spelled)
                return moved._replace(path_line=place.line(now), replacement=spelled)
        change = repo.breaking_change(seen, lambda tree: _defined_in(tree, seen))
        if not (change and (place := new_home(seen.name, change, now))):
            return None
        path, spelled = place.path, place.path + subject.removeprefix(seen.path)
        moved = Finding(self.kind, subject, "moved", spelled, evidence=f"moved {change.when}")
        line = place.line(now)
        return moved._replace(commit=change.commit, path=path, path_line=line, replacement=spelled)

    def _renamed(
        self, subject: str, seen: Resolution, change: BreakingChange, repo: RepoState
    ) -> Finding | None:
        if not (old := _defined_in(change.before, seen)):
            return None
        # A class is renamed along with its file.
        is_lost = repo.now.content(seen.path) is None
        path = (repo.outcome(seen).now if is_lost else None) or seen.path
        texts = (
            change.before.text(seen.path),
            change.after.text(seen.path) or change.after.text(path),
        )
        certain = new_name(seen.name, old.line(change.before), *texts)
        name = certain or likely_new_name(seen.name, old.line(change.before), *texts)
        if not (name and (heir := _defined_in(repo.now, seen._replace(path=path, name=name)))):
            return None
        spelled = f"{heir.path}:{heir.name}" if seen.form == _EXACT else heir.name
        # What is said of a function may not survive a change of its signature, so that has no fix.
        evidence = f"{'renamed' if certain else 'renamed and changed'} {change.when}"
        return Finding(self.kind, subject, "moved", spelled, evidence=evidence)._replace(
            commit=change.commit,
            path=heir.path,
            path_line=heir.line(repo.now),
            replacement=spelled if certain else None,
        )
