"""The one family of errors, and the sizes past which input is refused at once.

A message names the cause and the way out.
"""

from typing import NamedTuple

KB = 1024
MB = 1024 * KB
BYTES_PER_TOKEN = 4


class AimemError(Exception):
    """Something that the user can act on. Front ends show the message, never a traceback."""


class InvalidInput(AimemError, ValueError):
    """An argument, file or setting that cannot be used as given."""


class UnknownMemory(AimemError, LookupError):
    """An id that names no memory, or more than one."""


class Refused(AimemError):
    """A valid request that is not allowed, or not safe, now."""


class ChangedMeanwhile(Refused):
    """A memory is no longer as the caller saw it. `fields` differ; none if it has gone."""

    def __init__(self, message: str, fields: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.fields = fields


class StoreError(AimemError):
    """The store's file cannot be read or written."""


class StoreBusy(StoreError):
    """Another process held the lock for longer than we wait."""


class StoreReadOnly(StoreError):
    """The data folder cannot be written, as in an agent's sandbox."""


class StoreDamaged(StoreError):
    """The file is not a sound database."""


class Limit(NamedTuple):
    subject: str
    size: int
    advice: str

    def enforce(self, size: int, name: str | None = None) -> None:
        if size > self.size:
            raise InvalidInput(
                f"{name + ': ' if name else ''}{self.subject} may be at most {self}. {self.advice}"
            )

    def __str__(self) -> str:
        return f"{self.size // MB} MB" if self.size >= MB else f"{self.size // KB} kB"


class Count(NamedTuple):
    """Tiny things cost far more to hold than their bytes do, so their number has a limit too."""

    subject: str
    most: int
    things: str

    def enforce(self, count: int, name: str | None = None) -> None:
        if count > self.most:
            raise InvalidInput(
                f"{name + ': ' if name else ''}{self.subject} may hold at most "
                f"{self.most:,} {self.things}. Split it into smaller files."
            )


MEMORY_LIMIT = Limit("A memory", 64 * KB, "Split it, or name the file that holds the detail.")
LABEL_LIMIT = Limit("A topic, task or name", 1 * KB, "Shorten it.")
SOURCE_LIMIT = Limit("A source file", 4 * MB, "Split it into smaller files.")
IMPORT_LIMIT = Limit("An import", 200 * MB, "Split it into smaller files.")
QUERY_LIMIT = Limit("A query", 4 * KB, "Shorten it.")
OUTPUT_LIMIT = Limit("A command's output", 16 * MB, "Pass only its last lines.")
PAYLOAD_LIMIT = Limit("A hook payload", 16 * MB, "It was ignored.")
LINE_LIMIT = Count("A Markdown file", 150_000, "lines")
BLOCK_LIMIT = Count("A Markdown file", 300_000, "paragraphs, lists, items and cells")
RECORD_LIMIT = Count("An import", 500_000, "records")
BRACKET_LIMIT = Count("A JSON file", 5_000_000, "opening brackets")


def check_limit(limit: int | None) -> None:
    """Refuse a number of results that is negative."""
    if limit is not None and limit < 0:
        raise InvalidInput(f"{limit} is not a limit. Give a count, or 0 for no limit.")


def byte_size(text: str) -> int:
    return len(text.encode("utf-8", "surrogatepass"))


def count_tokens(text: str) -> int:
    return -(-byte_size(text) // BYTES_PER_TOKEN)
