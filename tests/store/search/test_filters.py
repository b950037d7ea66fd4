import pytest

from aimem.store import Store
from tests.support import Repo


@pytest.fixture
def notes(store, clock):
    store.add("old fact", topics=["Code style"])
    clock.advance("2d")
    store.add("pinned decision", tier="decision", pinned=True, task="auth-migration")
    store.acting_as("claude-code").add("agent ephemera", tier="ephemera", ttl="1h")
    store.expire(store.add("expired fact").id)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["pinned decision", "agent ephemera", "old fact"]),
        ("tier:decision", ["pinned decision"]),
        ("tier:fact tier:ephemera", ["agent ephemera", "old fact"]),
        ("!tier:fact !is:pinned", ["agent ephemera"]),
        ('topic:"code STYLE"', ["old fact"]),
        ("topic:auth-migration", ["pinned decision"]),
        ("task:auth-migration", ["pinned decision"]),
        ("!task:auth-migration", ["agent ephemera", "old fact"]),
        ("by:claude", ["agent ephemera"]),
        ("since:1d", ["pinned decision", "agent ephemera"]),
        ("is:pinned", ["pinned decision"]),
        ("is:expired", ["expired fact"]),
        ("fact", ["old fact"]),
        ("fact is:expired is:active", ["expired fact", "old fact"]),
        ("fact tier:decision", []),
    ],
)
def test_filters_narrow_the_results(notes, found, query, expected):
    assert found(query) == expected


def test_arguments_filter_as_the_language_does(notes, found):
    assert found("", topic="auth-migration") == found("", tier="decision") == ["pinned decision"]
    assert found("fact", everything=True) == ["expired fact", "old fact"]


def test_a_memory_is_not_found_from_the_instant_it_expires(notes, found, clock):
    clock.advance("1h")
    assert found("ephemera") == []
    assert found("ephemera is:expired") == ["agent ephemera"]


def test_an_id_finds_its_memory_in_any_state(store, found):
    [memory] = store.expire(store.add("Queue is Redis").id)
    assert found(memory.id) == ["Queue is Redis"]


def test_a_change_that_waits_counts_as_held(store, found):
    memory = store.add("Never push to main", pinned=True)
    store.acting_as("codex").expire(memory.id)
    assert found("is:held") == ["Never push to main"]


def test_a_narrow_filter_never_comes_back_short(fill, found):
    wanted = [f"cache {n} is described at length, and so it ranks low" for n in range(3)]
    fill(wanted, topics=["rare"])
    fill([f"cache {n}" for n in range(300)])
    assert sorted(found("cache topic:rare", limit=3)) == wanted
    assert len(found("cache", limit=0)) == 303


def test_other_workspaces_stay_out_and_global_memories_come_in(store, found, tmp_path):
    with Store.open(Repo.create(tmp_path / "other").root) as other:
        other.add("Deploy with helm")
        other.add("Deploy on weekdays", is_global=True)
    store.add("Deploy with help")
    assert sorted(found("deploy")) == ["Deploy on weekdays", "Deploy with help"]
    assert found("helm") == ["Deploy with help"]  # Unknown here, so it is taken for a typo.


@pytest.fixture
def files(store, repo):
    repo.commit({"src/auth.py": "def login():\n    pass\n", "src/author.py": "", "lib/tax.py": ""})
    store.add("Tokens are made in `src/auth.py`.")
    store.add("Bylines are in src/author.py")
    store.add("Rounding is half-even", anchors=["lib/tax.py"])


def test_file_finds_what_is_known_about_a_file_or_folder(files, found, repo):
    tokens = ["Tokens are made in `src/auth.py`."]
    assert found("file:src/auth.py") == found("file:auth.py") == tokens
    assert found(f'file:"{repo.root / "src" / "auth.py"}"') == tokens
    assert found("file:src/") == ["Bylines are in src/author.py", *tokens]
    assert found("file:./lib") == ["Rounding is half-even"]
    assert found("file:src/aut") == []


def test_file_follows_a_move(files, found, repo):
    repo.git("mv", "src/auth.py", "lib/login.py")
    repo.commit()
    assert found("is:stale") == found("file:lib/login.py") == ["Tokens are made in `src/auth.py`."]


def test_withheld_memories_are_left_out_without_shortening_the_list(store, repo, found):
    repo.commit({"src/cache.py": "x = 1\n"})
    for n in range(30):
        store.add(f"cache {n} `src/cache.py`")
    kept = "The cache is warmed at start by a job that takes its time about it"
    store.add(kept)
    repo.commit({"src/cache.py": None})
    assert found("cache", limit=1) == found("cache !is:stale") == [kept]
    withheld = []
    store._core.search.find("cache", withheld=withheld)
    assert len(withheld) == 30
    assert len(found("cache is:stale", limit=0)) == 30
    assert len(found("cache", everything=True, limit=0)) == 31


def test_a_dot_names_the_folder_that_the_search_runs_in(store, repo):
    repo.commit({"src/auth.py": "", "docs/auth.md": ""})
    inside, _ = store.add("Logins are in src/auth.py"), store.add("See docs/auth.md")
    with store.open_at(repo.root / "src") as within:
        assert [memory.id for memory in within.search("file:.")] == [inside.id]
