"""Losses that prove a line false, beside those that only a reader can judge."""

import json

import pytest

QUEUE = {"src/queue.py": "class OrderQueue:\n    pass\n", "src/app.py": "print(1)\n"}
EMPTIED = {"src/queue.py": "pass\n"}
DELETED = {"src/queue.py": None}
CODE = "".join(f"def step_{n}(order):\n    return order.total * {n}\n\n\n" for n in range(8))
CROWD = {f"src/part{n}.py": f"PART = {n}\n" for n in range(100)}
SKILL = "---\nname: queues\ndescription: Work with queues.\n---\n"


@pytest.fixture
def drift_in(repo, store):
    """As `drift`, for a file of any name."""

    def findings(path, notes, files, *changes):
        repo.commit(files | {path: notes + "\n"})
        for change in changes:
            repo.commit(change)
        report = store.review.verify(files=[repo.root / path])
        return [f for memory in report.memories for f in memory.check.findings if f.status != "ok"]

    return findings


def assert_doubted(findings, reason, status="changed"):
    (finding,) = findings
    assert (finding.status, finding.replacement) == (status, None)
    assert reason in finding.evidence.partition(", but ")[2]


def statuses(findings):
    return [finding.status for finding in findings]


@pytest.mark.parametrize(
    ("notes", "reason"),
    [
        ("## Lessons from the outage\n\n`OrderQueue` holds every job", "“Lessons from”"),
        ("On 2024-03-01, `OrderQueue` held every job", "“2024-03-01”"),
        ("`OrderQueue` had a lock that\nstalled the shop", "“had”"),
        ("Jobs go through `OrderQueue` if the project has one", "absence"),
        ("Name classes for their job, like `OrderQueue`", "example"),
        ("Write a function, not a class with state or an `OrderQueue`", "warning"),
        ("```python\ndef drain(queue: OrderQueue): ...\n```", "how to write"),
    ],
)
def test_a_line_that_may_only_speak_of_a_name_is_left_to_a_reader(drift, notes, reason):
    assert_doubted(drift(notes, QUEUE, EMPTIED), reason)


@pytest.mark.parametrize(
    "notes",
    [
        "`OrderQueue` holds every job",
        "The lock was slow. `OrderQueue` holds every job",
        "do not use lists. use `OrderQueue` instead",
        "Never call `close()` on an `OrderQueue`",
        "Don't forget to drain `OrderQueue`",
        "`OrderQueue` holds `was_paid` and `old_total`",
        "```python\nqueue = OrderQueue()\n```",
    ],
)
def test_a_cue_that_is_about_something_else_leaves_the_alarm(drift, notes):
    assert statuses(drift(notes, QUEUE, EMPTIED)) == ["gone"]


@pytest.mark.parametrize(
    "notes",
    [
        "Jobs were slow, so read `src/queue.py` first",
        "Historical totals are in `src/queue.py`",
        "Do not edit `src/queue.py`",
    ],
)
def test_a_path_that_a_reader_would_open_needs_a_stronger_cue(drift, notes):
    assert statuses(drift(notes, QUEUE, DELETED)) == ["gone"]


def test_a_doubted_finding_keeps_its_commit_and_its_new_place_and_has_no_fix(drift, repo, store):
    notes = "## Post-mortems\n\nThe stall is in `src/queue.py`"
    findings = drift(notes, {"src/queue.py": CODE}, {"src/queue.py": None, "lib/queue.py": CODE})
    assert_doubted(findings, "“Post-mortems”")
    assert (findings[0].now, findings[0].commit) == ("lib/queue.py", repo.git("rev-parse", "HEAD"))
    assert store.review.plan_fix(store.review.verify()).ids == ()


@pytest.mark.parametrize("write", [False, True])
def test_a_doubted_finding_is_settled_by_confirming_it(drift, store, write):
    drift("`OrderQueue` had a lock", QUEUE, EMPTIED)
    (memory,) = store.review.verify().memories
    if write:
        store.sources.apply(store.review.plan_sharing([memory.id]))
    else:
        store.confirm(memory.id)
    assert store.get(memory.id).check.status == "ok"


def test_a_stored_note_is_not_doubted(repo, store):
    repo.commit(QUEUE)
    note = store.add("`OrderQueue` had a lock that stalled the shop")
    repo.commit(EMPTIED)
    assert store.get(note.id).check.status == "gone"


