"""Edits that cannot spill.

Each step is parsed again before it counts, and every other statement must then have the words
and the context that it had.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import text_key
from aimem.store.base.redaction import redact
from aimem.store.documents import wording
from aimem.store.documents.forms import SEPARATOR, Document, read
from aimem.store.documents.parse import IGNORE, Page, Section, introduces
from aimem.store.documents.statements import Statement, is_bare_lead_in, topic_of
from aimem.store.documents.wording import Edit

# What stands in a gap, from the least that may keep its two sides apart to the most.
_FILLERS = (None, ("",), ("", "---", ""))
_MOST_REPAIRS = 200


class NeedsEditor(Refused):
    """A change that we will not make for the user, who can make it in an editor."""


class Swap(NamedTuple):
    """Write `new` for the `old` that begins at that column."""

    line: int
    column: int
    old: str
    new: str


class Editor:
    """Steps add up. Each names statements, lines and columns of the original document."""

    def __init__(self, document: Document, name: str) -> None:
        self.original = self.document = document
        self.edits: list[Edit] = []  # In order, against the original's text.
        self._name = name
        # For each statement that the document has now, the one by which the caller knows it.
        self._known: list[Statement | None] = list(document.statements)
        self._places = {id(statement): n for n, statement in enumerate(self._known)}
        if conflicts := document.page.conflicts:
            raise NeedsEditor(
                f"{name}:{conflicts[0].start} has a merge conflict, so nothing was written. "
                "Resolve it in an editor."
            )

    @property
    def text(self) -> str:
        return self.document.page.text

    def now(self, statement: Statement) -> Statement | None:
        """An original or inserted statement as it stands now, unless it was removed."""
        n = self._places.get(id(statement))
        return None if n is None else self.document.statements[n]

    def reword(self, statement: Statement, text: str) -> None:
        """A text of several paragraphs may become several statements. The first is this one."""
        n = self._place_of(statement)
        page, current = self.document.page, self.document.statements[n]
        lines, old, new = current.own_lines, current.words, text.removeprefix(current.lead)
        lead_in = next((x for x in reversed(current.labels) if x.kind == "lead_in"), None)
        if lead_in and lead_in.lines and new == text != old and text.endswith(f" {old}"):
            lines = range(lead_in.line, lead_in.lines[-1] + 1)
            old, new = lead_in.text, text.removesuffix(old).strip()
        self._guard(lines, current)
        ways = list(wording.rewordings(page, lines, old, new))
        is_own = lines == current.own_lines
        if is_own and page.lines[lines.start - 1].node.parent is None:
            ways += [[*way, self._added(lines[-1], _FILLERS[-1][:-1])] for way in ways]
        for edits in ways:
            after = self._tried(edits)
            parts = _between(self.document.statements, after, n, n + 1)
            if after and parts and _says(parts, new if is_own else text, current, is_own):
                self._known[n : n + 1] = [statement, *[None] * (len(parts) - 1)]
                return self._accept(edits, after)
        raise self._spill([current], "that wording would break the Markdown around it", lines)

    def remove(self, statements: Iterable[Statement]) -> None:
        """A heading, lead-in or table header goes with the last statement under it."""
        if self.document.form == "decision-record":
            raise NeedsEditor(f"{self._name} is a decision record. Change its status in an editor.")
        places = {self._place_of(statement) for statement in statements}
        places |= _emptied_lead_ins(self.document.statements, places)
        removed = [self.document.statements[n] for n in sorted(places)]
        kept = [s for n, s in enumerate(self.document.statements) if n not in places]
        for statement in removed:
            self._guard(statement.own_lines, statement)
        edits, after = self._without(removed, kept)
        self._known = [known for n, known in enumerate(self._known) if n not in places]
        self._accept(edits, after)

    def drop_lines(self, statement: Statement, lines: range) -> None:
        """Take some of a statement's lines out, and leave the rest of it."""
        n, page = self._place_of(statement), self.document.page
        start, end = map(self._shifted, self.original.page.span(lines))
        current, lines = (
            self.document.statements[n],
            range(page.line_at(start), page.line_at(end - 1) + 1),
        )
        self._guard(lines)
        edits = [Edit(start, end, "")]
        parts = _between(self.document.statements, after := self._tried(edits), n, n + 1)
        is_inside = lines.start in current.own_lines and lines[-1] in current.own_lines
        if not (after and is_inside and [part.context for part in parts] == [current.context]):
            raise self._spill([current], "the rest of the statement needs that line", lines)
        self._accept(edits, after)

    def replace(self, swaps: Iterable[Swap]) -> None:
        """Where two overlap, as those of a folder and of a file in it may, the longer is made.

        One in a lead-in corrects the context of all that it introduces.
        """
        page, edits = self.document.page, list[Edit]()
        for edit in sorted(map(self._swapped, swaps), key=lambda e: (e.start, -e.end)):
            if not edits or edits[-1].end <= edit.start:
                edits.append(edit)
        lines = {page.line_at(edit.start) for edit in edits}
        for line in lines:
            self._guard(range(line, line + 1))
        labels = {page.lines[line - 1].node.line for line in lines}

        def holds(was: Statement, now: Statement) -> bool:
            if any(label.line in labels for label in was.labels):
                return was.words == now.words or not lines.isdisjoint(was.own_lines)
            is_touched = not lines.isdisjoint(was.own_lines)
            return was.context == now.context and (is_touched or was.text == now.text)

        before, after = self.document.statements, self._tried(edits)
        if not (after and len(before) == len(after.statements)) or not all(
            map(holds, before, after.statements)
        ):
            first = range(min(lines), min(lines) + 1)
            raise self._spill([], "that correction would break the Markdown around it", first)
        self._accept(edits, after)

    def insert(
        self, words: str, under: Sequence[str] = (), lead_ins: Sequence[str] = ()
    ) -> Statement:
        """Add a statement whose context is those headings and lead-ins, and nothing else.

        `under` may be the end of a section's path. Headings that the file lacks are made.
        """
        before = self.document
        lead_in = " ".join(text if introduces(text) else f"{text}:" for text in lead_ins)
        section, missing = _section_for(before.page, under, self._name)
        # A heading that stood alone was a statement. With something under it, it is a heading.
        filled = before.statement_at(section.line) if section else None
        places = [n for n, each in enumerate(before.statements) if each is not filled]
        others = [before.statements[n] for n in places]
        for line, edit in self._insertions(words, section, missing, lead_in):
            n = sum(each.own_lines.start <= line for each in others)
            parts = _between(others, after := self._tried([edit]), n, n)
            if after and parts and _stands_as(parts[-1], words, section, missing, lead_in, after):
                self._guard(range(line + 1, line + 1))
                known = [self._known[place] for place in places]
                self._known = [*known[:n], *[None] * (len(parts) - 1), parts[-1], *known[n:]]
                self._accept([edit], after)
                return parts[-1]
        raise NeedsEditor(
            f"{self._name}: there is no place for that statement where it and the others would "
            "keep their meaning. Change the file in an editor."
        )

    def _place_of(self, statement: Statement) -> int:
        if id(statement) not in self._places:
            raise Refused(f"{self._name}:{statement.line} is removed by an earlier change.")
        return self._places[id(statement)]

    def _guard(self, lines: range, statement: Statement | None = None) -> None:
        page = self.document.page
        for span, source in page.generated:
            is_whole = span.start == 1 and span.stop > len(page.raw)
            if is_whole or (span.start < lines.stop and lines.start < span.stop):
                place = self._name if is_whole else f"{self._name}:{lines.start}"
                raise Refused(
                    f"{place} is generated, so it was left alone. "
                    f"Change its source{f', {source},' if source else ''} instead."
                )
        is_redacted = any(page.shown[n - 1] != page.raw[n - 1].rstrip("\r\n") for n in lines)
        if is_redacted or (statement and redact(statement.text) != statement.text):
            raise NeedsEditor(
                f"{self._name}:{lines.start} holds a secret that was redacted. "
                "Change it in an editor."
            )

    def _spill(self, changed: Sequence[Statement], cause: str, lines: range) -> NeedsEditor:
        spans = [lines, *(statement.own_lines for statement in changed)]
        starts = {line for span in spans for line in span}
        led = [
            each
            for each in self.document.statements
            if each not in changed and any(x.line in starts for x in each.labels if x.text)
        ]
        if led:
            cause = f"it introduces line {led[0].own_lines.start}, whose meaning would change too"
        return NeedsEditor(f"{self._name}:{lines.start}: {cause}. Change the file in an editor.")

    def _tried(self, edits: Sequence[Edit]) -> Document | None:
        """The document that the edits would give, unless it is less clear than this one."""
        before = self.document
        after = read(wording.edited(self.text, edits), before.form, before.root)
        return after if len(after.flaws) <= len(before.flaws) else None

    def _accept(self, edits: Sequence[Edit], after: Document) -> None:
        self.edits = wording.composed(self.edits, edits, self.text)
        self.document = after
        self._places = {id(known): n for n, known in enumerate(self._known) if known}

    def _shifted(self, offset: int) -> int:
        return offset + sum(len(e.new) - (e.end - e.start) for e in self.edits if e.end <= offset)

    def _swapped(self, swap: Swap) -> Edit:
        line, column, old, new = swap
        page = self.original.page
        if old and 1 <= line <= len(page.raw):
            start = self._shifted(page.span(range(line, line + 1))[0] + column)
            if self.text.startswith(old, start):
                is_cell = page.lines[line - 1].kind == "row"
                return Edit(start, start + len(old), wording.escaped(new) if is_cell else new)
        raise NeedsEditor(f"{self._name}:{line} does not plainly say `{old}`. Use an editor.")

    def _without(
        self, removed: Sequence[Statement], kept: Sequence[Statement]
    ) -> tuple[list[Edit], Document]:
        """Where closing a gap would join its two sides, something is put between them."""
        page = self.document.page
        if self.document.form == "entries":
            gaps, others = list[range](), _entry_removals(page, removed, kept)
        else:
            gaps, others = _gaps(page, removed, kept)
        for gap in gaps:
            self._guard(gap)
        fillers = [0] * len(gaps)
        for _ in range(_MOST_REPAIRS):
            closed = (_closed(page, gap, _FILLERS[n]) for gap, n in zip(gaps, fillers, strict=True))
            edits = sorted([*others, *closed])
            after = self._tried(edits)
            pairs = zip_longest(kept, after.statements if after else ())
            misfit = next(((was,) for was, now in pairs if not _same(was, now)), None)
            if after and misfit is None:
                return edits, after
            # The first statement that differs lies just before the gap at fault, or after it.
            line = misfit[0].end_line if misfit and misfit[0] else len(page.raw)
            following = sum(gap.start <= line for gap in gaps)
            near = [n for n in (following - 1, following) if 0 <= n < len(gaps)]
            near = [n for n in near if fillers[n] + 1 < len(_FILLERS)]
            if not near:
                break
            fillers[min(near, key=lambda n: _distance(gaps[n], misfit and misfit[0]))] += 1
        cause = "removing it would change the statements around it"
        raise self._spill(removed, cause, removed[0].own_lines)

    def _added(self, line: int, lines: Sequence[str]) -> Edit:
        """The edit that puts those lines after that one."""
        page = self.document.page
        end, line_end = page.span(range(1, line + 1))[1], wording.line_end_near(page, max(line, 1))
        text = "\n".join(lines).replace("\n", line_end)
        is_unended = line and not page.raw[line - 1].endswith(("\r", "\n"))
        return Edit(end, end, line_end + text if is_unended else text + line_end)

    def _insertions(
        self, words: str, section: Section | None, missing: Sequence[str], lead_in: str
    ) -> Iterator[tuple[int, Edit]]:
        """Each way to add the words, the most natural first, with the line that they follow."""
        page, form = self.document.page, self.document.form
        if form == "entries":
            line = _last_written(page, 0, len(page.raw))
            yield line, self._added(line, [*[SEPARATOR] * bool(line), words])
        if form != "markdown":
            return
        top = section.heading.end_line if section else page.front.length
        inner = [each for each in page.sections if each.line > top]
        stop = inner[0].line - 1 if inner else len(page.raw)
        nodes = [node for node in page.content if top < node.line <= stop]
        stands_apart = words.startswith(("```", "@"))  # Code, or an import.
        if not (missing or stands_apart):
            for node in reversed(nodes):
                if (
                    node.kind == "list"
                    and (node.lead_in.content if node.lead_in else "") == lead_in
                ):
                    yield (
                        node.end_line,
                        self._added(node.end_line, wording.next_item(page, node, words)),
                    )
        headings, lines = [], [_last_written(page, top, stop), top]
        if missing:
            stop = section.end_line if section else len(page.raw)
            levels = [each.level for each in inner if each.line <= stop]
            level = min(levels, default=section.level + 1 if section else 2)
            for n, title in enumerate(missing):
                headings += [f"{'#' * min(level + n, 6)} {title}", ""]
            lines = [_last_written(page, top, stop)]
        kinds = {node.kind for node in nodes or page.content}
        is_prose = not lead_in and "list" not in kinds and "paragraph" in kinds
        bullet = wording.usual_bullet(page)
        margins = ("", bullet) if is_prose or stands_apart else (bullet, "")
        for rule_above, rule_below in ((0, 0), (1, 0), (0, 1), (1, 1)):
            for margin in margins:
                for line in lines:
                    body = [lead_in, ""] * bool(lead_in)
                    body.append(margin + wording.placed(words, margin, "\n"))
                    above = [""] * bool(line) + ["---", ""] * rule_above
                    is_followed = line < len(page.raw) and not page.is_blank(line + 1)
                    below = ["", "---"] * rule_below + [""] * is_followed
                    yield line, self._added(line, [*above, *headings, *body, *below])


