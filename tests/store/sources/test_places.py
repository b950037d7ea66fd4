import json

import pytest

from aimem.store import Store
from aimem.store.agents.claude import slug
from tests.support import Repo

NOTE = "Prices are in cents"


def loaders(store):
    return {file.path: [load.agent for load in file.loads] for file in store.sources.files()}


def loaded(store, agent):
    store.revision()
    return [memory.text for memory in store._core.mirror.loaded_by(agent)]


def memory_folder(root):
    return f".claude/projects/{slug(str(root))}/memory"


@pytest.mark.parametrize(
    "path",
    [
        *("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/web/Café style.md"),
        *("AGENTS.md", "AGENTS.override.md", "GEMINI.md", "claude.md", "Agents.MD", ".hermes.md"),
        *("pkg/my api/AGENTS.md", "pkg/claude.md", "pkg/.cursor/rules/a.mdc", ".github/CLAUDE.md"),
        *(".cursorrules", ".cursor/rules/web/a.mdc", ".windsurfrules", ".windsurf/rules/a.md"),
        *(".github/copilot-instructions.md", ".github/instructions/a.instructions.md"),
        *(".clinerules", ".clinerules/a.txt", ".serena/memories/a.md"),
    ],
)
def test_a_new_file_of_any_vendor_is_found(repo, notes, path):
    assert notes() == {}
    repo.write({path: NOTE})
    if path == ".github/CLAUDE.md":  # A hidden folder is left to git.
        repo.git("add", path)
    assert (notes()[NOTE].source.path, notes()[NOTE].is_global) == (path, False)


@pytest.mark.parametrize(
    "path",
    [
        *(".claude/CLAUDE.md", ".claude/rules/a.md", ".codex/AGENTS.md", ".gemini/GEMINI.md"),
        *(".codex/memories/memory_summary.md", ".config/opencode/AGENTS.md"),
        *(".hermes/memories/USER.md", ".copilot/copilot-instructions.md"),
        *(".codeium/windsurf/memories/global_rules.md", "Documents/Cline/Rules/a.md"),
    ],
)
def test_a_new_user_level_file_gives_global_memories(user, notes, path):
    assert notes() == {}
    user.write({path: NOTE})
    assert (notes()[NOTE].source.path, notes()[NOTE].is_global) == (str(user.root / path), True)


def test_other_peoples_notes_are_left_out(repo, notes):
    foreign = ["node_modules/a/CLAUDE.md", "tests/fixtures/AGENTS.md", "out/AGENTS.md"]
    repo.write(dict.fromkeys([*foreign, "docs/agents.md", ".cursor/rules/a.md"], "Foreign"))
    repo.write({".gitignore": "out/\nCLAUDE.local.md\n", "api/CLAUDE.local.md": NOTE})
    Repo.create(repo.root / "inner", {"CLAUDE.md": "Foreign"})
    assert list(notes()) == [NOTE]


def test_a_file_below_the_watched_folders_is_found_once_git_knows_it(repo, notes):
    repo.commit({f"pkg{n}/src/a.py": "" for n in range(40)})
    assert notes() == {}
    repo.commit({"pkg9/src/AGENTS.md": NOTE})
    assert list(notes()) == [NOTE]


def test_a_symlinked_twin_is_read_once(repo, store):
    repo.write({"AGENTS.md": NOTE})
    (repo.root / "CLAUDE.md").symlink_to("AGENTS.md")
    (file,) = store.sources.files()
    assert (file.path, file.statements) == ("AGENTS.md", 1)
    assert loaded(store, "claude-code") == loaded(store, "codex") == [NOTE]


def test_a_link_that_git_checked_out_as_text_is_no_statement(repo, notes):
    repo.write({"AGENTS.md": NOTE, "CLAUDE.md": "AGENTS.md"})
    assert list(notes()) == [NOTE]


def test_imports_are_followed_from_the_importing_file_outside_code(repo, store, notes):
    text = "@docs/my\\ a.md\n\nAsk @sam of `@b.md`, see @package.json.\n\n```\n@b.md\n```"
    repo.write({"CLAUDE.md": text, "docs/my a.md": "@c.md", "b.md": "Unseen", "package.json": "{}"})
    assert "docs/my a.md:1: @c.md: There is no such file." in map(str, store.sources.problems())
    repo.write({"docs/c.md": f"{NOTE}\n\n@../CLAUDE.md"})
    assert [m.source.path for m in notes().values()] == ["CLAUDE.md", "docs/c.md"]
    assert loaders(store)["docs/c.md"] == ["claude"] and "claude" in loaders(store)["package.json"]


def test_imports_stop_after_four_hops(repo, store):
    repo.write({"CLAUDE.md": "@1.md", **{f"{n}.md": f"Hop {n} @{n + 1}.md" for n in range(1, 7)}})
    assert [text[:5] for text in loaded(store, "claude")] == ["Hop 1", "Hop 2", "Hop 3", "Hop 4"]


