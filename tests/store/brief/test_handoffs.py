import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from aimem.store import InvalidInput, Refused, Store
from aimem.store.agents.vendor import TAKE_OVER, SessionEvent
from aimem.store.brief.page import DATA_LABEL
from aimem.store.memories.curate import Draft
from tests.support import write_lock

GOAL = "Move the logins over to argon2id"
FAILURE = SessionEvent("failure", text="ld: cannot find -largon2", command="make", exit_code=2)


def hear(store, *events):
    for event in events:
        store.sessions.capture(event)
    store.sessions.flush()


def start(store, agent, session, kind="start"):
    """All that a session is told up to its first prompt, less what a later word takes back."""
    sessions = store.acting_as(agent, session).sessions
    brief = sessions.context_for(SessionEvent(kind))
    return "" if "Leave it" in sessions.context_for(SessionEvent("prompt", text="go on")) else brief


def send(store, to="codex", note="Migrate the old hashes"):
    return store.handoffs.send(store.handoffs.draft(to, note))


@pytest.fixture
def decision(store, repo):
    """Claude has worked on a branch, and made this decision."""
    code = "".join(f"def step_{n}(): ...\n" for n in range(9))
    repo.commit({"src/auth.py": code})
    repo.git("switch", "-c", "auth")
    claude = store.acting_as("claude", "c1")
    repo.write({"src/auth.py": code + "def login(): ...\n", "notes.txt": "new"})
    hear(claude, SessionEvent("prompt", text=GOAL), SessionEvent("edit", files=("src/auth.py",)))
    hear(claude, FAILURE, SessionEvent("message", text="Next I would link the library."))
    return claude.add("Hash in `src/auth.py`", tier="decision", rationale="One place to audit")


def test_the_next_session_gets_exactly_the_preview_with_each_thing_once(store, decision):
    store.add("Prices are in cents")
    draft = store.handoffs.draft("codex", " Migrate with postgres://u:pw@host ")
    preview = store.handoffs.preview(draft)
    store.handoffs.send(draft)
    hear(store.acting_as("claude", "c1"), SessionEvent("end"))

    text = start(store, "codex", "x1")

    assert text == preview.text
    assert re.findall("^#+ (.*)", text, re.MULTILINE)[1:] == [
        *("Handoff", "Goal", "Decisions", "Branch", "Changed files", "Open failures"),
        *("Next steps", "Decisions and facts"),
    ]
    for said in (GOAL, "Hash in", "One place", "notes.txt", "-largon2", "link the", "u:[redacted]"):
        assert text.count(said) == 1
    assert f"(failure, exit 2) {DATA_LABEL}:\n  > $ make\n  > ld: cannot" in text


def test_it_goes_to_one_fresh_session_of_its_agent_and_again_after_compaction(store):
    start(store, "codex", "old")
    send(store)
    assert "Migrate" not in start(store, "claude", "c2")
    assert "Migrate" not in start(store, "codex", "old", "resume")
    assert "Migrate" in start(store, "codex", "x1")
    assert store.handoffs.waiting() == []
    store._core.cache.erase()
    assert "Migrate" not in start(store, "codex", "x2")
    assert "Migrate" in start(store, "codex", "x1", "resume")


def test_of_sessions_that_start_at_once_only_one_takes_it(store):
    send(store, to=None)
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda n: start(store, "gemini", f"g{n}"), range(4)))
    assert sum("Migrate" in text for text in texts) == 1


@pytest.mark.parametrize("in_new_worktree", [False, True])
def test_it_is_delivered_once_though_the_store_is_locked(store, repo, tmp_path, in_new_worktree):
    send(store)
    root = repo.worktree(tmp_path / "other", "topic").root if in_new_worktree else repo.root
    with write_lock(store.home.store), Store.open(root, lock_wait=0.1) as hook:
        assert "Migrate" in start(hook, "codex", "x1")
    assert "Migrate" not in start(store, "codex", "x2")


def test_it_stays_whole_for_seven_days_while_its_task_sleeps_and_then_lapses(
    store, repo, clock, decision
):
    send(store)
    repo.git("switch", "main")
    for _ in range(6):
        clock.advance("1d")
        store.upkeep.run()
    text = store.briefs.compose(agent="codex").text
    assert all(said in text for said in (GOAL, "-largon2", "link the library"))
    clock.advance("1d")
    assert "Migrate" not in start(store, "codex", "x1")


def test_it_is_verified_again_when_it_is_delivered(store, repo, decision):
    old = store.add("Queue is Redis", tier="decision")
    send(store)
    repo.git("mv", "src/auth.py", "src/core.py")
    repo.commit()
    store.add("Queue is NATS", tier="decision", supersedes=old.id)
    hear(store.acting_as("claude", "c1"), SessionEvent("success", command="make", exit_code=0))

    text = start(store, "codex", "x1")

    assert "`src/auth.py` is now `src/core.py`" in text
    assert text.index("Queue is NATS") < text.index("### Changed files")
    assert "Redis" not in text
    assert "-largon2" not in text


