"""Text as people save, type and read it: encodings, control characters, durations and dates."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput, byte_size

# C0 but tab and newline, DEL, C1, line separators, bidi overrides, surrogates and invisible tags.
_CONTROLS = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_CUT = "\n[…]\n"
# The lines that enclose a brief. Mirroring and import skip whatever lies between them.
BRIEF_BEGIN = "<!-- aimem:begin -->"
BRIEF_END = "<!-- aimem:end -->"
_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # Before UTF-16's, with which it begins.
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Few code pages, as a line or two with an accent cannot tell Western text from its neighbours.
_CODECS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be"
_CODECS += " cp1252 cp1251 gb18030 big5hkscs cp932 cp949"
_AS_TEXT = bytes.maketrans(b"\a\b\x1b", b"   ")  # A terminal's codes are no sign of a binary file.
_STRAY_BYTE = "[\udc80-\udcff]"
_SAVE_AS_UTF8 = "Save it as UTF-8."
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY

_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_PART = r"(\d{1,12}(?:\.\d{1,6})?)\s*([smhdw])\s*"
_NUMBER = r"\s*+(?!20\d{6}\s*$)\d+(\.\d+)?\s*"  # 20310309 is a date.
_LONGEST = 1000 * YEAR
_LAST_INSTANT = 100_000_000_000  # The year 5138: a larger number is in milliseconds.

# For patterns that are too slow to compile at import, and too hot for `re`'s own cache.
compiled = cache(re.compile)


def printable(text: str) -> str:
    """The text with everything that a terminal would obey replaced by a visible mark."""
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(_CONTROLS, "\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1].rstrip() + "…"


def without_colours(output: str) -> str:
    return re.sub(_ESCAPE_SEQUENCE, "", output) if "\x1b" in output else output


def head_and_tail(text: str, size: int) -> str:
    """At most `size` bytes of the text, cut in the middle."""
    if byte_size(text) <= size:
        return text
    data, half = text.encode(errors="replace"), max((size - byte_size(_CUT)) // 2, 1)
    return data[:half].decode(errors="ignore") + _CUT + data[-half:].decode(errors="ignore")


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def count_memories(count: int) -> str:
    return plural(count, "memory", "memories")


def without_briefs(text: str) -> str:
    """The text without any brief that was pasted into it or quoted back."""
    first, *rest = text.split(BRIEF_BEGIN)
    return first + "".join(part.partition(BRIEF_END)[2] for part in rest)


def exact_form(text: str) -> str:
    """Equal for texts that differ only in spacing, a first capital or a final full stop."""
    words = " ".join(text.split()).removesuffix(".")
    return words[:1].lower() + words[1:]


def spoken_form(text: str) -> str:
    """Equal too for texts that differ in what is bold or marked as code."""
    return exact_form(text.replace("**", "").replace("`", ""))


class Decoded(NamedTuple):
    """A file's text, with its line ends as they were and without its byte order mark."""

    text: str
    codec: str
    bom: bytes
    exact: str  # As `text`, but a byte that the codec could not read is kept as a surrogate.

    def encode(self, text: str) -> bytes:
        """Text as this file would hold it, without the byte order mark."""
        try:
            return text.encode(self.codec, "surrogateescape")
        except UnicodeEncodeError as error:
            raise InvalidInput(
                f"{text[error.start]!r} cannot be written in the file's encoding, {self.codec}. "
                + _SAVE_AS_UTF8
            ) from None

    def offset(self, index: int) -> int:
        """Where in the file's bytes the character at `index` begins."""
        return len(self.bom) + len(self.encode(self.exact[:index]))


