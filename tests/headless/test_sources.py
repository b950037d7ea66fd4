import pytest

from aimem.store.agents.claude import slug
from tests.support import Repo


def test_sources_lists_files_costs_and_problems(repo, aimem):
    repo.write({"CLAUDE.md": "- Use pnpm\n\n```sh\nmake\n", "api/GEMINI.md": "Be brief"})
    result = aimem("sources")
    assert result.code == 0
    assert (
        result.out
        == "CLAUDE.md\t2\t6\tclaude, cursor, opencode, hermes, copilot\napi/GEMINI.md\t1\t2\t\n"
    )
    assert "Tokens in every session: claude 6, " in result.err
    assert "CLAUDE.md:3: This code fence is never closed" in result.err


def test_sources_as_json(repo, aimem):
    repo.write({"CLAUDE.local.md": "Be brief"})
    assert aimem.json("sources") == [
        {
            "path": "CLAUDE.local.md",
            "statements": 1,
            "tokens": 2,
            "global": False,
            "read_only": False,
            "loads": [{"agent": "claude", "tokens": 2, "cut_at": None, "unloaded": 0}],
            "problems": [],
            "role": "notes",
            "readings": [{"agent": "claude", "when": "start", "why": ""}],
        }
    ]


def test_an_empty_workspace_is_offered_facts_and_gets_them_only_on_agreeing(repo, aimem):
    repo.write({"Makefile": "test:\n"})
    assert "--suggest" in aimem("sources").err
    assert "Run the tests with `make test`. (Makefile)" in aimem("sources", "--suggest").err
    assert aimem.json("query") == []
    (added,) = aimem.json("sources", "--suggest", "--yes")
    assert added["text"] == "Run the tests with `make test`."


@pytest.mark.parametrize("command", [("--print",), ("--print", "tabs"), ("query", "tabs")])
def test_every_read_warns_of_a_file_left_out_and_a_shared_memory_folder(repo, aimem, home, command):
    twin = repo.root.parent / "shop-web"
    other = Repo.create(repo.root.parent / "shop" / "web", {"CLAUDE.md": b"\0\1\2" * 99})
    twin.mkdir()
    Repo(home).write({f".claude/projects/{slug(str(twin))}/memory/MEMORY.md": "- Use tabs"})
    for _ in range(2):
        result = aimem("-C", other.root, *command)
        assert result.code == 0 and "Use tabs" in result.out
        assert f"shares this memory folder with {twin}" in result.err
        assert "CLAUDE.md: " in result.err
