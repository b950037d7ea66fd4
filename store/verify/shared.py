"""`.aimem.toml`: what a team has settled, for every clone and for CI. It needs no store."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.files import decode_source, is_within, path_matcher, read_source
from aimem.store.base.model import Finding, Memory, text_key

NAME = ".aimem.toml"
_KEYS = ("exclude", "confirmed")
_START = """\
# For `aimem verify` and `aimem audit`. `aimem confirm ID --write` adds to this list.
# Each entry is one line, so a merge is settled by keeping the lines of both sides.
confirmed = [
]
"""


class Confirmation(NamedTuple):
    """It lapses when any of these changes."""

    file: str
    subject: str
    finding: str
    statement: str  # The key of its text, so that the same name on another line is still checked.

    @classmethod
    def of(cls, memory: Memory, finding: Finding) -> Confirmation:
        said = " ".join(filter(None, (finding.kind, finding.status, finding.now)))
        path = memory.source.path if memory.source else ""
        return cls(path, finding.subject, said, text_key(memory.text)[:8])


class Shared(NamedTuple):
    exclude: tuple[str, ...] = ()
    confirmed: frozenset[Confirmation] = frozenset()

    def leaves_out(self, path: str) -> bool:
        """As in .gitignore, a folder stands for all in it, and a bare name for any of that name."""
        if not self.exclude or os.path.isabs(path):
            return False
        patterns = [p.rstrip("/").removeprefix("./") for p in self.exclude]
        rooted = [p.lstrip("/") if "/" in p else f"**/{p}" for p in patterns]
        return bool(path_matcher((*rooted, *(f"{p}/**" for p in rooted)))(path))

    def confirms(self, memory: Memory, finding: Finding) -> bool:
        return bool(self.confirmed) and Confirmation.of(memory, finding) in self.confirmed


def read_shared(root: Path) -> Shared:
    path = str(root / NAME)
    if not os.path.lexists(path):
        return Shared()
    try:
        if not is_within(os.path.realpath(path), str(root)):
            raise InvalidInput("It is a link that leads out of the repository.")
        text = decode_source(read_source(path)).text
    except InvalidInput as error:
        raise InvalidInput(f"{NAME}: {error}") from None
    return _parse(text)


def _parse(text: str) -> Shared:
    import tomllib

    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if re.search("(?m)^<{7}", text):
            raise _error(text, "^<{7}", "A merge conflict. Keep the lines of both sides") from None
        cause, _, place = str(error).partition(" (at ")
        line = re.search(r"line (\d+)", place)
        number = line[1] if line else text.rstrip().count("\n") + 1
        raise InvalidInput(f"{NAME}:{number}: It is not valid TOML. {cause}.") from None
    if unknown := [key for key in values if key not in _KEYS]:
        cause = f"{unknown[0][:40]!r} is not a setting. Choose from {', '.join(_KEYS)}"
        raise _error(text, _key(unknown[0]), cause)
    exclude, confirmed = (values.get(key, []) for key in _KEYS)
    if type(exclude) is not list or not all(type(each) is str and each for each in exclude):
        raise _error(text, _key("exclude"), 'exclude must be a list of paths, such as ["docs/old"]')
    if any(pattern.startswith("!") for pattern in exclude):
        raise _error(text, "[\"']!", "A path in exclude cannot begin with `!`")
    if type(confirmed) is not list:
        raise _error(text, _key("confirmed"), "confirmed must be a list")
    for number, entry in enumerate(confirmed):
        if not _is_confirmation(entry):
            cause = f"A confirmation must have, as text, only {', '.join(Confirmation._fields)}"
            start = r"^[^#\n]*?(?:\{(?=\s*(?:\w+\s*=|\}))|\[\[confirmed)"
            raise _error(text, start if type(entry) is dict else _key("confirmed"), cause, number)
    return Shared(tuple(exclude), frozenset(Confirmation(**entry) for entry in confirmed))


def _is_confirmation(entry: Any) -> bool:
    is_whole = type(entry) is dict and entry.keys() == set(Confirmation._fields)
    return is_whole and all(type(value) is str for value in entry.values())


def _key(name: str) -> str:
    return rf"^[ \t\[\"']*{re.escape(name)}\b"


def _error(text: str, pattern: str, cause: str, number: int = 0) -> InvalidInput:
    """Names the line of that match of the pattern. TOML parsers keep no lines for values."""
    starts = [found.start() for found in re.finditer(pattern, text, re.MULTILINE)] or [0]
    line = text.count("\n", 0, starts[min(number, len(starts) - 1)]) + 1
    return InvalidInput(f"{NAME}:{line}: {cause}.")


def with_confirmations(text: str, new: Iterable[Confirmation]) -> str:
    """Each goes in its sorted place, where another branch is least likely to have written."""
    import tomlkit

    ending = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    if "confirmed" not in tomlkit.parse(text):
        text = (f"{text.rstrip()}\n\n" if text.strip() else "") + _START
    document = tomlkit.parse(text)
    listed: Any = document["confirmed"]
    is_array = isinstance(listed, tomlkit.items.Array)
    for each in sorted(new):
        known = [Confirmation(**entry) for entry in listed.unwrap()]
        if each in known:
            continue
        entry = tomlkit.inline_table() if is_array else tomlkit.table()
        entry.update(each._asdict())
        listed.insert(sum(other < each for other in known), entry)
    if is_array:
        listed.multiline(True)
    return tomlkit.dumps(document).replace("\n", ending)
