"""Moving statements and notes into files, and the gaps between what agents know."""

import pytest

from aimem.store import InvalidInput, Refused
from aimem.store.agents.vendor import SessionEvent

CLAUDE = "# Shop\n\n## Testing\n\n- Mock the clock\n- Seed each test\n\n## Never\n\n- commit keys\n"
AGENTS = "# Shop\n\n## Testing\n\n* Run the linter\n\n## Releases\n\n1. Tag the commit\n"


@pytest.fixture
def files(repo):
    repo.commit({"CLAUDE.md": CLAUDE, "AGENTS.md": AGENTS})
    return lambda: (repo.read("CLAUDE.md"), repo.read("AGENTS.md"))


def test_a_statement_keeps_its_id_pin_and_history_and_takes_the_files_style(store, notes, files):
    [was] = store.pin(notes()["Mock the clock"].id)
    [now] = store.move(was.id, to="AGENTS.md")
    assert files() == (
        CLAUDE.replace("- Mock the clock\n", ""),
        AGENTS.replace("linter\n", "linter\n* Mock the clock\n"),
    )
    assert (now.id, now.pinned, now.source.path) == (was.id, True, "AGENTS.md")
    assert [entry.op for entry in store.history.log(was.id)] == ["move", "pin"]
    store.history.undo()
    assert files() == (CLAUDE, AGENTS)
    assert store.get(was.id).source == was.source


def test_a_heading_goes_along_where_the_file_lacks_it(store, notes, files):
    [was] = (memory for memory in notes().values() if memory.words == "commit keys")
    [now] = store.move(was.id, to="AGENTS.md")
    assert (now.text, now.context[-1]) == (was.text, "Never")
    assert "Never" not in files()[0]


def test_under_another_heading_a_prohibition_stays_one(store, notes, files):
    [was] = (memory for memory in notes().values() if memory.words == "commit keys")
    [now] = store.move(was.id, to="AGENTS.md#Releases")
    assert now.text == was.text
    assert files()[1].endswith("2. Never: commit keys\n")


def test_a_heading_that_would_turn_a_rule_around_is_refused(store, files):
    note = store.add("squash merges")
    with pytest.raises(Refused, match="Choose another heading"):
        store.move(note.id, to="CLAUDE.md#Never")
    assert files() == (CLAUDE, AGENTS)


def test_a_promoted_note_is_the_files_from_then_on_and_undo_returns_it(repo, store, files):
    note = store.add("Restart the queue after a migration", pinned=True)
    [now] = store.move(note.id, to="AGENTS.md#Releases")
    assert (now.id, now.pinned, str(now.source)) == (note.id, True, "AGENTS.md:10")
    assert [memory.id for memory in store.search("queue")] == [note.id]
    store.history.undo()
    assert files() == (CLAUDE, AGENTS)
    assert (store.get(note.id).text, store.get(note.id).source) == (note.text, None)
    store.move(note.id, to="AGENTS.md#Releases")
    repo.write({"AGENTS.md": AGENTS})
    assert store.search("queue") == []


@pytest.mark.parametrize("origin", ["store", "CLAUDE.local.md", "home"])
def test_personal_text_is_named_before_it_goes_into_the_teams_file(
    repo, store, user, files, origin
):
    if origin == "store":
        store.add("Use my zebra alias")
    elif origin == "home":
        user.write({".claude/CLAUDE.md": "- Use my zebra alias\n"})
    else:
        repo.write({origin: "- Use my zebra alias\n"})
    [note] = store.search("zebra")
    assert "personal" in store.moves.plan(note.id, "AGENTS.md").warnings[0]
    [now] = store.move(note.id, to="AGENTS.md")
    assert (now.id, now.source.path, now.is_global) == (note.id, "AGENTS.md", False)


def test_no_such_warning_between_the_teams_files_or_into_a_personal_one(store, notes, files):
    plans = [
        store.moves.plan(notes()["Mock the clock"].id, "AGENTS.md"),
        store.moves.plan(store.add("Use my alias").id, "CLAUDE.local.md"),
    ]
    assert not any("personal" in warning for plan in plans for warning in plan.warnings)
    assert "no longer be loaded by claude" in " ".join(plans[0].warnings)


