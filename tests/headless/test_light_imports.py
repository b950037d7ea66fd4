"""What the headless commands load, seen from a real process."""

import json
import subprocess
import sys

import pytest

from tests.transcripts import user, write_session

HEAVY = {"textual", "rich", "mcp", "onnxruntime", "tokenizers", "numpy", "huggingface_hub"}
ON_A_MISS = {"rapidfuzz", "pygments", "markdown_it", "ruamel", "subprocess", "chardet", "wcmatch"}
ON_A_MISS |= {"packaging", "tomlkit", "tree_sitter", "peewee"}
ON_A_MISS |= {f"aimem.store.{name}" for name in ("db.tables", "verify.engine", "sources.update")}
RUN = """
import sys
from aimem.headless.cli import main
code = main(sys.argv[2:], sys.argv[1])
print("\\n", code, *sys.modules)
"""


@pytest.fixture
def loaded(repo, aimem, tmp_path):
    repo.commit({"AGENTS.md": "- Staging runs on port 8443, says `README.md`\n"})
    aimem("add", "Staging needs a VPN")
    (tmp_path / "aimem" / "settings.toml").write_text("semantic = true\n")

    def run(*command):
        prompt = {
            "hook_event_name": "UserPromptSubmit",
            "session_id": "s",
            "prompt": "staging port",
        }
        done = subprocess.run(
            [sys.executable, "-c", RUN, *command],
            input=json.dumps(prompt | {"cwd": str(repo.root)}),
            capture_output=True,
            encoding="utf-8",
        )
        code, *modules = done.stdout.splitlines()[-1].split()
        assert code == "0" and "sqlite3" in modules, done.stderr
        return set(modules)

    return run


@pytest.mark.parametrize(
    "command",
    [
        "aimem-tui --print",
        "aimem-tui --print stagnig",
        "aimem query staging --format json",
        "aimem add Another",
        "aimem verify",
        "aimem hook claude",
    ],
)
def test_a_headless_command_loads_neither_textual_rich_the_mcp_sdk_nor_a_model(loaded, command):
    assert not loaded(*command.split()) & HEAVY


@pytest.mark.parametrize(
    "command",
    ["aimem-tui --print", "aimem-tui --print staging", "aimem query staging", "aimem hook claude"],
)
def test_a_read_of_an_unchanged_workspace_loads_neither_peewee_nor_a_parser(loaded, command):
    loaded("aimem", "query", "staging")  # A hook would give up on a slow first look.
    loaded(*command.split())
    assert not loaded(*command.split()) & ON_A_MISS


def test_nor_does_a_later_search_of_past_sessions(loaded, repo):
    write_session("claude", repo.root, [user("Open the staging port")])
    loaded("aimem", "sessions", "staging")
    assert not loaded("aimem", "sessions", "staging") & ON_A_MISS
