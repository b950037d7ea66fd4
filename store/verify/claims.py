"""Reads a statement's lines for what they may claim: the names in them, and how each is meant."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from aimem.store.documents import parse

Mode = Literal["prose", "shell", "code", "tree"]

# How a skill or a hook says "in my own folder", or "in the project".
_OWN_FOLDER = re.compile(r""""?(?:\$\{?\w{1,20}_(?:SKILL|PROJECT)_DIR\}?|\{baseDir\})"?/""")
# A page that has a branch for each of two rivals is written for projects of either kind.
_RIVALS = ("maven gradle", "npm yarn pnpm bun", "pip poetry uv pdm pipenv")
_BRANCH = re.compile(
    r"(?i)[\W\d]{0,20}+(?:(?:check )?for |(?:if )?(?:using|with) |if )?"
    rf"({'|'.join(' '.join(_RIVALS).split())})(?: projects?)?[*_]{{0,2}}(?::|\s*$)"
)
_CODE_SPAN = re.compile(r"(?<!`)(`{1,2})([^`]{1,400})\1(?!`)")
_URL = re.compile(r"(?<![\w+])(?:[a-z][a-z+]{1,11}://|www\.|mailto:)[^\s`)>\"']*+")
# Chinese and Japanese put no space between a name and the words around it.
_TOKEN = re.compile(r"(?:[^\W\u2e80-\uffef]|[@.~$/*:#+\\-])++")
_CLAUSE_END = re.compile(
    r"[.;!?](?:\s|$)|\s[-–—]\s|\b(?:but|(?<!used to )use|see|now|instead(?! of))\b", re.I
)
_NEGATION = r"(?:\b(?:not|never|no|avoid|without)|n['’]t)\b"
_NEGATED = re.compile(_NEGATION, re.I)


def _cues(pattern: str, flags: int) -> re.Pattern[str]:
    """None starts inside a word, but for "n't". Not to try them there is several times quicker."""
    return re.compile(rf"(?:(?<!\w)|(?=[n,(])(?!n\w))(?:{pattern})", flags)


# "Never run `tools/wipe`" names a real file; "do not recreate `legacy.py`" does not.
_ABSENT_BEFORE = _cues(
    _NEGATION + r" (?:\w+ )?(?:re-?)?(?:create|introduce|add|restore|bring back|longer)\b"
    r"(?!.*\b(?:to|in|into|under|inside|from)\b)"
    r"|\b(?:removed|deleted|dropped|retired|formerly|previously|replace[sd]|renamed"
    r"|(?:moved|migrated|migrating|switched|ported|upgraded)(?: \w+){0,2} (?:from|off)"
    r"|there (?:is|are) no|instead of|rather than|no more|the old)\b"
    r"(?!.*\b(?:to|in|into|by|with|from|when|if)\b)"
    r"|(?:^|[,(] ?)(?:not|no) \W{0,3}$"
    r"|(?<!is )(?<!are )(?<!be )\bused to (?:be|live|sit|use|have|call|run)\b"
    r"|\b(?:originally|historically|in the past|once (?:had|used|was|lived))\b"
    r"|\b(?:(?:was|were) (?:called|named|known as|in)|lived (?:in|at|under)) \W{0,3}$"
    # It is allowed for that it may not be there.
    r"|\b(?:(?:look|check|search|scan) for|check (?:if|whether)) (?:`[^`]*+`,? (?:or |and )?)*+`?$"
    r"|\bif (?:present|available|it exists)\W{1,4}$|^\W*+fallback\W{1,5}$",
    re.I,
)
# "We used X" may tell of what is still in use, but not if the sentence says when that ended.
_PAST_TENSE = re.compile(
    r"(?i)\b(?:(?:we|it|they) (?:used|had|ran|relied on)|(?:was|were) \w++ (?:by|in|with|on))"
    r" \W{0,3}$"
)
_ENDED = re.compile(r"(?i)[^.;,]{0,60}\b(?:until|before (?:the|we|v?\d)|at first|back then)")
# A plan to do away with it is not made false by being carried out.
_PLANNED = re.compile(
    r"(?i)(?:^|: |\b(?:will|should|then|to) )\W{0,6}(?:delete|remove|rename|move) \W{0,3}$"
)
_QUALIFIES = re.compile(r" (?!as\b)[a-z]{2,20}s\b")  # "Move Redis keys" does not move Redis.
_ABSENT_AFTER = re.compile(
    r"(?:`?,? (?:and |or )?`[^`]*+`)*+"  # The rest of a list.
    r"\W{0,4}(?:\w+ )?(?:(?:is|are|was|were|(?:has|have) been|will be) (?:now )?"
    r"(?:removed|deleted|gone|dropped|retired|renamed|moved|replaced)"
    r"|(?<!is )(?<!are )used to (?:be|live|sit|have)\b|(?:was|were) the (?:old|first)"
    r"|(?:is|are) (?:now )?(?:obsolete|no more)|no longer\b"
    r"|do(?:es)?(?: not|n['’]t) exist|if (?:it exists|present))",
    re.I,
)
_FORBIDDEN = re.compile(
    rf"(?i){_NEGATION}\W{{0,3}} "
    r"(?:(?:us(?:e|ing)|call(?:ing)?|import) (?:\w++ ){0,2})?[`*]{0,3}$"
)
_ASKED_FOR = re.compile(rf"(?i){_NEGATION}[^.,;:]* without\b")  # "Never query without X"
# "Do not keep copies (e.g. X)". After a comma or a "without", the example may be of the right way.
_FORBIDS_A_KIND = re.compile(
    r"(?i)\b(?:do not|don['’]t|never|avoid) (?!forget|skip|omit|remove|delete|edit|modify|change)"
    r"\w++(?:(?!\b(?:use|instead|without|but|unless|except|outside|before|in|from)\b)[^.,;:—])*+$"
)
_IN_ANY_PROJECT = re.compile(
    r"(?i)\b(?:(?:an?|any|every) (?:\w++ )?(?:project|repo|repository)|projects|repositories) "
    r"(?:with|containing|that (?:has|have|contains?)) an? `([\w.-]++)`"
)
_HISTORY = re.compile(
    r"(?i)\W*+(?:change ?log|recent (?:changes|updates)|(?:version|release) history|removed)\W*+"
)
_EXAMPLES = re.compile(
    r"(?i)\b(?:e\.g\.|for example|for instance|such as|examples?(?=:))[,:]? "
    r"(?:`[^`]++`,? (?:or |and )?)*+`?$"
)
_SENDS_THERE = re.compile(r"(?i)\b(?:see|read|look|refer|follow|copy|run|open|check)\b")
_LIKENED_BEFORE = re.compile(
    r"(?i)\b(?:similar(?:ly)? to|unlike|analogous to|akin to|inspired by|modell?ed (?:on|after)"
    r"|(?:much|just|works?|behaves?) like|equivalent (?:of|to)|the way|as opposed to"
    r"|compared (?:to|with)"
    r"|think)(?: \w++){0,2} \W{0,3}$"
)
_LIKENED_AFTER = re.compile(r"\W{0,2}-(?:style|like|inspired|compatible)\b")
_SENTENCE_END = re.compile(r"[.;!?](?:\s|$)")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""" + r"|`[^`]*+`")
_COUNTEREXAMPLE = re.compile(
    r"❌|🚫|✗|^\W*+(?:bad|wrong|incorrect|avoid|don['’]t|do not|never|old|deprecated"
    r"|before(?! \w))\b",
    re.I,
)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--|/\*|<!--)\s")
_COMMAND = re.compile(r"\s*+(?:[$>!] ?)?(?:[a-z./]|--?\w|[A-Z_]++=)")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "fish", "powershell", "text", "txt")
_NOT_CLAIMS = ("diff", "patch", "markdown", "md", "mermaid")
_READ = ("prose", "heading", "header", "row", "code", "tree")  # The kinds of line that say things.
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
    return _URL.sub(_blank, text)


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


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
    is_planned = _PLANNED.search(clause) and not _QUALIFIES.match(after)
    is_over = _PAST_TENSE.search(clause) and _ENDED.match(after)
    return bool(
        is_planned or is_over or _ABSENT_BEFORE.search(clause) or _ABSENT_AFTER.match(after)
    )