def _same(was: Statement | None, now: Statement | None) -> bool:
    return bool(was and now and (was.text, was.context) == (now.text, now.context))


def _between(
    before: Sequence[Statement], after: Document | None, start: int, stop: int
) -> Sequence[Statement]:
    """What stands in the place of `before[start:stop]`, provided that the rest is as it was."""
    now = after.statements if after else ()
    end = len(now) - len(before[stop:])
    others = zip([*before[:start], *before[stop:]], [*now[:start], *now[end:]], strict=False)
    return now[start:end] if end > start and all(_same(*pair) for pair in others) else ()


def _terms(text: str) -> list[str]:
    """What a text says, whatever its bullets, fences and spacing."""
    plain = "\n".join(node.text for node in Page(text, has_front_matter=False).content)
    return re.findall(r"\w+|[^\w\s`~#:\\-]", plain)


def _says(parts: Sequence[Statement], text: str, was: Statement, is_own: bool) -> bool:
    """Whether the parts hold that text, or those words in the context that they had."""
    if not is_own:
        return len(parts) == 1 and text_key(parts[0].text) == text_key(text)
    if any(part.context[: len(was.context)] != was.context for part in parts):
        return False
    said, seen = [], {label.line for label in was.labels}
    for part in parts:
        said += [label.text for label in part.labels if label.lines and label.line not in seen]
        seen.update(label.line for label in part.labels)
        said.append(part.words)
    if text_key(" ".join(said)) == text_key(text):
        return True
    return _terms("\n\n".join(said)) == _terms(text) and not _only_layout_differs(was.words, said)


