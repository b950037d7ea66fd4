"""Shows where a memory matched: the words to highlight, and a long one's best passage."""

from collections.abc import Sequence

from aimem.store.base.model import Match, Memory
from aimem.store.search.terms import Term
from aimem.store.search.words import analyse, is_unspaced, spellings

_LONG = 600  # Characters from which a memory is given by an excerpt.
_EXCERPT = 320
_LEAD = 80  # How far back to look for the start of the sentence.


class Highlighter:
    def __init__(self, terms: Sequence[Term]) -> None:
        forms = [(term, form) for term in terms for form in term.forms]
        self._exact = {stem: term for term, form in forms for stem in form.stems.split()}
        self._prefixes = {form.stems: term for term, form in forms if form.prefix}
        self._starts = tuple(self._prefixes)
        # Stemming may have changed a stem's last letter, but never its first three besides.
        self._beginnings = {stem[:-1][:3] or stem for stem in self._exact}

    def mark(self, memory: Memory, score: float = 0.0, reasons: tuple[str, ...] = ()) -> Memory:
        """Give its match to a memory that was just read, and that nobody else has yet."""
        text = " ".join([memory.text, memory.rationale or "", *memory.topics])
        found = self._hits(text) if self._exact else {}
        excerpt = self._excerpt(memory.text, found) if len(memory.text) > _LONG else None
        # Copying each result would be a tenth of a search's time.
        object.__setattr__(memory, "match", Match(score, tuple(found), excerpt, reasons))
        return memory

    @staticmethod
    def _excerpt(text: str, found: dict[str, Term]) -> str | None:
        """The stretch of a long text that holds the most of the query."""
        hits = sorted(
            (place, term.typed, term.forms[0].weight)
            for word, term in found.items()
            for place in _places(text, word)
        )
        if not hits:
            return None
        best, start, end = 0.0, 0, 0
        for first, (place, _, _) in enumerate(hits):
            while end < len(hits) and hits[end][0] < place + _EXCERPT - _LEAD:
                end += 1
            weight = sum({typed: weight for _, typed, weight in hits[first:end]}.values())
            if weight > best + 1e-9:
                best, start = weight, place
        return _passage_at(text, start)

    def _hits(self, text: str) -> dict[str, Term]:
        hits, exact, starts = {}, self._exact, self._starts
        for spelling in spellings(self._likely_part(text)):
            _, stems, _, whole = analyse(spelling)
            for stem in (*stems, whole) if whole else stems:
                if stem in exact:
                    term, matched = exact[stem], stem
                elif stem.startswith(starts):
                    matched = next(prefix for prefix in starts if stem.startswith(prefix))
                    term = self._prefixes[matched]
                else:
                    continue
                hits[matched if is_unspaced(matched) and matched in spelling else spelling] = term
        return hits

    def _likely_part(self, text: str) -> str:
        """The text less most of the words that cannot match, which spares stemming them."""
        if not text.isascii():
            return text
        bare = text.lower().replace("_", "").replace("-", "").split(" ")
        likely = {n for start in self._beginnings for n, word in enumerate(bare) if start in word}
        written = text.split(" ")
        return " ".join([written[n] for n in sorted(likely)])


def _places(text: str, word: str) -> list[int]:
    places: list[int] = []
    place = text.find(word)
    while place >= 0:
        places.append(place)
        place = text.find(word, place + _LEAD)
    return places


def _passage_at(text: str, place: int) -> str:
    earliest = max(place - _LEAD, 0)
    start = max(text.rfind("\n", earliest, place), text.rfind(". ", earliest, place)) + 1
    if not start and earliest:
        start = text.find(" ", earliest, place) + 1 or earliest
    end = start + _EXCERPT
    if end < len(text) and (space := text.rfind(" ", end - _LEAD // 2, end)) > 0:
        end = space
    return f"{'… ' * (start > 0)}{text[start:end].strip()}{' …' * (end < len(text))}"
