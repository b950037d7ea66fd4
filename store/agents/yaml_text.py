"""Edits YAML line by line. Dumping it again would reflow the file and lose some comments."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence
from textwrap import dedent, indent
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

Step = str | int


def load(text: str) -> Any:
    try:
        data = _yaml().load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not YAML"
        raise ValueError(f"{problem}{f', line {mark.line + 1}' if mark else ''}") from error
    return {} if data is None else data


def put(text: str, path: Sequence[Step], value: Any) -> str:
    """Replace the value at the path, or add it at the end of its container."""
    nodes, last = _nodes(text, path[:-1]), path[-1]
    parent, member = nodes[-1], {last: value} if isinstance(last, str) else [value]
    if parent is None:
        return text + _block(member, 0)
    if parent.flow_style:
        if not parent.value and len(nodes) > 1 and not nodes[-2].flow_style:
            return put(text, path[:-1], member)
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


def remove(text: str, path: Sequence[Step]) -> str:
    parent = _nodes(text, path[:-1])[-1]
    first, value = _child(parent, path[-1])
    if parent.flow_style:
        before = text[: first.start_mark.index].rstrip()
        after = text[_end(value) :]
        return before[:-1] + after if before.endswith(",") else before + after.lstrip(", ")
    if len(parent.value) == 1 and len(path) > 1:
        return put(text, path[:-1], {} if isinstance(parent, MappingNode) else [])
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
