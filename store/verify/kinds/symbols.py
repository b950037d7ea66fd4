"""Functions, types, constants, environment variables and settings."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

from aimem.store.base.model import Finding
from aimem.store.verify.cache import digest
from aimem.store.verify.claims import Line, Mention
from aimem.store.verify.commits import BreakingChange, Past
from aimem.store.verify.environment import may_build_names
from aimem.store.verify.facts import VERSION, Definition
from aimem.store.verify.kinds.paths import lost
from aimem.store.verify.moves import heir_of
from aimem.store.verify.names import (
    Place,
    defined_in,
    definitions,
    files_with,
    is_live,
    is_widespread,
    likely_files,
    parts_of,
    places,
    places_in,
    plain_definition,
    words_in,
)
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import File, Tree, is_product, is_sample, is_settings, is_test

# Elixir writes a function with its arity, as in `decode/1`.
_NAME = re.compile(r"(?<![^\W\d])(?<![\d/\\-])[A-Za-z_]\w{2,99}+(?![\\-]|/(?!\d\b))", re.ASCII)
COMPOUND = re.compile(r"[A-Za-z0-9]_++[A-Za-z0-9]|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
_VARIABLE = re.compile(r"[A-Z][A-Z\d]*+(?:_++[A-Z\d]++)++")
_DASHED_KEY = re.compile(r"[a-z][a-z\d]*+(?:-[a-z\d]++)++")
_FILE_ENDING = re.compile(r"\.(?:[a-z]{1,2}|[jt]sx|json|ya?ml|toml|mdc?|txt|java|html|lua|cpp)$")
_BOUND = re.compile(
    r"\b(?:let|const|var|val|mut|def|fn|func|function|class|struct|enum|interface|type|local|for|as)"
    r" +(\w+)|(?<!\w)(\w++)(?:, \w++)? *+(?::=|=(?![=>]))"
)
_WORKED_OUT = re.compile(r"""\b([A-Z]\w*+)="?\$\(""")
_OWNER = re.compile(r"(?<!\w)([A-Z]\w*+)(?:\.|::|#)$")
_EXTENDS = re.compile(r"^(?:\s*+(?:impl|extension|defmodule)\b.*|func \(\w* ?\*?|function )$")
_LEADS_ON = re.compile(r"(?:\.|::|#)\w")
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g\.|for example|such as|like)\W{1,4}$")
_CALLS = re.compile(r"(?i)\bcall(?:s|ing)? `$")
_SAYS_WHAT_IT_IS = re.compile(r"`? (?:function|method|helper|class|struct|trait|interface|enum)\b")
_SETS_A_PREFIX = re.compile(r"(?i)env|prefix")
_MOST_PREFIX_FILES = 3
_MOST_MOVES = 4

# How a name is written, which sets how well the code must vouch for it.
_QUOTED, _BARE, _PLAIN, _WORD, _EXACT = "quoted", "bare", "plain", "word", "exact"
# How well the code vouches for it.
_READ, _MEMBER, _DECLARED_IN_A_TEST, _DECLARED = 1, 2, 3, 4
_DECLARATIONS = ("function", "type", "enum", "variant", "module", "constant")


def _is_real(path: str) -> bool:
    return not is_sample(path)


def _is_member_of(definition: Definition, owner: str) -> bool:
    return not owner or definition.parent.rpartition(".")[2] == owner


def _own(tree: Tree, seen: Resolution) -> list[Definition]:
    """Its definitions in the file where it was seen. A function may have several."""
    found = [d for d in defined_in(tree, seen.path, seen.name) if _is_member_of(d, seen.owner)]
    return [each for each in found if each.kind in _DECLARATIONS] or found


def declared_in(tree: Tree, path: str, name: str) -> Definition | None:
    return next((d for d in defined_in(tree, path, name) if d.kind in _DECLARATIONS), None)


def body_digest(seen: Resolution, tree: Tree) -> str:
    bodies = sorted(each.body for each in _own(tree, seen) if each.kind != "env" and each.body)
    return f"{VERSION}:{digest(*bodies)}" if bodies else ""


def new_home(name: str, change: BreakingChange, now: Tree) -> tuple[str, Definition] | None:
    """Its definition, if just one file has gained one since the change."""
    homes = {
        path: each
        for path, each in definitions(now, name)
        if each.kind in _DECLARATIONS and not declared_in(change.before, path, name)
    }
    return homes.popitem() if len(homes) == 1 else None


