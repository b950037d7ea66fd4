"""How often a search puts a right memory first, and among the first five.

Each line of SET is a workspace, in JSON, and the file may be gzipped:
{"memories": {KEY: TEXT}, "questions": [{"query": TEXT, "answers": [KEY]}]}
"""

import argparse
import json
import random
import re
import tempfile
from pathlib import Path

from aimem.store import Store
from tests.bench.frame import Bench, enter
from tests.bench.notes import lines_of, mistyped


def with_a_typo(query, chance):
    if not (words := list(re.finditer("[A-Za-z]{4,}", query))):
        return query
    word = chance.choice(words)
    return query[: word.start()] + mistyped(word[0], chance) + query[word.end() :]


def outcomes(bench, workspace, semantic, chance):
    """For each question, as asked and with a typo: whether each of five results is right."""
    with Store.open(bench.folder(), home=bench.folder()) as store:
        ids = {key: store.add(text).id for key, text in workspace["memories"].items()}
        if semantic and (reason := store.meaning.prepare().reason):
            raise SystemExit(reason)
        for question in workspace["questions"]:
            right = {ids[key] for key in question["answers"]}
            yield [
                [memory.id in right for memory in store.search(query, limit=5, semantic=semantic)]
                for query in (question["query"], with_a_typo(question["query"], chance))
            ]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.quality", description=__doc__)
    parser.add_argument("set", type=Path, metavar="SET")
    parser.add_argument("--semantic", action="store_true")
    args, chance = parser.parse_args(), random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        enter(scratch)
        bench = Bench(Path(scratch), ())
        results = [
            outcome
            for line in lines_of(args.set)
            for outcome in outcomes(bench, json.loads(line), args.semantic, chance)
        ]
    for name, lists in zip(("As asked", "With a typo"), zip(*results, strict=True), strict=True):
        first, top = (sum(any(found[:n]) for found in lists) / len(lists) for n in (1, 5))
        print(f"{name}: first {first:.3f}, top five {top:.3f} ({len(lists)} questions)")


if __name__ == "__main__":
    main()