def _only_layout_differs(old: str, said: Sequence[str]) -> bool:
    """An edit that could not be placed leaves the words as they were."""
    return text_key(old) == text_key(" ".join(said))


def _emptied_lead_ins(statements: Sequence[Statement], gone: set[int]) -> set[int]:
    """The places of statements that only introduce others, all of which go."""
    emptied, needed, used = set[int](), set[int](), set[int]()
    for n, each in reversed(list(enumerate(statements))):
        is_unneeded = each.own_lines.start in used and each.own_lines.start not in needed
        if is_unneeded and is_bare_lead_in(each.words):
            emptied.add(n)
        (used if n in gone or n in emptied else needed).update(x.line for x in each.labels)
    return emptied


def _gaps(
    page: Page, removed: Sequence[Statement], kept: Sequence[Statement]
) -> tuple[list[range], list[Edit]]:
    """The runs of lines that go, and edits that cut a paragraph down to the lead-in it ends in."""
    labels = {label for statement in kept for label in statement.labels}
    needed = {line for label in labels for line in label.lines}
    endings = {x.line: x.text for x in labels if x.kind == "lead_in" and not x.lines}
    gone, cuts = set[int](), []
    for statement in removed:
        own, ending = statement.own_lines, endings.get(statement.own_lines.start)
        if ending and ending != statement.words:
            cuts += list(wording.rewordings(page, own, statement.words, ending))[-1]
        else:
            gone.update(own)
        gone.update(line for label in statement.labels for line in label.lines)
    gaps: list[range] = []
    for line in sorted(gone - needed):
        joins = gaps and all(map(page.is_blank, range(gaps[-1].stop, line)))
        gaps.append(range(gaps.pop().start if joins else line, line + 1))
    return [_with_trimmings(page, gap) for gap in gaps], cuts


