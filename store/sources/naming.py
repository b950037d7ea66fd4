"""Gives each statement of a file its id: the one that it had, wherever it had one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from aimem.store.base.ids import derived_id, text_key
from aimem.store.sources.reading import Entry
from aimem.store.sources.rewording import Wording, match_rewordings


class Known(NamedTuple):
    """A statement as it was last mirrored."""

    id: str
    text: str


def keys_of(texts: Iterable[str]) -> list[str]:
    """Each text's key. A repeat within the file has its number added."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(text_key, texts):
        keys.append(f"{key}-{seen[key]}" if seen[key] else key)
        seen[key] += 1
    return keys


class Naming:
    """The search for one file's ids, in steps from the surest evidence to none."""

    def __init__(self, entries: Sequence[Entry], taken: set[str]) -> None:
        self.entries = entries
        self.keys = keys_of(entry.text for entry in entries)
        self.ids: dict[int, str] = {}  # By position.
        self._taken = taken  # Shared by all files, as an id stands once in a checkout.

    def by_wording(self, ids: Mapping[str, str]) -> None:
        for n in self._unnamed():
            if id := ids.get(self.keys[n]):
                self._claim(n, id)

    def by_likeness(self, before: Sequence[Known]) -> None:
        kept, after = set(self.ids.values()), None
        gone = {}
        for id, text in before:
            if id in kept:
                after = id
            elif id not in self._taken:
                gone[id] = Wording(text, after)
        new, after = {}, None
        for n, entry in enumerate(self.entries):
            if n in self.ids:
                after = self.ids[n]
            else:
                new[n] = Wording(entry.text, after, entry.statement.lead.text)
        for n, id in match_rewordings(new, gone).items():
            self._claim(n, id)

    def afresh(self, seed: str, path: str) -> None:
        for n in self._unnamed():
            for attempt in count():
                if self._claim(n, derived_id(seed, path, self.keys[n], str(attempt))):
                    break

    def _unnamed(self) -> list[int]:
        return [n for n in range(len(self.entries)) if n not in self.ids]

    def _claim(self, n: int, id: str) -> bool:
        if id in self._taken:
            return False
        self._taken.add(id)
        self.ids[n] = id
        return True
