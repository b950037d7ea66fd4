"""Edits YAML line by line. Dumping it again would reflow the file and lose some comments."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import Any

from ruamel.yaml import YAML, YAMLError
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
    parent = nodes[-1]
    if parent is None:
        return _with_lines(text, len(text), _block({last: value}, 0))
    if parent.flow_style:
        return _in_flow(text, nodes, path, lambda box: _assign(box, last, value))
    column = _column(text, parent)
    lines = _block({last: value} if isinstance(last, str) else [value], column)
    if span := _span(text, parent, last):
        old = text[span[0] : span[1]]
        return text[: span[0]] + old[:column] + lines[column:] + text[span[1] :]
    return _with_lines(text, len(text) if len(nodes) == 1 else _line_end(text, _end(parent)), lines)


def remove(text: str, path: Sequence[Step]) -> str:
    nodes = _nodes(text, path[:-1])
    parent = nodes[-1]
    if parent.flow_style:
        return _in_flow(text, nodes, path, lambda box: box.pop(path[-1]))
    if len(parent.value) == 1 and len(path) > 1:
        return put(text, path[:-1], {} if isinstance(parent, MappingNode) else [])
    start, end = _span(text, parent, path[-1]) or (0, 0)
    return text[:start] + text[end:]


def _yaml(*, flow: bool = False) -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = flow
    yaml.width = 2**16
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _dump(value: Any, *, flow: bool) -> str:
    stream = io.StringIO()
    _yaml(flow=flow).dump(value, stream)
    return stream.getvalue()


def _block(value: Any, column: int) -> str:
    from textwrap import dedent, indent

    return indent(dedent(_dump(value, flow=False)).replace(": null\n", ":\n"), " " * column)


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


def _span(text: str, parent: Any, key: Step) -> tuple[int, int] | None:
    """The whole lines that a member takes."""
    first, value = _child(parent, key)
    if first is None:
        return None
    end = first.end_mark.index if value.value == "" else _end(value)
    return text.rfind("\n", 0, first.start_mark.index) + 1, _line_end(text, end)


def _end(node: Any) -> int:
    # The mark of a block, or of a missing value, lies past the comments that follow it.
    while not isinstance(node, ScalarNode) and not node.flow_style:
        key, node = node.value[-1] if isinstance(node, MappingNode) else (None, node.value[-1])
        node = key if key and node.value == "" else node
    return int(node.end_mark.index)


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position - 1) + 1 or len(text)


def _column(text: str, parent: Any) -> int:
    if isinstance(parent, MappingNode):
        return int(parent.value[0][0].start_mark.column)
    dash = text.rfind("-", 0, parent.value[0].start_mark.index)
    return dash - text.rfind("\n", 0, dash) - 1


def _with_lines(text: str, at: int, lines: str) -> str:
    return text[:at] + ("\n" if text[:at] and text[at - 1] != "\n" else "") + lines + text[at:]


def _in_flow(
    text: str, nodes: list[Any], path: Sequence[Step], change: Callable[[Any], object]
) -> str:
    """Change a container that is written in brackets, by writing it again."""
    box = load(text)
    for key in path[:-1]:
        box = box[key]
    was_empty = not box
    change(box)
    if was_empty and len(nodes) > 1 and not nodes[-2].flow_style:
        return put(text, path[:-1], box)
    start, end = nodes[-1].start_mark.index, nodes[-1].end_mark.index
    return text[:start] + _dump(box, flow=True).strip() + text[end:]


def _assign(box: Any, key: Step, value: Any) -> None:
    if isinstance(box, list) and key == len(box):
        box.append(value)
    else:
        box[key] = value
