"""Reads a page into statements: each is its own words, plus the context that it stands in.

A statement is a bullet with its children, a paragraph, a table row, or a fenced block with its
caption. Its context is the headings, tags and lead-ins above it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from aimem.store.base.text import head_and_tail
from aimem.store.documents.parse import Node, Page, introduces, points_on
from aimem.store.documents.tidy import BULLET

_PROSE = ("paragraph", "quote")
_LONGEST_LEAD = 160  # A longer lead-in is not repeated in the text of each item.
_LONGEST_CAPTION = 300  # A longer paragraph before a fence stands alone, unless it ends in a colon.
_LONGEST_ITEM = 1500  # A longer bullet is taken apart into its children.
LONGEST_TOPIC = 80
_LONGEST_LABEL = 600  # Bytes. Every statement under a label holds a copy of it.
_MOST_TAGS = 6

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s++(?=[A-Z*`])|\n")
# Such a heading is repeated in the text too, for programs that read nothing but `text`.
_NEGATIVE = re.compile(
    r"(?i)\b(?:don['’]?ts?|do not|not to|never|avoid|anti-?patterns?|forbidden|prohibited|banned"
    r"|deprecated|non-goals|out of scope)\b"
)
_BOTH_WAYS = re.compile(r"(?i)\bdo['’]?s? (?:and|&|/) don")
_ONE_TERM = re.compile(r"`[^`]++`|\S++")
_MAY_NAME_CODE = re.compile(r"[`/_\d]|\.\w")
_LINK = re.compile(r"!?\[([^\[\]]*+)\]\([^()]*+\)")
_LINK_TO_A_SECTION = re.compile(r"\[[^\[\]]*+\]\(#[^()\s]*+\)")
_FILE_NAME = re.compile(r"(?i)^[\w.-]+\.(?:md|mdc|txt)(?:$|\s*[-–—:]\s+)")
_AFTERTHOUGHT = re.compile(r"(?i)[*_]{0,2}(?:why|reason|rationale|how to apply)[*_]{0,2}:")


class Label(NamedTuple):
    """Something above a statement that says how to read it."""

    kind: Literal["heading", "lead_in", "tag", "header"]
    text: str  # Empty where it adds nothing, as a table's header or a title that names the file.
    line: int
    lines: Sequence[int] = ()  # They are there only for its statements, and go when all of them do.


class Statement(NamedTuple):
    words: str
    own_lines: range
    labels: tuple[Label, ...] = ()
    topics: tuple[str, ...] = ()
    lead: str = ""  # The part of its context that its text repeats.
    lead_line: int | None = None  # Where it starts, if it answers for what its lead-in names.
    traits: Mapping[str, str | None] = MappingProxyType({})  # Other fields that its form gives.

    @property
    def text(self) -> str:
        return self.lead + self.words

    @property
    def context(self) -> tuple[str, ...]:
        return tuple(label.text for label in self.labels if label.text)

    @property
    def line(self) -> int:
        return self.lead_line or self.own_lines.start

    @property
    def end_line(self) -> int:
        return self.own_lines.stop - 1


def split(page: Page) -> list[Statement]:
    """The statements of plain Markdown, with their headings as topics."""
    splitter = _Splitter(page)
    found = list(splitter.statements(page.content, _Lead()))
    # A heading with nothing under it, not even a table of contents, is a note in itself.
    needed = {label for s in found if any(map(str.isalnum, s.words)) for label in s.labels}
    for label, alone in reversed(splitter.headings):
        if label not in needed and label.text:
            found.append(alone)
            needed.update(alone.labels)
    found.sort(key=lambda statement: statement.own_lines.start)
    return _with_afterthoughts(filter(_says_something, found))


def topic_of(heading: str) -> str:
    """A heading without its markup, number and ornaments."""
    words = _LINK.sub(r"\1", heading[: 4 * LONGEST_TOPIC]).replace("**", "").replace("`", "")
    words = re.sub(r"^(?:[^\w.@/(\[\"']|\d{1,2}(?:\.\d{1,2})*[.)]\s)*", "", words)
    return " ".join(words.split())[:LONGEST_TOPIC].rstrip(": ")


def is_bare_lead_in(words: str) -> bool:
    return introduces(words) and not _SENTENCE_END.search(words)


def _says_something(statement: Statement) -> bool:
    """Neither an ornament nor a table of contents does."""
    return any(map(str.isalnum, _LINK_TO_A_SECTION.sub("", statement.words)))


def _with_afterthoughts(statements: Iterable[Statement]) -> list[Statement]:
    """A paragraph such as "Why: …" belongs to the statement just above it."""
    joined: list[Statement] = []
    for statement in statements:
        last = joined[-1] if joined else None
        if (
            last
            and _AFTERTHOUGHT.match(statement.text)
            and statement.line - last.end_line <= 2
            and statement.topics == last.topics
            and len(last.text) <= _LONGEST_ITEM
        ):
            lines = range(last.own_lines.start, statement.own_lines.stop)
            joined[-1] = last._replace(words=f"{last.words}\n{statement.text}", own_lines=lines)
        else:
            joined.append(statement)
    return joined


def _as_lead(text: str) -> str:
    return text + (" " if text.rstrip("*_").endswith((":", "：")) else ": ")


def _label_text(text: str) -> str:
    return " ".join(head_and_tail(text, _LONGEST_LABEL).split())


def _ending(paragraph: Node) -> Label:
    """As much of a paragraph as introduces what follows, whose "never" may be a sentence back."""
    text = paragraph.text
    starts = [0, *(found.end() for found in _SENTENCE_END.finditer(text))]
    least = starts[-1] if len(text[starts[-1] :].split()) > 3 else starts[-2:][0]
    start = next(n for n in starts if n == least or len(text) - n <= _LONGEST_LEAD)
    if points_on(text[least:]) and not _NEGATIVE.search(text, start, least):
        start = least
    return Label("lead_in", _label_text(text[start:]), paragraph.line)


def _governs(label: Node, block: Node, after: Node | None) -> bool:
    """A label over other labels is as a heading to them, up to plain prose or one of its rank."""
    if block.kind != "paragraph":
        return block.kind == "code" or block.lead_in is not None
    is_next = block.line <= label.end_line + 2
    is_rival = label.content[:2] == block.content[:2] == "**" and block.is_label and not is_next
    return not is_rival and (block.is_label or bool(after and after.kind == "code"))


def _stays_over(label: Node, block: Node, before: Node) -> bool:
    """A label over prose reaches what that prose leads to. In bold and bare, it is a heading."""
    if block.kind in ("heading", "rule") or block.is_label and block.content[:2] in ("**", "__"):
        return False
    if not label.content.rstrip("*_ ").endswith((":", "：")):
        return True
    is_next = before.kind in _PROSE and block.kind in ("list", "table")
    return is_next or before.kind == block.kind == "quote"


class _Lead(NamedTuple):
    """The lead-ins in force, and the part of them that a statement's text repeats."""

    labels: tuple[Label, ...] = ()
    text: str = ""

    def under(self, label: Label, text: str | None = None) -> _Lead:
        return _Lead((*self.labels, label), self.text if text is None else text)