def test_a_line_that_is_struck_out_needs_no_reader(drift):
    assert_doubted(drift("~~Read `src/queue.py`~~", QUEUE, DELETED), "strikes", "unchecked")


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("archive/AGENTS.md", "unchecked", "archived"),
        ("templates/shop/AGENTS.md", "changed", "another project"),
        ("docs/adr/0001-queues.md", "changed", "decision record"),
    ],
)
def test_some_files_do_not_speak_of_this_project_today(drift_in, path, status, reason):
    assert_doubted(drift_in(path, "Jobs are in `src/queue.py`", QUEUE, DELETED), reason, status)


def test_a_skill_from_elsewhere_is_not_held_to_this_code(drift_in):
    lock = {"skills-lock.json": json.dumps({"version": 1, "skills": {"queues": {}}})}
    path, notes = ".claude/skills/queues/SKILL.md", SKILL + "Use `OrderQueue`"
    assert_doubted(drift_in(path, notes, QUEUE | lock, EMPTIED), "installed", "unchecked")


@pytest.mark.parametrize(("more", "status"), [("", "changed"), ("See `src/app.py`.", "gone")])
def test_a_skill_is_about_this_project_if_it_names_its_files(drift_in, more, status):
    notes = f"{SKILL}Use `OrderQueue`.\n\n{more}"
    assert statuses(drift_in(".claude/skills/queues/SKILL.md", notes, QUEUE, EMPTIED)) == [status]


def test_whoever_reworded_a_line_after_the_loss_may_have_known_of_it(drift):
    reworded = {"CLAUDE.md": "Jobs go through `OrderQueue` in the vendor's runner\n"}
    assert_doubted(drift("Jobs go through `OrderQueue`", QUEUE, EMPTIED, reworded), "reworded")


def test_to_rewrap_a_line_is_not_to_reword_it(drift):
    notes = "Jobs go through `OrderQueue` as `{ ... }` in turn"
    rewrapped = {"CLAUDE.md": notes.replace(" in ", "\nin ") + "\n"}
    assert statuses(drift(notes, QUEUE, EMPTIED, rewrapped)) == ["gone"]


@pytest.mark.parametrize(
    ("notes", "files", "lost", "reason"),
    [
        ("Write the plan to `docs/plan.md`", {}, "docs/plan.md", "made"),
        ("Pins go in `package.json`", {"web/package.json": "{}"}, "package.json", "any project"),
        ("Types are in `types.ts`", {"web/types.ts": "b\n"}, "types.ts", "also fit"),
    ],
)
def test_a_path_may_mean_another_file(drift, notes, files, lost, reason):
    assert_doubted(drift(notes, files | {lost: "{}\n"}, {lost: None}), reason)


@pytest.mark.parametrize(
    ("notes", "path", "before", "reason"),
    [
        ("Set `RUST_LOG` for more", "src/a.py", 'import os\nos.environ["RUST_LOG"]\n', "a tool"),
        ("Pass `BASE_BRANCH` along", "ci/push.sh", "BASE_BRANCH=main\n", "the variable of"),
        ("Helpers are named `parse_row*`", "src/a.py", "def parse_row(): ...\n", "pattern"),
    ],
)
def test_a_symbol_may_be_somebody_elses(drift, notes, path, before, reason):
    assert_doubted(drift(notes, {path: before}, {path: "\n"}), reason)


@pytest.mark.parametrize(
    ("caller", "status"), [("", "changed"), ("from queue import get_user\n", "gone")]
)
def test_in_a_large_project_a_short_name_of_one_file_may_match_by_chance(drift, caller, status):
    files = CROWD | {"src/queue.py": "def get_user(): ...\n", "src/app.py": caller}
    change = EMPTIED | {"src/app.py": "\n"}
    assert statuses(drift("Sign in with `get_user()`", files, change)) == [status]


@pytest.mark.parametrize(
    ("notes", "left", "status"),
    [
        ("Jobs run on Sidekiq", {}, "gone"),
        ("Jobs run on Sidekiq", {"deps.txt": "sidekiq 7\n"}, "gone"),
        ("Jobs run on Sidekiq", {"app/job.rb": "include Sidekiq::Job\n"}, "changed"),
    ],
)
def test_a_package_that_the_code_still_names_may_still_be_used(drift, notes, left, status):
    files = left | {"Gemfile": 'gem "sidekiq"\n'}
    assert statuses(drift(notes, files, {"Gemfile": "\n"})) == [status]


