"""Edits JSON, with or without comments, leaving every other character where it was."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_TRAILING_COMMA = r",(?=\s*+[\]}])"
_skip_value = json.JSONDecoder().raw_decode

Step = str | int


class _Member(NamedTuple):
    key: Step
    start: int
    value: int
    end: int


class _Container(NamedTuple):
    opening: int
    closing: int
    members: list[_Member]

    def member(self, key: Step) -> _Member | None:
        return next((m for m in reversed(self.members) if m.key == key), None)  # The last wins.


def load(text: str) -> Any:
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[Step], value: Any) -> str:
    """Replace the value at the path, or add it at the end of its container."""
    if not _plain(text).strip():
        text += "{}\n"
    box = _container(text, path[:-1])
    unit = found[1] if (found := re.search(r'(?m)^([ \t]+)"', text)) else "  "
    outer = _indent_at(text, box.opening)
    last = box.members[-1] if box.members else None
    inline = "\n" not in text[box.opening : last.start] if last else False
    indent = _indent_at(text, last.start) if last else outer + unit
    written = json.dumps(value, ensure_ascii=False, indent=None if inline else unit)
    written = written.replace("\n", "\n" + indent)
    if old := box.member(path[-1]):
        return text[: old.value] + written + text[old.end :]
    if isinstance(path[-1], str):
        written = f"{json.dumps(path[-1], ensure_ascii=False)}: {written}"
    written = (" " if inline else "\n" + indent) + written
    at = len(text[: box.closing].rstrip())  # After any comment, which stays with its member.
    if last is None:
        ending = "" if "\n" in text[at : box.closing] else "\n" + outer
        return text[:at] + written + ending + text[at:]
    if _comma_after(text, last) is not None:
        return text[:at] + written + "," + text[at:]
    at = last.end if inline else at
    return text[: last.end] + "," + text[last.end : at] + written + text[at:]


def remove(text: str, path: Sequence[Step]) -> str:
    box = _container(text, path[:-1])
    member = box.member(path[-1])
    if member is None:
        return text
    start, comma = len(text[: member.start].rstrip()), _comma_after(text, member)
    rest = text[member.end :] if comma is None else text[member.end : comma] + text[comma + 1 :]
    if rest.partition("\n")[0].strip() and "\n" in text[start : member.start]:
        start = member.start  # What follows on this line must not join the one before.
    if len(box.members) == 1 and start == box.opening + 1 and rest.lstrip().startswith(("]", "}")):
        rest = rest.lstrip()
    if comma is None and len(box.members) > 1:
        before = _comma_after(text, box.members[-2]) or 0
        return text[:before] + text[before + 1 : start] + rest
    return text[:start] + rest


def _blanked(pattern: str, text: str) -> str:
    """With spaces for whatever matches outside strings."""
    return re.sub(
        f"{_STRING}|({pattern})", lambda m: re.sub(r"[^\n]", " ", m[0]) if m[1] else m[0], text
    )


def _plain(text: str) -> str:
    """Strict JSON in which everything stands at the same offset."""
    try:
        json.loads(text)  # Far quicker than blanking, and Claude Code's file can be megabytes.
    except ValueError:
        return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    return text


def _container(text: str, path: Sequence[Step]) -> _Container:
    plain = _plain(text)
    box = _scan(plain, _next_token(plain, 0))
    for key in path:
        box = _scan(plain, next(m.value for m in reversed(box.members) if m.key == key))
    return box


def _scan(plain: str, opening: int) -> _Container:
    members: list[_Member] = []
    start = _next_token(plain, opening + 1)
    while plain[start] not in "]}":
        key, value = len(members), start
        if plain[opening] == "{":
            key, after_key = _skip_value(plain, start)
            value = _next_token(plain, after_key)
        members.append(_Member(key, start, value, _skip_value(plain, value)[1]))
        start = _next_token(plain, members[-1].end)
    return _Container(opening, start, members)


def _next_token(plain: str, position: int) -> int:
    while plain[position] in " \t\r\n,:":
        position += 1
    return position


def _comma_after(text: str, member: _Member) -> int | None:
    found = re.compile(rf"(?:\s|{_COMMENT})*+,").match(text, member.end)
    return found.end() - 1 if found else None


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
