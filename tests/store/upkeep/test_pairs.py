import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import Memory, Source
from aimem.store.upkeep.claims import read_claim
from aimem.store.upkeep.duplicates import overlap, similar_pairs
from aimem.store.upkeep.proposals import pairs


def kinds(*texts):
    return [p.kind for p in pairs([Memory(f"ctx_{n}", text) for n, text in enumerate(texts)])]


def in_files(*placed):
    return [
        Memory(f"ctx_{n}", text, source=Source(path, n, n)) for n, (path, text) in enumerate(placed)
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Run `make test` before every commit", "Before committing, always run `make test`."),
        ("Never edit the generated files by hand", "Do not edit generated files by hand"),
        ("Migrations live in the billing service", "Migrations live in the biling service"),
        ("Use pnpm to install dependencies", "Use `pnpm` to install project dependencies"),
        ("毎晩キャッシュを削除する", "毎晩キャッシュを削除すること"),
    ],
)
def test_near_duplicates_are_found(one, other):
    assert kinds(one, other) == ["duplicate"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Staging runs on port 8443", "Staging runs on port 9443"),
        ("The queue is Redis", "Queue is NATS"),
        ("The build needs Node 18", "The build needs Node 20"),
        ("Use npm to install packages", "Use pnpm to install packages"),
        ("Indent with tabs", "Indent with spaces"),
        ("Always use semicolons", "Never use semicolons"),
        ("Commit the lock file", "Don't commit the lock file"),
        ("Use rebase, not merge", "Use merge, not rebase"),
        ("Prefer classes over functions", "Prefer functions over classes"),
    ],
)
def test_two_values_and_opposite_rules_conflict(one, other):
    assert kinds(one, other) == ["conflict"]


@pytest.mark.parametrize(
    "texts",
    [
        ("Run the unit tests before pushing code", "Run the browser tests before pushing code"),
        ("Run all tests: `make test`", "Run all tests: `make test --race`"),
        ("Copy `a.env` to `b.env` first", "Copy `b.env` to `a.env` first"),
        ("Staging runs on port 8443", "Production runs on port 443"),
        ("Never use npm for installs", "Never use yarn for installs"),
        ("Never use npm for installs", "Use pnpm for installs"),
        ("Step 1: run the script", "Step 2: run the script"),
        tuple(f"Shard {number} holds the orders" for number in range(9)),
    ],
)
def test_parallel_statements_are_left_alone(texts):
    assert kinds(*texts) == []


def test_a_subfolders_line_repeats_the_roots_but_not_a_siblings():
    text = "Run the linter first"
    assert not list(pairs(in_files(("a/CLAUDE.md", text), ("b/CLAUDE.md", text))))
    (proposal,) = pairs(in_files(("a/CLAUDE.md", text), ("CLAUDE.md", text)))
    assert [m.source.path for m in proposal.memories] == ["CLAUDE.md", "a/CLAUDE.md"]


def test_a_subfolder_may_overrule_the_root():
    tabs, spaces = "Indent with tabs", "Indent with spaces"
    assert not list(pairs(in_files(("CLAUDE.md", spaces), ("go/CLAUDE.md", tabs))))
    assert list(pairs(in_files(("CLAUDE.md", spaces), (".cursor/rules/go.mdc", tabs))))


def test_the_index_finds_what_comparing_every_pair_finds():
    chance = random.Random(3)
    words = [f"w{number}" for number in range(16)]
    claims = [read_claim(" ".join(chance.sample(words, chance.randint(1, 9)))) for _ in range(50)]
    expected = {
        (a, b) for a, b in combinations(range(50), 2) if overlap(claims[a], claims[b]) >= 0.6
    }
    assert {tuple(sorted(pair)) for pair in similar_pairs(claims)} == expected != set()


@given(st.text())
def test_any_text_is_a_duplicate_of_itself(text):
    assert kinds(text, text) == ["duplicate"]


@pytest.mark.parametrize("unit", ["`", "a.", "a-", "-", "1.", "not ", " is ", "語"])
def test_hostile_repetition_is_read_to_the_end(unit):
    text = unit * (64_000 // len(unit))
    assert "conflict" not in kinds(text, text + "x")
