"""What a handoff holds of a session, and which session then takes it."""

import json
import os
import time

import pytest

from aimem.store.agents.vendor import TAKE_OVER
from tests.transcripts import (
    CUT_OFF,
    RATE_LIMIT,
    READ_AGENTS,
    agent,
    claude_call,
    planned,
    ran,
    raw,
    user,
    write_codex,
    write_session,
    wrote,
)

GOAL = "Move the logins over to argon2id"
CORRECTIONS = ["No, keep the old hashes readable", "use uv"]
LAST = "The column is there; the backfill is next."
WORK = [
    user(GOAL),
    agent("I will start with the schema."),
    user(CORRECTIONS[0]),
    planned(Add_the_column="completed", Backfill="in_progress", Drop_bcrypt="pending"),
    wrote("auth.py"),
    ran("make lint", 2, "lint is broken"),
    ran("make db", 2, "cannot reach postgres://u:hunter2@db"),
    ran("grep -r x .", 1),
    ran("make lint"),
    user(CORRECTIONS[1]),
    agent(LAST),
    user("go on"),
    CUT_OFF,
]
PLAN = ["[x] Add the column", "[~] Backfill", "[ ] Drop bcrypt"]


def sections(store, **options):
    found = {}
    for line in store.handoffs.draft(**options).lines:
        found.setdefault(line.section, []).append(line.text)
    return found


def preview(store):
    return store.handoffs.preview(store.handoffs.draft()).text


def ago(seconds):
    return int(time.time()) - seconds


@pytest.fixture
def hook(aimem, repo):
    def fire(event, session, agent="claude", **fields):
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(repo.root), **fields}
        result = aimem("hook", agent, stdin=json.dumps(payload))
        assert not result.err
        return result.out

    return fire


@pytest.fixture
def sent(store):
    return store.handoffs.send(store.handoffs.draft(note="Migrate the old hashes"))


@pytest.mark.parametrize("name", READ_AGENTS)
def test_a_session_cut_off_by_a_rate_limit_is_handed_on_whole(name, store, repo):
    repo.write({"auth.py": "a\nb\n", "README.md": "# Store\nMore\nAnd more\n"})
    write_session(name, repo.root, WORK, at=ago(-5))

    assert sections(store) == {
        "Goal": [GOAL],
        "Instructions": CORRECTIONS,
        "Plan": PLAN,
        "Branch": ["On main"],
        "Changed files": ["auth.py", "README.md"],
        "Open failures": ["$ make db\ncannot reach postgres://u:[redacted]@db"],
        "Next steps": [LAST],
    }
    assert "- auth.py (new, +2 -0)\n- README.md (uncommitted, +3 -1)" in preview(store)


def test_hooks_only_ever_add(store, repo, hook):
    write_session("claude", repo.root, WORK, "c1")
    without = sections(store)
    for prompt in (GOAL, CORRECTIONS[0], "Only a hook heard this", CORRECTIONS[1], "go on"):
        hook("UserPromptSubmit", "c1", prompt=prompt)
    hook("Stop", "c1", last_assistant_message="I will start with the schema.")
    error = "Exit code 2\ncannot reach postgres://u:hunter2@db"
    hook(
        "PostToolUseFailure", "c1", tool_name="Bash", tool_input={"command": "make db"}, error=error
    )

    merged = [CORRECTIONS[0], "Only a hook heard this", CORRECTIONS[1]]
    assert sections(store) == without | {"Instructions": merged}
    assert preview(store).count(CORRECTIONS[1]) == 1


def test_captures_alone_keep_every_instruction_and_never_the_notice(store, hook):
    for prompt in ("<system-reminder>Host text.</system-reminder> Fix the banner", *CORRECTIONS):
        hook("UserPromptSubmit", "c1", prompt=prompt)
    for message in (LAST, RATE_LIMIT):
        hook("Stop", "c1", last_assistant_message=message)

    found = sections(store)

    assert (found["Goal"], found["Instructions"]) == (["Fix the banner"], CORRECTIONS)
    assert found["Next steps"] == [LAST]


def test_host_text_is_no_part_of_the_goal(store, repo):
    prompt = "<system-reminder>Host text.</system-reminder> Fix the banner"
    write_session("claude", repo.root, [user(prompt)])
    assert sections(store)["Goal"] == ["Fix the banner"]


def test_short_rules_are_kept_and_prodding_is_not(store, repo):
    rules = ["no tabs", "stop", "continue, but skip the tests", "ビルドを直す", "/review auth"]
    prods = ["Go on.", "ok, keep going please", "thanks!", "yes", "继续", "/compact", TAKE_OVER]
    write_session("claude", repo.root, map(user, ["hello", "Fix CI", *prods, *rules]))
    found = sections(store)
    assert (found["Goal"], found["Instructions"]) == (["Fix CI"], rules)


