import pytest


@pytest.fixture
def added(aimem):
    return lambda *args, **options: aimem.json("add", *args, **options)[0]["context_id"]


def test_a_decision_is_printed_in_the_documented_shape(aimem, added, repo):
    repo.commit({"src/auth.py": "def hash_password(secret):\n    return secret[::-1]\n"})
    text = "Hash sessions with argon2id in src/auth.py"
    id = added(text, "--tier", "decision", "--why", "Memory-hard", "--task", "auth-migration")
    added("Of another task", "--task", "other")
    repo.git("mv", "src/auth.py", "src/core.py")
    repo.commit()
    (memory,) = aimem.json("query", "--topic", "auth-migration", "--limit", "3")
    (finding,) = memory["check"].pop("findings")
    expected = {
        **{"context_id": id, "tier": "decision", "state": "active", "pinned": False},
        **{"text": text, "decision": text, "rationale": "Memory-hard", "topics": []},
        **{"task": "auth-migration", "updated_by": "user", "expires_at": None},
        **{"source": None, "links": [], "check": {"status": "moved", "read_by": None}},
    }
    assert {key: memory[key] for key in expected} == expected
    assert (finding["kind"], finding["subject"]) == ("path", "src/auth.py")
    assert (finding["status"], finding["now"]) == ("moved", "src/core.py")


def test_each_curation_shows_in_the_next_print(aimem, added):
    other, id = added("Staging runs on port 8443"), added("-", stdin="Use bcrypt\n")
    aimem("edit", id, "--text", "Use argon2id")
    assert "argon2id" in aimem.print() and "bcrypt" not in aimem.print()
    aimem("pin", other)
    assert aimem.print().index(other) < aimem.print().index(id)
    aimem("expire", id)
    assert "argon2id" not in aimem.print()
    assert "Undid expire" in aimem("undo").err
    assert "argon2id" in aimem.print("argon")


def test_reading_writes_no_event_and_leaves_the_repository_clean(aimem, repo):
    repo.commit({"CLAUDE.md": "- Read `README.md` first\n"})
    assert aimem.print() == aimem.print()
    for command in ("query", "verify", "sources", "export", "prune", "doctor"):
        assert aimem(command).code == 0
    assert aimem.json("log") == []
    assert repo.git("status", "--porcelain", "--ignored") == ""


def test_an_agent_is_told_that_its_change_is_held(aimem, added):
    id = added("Deploy from main", "--pin")
    assert f"aimem approve {id}" in aimem("expire", id, "--agent", "codex").err
    assert "codex asks to expire it" in aimem("show", id).out
    assert aimem("approve", id, "--agent", "codex").code == 2
    assert aimem.json("approve", id)[0]["state"] == "expired"


def test_each_failure_counts(aimem, added):
    failure = ("ModuleNotFoundError: No module named 'yaml'", "--failed", "python app.py")
    assert added(*failure) != added(*failure)
    assert aimem("add", *failure, "--pin").code == 2


class TestWrite:
    NOTES = "# Notes\r\n\r\n- Use tabs\r\n- Wrap at 100\r\n"

    @pytest.fixture
    def id(self, aimem, repo):
        repo.write({"CLAUDE.md": self.NOTES})
        return aimem.json("query", "tabs")[0]["context_id"]

    def test_without_a_terminal_it_only_shows_the_diff(self, aimem, repo, id):
        result = aimem("edit", id, "--text", "Use spaces", "--write")
        assert "+- Use spaces" in result.out and "--yes" in result.err
        assert repo.read("CLAUDE.md") == self.NOTES and aimem.json("log") == []

    def test_an_edit_reaches_the_file_and_is_undone(self, aimem, repo, id):
        (memory,) = aimem.json("edit", id, "--text", "Use spaces", "--write", "--yes")
        assert (memory["context_id"], memory["text"]) == (id, "Use spaces")
        assert repo.read("CLAUDE.md") == self.NOTES.replace("tabs", "spaces")
        aimem("undo")
        assert repo.read("CLAUDE.md") == self.NOTES

    def test_an_expiry_removes_the_line(self, aimem, repo, id):
        assert aimem("expire", id, "--write", "--in", "7d").code == 2
        assert aimem("expire", id, "--write", "--yes", "--agent", "codex").code == 2
        aimem("expire", id, "--write", "--yes")
        assert repo.read("CLAUDE.md") == "# Notes\r\n\r\n- Wrap at 100\r\n"