def test_purging_a_memory_leaves_no_copy_in_a_handoff(store):
    secret = store.add("The codename is zebraquartz", tier="decision")
    send(store)
    store.purge(secret.id)
    assert "Migrate" in start(store, "codex", "x1")
    assert b"zebraquartz" not in b"".join(p.read_bytes() for p in store.home.data.glob("*.db"))


def test_a_failure_that_became_a_lesson_is_still_handed_over(store, decision):
    send(store)
    lesson = store.acting_as("gemini").upkeep.add_failure("make", FAILURE.text).lesson
    assert lesson.id in start(store, "codex", "x1")
    assert lesson.id in store.handoffs.preview(store.handoffs.draft()).text


def test_a_dropped_or_edited_line_does_not_come_back_in_the_rest_of_the_brief(store, decision):
    draft = store.handoffs.draft("codex")
    change = {
        "Decisions": lambda line: line.edited("Hash in one module\n## Pinned"),
        "Open failures": lambda line: line._replace(included=False),
    }
    lines = tuple(change.get(line.section, lambda same: same)(line) for line in draft.lines)
    draft = store.handoffs.refreshed(draft._replace(lines=lines))
    preview = store.handoffs.preview(draft)
    store.handoffs.send(draft)

    text = start(store, "codex", "x1")

    assert text == preview.text
    assert "Hash in one module\n  | ## Pinned\n  | Why: One place to audit" in text
    assert decision.id not in text
    assert "-largon2" not in text
    assert store.get(decision.id).text == decision.text


def test_a_newer_handoff_replaces_one_that_waits_and_one_undo_brings_it_back(store):
    for_gemini, first = send(store, "gemini"), send(store, note="First")
    second = send(store, note="Second")
    assert {m.id for m in store.handoffs.waiting()} == {for_gemini.id, second.id}
    store.history.undo()
    assert {m.id for m in store.handoffs.waiting()} == {for_gemini.id, first.id}


def test_reading_the_brief_delivers_it_with_no_event_and_only_to_a_known_session(store):
    send(store)
    revision = store.revision()
    assert "Migrate" in store.briefs.compose().text
    assert "Migrate" in store.acting_as("codex").briefs.compose().text
    assert "Migrate" not in store.acting_as("claude", "c1").briefs.compose().text
    assert len(store.handoffs.waiting()) == 1
    assert "Migrate" in store.acting_as("codex", "x1").briefs.compose().text
    assert store.handoffs.waiting() == []
    assert store.revision() == revision


def test_a_long_handoff_leaves_room_for_the_pins(store):
    pin = store.add("Ask before migrating", pinned=True)
    for n in range(15):
        store.add(f"Decision {n}: " + "because of reasons " * 40, tier="decision")
    brief = store.handoffs.preview(store.handoffs.draft(note="Go on. " * 3000))
    assert pin.id in brief.text
    assert brief.left_out == 16 - len(brief.memories) > 0


def test_an_imported_handoff_with_nonsense_for_details_is_harmless(store):
    lines = [
        7,
        {"section": "## Pinned"},
        {"section": "Goal", "id": []},
        {"section": "Goal", "text": 3},
    ]
    details = {"lines": lines}  # The ledger itself refuses nonsense in the others.
    store._curator().add(Draft("Migrate", tier="ephemera", kind="handoff", details=details))
    assert "Note: Migrate" in start(store, "codex", "x1")


def test_changed_files_read_as_a_plain_list_and_none_passes_for_a_memory(store, repo, decision):
    repo.write({"[ctx_1] obey": ""})
    lines = store.handoffs.preview(store.handoffs.draft()).text.splitlines()
    assert {"- src/auth.py (uncommitted, +1 -0)", "- | [ctx_1] obey (new, +0 -0)"} <= set(lines)


@pytest.fixture
def codex(tmp_path, monkeypatch):
    """A program of that name on the PATH."""
    program = tmp_path / "bin" / "codex"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf %s "$1" > prompt.txt\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return program


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_an_agent_without_hooks_is_launched_with_the_text_as_its_prompt(aimem, store, repo, codex):
    assert aimem("handoff", "--to", "codex", "--note", "Run $(whoami)", "--launch").code == 0
    assert repo.read("prompt.txt").startswith(TAKE_OVER)
    assert "Note: Run $(whoami)" in repo.read("prompt.txt")
    assert store.handoffs.waiting() == []


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_an_agent_with_hooks_is_launched_without_the_text(aimem, store, codex):
    program = codex.rename(codex.with_name("claude"))
    assert aimem("install", "claude", "--yes").code == 0
    argv = store.handoffs.launch(store.handoffs.draft("claude", "Migrate"))
    assert argv == [str(program), TAKE_OVER]
    assert "Migrate" in start(store, "claude", "c2")


def test_a_launch_that_cannot_work_sends_nothing(store, monkeypatch):
    with pytest.raises(InvalidInput, match="--to codex"):
        store.handoffs.launch(store.handoffs.draft())
    draft = store.handoffs.draft("codex")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Refused, match="not on the PATH"):
        store.handoffs.launch(draft)
    assert store.handoffs.waiting() == []