def test_a_bare_answer_comes_with_its_question(store, repo):
    script = [user(GOAL), agent("It is added. Shall I drop the old table?"), user("yes")]
    write_session("claude", repo.root, [*script, agent("More?"), user("go on")])
    assert "- > yes (in answer to: Shall I drop the old table?)\n###" in preview(store)


@pytest.mark.parametrize(
    ("message", "answer", "question"),
    [
        ("Done. Drop the old table? It has 4M rows.", "yes", "Drop the old table?"),
        ("**Keep the flag?**", "ok", "Keep the flag?"),
        ("Which?\n\n1. Rehash at login\n2. Force a reset", "2", "Which? 2. Force a reset"),
        ("Pick one:\nA) Rehash\nB) Reset", "option b", "B) Reset"),
        ("已完成。要删除旧表吗\uff1f", "好", "要删除旧表吗\uff1f"),
        ("It calls /login?next=home now.", "use uv", None),
    ],
)
def test_an_answer_is_understood_however_it_was_asked_for(store, repo, message, answer, question):
    write_session("claude", repo.root, [user(GOAL), agent(message), user(answer)])
    remark = f" (in answer to: {question})" if question else ""
    assert f"- > {answer}{remark}\n###" in preview(store)


def test_a_session_of_questions_alone_does_not_displace_the_work(store, repo):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    write_session("codex", repo.root, [user("What is argon2?"), agent("A hash."), user("Slow?")])
    assert sections(store)["Goal"] == [GOAL]


def test_work_is_taken_over_in_many_words_with_no_handoff_sent(store, repo):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    for first in (
        "Claude hit its rate limit, please finish what it was doing",
        "claude ran out of tokens. continue",
        "finish what claude started",
        "read the handoff and continue",
        "Continue where Claude left off, but skip the docs",
        "Mach weiter, wo Claude aufgehört hat",
        "sigue donde lo dejó Claude",
        "reprends là où Claude s'est arrêté",
        "Продолжи с того места, где остановился Claude",  # noqa: RUF001
        "继续刚才的工作",
        "続きをお願いします",
    ):
        write_session("codex", repo.root, [user(first), wrote("b.py")])
        found = sections(store)
        assert (found["Goal"], found["Plan"], found["Next steps"][0]) == ([GOAL], PLAN, LAST), first
        assert found["Instructions"] == [*CORRECTIONS, first]
        assert found["Open failures"][0].startswith("$ make db")


def test_claudes_tasks_are_replayed_and_a_plan_in_prose_stands_in_for_none(store, repo):
    script = [user(GOAL), *claude_call("ExitPlanMode", {"plan": "First the column."})]
    write_session("claude", repo.root, script)
    assert sections(store)["Plan"] == ["First the column."]
    for number, subject in enumerate(("Add", "Fill", "Drop"), start=4):
        script += claude_call("TaskCreate", {"subject": subject}, f"Task #{number} created")
    script += claude_call("TaskUpdate", {"taskId": "4", "status": "completed"})
    script += claude_call("TaskUpdate", {"taskId": "6", "status": "deleted"})
    write_session("claude", repo.root, script)
    assert sections(store)["Plan"] == ["[x] Add", "[ ] Fill"]


def test_a_plan_that_codex_makes_from_a_script_is_read(store, repo):
    code = 'await tools.update_plan({plan:[{step:"Say \\"hi\\"",status:"completed"}]})'
    call = raw(type="response_item", payload={"name": "exec", "input": code})
    write_codex(repo.root, [user(GOAL), call])
    assert sections(store)["Plan"] == ['[x] Say "hi"']


def test_the_branch_has_the_commits_since_the_session_began(store, repo, monkeypatch):
    repo.git("switch", "-qc", "auth")
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{ago(-200)} +0000")
    commit = repo.commit({"auth.py": "x"}, "Add the column")
    write_session("claude", repo.root, WORK, at=ago(-100), branch="auth")
    assert sections(store)["Branch"] == ["On auth", f"{commit[:7]} Add the column"]


