"""Reads a statement's lines for the words that could name something, each in its context."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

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


# Gives each line of Markdown its context: fence, heading, parent bullet or drawn tree. The parser
# that splits files into statements keeps no columns, which a fix needs.
Mode = Literal["prose", "shell", "code", "tree"]

_IGNORE = re.compile(r"<!--\s*+aimem:\s*+ignore\s*+-->")
_FENCE = re.compile(r"[\s>]*+(?:[-*+] |\d{1,9}[.)] )?(`{3,}+|~{3,}+)\s*+([^`\s]*+)[^`]*+")
_HEADING = re.compile(r" {0,3}(#{1,6})\s")
_BULLET = re.compile(r"([\s>]*+)(?:[-*+]|\d{1,9}[.)])\s")
BRANCHES = " \t\xa0│|├└┣┗┃─━`+\\-"
_DRAWN = re.compile(r"[├└┣┗]|[|`+]-- ")
_COUNTEREXAMPLE = re.compile(
    r"❌|🚫|✗|^\W*+(?:bad|wrong|incorrect|avoid|don['’]t|do not|never|old|deprecated"
    r"|before(?! \w))\b",
    re.I,
)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--|/\*|<!--)\s")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "fish", "powershell", "text", "txt")
_NOT_CLAIMS = ("diff", "patch", "markdown", "md", "mermaid")
_DEEPEST = 12


class Line:
    def __init__(
        self, number: int, text: str, mode: Mode, parents: tuple[Line, ...], folder: str
    ) -> None:
        self.number = number
        self.raw = text
        self.text = without_urls(text)  # In the same columns.
        self.mode = mode
        self.parents = parents[-_DEEPEST:]  # Outermost first.
        self.folder = folder  # That of its file: from the root, or absolute if outside it.
        self.lead = ""  # The line before, if this one continues its sentence.
        self.sample: list[Line] = []  # Every line of its fence.
        self.ignored = False

    @cached_property
    def spans(self) -> list[Mention]:
        return code_spans(self.text) if self.mode == "prose" else []

    @cached_property
    def mentions(self) -> list[Mention]:
        return list(mentions_in(self.text, self.spans))

    @cached_property
    def marked(self) -> list[Mention]:
        """Its mentions, less the plain lower-case words of a sentence, which are most of them."""
        return [m for m in self.mentions if m.quoted or not (m.text.isalpha() and m.text.islower())]

    @cached_property
    def comment_start(self) -> int:
        """Where a fenced line's trailing comment begins; its length if it has none."""
        found = None if self.mode == "prose" else _COMMENT.search(self.text)
        return found.start() if found else len(self.text)

    @cached_property
    def place(self) -> str | None:
        """The folder that it names for the lines below it."""
        for mention in self.mentions:
            folder, slash, name = mention.text.rpartition("/")
            is_entry = self.mode == "tree" and mention.text.strip("-+")
            if is_entry or (slash and not mention.text.startswith(("~", "$", "/"))):
                path = folder if "." in name[1:] or "*" in name else mention.text
                return path.removeprefix("./").strip("/") or None
        return None

    @cached_property
    def bases(self) -> tuple[str, ...]:
        """Folders that a path on this line may be relative to, the likeliest first."""
        places = [parent.place for parent in self.parents if parent.place]
        nested = ["/".join(places[start:]) for start in range(len(places))]
        return tuple(dict.fromkeys([*nested, *reversed(places)]))


def read_lines(texts: Sequence[str], folder: str = "") -> list[Line]:
    return list(_Reader(texts, folder).lines())


