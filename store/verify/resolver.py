"""The interface that each kind of anchor implements."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.model import Finding

if TYPE_CHECKING:
    from aimem.store.verify.disk.past import Past
    from aimem.store.verify.disk.trees import Tree
    from aimem.store.verify.prose.lines import Line
    from aimem.store.verify.scene import Scene


class Reference(NamedTuple):
    """Words that may name something. They count only if they resolved when they were written."""

    kind: str
    subject: str
    form: str = ""  # How it is written, in its resolver's terms.
    claim: str = ""  # The name in it, where that is not the whole subject.
    said: str = ""  # The value that it gives the subject, if it gives one.
    bases: tuple[str, ...] = ()
    folder: str = ""
    line: int = 0
    start: int = 0  # The columns that a fix replaces.
    end: int = 0

    @property
    def key(self) -> str:
        """The same for references that resolve alike."""
        return "\n".join([*self[:5], *self.bases])


class Sighting(NamedTuple):
    """How a reference resolved. It is stored as `Anchor.seen`, and syncs to other clones."""

    path: str = ""
    name: str = ""
    line: int = 0
    value: str = ""
    form: str = ""
    loose: bool = False  # A namesake could have matched, so history must be asked which was meant.
    example: bool = False  # The statement can do without it.
    said: str = ""
    commit: str = ""
    checkout: str = ""  # A hash of the working tree and branch where it was seen on disk.
    confirmed: str = ""  # The finding that somebody vouched against,
    wording: str = ""  # and the key of the text that they vouched for.

    def as_json(self) -> dict[str, Any]:
        return {field: value for field, value in self._asdict().items() if value}

    @classmethod
    def from_json(cls, seen: Mapping[str, Any]) -> Sighting:
        """Another device or an import wrote it, so nothing in it is taken on trust."""
        types = {field: type(default) for field, default in cls._field_defaults.items()}
        sighting = cls(**{k: v for k, v in seen.items() if type(v) is types.get(k)})
        return sighting if is_commit_id(sighting.commit) else sighting._replace(commit="")


def is_commit_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40,64}", text))


class Resolver(ABC):
    kind: str
    searches_code = False  # Whether tracing it means reading every earlier version of the code.

    @abstractmethod
    def references(self, line: Line) -> Iterable[Reference]:
        """What the line may refer to."""

    @abstractmethod
    def locate(self, reference: Reference, tree: Tree) -> Sighting | None:
        """How the reference resolves in a tree, past or present."""

    @abstractmethod
    def judge(self, subject: str, seen: Sighting, scene: Scene) -> Finding | None:
        """How it stands now. None where another anchor of the memory says all there is to say."""

    def words(self, name: str) -> Iterable[str]:
        """The words that the code will be searched for, given a claim or a sighting's name."""
        return ()

    def would_hold(self, reference: Reference, now: Tree) -> bool:
        """Whether it would be no alarm even if it had once resolved, so history is not asked."""
        return False

    def is_worth_tracing(self, reference: Reference, now: Tree, past: Past) -> bool:
        """A quick no for words that never resolved."""
        return True

    def never_seen(self, reference: Reference, scene: Scene) -> Finding | None:
        """A hint, if words that did not resolve were plainly meant to."""
        return None

    def _reference(self, line: Line, start: int, end: int, **fields: Any) -> Reference:
        fields.setdefault("subject", line.text[start:end])
        return Reference(
            self.kind, folder=line.folder, line=line.number, start=start, end=end, **fields
        )

    def _holds(self, subject: str, path: str, line: int = 0) -> Finding:
        return Finding(self.kind, subject, "ok", path=path, path_line=line or None)
