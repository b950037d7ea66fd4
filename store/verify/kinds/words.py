"""The names of tools and concepts that a project's code was full of."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from aimem.store.base.model import Finding
from aimem.store.verify.claims import Line, Mention, is_negated
from aimem.store.verify.commits import Past
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import File, Tree, is_product, is_settings

_PROPER = re.compile(r"[A-Z][a-z]{3,20}|[A-Z][a-z]{0,10}+[A-Z\d][A-Za-z\d]{2,12}")
_MID_SENTENCE = re.compile(r"(?:\b[a-z]++,?|[a-z]\S*+ [+&]) [*(]{0,2}$")
_COMMENT_LINE = re.compile(r"\s*+(?://|/?\*|#|--)")
_FEWEST_USES = 12
_MOST_USES = 60
_LEFT = 6  # It has all but left once no more than one use in so many remains.


def _spellings(word: str) -> list[str]:
    return list(dict.fromkeys([word, word.lower(), word.title(), word.upper()]))


def _is_code(path: str) -> bool:
    return is_product(path) and not is_settings(path)


def _uses_in(tree: Tree, path: str, word: str) -> int:
    """On how many lines it stands, be it as part of a name, outside plain comments."""
    return tree.file(path).derive(_lines_with, word.lower())


def _lines_with(file: File, word: str) -> int:
    text, count, end = file.text.lower() + "\n", 0, 0
    while (start := text.find(word, end)) >= 0:
        end = text.index("\n", start) + 1
        count += not _COMMENT_LINE.match(text, text.rfind("\n", 0, start) + 1, start + len(word))
    return count


def _uses(tree: Tree, word: str) -> tuple[int, str]:
    """In the code that has it as a word of its own; and the file that has the most."""
    counts: Counter[str] = Counter()
    holders = (path for spelled in _spellings(word) for path in tree.holders(spelled))
    for path in filter(_is_code, dict.fromkeys(holders)):
        if counts.total() < _MOST_USES:
            counts[path] = _uses_in(tree, path, word)
    return min(counts.total(), _MOST_USES), max(counts, key=counts.__getitem__, default="")


@lru_cache(maxsize=4)
def proper_nouns(first: Line) -> frozenset[str]:
    """The words that a document capitalises within a sentence, and never writes otherwise."""
    lines = [line for line in first.page if line.mode == "prose" and line.node.kind != "heading"]
    words = [(line, m) for line in lines for m in line.mentions if not m.quoted]
    common = {mention.text for _, mention in words if mention.text.islower()}
    return frozenset(
        mention.text
        for line, mention in words
        if _PROPER.fullmatch(mention.text) and mention.text.lower() not in common
        if _stands_alone(line, mention)
    )


def _stands_alone(line: Line, word: Mention) -> bool:
    """Unlike a word of a title, or one that opens a sentence."""
    before, after = line.text[max(word.start - 30, 0) : word.start], line.text[word.end :]
    is_label = re.match(r"\**:| [A-Z]", after)
    return not is_label and bool(_MID_SENTENCE.search(before) or re.match(r" (?:for|is) ", after))


class Words(Resolver):
    """The name of a tool or a concept, which the code was full of and has all but dropped."""

    kind = "word"
    is_quiet = True
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        start = 0 if line.mode == "prose" else line.comment_start
        for mention in line.marked:
            word = mention.text
            if mention.start >= start and not mention.quoted and _PROPER.fullmatch(word):
                is_name = word in proper_nouns(line.page[0])
                if is_name and not is_negated(line.text, mention.start):
                    yield self._claim(line, mention.start, mention.end, name=word)

    def words(self, name: str) -> list[str]:
        return _spellings(name)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        count, path = tree.derive(_uses, claim.name)
        return Resolution(path, claim.name, value=str(count)) if count >= _FEWEST_USES else None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        return past.lost.derive(_uses, claim.name)[0] >= _FEWEST_USES / 2

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now, allowed = repo.now, int(seen.value) // _LEFT if seen.value.isdecimal() else 0

        def in_its_file(tree: Tree) -> int:
            return _uses_in(tree, seen.path, seen.name)

        repo.depend_on(seen.path)
        if in_its_file(now) > allowed:
            return self._holds(subject, seen.path)
        count, path = now.derive(_uses, seen.name)
        if count > allowed:
            repo.depend_on(path)
            return self._holds(subject, path)
        if now.derive(_traces, seen.name) > allowed:
            return None
        change = repo.breaking_change(seen, lambda tree: in_its_file(tree) > in_its_file(now))
        evidence = f"{'all but ' * bool(count)}left the code {when(change)}"
        gone = Finding(self.kind, subject, "gone", evidence=evidence, path=seen.path)
        return gone._replace(commit=change and change.commit)


def _traces(tree: Tree, word: str) -> int:
    """Its uses as part of any name or path, and in the project's settings."""
    wanted = word.lower()
    count = _MOST_USES * any(wanted in path.lower() for path in tree.files if is_product(path))
    for path, content in tree.contents():
        if count < _MOST_USES and is_product(path) and wanted.encode() in content.lower():
            count += _uses_in(tree, path, word)
    return count