@lru_cache(maxsize=4)
def _bound_in(first: Line) -> frozenset[str]:
    """The names that a code sample makes up for itself."""
    found = (names for line in first.sample for names in _BOUND.findall(line.text))
    bound = {name for names in found for name in names if not name[:1].isupper()}
    shell = (line.text for line in first.sample if line.mode == "shell")
    return frozenset(bound.union(*map(_WORKED_OUT.findall, shell)))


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


def _rank(tree: Tree, path: str, definition: Definition, form: str) -> int:
    """0 for what a statement would not mean by the name; more for a better definition."""
    kind = definition.kind
    if kind in _DECLARATIONS:
        # `PATH=` in a script says nothing of what a memory means by PATH.
        is_script = kind == "constant" and tree.facts(path).language in ("shell", ".makefile")
        if (form == _PLAIN and is_script) or (form == _WORD and kind != "function"):
            return 0
        return _DECLARED_IN_A_TEST if is_test(path) else _DECLARED
    if is_test(path):
        return 0
    if kind == "env":
        return _READ if _VARIABLE.fullmatch(definition.name) else 0
    return _MEMBER if form == _QUOTED and kind not in ("flag", "env_prefix") else 0


def _resolution(path: str, name: str, definition: Definition) -> Resolution:
    form = "declared" if definition.kind in _DECLARATIONS else "key"
    return Resolution(path, name, definition.line, form=form, kind=definition.kind)


def _homes(tree: Tree, owner: str) -> set[str]:
    """The files that may give it members. A library's type has none here."""
    found = places(tree, owner, _is_real)
    return {p.path for p in found if p.is_heading or _EXTENDS.search(p.before[-60:])}


def _definition(tree: Tree, name: str, form: str, owner: str) -> Resolution | None:
    # A sample or a bare word means the product's code, unless it names a test.
    is_read = _is_real if form == _QUOTED or "test" in name.lower() else is_product
    if owner:
        for path, each in definitions(tree, name, tree.derive(_homes, owner).__contains__):
            if _is_member_of(each, owner):
                return _resolution(path, name, each)._replace(owner=owner, form="declared")
    # That it holds today needs no parsing. What it was is asked only once it has gone.
    if tree.is_current and form != _WORD:
        found = places(tree, name, is_read)
        if place := plain_definition(tree, found, keys=form == _QUOTED):
            how = "declared" if place.is_heading else "key"
            return Resolution(place.path, name, place.line(tree), form=how)
        if not _VARIABLE.fullmatch(name) and tree.derive(_is_in_wide_use, name):
            return None  # It is some library's.
    best, best_rank = None, 0
    for path in likely_files(tree, name, is_read, keys=form == _QUOTED):
        needs_a_declaration = is_test(path) or not (form == _QUOTED or _VARIABLE.fullmatch(name))
        if needs_a_declaration and all(place.is_text for place in places_in(tree, path, name)):
            continue
        for each in defined_in(tree, path, name):
            if (rank := _rank(tree, path, each, form)) > best_rank:
                best, best_rank = _resolution(path, name, each), rank
        if best_rank:
            break
    return best or _built(tree, name)


def _prefixes(name: str) -> list[str]:
    """How the code may spell the start of a variable's name."""
    parts = name.split("_") if _VARIABLE.fullmatch(name) else []
    starts = ["_".join(parts[:count]) for count in range(1, min(len(parts), 3))]
    return [spelled for start in starts for spelled in (f"{start}_", start, start.lower())]


def _suffixes(name: str) -> list[str]:
    """How the code may spell the setting that the rest of it stands for."""
    parts = parts_of(name) if _VARIABLE.fullmatch(name) else []
    ends = [parts[count:] for count in range(1, min(len(parts), 3))]
    return [spelled for end in ends for spelled in ("_".join(end), "".join(map(str.title, end)))]


def _prefixing(tree: Tree, prefix: str) -> list[str]:
    """The files that may put it before the names of variables."""
    found = places(tree, prefix, lambda path: is_product(path) and not is_settings(path))
    paths = (p.path for p in found if p.before[-1:] in "\"'`" and _SETS_A_PREFIX.search(p.before))
    return list(dict.fromkeys(paths))[:_MOST_PREFIX_FILES]