def test_a_package_may_be_the_first_word_of_a_sentence_by_chance(drift):
    notes, path = "1. **Identify which branch is in main**", "requirements.txt"
    assert_doubted(drift(notes, {path: "identify==2.5\n"}, {path: "\n"}), "plain word")


@pytest.mark.parametrize(
    ("notes", "status", "fix"),
    [
        ("Requires Go 1.22", "moved", "1.24"),
        ("Requires Go 1.22 (for ranges over integers)", "moved", None),
        ("We use Go 1.22, because the next breaks cgo", "moved", None),
        ("Loop over a count with a plain range (Go 1.22)", "changed", None),
        ("Faster maps (Go 1.22)", "changed", None),
        ("Backend (Go 1.22)", "moved", "1.24"),
        ("Always run the Go 1.22+ analyzers", "changed", None),
    ],
)
def test_a_version_is_fixed_only_where_nothing_follows_from_it(drift, notes, status, fix):
    files, change = ({"go.mod": f"module shop\n\ngo {number}\n"} for number in ("1.22", "1.24"))
    (finding,) = drift(notes, files, change)
    assert (finding.status, finding.replacement) == (status, fix)


@pytest.mark.parametrize(
    ("notes", "fix"), [("`TIMEOUT` is 300", "600"), ("`TIMEOUT` is 300 (5 minutes)", None)]
)
def test_a_value_is_not_fixed_where_another_number_repeats_it(drift, notes, fix):
    (finding,) = drift(notes, {"a.py": "TIMEOUT = 300\n"}, {"a.py": "TIMEOUT = 600\n"})
    assert (finding.status, finding.replacement) == ("moved", fix)


def test_a_packages_version_is_not_taken_from_one_of_its_scope(drift):
    def manifest(version):
        needs = {"@electron/rebuild": "4.0.0", "electron": version}
        return {"package.json": json.dumps({"devDependencies": needs})}

    (finding,) = drift("Uses Electron 39", manifest("39.0.0"), manifest("40.0.0"))
    assert finding.replacement == "40"


@pytest.mark.parametrize(
    ("notes", "old", "new", "fix"),
    [
        ("See `src/queue.py`", "src/queue.py", "lib/queue.py", "lib/queue.py"),
        ("See `src/queue.py`", "src/queue.py", "archive/queue.py", None),
        ("Run `node bin/seed.js`", "bin/seed.js", "bin/seed.ts", None),
        ("```\nsrc/\n└── queue.py\n```", "src/queue.py", "src/jobs/queue.py", None),
    ],
)
def test_a_move_is_fixed_only_where_the_new_path_makes_the_line_true(drift, notes, old, new, fix):
    (finding,) = drift(notes, {old: CODE, "src/app.py": "1\n"}, {old: None, new: CODE})
    assert (finding.status, finding.now, finding.replacement) == ("moved", new, fix)


def test_a_file_that_was_split_has_no_single_heir(drift):
    split = {"src/queue.py": None, "src/queue_impl.py": CODE}
    later = {"src/queue/push.py": "def push(): ...\n"}
    (finding,) = drift("See `src/queue.py`", {"src/queue.py": CODE}, split, later)
    assert (finding.status, finding.replacement) == ("moved", None)


def test_a_file_that_went_into_a_folder_with_its_project_is_fixed_from_there(repo, store):
    notes = "Jobs are in `src/queue.py`\n"
    repo.commit({"CLAUDE.md": notes, "src/queue.py": CODE})
    repo.commit({"src/queue.py": None, "src/jobs/queue.py": CODE})
    moved = {"shop/CLAUDE.md": notes, "shop/src/jobs/queue.py": CODE}
    repo.commit({"CLAUDE.md": None, "src/jobs/queue.py": None} | moved)
    (memory,) = store.review.verify().memories
    assert [f.replacement for f in memory.check.problems] == ["src/jobs/queue.py"]


def test_a_symbol_is_said_to_leave_in_the_commit_that_removed_it_after_its_file_moved(drift, repo):
    whole = CODE + "class OrderQueue:\n    pass\n"
    changes = {"src/queue.py": None, "lib/queue.py": whole}, {"lib/queue.py": CODE}
    (finding,) = drift("Use `OrderQueue`", {"src/queue.py": whole}, *changes)
    assert (finding.commit, finding.path) == (repo.git("rev-parse", "HEAD"), "lib/queue.py")


