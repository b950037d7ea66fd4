"""What a file is read into. Lines count from 1, and a span includes its last line."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

Values = Mapping[str, str | list[str]]


class Lead(NamedTuple):
    """Words from elsewhere in the file that a statement needs in order to make sense."""

    text: str  # As it begins the statement, with the space or line break that follows it.
    # The lines that are there only to introduce these statements, and go when all of them do.
    lines: range = range(0)


class Statement(NamedTuple):
    text: str
    line: int
    end_line: int
    topics: tuple[str, ...] = ()
    lead: Lead = Lead("")
    traits: Mapping[str, str | None] = MappingProxyType({})  # Other fields that its form gives.

    @property
    def own_text(self) -> str:
        return self.text.removeprefix(self.lead.text)

    @property
    def own_lines(self) -> range:
        """Its lines, but for those of a lead-in that others may share."""
        return range(max(self.line, self.lead.lines.stop), self.end_line + 1)


class Flaw(NamedTuple):
    """A place where the file can be read in more than one way, and how it was read."""

    line: int
    cause: str


class Document(NamedTuple):
    statements: tuple[Statement, ...] = ()
    # The front matter's. Keys are in lower case, and a nested one is dotted: `metadata.type`.
    values: Values = MappingProxyType({})
    front_matter: str = ""  # As written, without its delimiters, for a strict YAML reader.
    body_line: int = 1  # The first line after the front matter.
    flaws: tuple[Flaw, ...] = ()