def _may_build_names(file: File) -> bool:
    return may_build_names(file.text)


def _built(tree: Tree, name: str) -> Resolution | None:
    """A variable whose name the code builds, as `APP_` and `pool_size` give APP_POOL_SIZE."""
    for path in (p for prefix in _prefixes(name) for p in tree.derive(_prefixing, prefix)):
        facts = tree.facts(path) if tree.file(path).derive(_may_build_names) else None
        if not (facts and any(each.kind == "env_prefix" for each in facts.definitions)):
            continue
        others = (p for end in _suffixes(name) for p in likely_files(tree, end, is_product))
        for other in (path, *others):
            if prefix := facts.reads_env(name, tree.facts(other)):
                return Resolution(other, name, prefix.line * (other == path), form="built")
    return None


def _is_alive(place: Place, seen: Resolution, tree: Tree) -> bool:
    if not COMPOUND.search(place.name) and "-" not in place.name:
        is_code = seen.form == _EXACT or not is_settings(place.path)
        return is_code and is_live(tree, place, in_strings=False)
    if seen.form == "key" and not place.is_comment:
        return place.name in tree.facts(place.path).strings or is_live(tree, place)
    return is_live(tree, place)


def _line_in(tree: Tree, seen: Resolution) -> int | None:
    """Where it stands in the file in which it was seen."""
    if seen.form == "built":
        built = _built(tree, seen.name)
        return built.line if built else None
    found = places_in(tree, seen.path, seen.name) if not seen.owner else ()
    if place := plain_definition(tree, found, keys=seen.form == "key"):
        return place.line(tree)
    if own := _own(tree, seen):
        return own[0].line
    # Where a file could not be parsed whole, the want of a definition proves nothing.
    is_vague = seen.form != "declared" or (
        seen.name in tree.text(seen.path) and not tree.facts(seen.path).complete
    )
    found = places_in(tree, seen.path, seen.name) if is_vague else ()
    return next((place.line(tree) for place in found if _is_alive(place, seen, tree)), None)


def _removal(seen: Resolution, repo: RepoState) -> tuple[Resolution, BreakingChange | None]:
    """Where it last was, and the change that took it from there, after any moves of its file."""
    for _ in range(_MOST_MOVES):
        change = repo.breaking_change(seen, partial(_stands, seen))
        is_lost = change and change.commit and change.after.kind_of(seen.path) is None
        moves = repo.history.changes(change) if repo.history and change and is_lost else []
        path = next((move.new for move in moves if move.old == seen.path), None)
        if not (path and change and _stands(seen._replace(path=path), change.after)):
            break
        seen = seen._replace(path=path, commit=change.commit or "")
    return seen, change


def _stands(seen: Resolution, tree: Tree) -> bool:
    return _line_in(tree, seen) is not None


def _is_in_wide_use(tree: Tree, name: str) -> bool:
    def is_use(place: Place) -> bool:
        is_loaded = place.is_quoted and COMPOUND.search(name)
        return not place.is_comment and bool(is_loaded or not place.is_in_a_string)

    return is_widespread(places(tree, name, _is_real), is_use)


def _was_undefined(past: Past, name: str) -> bool:
    """Whether a line that may have defined it has gone, or it now lies inside a comment."""
    if any(p.promise and not (p.is_text and is_test(p.path)) for p in past.lost_lines(name)):
        return True
    if any(any(past.lost_lines(end)) for end in _suffixes(name)):
        return any(past.now.derive(_prefixing, prefix) for prefix in _prefixes(name))
    changed = files_with(past.now, name, past.has_changed)[:_MOST_PREFIX_FILES]
    likely = set(likely_files(past.now, name, changed.__contains__, keys=False))
    return any(name in past.now.facts(path).comments for path in likely)


