"""Skills, commands and subagents, and what agents' settings point at."""

import json

import pytest

from aimem.store import Refused

SKILL = ".claude/skills/deploy/SKILL.md"
HEAD = "---\nname: deploy\ndescription: Ships a release\n---\n\n"
STEP = "Tag the release first."


def findings(store):
    return [
        (memory.source.path, finding.status, finding.subject)
        for memory in store.review.verify().memories
        for finding in memory.check.findings
        if finding.status != "ok"
    ]


@pytest.mark.parametrize(
    ("path", "role", "agent"),
    [
        (SKILL, "skill", "claude"),
        (".claude/commands/git/ship.md", "command", "claude"),
        (".claude/agents/shipper.md", "subagent", "claude"),
        ("api/.claude/skills/ship/SKILL.md", "skill", "claude"),
        (".agents/skills/ship/SKILL.md", "skill", "codex"),
        (".codex/agents/shipper.toml", "subagent", "codex"),
        (".gemini/commands/git/ship.toml", "command", "gemini"),
        (".cursor/commands/ship.md", "command", "cursor"),
        (".opencode/command/ship.md", "command", "opencode"),
        (".github/prompts/ship.prompt.md", "command", "copilot"),
        (".github/agents/shipper.agent.md", "subagent", "copilot"),
        (".windsurf/workflows/ship.md", "command", "windsurf"),
        (".clinerules/workflows/ship.md", "command", "cline"),
        ("~/.codex/prompts/ship.md", "command", "codex"),
        ("~/.hermes/skills/release/ship/SKILL.md", "skill", "hermes"),
    ],
)
def test_each_agents_procedures_are_mirrored_at_no_cost(
    repo, user, store, notes, path, role, agent
):
    assert notes() == {}
    key = "prompt" if role == "command" else "developer_instructions"
    toml = f'description = "Ships a release"\n\n\n\n{key} = """\n{STEP}\n"""\n'
    owner = user if path.startswith("~/") else repo
    owner.write({path.removeprefix("~/"): toml if path.endswith(".toml") else HEAD + STEP})

    [memory], [file] = notes().values(), store.sources.files()

    assert (memory.text, memory.source.line, memory.is_global) == (STEP, 6, owner is user)
    assert (file.role, file.loads) == (role, ()) and agent in file.on_demand


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('description = "Ships"\rprompt = "Tag it"\r', "bare CR"),
        ('prompt = "Tag it\n', "closed quotes"),
        ('description = "Ships"\n', "no `prompt`"),
    ],
)
def test_a_toml_command_that_gives_nothing_says_why(repo, aimem, toml, cause):
    repo.write({".gemini/commands/ship.toml": toml.encode()})
    assert cause in aimem("sources").err


def test_a_procedure_is_found_by_a_query_but_is_in_no_brief(repo, aimem):
    repo.write({SKILL: HEAD + STEP})
    assert STEP not in aimem.print("--agent", "codex")
    assert STEP in aimem("query", "release").out
    assert "(skill, on demand)" in aimem("sources").out


def test_a_skill_that_its_agent_cannot_find_is_explained(repo, store):
    repo.write({".claude/skills/ship/skill.md": STEP, ".gemini/skills/a/b/SKILL.md": STEP})
    whys = [file.readings[0].why for file in store.sources.files()]
    assert whys == [
        "Its name must be spelt SKILL.md.",
        "A skill must lie directly in .gemini/skills.",
    ]


def test_a_subfolders_skill_is_offered_as_each_agent_finds_it(repo, store):
    repo.write({"api/.agents/skills/a/SKILL.md": STEP, "api/.claude/skills/a/SKILL.md": STEP})
    assert [file.on_demand for file in store.sources.files()] == [(), ("claude",)]


def test_the_skills_that_come_with_hermes_are_left_out(user, notes):
    user.write({".hermes/skills/.bundled_manifest": "deploy:1f\n"})
    user.write({".hermes/skills/ops/deploy/SKILL.md": HEAD + STEP})
    assert notes() == {}


def test_a_prompt_in_toml_is_not_rewritten(repo, store, notes):
    repo.write({".gemini/commands/ship.toml": f'prompt = "{STEP}"'})
    with pytest.raises(Refused, match="TOML string"):
        store.sources.plan_edit(notes()[STEP].id, 'Say "no"')


