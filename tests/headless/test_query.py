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
