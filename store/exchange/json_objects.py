"""The objects in a JSON file: an array of them, one on each line, or one alone."""

import json
import re
from collections.abc import Iterator
from typing import Any

from aimem.store.base import limits
from aimem.store.base.errors import InvalidInput
from aimem.store.exchange.values import Values

_BETWEEN = re.compile(r"[\s,\ufeff]*+")  # Files that were joined together have a BOM each.
_START = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:\{|\[\s*+[{\[]|\]\s*+\Z))')
_FENCE = re.compile(r"\s*+```\w*+")
_DECODER = json.JSONDecoder(strict=False)


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text))


def unfenced(text: str) -> str:
    """JSON that was copied out of a chat, without its code fence and on the same lines."""
    opening = _FENCE.match(text)
    if opening and text.rstrip().endswith("```") and _START.match(text, opening.end()):
        inside = text[opening.end() :].rstrip().removesuffix("```")
        return text if "\n```" in inside else "\n" * opening[0].count("\n") + inside
    return text


def read_objects(name: str, text: str) -> list[Values]:
    limits.BRACKETS.enforce(text.count("{") + text.count("["), name)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    objects, line, counted = [], 1, 0
    try:
        for start, value in _values(text):
            line, counted = line + text.count("\n", counted, start), start
            objects.append(Values(value, f"{name}:{line}"))
            limits.RECORDS.enforce(len(objects), name)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()}, column {error.colno}"
        raise InvalidInput(f"{name}:{error.lineno}: This is not valid JSON ({cause}).") from None
    except RecursionError:
        raise InvalidInput(f"{name}: The JSON nests too deeply. Give a list of objects.") from None
    except InvalidInput:
        raise
    except ValueError:  # Python refuses to read an integer of thousands of digits.
        raise InvalidInput(f"{name}: A number after line {line} is too long to read.") from None
    return objects


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its position. An outer array is stepped through, to know its items' lines."""
    position, in_array = 0, False
    while (position := _skip(text, position)) < len(text):
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
        else:
            value, end = _DECODER.raw_decode(text, position)
            yield position, value
            position = end
    if in_array:
        raise json.JSONDecodeError("The file ends before its closing ]", text, position)


def _skip(text: str, position: int) -> int:
    skipped = _BETWEEN.match(text, position)
    return skipped.end() if skipped else position