def test_a_repository_never_pulls_in_a_file_from_outside(repo, user, store, notes):
    user.write({"private/diary.md": "Private"})
    diary = user.root / "private/diary.md"
    repo.write({"CLAUDE.md": f"See @~/private/diary.md @../home/private/diary.md @{diary}"})
    repo.write({"opencode.json": json.dumps({"instructions": [str(diary), "../home/private/*"]})})
    (repo.root / "AGENTS.md").symlink_to(diary)
    (repo.root / ".clinerules").symlink_to(diary.parent)
    (repo.root / "GEMINI.md").symlink_to(".git/config")
    assert [memory.source.path for memory in notes().values()] == ["CLAUDE.md"]
    refused = {p.path for p in store.sources.problems() if "outside the workspace" in p.cause}
    assert refused == {"CLAUDE.md", "AGENTS.md", ".clinerules", "GEMINI.md"}


def test_the_users_own_file_may_import_from_anywhere(user, notes):
    user.write({".claude/CLAUDE.md": "@~/dotfiles/style.md", "dotfiles/style.md": NOTE})
    assert notes()[NOTE].is_global


def test_a_moved_folder_stays_mirrored_for_a_process_without_the_variable(
    repo, user, notes, monkeypatch
):
    user.write({"work/AGENTS.md": NOTE})
    monkeypatch.setenv("CODEX_HOME", str(user.root / "work"))
    for _ in range(2):
        with Store.open(repo.root) as store:
            assert list(notes(store)) == [NOTE]
        monkeypatch.delenv("CODEX_HOME", raising=False)


def test_each_agent_loads_by_its_own_precedence(repo, store):
    repo.write(dict.fromkeys(["CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md"], NOTE))
    assert loaders(store) == {
        "AGENTS.md": ["cursor", "opencode", "hermes", "copilot", "windsurf", "cline"],
        "AGENTS.override.md": ["codex"],
        "CLAUDE.md": ["claude", "cursor", "copilot"],
        "GEMINI.md": ["gemini", "copilot"],
    }


def test_a_nested_file_is_loaded_only_from_within_its_folder(repo, store):
    repo.write(
        {"AGENTS.md": "Top", "api/AGENTS.md": "Api", "api/src/a.py": "", "web/AGENTS.md": "Web"}
    )
    assert loaded(store, "codex") == ["Top"]
    with Store.open(repo.root / "api/src") as inside:
        assert loaded(inside, "codex") == loaded(inside, "claude") == ["Top", "Api"]


def test_rules_for_some_paths_are_not_loaded_at_start(repo, store):
    repo.write(
        {
            ".claude/rules/all.md": "Always",
            ".claude/rules/web.md": "---\npaths:\n  - web/**\n---\nSometimes",
            ".cursor/rules/all.mdc": "---\nglobs:\nalwaysApply: true\n---\nAlways",
            ".cursor/rules/web.mdc": "---\nglobs: *.ts,*.tsx\nalwaysApply: false\n---\nSometimes",
        }
    )
    assert loaded(store, "claude") == loaded(store, "cursor") == ["Always"]


def test_settings_name_further_files(repo, store):
    repo.write(
        {
            ".gemini/settings.json": '{"context": {"fileName": ["CONTEXT.md"]}}',
            "opencode.json": '{"instructions": ["guides/**/*.md"]}',
            "CONTEXT.md": "For Gemini",
            "guides/style.md": "For OpenCode",
        }
    )
    assert loaders(store) == {"CONTEXT.md": ["gemini"], "guides/style.md": ["opencode"]}


@pytest.mark.parametrize("odd", ["", "\0", "\ud800", "..", "/", "*", "x" * 5000, 7, None, {}])
def test_no_setting_or_import_can_fail_a_read(repo, user, notes, odd):
    settings = {"autoMemoryDirectory": odd if odd != "/" else [], "instructions": [odd]}
    text = json.dumps(settings | {"context": {"fileName": odd}, "projects": {str(repo.root): odd}})
    user.write(dict.fromkeys([".claude/settings.json", ".gemini/settings.json"], text))
    user.write({".gemini/projects.json": text, ".codex/config.toml": "memories = ["})
    said = str(odd).encode(errors="replace")
    repo.write({"opencode.json": text, ".adr-dir": said, "GEMINI.md": b"@" + said})
    repo.write({"CLAUDE.md": NOTE})
    assert NOTE in notes() and NOTE in notes()


def test_claudes_memory_belongs_to_the_workspace_and_its_worktrees(repo, user, notes, tmp_path):
    topic = f"---\nname: money\nmetadata:\n  type: project\n---\n\n{NOTE}\n"
    user.write({f"{memory_folder(repo.root)}/money.md": topic})
    memory = notes()[NOTE]
    assert (memory.created_by, memory.topics, memory.is_global) == (
        "claude",
        ("money", "project"),
        False,
    )
    with Store.open(repo.worktree(tmp_path / "other", "other").root) as there:
        assert notes(there)[NOTE].id == memory.id


def test_a_slug_counts_utf16_units_and_hashes_a_long_path():
    assert slug("/home/dév/🛒.x") == "-home-d-v----x"
    # 31 * h + unit, over 250 letters, is -1,972,323,424 as a signed 32-bit number.
    assert slug("a" * 250) == "a" * 200 + "-wm9qhs"


