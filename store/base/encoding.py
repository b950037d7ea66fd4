"""Reads text in the encodings that people save it in, and finds the way back to its bytes."""

import codecs
import re
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # Before UTF-16's, with which it begins.
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE = 4096
_STRAY_NULS = 2  # So few are a slip in a text file, and no sign of another kind of file.
_STRAY_BYTE = "[\udc80-\udcff]"
_SAVE_AS_UTF8 = "Save it as UTF-8."


class Decoded(NamedTuple):
    """A file's text, with its line ends as they were and without its byte order mark."""

    text: str
    codec: str
    bom: bytes
    exact: str  # As `text`, but a byte that the codec could not read is kept as a surrogate.

    def encode(self, text: str) -> bytes:
        """Text as this file would hold it, without the byte order mark."""
        errors = "surrogateescape" if self.codec in ("utf-8", "cp1252") else "strict"
        try:
            return text.encode(self.codec, errors)
        except UnicodeEncodeError as error:
            raise InvalidInput(
                f"{text[error.start]!r} cannot be written in the file's encoding, {self.codec}. "
                + _SAVE_AS_UTF8
            ) from None

    def offset(self, index: int) -> int:
        """Where in the file's bytes the character at `index` begins."""
        return len(self.bom) + len(self.encode(self.exact[:index]))


def decode(content: bytes, name: str | None = None) -> Decoded:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. A refusal begins with `name`."""
    try:
        return _decode(content)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}" if name else str(error)) from None


def _decode(content: bytes) -> Decoded:
    bom, codec = next((pair for pair in _BOMS if content.startswith(pair[0])), (b"", ""))
    body = content[len(bom) :]
    codec = codec or _unmarked_codec(body[:_SAMPLE])
    try:
        text = exact = body.decode(codec)
    except UnicodeDecodeError as error:
        if codec != "utf-8":
            line = body[: error.start].decode(codec).count("\n") + 1
            raise InvalidInput(f"Line {line} is not valid {codec}. {_SAVE_AS_UTF8}") from None
        codec, exact = _with_stray_bytes(body, marked=bool(bom))
        text = re.sub(_STRAY_BYTE, _as_windows_1252, exact)
    if text[:_SAMPLE].rstrip("\0").count("\0") > _STRAY_NULS:
        raise InvalidInput(f"It is not a text file, as it holds NUL bytes. {_SAVE_AS_UTF8}")
    return Decoded(text, codec, bom, exact)


def _unmarked_codec(sample: bytes) -> str:
    """UTF-16 gives itself away by the zero half of each ASCII character."""
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) <= max(8 * min(even, odd), len(sample) // 50, _STRAY_NULS):
        return "utf-8"
    return "utf-16-le" if odd > even else "utf-16-be"


def _with_stray_bytes(body: bytes, *, marked: bool) -> tuple[str, str]:
    """Windows-1252, or UTF-8 into which a Windows program has written."""
    exact = body.decode("utf-8", "surrogateescape")
    # Western words have an accent or two; long runs are some other script's code page.
    if run := re.search(_STRAY_BYTE + "{5}", exact):
        line = exact.count("\n", 0, run.start()) + 1
        raise InvalidInput(f"Line {line} is not UTF-8, UTF-16 or Windows-1252. {_SAVE_AS_UTF8}")
    if marked or not re.sub(_STRAY_BYTE, "", exact).isascii():
        return "utf-8", exact
    return "cp1252", body.decode("cp1252", "surrogateescape")


def _as_windows_1252(stray: re.Match[str]) -> str:
    return stray[0].encode("ascii", "surrogateescape").decode("cp1252", "replace")


def split_lines(text: str, *, keep_ends: bool = False) -> list[str]:
    """Lines as editors count them: ended by LF, CRLF or CR, and by nothing else."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
    return lines if keep_ends else [line.rstrip("\r\n") for line in lines]


def count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
