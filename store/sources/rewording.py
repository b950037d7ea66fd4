"""Recognises a statement that was reworded in its file."""

from collections.abc import Mapping
from typing import NamedTuple

# A pin or an expiry passes to the match, so a new statement must not be taken for an old one.
_ALIKE = 75
_ALIKE_IN_PLACE = 55
_COMPARED = 1000  # Characters.
_MOST_PAIRS = 20_000


class Wording(NamedTuple):
    text: str
    after: str | None  # The id of the nearest statement above it that is worded as before.
    lead: str = ""


def match_rewordings(new: Mapping[int, Wording], gone: Mapping[str, Wording]) -> dict[int, str]:
    """For each new wording that takes the place of one that has gone, the id of that one."""
    candidates, pairs = list(gone.items()), []
    for rank, (n, wording) in enumerate(new.items()):
        # When very many change at once, each is compared only with those near its place.
        reach, middle = _MOST_PAIRS // len(new) + 1, rank * len(gone) // len(new)
        for id, old in candidates[max(middle - reach, 0) : middle + reach]:
            likeness, in_place = _likeness(wording, old.text), wording.after == old.after
            if likeness >= (_ALIKE_IN_PLACE if in_place else _ALIKE):
                pairs.append((-likeness - in_place, n, id))
    matched: dict[int, str] = {}
    used = set()
    for _, n, id in sorted(pairs):
        if n not in matched and id not in used:
            matched[n] = id
            used.add(id)
    return matched


def _likeness(wording: Wording, old: str) -> float:
    """From 0 to 100. A lead-in that a whole list shares says nothing about one item."""
    from rapidfuzz import fuzz

    own, old = wording.text.removeprefix(wording.lead), old.removeprefix(wording.lead)
    if old.endswith((f": {own}", f":** {own}")) or own == old:
        return 100
    own, old = own[:_COMPARED].casefold(), old[:_COMPARED].casefold()
    grew_or_shrank = own.startswith(old.rstrip(".")) or old.startswith(own.rstrip("."))
    return max(
        fuzz.ratio(own, old), fuzz.token_sort_ratio(own, old), _ALIKE_IN_PLACE * grew_or_shrank
    )
