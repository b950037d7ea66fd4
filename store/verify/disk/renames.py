"""Recognises a definition that kept its body and changed its name."""

import re

_BODY_LINES = 8
_FEWEST_SHARED = 2
_LONGEST_HEADING = 200
_CALLABLE = re.compile(r"\b(\w++)[(<]")
_WORD_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def parts_of(name: str) -> list[str]:
    """`lint-fix`, `lint:fix` and `lintFix` have the same."""
    return [part.lower() for part in _WORD_PARTS.findall(name)]


def new_name(name: str, line: int, old: str, new: str, *, is_script: bool = False) -> str | None:
    """What the definition on that line of the old text is called in the new text, if certain."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if not 0 < line <= len(old_lines) or name not in old_lines[line - 1]:
        return None
    body = _body(old_lines, line - 1)
    before, _, after = body[0].partition(name)
    heading = re.compile(rf"{re.escape(before)}([\w:.-]{{1,100}}?){re.escape(after.rstrip(','))},?")
    known = set(re.findall(r"\w++(?:[:-]\w++)*+" if re.search("[:-]", name) else r"\w+", old))
    heirs = set()
    for index, text in enumerate(new_lines):
        if not (found := heading.fullmatch(text.strip())) or found[1] in known:
            continue
        rest = [row.replace(name, found[1]) for row in body[1:]]
        # One line, as in `LIMIT = 30`, says too little to know it by, unless it runs something.
        is_related = is_script or len(body) > 1 or set(parts_of(name)) & set(parts_of(found[1]))
        if is_related and _body(new_lines, index)[1:] == rest:
            heirs.add(found[1])
    return heirs.pop() if len(heirs) == 1 else None


def likely_new_name(name: str, line: int, old: str, new: str) -> str | None:
    """The same for a function whose signature changed too, known by most of what it does."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    before, _, after = "".join(old_lines[line - 1 : line]).strip().partition(name)
    if not after.startswith(("(", "<")):
        return None
    keyword = before.split()[-1:]
    known, did = set(re.findall(r"\w+", old)), _statements(old_lines, line - 1)
    heirs = set()
    for index, text in enumerate(new_lines):
        for found in _CALLABLE.finditer(text[:_LONGEST_HEADING]):
            if found[1] in known or text[: found.start()].split()[-1:] != keyword:
                continue
            does = {row.replace(found[1], name) for row in _statements(new_lines, index)}
            shared, is_related = len(did & does), set(parts_of(name)) & set(parts_of(found[1]))
            is_alike = did == does or (is_related and 3 * shared >= 2 * max(len(did), len(does)))
            if is_alike and shared >= _FEWEST_SHARED:
                heirs.add(found[1])
    return heirs.pop() if len(heirs) == 1 else None


def _statements(lines: list[str], start: int) -> set[str]:
    """The first lines of a function's body, after a signature that may take several."""
    if lines[start].rstrip().endswith("("):
        rest = range(start, min(start + 3 * _BODY_LINES, len(lines)))
        start = next((n for n in rest if lines[n].lstrip().startswith(")")), start)
    return {row for row in _body(lines, start)[1:] if len(re.findall(r"\w+", row)) > 1}


def _body(lines: list[str], start: int) -> list[str]:
    """The line, and the first of those that are indented below it."""
    depth = len(lines[start]) - len(lines[start].lstrip())
    body = [lines[start].strip()]
    for line in filter(str.strip, lines[start + 1 : start + 3 * _BODY_LINES]):
        if len(line) - len(line.lstrip()) <= depth or len(body) > _BODY_LINES:
            break
        body.append(line.strip())
    return body