def is_negated(text: str, start: int) -> bool:
    """Whether it stands in a sentence such as "do not use X"."""
    sentence = re.split(r"[.;!?,](?:\s|$)", text[max(start - _REACH, 0) : start])[-1]
    return bool(_NEGATED.search(sentence))


def is_forbidden(before: str) -> bool:
    """As in "do not use X", which is best obeyed by doing away with X."""
    before = re.sub(r"\s++", " ", before)  # The line may continue an indented bullet.
    cue = _EXAMPLES.search(before)
    is_its_example = cue and _FORBIDS_A_KIND.search(before[: cue.start()].rstrip(" ,("))
    is_its_object = _FORBIDDEN.search(before[-50:]) and not _ASKED_FOR.search(before)
    return bool(is_its_example or is_its_object)


@lru_cache(maxsize=4)
def generic_files(first: Line) -> frozenset[str]:
    """Those that a document speaks of as any project's, as in "a project with a `tox.ini`"."""
    return frozenset(name for line in first.page for name in _IN_ANY_PROJECT.findall(line.text))


def is_example(lead: str, text: str, start: int) -> bool:
    """Whether it illustrates a pattern. "See, for example, `a.py`" needs the thing to be there."""
    before = f"{lead[-_REACH:]} {text[max(start - 2 * _REACH, 0) : start].lstrip()}"
    cue = _EXAMPLES.search(before)
    return bool(cue and not sends_there(before[: cue.start()]))


