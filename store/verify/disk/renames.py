"""Recognises a definition that kept its body and changed its name."""

import re

_BODY_LINES = 8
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


def _body(lines: list[str], start: int) -> list[str]:
    """The line, and the first of those that are indented below it."""
    depth = len(lines[start]) - len(lines[start].lstrip())
    body = [lines[start].strip()]
    for line in filter(str.strip, lines[start + 1 : start + 3 * _BODY_LINES]):
        if len(line) - len(line.lstrip()) <= depth or len(body) > _BODY_LINES:
            break
        body.append(line.strip())
    return body
