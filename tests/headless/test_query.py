import shutil

from tests.support import Repo


def test_a_topic_a_limit_and_json_work_together(aimem):
    for n in range(5):
        aimem("add", f"Step {n}", "--task", "auth-migration")
    aimem("add", "Unrelated")
    found = aimem.json("query", "--topic", "auth-migration", "--limit", 3)
    assert [memory["text"] for memory in found] == ["Step 4", "Step 3", "Step 2"]


def test_no_match_is_an_empty_list_but_a_damaged_store_is_an_error(aimem, tmp_path):
    aimem("add", "There is no match for a good test")
    assert aimem.json("query", "zz_no_match") == []
    (tmp_path / "aimem" / "aimem.db").write_bytes(b"garbage" * 1000)
    result = aimem("query", "zz_no_match")
    assert (result.code, result.out) == (2, "") and "damaged" in result.err


def test_all_adds_inactive_memories_and_is_suggested(aimem):
    [memory] = aimem.json("add", "Queue is Redis")
    aimem("expire", memory["context_id"])
    assert "--all" in aimem("query", "redis").err
    assert "[expired] Queue is Redis" in aimem("query", "redis", "--all").out


def test_explain_gives_the_reasons_as_text_and_as_json(aimem):
    aimem("add", "Queue is Redis", "--pin")
    assert "pinned ×1.30" in aimem("query", "redis", "--explain").out
    [memory] = aimem.json("query", "redis", "--explain")
    assert memory["explain"]["reasons"][0].startswith("redis +")


def test_everywhere_searches_each_workspace_and_checks_it_against_its_own_files(aimem, tmp_path):
    blog = Repo.create(tmp_path / "blog", {"ship.sh": "echo a\n", "old.sh": "echo b\n"})
    lost = Repo.create(tmp_path / "lost" / "blog")
    aimem("add", "Deploy on Mondays")
    aimem("add", "Deploy sober", "--global")
    aimem("add", "Deploy with `ship.sh`", "-C", blog.root)
    aimem("add", "Deploy drafts with `old.sh`", "-C", blog.root)
    aimem("add", "Deploy by post", "-C", lost.root)
    aimem("query", "-C", blog.worktree(tmp_path / "second", "drafts").root)
    blog.commit({"old.sh": None, "AGENTS.md": "- Deploy at night\n"})
    shutil.rmtree(lost.root)

    found = aimem.json("query", "deploy", "--everywhere")

    assert sorted((m["text"], m["workspace"][:9], m["check"]["status"]) for m in found) == [
        ("Deploy at night", "blog (ws_", "unchecked"),
        ("Deploy by post", "blog (ws_", "unchecked"),
        ("Deploy on Mondays", "shop", "unchecked"),
        ("Deploy sober", "global", "unchecked"),
        ("Deploy with `ship.sh`", "blog (ws_", "ok"),
    ]
    assert len({memory["workspace"] for memory in found}) == 4
    assert len(aimem.json("query", "--everywhere", "--all")) == 6
    assert aimem("query", "mondays", "--everywhere").out.endswith("Deploy on Mondays\tshop\n")
    assert (
        "(in shop, fact)" in aimem("query", "mondays", "--everywhere", "--format", "markdown").out
    )
    assert ["workspace" in memory for memory in aimem.json("query", "deploy")] == [False, False]
