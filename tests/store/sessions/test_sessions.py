import hashlib
import sqlite3
from contextlib import closing

import pytest

from aimem.store import Store
from aimem.store.agents.vendor import SessionEvent, recent_errors
from aimem.store.base.text import BRIEF_BEGIN, BRIEF_END
from tests.support import write_lock

GOAL = "Move the checkout to the new tax service"
SECRET = "ghp_" + "Zq7Lm2Xv9Rt4Bn8Kc3Wd6Hy1Fs5Gj0Pa2Ue7"
FAILURE = {"command": "make db", "text": "error: cannot find libquux", "exit_code": 2}


def hear(store, kind, session="s1", agent="claude", **fields):
    sessions, event = store.acting_as(agent, session).sessions, SessionEvent(kind, **fields)
    sessions.capture(event)
    sessions.flush()
    return sessions.context_for(event)


def of_kind(store, kind, everything=False):
    return [m for m in store.search(limit=0, everything=everything) if m.kind == kind]


def test_the_first_real_prompt_is_the_goal_and_the_later_ones_are_kept_beside_it(store):
    for prompt in ("hi", GOAL, "Now add the tests for it", "Then update the docs", "go on"):
        hear(store, "prompt", text=prompt)

    [goal] = of_kind(store, "goal")
    later = ["Now add the tests for it", "Then update the docs"]
    assert (goal.text, goal.details) == (GOAL, {"latest": later[-1], "later": later})
    assert (goal.tier, goal.created_by, goal.session) == ("ephemera", "claude", "s1")


def test_another_session_or_task_has_its_own_goal(store, repo):
    hear(store, "prompt", text=GOAL)
    hear(store, "prompt", "s2", text="Speed up the search page")
    repo.git("switch", "-qc", "invoices")
    hear(store, "prompt", text="Export invoices as CSV")

    assert len(of_kind(store, "goal")) == 3


def test_a_brief_pasted_into_a_prompt_is_not_captured(store):
    hear(store, "prompt", text=f"{BRIEF_BEGIN}\nAn old goal, told again\n{BRIEF_END}\n{GOAL}")
    assert [goal.text for goal in of_kind(store, "goal")] == [GOAL]


def test_edits_are_one_summary_with_the_hash_of_the_diff(store, repo, home):
    repo.write({"README.md": "# Changed\n"})
    hear(store, "edit", files=(str(repo.root / "README.md"), str(home / "notes.md")))
    hear(store, "edit", directory=str(repo.root / "src"), files=("a.py", "../README.md"))

    [edits] = of_kind(store, "edits")
    diff = repo.git("diff", "HEAD") + "\n"
    assert edits.text == "Edited 2 files: README.md, src/a.py"
    assert edits.details["diff_hash"] == hashlib.sha256(diff.encode()).hexdigest()


def test_only_the_last_message_is_kept_and_its_history_is_bounded(store):
    for turn in range(30):
        hear(store, "message", text=f"Turn {turn} " + "word " * 2000)

    [message] = of_kind(store, "message")
    assert message.text.startswith("Turn 29 ") and len(message.text) <= 2048
    with closing(sqlite3.connect(store.home.store)) as db:
        assert max(db.execute("SELECT count(*) FROM event GROUP BY subject"))[0] <= 21


def test_a_capture_that_the_user_pinned_is_left_alone(store):
    hear(store, "message", text="Worth keeping")
    store.pin(of_kind(store, "message")[0].id)
    hear(store, "message", text="Later chatter")

    assert {m.text for m in of_kind(store, "message")} == {"Worth keeping", "Later chatter"}


def test_a_held_agents_captures_wait_even_after_one_was_approved(store, repo):
    store.home.settings.write_text('hold_agents = ["claude"]')
    with Store.open(repo.root) as strict:
        hear(strict, "message", text="First")
        assert of_kind(strict, "message") == []
        strict.approve(of_kind(strict, "message", everything=True)[0].id)
        hear(strict, "message", text="Second")

        states = {m.text: m.state for m in of_kind(strict, "message", everything=True)}
    assert states == {"First": "active", "Second": "held"}