@pytest.mark.parametrize(
    ("script", "written"),
    [
        ("scripts/ship.sh", "Run `scripts/ship.sh $ARGUMENTS`."),
        (".claude/skills/deploy/scripts/ship.sh", "Run `scripts/ship.sh`."),
        (".claude/skills/deploy/scripts/ship.sh", "Run `${CLAUDE_SKILL_DIR}/scripts/ship.sh`."),
        ("scripts/ship.sh", 'Run `"$CLAUDE_PROJECT_DIR"/scripts/ship.sh`.'),
        ("scripts/ship.sh", "Status: !`scripts/ship.sh --status`"),
        ("scripts/ship.sh", "Status: !{scripts/ship.sh {{args}}}"),
        ("scripts/ship.sh", "Read @{scripts/ship.sh}"),
        ("scripts/ship.sh", "```!\nscripts/ship.sh $0\n```"),
    ],
)
def test_a_script_that_a_skill_names_is_missed_when_it_goes(repo, store, script, written):
    repo.commit({SKILL: HEAD + written, script: "ship"})
    assert findings(store) == []
    repo.commit({script: None})
    assert findings(store) == [(SKILL, "gone", "scripts/ship.sh")]


@pytest.mark.parametrize(
    "argument",
    ["$ARGUMENTS", "$ARGUMENTS[0]", "$1", "$name", "${input:name}", "{{args}}", "${CLAUDE_EFFORT}"],
)
def test_an_argument_raises_no_alarm(repo, store, argument):
    uses = "`docs/X.md` `src/X/index.ts` `docs/plan-X.md` `make X` `make test-X` `npm run X`"
    text = f"Use {uses} `npm run test:X` @docs/X.md and [this](docs/X.md).\n\n```sh\nmake X\n```"
    manifests = {"Makefile": "test:\n\ttrue\n", "package.json": '{"scripts": {"test": "true"}}'}
    repo.commit(manifests | {"docs/a.md": "", "src/a.ts": ""})
    repo.commit({".claude/commands/ship.md": text.replace("X", argument)})
    assert findings(store) == []


def test_a_script_that_leaves_its_skill_is_not_respelt_after_the_variable(repo, store):
    text = HEAD + "Run `${CLAUDE_SKILL_DIR}/ship.sh`."
    repo.commit({SKILL: text, ".claude/skills/deploy/ship.sh": "ship", "tools/a": ""})
    repo.git("mv", ".claude/skills/deploy/ship.sh", "tools")
    repo.commit()
    assert findings(store) == [(SKILL, "moved", "ship.sh")]
    assert not store.review.plan_fix(store.review.verify()).diff


@pytest.mark.parametrize(
    ("text", "is_missed"),
    [
        ("- For npm:\n  - Read `npm.lock`.\n- For Yarn:\n  - Read `yarn.lock`.", False),
        ("## npm\n\nRead `npm.lock`.\n\n## Yarn\n\nRead `yarn.lock`.", False),
        ("- **npm**: read `npm.lock`.\n- **Yarn**: read `yarn.lock`.", False),
        ("- For Maven:\n  - Read `pom.xml`.\n- For Yarn:\n  - Read `yarn.lock`.", True),
    ],
)
def test_branches_for_rival_tools_claim_nothing(repo, store, text, is_missed):
    repo.commit({SKILL: HEAD + text, "yarn.lock": "a"})
    repo.commit({"yarn.lock": None})
    assert findings(store) == [(SKILL, "changed", "yarn.lock")] * is_missed


def test_the_usual_folders_of_a_skill_are_not_the_projects(repo, store):
    repo.commit({SKILL: HEAD + "A skill keeps its helpers in `scripts/`.", "scripts/a.sh": "a"})
    repo.commit({"scripts/a.sh": None})
    assert findings(store) == []


def test_an_example_that_never_existed_is_no_hint(repo, store):
    repo.commit({SKILL: HEAD + "Read any guides (e.g., `docs/start.md`).", "docs/a.md": ""})
    assert findings(store) == []


