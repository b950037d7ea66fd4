"""The words of a line that could name something, and whether the line says that it is there."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CODE_SPAN = re.compile(r"(?<!`)(`{1,2})([^`]{1,400})\1(?!`)")
_URL = re.compile(r"(?<![\w+])(?:[a-z][a-z+]{1,11}://|www\.|mailto:)[^\s`)>\"']*+")
# Chinese and Japanese put no space between a name and the words around it.
_TOKEN = re.compile(r"(?:[^\W\u2e80-\uffef]|[@.~$/*:#+\\-])++")
_CLAUSE_END = re.compile(r"[.;!?](?:\s|$)|\s[-–—]\s|\b(?:but|use|see|now|instead(?! of))\b", re.I)
_NEGATION = r"(?:\b(?:not|never|no|avoid|without)|n['’]t)\b"
_NEGATED = re.compile(_NEGATION, re.I)
# "Never run `tools/wipe`" names a real file; "do not recreate `legacy.py`" does not.
_ABSENT_BEFORE = re.compile(
    _NEGATION + r" (?:\w+ )?(?:re-?)?(?:create|introduce|add|restore|bring back|longer)\b"
    r"(?!.*\b(?:to|in|into|under|inside|from)\b)"
    r"|\b(?:removed|deleted|dropped|retired|formerly|previously|replace[sd]|renamed"
    r"|(?:moved|migrated|migrating|switched|ported|upgraded)(?: \w+){0,2} (?:from|off)"
    r"|there (?:is|are) no|instead of|rather than|no more|the old)\b"
    r"(?!.*\b(?:to|in|into|by|with|from|when|if)\b)"
    r"|(?:^|[,(] ?)(?:not|no) \W{0,3}$"
    r"|\bused to (?:be|live|sit)(?: \w+){0,2} \W{0,3}$"
    # A plan to do away with it is not made false by being carried out.
    r"|(?:^|: |\b(?:will|should|then|to) )\W{0,6}(?:delete|remove|rename|move) \W{0,3}$",
    re.I,
)
_ABSENT_AFTER = re.compile(
    r"\W{0,4}(?:\w+ )?(?:(?:is|are|was|were|(?:has|have) been|will be) (?:now )?"
    r"(?:removed|deleted|gone|dropped|retired|renamed|moved|replaced)"
    r"|no longer exists?|do(?:es)?(?: not|n['’]t) exist|if (?:it exists|present))",
    re.I,
)
_EXAMPLES = re.compile(
    r"(?i)\b(?:e\.g\.|for example|for instance|such as)[,:]? (?:`[^`]++`,? (?:or |and )?)*+`?$"
)
_SENDS_THERE = re.compile(r"(?i)\b(?:see|read|look|refer|follow|copy|run|open|check)\b")
_REACH = 100


class Mention(NamedTuple):
    text: str
    start: int
    quoted: bool = False  # It stands between backticks,
    alone: bool = False  # and nothing else does.

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def code_spans(text: str) -> list[Mention]:
    return [
        Mention(found[2].strip(), found.end(2) - len(found[2].lstrip()), True, True)
        for found in _CODE_SPAN.finditer(text)
    ]


def without_urls(text: str) -> str:
    return _URL.sub(lambda found: " " * len(found[0]), text)


def mentions_in(text: str, spans: list[Mention]) -> Iterator[Mention]:
    position = 0
    for span in spans:
        yield from _tokens(text, position, span.start, None)
        tokens = list(_tokens(text, span.start, span.end, span))
        # Such as `app/(shop)/[id]/page.tsx`, `src/{a,b}.py` and `My Notes/todo.md`.
        is_odd_path = len(tokens) > 1 and "/" in span.text.partition(" ")[0] + span.text[-40:]
        if is_odd_path and span.text.count(" ") < 3 and text[span.start : span.end] == span.text:
            yield span
        if not is_odd_path or " " in span.text or "=" in span.text:
            yield from tokens
        position = span.end
    yield from _tokens(text, position, len(text), None)


def _tokens(text: str, start: int, end: int, span: Mention | None) -> Iterator[Mention]:
    for found in _TOKEN.finditer(text, start, end):
        word, offset = found[0], found.start()
        if word[0] in "/." and text[offset - 1 : offset] in ("}", ">") and offset:
            continue  # The tail of a placeholder.
        word = word.rstrip(".:")
        if not span and "*" in word:  # Emphasis, unless it is next to a slash or a dot.
            inner = word if word.startswith(("**/", "*/", "*.")) else word.lstrip("*")
            offset += len(word) - len(inner)
            is_glob = inner.endswith(("/*", "/**")) and inner == word
            word = inner if is_glob else inner.rstrip("*.:")
        if not span and "/" in word and word[0] == word[-1] == "_":
            word, offset = word[1:-1], offset + 1
        if 1 < len(word) <= 300:
            alone = bool(span and span.text.removesuffix("()").rstrip("!:") == word)
            yield Mention(word, offset, bool(span), alone)


def is_said_absent(before: str, after: str) -> bool:
    """Whether the words around a thing say that it is, or should be, no more."""
    clause = _CLAUSE_END.split(before)[-1].replace("*", "")
    return bool(_ABSENT_BEFORE.search(clause) or _ABSENT_AFTER.match(after))


def is_negated(text: str, start: int) -> bool:
    """Whether it stands in a sentence such as "do not use X"."""
    sentence = re.split(r"[.;!?,](?:\s|$)", text[max(start - _REACH, 0) : start])[-1]
    return bool(_NEGATED.search(sentence))


def is_example(lead: str, text: str, start: int) -> bool:
    """Whether it illustrates a pattern. "See, for example, `a.py`" needs the thing to be there."""
    before = f"{lead[-_REACH:]} {text[max(start - 2 * _REACH, 0) : start].lstrip()}"
    cue = _EXAMPLES.search(before)
    return bool(cue and not _SENDS_THERE.search(before[: cue.start()].rpartition(". ")[2]))