def test_a_memory_folder_that_two_projects_share_is_reported(tmp_path, user):
    one, other = Repo.create(tmp_path / "shop-web"), Repo.create(tmp_path / "shop/web")
    user.write({f"{memory_folder(one.root)}/MEMORY.md": NOTE})
    with Store.open(one.root) as first, Store.open(other.root) as second:
        assert first.checkout.workspace.id != second.checkout.workspace.id
        for store, twin in ((first, other), (second, one)):
            (problem,) = store.sources.problems()
            assert f"shares this memory folder with {twin.root}," in problem.cause


def test_a_dangling_link_in_the_index_is_reported_with_its_line(repo, user, store):
    folder = memory_folder(repo.root)
    index = "- [Money](money.md) — cents\n- [Deploys](deploy-notes.md) — how\n"
    user.write({f"{folder}/MEMORY.md": index, f"{folder}/money.md": NOTE})
    (problem,) = store.sources.problems()
    assert problem.line == 2 and "deploy-notes.md" in problem.cause


@pytest.mark.parametrize(
    ("count", "width", "kept"), [(230, 20, 200), (90, 340, 73), (200, 20, 200)]
)
def test_entries_past_the_indexs_limit_are_flagged(repo, user, store, notes, count, width, kept):
    lines = [f"- Entry {n} ".ljust(width - 1, "x") + "\n" for n in range(count)]
    user.write({f"{memory_folder(repo.root)}/MEMORY.md": "".join(lines)})
    ((load,),) = [file.loads for file in store.sources.files()]
    cut_at = kept + 1 if kept < count else None
    assert load == ("claude", kept * width // 4, cut_at, count - kept)
    assert len(loaded(store, "claude")) == kept
    flagged = [m.source.line for m in notes().values() if store.sources.is_past_limit(m)]
    assert flagged == list(range(kept + 1, count + 1))


def test_codex_has_one_budget_for_all_of_a_projects_files(repo, user):
    user.write({".codex/config.toml": "project_doc_max_bytes = 20"})
    repo.write({"AGENTS.md": "- One\n- Two\n", "api/AGENTS.md": "- Three\n- Four\n"})
    with Store.open(repo.root / "api") as store:
        assert loaded(store, "codex") == ["One", "Two", "Three"]


def test_only_this_projects_lasting_codex_memories_are_mirrored(repo, user, notes):
    group = "# Task Group: {}\nscope: work\napplies_to: cwd={}; reuse_rule=any\n\n"
    group += "## Task 1\n- Passing detail\n\n## Reusable knowledge\n- {}\n\n"
    text = group.format("Billing", repo.root, NOTE) + group.format("Blog", f"{repo.root}2", "No")
    user.write({".codex/memories/MEMORY.md": text, ".codex/memories/memory_summary.md": "v1\n"})
    (memory,) = notes().values()
    assert (memory.text, memory.topics) == (NOTE, ("Billing", "Reusable knowledge"))


def test_geminis_private_memory_is_found_through_its_list_of_projects(repo, user, store):
    projects = json.dumps({"projects": {str(repo.root): "shop"}})
    user.write({".gemini/projects.json": projects, ".gemini/tmp/shop/memory/MEMORY.md": NOTE})
    assert loaded(store, "gemini") == [NOTE]


def test_hermes_entries_are_whole_memories(user, notes):
    user.write({".hermes/memories/MEMORY.md": "One\n\n- with a list\n§\n# Two"})
    assert list(notes()) == ["One\n\n- with a list", "# Two"]


RECORD = (
    "# 3. Queue\n\n## Status\n\n{}\n\n## Context\n\nJobs get lost.\n\n## Decision\n\nUse NATS.\n"
)


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (RECORD.format("Accepted"), "active"),
        (RECORD.format("Accepted\n\nSuperseded by [4](0004.md)"), "superseded"),
        ("---\nstatus: rejected\n---\n" + RECORD.format(""), "expired"),
        (RECORD.format("").replace("## Status", "* **Status:** deprecated"), "expired"),
        (RECORD.format("").replace("Decision", "Decision Outcome") + "### Risks\nSome.", "active"),
    ],
)
def test_a_decision_record_is_one_decision(repo, notes, text, state):
    repo.write({"docs/adr/0003-queue.md": text, "docs/adr/template.md": RECORD})
    (memory,) = notes().values()
    assert (memory.text, memory.rationale) == ("Queue: Use NATS.", "Jobs get lost.")
    assert (memory.tier, memory.state) == ("decision", state)


def test_a_record_that_decides_nothing_yet_is_not_served(repo, store, notes):
    repo.write({".adr-dir": "log\n", "log/1.md": RECORD.format("Proposed"), "log/2.md": "Musing"})
    assert notes() == {}
    assert [problem.path for problem in store.sources.problems()] == ["log/2.md"]


def test_one_file_under_two_names_is_read_once(repo, store):
    repo.write({"AGENTS.md": NOTE})
    (repo.root / "GEMINI.md").hardlink_to(repo.root / "AGENTS.md")
    assert [file.path for file in store.sources.files()] == ["AGENTS.md"]