class Symbols(Resolver):
    kind = "symbol"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        made_up = _bound_in(line.sample[0]) if line.sample else _illustrated(line)
        for mention in line.marked:
            if mention.alone and _DASHED_KEY.fullmatch(mention.text):
                yield self._claim(line, mention.start, mention.end, form=_QUOTED, name=mention.text)
            # In `tests/test_auth.py::test_login`, only the end is a name.
            path = re.sub(r"/\d$", "", mention.text.partition(":")[0])
            skipped = len(path) if "/" in path or _FILE_ENDING.search(path) else 0
            for found in _NAME.finditer(mention.text, skipped):
                form = self._form(found, mention, line)
                start, end = (mention.start + column for column in found.span())
                # A sample's strings are its own data, but for the names of variables.
                is_data = line.mode == "code" and line.is_literal(start, end)
                is_blank = found[0].isupper() and line.text[start - 1 : end + 1] == f"<{found[0]}>"
                if (
                    form
                    and not is_blank
                    and found[0] not in made_up
                    and (found[0].isupper() or not is_data)
                ):
                    owner = _OWNER.search(mention.text, 0, found.start())
                    role = "qualifier" if _LEADS_ON.match(mention.text, found.end()) else ""
                    named = {"name": found[0], "owner": owner[1] if owner else "", "role": role}
                    yield self._claim(line, start, end, form=form, **named)

    def words(self, name: str) -> list[str]:
        return [*words_in(name), *_prefixes(name), *_suffixes(name)]

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        if claim.form != _EXACT:
            found = tree.derive(_definition, claim.name, claim.form, claim.owner)
            # It may have been its owner's once, and be only another's now.
            return found and found._replace(loose=found.owner != claim.owner)
        seen = Resolution(claim.subject.partition(":")[0], claim.name, form=_EXACT)
        if _own(tree, owned := seen._replace(owner=claim.owner)):
            seen = owned
        line = _line_in(tree, seen)
        return seen._replace(line=line) if line else None

    def digest(self, seen: Resolution, tree: Tree) -> str:
        return body_digest(seen, tree)

    def is_described(self, claim: Claim, seen: Resolution, tree: Tree) -> bool:
        """Not if a namesake may be what it means."""
        if claim.role or seen.owner or seen.form == _EXACT:
            return not claim.role
        kinds = {each.kind for each in _own(tree, seen)}
        found = definitions(tree, seen.name, is_product)
        alike = {(path, each.parent) for path, each in found if each.kind in kinds}
        return len(alike) <= 1

    def would_hold(self, claim: Claim, now: Tree) -> bool:
        is_member = claim.owner and now.derive(_homes, claim.owner)
        return not is_member and now.derive(_is_in_wide_use, claim.name)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        if claim.owner and now.derive(_is_in_wide_use, claim.name):
            homes = now.derive(_homes, claim.owner)
            return any(p.promise for p in places(past.lost, claim.name, homes.__contains__))
        return past.derive(_was_undefined, claim.name)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        line = _line_in(repo.now, seen)
        found = (seen.path, line) if line is not None else None
        if found is None and seen.form != _EXACT:
            found = self._survivor(seen, repo)
        if found:
            repo.depend_on(found[0])
            return self._holds(subject, *found)
        then = repo.then(seen) if seen.form in ("declared", "key") and not seen.kind else None
        if then and any(places_in(then, seen.path, seen.name)) and not _own(then, seen):
            return None  # It only looked like a definition.
        if seen.form == _EXACT and (moved := self._rehoused(subject, seen, repo)):
            return moved
        seen, change = _removal(seen, repo)
        if line := _line_in(repo.now, seen):  # Its file has joined those that are not searched.
            repo.depend_on(seen.path)
            return self._holds(subject, seen.path, line)
        if change and (renamed := self._renamed(subject, seen, change, repo)):
            return renamed
        commit = change.commit if change else None
        source = f"`{seen.owner}` in {seen.path}" if seen.owner else seen.path
        evidence = f"removed from {source} {when(change)}"
        return Finding(self.kind, subject, "gone", evidence=evidence, commit=commit, path=seen.path)

    def _form(self, name: re.Match[str], mention: Mention, line: Line) -> str | None:
        if COMPOUND.search(name[0]):
            return _QUOTED if mention.quoted else _BARE
        start, end = (mention.start + column for column in name.span())
        is_capital = name[0][0].isupper()
        if (mention.alone or is_capital) and _SAYS_WHAT_IT_IS.match(line.text, end):
            return _PLAIN if mention.quoted or not _opens_sentence(line.text, start) else None
        if not mention.quoted:
            return None
        owner = mention.text[: name.start()]
        is_member = owner.endswith(":") or (mention.alone and owner[:1].isupper())
        is_called = line.text.startswith(("(", "/"), end)
        if (mention.alone and is_capital) or is_member or is_called:
            return _PLAIN
        if _CALLS.search(line.text, start - 9, start):
            return _PLAIN
        return _WORD if line.is_note and mention.alone and mention.text == name[0] else None

    def _survivor(self, seen: Resolution, repo: RepoState) -> tuple[str, int] | None:
        """Where the name lives on: defined somewhere else, or in a way that we do not know."""
        now = repo.now
        if seen.owner and _has_left_its_owner(seen, now):
            return None
        if place := plain_definition(now, places(now, seen.name, is_product), keys=False):
            return place.path, place.line(now)
        for path, each in definitions(now, seen.name, _is_real):
            if each.kind in _DECLARATIONS or (each.kind == seen.kind and not is_test(path)):
                return path, each.line
        if built := _built(now, seen.name):
            return built.path, built.line
        found = [place for place in places(now, seen.name, _is_real) if not place.is_comment]
        then = repo.then(seen) if found and seen.form == "declared" else None
        if then and not is_widespread(found) and _own(then, seen):
            # Uses that nobody has touched since are calls left behind, not a new definition.
            found = [p for p in found if p.before + p.name + p.after not in then.text(p.path)]
        return next(((p.path, p.line(now)) for p in found if _is_alive(p, seen, now)), None)

    def _rehoused(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        """A symbol that was given with its file, and has left it or gone along with it."""
        now = repo.now
        if now.content(seen.path) is None:
            outcome = repo.outcome(seen)
            if outcome.now and (line := _line_in(now, seen._replace(path=outcome.now))):
                spelled = outcome.now + subject.removeprefix(seen.path)
                moved = lost(self.kind, subject, seen, outcome)._replace(now=spelled)
                return moved._replace(path_line=line, replacement=spelled)
        change = repo.breaking_change(seen, lambda tree: _line_in(tree, seen))
        if not (change and (home := new_home(seen.name, change, now))):
            return None
        path, line = home[0], home[1].line
        spelled = path + subject.removeprefix(seen.path)
        moved = Finding(self.kind, subject, "moved", spelled, evidence=f"moved {change.when}")
        return moved._replace(commit=change.commit, path=path, path_line=line, replacement=spelled)

    def _renamed(
        self, subject: str, seen: Resolution, change: BreakingChange, repo: RepoState
    ) -> Finding | None:
        if not (old := _own(change.before, seen)):
            return None
        # A class is renamed along with its file.
        is_lost = repo.now.content(seen.path) is None
        path = (repo.outcome(seen).now if is_lost else None) or seen.path
        heir = heir_of(
            old[0], change, seen.path, seen.path if change.after.text(seen.path) else path
        )
        name = heir[0].rpartition(".")[2] if heir else ""
        if not (heir and (line := _line_in(repo.now, seen._replace(path=path, name=name)))):
            return None
        spelled, is_certain = f"{path}:{name}" if seen.form == _EXACT else name, heir[1]
        # What is said of a function may not survive a change of its signature, so that has no fix.
        evidence = f"{'renamed' if is_certain else 'renamed and changed'} {change.when}"
        moved = Finding(self.kind, subject, "moved", spelled, evidence=evidence)
        # A key may be a library's, which still goes by the old name.
        fix = spelled if is_certain and old[0].kind != "key" else None
        return moved._replace(commit=change.commit, path=path, path_line=line, replacement=fix)


def _has_left_its_owner(seen: Resolution, now: Tree) -> bool:
    """Whether its owner is where it was, and no namesake is one that the owner could have."""
    facts = now.facts(seen.path)
    if not (facts.complete and declared_in(now, seen.path, seen.owner)):
        return False
    for place in places(now, seen.name, _is_real):
        if not place.is_comment and place.before.endswith((f"{seen.owner}.", f"{seen.owner}::")):
            return False
    others = [each for _, each in definitions(now, seen.name, _is_real)]
    if seen.kind == "variant":
        return not any(_is_member_of(each, seen.owner) for each in others)
    # It may be inherited, mixed in or handed on from anything that the owner's heading names.
    heading = declared_in(now, seen.path, seen.owner)
    lines = now.text(seen.path).split("\n")[heading.line - 1 : heading.end_line] if heading else []
    is_derived = len(re.findall(r"\b[A-Z]\w*", "".join(lines[:1]))) > 1
    named = set(re.findall(r"\w+", "\n".join(lines)))
    parents = {each.parent.rpartition(".")[2] for each in others}
    return bool(others) and not is_derived and seen.name not in named and not parents & named