class _Reader:
    def __init__(self, texts: Sequence[str], folder: str) -> None:
        self._texts, self._folder = texts, folder
        self._headings: list[tuple[int, Line]] = []
        self._lead_in: list[Line] = []
        self._bullets: list[tuple[int, Line]] = []
        self._item: list[Line] = []  # The lines of the bullet or paragraph being read.
        self._ignores_block = False

    def lines(self) -> Iterator[Line]:
        index = 0
        while index < len(self._texts):
            if fence := _FENCE.fullmatch(self._texts[index]):
                fenced = self._fence(index, fence[1], fence[2].lower())
                yield from fenced
                index += len(fenced)
            else:
                yield self._prose(index)
                index += 1

    def _parents(self) -> tuple[Line, ...]:
        return (*(h for _, h in self._headings), *self._lead_in, *(b for _, b in self._bullets))

    def _prose(self, index: int) -> Line:
        text = self._texts[index]
        heading, bullet = _HEADING.match(text), _BULLET.match(text)
        if heading:
            self._headings = [h for h in self._headings if h[0] < len(heading[1])]
        if bullet:
            self._bullets = [b for b in self._bullets if b[0] < len(bullet[1])][-_DEEPEST:]
        is_row = text.lstrip().startswith("|")
        starts_paragraph = text[:1].strip() and not (self._item or bullet or is_row)
        if heading or starts_paragraph:
            self._lead_in, self._bullets = [], []
        if heading or bullet or is_row or not text.strip():
            self._ignores_block &= bool(text.strip()) or not self._item
            self._item = []
        line = Line(index + 1, text, "prose", self._parents(), self._folder)
        if heading:
            self._headings.append((len(heading[1]), line))
        elif bullet:
            self._bullets.append((len(bullet[1]), line))
        elif not self._bullets and text.rstrip(" *_").endswith(":"):
            self._lead_in = [line]
        if text.strip() and not heading:
            self._continue_item(line)
        return line

    def _continue_item(self, line: Line) -> None:
        if _IGNORE.fullmatch(line.text.strip()):
            self._ignores_block, self._item = True, []
            return
        line.lead = self._item[-1].text if self._item else ""
        line.ignored = self._ignores_block or bool(self._item and self._item[-1].ignored)
        self._item.append(line)
        if not line.ignored and _IGNORE.search(line.text):
            for wrapped in self._item:
                wrapped.ignored = True

    def _fence(self, start: int, mark: str, language: str) -> list[Line]:
        end = start + 1
        while end < len(self._texts) and not self._texts[end].lstrip(" \t>").startswith(mark):
            end += 1
        inside = self._texts[start + 1 : end]
        mode: Mode = "shell" if language in _SHELLS else "code"
        if any(map(_DRAWN.search, inside)) or (mode == "shell" and _is_listing(inside)):
            mode = "tree"
        outer = self._parents()
        lead_in = self._item[-1:] or self._lead_in
        ignored = self._ignores_block or language in _NOT_CLAIMS
        ignored |= any(lead.ignored or _is_warning(lead.text) for lead in lead_in)
        ignored |= bool(_IGNORE.search(self._texts[start]))
        lines, warned = [Line(start + 1, "", mode, outer, self._folder)], False
        branches: list[tuple[int, Line]] = []
        for number, text in enumerate(inside, start + 2):
            depth = len(text) - len(text.lstrip(BRANCHES)) if mode == "tree" else 0
            branches = [branch for branch in branches if branch[0] < depth][-_DEEPEST:]
            line = Line(number, text, mode, (*outer, *(b for _, b in branches)), self._folder)
            branches.append((depth, line))
            remark = text[line.comment_start :]
            if remark.strip() == text.strip():
                warned = bool(_COUNTEREXAMPLE.search(remark))
            line.ignored = ignored or warned or "❌" in remark or bool(_IGNORE.search(text))
            lines.append(line)
        for line in lines:
            line.sample = lines
        if end < len(self._texts):
            lines.append(Line(end + 1, "", mode, outer, self._folder))
        self._item, self._ignores_block = [], False
        return lines


def _is_warning(lead_in: str) -> bool:
    """Such as "Bad:". A longer sentence may well go on to say what to do instead."""
    return len(lead_in.split()) <= 3 and bool(_COUNTEREXAMPLE.search(lead_in))


def _is_listing(texts: Sequence[str]) -> bool:
    """A tree that is drawn with nothing but indentation."""
    firsts = [text.split()[0] for text in texts if text.strip()]
    return len(firsts) > 1 and firsts[0].endswith("/") and any(t[:1] == " " for t in texts)