def decode(content: bytes, name: str | None = None) -> Decoded:
    """The text, in the encoding that chardet finds. A refusal begins with `name`."""
    import chardet  # It is slower to import than all the rest of a read.

    place, sample = f"{name}: " if name else "", content.translate(_AS_TEXT)
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_CODECS.split())
    if not found["encoding"]:
        raise InvalidInput(f"{place}It is not a text file. {_SAVE_AS_UTF8}")
    named = codecs.lookup(found["encoding"]).name.replace("ascii", "utf-8")
    # A piece of the file is written without the byte order mark, but in its order.
    bom, codec = next((pair for pair in _BOMS if content.startswith(pair[0])), (b"", named))
    try:
        exact = content[len(bom) :].decode(codec, "surrogateescape")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(codec, "replace").count("\n") + 1
        raise InvalidInput(f"{place}Line {line} is not valid {codec}. {_SAVE_AS_UTF8}") from None
    return Decoded(re.sub(_STRAY_BYTE, "\ufffd", exact), codec, bom, exact)


def split_lines(text: str, *, keep_ends: bool = False) -> list[str]:
    """Lines as editors count them: ended by LF, CRLF or CR, and by nothing else."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
    return lines if keep_ends else [line.rstrip("\r\n") for line in lines]


def count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _seconds(text: str) -> int | None:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        return None
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text)))


def parse_duration(value: str | float) -> int:
    """Seconds, from a number of them or from text such as `2h` or `1d12h`."""
    seconds = _seconds(value) if isinstance(value, str) else value
    if seconds is None or not 1 <= seconds <= _LONGEST:
        raise InvalidInput(
            f"{value!r} is not a duration. Give a number above 0 with s, m, h, d or w, such as 2h."
        )
    return round(seconds)


def parse_instant(value: str | float) -> int:
    """Unix seconds, from seconds, milliseconds or ISO 8601. A time with no zone is in UTC."""
    try:
        if isinstance(value, str) and not re.fullmatch(_NUMBER, value):
            moment = datetime.fromisoformat(value.strip().upper())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        else:
            seconds = float(value)
            seconds /= 1000 if seconds >= _LAST_INSTANT else 1
        if 0 <= seconds < _LAST_INSTANT:
            return int(seconds)
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"{value!r} is not a time. Write it as 2031-03-09 or 2031-03-09T14:00Z.")


def parse_since(value: str | float, now: float) -> int:
    """An instant, given as itself or as how long ago it was."""
    if isinstance(value, str) and (ago := _seconds(value)) is not None:
        return int(now) - ago
    # `2` lacks its unit. Read as a time in 1970, it would have a rollback take everything back.
    if not (isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,6}(\.\d+)?\s*", value)):
        with suppress(InvalidInput):
            return parse_instant(value)
    raise InvalidInput(
        f"{value!r} is not a time. Give how long ago, such as 2h, or a date such as 2031-03-09."
    )


def parse_deadline(value: str | float, now: float) -> int:
    """An instant, given as a date or as how long from now it is."""
    if isinstance(value, str) and re.match(r"\s*\d{4}-\d\d-", value):
        return parse_instant(value)
    return int(now) + parse_duration(value)


def short_span(seconds: float) -> str:
    """A length of time in one unit: `5m`, `3d`, `2y`."""
    for unit, size in (("y", YEAR), ("w", WEEK), ("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def iso(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def diff_of(
    old: Sequence[str], new: Sequence[str], old_name: str, new_name: str, context: int = 3
) -> str:
    """A unified diff of two lists of lines.

    Only the stretch that differs is compared: difflib takes seconds over a megabyte of JSON.
    """
    from difflib import unified_diff

    alike = _alike(old, new)
    head = max(alike - context, 0)
    old, new = old[head:], new[head:]
    tail = max(_alike(old[context:][::-1], new[context:][::-1]) - context, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    # The opening is marked so that it matches only itself. Otherwise the removal of a code block
    # may be drawn from the closing lines of the block before.
    opening = [f"\n{line}" for line in old[: alike - head]]
    old, new = ([*opening, *lines[len(opening) :]] for lines in (old, new))
    return "".join(
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line) + "\n"
        if line.startswith("@@")
        else re.sub(r"\A(.)\n", r"\1", line) + "\n"
        for line in unified_diff(old, new, old_name, new_name, n=context, lineterm="")
    )


def _alike(old: Sequence[str], new: Sequence[str]) -> int:
    """How many lines the two open with in common."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(old), len(new)))
