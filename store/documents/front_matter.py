"""Front matter, read line by line, because much of it is not valid YAML: `globs: *.ts,*.tsx`."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

Values = Mapping[str, str | list[str]]
_CLOSERS = {"---": ("---", "..."), "+++": ("+++",)}
_ENTRY = re.compile(r"""(\s*+)["']?([\w.-]++)["']?\s*+(?::(?!//)|=)(.*)""")
_BLOCK_SCALARS = ("|", ">", "|-", ">-", "|+", ">+")
_PROMPT = (
    r"""(?ms)^[ \t]*(?:prompt|developer_instructions)[ \t]*=[ \t]*("{3}|'{3}|["'])(.*?)(?<!\\)\1"""
)
_DEEPEST = 4
# How a file is split. One that is `unread` costs an agent tokens, but is not mirrored.
Form = Literal["markdown", "entries", "task-groups", "decision-record", "toml", "unread"]


class Flaw(NamedTuple):
    """A place where the file can be read in more than one way, and how it was read."""

    line: int
    cause: str


class FrontMatter(NamedTuple):
    values: Values  # Keys are in lower case, and a nested one is dotted: `metadata.type`.
    text: str = ""  # As written, without its delimiters, for a strict YAML reader.
    length: int = 0  # In lines, with its delimiters.
    flaws: tuple[Flaw, ...] = ()


def read_front_matter(lines: Sequence[str]) -> FrontMatter:
    first = next((n for n, line in enumerate(lines) if line.strip()), 0)
    closers = _CLOSERS.get(lines[first].strip()) if lines else None
    if not closers:
        return FrontMatter({})
    rest = lines[first + 1 :]
    opening = next((line for line in rest if line.strip() and not line.startswith("#")), "")
    if not _ENTRY.match(opening):
        return FrontMatter({})  # A rule drawn across the top of the page.
    end = next((n for n, line in enumerate(rest) if line.strip() in closers), None)
    if end is not None and not _holds_prose(rest[:end]):
        return FrontMatter(_values(rest[:end]), "\n".join(rest[:end]), first + end + 2)
    end = next((n for n, line in enumerate(rest) if not _continues(rest, n)), len(rest))
    cause = f"The front matter is never closed, so it was read to line {first + end + 1}."
    flaw = Flaw(first + 1, f"{cause} Add a line `{closers[0]}` where it ends.")
    return FrontMatter(_values(rest[:end]), "\n".join(rest[:end]), first + end + 1, (flaw,))


def _holds_prose(lines: Sequence[str]) -> bool:
    """Whether the closing line is rather a rule or an underline, further down the page."""
    return any(
        not before.strip() and line[:1].strip() and not (_ENTRY.match(line) or line[0] in "#[")
        for before, line in zip(lines, lines[1:], strict=False)
    )


def _continues(lines: Sequence[str], n: int) -> bool:
    line = lines[n]
    return bool(line.strip() and (_ENTRY.match(line) or line[0].isspace()))


def _values(lines: Sequence[str]) -> Values:
    parts: dict[str, list[str]] = {}
    parents: list[tuple[int, str]] = []
    key, key_indent = "", 0
    for line in lines:
        if not line.strip() or line.startswith("#"):
            continue
        entry = _ENTRY.match(line)
        if entry and not (len(entry[1]) > key_indent and parts.get(key)):
            key_indent = len(entry[1])
            parents = [parent for parent in parents if parent[0] < key_indent][:_DEEPEST]
            parents.append((key_indent, entry[2].lower()[:60]))
            key = ".".join(name for _, name in parents)
            parts[key] = [entry[3].strip()] if entry[3].strip() else []
        elif key:
            parts[key].append(line.strip())
    return {key: _value(found) for key, found in parts.items() if found}


def _value(parts: list[str]) -> str | list[str]:
    if parts[0] in _BLOCK_SCALARS:
        return " ".join(parts[1:])
    if all(part.startswith("- ") for part in parts):
        return [_unquoted(part[2:]) for part in parts]
    text = " ".join(parts)
    return as_list(text[1:-1]) if text[0] == "[" and text[-1] == "]" else _unquoted(text)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def as_list(value: str | list[str] | None) -> list[str]:
    """A value that is a list, or text with commas between its items. `{a,b}` stays whole."""
    if isinstance(value, list):
        return value
    items = re.findall(r"(?:\{[^{}]*+\}|[^,])++", value or "")
    return [_unquoted(item) for item in items if item.strip()]


def toml_prompt(text: str) -> tuple[str, tuple[Flaw, ...]]:
    """The prompt of a TOML command or subagent, on the lines where it stands, or why none is."""
    if re.search(r"\r(?!\n)", text):
        cause = "Its lines end in a bare CR, which TOML does not allow. Save it with LF or CRLF."
    elif found := re.search(_PROMPT, text):
        return re.sub(r"[^\r\n]", "", text[: found.start(2)]) + found[2], ()
    else:
        cause = "It has no `prompt` or `developer_instructions` in closed quotes. Add one."
    return "", (Flaw(1, f"This file is not mirrored. {cause}"),)