class _Splitter:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._open: list[tuple[float, Label, str]] = []  # Open headings: level, label and topic.
        self._tags = list(reversed(page.tags))  # Those not yet reached.
        self._within: list[Label] = []
        self.headings: list[tuple[Label, Statement]] = []  # Each, as it would stand alone.

    def statements(self, blocks: Sequence[Node], outer: _Lead) -> Iterator[Statement]:
        n, over, caption, captioning = 0, None, None, None
        listed: tuple[Label, ...] = ()  # Those of a list that a fence may have interrupted.
        while n < len(blocks):
            block, after = blocks[n], blocks[n + 1] if n + 1 < len(blocks) else None
            n += 1
            over = over if over and _governs(over, block, after) else None
            caption = caption if block.kind == "code" else None  # It covers the fences that follow.
            if captioning and not _stays_over(captioning, block, blocks[n - 2]):
                captioning = None
            listed = listed if block.kind in ("code", "list") and not block.lead_in else ()
            above = outer.under(_ending(captioning)) if captioning else outer
            lead = above
            for paragraph in filter(None, (over, block.lead_in or caption)):
                lead = lead.under(_ending(paragraph))
            lead = lead._replace(labels=listed) if listed else lead
            if block.kind == "heading":
                self._heading(block, blocks[n - 2] if n > 1 else None)
            elif after and self._is_caption(block, after, blocks[n + 1 : n + 2]):
                yield from self._captioned(block, after, lead)
                caption = block if block.is_label and after.kind == "code" else None
                captioning = captioning or (block if after.kind in _PROSE else None)
                listed = lead.labels if block.kind == "list" else ()
                n += 1
            elif block.kind in ("list", "table"):
                yield from self._items(block, block.items, lead)
                listed = lead.labels if block.kind == "list" else ()
            elif after and after.kind in ("list", "table") and block.is_label:
                found = list(self._introduced(block, after, lead))
                yield from found
                led = (x for x in found[-1].labels if x.line == block.line)
                listed = (*lead.labels, *led) if after.kind == "list" else ()
                n += 1
            elif block.kind == "code":
                text = lead.text or (self._topic and _as_lead(self._topic))
                on_own_line = lead._replace(text=text and text.rstrip() + "\n")
                yield self._statement(block.text, block.lines, on_own_line)
            elif block.is_label and after and after.kind == "paragraph":
                yield self._statement(block.text, block.lines, above)
                over = block
            elif block.kind != "rule":
                yield self._statement(block.text, block.lines, lead)

    @property
    def _topic(self) -> str:
        return self._open[-1][2] if self._open else ""

    def _heading(self, block: Node, before: Node | None) -> None:
        is_part = self._open and 1 < self._open[-1][0] < block.level
        self._open = [heading for heading in self._open if heading[0] < block.level]
        said = before.content if before and before.kind == "paragraph" else ""
        if is_part and before and (introduces(said) or points_on(_SENTENCE_END.split(said)[-1])):
            self._open.append((block.level - 0.5, _ending(before), ""))  # It leads into the parts.
        text, topic = _label_text(block.content), topic_of(block.content)
        if block.level == 1:
            text, topic = _FILE_NAME.sub("", text), _FILE_NAME.sub("", topic)
        label = Label("heading", text, block.line, block.lines)
        alone = self._statement(block.content, block.lines, _Lead())
        self.headings.append((label, alone))
        self._open.append((block.level, label, topic))

    @staticmethod
    def _is_caption(block: Node, shown: Node, then: Sequence[Node]) -> bool:
        """Whether a block and the one that follows it are one statement."""
        if shown.kind in _PROSE:
            leads_on = shown.is_label or any(other.kind == "code" for other in then)
            return block.is_label and not leads_on
        if shown.kind != "code":
            return False
        if block.kind == "list":  # Its last item's fence, which the writer did not indent.
            return introduces(block.children[-1].text)
        is_short = block.kind == "paragraph" and len(block.content) <= _LONGEST_CAPTION
        return is_short or block.is_label

    def _captioned(self, caption: Node, shown: Node, lead: _Lead) -> Iterator[Statement]:
        if caption.kind == "list":
            yield from self._items(caption, caption.children[:-1], lead)
            caption = caption.children[-1]
        lines = range(caption.line, shown.end_line + 1)
        yield self._statement(f"{caption.text}\n{shown.text}".rstrip(), lines, lead)

    def _introduced(self, lead_in: Node, items: Node, outer: _Lead) -> Iterator[Statement]:
        text = lead_in.content
        last_sentence = _SENTENCE_END.split(text)[-1]
        repeated = len(last_sentence) <= _LONGEST_LEAD
        if not repeated and len(items.text) <= _LONGEST_ITEM:
            yield from self._captioned(lead_in, items, outer)
        elif last_sentence != text or not repeated:
            yield self._statement(text, lead_in.lines, outer)
            lead = outer.under(_ending(lead_in), _as_lead(last_sentence) if repeated else None)
            yield from self._items(items, items.items, lead)
        else:
            label = Label("lead_in", _label_text(text), lead_in.line, lead_in.lines)
            lead = outer.under(label, outer.text[-_LONGEST_LEAD:] + _as_lead(text))
            found = list(self._items(items, items.items, lead))
            first = next((n for n, each in enumerate(found) if _says_something(each)), None)
            # So that what a lead-in refers to is checked, and only once.
            if first is not None and _MAY_NAME_CODE.search(text):
                found[first] = found[first]._replace(lead_line=lead_in.line)
            yield from found

    def _items(self, block: Node, items: Sequence[Node], lead: _Lead) -> Iterator[Statement]:
        if block.kind == "table" and len(block.children) > 1:
            lead = lead.under(Label("header", "", block.line, block.children[0].lines))
        outer, opened = lead, ""
        for item in items:
            text, mark = item.text, self._mark_of(item)
            # An item that ends in a colon, and whose children the writer did not indent.
            opens = item.kind == "item" and text.rstrip("*_ ").endswith((":", "："))
            if mark == opened != "-" or (opens and opened in (mark, "")):
                lead, opened = outer, ""
            if len(text) > _LONGEST_ITEM and any(c.kind == "list" for c in item.children[1:]):
                yield from self._taken_apart(item, lead)
            elif lead.text or block.kind == "table":
                yield self._statement(text, item.lines, lead)
            else:
                yield self._statement(text, item.lines, lead._replace(text=self._lead_for(text)))
            if opens and not opened and len(item.children) == 1:
                lead, opened = outer.under(_ending(item)), mark

    def _mark_of(self, item: Node) -> str:
        """`1` for any number or letter, and `-` for any bullet."""
        bullet = BULLET.match(self._page.shown[item.line - 1])
        return "1" if bullet and bullet["mark"][-1] in ".)" else "-"

    def _taken_apart(self, item: Node, lead: _Lead) -> Iterator[Statement]:
        """Whatever stands in a bullet stands under its first paragraph."""
        first = item.children[0]
        for part in self.statements(item.children, lead):
            is_under = part.own_lines.start > first.end_line and first.kind == "paragraph"
            if is_under and all(label.line != first.line for label in part.labels):
                labels = sorted((*part.labels, _ending(first)), key=lambda label: label.line)
                part = part._replace(labels=tuple(labels))
            yield part

    def _lead_for(self, item: str) -> str:
        """The heading, where a bullet's text cannot do without it."""
        heading = self._topic
        reverses = _NEGATIVE.search(heading) and not _BOTH_WAYS.search(heading)
        bare = heading and self._open[-1][0] != 1 and _ONE_TERM.fullmatch(item)
        return _as_lead(heading) if bare or (reverses and not _NEGATIVE.search(item[:40])) else ""

    def _statement(self, words: str, lines: range, lead: _Lead) -> Statement:
        while self._tags and (tag := self._tags[-1]).line < lines.stop:
            label = Label("tag", _label_text(tag.label), tag.line, (tag.line, tag.end_line))
            self._within.append(label)
            self._tags.pop()
        self._within = [tag for tag in self._within if tag.lines[1] >= lines.start][-_MOST_TAGS:]
        # A summary is a tag's label, and also a lead-in or the first line of a statement.
        said = {label.text for label in lead.labels} | {words.partition("\n")[0]}
        tags = [tag._replace(text="") if tag.text in said else tag for tag in self._within]
        labels = [*(label for _, label, _ in self._open), *tags, *lead.labels]
        labels.sort(key=lambda label: label.line)
        topics = tuple(dict.fromkeys(topic for _, _, topic in self._open if topic))
        return Statement(words, lines, tuple(labels), topics, lead.text)