def sends_there(before: str) -> bool:
    """Whether the sentence so far tells the reader to go to what comes next."""
    return bool(_SENDS_THERE.search(before.rpartition(". ")[2]))


def follows_for_example(text: str, start: int) -> bool:
    """Whether it follows "e.g." or the like, even where the reader is sent there."""
    return bool(_EXAMPLES.search(text, max(start - 2 * _REACH, 0), start))


def is_likened(before: str, after: str) -> bool:
    """Whether it is only what something is compared with, as in "similar to Redux"."""
    return bool(_LIKENED_BEFORE.search(before) or _LIKENED_AFTER.match(after))


class Line:
    """A line of the document model, with what it mentions."""

    def __init__(self, source: parse.Line, page: list[Line], folder: str) -> None:
        self.number, self.raw, self.node = source.number, source.text, source.node
        said = source.text if source.kind in _READ else ""
        self.text = _OWN_FOLDER.sub(_blank, without_urls(said))  # The same columns.
        self.mode: Mode = "prose"
        if self.node.kind == "code":
            is_shell = self.node.language in _SHELLS
            self.mode = "tree" if source.kind == "tree" else "shell" if is_shell else "code"
        self.page = page  # Every line of its document.
        self.parents = tuple(page[parent.number - 1] for parent in source.parents)
        self.folder = folder  # That of its file: from the root, or absolute if outside it.
        self.lead = page[source.before.number - 1].text if source.before else ""
        self.rest = ""  # The next line of its paragraph.
        if source.before:
            page[source.before.number - 1].rest = self.text.lstrip(" >")
        self.sample: list[Line] = []  # Every line of its fence.
        headings = (parent for parent in source.parents if parent.kind == "heading")
        self.ignored = source.ignored or any(_HISTORY.fullmatch(h.text) for h in headings)
        self.is_note = False  # It was written about the code of one moment, and not as a guide.

    def sentence(self, start: int, end: int) -> tuple[int, int]:
        """The columns of the sentence, or the table's row, in which those columns stand."""
        earlier = _SENTENCE_END.finditer(self.text, max(start - 2 * _REACH, 0), start)
        first = max((found.end() for found in earlier), default=max(start - 2 * _REACH, 0))
        later = _SENTENCE_END.search(self.text, end, end + 2 * _REACH)
        return first, later.start() if later else min(end + 2 * _REACH, len(self.text))

    def is_quoted(self, column: int) -> bool:
        return any(span.start <= column < span.end for span in self.spans)

    def follows_a_variable(self, column: int) -> bool:
        """Whether a path there continues one such as `${CLAUDE_SKILL_DIR}/`."""
        before = _OWN_FOLDER.finditer(self.raw, max(column - _REACH, 0), column)
        return any(found.end() == column for found in before)

    def is_literal(self, start: int, end: int) -> bool:
        """Whether those columns are the whole of a string in a sample."""
        strings = _STRING.finditer(self.text, 0, end + 1) if end < 4 * _REACH else ()
        return any(found.span() == (start - 1, end + 1) for found in strings)

    @property
    def is_a_command(self) -> bool:
        """Whether a fenced line opens as one would."""
        return bool(_COMMAND.match(self.text))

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


def read_lines(page: parse.Page, folder: str = "", *, is_note: bool = False) -> list[Line]:
    lines: list[Line] = []
    for source in page.lines:
        lines.append(Line(source, lines, folder))
        lines[-1].is_note = is_note
    for node in page.walk():
        if node.kind == "code":
            _read_sample(node, lines[node.line - 1 : node.end_line])
    _skip_alternatives(lines)
    return lines


def _skip_alternatives(lines: list[Line]) -> None:
    """What stands under "For Maven:" claims nothing, where there is a "For Gradle:" too."""
    branches = (line.mode == "prose" and _BRANCH.match(line.text) for line in lines)
    tools = {number: found[1].lower() for number, found in enumerate(branches, 1) if found}
    offered = [set(rivals.split()).intersection(tools.values()) for rivals in _RIVALS]
    optional = {tool for some in offered if len(some) > 1 for tool in some}
    for line in lines if optional else ():
        line.ignored |= any(tools.get(each.number) in optional for each in (line, *line.parents))


def _read_sample(node: parse.Node, lines: list[Line]) -> None:
    """What a sample shows as the wrong way claims nothing."""
    lead_in = node.lead_in.content if node.lead_in else ""
    # Such as "Bad:". A longer sentence may well go on to say what to do instead.
    is_warning = len(lead_in.split()) <= 3 and bool(_COUNTEREXAMPLE.search(lead_in))
    is_warned = False
    for line in lines:
        remark = line.text[line.comment_start :]
        if remark.strip() == line.text.strip():
            is_warned = bool(_COUNTEREXAMPLE.search(remark))
        line.ignored |= is_warning or is_warned or "❌" in remark or node.language in _NOT_CLAIMS
        line.sample = lines
