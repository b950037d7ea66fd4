"""Reads rows straight from the pages of a file that SQLite itself refuses.

SQLite reaches a row through the header, the schema and each level of a tree, and gives up at the
first that is damaged. A page of rows can be read on its own: https://sqlite.org/fileformat.html
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_USUAL_PAGE_SIZE = 4096
_TABLE_LEAF = 13
_LEAF_HEADER = 8
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7
_FIRST_STRING = 12
_MOST_COLUMNS = 100


def rows_in_pages(file: bytes) -> Iterator[tuple[int, list[Any]]]:
    """The row id and values of each legible row, of whatever table."""
    size = _page_size(file)
    for start in range(size, len(file), size):  # The first page holds only the schema.
        page = file[start : start + size]
        if page[0] != _TABLE_LEAF:
            continue
        pointers = page[_LEAF_HEADER : _LEAF_HEADER + 2 * int.from_bytes(page[3:5])]
        for cell in {int.from_bytes(pointers[n : n + 2]) for n in range(0, len(pointers), 2)}:
            with suppress(ValueError, IndexError, struct.error):
                length, position = _varint(page, cell)
                row_id, position = _varint(page, position)
                yield row_id, _values(_record(file, size, page[position:], length))


def _page_size(file: bytes) -> int:
    stated = int.from_bytes(file[16:18])
    is_credible = (
        file.startswith(b"SQLite format 3\0") and stated >= 512 and stated.bit_count() == 1
    )
    return stated if is_credible else _USUAL_PAGE_SIZE


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for end in range(position + 1, position + 9):
        value = value << 7 | data[end - 1] & 0x7F
        if data[end - 1] < 0x80:
            return value, end
    raise ValueError("No length or row id of ours needs nine bytes.")


def _record(file: bytes, size: int, cell: bytes, length: int) -> bytes:
    """A long record keeps only its start in the cell, and the rest in a chain of pages."""
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    if length <= most:
        return cell[:length]
    local = least + (length - least) % (size - 4)
    local = local if local <= most else least
    record, following = bytearray(cell[:local]), int.from_bytes(cell[local : local + 4])
    visited = {0}
    while len(record) < length:
        if following in visited:
            raise ValueError("The chain of pages is broken.")
        visited.add(following)
        page = file[(following - 1) * size : following * size]
        record += page[4:]
        following = int.from_bytes(page[:4])
    return bytes(record[:length])


def _values(record: bytes) -> list[Any]:
    body, position = _varint(record, 0)
    header_end = body
    values: list[Any] = []
    while position < header_end and len(values) < _MOST_COLUMNS:
        kind, position = _varint(record, position)
        value, length = _value(kind, record, body)
        values.append(value)
        body += length
    if body != len(record):
        raise ValueError("The values do not fill the record.")
    return values


def _value(kind: int, record: bytes, start: int) -> tuple[Any, int]:
    if kind in _CONSTANTS:
        return _CONSTANTS[kind], 0
    if length := _INTEGER_SIZES.get(kind):
        return int.from_bytes(record[start : start + length], signed=True), length
    if kind == _FLOAT:
        return struct.unpack_from(">d", record, start)[0], 8
    if kind < _FIRST_STRING:
        raise ValueError("No value has this type.")
    length, is_text = divmod(kind - _FIRST_STRING, 2)
    content = record[start : start + length]
    return (content.decode(errors="replace") if is_text else content), length