@pytest.mark.parametrize(
    ("notes", "status", "fix"),
    [
        ("The order's total is at `src/queue.py:2`", "moved", "src/queue.py:3"),
        ("Source: `src/queue.py:2`", "moved", "src/queue.py:3"),
        ("Refunds never reach the ledger: `src/queue.py:2`", "changed", None),
    ],
)
def test_lines_are_followed_only_if_they_were_the_ones_meant(drift, notes, status, fix):
    (finding,) = drift(notes, {"src/queue.py": CODE}, {"src/queue.py": "import os\n" + CODE})
    assert (finding.status, finding.replacement) == (status, fix)


def test_a_definition_in_a_sample_is_no_call(drift):
    before, after = ({"a.py": f"def send_mail({names}): ...\n"} for names in ("to, re", "to"))
    notes = 'Document each function:\n\n```python\ndef send_mail(to, re):\n    """Sends."""\n```'
    assert_doubted(drift(notes, before, after), "how to write")


def test_each_name_of_a_forbidden_list_is_warned_against(drift):
    notes = "**NEVER** use `open_cart()`, `OrderQueue`, `close_cart()`"
    assert "gone" not in statuses(drift(notes, QUEUE, EMPTIED))


@pytest.mark.parametrize(
    "notes",
    [
        "## Imports\n\n```python\nfrom shop import OrderQueue\n```",
        "```python\n# Good\nqueue = OrderQueue()\n```",
    ],
)
def test_a_sample_of_a_style_needs_none_of_its_names(drift, notes):
    assert_doubted(drift(notes, QUEUE, EMPTIED), "how to write")


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ("```sh\n# Run a single test\npytest tests/test_cart.py\n```", "changed"),
        ("```sh\n# Before a release\npytest tests/test_cart.py\n```", "gone"),
    ],
)
def test_any_test_will_do_to_show_how_one_is_run(drift, notes, status):
    path = "tests/test_cart.py"
    assert statuses(drift(notes, {path: CODE}, {path: None})) == [status]


def test_a_tool_that_still_has_its_settings_may_still_be_used(drift):
    files = {"requirements.txt": "pre-commit==3\n", ".pre-commit-config.yaml": "repos: []\n"}
    findings = drift("Lint with `pre-commit`", files, {"requirements.txt": "\n"})
    assert_doubted(findings, "still a .pre-commit-config.yaml")


def test_a_command_that_became_a_skill_is_still_there(drift):
    change = {".claude/commands/ship.md": None, ".agents/skills/ship/SKILL.md": SKILL + "Push.\n"}
    assert drift("Run `/ship`", {".claude/commands/ship.md": "Ship it.\n"}, change) == []


def test_a_script_is_not_fixed_to_a_folder(drift):
    change = {"bin/seed.ts": None, "bin/seed/users.ts": "a\n", "bin/seed/orders.ts": "b\n"}
    (finding,) = drift("Run `tsx bin/seed.ts`", {"bin/seed.ts": CODE}, change)
    assert (finding.now, finding.replacement) == ("bin/seed", None)


def test_a_folder_is_not_fixed_to_what_was_left_of_it(drift):
    files = {f"jobs/{name}.py": f"{CODE}{name} = 1\n" for name in ("push", "pull", "drain")}
    moved = dict.fromkeys(files) | {f"lib/{path}": text for path, text in files.items()}
    (finding,) = drift("See `./jobs/`", files, moved, dict.fromkeys(list(moved)[-2:]))
    assert (finding.now, finding.replacement) == ("lib/jobs", None)


def test_a_version_is_never_taken_from_a_sibling_of_the_package_that_left(drift):
    needs = {"@rails/cable": "8.0.1", "@rails/request": "0.0.11"}
    before = {"package.json": json.dumps({"dependencies": needs})}
    after = {"package.json": json.dumps({"dependencies": {"@rails/request": "0.0.11"}})}
    assert drift("Built on Rails 8.0", before, after) == []


def test_a_value_that_is_the_same_has_not_moved(repo, store):
    repo.commit({"a.py": "TIMEOUT = 30 * 1000\n"})
    note = store.add("`TIMEOUT` is 30")
    repo.commit({"a.py": "TIMEOUT = 30\n"})
    assert store.get(note.id).check.status == "changed"


