"""BM25's formula for how strongly a text holds a word."""

PASSAGE = 50  # Words. A longer memory is judged mostly by its best stretch of this many.
_SATURATION = 0.9  # k1.
_SIZE_EFFECT = 0.75  # b.


def damping(size: int, average: float) -> float:
    return _SATURATION * (1 - _SIZE_EFFECT + _SIZE_EFFECT * size / average)


def strength(count: int, damping: float) -> float:
    return count * (_SATURATION + 1) / (count + damping)


def passage_damping(size: int, average: float) -> float:
    return damping(min(size, PASSAGE), min(average, PASSAGE))


def strengths_by_size(count: int, average: float, largest: int) -> list[float]:
    """For each size up to the largest, supposing that one passage holds the word `count` times."""
    listed = [strength(count, passage_damping(size, average)) for size in range(PASSAGE + 1)]
    return listed + listed[-1:] * (largest - PASSAGE)