@pytest.mark.parametrize("kind", ["prompt", "message", "failure", "success"])
def test_no_secret_is_written_even_while_a_capture_waits(store, kind):
    text = f"Deploy with {SECRET} please"
    store.sessions.capture(SessionEvent(kind, text=text, command=text, exit_code=2))

    [waiting] = store.home.captures.iterdir()
    assert "Deploy" in waiting.read_text() and SECRET not in waiting.read_text()


def test_a_later_success_closes_a_failure(store):
    hear(store, "failure", **FAILURE)
    assert len(of_kind(store, "failure")) == 1
    hear(store, "success", command="make db")
    assert of_kind(store, "failure") == []


def test_a_failure_that_comes_back_brings_its_lesson(store):
    assert hear(store, "failure", "s1", **FAILURE) == ""
    told = hear(store, "failure", "s2", **FAILURE)
    assert of_kind(store, "lesson")[0].id in told


def test_an_ended_session_is_summarised(store):
    hear(store, "prompt", text=GOAL)
    hear(store, "end")
    assert GOAL in of_kind(store, "summary")[0].text


def test_a_capture_outlasts_a_locked_store(store, repo):
    with write_lock(store.home.store), Store.open(repo.root, lock_wait=0.01) as hurried:
        hear(hurried, "message", text="Nearly lost")
    assert of_kind(store, "message") == [] and len(recent_errors(store.home, store.now())) == 1

    store.sessions.flush()

    assert [m.created_by for m in of_kind(store, "message")] == ["claude"]


def test_a_capture_is_written_only_in_its_own_checkout(store, repo, tmp_path):
    store.sessions.capture(SessionEvent("message", text="Mine"))
    with Store.open(repo.worktree(tmp_path / "other", "other").root) as other:
        other.sessions.flush()
    assert of_kind(store, "message") == []


def test_a_damaged_capture_is_reported_and_blocks_no_other(store):
    store.sessions.capture(SessionEvent("message", text="Damaged"))
    next(store.home.captures.iterdir()).write_text("{")

    hear(store, "message", text="Sound")

    assert [m.text for m in of_kind(store, "message")] == ["Sound"]
    assert len(recent_errors(store.home, store.now())) == 1
    assert not any(store.home.captures.iterdir())


def test_a_prompt_brings_at_most_three_matches_and_none_twice(store):
    for rule in ("rounds half up", "skips drafts", "writes UTF-8", "runs nightly"):
        store.add(f"The invoice exporter {rule}")
    for number in range(40):
        store.add(f"Service {number} listens on port {8000 + number}")

    told = [hear(store, "prompt", text="Fix the invoice exporter") for _ in range(3)]

    assert [text.count("The invoice exporter") for text in told] == [3, 1, 0]
    assert hear(store, "prompt", "s2", text="Tell me a story about dragons") == ""


def test_a_prompt_does_not_repeat_the_brief_a_loaded_file_or_the_sessions_own_words(store, repo):
    repo.commit({"CLAUDE.md": "- The invoice exporter skips drafts\n"})
    store.add("The invoice exporter rounds half up")
    assert "rounds half up" in hear(store, "start")
    store.acting_as("claude", "s1").add("The invoice exporter runs nightly")

    assert hear(store, "prompt", text="Fix the invoice exporter") == ""
    assert "skips drafts" in hear(store, "prompt", "s2", "codex", text="Fix the invoice exporter")


def test_the_brief_comes_again_after_compaction_and_never_passes_the_agents_cap(store, repo):
    assert hear(store, "start") == ""
    store.home.settings.write_text("budget = 9000")
    for number in range(40):
        store.add(f"Rule {number}: " + " ".join(f"w{number}x{n}" for n in range(50)), pinned=True)

    with Store.open(repo.root) as generous:
        assert 5000 < len(hear(generous, "resume")) < 10_000
        assert len(hear(generous, "resume", agent="gemini")) > 10_000