def test_it_comes_from_the_newest_session_that_did_real_work_and_no_other(store, repo, hook, clock):
    hook("UserPromptSubmit", "old", prompt="Tidy the stylesheet")
    error = "Exit code 2\nsass is missing"
    hook("PostToolUseFailure", "old", tool_name="Bash", tool_input={"command": "sass"}, error=error)
    write_session("claude", repo.root, WORK, "worked", ago(-10))
    question = [user("What is in this folder?"), ran("ls"), agent("A shop.")]
    write_session("codex", repo.root, question, "asked", ago(-20))
    write_session("gemini", repo.root, [user("Export invoices"), CUT_OFF], "refused", ago(-30))
    write_session("claude", repo.root, [user("hi"), agent("Hello")], "opened", ago(-40))
    clock.advance("1h")  # Hooks go by the real one, which has run on.

    text = preview(store)

    assert GOAL in text and "sass" not in text and "folder" not in text
    assert sections(store, session="ask")["Goal"] == ["What is in this folder?"]
    assert sections(store, session="old")["Goal"] == ["Tidy the stylesheet"]


def test_work_that_is_days_old_does_not_displace_a_new_request(store, repo):
    write_session("claude", repo.root, WORK, "worked", ago(3 * 86_400))
    write_session("codex", repo.root, [user("Export invoices"), CUT_OFF])
    assert sections(store)["Goal"] == ["Export invoices"]


def test_another_worktrees_session_is_handed_on_only_by_name(aimem, store, repo, tmp_path):
    tree = repo.worktree(tmp_path / "tree", "auth")
    tree.write({"auth.py": "x\n"})
    write_session("claude", tree.root, WORK, branch="auth")

    assert "Goal" not in sections(store)
    text = aimem("handoff", "--from", "s1").out
    assert GOAL in text and f"On auth, in {tree.root}" in text and "auth.py (new, +1 -0)" in text


@pytest.mark.parametrize(
    "first", ["continue where claude left off", TAKE_OVER, "Carry on, with care"]
)
def test_the_goal_and_the_instructions_carry_through_a_chain(store, repo, clock, first):
    write_session("claude", repo.root, WORK, "c1", clock.time - 10)
    for number, name in enumerate(("codex", "gemini"), start=1):
        store.handoffs.send(store.handoffs.draft(name))
        clock.advance("1m")
        script = [user(first), user(f"Rule {number}"), wrote("b.py"), ran("make db")]
        write_session(name, repo.root, script, name, clock.time)

    found = sections(store)

    assert (found["Goal"], found["Plan"]) == ([GOAL], PLAN)
    rules = [text for text in found["Instructions"] if text != "Carry on, with care"]
    assert rules == [*CORRECTIONS, "Rule 1", "Rule 2"]
    assert "Open failures" not in found


def test_the_session_that_took_a_handoff_keeps_its_goal_in_any_words(store, repo, hook):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    store.handoffs.send(store.handoffs.draft("codex"))
    hook("SessionStart", "x1", "codex")
    hook("UserPromptSubmit", "x1", "codex", prompt="Finish what was begun")
    hook("Stop", "x1", "codex", last_assistant_message="Backfilled.")

    found = sections(store)

    assert (found["Goal"], found["Next steps"]) == ([GOAL], ["Backfilled."])
    assert found["Instructions"] == [*CORRECTIONS, "Finish what was begun"]


def test_with_no_handoff_a_session_that_only_goes_on_has_the_goal_before_it(store, repo):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    write_session("codex", repo.root, [user("continue where claude left off"), wrote("b.py")])
    assert sections(store)["Goal"] == [GOAL]


def test_a_new_goal_is_not_mixed_with_a_handoff_that_it_never_took(store, repo):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    store.handoffs.send(store.handoffs.draft())
    write_session("codex", repo.root, [user("Export invoices"), wrote("b.py")], at=ago(-5))
    found = sections(store)
    assert found["Goal"] == ["Export invoices"] and "Instructions" not in found


@pytest.mark.parametrize(("count", "words", "kept"), [(30, 22, 30), (20, 300, 20), (200, 12, 60)])
def test_when_space_runs_out_the_users_words_go_last(store, repo, count, words, kept):
    rules = [f"Rule {n}: {'because ' * words}end of {n}." for n in range(count)]
    for number in range(20):
        store.add(f"Decision {number}: " + "for a reason " * 30, tier="decision")
    write_session("claude", repo.root, [*WORK, *map(user, rules)])

    brief = store.handoffs.preview(store.handoffs.draft())

    assert brief.tokens <= brief.budget and GOAL in brief.text
    places = [brief.text.index(f"end of {n}.") for n in range(count - kept + 10, count)]
    assert places == sorted(places) and brief.text.count("> Rule ") >= kept - 10
    assert ("before these did not fit" in brief.text) == (count > kept)
    assert (CORRECTIONS[0] in brief.text) == (count == kept)
    assert "Decision 0" not in brief.text


