import json

import pytest

from tests.store.sources.layouts import LAYOUTS, mark_of

NOTE = "Prices are in cents"


def problems(store):
    return [str(problem) for problem in store.sources.problems()]


def readings(store, agent):
    return {file.path: file.reading(agent) for file in store.sources.files()}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_agent_loads_what_its_real_client_does(name, repo, aimem, monkeypatch):
    layout = LAYOUTS[name]
    for variable in layout.switches:
        monkeypatch.setenv(variable, "1")
    sources = aimem.json("sources", "-C", layout.write(repo.root))
    said = {agent: layout.said_to_load(repo.root, sources, agent) for agent in layout.loads}
    assert said == {agent: set(files.split()) for agent, files in layout.loads.items()}


@pytest.mark.parametrize(
    ("name", "file", "why"),
    [
        ("exclusions in two layers", "CLAUDE.md", "claudeMdExcludes in .claude/settings.json"),
        ("ways to write an import", "c.md", "CLAUDE.md:5: c.md is not loaded by claude. An import"),
        ("ways to write an import", "team docs/e.md", r"Write @team\ docs/e.md."),
        (
            "the root's imports, from a subfolder",
            "steps.md",
            "outside the folder where the session",
        ),
        ("letter case", ".claude/claude.md", "Its name must be spelt .claude/CLAUDE.md."),
        ("a chain of imports", "docs/5.md", "too many imports deep"),
        ("a CLAUDE.md above the checkout", "AGENTS.md", "CLAUDE.md takes its place"),
        ("memory switched off", "~/kept/MEMORY.md", "autoMemoryEnabled is false"),
    ],
)
def test_what_claude_does_not_load_is_served_and_explained(name, file, why, repo, aimem):
    start = LAYOUTS[name].write(repo.root)
    assert why in aimem("sources", "-C", start).err
    assert mark_of(file) in aimem.print("--agent", "claude", "-C", start)


def test_what_an_agent_loads_stays_out_of_its_brief(repo, aimem):
    LAYOUTS["a fallback name in a trusted project"].write(repo.root)
    assert mark_of("TEAM.md") in aimem.print("--agent", "claude")
    assert mark_of("TEAM.md") not in aimem.print("--agent", "codex")


def test_a_change_of_settings_shows_in_the_next_brief(repo, aimem):
    repo.write({"CLAUDE.md": NOTE})
    assert NOTE not in aimem.print("--agent", "claude")
    repo.write({".claude/settings.local.json": '{"claudeMdExcludes": ["**/CLAUDE.md"]}'})
    assert NOTE in aimem.print("--agent", "claude")


def test_an_import_with_a_space_is_explained_though_no_such_file_exists(repo, store):
    repo.write({"CLAUDE.md": "@team docs/style.md", "docs/style.md": NOTE})
    assert problems(store) == [
        "CLAUDE.md:1: Only @team is read as an import, as that ends at a space."
    ]


def test_a_repositorys_settings_cannot_pass_any_folder_off_as_memory(repo, user, notes):
    user.write({"private/diary.md": "Private"})
    repo.write({".claude/settings.json": '{"autoMemoryDirectory": "~/private"}'})
    assert notes() == {}


def test_a_variable_switches_claudes_memory_off(repo, aimem, monkeypatch):
    LAYOUTS["a moved memory folder"].write(repo.root)

    def served():
        return " ".join(m["text"] for m in aimem.json("--print", "--agent", "claude"))

    assert mark_of("~/kept/MEMORY.md") not in served()
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")
    assert mark_of("~/kept/MEMORY.md") in served()


def test_gemini_loads_nothing_from_a_folder_that_it_distrusts(repo, user, store):
    user.write({".gemini/trustedFolders.json": json.dumps({str(repo.root): "DO_NOT_TRUST"})})
    repo.write({"GEMINI.md": NOTE})
    assert "not trusted" in readings(store, "gemini")["GEMINI.md"].why


def test_our_older_comment_is_warned_of_as_hermes_drops_its_file(repo, store):
    repo.write({"AGENTS.md": f"{NOTE}\n\nSee `a.py`. <!-- aimem: ignore -->"})
    [problem] = problems(store)
    assert problem.startswith("AGENTS.md:3: It is not loaded by hermes.")
    assert "<!-- aimem: skip -->" in problem


@pytest.mark.parametrize("word", ["skip", "ignore"])
def test_either_comment_turns_checks_off(repo, aimem, word):
    text = f"- See `src/a.py`. <!-- aimem: {word} -->\n- See `src/b.py`.\n"
    repo.commit({"AGENTS.md": text, "src/a.py": "a", "src/b.py": "b"})
    repo.commit({"src/a.py": None, "src/b.py": None})
    assert [memory["source"]["line"] for memory in aimem("verify", "--format", "json").json()] == [
        2
    ]


@pytest.mark.parametrize("text", ["Never cat the .env file", "<!-- system notes -->", "a\u200bb"])
def test_hermes_scanner_is_worth_a_word_only_to_its_users(repo, user, store, text):
    repo.write({"AGENTS.md": f"{NOTE}\n\n{text}"})
    assert readings(store, "hermes")["AGENTS.md"].when == "never" and not problems(store)
    user.write({".hermes/config.yaml": ""})
    assert "takes line 3 for prompt injection" in problems(store)[0]


def test_hermes_loses_the_middle_of_a_long_file(repo, user, store, notes):
    user.write({".hermes/config.yaml": "context_file_max_chars: 200\n"})
    repo.write({"AGENTS.md": "".join(f"- Entry {n} ".ljust(19, "x") + "\n" for n in range(15))})
    lost = [m.source.line for m in notes().values() if "hermes" in store.sources.is_past_limit(m)]
    assert lost == list(range(8, 14))


def test_windsurf_prefers_its_newer_folder_and_cuts_global_rules(repo, user, store):
    repo.write({".devin/rules/a.md": NOTE, ".windsurf/rules/a.md": "Old"})
    user.write({".codeium/windsurf/memories/global_rules.md": "- Be brief\n" * 600})
    seen = readings(store, "windsurf")
    assert (seen[".devin/rules/a.md"].when, seen[".windsurf/rules/a.md"].when) == ("start", "never")
    assert "global_rules.md:546: From here on" in problems(store)[0]


@pytest.mark.parametrize("path", [".cursorrules", ".windsurfrules", ".cline/rules/a.md"])
def test_cline_loads_other_agents_rules(repo, store, path):
    repo.write({path: NOTE})
    assert readings(store, "cline")[path].when == "start"
