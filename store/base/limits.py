"""Sizes past which input is refused at once."""

from typing import NamedTuple

from aimem.store.base.errors import InvalidInput

KB = 1024
MB = 1024 * KB
BYTES_PER_TOKEN = 4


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


MEMORY = Limit("A memory", 64 * KB, "Split it, or name the file that holds the detail.")
LABEL = Limit("A topic, task or name", 1 * KB, "Shorten it.")
SOURCE = Limit("A source file", 4 * MB, "Split it into smaller files.")
IMPORT = Limit("An import", 200 * MB, "Split it into smaller files.")
QUERY = Limit("A query", 4 * KB, "Shorten it.")
OUTPUT = Limit("A command's output", 16 * MB, "Pass only its last lines.")
HOOK_PAYLOAD = Limit("A hook payload", 16 * MB, "It was ignored.")
LINES = Count("A Markdown file", 150_000, "lines")
BLOCKS = Count("A Markdown file", 300_000, "paragraphs, lists, items and cells")
RECORDS = Count("An import", 500_000, "records")
BRACKETS = Count("A JSON file", 5_000_000, "opening brackets")


def byte_size(text: str) -> int:
    return len(text.encode("utf-8", "surrogatepass"))


def count_tokens(text: str) -> int:
    return -(-byte_size(text) // BYTES_PER_TOKEN)
