"""Handing over from the transcripts that the real clients write."""

import pytest

from tests.live.model import LAST_WORDS, RATE_LIMIT, Use

GOAL = "Move the logins over to argon2id"
CORRECTIONS = ("No, keep the old hashes readable", "Use uv, never pip")
STEPS = {"Add the column": "completed", "Backfill the hashes": "pending"}
PLAN = ("[x] Add the column", "[ ] Backfill the hashes")


def planning(agent):
    """The calls with which that client makes a to-do list of `STEPS`."""
    if agent == "claude":
        created = [Use("TaskCreate", {"subject": step, "description": step}) for step in STEPS]
        return [*created, Use("TaskUpdate", {"taskId": "1", "status": "completed"})]
    if agent == "copilot":
        rows = [(step, step, status.replace("completed", "done")) for step, status in STEPS.items()]
        query = f"INSERT INTO todos (id, title, status) VALUES {', '.join(map(str, rows))}"
        return [Use("sql", {"description": "Plan", "query": query})]
    tool, key, text, more = {
        "codex": ("update_plan", "plan", "step", lambda n: {}),
        "gemini": ("write_todos", "todos", "description", lambda n: {}),
        "opencode": ("todowrite", "todos", "content", lambda n: {"priority": "high"}),
        "hermes": ("todo", "todos", "content", lambda n: {"id": str(n)}),
    }[agent]
    items = [{text: step, "status": STEPS[step], **more(n)} for n, step in enumerate(STEPS)]
    return [Use(tool, {key: items})]


@pytest.fixture(autouse=True)
def claude_settings(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1")
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")


@pytest.mark.parametrize("wired", [True, False], ids=["with hooks", "without"])
def test_work_cut_off_by_a_rate_limit_goes_to_codex_and_back(
    wired, client, repo, store, aimem, tmp_path, monkeypatch
):
    claude, codex = client("claude", wired), client("codex", wired)

    def hand_off(to, receiver, *script):
        """Gives what the model got. With no hooks, the handoff is the prompt of a launch."""
        if wired:
            assert aimem("handoff", "--to", to).code == 0
            return receiver.run("continue where the last agent left off", *script)[0]
        return receiver.run(store.handoffs.launch(store.handoffs.draft(to))[-1], *script)[0]

    for name in ("claude", "codex"):  # A launch looks for the program, which `run` then starts.
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    claude.run(GOAL, *planning("claude"))
    claude.run(CORRECTIONS[0], options=["--continue"])
    with pytest.raises(AssertionError, match=RATE_LIMIT):
        claude.run(CORRECTIONS[1], claude.write("a.py", "x\n"), RATE_LIMIT, options=["--continue"])

    there = hand_off("codex", codex, codex.write("b.py", "y"))
    back = hand_off("claude", claude)

    for request in (there, back):
        brief = request.partition("aimem:begin")[2].partition("aimem:end")[0]
        facts = (GOAL, *CORRECTIONS, *PLAN, "a.py (new, +1 -0)", LAST_WORDS)
        assert {fact: brief.count(fact) for fact in facts} == dict.fromkeys(facts, 1), brief
        assert GOAL in brief.partition("### Goal")[2].partition("###")[0]
        assert RATE_LIMIT not in brief and "left off" not in brief
    assert "b.py" in brief
    assert len(store.handoffs.waiting()) == 2 * wired  # Headless runs leave them.


def test_a_clients_own_transcript_is_listed_and_handed_off_from(agent, client, repo, aimem):
    bare = client(agent, wired=False)
    bare.run(GOAL, *planning(agent), bare.write("a.py", "x"), bare.shell("ls nothing-here"))

    [session] = aimem.json("sessions", "argon2id")
    text = aimem("handoff", "--from", session["id"][:10], "--dry-run").out

    assert (session["agent"], session["goal"], session["skipped"]) == (agent, GOAL, 0)
    facts = (GOAL, *PLAN, "a.py (new", "$ ls nothing-here", LAST_WORDS)
    assert [fact for fact in facts if fact not in text] == [], text


def test_a_headless_run_sees_a_handoff_and_leaves_it(agent, client, store):
    wired = client(agent)
    store.handoffs.send(store.handoffs.draft(agent, "Mind the staging database"))

    assert wired.run("Count the files")[0].count("Mind the staging database") == 1
    # These two give hooks no sign that nobody is there.
    assert bool(store.handoffs.waiting()) == (agent not in ("hermes", "copilot"))


def test_a_run_with_capture_off_is_neither_captured_nor_listed(agent, client, store, monkeypatch):
    wired = client(agent)
    store.add("Prices are in cents")
    with monkeypatch.context() as run:
        run.setenv("AIMEM_CAPTURE", "off")
        assert "Prices are in cents" in wired.run(GOAL, wired.write("a.py", "x"))[0]

    assert store.past.sessions() == [] and store.past.captured() == []
