"""Scores how failures are clustered: `python -m tests.bench.clustering`, with pip and pytest."""

import tempfile
from itertools import combinations
from pathlib import Path

from aimem.store.upkeep.causes import find_cause
from tests.bench import failure_causes, failure_corpus

SETS = {
    "development": failure_causes.DEVELOPMENT,
    "tuning": failure_causes.TUNING,
    "held out": failure_causes.HELD_OUT,
}


def score(failures):
    """Pairwise precision, recall and F1. A failure with no signature is paired with none."""
    found = [(f.cause, find_cause(f.command, f.output, f.exit_code).signature) for f in failures]
    pairs = [(a[0] == b[0], a[1] is not None and a[1] == b[1]) for a, b in combinations(found, 2)]
    right = sum(true and said for true, said in pairs)
    true, said = (sum(column) for column in zip(*pairs, strict=True))
    return right / said, right / true, 2 * right / (true + said)


def row(name, failures):
    causes = len({failure.cause for failure in failures})
    figures = " | ".join(f"{figure:.3f}" for figure in score(failures))
    return f"| {name} | {causes} | {len(failures)} | {figures} |"


def main():
    print("| Set | Causes | Failures | Precision | Recall | F1 |\n|---|---|---|---|---|---|")
    everything = []
    for name, causes in SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            failures = list(failure_corpus.produce(causes, Path(scratch)))
        everything += failures
        print(row(name, failures), flush=True)
    print(row("all", everything))


if __name__ == "__main__":
    main()