@pytest.mark.parametrize(
    ("path", "matter"),
    [
        (".claude/rules/api.md", 'paths: ["api/**/*.py"]'),
        (".cursor/rules/api.mdc", "globs: api/**/*.py"),
        (".github/instructions/api.instructions.md", 'applyTo: "api/**/*.py"'),
        (".windsurf/rules/api.md", "trigger: glob\nglobs: api/**/*.py"),
        (".clinerules/api.md", "paths:\n  - api/**/*.py"),
        (SKILL, "paths: api/**/*.py"),
    ],
)
def test_a_rule_whose_folder_is_renamed_no_longer_loads(repo, aimem, path, matter):
    repo.commit({path: f"---\n{matter}\n---\n{STEP}", "api/v1/a.py": "print(1)\n"})
    assert aimem("verify").code == 0
    repo.git("mv", "api", "server")
    commit = repo.commit()[:7]

    result = aimem("verify")

    said = (
        f"`api/**/*.py` is now `server/**/*.py` (renamed in {commit}, so the rule no longer loads)"
    )
    assert result.code == 1 and result.out.startswith(path) and said in result.out
    assert said in aimem("sources").err


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        ("*.py", []),
        ("api/*.{py,pyi}, **/*.jsx", []),
        ("app/[id]/**", []),
        ("dist/**", []),
        ("web/**", [("unfound", "web/**")]),
        ("api/**, web/**", []),
    ],
)
def test_a_glob_that_never_matched_is_at_most_a_hint(repo, store, globs, expected):
    repo.commit({".gitignore": "dist/\n", "api/a.py": "", "app/[id]/page.tsx": ""})
    repo.commit({".cursor/rules/a.mdc": f"---\nglobs: {globs}\n---\n{STEP}"})
    assert [finding[1:] for finding in findings(store)] == expected


def hook(command):
    return json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".claude/settings.json", hook('"$CLAUDE_PROJECT_DIR"/tools/run.py --fast')),
        (".gemini/settings.json", "// Ours\n" + hook("uv run tools/run.py")),
        (".mcp.json", '{"mcpServers": {"a": {"command": "python3", "args": ["tools/run.py"]}}}'),
        (".codex/config.toml", '[mcp_servers.a]\ncommand = "./tools/run.py"'),
        ("opencode.json", '{"mcp": {"a": {"command": ["python", "tools/run.py"]}}}'),
        (".github/hooks/a.json", '{"hooks": {"agentStop": [{"bash": "./tools/run.py"}]}}'),
    ],
)
def test_a_hook_or_server_whose_script_is_gone_is_reported(repo, store, path, text):
    repo.commit({path: text, "tools/run.py": "print(1)\n"})
    assert findings(store) == []
    repo.commit({"tools/run.py": None})
    assert findings(store) == [(path, "gone", "tools/run.py")]
    assert len(store.review.verify([path]).stale) == 1


def test_triggers_are_checked_again_only_once_a_file_has_changed(repo, store, monkeypatch):
    rule, settings = ".claude/rules/a.md", ".claude/settings.json"
    repo.commit({rule: f"---\npaths: api/**\n---\n{STEP}", "api/a.py": "", "run.sh": "run"})
    repo.commit({settings: hook("./run.sh")})
    assert findings(store) == []
    repo.write({"api/a.py": None, "run.sh": None})
    dead = [(rule, "gone", "api/**"), (settings, "gone", "run.sh")]
    assert findings(store) == dead
    with monkeypatch.context() as patch:
        patch.setattr("aimem.store.sources.triggers._Files", None)
        assert findings(store) == dead
    repo.write({"api/deep/b.py": ""})
    assert findings(store) == dead[1:]
    repo.write({".gitignore": "b.py\n"})
    assert findings(store) == dead
    repo.write({".gitignore": None, settings: hook("true")})
    assert findings(store) == []


def test_what_a_sparse_checkout_leaves_out_is_not_missed(repo, store):
    rule = {".claude/rules/a.md": f"---\npaths: api/**\n---\n{STEP}"}
    repo.commit(rule | {".claude/settings.json": hook("api/run.sh"), "api/run.sh": "run"})
    repo.git("sparse-checkout", "set", ".claude")
    assert not (repo.root / "api").exists() and findings(store) == []


@pytest.mark.parametrize(
    "command",
    [
        *("npx -y @scope/server", "[ -f tools/a.sh ] && tools/a.sh", "tools/a.sh || true"),
        *("node dist/server.js", "~/bin/a.sh", "$TOOLS/a.sh", "cd web && node a.js", "echo 'a/b"),
    ],
)
def test_a_script_that_may_be_elsewhere_or_optional_is_not_missed(repo, store, command):
    repo.commit({".gitignore": "dist/\n", ".claude/settings.json": hook(command)})
    assert findings(store) == []
