import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import Memory
from aimem.store.upkeep.compare import overlap, read_gist, similar_pairs
from aimem.store.upkeep.pairs import Lines
from aimem.store.upkeep.pairs import pairs as pairs_among


def pairs(memories):
    return pairs_among(memories, Lines(None, None))  # Stored notes stand in no file.


def kinds(*texts):
    return [p.kind for p in pairs([Memory(f"ctx_{n}", text) for n, text in enumerate(texts)])]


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
        ("The default branch is main", "The default branch is develop"),
        ("The log level is debug", "Log level: info"),
        ("**Database:** Postgres", "**Database:** DynamoDB"),
        ("Use Redis for caching", "Use Memcached for caching"),
        ("Use Redis for the queue", "The queue is NATS"),
        ("For dates, use dayjs", "Use luxon for dates"),
        ("Format code with black", "Format code with ruff"),
        ("Run tests with `make test`", "Run the tests with `tox`"),
        ("Migrations live in `db/migrate`", "Put migrations in `migrations/`"),
        ("The API is hosted on Heroku", "The API is hosted on Google Cloud"),
        ("The dev server runs on localhost:3000", "The dev server runs on localhost:8080"),
        ("Sessions expire after 30 days", "Sessions expire after 12 hours"),
        ("The timeout is 30s", "Set the timeout to 2 minutes"),
        ("Staging listens on port 8443", "The staging port is 9443"),
        ("A pull request needs one approval", "Pull requests need two approvals"),
        ("Node 18 is required", "Requires Node 20"),
        ("Test coverage must be at least 80%", "Test coverage must be at least 90%"),
        ("MAX_RETRIES=3", "MAX_RETRIES = 5"),
        ("Always use tabs", "Always use spaces"),
        ("Indent with 4 spaces", "Use tabs for indentation"),
        ("Use pnpm, not yarn", "Use npm"),
        ("Never use npm", "Use npm to install packages"),
        ("Never push to main", "Push directly to main"),
        ("Force pushing is allowed", "Force pushing is forbidden"),
        ("Global mutable state should be used", "Global mutable state should not be used"),
        ("Use default exports", "Default exports are not allowed"),
        ("We use Docker locally", "We no longer use Docker locally"),
        ("Use semicolons", "Avoid semicolons because the formatter strips them anyway"),
        ("Run migrations before the deploy", "Run the deploy before migrations"),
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
        ("The build is slow", "The build is flaky"),
        ("The CLI is read-only", "The CLI is single-threaded"),
        ("The default branch is main", "The default branch is protected"),
        ("Supports Python 3.11", "Supports Python 3.12"),
        ("The driver supports Postgres", "The driver supports MySQL"),
        ("Test on Node 18", "Test on Node 20"),
        ("Test an explicit true", "Test an explicit false"),
        ("Enable the cache: `tool enable`", "Disable the cache: `tool disable`"),
        ("Connect to a database: `psql`", "Connect to a database: `pgcli shop`"),
        ("Integrates with Slack", "Integrates with Jira"),
        ("CI runs on Linux", "CI runs on Windows"),
        ("Migration 12 adds an index", "Migration 13 adds an index"),
        ("Meeting notes from 2024", "Meeting notes from 2025"),
        ("Port 80 is open", "Port 443 is open"),
        ("Fixed bug 123", "Fixed bug 456"),
        ("Worker 1 sends the mail", "Worker 2 sends the mail"),
        ("The timeout is 60s", "The timeout is 1 minute"),
        ("The timeout is 30s", "The upload timeout is 300s"),
        ("We need Python 3.11", "We need Python 3.11.4"),
        ("Run `make lint` before committing", "Run `make test` before committing"),
        ("Run tests with `-v`", "Run tests with `-x`"),
        ("Example: `aimem add`", "Example: `aimem log`"),
        ("The API uses Redis", "The API uses Celery"),
        ("Use Redis for caching", "Use Postgres for storage"),
        ("Run tests in parallel", "Don't run database tests in parallel"),
        ("Never use mocks", "Use mocks only for the network"),
        ("Use pnpm instead", "Use pnpm instead of npm"),
        ("Turn strict mode on in CI", "Turn strict mode off in CI"),
        ("Copy the staging data to production", "Copy the production data to staging"),
        tuple(f"Shard {number} holds the orders" for number in range(9)),
    ],
)
def test_parallel_statements_are_left_alone(texts):
    assert kinds(*texts) == []


def test_a_lasting_memory_is_not_dropped_for_one_that_will_expire():
    lasting = Memory("ctx_1", "Run the linter first")
    assert not list(pairs([lasting, Memory("ctx_2", "Run the Go linter first", expires_at=9)]))


def test_a_decision_is_not_merged_into_a_fact_unasked():
    pinned = Memory("ctx_1", "Use NATS", pinned=True)
    (proposal,) = pairs([pinned, Memory("ctx_2", "Use NATS", tier="decision")])
    assert not proposal.exact


def test_the_index_finds_what_comparing_every_pair_finds():
    chance = random.Random(3)
    words = [f"w{number}" for number in range(16)]
    claims = [read_gist(" ".join(chance.sample(words, chance.randint(1, 9)))) for _ in range(50)]
    expected = {
        (a, b) for a, b in combinations(range(50), 2) if overlap(claims[a], claims[b]) >= 0.6
    }
    assert {tuple(sorted(pair)) for pair in similar_pairs(claims)} == expected != set()


@given(st.text())
def test_any_text_is_a_duplicate_of_itself(text):
    assert kinds(text, text) == ["duplicate"]


@pytest.mark.parametrize("unit", ["`", "a.", "a-", "-", "1.", "not ", " is ", "語", "test ", "a A"])
def test_hostile_repetition_is_read_to_the_end(unit):
    text = unit * (64_000 // len(unit))
    assert "conflict" not in kinds(text, text + "x")
