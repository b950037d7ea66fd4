"""An agent's settings file as plain data, and the smallest edits that make its text say more."""

from __future__ import annotations

import io
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import dedent, indent
from typing import Any, NamedTuple

import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from tomlkit.items import Table

from aimem.store.base.errors import InvalidInput, Refused

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_TRAILING_COMMA = r",(?=\s*+[\]}])"
_skip_value = json.JSONDecoder().raw_decode

_BOM = "\ufeff"
_REMOVED = object()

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


def _load_json(text: str) -> Any:
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def _put_json(text: str, path: Sequence[Step], value: Any) -> str:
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


def _remove_json(text: str, path: Sequence[Step]) -> str:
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


def _load_toml(text: str) -> Any:
    return tomllib.loads(text)


def _put_toml(text: str, path: Sequence[Step], value: Any) -> str:
    """Replace the value at the path, or add it."""
    if isinstance(value, dict) and value:
        for key in reversed(path):
            value = {key: value}
        # At the very end, a new table parts no comment from the table that it describes.
        extended = text + ("\n" if text else "") + tomlkit.dumps(value)
        with suppress(tomllib.TOMLDecodeError):  # Its parent is an inline table.
            _load_toml(extended)
            return extended
        for key in path:
            value = value[key]
    document = tomlkit.parse(text)
    parent, last = _at(document, path[:-1]), path[-1]
    if len(path) == 1 and last not in parent:
        # First, for the same reason; but a schema directive must open the file.
        directive = re.match(r"(#:.*\n)?", text)
        at = directive.end() if directive else 0
        return text[:at] + tomlkit.dumps({str(last): value}) + text[at:]
    if isinstance(last, int) and last == len(parent):
        parent.append(value)
    else:
        parent[last] = value
    return document.as_string()


def _remove_toml(text: str, path: Sequence[Step]) -> str:
    document = tomlkit.parse(text)
    parent = _at(document, path[:-1])
    if not isinstance(parent[path[-1]], Table):
        del parent[path[-1]]
        return document.as_string()
    # The comments before the next table count as this one's, so it is emptied rather than deleted.
    _empty(parent[path[-1]])
    name = re.escape(".".join(map(str, path)))
    emptied, headers = re.subn(rf"(?m)\n?^\[{name}(\.[\w.-]+)?\]\n", "", document.as_string())
    if headers:
        return emptied
    del parent[path[-1]]
    return document.as_string()


def _empty(table: Table) -> None:
    for key, value in list(table.items()):
        if isinstance(value, Table):
            _empty(value)
        else:
            del table[key]


def _at(node: Any, path: Sequence[Step]) -> Any:
    for key in path:
        node = node[key]
    return node


# Edits YAML line by line. Dumping it again would reflow the file and lose some comments.


def _load_yaml(text: str) -> Any:
    try:
        data = _yaml().load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not YAML"
        raise ValueError(f"{problem}{f', line {mark.line + 1}' if mark else ''}") from error
    return {} if data is None else data


def _put_yaml(text: str, path: Sequence[Step], value: Any) -> str:
    """Replace the value at the path, or add it at the end of its container."""
    nodes, last = _nodes(text, path[:-1]), path[-1]
    parent, member = nodes[-1], {last: value} if isinstance(last, str) else [value]
    if parent is None:
        return text + _block(member, 0)
    if parent.flow_style:
        if not parent.value and len(nodes) > 1 and not nodes[-2].flow_style:
            return _put_yaml(text, path[:-1], member)
        return _put_in_brackets(text, parent, last, value)
    column = _column(text, parent)
    lines = _block(member, column)
    first, old = _child(parent, last)
    if first is None:
        at = len(text) if len(nodes) == 1 else _line_end(text, _end(parent))
        return text[:at] + lines + text[at:]
    start, end = _lines_of(text, first, old)
    on_one_line = old.value != "" and old.end_mark.line == first.start_mark.line
    if comment := re.match(
        r":?([ \t]+#.*)", text[(old if on_one_line else first).end_mark.index :]
    ):
        lines = lines.replace("\n", f"{comment[1]}\n", 1)
    return text[: start + column] + lines[column:] + text[end:]


def _remove_yaml(text: str, path: Sequence[Step]) -> str:
    parent = _nodes(text, path[:-1])[-1]
    first, value = _child(parent, path[-1])
    if parent.flow_style:
        before = text[: first.start_mark.index].rstrip()
        after = text[_end(value) :]
        return before[:-1] + after if before.endswith(",") else before + after.lstrip(", ")
    if len(parent.value) == 1 and len(path) > 1:
        return _put_yaml(text, path[:-1], {} if isinstance(parent, MappingNode) else [])
    start, end = _lines_of(text, first, value)
    return text[:start] + text[end:]