def test_a_path_is_not_fixed_to_one_of_two_that_took_its_place(drift):
    moved = {"db/log.py": None, "db/shop/log.py": CODE, "db/admin/log.py": "ADMIN = 1\n"}
    (finding,) = drift("Never edit `db/log.py`", {"db/log.py": CODE}, moved)
    assert (finding.now, finding.replacement) == ("db/shop/log.py", None)


def test_a_symbol_that_went_into_an_example_with_its_file_is_still_there(drift):
    moved = {"src/queue.py": None, "examples/queue.py": QUEUE["src/queue.py"]}
    assert drift("Use `OrderQueue`", QUEUE, moved) == []


def react(version):
    return json.dumps({"dependencies": {"react": version}})


def test_a_packages_file_is_held_to_that_packages_versions(drift_in):
    files = {"web/package.json": react("18.0.0"), "docs/package.json": react("18.0.0")}
    later = {"docs/package.json": react("19.0.0")}
    assert drift_in("web/AGENTS.md", "Built with React 18", files, later) == []


def test_one_of_several_versions_may_still_be_supported(drift):
    before, after = ({"package.json": react(version)} for version in ("18.0.0", "19.0.0"))
    assert_doubted(drift("Requires React 18/19", before, after), "more than one")


def test_a_plugin_may_provide_a_server(drift):
    files = {".mcp.json": json.dumps({"mcpServers": {"nx": {"command": "nx"}}})}
    settings = json.dumps({"enabledPlugins": {"nx@tools": True}})
    change = {".mcp.json": "{}", ".claude/settings.json": settings}
    assert_doubted(drift("Ask the Nx MCP server", files, change), "a plugin")


def test_a_tool_keeps_a_setting_that_the_project_no_longer_gives(drift):
    before, after = ({"Cargo.toml": f"[lints.clippy]\n{key}"} for key in ('dbg_macro = "deny"', ""))
    assert_doubted(drift("Mind `dbg_macro`", before, after), "a tool's setting")


def test_a_skill_that_installs_a_file_does_not_need_it_to_be_there(drift_in):
    steps = "Then use `OrderQueue`.\n\n```sh\ngit show extras:queue.py > src/queue.py\n```"
    notes = f"{SKILL}Read `src/queue.py` and `src/app.py`. {steps}"
    findings = drift_in(".claude/skills/queues/SKILL.md", notes, QUEUE, DELETED)
    assert {(f.subject, f.status) for f in findings} == {
        ("src/queue.py", "changed"),
        ("OrderQueue", "changed"),
    }


@pytest.mark.parametrize(
    ("steps", "code", "reason"),
    [
        ("Use `OrderQueue`\n\n```py\nclass OrderQueue: ...\n```", QUEUE["src/queue.py"], "add it"),
        ("Call `ask_user`", 'ICONS = {"ask_user": "?"}\n', "agent's own tools"),
    ],
)
def test_a_skill_may_name_what_this_code_need_not_have(drift_in, steps, code, reason):
    notes, files = f"{SKILL}See `src/app.py`. {steps}", QUEUE | {"src/queue.py": code}
    assert_doubted(drift_in(".claude/skills/queues/SKILL.md", notes, files, EMPTIED)[:1], reason)


def test_a_list_of_things_to_look_for_allows_for_their_absence(drift):
    notes = "Skip this if these are already there:\n\n- `src/queue.py`"
    assert_doubted(drift(notes, QUEUE, DELETED), "absence")


@pytest.mark.parametrize(
    ("others", "status"), [(("app.py",), "gone"), (("widget.py", "gadget.py"), "changed")]
)
def test_a_tree_of_files_that_never_were_only_shows_a_layout(drift, others, status):
    notes = "```\nsrc/\n" + "".join(f"├── {name}\n" for name in others) + "└── queue.py\n```"
    assert statuses(drift(notes, QUEUE, DELETED)) == [status]


def test_a_path_that_captions_a_sample_may_be_any(drift):
    assert_doubted(drift("```py\n# src/queue.py\nx = 1\n```", QUEUE, DELETED), "how to write")


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ("The suites in `tests/`: `unit`, `system` and `load`", "moved"),
        ("In `tests/`, run `unit`, `system` and `load` first", "changed"),
    ],
)
def test_names_that_a_sentence_acts_on_need_not_be_all_there_are(drift, notes, status):
    files = {f"tests/{name}/a.py": f"{name} = 1\n" for name in ("unit", "system", "load")}
    assert statuses(drift(notes, files, {"tests/smoke/a.py": "1\n"})) == [status]


