"""Notes to fill a store with, and searches for them."""

import gzip
import json
import random
import re
from functools import cache
from itertools import accumulate, islice, product

_SYLLABLES = [c + v for c in "bcdfghklmnprstvz" for v in ("a", "e", "i", "o", "u", "ar", "en")]
_VOCABULARY = 40_000
_VERBS = ("Use", "Run", "Keep", "Prefer", "Check", "Move", "Build", "Cache", "Retry", "Deploy")
_JOINTS = ("the", "a", "in", "for", "with", "before", "to", "of")


def lines_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        yield from filter(str.strip, lines)


@cache
def read(path, size):
    notes = [json.loads(line) for line in islice(lines_of(path), size)]
    if len(notes) < size:
        raise SystemExit(f"{path} has {len(notes):,} notes, not {size:,}. Choose other --sizes.")
    return notes


@cache
def generate(size):
    """Short notes in a made-up language whose words, like a real one's, follow Zipf's law."""
    chance = random.Random(1)
    words = ["".join(parts) for parts in product(_SYLLABLES, repeat=2)]
    words += ["".join(chance.choices(_SYLLABLES, k=3)) for _ in range(_VOCABULARY - len(words))]
    chance.shuffle(words)
    weights = list(accumulate(1 / (rank + 5) for rank in range(len(words))))
    notes = []
    for number in range(size):
        first, second, *rest = chance.choices(words, cum_weights=weights, k=chance.randint(5, 12))
        prose = " ".join(
            f"{chance.choice(_JOINTS)} {w}" if chance.random() < 0.4 else w for w in rest
        )
        code = chance.choice([f"{first}_{second}", f"{first} --{second} {number}"])
        notes.append({"text": f"{chance.choice(_VERBS)} {prose}: `{code}`", "topics": [first]})
    return notes


def queries(notes, count):
    chance, found = random.Random(2), []
    while len(found) < count:
        words = re.findall(r"\w+", chance.choice(notes)["text"])[:10]
        telling = [word for word in words if len(word) > 3]
        if len(telling) < 3:
            continue
        first, second, third = chance.sample(telling, 3)
        forms = (
            f"how do I {' '.join(words)}",
            f"{first} {second} {third}",
            f"{first} {second[:3]}",
            f"{first} {mistyped(second, chance)} {third}",
        )
        found.append(forms[len(found) % len(forms)])
    return found


def mistyped(word, chance):
    """The word with a letter dropped, added, replaced, or swapped with the next."""
    place, letter = chance.randrange(len(word) - 1), chance.choice("abcdefghijklmnopqrstuvwxyz")
    head, (one, two), tail = word[:place], word[place : place + 2], word[place + 2 :]
    return head + chance.choice([two, letter + one + two, letter + two, two + one]) + tail
