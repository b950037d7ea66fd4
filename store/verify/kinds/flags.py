"""The flags of a repository's own programs."""

import re
from collections.abc import Iterable, Iterator

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import Past
from aimem.store.verify.facts import Definition
from aimem.store.verify.kinds.programs import (
    Placed,
    code_spellings,
    command_words,
    commands_above,
    is_own_program,
    may_define,
    renamed_definition,
    typed_commands,
    with_word,
)
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree

_FLAG = re.compile(r"--([a-z][a-z\d]++(?:-[a-z\d]++)*+)")
_OUTSIDE_TOOL = re.compile(
    r"\b(?:git|gh|docker|kubectl|curl|cargo|go|npm|npx|pnpm|yarn|pip|uv|pytest|ruff|mvn|gradlew?)"
    r" (?!run )(?:(?! -- )[^`|;&])*$"
)
_LEFTOVERS = 8  # More files than this do not all have a word in comments only.


def _flags(tree: Tree, flag: str) -> Iterator[Placed]:
    for path in tree.derive(with_word, flag):
        if may_define(tree, path, f"--{flag}"):
            yield from ((path, each) for each in tree.facts(path).named(f"--{flag}", "flag"))


def _spelled_in(tree: Tree, flag: str) -> Iterator[tuple[str, int]]:
    """Where the code has the word outside its comments."""
    for path in tree.derive(with_word, flag):
        facts = tree.facts(path)
        forms = code_spellings(flag)
        lines = (words.get(form) for words in (facts.strings, facts.code) for form in forms)
        if line := next(filter(None, lines), None):
            yield path, line


class Flags(Resolver):
    """A resolution's `value` is the command that the flag was given to, if it was that one's."""

    kind = "flag"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        for mention in line.marked:
            found = _FLAG.fullmatch(mention.text)
            before = line.text[max(mention.start - 120, 0) : mention.start]
            if found and not _OUTSIDE_TOOL.search(before):
                around = [c for c in typed_commands(line) if c[0] < mention.start < c[1]]
                given_to = tuple(word[1] for c in around for word in command_words(line, *c))
                yield self._claim(line, mention.start, mention.end, name=found[1], bases=given_to)

    def words(self, name: str) -> Iterable[str]:
        return (word for spelling in code_spellings(name) for word in re.findall(r"\w+", spelling))

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        program, *typed = claim.bases or ("",)
        is_own = bool(typed) and is_own_program(tree, program)
        first = None
        for path, flag in _flags(tree, claim.name):
            first = first or Resolution(path, claim.name, flag.line)
            above = commands_above(flag, program)
            if not is_own:
                break
            if above and above == typed[: len(above)]:
                return Resolution(path, claim.name, flag.line, " ".join([program, *above]))
        # It may have been this command's once, and be only another's now.
        return first and first._replace(loose=is_own)

    def would_hold(self, claim: Claim, now: Tree) -> bool:
        if len(claim.bases) > 1 and is_own_program(now, claim.bases[0]):
            return False
        return len(now.derive(with_word, claim.name)) > _LEFTOVERS

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        if claim.bases[1:] and any(_flags(now, claim.name)):
            return all(flag.parent for _, flag in _flags(now, claim.name))
        return any(any(past.lost_lines(spelling)) for spelling in code_spellings(claim.name))

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding:
        now, (program, *command) = repo.now, seen.value.split() or [""]
        repo.depend_on(seen.path)

        def fits(flag: Definition) -> bool:
            """A flag whose command is unknown, or is above this one, may be this one's too."""
            above = commands_above(flag, program)
            return not command or above == command[: len(above)] or above[-1] == command[-1]

        def in_its_file(tree: Tree) -> list[Definition]:
            return list(filter(fits, tree.facts(seen.path).named(f"--{seen.name}", "flag")))

        if own := in_its_file(now):
            return self._holds(subject, seen.path, own[0].line)
        change = repo.breaking_change(seen, in_its_file)
        finding = Finding(
            self.kind, subject, "gone", commit=change and change.commit, path=seen.path
        )
        old = in_its_file(change.before) if change else []
        if change and old and (new := renamed_definition(old[0], seen.path, change, now)):
            moved = finding._replace(status="moved", now=new.name, path_line=new.line)
            return moved._replace(evidence=f"renamed {change.when}", replacement=new.name)
        flags = list(_flags(now, seen.name))
        place = next(((path, flag.line) for path, flag in flags if fits(flag)), None)
        # It may be declared in a way that we do not know, so any live spelling will do.
        if place := place or (None if flags else next(_spelled_in(now, seen.name), None)):
            repo.depend_on(place[0])
            return self._holds(subject, *place)
        source = f" from `{seen.value}`" if flags else ""
        return finding._replace(evidence=f"removed{source} {when(change)}")
