"""Whether a line says that a thing is there today, or only speaks of it.

`claims.py` drops what a line plainly denies. The cues here are far broader, and may be: they cost
a finding its alarm, but it is still reported.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from aimem.store.verify.claims import Line, sends_there, without_urls
from aimem.store.verify.resolver import Claim

A_FORM = "the sample may only show a form"
_WRAPS = 3  # Lines that are read on each side.
_REACH = 400
_NAME = "§"  # Stands for a name, whose own words are no cue.
_NAMES = re.compile(
    r"`[^`\n]*+`|\]\([^()]*+\)|(?<![\w.])(?!e\.g|i\.e)[\w.-]*\w[/_.]\w[\w/.-]*(?<!\.)"
)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!etc)(?<!vs)[.!?][*_)]{0,2}\s+(?![a-z])|; ")
_CLAUSE_END = re.compile(
    r"\s[-–—]\s|—|: |(?<!e\.g)(?<!i\.e)\. |, (?![§*]|and |or )|\b(?:but|instead(?! of))\b"
)
# "Do not call `close` on a `File`" warns against the call, and takes the `File` for granted.
_GOES_ON = re.compile(rf"{_NAME} (?:on|in|from|to|inside)\b")
_DATE = r"\b20\d\d-\d\d(?:-\d\d)?\b"
_BYGONE = r"legacy|deprecated|obsolete|retired|(?:former|previous|historical)ly|superseded|outdated"
_EARLIER = r"former|previous|historical"  # These may well be said of data.
_DATED_SECTION = re.compile(
    rf"(?i){_DATE}|\b(?:{_BYGONE}|{_EARLIER}|as of|old|removed|completed|achievements?"
    r"|lessons?|learnings|post-?mortems?|incidents?|case stud\w+|anti-?patterns?|to avoid"
    r"|migrat\w+ (?:from|to|guide)|active technologies|roadmap|plans|planned"
    r"|future)\b"
)
_DATED_SENTENCE = re.compile(
    rf"(?i){_DATE}|\b(?:{_BYGONE}|as of|no longer|any ?more|the old|used to be|is gone|are gone"
    r"|(?:was|were|been|is|are|be|got) (?:\w+ )?(?:removed|deleted|dropped|renamed|replaced|moved)"
    r"|(?:has|have) been \w+ (?:\w+ed)|re-?introduc\w+)\b"
)
_PAST_TENSE = re.compile(
    rf"(?i)\b(?:{_EARLIER}|was|were|had|did|old|v1|removed|replaced|migrated)\b|#\d{{2,}}"
)
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g\b|for example|for instance|such as|like\b|examples?\W{0,2}:)")
_NEGATION = re.compile(
    r"(?i)(?:\b(?:not|never|no|avoid|without|instead of|rather than|over)|n['’]t)\b"
    r"(?! (?:forget|skip|omit|only))|❌"
)
_DENIED_AFTER = re.compile(r"(?i)[^,:]{0,30}\b(?:is|are) (?:not|banned|forbidden|optional)\b")
_CONDITION = re.compile(
    r"(?i)\b(?:if (?:it|they|present|available|any|there|one|the (?:project|repo\w*))"
    r"|(?:when|where|if) (?:\S+ )?(?:absent|present|exists?)|fall ?back)\b|^\W*optional\b"
)
_CHECKLIST = re.compile(r"(?i)\b(?:if|whether) .{0,40}\b(?:already|exists?|present)\b")
_WRITES = re.compile(
    r"(?:[^-=]>>?|\btouch|\btee|\bcp(?: \S+)+|\bgit checkout \S+ --|\b[Cc]reate(?: \w+){0,2})"
    r" ++[`\"']?(?:\./)?$"
)
_MADE = re.compile(
    r"(?i)\b(?:create|write|save|store|put|place|generate|output|emit|produce|export)(?:s|e?d)?\b"
    r"|\b(?:written|add (?:an?|new))\b"
)
_COMMAND = re.compile(r"\s*+(?:[$>!] ?)?(?:[a-z./]|--?\w|[A-Z_]++=)")
_USED = re.compile(r"[!?]?(?:\(|\.\w|::|#\w|\s*+:?=[^=])")
_DEFINES = re.compile(r"\b(?:def|fn|fun|func|function|class|interface|struct|const|ARG|ENV) $")
_STYLE = re.compile(
    r"(?i)\b(?:style|naming|formatting|imports|comments|docstrings?|keyword|type hints)\b"
)
_NAMING = re.compile(r"(?i)\bnaming\b")
_MODEL = re.compile(r"(?i)\b(?:examples?|samples?|templates?|format|report|output|findings)\b")
_GOOD_OR_BAD = re.compile(r"(?i)^\W*+(?:good|bad|correct|wrong)\b|[✅❌✓✗]")
_ANY_ONE = re.compile(r"(?i)\b(?:specific|single|particular|individual|one) (?:test|file|spec)")
_INTRODUCES = re.compile(r"(?:^|[:(|–—]| -|\b(?:are|is|of|has|have|holds|contains))[\W\d]*+$")
_IMPORT = re.compile(r"\s*+(?:import|from|use|using|require|alias)\b")
_STATES_A_VERSION = re.compile(
    r"(?i)\b(?:requir\w+|needs?|must|us(?:es?|ing)|built|runs?|target\w*|minimum|version|stack"
    r"|prerequisites?|technolog\w+|dependenc\w+|frameworks?|runtime|language|install|overview)\b"
)
_OF_A_VERSION = re.compile(
    r"(?i)\+?[*`]{0,2} (?:\w+ )?(?:features?|apis?|syntax|release|idioms?|patterns?|improvements"
    r"|additions|docs|documentation|migration|style|support\w*|compatib\w+)\b"
    r"|\+[*`]{0,2} [a-z]{3,}s\b"
)
_ANOTHER_VERSION = re.compile(r"\+?[*`]{0,2}(?: ?[/–|,-] ?| (?:or|and|to|through) )[*`v]{0,2}\d")
_TERSE = 4  # Words. With no more, a version stands as in a list of what the project uses.
_REASONS = re.compile(
    r"(?i)\b(?:if|when|while|because|since|until|unless|so|which|due|keep|pin(?:ned)?|not|only)\b"
)


def _sentences(lines: list[str]) -> list[str]:
    """None ends between backticks."""
    text = _NAMES.sub(lambda name: re.sub(r"[.!?;]++[*_)]*+\s", " ", name[0]), "\n".join(lines))
    return _SENTENCE_END.split(text)


class Wording:
    """The words around a claim. Other names among them are blanked."""

    def __init__(self, line: Line, claim: Claim) -> None:
        self.line, self.claim = line, claim
        self.is_quoted = line.is_quoted(claim.start)
        self.before, self.after = line.text[: claim.start], line.text[claim.end :]

    @cached_property
    def _sentence(self) -> tuple[str, str, str]:
        """What stands before the name, the name, and what follows it. It may be wrapped."""
        line, start, end = self.line, self.claim.start, self.claim.end
        for span in line.spans:
            if span.start < end and start < span.end:
                start, end = min(start, span.start - 1), max(end, span.end + 1)
        is_wrapped = line.mode == "prose" and line.node.kind == "paragraph"
        near = range(max(line.number - _WRAPS, line.node.line), line.number + _WRAPS + 1)
        lines = [line.page[n - 1] for n in near if is_wrapped and n <= line.node.end_line]
        before = [each.text for each in lines if each.number < line.number]
        after = [each.text for each in lines if each.number > line.number]
        return (
            _sentences([*before, line.text[:start] + _NAME])[-1][:-1],
            line.text[start:end],
            _sentences([line.text[end:], *after])[0],
        )

    @property
    def sentence(self) -> str:
        return "".join(self._sentence)

    @property
    def beside(self) -> str:
        """The rest of the sentence, less any paths."""
        return re.sub(r"\S*/\S*", " ", " ".join(self._sentence[::2]))

    @cached_property
    def _words(self) -> tuple[str, str]:
        """Of code, only the comment is English."""
        if self.line.mode != "prose" and self.claim.start < self.line.comment_start:
            return "", _NAMES.sub(_NAME, self.line.text[self.line.comment_start :])
        before, after = (re.sub(r"\s++", " ", _NAMES.sub(_NAME, s)) for s in self._sentence[::2])
        return before[-_REACH:], after[:_REACH]

    @property
    def _clause(self) -> str:
        """As far as the name."""
        return _CLAUSE_END.split(self._words[0] + _NAME)[-1]

    @cached_property
    def is_literal(self) -> bool:
        """Whether a reader would open it or type it as it stands, which is seldom mere talk."""
        claim = self.claim
        if claim.kind == "command":
            return claim.form not in ("agent", "tool") and " " in claim.subject
        if claim.kind == "path":
            return claim.form == "drawn" or "/" in claim.subject.replace("\\", "/").strip("./")
        return claim.kind in ("link", "span", "glob")

    @property
    def is_struck_out(self) -> bool:
        return bool(self.before.count("~~") % 2)

    def doubts(self) -> Iterator[str]:
        """Why the line may be true without the thing."""
        line, claim, (before, after) = self.line, self.claim, self._words
        above = [
            _NAMES.sub(_NAME, parent.text) for parent in line.parents if parent.mode == "prose"
        ]
        if any(map(_DATED_SECTION.search, above[-3:])):
            yield "its section may tell of another time"
        if _DATED_SENTENCE.search(f"{before} {after}"):
            yield "the line may tell of another time"
        is_a_check = any(_CHECKLIST.search(lead_in) for lead_in in above[-1:])
        if is_a_check or (_CONDITION.search(f"{before} {after}") and claim.kind != "link"):
            yield "the line allows for its absence"
        is_modelled = claim.kind == "span" and any(map(_MODEL.search, above[-2:]))
        if is_modelled or (line.mode == "shell" and self._is_in_a_specimen()):
            yield "it stands in a specimen of some text"
        if claim.kind == "version":
            yield from self._version_doubts(above)
        if self.is_literal:
            return
        if _PAST_TENSE.search(f"{before} {after}"):
            yield "the line may tell of another time"
        is_a_convention = claim.kind == "symbol" and any(map(_NAMING.search, above[-1:]))
        if is_a_convention or (_EXAMPLE.search(before) and not sends_there(before)):
            yield "it may be only an example"
        if _NEGATION.search(_GOES_ON.split(self._clause)[-1]) or _DENIED_AFTER.match(after):
            yield "the line may be warning against it"
        if claim.kind == "symbol" and self.is_only_in_samples and not self._is_used():
            yield A_FORM
        if claim.kind == "signature" and line.mode == "code" and _DEFINES.search(self.before):
            yield A_FORM

    @property
    def is_to_be_made(self) -> bool:
        """Whether the line has somebody write it, or write into it."""
        return bool(_MADE.search(self._clause)) and not sends_there(self._words[0])

    @property
    def opens_a_list(self) -> bool:
        """Whether the names are given as what there is, and not as a sentence's objects."""
        return bool(_INTRODUCES.search(self.before))

    @property
    def picks_one_of_many(self) -> bool:
        """As in "`pytest a.py` runs a single file"."""
        line = self.line
        above = line.page[line.number - 2].text if line.sample else ""
        return bool(_ANY_ONE.search(f"{above} {line.text}"))

    def _is_in_a_specimen(self) -> bool:
        """A fence with no language may hold a commit message or a report, and no commands."""
        is_first = not self.before.strip(" \t-*>→")
        is_plain = self.line.node.language in ("", "text", "txt")
        return is_plain and not (is_first or _COMMAND.match(self.line.text) or "→" in self.before)

    @cached_property
    def is_only_in_samples(self) -> bool:
        written = self.line.text[self.claim.start : self.claim.end]
        name = re.compile(rf"(?<!\w){re.escape(written)}(?!\w)")
        return not any(each.mode == "prose" and name.search(each.text) for each in self.line.page)

    def makes(self, path: str) -> bool:
        """Whether the document has a step that writes that file."""
        lines = (line.text.rpartition(path) for line in self.line.page)
        return any(found and _WRITES.search(before[-_REACH:]) for before, found, _ in lines)

    def defines(self, name: str) -> bool:
        """Whether one of the document's samples does."""
        lines = (line.text.partition(name) for line in self.line.page if line.mode != "prose")
        return any(found and _DEFINES.search(before[-12:]) for before, found, _ in lines)

    def _is_used(self) -> bool:
        """Whether the sample would fail without it."""
        line = self.line
        is_used = _USED.match(self.after) or _IMPORT.match(line.text) or self.before.strip() == "<"
        is_run = self.claim.start < line.comment_start and (is_used or line.mode == "shell")
        return bool(is_run) and not self._shows_a_style()

    def _shows_a_style(self) -> bool:
        """Whether the sample is there for how it is written, whatever names it has."""
        headings = (parent.text for parent in self.line.parents[-2:] if parent.mode == "prose")
        remarks = (line.text[line.comment_start :] for line in self.line.sample)
        return any(map(_STYLE.search, headings)) or any(map(_GOOD_OR_BAD.search, remarks))

    def _version_doubts(self, above: list[str]) -> Iterator[str]:
        """ "Use `os.Root` (Go 1.24)" says when a feature came, and stays true."""
        said = " ".join(self._words)
        is_aside = re.search(r"\([\w. ]{1,20}$", self.before) and re.match(r"\+?\)", self.after)
        is_terse = len(re.findall(r"\b[a-z]{2,}\b", said)) <= _TERSE
        is_stated = is_terse or any(map(_STATES_A_VERSION.search, [said, *above[-1:]]))
        if is_aside or _OF_A_VERSION.match(self.after) or not is_stated:
            yield "the line may only say what that version brought"
        if _ANOTHER_VERSION.match(self.after):
            yield "the line gives more than one version"

    @property
    def builds_on_its_number(self) -> bool:
        """Whether the sentence says more that follows from the value or the version."""
        claim, after = self.claim, self._sentence[2]
        if _REASONS.search(" ".join(self._words)):
            return True
        if claim.kind == "value":  # As in "300 (5 minutes)".
            return bool(re.search(r"(?<![\w.])\d", after))
        name, number = claim.name.split()
        said = f"{self.before}{_NAME}{self.after}".lower()
        is_explained = re.match(r"\+?[*`]{0,2}(?: \(| for | with )", self.after)
        others = re.findall(rf"(?<![a-z]){re.escape(name)}\W{{0,3}}v?\d", said)
        return bool(is_explained or others or re.search(rf"(?<![\d.]){re.escape(number)}\b", said))


def prose_of(text: str) -> str:
    """Its words less its names, however it is wrapped or styled."""
    return " ".join(re.findall(r"[^\W\d_]+", _NAMES.sub(" ", without_urls(text)).lower()))
