"""From paths to records. A format is told by its content, never by the file's name."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from aimem.store.base import limits
from aimem.store.base.encoding import decode
from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.formats import JSON_FORMATS, PAGE_FORMATS, Content, Format
from aimem.store.exchange.json_objects import looks_like_json, read_objects, unfenced
from aimem.store.exchange.pages import Page
from aimem.store.exchange.records import Record

Input = str | os.PathLike[str] | BinaryIO

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".md", ".markdown", ".mdc", *_JSON_SUFFIXES)  # What is taken from a folder.
_GZIP = b"\x1f\x8b"
_BLOCK = limits.MB


class Parsed(NamedTuple):
    format: str
    records: list[Record]
    warnings: Sequence[str] = ()


def read_inputs(inputs: Sequence[Input]) -> Iterator[Parsed]:
    size = records = 0
    for given in inputs:
        for name, content in _contents(given):
            limits.IMPORT.enforce(size := size + len(content), name)
            parsed = parse(name, decode(content, name).text)
            limits.RECORDS.enforce(records := records + len(parsed.records), name)
            yield parsed


def parse(name: str, text: str) -> Parsed:
    text = unfenced(text)
    # A file that is named as JSON and is not must be refused, not read as prose.
    if looks_like_json(text) or name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES):
        objects = read_objects(name, text)
        return _read(JSON_FORMATS, objects) if objects else Parsed(JSON_FORMATS[-1].name, [])
    page = Page.read(name, text)
    return _read(PAGE_FORMATS, page)._replace(warnings=page.warnings)


def _read(formats: Sequence[Format[Content]], content: Content) -> Parsed:
    found = next(format for format in formats if format.recognises(content))
    return Parsed(found.name, list(islice(found.read(content), limits.RECORDS.most + 1)))


def _contents(given: Input) -> Iterator[tuple[str, bytes]]:
    if not isinstance(given, str | os.PathLike):
        yield "standard input", _unpacked("standard input", given)
        return
    try:
        for path in _files_in(Path(given)) if os.path.isdir(given) else [Path(given)]:
            limits.IMPORT.enforce(path.stat().st_size, str(path))
            with path.open("rb") as file:
                yield str(path), _unpacked(str(path), file)
    except OSError as error:
        cause = f"Cannot read {error.filename or given}: {error.strerror}."
        raise InvalidInput(f"{cause} Check the path and its permissions.") from error


def _files_in(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found, inside = [], folder.resolve()
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        # A link in a folder that somebody else committed must not pull in the user's own files.
        found += [
            path
            for path in paths
            if path.suffix.lower() in _SUFFIXES
            and path.is_file()
            and path.resolve().is_relative_to(inside)
        ]
    if not found:
        raise InvalidInput(f"{folder} holds no Markdown or JSON file. Name the file to import.")
    return sorted(found)


def _unpacked(name: str, file: BinaryIO) -> bytes:
    content = _read_within_limit(name, file)
    if not content.startswith(_GZIP):
        return content
    try:
        return _read_within_limit(name, gzip.GzipFile(fileobj=io.BytesIO(content)))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{name}: The gzip file is damaged ({error}).") from error


def _read_within_limit(name: str, file: BinaryIO | gzip.GzipFile) -> bytes:
    content = bytearray()
    while block := file.read(_BLOCK):
        content += block
        limits.IMPORT.enforce(len(content), name)
    return bytes(content)