def test_rules_are_shed_into_a_new_scoped_file(repo, store, notes, files):
    ids = [notes()[text].id for text in ("Mock the clock", "Seed each test")]
    moved = store.move(*ids, to=".claude/rules/testing.md")
    assert [memory.id for memory in moved] == ids
    shed = "## Testing\n\n- Mock the clock\n- Seed each test\n"
    assert repo.read(".claude/rules/testing.md") == shed
    assert files()[0] == CLAUDE.replace(shed + "\n", "")
    store.history.undo()
    assert not (repo.root / ".claude/rules/testing.md").exists()


def test_links_and_local_paths_still_lead_where_they_did(repo, store, files):
    rule = "- Read [the plan](docs/plan.md) before you touch `db/pool.py`\n"
    repo.commit({"api/AGENTS.md": rule, "api/docs/plan.md": "Plan\n", "api/db/pool.py": "N = 1\n"})
    [now] = store.move(store.search("plan")[0].id, to="AGENTS.md#Testing")
    assert now.words == "Read [the plan](api/docs/plan.md) before you touch `api/db/pool.py`"


def test_a_file_keeps_its_line_ends_and_its_byte_order_mark(repo, store):
    repo.commit({"AGENTS.md": "\ufeff# Café\r\n\r\n- One rule"})
    store.move(store.add("Another rule").id, to="AGENTS.md")
    assert repo.read("AGENTS.md") == "\ufeff# Café\r\n\r\n- One rule\r\n- Another rule"


@pytest.mark.parametrize("to", ["main.py", "README.md", "../AGENTS.md", ".git/AGENTS.md", ""])
def test_a_file_that_no_agent_reads_is_refused(store, to):
    with pytest.raises(InvalidInput, match="No agent reads"):
        store.move(store.add("A note").id, to=to)


def test_what_the_file_says_already_is_not_added_again(store, files):
    with pytest.raises(Refused, match=r"AGENTS\.md:5 says this already"):
        store.move(store.add("Run the linter").id, to="AGENTS.md")


def test_a_capture_that_is_promoted_outlives_its_session(store, clock, files):
    agent = store.acting_as("claude", "s1")
    agent.sessions.capture(SessionEvent("message", session="s1", text="Seeds must be prime"))
    agent.sessions.flush()
    [capture] = store.search("prime", everything=True)
    store.move(capture.id, to="AGENTS.md#Testing")
    clock.advance("90d")
    store.upkeep.run()
    [now] = store.search("prime")
    assert (now.id, now.kind, now.tier) == (capture.id, "note", "fact")


def test_an_agent_cannot_move(store, files):
    with pytest.raises(Refused):
        store.acting_as("codex").move(store.add("A note").id, to="AGENTS.md")
    assert files() == (CLAUDE, AGENTS)


def test_an_import_line_closes_the_gap_between_two_agents(store, files):
    assert [m.words for m in store.moves.lacking("claude", "codex")] == [
        "Run the linter",
        "Tag the commit",
    ]
    store.sources.apply(store.moves.plan_import("AGENTS.md", "claude"))
    assert files()[0] == CLAUDE.replace("# Shop\n", "# Shop\n\n@AGENTS.md\n")
    assert store.moves.lacking("claude", "codex") == []
    with pytest.raises(Refused, match="Move the rule instead"):
        store.moves.plan_import("CLAUDE.md", "codex")


def test_the_command_shows_the_diff_and_writes_only_when_told(aimem, store, files):
    id = store.add("Restart the queue").id
    shown = aimem("move", id, "--to", "AGENTS.md#Testing")
    assert "+* Restart the queue" in shown.out + shown.err
    assert "personal" in shown.err
    assert files() == (CLAUDE, AGENTS)
    assert aimem("move", id, "--to", "AGENTS.md#Testing", "--yes").code == 0
    assert "* Restart the queue\n" in files()[1]
