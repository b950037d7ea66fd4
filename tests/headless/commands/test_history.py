def test_the_log_shows_a_word_diff_and_revert_goes_back(aimem):
    id = aimem.json("add", "Use bcrypt here")[0]["context_id"]
    aimem("edit", id, "--text", "Use argon2id here", "--agent", "codex")
    assert "Use [-bcrypt-]{+argon2id+} here" in aimem("log", "--by", "codex").out
    latest, first = aimem.json("log", id)
    assert (latest["author"], first["text"]) == ("codex", "Use bcrypt here")
    assert aimem.json("revert", id, first["id"][:8])[0]["text"] == "Use bcrypt here"


def test_a_rollback_is_only_previewed_until_it_is_agreed(aimem):
    aimem("add", "Confused", "--agent", "codex")
    preview = aimem("rollback", "--since", "2h", "--by", "codex")
    assert "Confused" in preview.out and "--yes" in preview.err
    assert aimem.json("query")
    assert len(aimem.json("rollback", "--since", "2h", "--by", "codex", "--yes")) == 1
    assert aimem.json("query") == []


def test_undo_with_nothing_to_undo_says_so(aimem):
    result = aimem("undo")
    assert (result.code, result.out) == (0, "") and "Nothing to undo" in result.err


def test_a_preview_tells_what_is_removed_from_what_changes_and_how(aimem):
    id = aimem.json("add", "Port is 8443")[0]["context_id"]
    aimem("edit", id, "--text", "Port is 80", "--agent", "codex")
    aimem("add", "Confused", "--agent", "codex")

    preview = aimem("rollback", "--since", "2h", "--by", "codex").out

    assert "restored\tPort is [-80-]{+8443+}" in preview and "removed\tConfused" in preview


def test_undo_names_the_memory_that_it_removed(aimem):
    id = aimem.json("add", "Confused")[0]["context_id"]

    (gone,) = aimem.json("undo")

    assert (gone["context_id"], gone["state"], gone["removed"]) == (id, "expired", True)
