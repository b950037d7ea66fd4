"""A listing as a sequence that never waits: a row that has not been read yet is None."""

from collections.abc import Sequence
from typing import Any

from aimem.store import Memory
from aimem.store.search.browse import Listing

_PAGE = 40
_PAGES_KEPT = 16


class Pages(Sequence[Memory | None]):
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._read: dict[int, list[Memory]] = {}

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        page = self._read.get(index // _PAGE, ())
        return page[index % _PAGE] if index % _PAGE < len(page) else None

    def has(self, rows: range) -> bool:
        return all(number in self._read for number in self._numbers(rows))

    def read(self, rows: range) -> None:
        """Fetch these rows from the store, and let the farthest go. For a worker."""
        pages = dict(self._read)
        for number in self._numbers(rows):
            if number not in pages:
                pages[number] = self.listing.page(number * _PAGE, _PAGE)
        nearest = sorted(pages, key=lambda number: abs(number - rows.start // _PAGE))
        kept = {*nearest[:_PAGES_KEPT], *self._numbers(rows)}
        self._read = {number: pages[number] for number in kept}

    def _numbers(self, rows: range) -> range:
        return range(max(rows.start, 0) // _PAGE, (min(rows.stop, len(self)) - 1) // _PAGE + 1)
