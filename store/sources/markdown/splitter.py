"""Splits Markdown into statements that make sense alone.

A statement is a bullet with its children, a paragraph, a table row, or a fenced block with its
lead-in. Headings become topics.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from aimem.store.base.text import without_colours
from aimem.store.sources.markdown.blocks import Block, parse, render, table_rows
from aimem.store.sources.markdown.document import Document, Lead, Statement
from aimem.store.sources.markdown.front_matter import read_front_matter
from aimem.store.sources.markdown.lines import redacted_lines
from aimem.store.sources.markdown.tidying import tidy

_CODE = ("fence", "code_block")
_PROSE = ("paragraph", "blockquote")
_LONGEST_LEAD = 160  # A longer lead-in is not repeated before each item.
_LONGEST_CAPTION = 300  # A longer paragraph before a fence stands alone, unless it ends in a colon.
_LONGEST_ITEM = 1500  # A longer bullet is taken apart into its children.
_LONGEST_TOPIC = 80
_NO_LEAD = Lead("")

_BOLD_LABEL = re.compile(r"(\*\*|__)[^*\n]++\1")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s++(?=[A-Z*`])|\n")
# Under such a heading, a bullet alone would say the opposite of what is meant.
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


def split(text: str) -> Document:
    lines = [without_colours(line).replace("\0", "") for line in redacted_lines(text)]
    front = read_front_matter(lines)
    lines[: front.length] = [""] * front.length
    flaws = tidy(lines)
    found = _Splitter(lines).statements(parse(lines))
    statements = tuple(_with_afterthoughts(filter(_says_something, found)))
    return Document(statements, front.values, front.text, front.length + 1, (*front.flaws, *flaws))


def _says_something(statement: Statement) -> bool:
    """Neither an ornament nor a table of contents does."""
    return any(map(str.isalnum, _LINK_TO_A_SECTION.sub("", statement.own_text)))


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
            text = f"{last.text}\n{statement.text}"
            joined[-1] = last._replace(text=text, end_line=statement.end_line)
        else:
            joined.append(statement)
    return joined


def _topic_of(heading: str) -> str:
    """A heading without its markup, number and ornaments."""
    words = _LINK.sub(r"\1", heading[: 4 * _LONGEST_TOPIC]).replace("**", "").replace("`", "")
    words = re.sub(r"^(?:[^\w.@/(\[\"']|\d{1,2}(?:\.\d{1,2})*[.)]\s)*", "", words)
    return " ".join(words.split())[:_LONGEST_TOPIC].rstrip(": ")


def _introduces(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "：")) or bool(_BOLD_LABEL.fullmatch(text))


def _is_lead_in(block: Block) -> bool:
    return block.kind == "paragraph" and _introduces(block.content)


def _as_lead(text: str) -> str:
    return text + (" " if text.rstrip("*_").endswith((":", "：")) else ": ")


class _Splitter:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._headings: list[tuple[str, str]] = []  # Each open heading's tag and topic.

    def statements(self, blocks: Sequence[Block], outer: Lead = _NO_LEAD) -> Iterator[Statement]:
        n = 0
        while n < len(blocks):
            block = blocks[n]
            after = blocks[n + 1] if n + 1 < len(blocks) else None
            n += 1
            if block.kind == "heading":
                yield from self._heading(block, after)
            elif after and self._is_caption(block, after, blocks[n + 1 : n + 2]):
                yield from self._captioned(block, after, outer)
                n += 1
            elif block.kind in ("list", "table"):
                yield from self._items(block, outer)
            elif after and after.kind in ("list", "table") and _is_lead_in(block):
                yield from self._introduced(block, after, outer)
                n += 1
            elif block.kind in _CODE:
                lead = outer.text or (self._heading_text and _as_lead(self._heading_text))
                on_own_line = outer._replace(text=lead and lead.rstrip() + "\n")
                yield self._statement(render(block), block.rows, on_own_line)
            else:
                yield self._statement(render(block), block.rows, outer)

    @property
    def _heading_text(self) -> str:
        return self._headings[-1][1] if self._headings else ""

    def _heading(self, block: Block, after: Block | None) -> Iterator[Statement]:
        tag, text = block.token.tag, block.content
        self._headings = [heading for heading in self._headings if heading[0] < tag]
        heads_nothing = not after or (after.kind == "heading" and after.token.tag <= tag)
        if heads_nothing and len(text.split()) >= 5:  # A note that was written as a heading.
            yield self._statement(text, block.rows)
        topic = _topic_of(text)
        self._headings.append((tag, _FILE_NAME.sub("", topic) if tag == "h1" else topic))

    @staticmethod
    def _is_caption(block: Block, shown: Block, then: Sequence[Block]) -> bool:
        """Whether a block and the one that follows it are one statement."""
        if shown.kind in _PROSE:
            leads_on = _is_lead_in(shown) or any(other.kind in _CODE for other in then)
            return _is_lead_in(block) and not leads_on
        if shown.kind not in _CODE:
            return False
        if block.kind == "list":  # Its last item's fence, which the writer did not indent.
            return _introduces(render(block.children[-1]))
        is_short = block.kind == "paragraph" and len(block.content) <= _LONGEST_CAPTION
        return is_short or _is_lead_in(block)

    def _captioned(self, caption: Block, shown: Block, outer: Lead) -> Iterator[Statement]:
        if caption.kind == "list":
            *earlier, caption = caption.children
            yield from self._items(Block("list", caption.token, earlier), outer)
        rows = range(caption.rows.start, shown.rows.stop)
        yield self._statement(f"{render(caption)}\n{render(shown)}".rstrip(), rows, outer)

    def _introduced(self, lead_in: Block, items: Block, outer: Lead) -> Iterator[Statement]:
        text = lead_in.content
        last_sentence = _SENTENCE_END.split(text)[-1]
        repeated = len(last_sentence) <= _LONGEST_LEAD
        if not repeated and len(render(items)) <= _LONGEST_ITEM:
            yield from self._captioned(lead_in, items, outer)
            return
        if last_sentence != text or not repeated:
            yield self._statement(text, lead_in.rows, outer)
            yield from self._items(items, Lead(_as_lead(last_sentence)) if repeated else outer)
            return
        lines = range(lead_in.rows.start + 1, lead_in.rows.stop + 1)
        lead = Lead(outer.text[-_LONGEST_LEAD:] + _as_lead(text), lines)
        for n, statement in enumerate(self._items(items, lead)):
            # So that what a lead-in refers to is checked, and only once.
            holds_lead = n == 0 and _MAY_NAME_CODE.search(text)
            yield statement._replace(line=lines.start) if holds_lead else statement

    def _items(self, block: Block, lead: Lead) -> Iterator[Statement]:
        if block.kind == "table":
            for row, text in table_rows(block):
                yield self._statement(text, row.rows, lead)
            return
        for item in block.children:
            text = render(item)
            if len(text) > _LONGEST_ITEM and any(c.kind == "list" for c in item.children[1:]):
                yield from self.statements(item.children, lead)
            else:
                yield self._statement(text, item.rows, lead if lead.text else self._lead_for(text))

    def _lead_for(self, item: str) -> Lead:
        """The heading, where a bullet cannot do without it."""
        heading = self._heading_text
        reverses = _NEGATIVE.search(heading) and not _BOTH_WAYS.search(heading)
        bare = heading and self._headings[-1][0] != "h1" and _ONE_TERM.fullmatch(item)
        needed = bare or (reverses and not _NEGATIVE.search(item[:40]))
        return Lead(_as_lead(heading)) if needed else _NO_LEAD

    def _statement(self, text: str, rows: range, lead: Lead = _NO_LEAD) -> Statement:
        end = min(rows.stop, len(self._lines))
        while end > rows.start + 1 and not self._lines[end - 1].strip():
            end -= 1
        topics = tuple(dict.fromkeys(topic for _, topic in self._headings if topic))
        return Statement(lead.text + text, rows.start + 1, end, topics, lead)
