import pytest

RULE = "Squash commits before review"


@pytest.fixture(autouse=True)
def neglected(aimem, repo):
    repo.commit({"CLAUDE.md": f"- {RULE}\n- {RULE}\n", "old.py": "x = 1\n"})
    for text in ("Staging runs on port 8443", "Staging runs on port 9443", "Start in `old.py`"):
        aimem("add", text)
    repo.commit({"old.py": None})


def queue(aimem):
    return {proposal["kind"]: proposal for proposal in aimem.json("prune")}


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_with_no_terminal_it_lists_and_changes_nothing(aimem, format):
    before = aimem.json("log")
    result = aimem("prune", "--format", format)
    assert all(part in result.out for part in ("8443", "9443", "is gone", "CLAUDE.md:1", "tokens"))
    assert "--yes" in result.err and aimem.json("log") == before


def test_yes_merges_exact_duplicates_and_leaves_the_rest_and_the_files(aimem, repo):
    accepted = [p["kind"] for p in aimem.json("prune", "--yes") if p["accepted"]]
    assert accepted == ["duplicate"]
    assert list(queue(aimem)) == ["conflict", "stale"]
    assert len(aimem.json("query", "squash")) == 1
    assert repo.git("status", "--porcelain") == ""


def test_proposals_are_answered_by_key(aimem):
    conflict, stale = queue(aimem)["conflict"], queue(aimem)["stale"]
    kept, dropped = (memory["context_id"] for memory in reversed(conflict["memories"]))
    changed = aimem.json("prune", "--accept", conflict["key"], "--keep", kept)
    assert [(m["context_id"], m["state"]) for m in changed] == [(dropped, "superseded")]
    assert aimem("prune", "--dismiss", stale["key"]).code == 0
    assert list(queue(aimem)) == ["duplicate"]


def test_one_unknown_key_changes_nothing(aimem):
    result = aimem("prune", "--accept", queue(aimem)["stale"]["key"], "nonsense")
    assert result.code == 2 and "nonsense" in result.err
    assert len(queue(aimem)) == 3


def test_with_no_exact_duplicate_it_does_not_offer_yes(aimem):
    aimem("prune", "--yes")
    assert "--yes" not in aimem("prune").err


def test_a_refused_answer_dismisses_nothing(aimem):
    conflict, stale = queue(aimem)["conflict"], queue(aimem)["stale"]
    wrong = ("--accept", conflict["key"], "--keep", stale["memories"][0]["context_id"])
    assert aimem("prune", *wrong, "--dismiss", stale["key"]).code == 2
    assert "stale" in queue(aimem)