def _with_trimmings(page: Page, gap: range) -> range:
    """Its `aimem: skip` line would pass to the next block, and a section's rule would double."""
    start, stop = gap.start, gap.stop
    ends_block = stop > len(page.raw) or page.is_blank(stop)
    above = _last_written(page, 0, start - 1)
    if ends_block and above and IGNORE.fullmatch(page.raw[above - 1].strip()):
        start, above = above, _last_written(page, 0, above - 1)
    below = next((line for line in page.lines[stop - 1 :] if line.text.strip()), None)
    if above and page.lines[above - 1].kind == "rule" and (not below or below.kind == "rule"):
        start = above
    return range(start, stop)


def _closed(page: Page, gap: range, filler: Sequence[str] | None) -> Edit:
    """Of the blank lines on the two sides of a gap, those of one side stay."""
    start, stop = gap.start, gap.stop
    while page.is_blank(start - 1):
        start -= 1
    while page.is_blank(stop):
        stop += 1
    if filler is not None:
        indent = re.split(r"\S", page.raw[gap.start - 1], maxsplit=1)[0]
        line_end = wording.line_end_near(page, gap.start)
        text = "".join((line and indent + line) + line_end for line in filler)
        return Edit(*page.span(range(start, stop)), text)
    if stop > len(page.raw) or (start > 1 and gap.start - start < stop - gap.stop):
        return Edit(*page.span(range(start, gap.stop)), "")
    return Edit(*page.span(range(gap.start, stop)), "")