def _put_in_brackets(text: str, parent: Any, key: Step, value: Any) -> str:
    written = json.dumps(value, ensure_ascii=False)
    if old := _child(parent, key)[1]:
        return text[: old.start_mark.index] + written + text[_end(old) :]
    written = f"{json.dumps(key)}: {written}" if isinstance(key, str) else written
    before = text[: _end(parent) - 1].rstrip()
    return (
        before + ("" if before.endswith(("[", "{", ",")) else ", ") + written + text[len(before) :]
    )


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.width = 2**16
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _block(value: Any, column: int) -> str:
    stream = io.StringIO()
    _yaml().dump(value, stream)
    return indent(dedent(stream.getvalue()).replace(": null\n", ":\n"), " " * column)


def _nodes(text: str, path: Sequence[Step]) -> list[Any]:
    """The nodes from the root down the path. An empty document has None."""
    root = _yaml().compose(text)
    nodes = [None if isinstance(root, ScalarNode) else root]
    for key in path:
        nodes.append(_child(nodes[-1], key)[1])
    return nodes


def _child(parent: Any, key: Step) -> tuple[Any, Any]:
    """A member's first node and its value, or None twice."""
    if isinstance(key, int):
        return (parent.value[key],) * 2 if key < len(parent.value) else (None, None)
    return next((pair for pair in parent.value if pair[0].value == key), (None, None))


def _lines_of(text: str, first: Any, value: Any) -> tuple[int, int]:
    """The whole lines that a member takes."""
    end = first.end_mark.index if value.value == "" else _end(value)
    return text.rfind("\n", 0, first.start_mark.index) + 1, _line_end(text, end)


def _end(node: Any) -> int:
    # The mark of a block, or of a missing value, lies past the comments that follow it.
    while not isinstance(node, ScalarNode) and not node.flow_style:
        key, node = node.value[-1] if isinstance(node, MappingNode) else (None, node.value[-1])
        node = key if key and node.value == "" else node
    return int(node.end_mark.index)


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position - 1) + 1


def _column(text: str, parent: Any) -> int:
    if isinstance(parent, MappingNode):
        return int(parent.value[0][0].start_mark.column)
    dash = text.rfind("-", 0, parent.value[0].start_mark.index)
    return dash - text.rfind("\n", 0, dash) - 1


class _Syntax(NamedTuple):
    """One format. The text that it edits is empty, or ends in a bare newline."""

    load: Callable[[str], Any]
    put: Callable[[str, Sequence[Step], Any], str]
    remove: Callable[[str, Sequence[Step]], str]


def parse_config(path: Path, text: str) -> dict[str, Any]:
    try:
        data = _syntax(path).load(text.removeprefix(_BOM))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"Cannot parse {path}: {error}. Mend it, and try again.") from error
    if not isinstance(data, dict):
        raise InvalidInput(f"{path} does not hold settings by name. Mend it, and try again.")
    return data


def rewrite_config(path: Path, text: str, wanted: dict[str, Any]) -> str:
    """The text, changed to hold the wanted data. The result is read back, to be sure."""
    edits = list(_edits((), parse_config(path, text), wanted))
    if not edits:
        return text
    syntax, body = _syntax(path), text.removeprefix(_BOM)
    uses_crlf = 0 < body.count("\r\n") == body.count("\n")
    body = body.replace("\r\n", "\n") if uses_crlf else body
    is_unended = body[-1:] not in ("", "\n")
    body += "\n" * is_unended
    try:
        for keys, value in edits:
            body = syntax.remove(body, keys) if value is _REMOVED else syntax.put(body, keys, value)
        sound = _pruned(syntax.load(body)) == _pruned(wanted)
    except (ValueError, TypeError, LookupError, AttributeError):  # Such as YAML's merge keys.
        sound = False
    if not sound:
        raise Refused(
            f"Cannot change {path} without disturbing the rest of it. "
            f"Write `{edits[0][0][0]}` there in the plain, nested way, and try again."
        )
    body = body.removesuffix("\n") if is_unended else body
    body = body.replace("\n", "\r\n") if uses_crlf else body
    return _BOM + body if text.startswith(_BOM) else body


def _syntax(path: Path) -> _Syntax:
    return {
        ".toml": _Syntax(_load_toml, _put_toml, _remove_toml),
        ".yaml": _Syntax(_load_yaml, _put_yaml, _remove_yaml),
    }.get(path.suffix, _Syntax(_load_json, _put_json, _remove_json))


def _edits(keys: tuple[Step, ...], old: Any, new: Any) -> Iterator[tuple[tuple[Step, ...], Any]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _edits((*keys, key), old.get(key, _REMOVED), value)
        yield from (((*keys, key), _REMOVED) for key in old if key not in new)
    elif isinstance(old, list) and isinstance(new, list):
        from difflib import SequenceMatcher

        # From the end, so that positions hold. Items are only ever added at the end.
        matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
        for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            if new_end - new_start > end - start and end < len(old):
                yield keys, new
                return
            for position, item in enumerate(new[new_start:new_end], start):
                yield from _edits(
                    (*keys, position), old[position] if position < end else _REMOVED, item
                )
            surplus = range(start + new_end - new_start, end)
            yield from (((*keys, position), _REMOVED) for position in reversed(surplus))
    else:
        yield keys, new


def _pruned(data: dict[str, Any]) -> dict[str, Any]:
    """Without empty sections, as TOML has none where it has no header."""
    return {key: value for key, value in data.items() if value != {}}