def test_a_pasted_log_loses_its_middle_rather_than_crowd_out_the_plan(store, repo):
    log = "".join(f"frame {n} of the trace\n" for n in range(2000))
    write_session("claude", repo.root, [*WORK, user(f"It fails so:\n{log}Do not retry it.")])
    store.handoffs.send(store.handoffs.draft())
    text = store.briefs.compose().text
    for said in (*CORRECTIONS, "It fails so:", "Do not retry it.", *PLAN, LAST, "$ make db"):
        assert said in text


def test_a_long_goal_is_whole_while_there_is_room_and_is_no_mere_data(store, repo):
    goal = " ".join(f"Point {n} of the design must hold." for n in range(120))
    write_session("claude", repo.root, [user(goal), *WORK[1:]])
    assert f"### Goal\n- > {goal}\n" in preview(store)


def test_it_says_when_the_last_instruction_had_no_answer(store, repo):
    write_session("claude", repo.root, [*WORK, user("Stop the backfill"), CUT_OFF])
    last, warning = sections(store)["Next steps"]
    assert last == LAST and "ended before the agent answered" in warning
    assert sections(store.acting_as("claude", "s1"))["Next steps"] == [LAST]


def test_a_deleted_file_is_named_so_and_one_that_was_only_touched_is_not(store, repo):
    repo.commit({"old.py": "a\nb\n", "same.py": "x\n"})
    (repo.root / "old.py").unlink()
    os.utime(repo.root / "same.py", (1, 1))
    write_session("claude", repo.root, [user(GOAL)], at=ago(-5))
    assert "### Changed files\n- old.py (deleted, +0 -2)\n###" in preview(store)


@pytest.mark.parametrize(
    ("first", "is_new"),
    [
        ("Resume uploads after a timeout", True),
        ("Continue button is broken on checkout", True),
        ("Make the player resume where you left off", True),
        ("Claude returns a rate limit error; add retries", True),
        ("Continue. Use tabs", False),
        ("Please continue the migration", False),
        ("continue implementing it", False),
    ],
)
def test_only_a_request_to_go_on_inherits_a_goal(store, repo, first, is_new):
    write_session("claude", repo.root, WORK, "c1", ago(60))
    store.handoffs.send(store.handoffs.draft())
    write_session("codex", repo.root, [user(first), wrote("b.py")], at=ago(-5))
    assert sections(store)["Goal"] == [first if is_new else GOAL]


def test_a_session_with_no_prompt_leaves_the_handoff_waiting(store, hook, sent):
    for session in ("closed", "never"):
        assert "Migrate" in hook("SessionStart", session, source="startup")
    hook("SessionEnd", "closed")
    assert store.handoffs.waiting() != []

    assert "Migrate" in hook("SessionStart", "c1", source="startup")
    assert "Migrate" not in hook("UserPromptSubmit", "c1", prompt="go on")

    assert [each.taken_by for each in store.handoffs.recent()] == ["claude c1"]
    assert "Migrate" not in hook("SessionStart", "c2", source="startup")
    assert "gone to another session" in hook("UserPromptSubmit", "never", prompt="go on")


def test_a_handoff_sent_after_the_start_comes_with_the_first_prompt_alone(store, hook):
    for session in ("busy", "idle"):
        hook("SessionStart", session, source="startup")
    hook("UserPromptSubmit", "busy", prompt="Export invoices")
    store.handoffs.send(store.handoffs.draft(note="Migrate"))

    assert "Migrate" not in hook("UserPromptSubmit", "busy", prompt="go on")
    assert "Migrate" in hook("UserPromptSubmit", "idle", prompt="go on")
    assert store.handoffs.waiting() == []


def test_a_headless_claude_sees_it_and_leaves_it(store, hook, sent, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")
    assert "Migrate" in hook("SessionStart", "c1", source="startup")
    assert hook("UserPromptSubmit", "c1", prompt="Count the files") == ""
    assert "Migrate" in store.acting_as("claude", "unhooked").briefs.compose().text
    assert store.handoffs.waiting() != []


@pytest.mark.parametrize(("source", "waits"), [("exec", True), ("cli", False)])
@pytest.mark.parametrize("hooked", [True, False])
def test_so_does_codex_exec(store, repo, hook, sent, source, waits, hooked):
    path = write_codex(repo.root, [], "x1", source=source)
    if hooked:
        assert "Migrate" in hook("SessionStart", "x1", "codex", transcript_path=str(path))
        hook("UserPromptSubmit", "x1", "codex", prompt="Count the files")
    else:
        assert "Migrate" in store.acting_as("codex", "x1").briefs.compose().text
    assert bool(store.handoffs.waiting()) == waits