def _distance(gap: range, statement: Statement | None) -> int:
    if not statement:
        return -gap.start
    return max(gap.start - statement.end_line, statement.own_lines.start - gap.stop + 1)


def _entry_removals(
    page: Page, removed: Sequence[Statement], kept: Sequence[Statement]
) -> list[Edit]:
    """Each goes with one separator, as Hermes refuses a file that it would not have written."""
    last_kept = max((statement.end_line for statement in kept), default=0)
    edits = []
    for statement in (s for s in removed if s.line < last_kept):
        following = range(statement.end_line + 1, last_kept)
        separator = next(n for n in following if page.raw[n - 1].strip() == SEPARATOR)
        edits.append(Edit(*page.span(range(statement.line, separator + 1)), ""))
    if last_removed := max((s.end_line for s in removed if s.line > last_kept), default=0):
        ends = (len("".join(page.raw[:line]).rstrip("\r\n")) for line in (last_kept, last_removed))
        edits.append(Edit(next(ends), next(ends), ""))
    return edits


def _last_written(page: Page, after: int, until: int) -> int:
    return next((line for line in range(until, after, -1) if not page.is_blank(line)), after)


def _section_for(
    page: Page, under: Sequence[str], name: str
) -> tuple[Section | None, Sequence[str]]:
    """The section that most of `under` names, or else the file's title, and the rest of it."""
    wanted = [topic_of(title).casefold() for title in under]
    for length in range(len(wanted), 0, -1):
        found = [
            section
            for section in page.sections
            if [topic_of(title).casefold() for title in section.path[-length:]] == wanted[:length]
        ]
        found = [section for section in found if len(section.path) == length] or found
        if len({section.path for section in found}) > 1:
            paths = " or ".join(" > ".join(section.path) for section in found[:3])
            raise InvalidInput(f"{name} has several headings {under[length - 1]!r}. Name {paths}.")
        if found:
            return found[0], under[length:]
    return page.title, under


def _stands_as(
    new: Statement,
    words: str,
    section: Section | None,
    missing: Sequence[str],
    lead_in: str,
    after: Document,
) -> bool:
    if after.form == "entries":
        return new.words == words
    path = [s.path for s in after.page.sections if s.line < new.own_lines.start <= s.end_line]
    wanted = (*(section.path if section else ()), *missing)
    top = max((label.line for label in new.labels if label.kind == "heading"), default=0)
    said = " ".join(label.text for label in new.labels if label.line > top and label.text)
    is_led = " ".join(lead_in.split()).endswith(said) and bool(said) == bool(lead_in)
    return (path or [()])[-1] == wanted and is_led and _terms(new.words) == _terms(words)
