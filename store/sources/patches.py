"""A change to a file's bytes that can be checked and reversed without keeping the file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple


class Splice(NamedTuple):
    offset: int
    old: bytes
    new: bytes


class Version(NamedTuple):
    size: int
    digest: str

    @classmethod
    def of(cls, content: bytes) -> Version:
        return cls(len(content), hashlib.sha256(content).hexdigest())


class Patch(NamedTuple):
    path: str  # Absolute, and past any link.
    before: Version
    after: Version
    splices: tuple[Splice, ...]  # In order, by their offsets before the change.
    shared: bool = False  # Its writers take turns by a lock file beside it.

    @classmethod
    def of(cls, path: str, content: bytes, splices: Iterable[Splice], *, shared: bool) -> Patch:
        draft = cls(path, Version.of(content), Version.of(b""), tuple(splices), shared)
        return draft._replace(after=Version.of(draft.applied_to(content)))

    def fits(self, content: bytes) -> bool:
        """Whether the file is as the patch expects, but for what was added at its end."""
        return Version.of(content[: self.before.size]) == self.before

    def applied_to(self, content: bytes) -> bytes:
        parts, position = [], 0
        for offset, old, new in self.splices:
            parts += [content[position:offset], new]
            position = offset + len(old)
        return b"".join(parts) + content[position:]

    def reversed(self) -> Patch:
        splices, shift = [], 0
        for offset, old, new in self.splices:
            splices.append(Splice(offset + shift, new, old))
            shift += len(new) - len(old)
        return self._replace(before=self.after, after=self.before, splices=tuple(splices))

    def to_json(self) -> str:
        splices = [
            (at, old.decode("latin-1"), new.decode("latin-1")) for at, old, new in self.splices
        ]
        return json.dumps([self.path, self.before, self.after, splices, self.shared])

    @classmethod
    def from_json(cls, text: str) -> Patch:
        path, before, after, stored, shared = json.loads(text)
        splices = (
            Splice(at, old.encode("latin-1"), new.encode("latin-1")) for at, old, new in stored
        )
        return cls(path, Version(*before), Version(*after), tuple(splices), shared)