def test_a_name_is_not_fixed_to_a_part_of_itself(drift):
    body = "(Base):\n    total = 0\n    lines = []\n"
    before, after = ({"a.py": f"class {name}{body}"} for name in ("AdminOrder", "Order"))
    (finding,) = drift("Admin types: `AdminOrder`", before, after)
    assert (finding.now, finding.replacement) == ("Order", None)


def test_a_renamed_field_of_one_line_is_traced_without_a_body(drift):
    before = {"a.rs": "struct Plan {\n    cost_usd: u64,\n}\n"}
    after = {"a.rs": before["a.rs"].replace("usd", "eur")}
    (finding,) = drift("Mind `cost_usd`", before, after)
    assert (finding.now, finding.replacement) == ("cost_eur", None)


def test_a_field_may_live_on_in_another_spelling(drift):
    files = {"a.ts": "export const retryAfterMs = 1\n", "b.py": "print(reply.retry_after_ms)\n"}
    assert_doubted(drift("Send `retryAfterMs`", files, {"a.ts": "\n"}), "`retry_after_ms`")


def test_names_that_illustrate_a_convention_need_not_be_there(drift):
    assert_doubted(drift("## Naming\n\n- Classes: nouns (`OrderQueue`)", QUEUE, EMPTIED), "example")


def test_lines_in_a_model_of_a_report_are_not_followed(drift):
    notes = "## Output format\n\n| Where |\n|---|\n| `src/queue.py:2` |"
    findings = drift(notes, {"src/queue.py": CODE}, {"src/queue.py": "import os\n" + CODE})
    assert_doubted(findings, "specimen")


def test_the_tree_in_a_skill_for_any_project_is_not_this_ones(drift_in):
    notes = f"{SKILL}```\nsrc/\n├── app.py\n└── queue.py\n```"
    findings = drift_in(".claude/skills/queues/SKILL.md", notes, QUEUE, DELETED)
    assert_doubted(findings, "any project")


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ("- ❌ **WRONG**: `python src/queue.py`", "changed"),
        ("- ❌ `queue` → ✅ `src/queue.py`", "gone"),
        ("## Import order\n\n```python\nfrom src.queue import *\n```", "changed"),
        ("## Naming\n\n- Class `Queue` goes in `queue.py`", "changed"),
    ],
)
def test_a_path_may_be_shown_as_the_wrong_way_or_as_a_style(drift, notes, status):
    assert statuses(drift(notes, QUEUE, DELETED)) == [status]


def test_a_file_that_every_folder_has_is_no_one_file(drift):
    logs = {f"examples/part{n}/LOG.md": f"{n}\n" for n in range(5)}
    findings = drift("Update `LOG.md`", logs | {"LOG.md": "All\n"}, {"LOG.md": None})
    assert_doubted(findings, "many folders")


def test_what_is_generated_need_not_be_committed(drift):
    path = "db/generated/types.ts"
    assert_doubted(drift("Mind `db/generated/*`", {path: CODE}, {path: None}), "a build")


def test_a_server_may_be_set_up_in_a_file_of_the_projects_own(drift):
    servers = json.dumps({"mcpServers": {"playwright": {"command": "npx"}}})
    change = {".mcp.json": None, ".agents/config.json": servers}
    assert_doubted(drift("Ask the Playwright MCP", {".mcp.json": servers}, change), "config.json")


@pytest.mark.parametrize(("place", "found"), [("auth/auth", []), ("z/sign", ["unchecked"])])
def test_a_subcommand_is_not_lost_among_the_files_of_a_large_program(drift, place, found):
    def command(name):
        heading = 'package cmd\n\nimport "github.com/spf13/cobra"\n\n'
        return f'{heading}var {name}Cmd = &cobra.Command{{\n\tUse: "{name}",\n}}\n'

    files = {f"cmd/part{n}.go": f"package cmd // {n}\n" for n in range(200)}
    files |= {"go.mod": "module a.io/shop\n", "main.go": "package main\n"}
    files |= {"cmd/auth.go": command("auth"), "cmd/list.go": command("list")}
    change = {"cmd/auth.go": None, f"cmd/{place}.go": command("auth")}
    assert statuses(drift("Run `shop auth`", files, change)) == found


