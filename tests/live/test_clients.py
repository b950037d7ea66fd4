import time

import pytest

from aimem.store.agents.vendor import recent_errors
from tests.live.model import LAST_WORDS

GOAL = "Fix the release build of the shop"
DECISION = "Hash sessions with argon2id"
REASON = "It is memory-hard"
CAUSE = "cannot find libquux"
SECRET = "ghp_" + "Zq7Lm2Xv9Rt4Bn8Kc3Wd6Hy1Fs5Gj0Pa2Ue7"
BUILD = f"echo 'error: {CAUSE}' >&2\necho 'while fetching with {SECRET}' >&2\nexit 2\n"


def work(client):
    return client.run(
        GOAL,
        client.write("flags.txt", "-lquux"),
        client.remember(text=DECISION, tier="decision", rationale=REASON),
        client.shell("sh build.sh"),
    )


def captured(store, kind):
    """Waits, as some agents leave their last capture to a process that outlives them."""
    for _ in range(100):
        if found := [memory for memory in store.search(limit=0) if memory.kind == kind]:
            return found
        time.sleep(0.1)
    raise AssertionError(f"No {kind} was captured: {recent_errors(store.home, time.time())}")


def hand_off(aimem, to):
    result = aimem("handoff", "--to", to, "--note", "Mind the staging database", "--yes")
    assert result.code == 0, result.err
    return result.out


def assert_knows_the_work(request):
    facts = (GOAL, DECISION, REASON, CAUSE, "Mind the staging database")
    counts = {fact: request.count(fact) for fact in (*facts, SECRET)}
    brief = request.partition("aimem:begin")[2].partition("aimem:end")[0]
    assert counts == dict.fromkeys(facts, 1) | {SECRET: 0}, brief
    assert brief.count("flags.txt") == 1  # Some clients list the folder's files besides.


def test_work_passes_from_claude_code_to_codex(client, repo, store, aimem):
    repo.commit({"build.sh": BUILD})
    claude, codex = client("claude"), client("codex")

    assert SECRET in work(claude)[-1]
    hand_off(aimem, "codex")

    assert_knows_the_work(codex.run("Carry on")[0])
    assert len(store.handoffs.waiting()) == 1  # No user was at that run.
    assert not [
        file
        for file in store.home.data.rglob("*")
        if file.is_file() and SECRET.encode() in file.read_bytes()
    ]


def test_a_session_is_captured_and_handed_to_the_next(agent, client, repo, store, aimem):
    repo.commit({"build.sh": BUILD})
    wired = client(agent)

    work(wired)

    [goal], [edits], [failure] = (captured(store, kind) for kind in ("goal", "edits", "failure"))
    assert (goal.text, goal.created_by) == (GOAL, agent)
    assert edits.details["files"] == ["flags.txt"]
    assert failure.details["exit_code"] == 2 and CAUSE in failure.text
    assert [message.text for message in captured(store, "message")] == [LAST_WORDS]
    assert [memory.created_by for memory in store.search(tier="decision")] == [agent]
    hand_off(aimem, agent)
    assert_knows_the_work(wired.run("Carry on")[0])
    assert recent_errors(store.home, time.time()) == []


def test_reading_a_file_brings_its_note_once(agent, client, repo, store):
    if agent == "hermes":
        pytest.skip("It takes no text after a tool.")
    note = "Totals are rounded half to even"
    repo.commit({"src/tax.py": "RATE = 2\n", "src/cart.py": "ITEMS = []\n"})
    store.home.settings.write_text("budget = 200\n")
    for number in range(30):  # They fill the brief, so that only the file can bring its note.
        store.add(f"Service {'abcdef'[number % 6] * (number + 3)} is paused", pinned=True)
    store.add(note, anchors=["src/tax.py"])
    wired = client(agent)

    # Claude Code answers a repeated read from its own cache, unless the file has changed.
    again = (wired.shell("echo 'MORE = 1' >> src/tax.py"), wired.read("src/tax.py"))
    requests = wired.run("Look around", wired.read("src/cart.py"), wired.read("src/tax.py"), *again)

    assert [request.count(note) for request in requests] == [0, 0, 1, 1, 1]
    assert "MORE = 1" in requests[-1]
    assert recent_errors(store.home, time.time()) == []


def test_a_prompt_brings_its_match_and_a_success_closes_a_failure(agent, client, repo, store):
    repo.commit({"build.sh": "test -f flags.txt || { echo 'error: no flags' >&2; exit 2; }\n"})
    store.home.settings.write_text("budget = 200\n")
    for number in range(30):  # They fill the brief, so that only the prompt can bring the match.
        store.add(f"Service number {number} listens on port {8000 + number}", pinned=True)
    store.add("The invoice exporter rounds half to even")
    wired = client(agent)

    requests = wired.run(
        "Why does the invoice exporter round like that?",
        wired.shell("sh build.sh"),
        wired.write("flags.txt", "-lquux"),
        wired.shell("sh build.sh"),
    )

    assert requests[0].count("rounds half to even") == 1
    captured(store, "message")
    [failure] = [m for m in store.search(everything=True, limit=0) if m.kind == "failure"]
    assert failure.state == "expired"


def test_a_known_failure_brings_its_lesson(client, repo, store):
    repo.commit({"build.sh": BUILD})
    claude, codex = client("claude"), client("codex")
    for _ in range(2):
        store.upkeep.add_failure("sh build.sh", f"error: {CAUSE}")
    [lesson] = captured(store, "lesson")

    for wired in (claude, codex):
        before, after = wired.run("Go on", wired.shell("sh build.sh"))
        assert after.count(lesson.id) == before.count(lesson.id) + 1


def test_claude_code_gets_the_brief_again_after_compaction(client, store):
    claude = client("claude")
    claude.run(GOAL)
    store.add(DECISION, tier="decision")
    claude.run("/compact", options=["--continue"])

    assert DECISION in claude.run("Carry on", options=["--continue"])[0]


def test_a_handoff_reads_the_transcript_when_nothing_is_installed(client, repo, aimem):
    repo.commit({"build.sh": BUILD})
    for agent in ("claude", "codex"):
        bare = client(agent, wired=False)
        bare.run(f"{GOAL} in {agent}", bare.write(f"{agent}.txt", "x"), bare.shell("sh build.sh"))

        text = hand_off(aimem, "gemini")

        assert f"{GOAL} in {agent}" in text and CAUSE in text and SECRET not in text
