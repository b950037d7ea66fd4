"""Whether a line says that a thing is there today, or only speaks of it.

`claims.py` drops what a line plainly denies. The cues here are far broader, and may be: they cost
a finding its alarm, but it is still reported.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from aimem.store.documents.parse import cell_spans
from aimem.store.verify.claims import Line, sends_there, without_urls
from aimem.store.verify.resolver import Claim

A_FORM = "the sample may only show how to write such code"
_WRAPS = 3  # Lines that are read on each side.
_REACH = 400
_NAME = "§"  # Stands for a name, whose own words are no cue.
_HERE = "¤"  # Stands for the name in question.
_NAMES = re.compile(
    r"`[^`\n]*+`|\]\([^()]*+\)|(?<![\w.-])(?!e\.g|i\.e)[\w.-]*\w[/_.]\w[\w/.-]*(?<!\.)"
)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!etc)(?<!vs)[.!?][*_)]{0,2}\s+(?![a-z])|; ")
_STOP = re.compile(r"(?<![.!?;])[.!?;]++[*_)]*+\s")
_CLAUSE_END = re.compile(
    r"\s[-–—]\s|—|: |(?<!e\.g)(?<!i\.e)\. |, (?![§*]|and |or )|\b(?:but|instead(?! of))\b"
)
# "Do not call `close` on a `File`" warns against the call, and takes the `File` for granted.
_GOES_ON = re.compile(rf"{_NAME} (?:on|in|from|to|inside)\b")
_DATE = r"(?<!version )(?<!updated )(?<!updated: )\b20\d\d-\d\d(?:-\d\d)?\b"
_BYGONE = r"legacy|deprecated|obsolete|retired|superseded|outdated|former|previous"
_HISTORY_SECTION = re.compile(
    rf"(?i){_DATE}|\b(?:as of|removed|completed|achievements?|lessons? (?:learned|from)|learnings"
    r"|post-?mortems?|incident (?:log|history|report)|case stud\w+|migrat\w+ (?:from|to|guide)"
    r"|active technologies|roadmap|(?:active|future|implementation) (?:plans|work)"
    r"|planned|pending|shipped)\b"
)
# A legacy service is still there, so these say nothing of a path.
_DISOWNED_SECTION = re.compile(rf"(?i)\b(?:{_BYGONE}|old|historical|anti-?patterns?|to avoid)\b")
_DATED = re.compile(
    rf"(?i){_DATE}|\b(?:(?:former|previous|historical)ly|as of|no longer|any ?more|used to be"
    r"|(?:is|are) gone|(?:was|were|been|got) (?:\w+ )?(?:removed|deleted|dropped|renamed|replaced"
    rf"|moved)|re-?introduc\w+)\b|\b(?:{_BYGONE}|the old)(?=\W{{1,4}}(?:\w+ )?{_HERE})"
    rf"|(?<={_HERE})\W{{1,5}}(?:(?:is |are )?(?:now )?(?:removed|deleted|dropped)"
    rf"|(?:is )?(?:{_BYGONE}))\b"
)
# To name what is to be left behind is the very point of these.
_OLD_COLUMN = re.compile(
    rf"(?i)^\W*(?:{_BYGONE}|old|before|from|was|removed|wrong|bad|avoid|instead of|don['’]t)\b|❌"
)
_REPLACED = re.compile(
    rf"(?i)\b(?:replace|convert|migrate|swap|rename)\b[^.;{_NAME}]{{0,30}}{_HERE}"
    rf"|^[^→]*{_HERE}[^→{_NAME}]{{0,3}}→[^→]{{0,3}}{_NAME}[^→]*$"
)
_GUIDE = re.compile(
    r"(?i)(?:migration|upgrade)[ _-]guide|(?:migrat|upgrad)(?:e|ing)[ _-](?:\w+[ _-])?(?:from|to)\b"
    r"|(?<!db[ _-])(?<!database[ _-])(?<!schema[ _-])(?<!data[ _-])(?<=\w[ _-])migration(?:$|[./])"
)
_PAST_TENSE = re.compile(r"(?i)(?<!that )(?<!which )\b(?:was|were|had|did|migrated)\b|#\d{2,}")
_EXAMPLE = re.compile(
    r"(?i)\b(?:e\.g\b\.?|for example|for instance|such as|like\b|examples?\W{0,2}:)"
)
_NEGATION = re.compile(
    r"(?i)\b(?:not|never|no|avoid|without|instead of|rather than|\w+n['’]t|prefer .* over)\b"
    r"(?! (?:forget|skip|omit|only))"
)
_MARKED_WRONG = re.compile(
    r"(?:[❌🚫✗]|(?i:\b(?:wrong|bad|forbidden)\**:))(?:(?!→|->|use)[^✅✓])*+$"
)
_DENIED_AFTER = re.compile(
    r"(?i)[^,:]{0,30}\b((?:is|are) (?:not (?:used|needed|allowed)|banned|forbidden|optional))\b"
)
_CONDITION = re.compile(
    r"(?i)\b(?:if (?:present|available|any(?! \w)|there is one|the (?:project|repo\w*) \w+)"
    rf"|(?:when|where|if) (?:(?:it|they|one|{_HERE}) )?(?:is |are )?(?:absent|present|exists?)"
    rf"|falls? back (?:to|on)(?= {_HERE}))\b|^\W*optional(?=\W*:)"
)
_CHECKLIST = re.compile(r"(?i)\b(?:if|whether) .{0,40}\b(?:already|exists?|present|matches)\b")
_WRITES = re.compile(
    r"(?:[^-=]>>?|\btouch|\btee|\bcp(?: \S+)+|\bgit checkout \S+ --|\b[Cc]reate(?: \w+){0,2})"
    r" ++[`\"']?(?:\./)?$"
)
_MADE = re.compile(
    r"(?i)(?:^\W*|\b(?:and|then|to|should|must|will|always) )"
    r"(?:create|write|save|store|put|place|generate|output|add (?:an?|new)) (?!is\b)"
    r"|\b(?:creates|writes|saves|generates|outputs|emits|produces"
    r"|(?:created|written|saved|generated) (?:to|in|into|at|under))\b"
)
_USED = re.compile(r"[!?]?(?:\(|\.\w|::|#\w|\s*+:?=[^=])")
_DEFINES = re.compile(r"\b(?:def|fn|fun|func|function|class|interface|struct|const|ARG|ENV) $")
_STYLE = re.compile(
    r"(?i)\b(?:style|naming|formatting|imports?|comments|docstrings?|keyword|type hints)\b"
)
_NAMING = re.compile(r"(?i)\b(?:naming|docstrings)\b")
_MODEL = re.compile(r"(?i)\b(?:examples?|samples?|templates?|format|report|output|findings)\b")
_GOOD_OR_BAD = re.compile(r"(?i)^\W*+(?:good|bad|correct|wrong)\b|[✅❌✓✗]")
_ANY_ONE = re.compile(r"(?i)\b(?:specific|single|particular|individual|one) (?:test|file|spec)")
_INTRODUCES = re.compile(r"(?:^|[:(|–—]| -|\b(?:are|is|of|has|have|holds|contains))[\W\d]*+$")
_IMPORT = re.compile(r"\s*+(?:import|from|use|using|require|alias)\b")
_STATES_A_VERSION = re.compile(
    r"(?i)\b(?:requir\w+|needs?|must|us(?:es?|ing)|built|runs?|target\w*|minimum|version|stack"
    r"|written (?:in|for)|expects?"
    r"|prerequisites?|technolog\w+|dependenc\w+|frameworks?|runtime|language|install|overview)\b"
)
_OF_A_VERSION = re.compile(
    r"(?i)\+?[*`]{0,2} (?:\w+ )?(?:features?|apis?|syntax|release|idioms?|patterns?|improvements"
    r"|additions|docs|documentation|migration|style|support\w*|compatib\w+)\b"
    r"|\+[*`]{0,2} [a-z]{3,}s\b"
)
_ANOTHER_VERSION = re.compile(r"\+?[*`]{0,2}(?: ?[/–|,-] ?| (?:or|and|to|through) )[*`v]{0,2}\d")
_TERSE = 4  # Words. With no more, a version stands as in a list of what the project uses.
_LABEL = 2  # Words before the number. "Frontend (React 18)" is no footnote.
_REASONS = re.compile(
    r"(?i)\b(?:if|when|while|because|since|until|unless|so|which|due|keep|pin(?:ned)?|not|only)\b"
)


def _sentences(lines: list[str]) -> list[str]:
    """None ends between backticks."""
    text = _NAMES.sub(lambda name: _STOP.sub(" ", name[0]), "\n".join(lines))
    return _SENTENCE_END.split(text)


def _cue(pattern: re.Pattern[str], *texts: str) -> str:
    """The first match, quoted, for a reader to see what the doubt rests on."""
    found = next(filter(None, map(pattern.search, texts)), None)
    return f"“{found[0].replace(_HERE, '…').replace(_NAME, '…').strip(' ,:(*-')}”" if found else ""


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
        return " ".join(
            word for part in self._sentence[::2] for word in part.split() if "/" not in word
        )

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
        said, above = f"{before}{_HERE}{after}", self._above
        if cue := _cue(_HISTORY_SECTION, *above):
            yield f"its section says {cue}, and may not be about today"
        if cue := _cue(_DATED, said):
            yield f"the line says {cue}, and may be about the past"
        if _REPLACED.search(said):
            yield "the line may name it only to have it replaced"
        if cue := _cue(_OLD_COLUMN, self._column_name):
            yield f"its column is headed {cue}"
        if claim.kind != "link" and (cue := _cue(_CONDITION, said) or _cue(_CHECKLIST, *above[:1])):
            yield f"the line says {cue}, and allows for its absence"
        is_modelled = claim.kind == "span" and _cue(_MODEL, *above)
        if is_modelled or (line.mode == "shell" and self._is_in_a_specimen()):
            yield "it stands in a specimen of some text"
        if claim.kind == "version":
            yield from self._version_doubts()
        if _cue(_MARKED_WRONG, before, *(above[:1] if line.sample else ())):
            yield "the line shows it as the wrong way"
        if claim.kind == "path" and line.mode == "code" and self._shows_a_style():
            yield A_FORM
        if not self.is_literal:
            yield from self._doubts_of_talk()

    def _doubts_of_talk(self) -> Iterator[str]:
        line, claim, (before, after) = self.line, self.claim, self._words
        if cue := _cue(_DISOWNED_SECTION, *self._above):
            yield f"its section says {cue}, and may not be about today"
        if cue := _cue(_PAST_TENSE, f"{before} {after}"):
            yield f"the line says {cue}, and may be about the past"
        if claim.kind in ("symbol", "path") and _cue(_NAMING, *self._above):
            yield "it may be only an example of a convention"
        if (cue := _cue(_EXAMPLE, before)) and not sends_there(before):
            yield f"the line says {cue}, so it may be only an example"
        # "Never query without X" asks for X.
        negations = _NEGATION.findall(_GOES_ON.split(self._clause)[-1])
        is_asked_for = len(negations) > 1 and negations[-1].lower() == "without"
        if (negations and not is_asked_for) or _DENIED_AFTER.match(after):
            yield "the line may be warning against it"
        if claim.kind == "symbol" and self.is_only_in_samples and not self._is_used():
            yield A_FORM
        if claim.kind == "signature" and line.mode == "code" and _DEFINES.search(self.before):
            yield A_FORM

    @property
    def _column_name(self) -> str:
        names = self.line.node.column_names if self.line.node.kind == "row" else []
        cells = zip(names, cell_spans(self.line.raw, len(names)) if names else (), strict=False)
        return next((name for name, (_, end) in cells if self.claim.start < end), "")

    def is_in_a_migration_guide(self, file: str) -> bool:
        titles = (line.text for line in self.line.page if line.node.kind == "heading")
        return bool(_cue(_GUIDE, file, next(titles, "")))

    @cached_property
    def _above(self) -> list[str]:
        """Its lead-ins and its own heading, nearest first. Higher ones say too little of it."""
        above = []
        for parent in reversed(self.line.parents):
            above += [_NAMES.sub(_NAME, parent.text[:_REACH])] * (parent.mode == "prose")
            if parent.node.kind == "heading":
                break
        return above

    @property
    def is_to_be_made(self) -> bool:
        """Whether the line has somebody write it, or write into it."""
        return bool(_MADE.search(self._clause)) and not sends_there(self._words[0])

    @property
    def is_imported(self) -> bool:
        return self.line.mode == "code" and bool(_IMPORT.match(self.line.text))

    @property
    def opens_a_list(self) -> bool:
        """Whether the names are given as what there is, and not as a sentence's objects."""
        return bool(_INTRODUCES.search(self.before[-_REACH:]))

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
        return is_plain and not (is_first or self.line.is_a_command or "→" in self.before)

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
        is_used = _USED.match(self.after) or self.is_imported or self.before.strip() == "<"
        is_run = self.claim.start < line.comment_start and (is_used or line.mode == "shell")
        return bool(is_run) and not self._shows_a_style()

    def _shows_a_style(self) -> bool:
        """Whether the sample is there for how it is written, whatever names it has."""
        remarks = (line.text[line.comment_start :] for line in self.line.sample)
        return any(map(_STYLE.search, self._above)) or any(map(_GOOD_OR_BAD.search, remarks))

    def _version_doubts(self) -> Iterator[str]:
        """ "Use `os.Root` (Go 1.24)" says when a feature came, and stays true."""
        said = " ".join(self._words)
        is_aside = re.search(r"\([\w. ]{1,20}$", self.before) and re.match(r"\+?\)", self.after)
        is_terse = len(re.findall(r"\b[a-z]{2,}\b", said)) <= _TERSE
        is_stated = is_terse or any(map(_STATES_A_VERSION.search, [said, *self._above[:1]]))
        is_a_footnote = is_aside and len(re.findall(rf"\w+|{_NAME}", self._words[0])) > _LABEL
        if is_a_footnote or _OF_A_VERSION.match(self.after) or not is_stated:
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


def words_of(text: str) -> set[str]:
    """Less its names, however it is wrapped or styled."""
    return set(re.findall(r"[^\W\d_]+", _NAMES.sub(" ", without_urls(text)).lower()))