@pytest.mark.parametrize(
    "notes",
    [
        "`src/queue.py` retries a job if it fails",
        "Fallback handling is in `src/queue.py`",
        "The job store is in `src/queue.py`",
        "Shared types are exported from `src/queue.py`",
        "Run `src/queue.py` to check for deprecated jobs",
        "Expired jobs are removed by `src/queue.py`",
        "# Legacy billing\n\n## Layout\n\nJobs are in `src/queue.py`",
        "## Subscription plans\n\nJobs are in `src/queue.py`",
        "## Overview (updated 2025-01)\n\nJobs are in `src/queue.py`",
        "Use `OrderQueue` for all /v1 routes",
        "Iterate over jobs with `OrderQueue`",
        "Never start a job without `OrderQueue`",
        "`OrderQueue` gives the jobs that were due, and is not async",
    ],
)
def test_an_ordinary_word_elsewhere_in_the_text_leaves_the_alarm(drift, notes):
    assert statuses(drift(notes, QUEUE, DELETED)) == ["gone"]


@pytest.mark.parametrize("notes", ["Skip the legacy `src/queue.py`", "`src/queue.py` (deprecated)"])
def test_the_same_word_beside_the_name_raises_a_doubt(drift, notes):
    assert_doubted(drift(notes, QUEUE, DELETED), "about the past")


def test_a_small_edit_after_the_loss_leaves_the_alarm(drift):
    edited = {"CLAUDE.md": "Use `OrderQueue` to run all jobs\n"}
    assert statuses(drift("Use `OrderQueue` to run jobs", QUEUE, EMPTIED, edited)) == ["gone"]


def test_a_sibling_package_does_not_excuse_a_packages_own_file(drift_in):
    files = {f"{package}/src/index.ts": f"{package}()\n" for package in "ab"}
    findings = drift_in("a/AGENTS.md", "Start at `src/index.ts`", files, {"a/src/index.ts": None})
    assert statuses(findings) == ["gone"]


@pytest.mark.parametrize("folder", ["app/templates", "services/backup"])
def test_a_folder_of_the_product_is_no_template_or_archive(drift_in, folder):
    findings = drift_in(f"{folder}/AGENTS.md", "Jobs are in `src/queue.py`", QUEUE, DELETED)
    assert statuses(findings) == ["gone"]


@pytest.mark.parametrize(
    ("written", "old", "new", "fix"),
    [
        ("api/v1/queue.py", "api/v1", "api/v2", "api/v2/queue.py"),
        ("src/utils/", "src/utils", "src/shared/helpers", "src/shared/helpers/"),
    ],
)
def test_a_plain_rename_is_fixed(drift, written, old, new, fix):
    change = {f"{old}/queue.py": None, f"{new}/queue.py": CODE}
    (finding,) = drift(f"See `{written}`", {f"{old}/queue.py": CODE}, change)
    assert finding.replacement == fix


def test_a_shared_confirmation_outlasts_a_doubt_that_comes_later(drift, repo, store):
    drift("Start at `index.ts`", {"a/index.ts": "a()\n"}, {"a/index.ts": None})
    (memory,) = store.review.verify().memories
    store.sources.apply(store.review.plan_sharing([memory.id]))
    repo.commit({"a/b/index.ts": "b()\n"})
    assert store.review.verify().memories == ()


def test_a_sample_under_a_warning_shows_the_wrong_way(drift):
    notes = "### ❌ A queue for each and every job\n\n```python\nOrderQueue().run(job)\n```"
    assert_doubted(drift(notes, QUEUE, EMPTIED), "wrong way")


@pytest.mark.parametrize(("manifest", "status"), [("", "gone"), ("docs/", "changed")])
def test_a_packages_file_is_not_held_to_a_siblings_dependencies(drift_in, manifest, status):
    path = f"{manifest}package.json"
    findings = drift_in("web/AGENTS.md", "We use `react`", {path: react("18")}, {path: "{}"})
    assert statuses(findings) == [status]


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ("| Deprecated | New |\n|---|---|\n| `OrderQueue` | `Jobs` |", "changed"),
        ("| Deprecated | New |\n|---|---|\n| `Jobs` | `OrderQueue` |", "gone"),
        ("- Convert `OrderQueue()` to `Jobs()`", "changed"),
        ("- Convert `Jobs()` to `OrderQueue()`", "gone"),
        ("- `shop.OrderQueue(...)` → `shop.jobs(...)`", "changed"),
        ("Flow: `Cart` → `OrderQueue` → `Ledger`", "gone"),
        ("# Queue migration guide\n\n## Steps\n\nFind each `OrderQueue`", "changed"),
        ("# Database migration\n\n## Steps\n\nPause the `OrderQueue`", "gone"),
    ],
)
def test_what_is_named_to_be_replaced_is_meant_to_go(drift, notes, status):
    assert statuses(drift(notes, QUEUE, EMPTIED)) == [status]


def test_a_slash_before_a_name_is_no_folder(drift):
    files = {"src/event/a.py": CODE}
    assert drift("Capture at the event/`Reply` layer", files, dict.fromkeys(files)) == []


def test_a_skills_common_flag_may_be_any_programs(drift_in):
    parser = "import argparse\np = argparse.ArgumentParser()\n"
    files = QUEUE | {"cli.py": parser + 'p.add_argument("--verbose")\n'}
    path, notes = ".claude/skills/queues/SKILL.md", SKILL + "See `src/app.py`. Pass `--verbose`"
    assert_doubted(drift_in(path, notes, files, {"cli.py": parser}), "any program")


def test_an_import_is_not_fixed_by_half(drift):
    body = "(Base):\n    total = 0\n    lines = []\n"
    files = {"shop/queue.py": f"{CODE}class OrderQueue{body}"}
    change = {"shop/queue.py": None, "shop/jobs.py": f"{CODE}class JobQueue{body}"}
    findings = drift("```python\nfrom shop.queue import OrderQueue\n```", files, change)
    assert [(f.now, f.replacement) for f in findings if f.kind == "symbol"] == [("JobQueue", None)]


@pytest.mark.parametrize("written", ["tools/ship/", "tools/ship/*.sh", "tools/ship/run.sh"])
def test_a_path_holds_through_a_link_that_took_its_folders_place(drift, repo, store, written):
    drift(f"Scripts are in `{written}`", {"tools/ship/run.sh": CODE})
    repo.git("mv", "tools", "scripts")
    (repo.root / "tools").symlink_to("scripts")
    repo.commit()
    assert store.review.verify().memories == ()
    repo.git("rm", "-q", "tools")
    assert [memory.check.status for memory in store.review.verify().memories] == ["moved"]


def test_the_papers_that_a_skill_works_with_are_no_one_file(drift_in):
    notes, spec = SKILL + "See `src/app.py`. Then approve `spec.md`", "docs/jobs/spec.md"
    findings = drift_in(".claude/skills/queues/SKILL.md", notes, QUEUE | {spec: "a"}, {spec: None})
    assert_doubted(findings, "any file of that name")


@pytest.mark.parametrize(
    ("notes", "status"),
    [("`debug_value=True` is easier", "changed"), ("`debug_value` defaults to True", "moved")],
)
def test_what_to_pass_is_not_what_the_default_is(drift, notes, status):
    before, after = ({"a.py": f"def flag(debug_value={v}): ...\n"} for v in (True, False))
    assert statuses(drift(notes, before, after)) == [status]


def test_a_skill_is_about_this_project_if_it_has_its_name(drift_in):
    files = QUEUE | {"package.json": '{"name": "@acme/ledger"}'}
    notes = f"{SKILL}In Ledger, use `OrderQueue`."
    assert statuses(drift_in(".claude/skills/queues/SKILL.md", notes, files, EMPTIED)) == ["gone"]


def test_a_flag_that_is_given_to_another_program_may_be_that_ones(drift):
    parser = "import argparse\np = argparse.ArgumentParser()\n"
    files = {"cli.py": parser + 'p.add_argument("--keep-going")\n'}
    assert_doubted(drift("Run `bazel build --keep-going`", files, {"cli.py": parser}), "`bazel`")


def test_a_value_that_left_its_file_may_not_be_the_one_that_came_elsewhere(drift):
    change = {"a.py": "OTHER = 1\n", "b.py": "TIMEOUT = 5\n"}
    assert_doubted(drift("`TIMEOUT` is 30", {"a.py": "TIMEOUT = 30\n"}, change), "another of")


def test_a_package_that_the_command_fetches_need_not_be_declared(drift):
    before = {"package.json": json.dumps({"devDependencies": {"jscpd": "3"}})}
    assert_doubted(drift("Run `npx jscpd`", before, {"package.json": "{}"}), "fetches")
