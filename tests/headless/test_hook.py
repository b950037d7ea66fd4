import itertools
import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from aimem.headless.commands import agents as hook_command
from aimem.headless.mcp_server import HookTool, Service
from aimem.store import Store
from aimem.store.agents.vendor import clear_errors, log_error, recent_errors
from aimem.store.base.settings import Home
from aimem.store.base.text import WEEK
from aimem.store.sources import mirror
from tests.support import SCRIPTS, Repo, write_lock

FAILURE = {
    "tool_name": "Bash",
    "tool_input": {"command": "make db"},
    "error": "Exit code 2\nerror: cannot find libquux",
}


def event(repo, name, session="s1", **fields):
    return {"hook_event_name": name, "session_id": session, "cwd": str(repo.root), **fields}


def errors():
    return [error.message for error in recent_errors(Home.find(), time.time())]


def kinds(store):
    return sorted(memory.kind for memory in store.search(limit=0))


@pytest.fixture
def hook(aimem, repo, monkeypatch):
    for deadline in ("_WRITE_UNTIL", "_WORK_UNTIL", "_GIVE_UP"):  # However busy the machine.
        monkeypatch.setattr(hook_command, deadline, 60)

    def run(name, **fields):
        result = aimem("hook", "claude", stdin=json.dumps(event(repo, name, **fields)))
        assert result.code == 0
        return result.out and json.loads(result.out)["hookSpecificOutput"]["additionalContext"]

    return run


def test_a_session_gets_the_brief_and_is_committed_without_touching_the_repository(
    hook, store, repo
):
    store.add("Use argon2id")

    assert "Use argon2id" in hook("SessionStart", source="startup")
    assert hook("UserPromptSubmit", prompt="Mend the database build") == ""
    assert hook("PostToolUseFailure", **FAILURE) == ""
    assert hook("Stop", last_assistant_message="Still broken") == ""

    assert kinds(store) == ["failure", "goal", "message", "note"]
    assert errors() == [] and repo.git("status", "--porcelain", "--ignored") == ""


@pytest.fixture
def hook_of(hook, aimem, repo):
    """What another agent's hook prints."""

    def run(agent, name, **fields):
        cursor = {"conversation_id": "s1", "workspace_roots": [str(repo.root)]}
        return aimem("hook", agent, stdin=json.dumps(event(repo, name, **cursor, **fields))).out

    return run


async def test_neither_an_expired_nor_a_purged_memory_is_served_in_any_way(
    hook, store, aimem, repo
):
    words, prompt = ("drafts", "nightly", "rounds"), "Fix the invoice exporter"
    expired, purged, _ = (store.add(f"The invoice exporter: {word}") for word in words)
    sessions = map(str, itertools.count())

    async def served():
        asked = event(repo, "UserPromptSubmit", next(sessions), prompt=prompt)
        texts = [
            aimem.print(),
            aimem.print("invoice"),
            await server.call("recall", {}, "codex", None),
            await server.call("recall", {"query": "invoice"}, "codex", None),
            server.hook(asked, "claude"),
            hook("SessionStart", session=next(sessions)),
            hook("UserPromptSubmit", session=next(sessions), prompt=prompt),
        ]
        return {tuple(word for word in words if word in text) for text in texts}

    with closing(Service(str(repo.root))) as server:  # It runs throughout.
        assert await served() == {words}
        store.expire(expired.id)
        assert aimem("purge", purged.id, "--yes").code == 0
        assert await served() == {("rounds",)}


def test_a_start_that_runs_out_of_time_gives_the_brief_unchecked(hook, store, monkeypatch):
    store.add("Use argon2id")
    store.handoffs.send(store.handoffs.draft("claude", "Migrate the old hashes"))
    released = threading.Event()

    def slow_refresh(_):
        stuck.set()
        released.wait()
        raise RuntimeError("As a thread pool does once the process is leaving")

    stuck, join = threading.Event(), threading.Thread.join
    monkeypatch.setattr(mirror.Mirror, "refresh", slow_refresh)
    monkeypatch.setattr(threading.Thread, "join", lambda thread, timeout: stuck.wait(timeout))
    others = set(threading.enumerate())
    try:
        brief = hook("SessionStart")
    finally:
        released.set()
        for worker in set(threading.enumerate()) - others:
            join(worker)

    assert "Use argon2id" in brief and "Migrate the old hashes" in brief
    assert errors() == []


def test_a_store_that_cannot_be_read_loses_neither_a_capture_nor_the_brief(hook, store):
    store.handoffs.send(store.handoffs.draft("claude", "Migrate the old hashes"))
    with closing(sqlite3.connect(store.home.store, isolation_level=None)) as rival:
        rival.execute("BEGIN EXCLUSIVE")
        assert hook("SessionStart") == hook("PostToolUseFailure", **FAILURE) == ""
    assert len(errors()) == 2

    assert "Migrate the old hashes" in hook("UserPromptSubmit", prompt="go on")
    assert hook("UserPromptSubmit", prompt="go on") == ""
    assert "failure" in kinds(store)


def test_a_server_that_cannot_open_the_store_keeps_the_event_and_the_missed_brief(
    hook, store, repo
):
    store.add("Use argon2id")
    store.home.settings.write_text("budget = [")
    with closing(Service(str(repo.root))) as server:
        assert hook("SessionStart") == ""
        assert server.hook(event(repo, "PostToolUseFailure", **FAILURE), "claude") == ""
        store.home.settings.unlink()

        assert "argon2id" in server.hook(event(repo, "UserPromptSubmit", prompt="go"), "claude")
    assert kinds(store) == ["failure", "note"]


def test_cursor_gets_the_brief_with_the_first_prompt_after_compaction(hook_of, store):
    store.add("Use argon2id")
    hook_of("cursor", "sessionStart")
    hook_of("cursor", "preCompact")

    told = [hook_of("cursor", "beforeSubmitPrompt", prompt="go on") for _ in range(2)]

    assert ["argon2id" in text for text in told] == [True, False]


def test_gemini_gets_the_brief_with_the_first_prompt_after_compaction(hook_of, store, tmp_path):
    store.add("Use argon2id")
    transcript, told = tmp_path / "chat.jsonl", [hook_of("gemini", "SessionStart")]
    thanks = "Got it. Thanks for the additional context!"
    for said in (f'It says "{thanks}" here', thanks, "Done"):
        with open(transcript, "a") as file:
            for text in (told[-1], said):
                print(json.dumps({"content": [{"text": text}]}), file=file)
        told.append(hook_of("gemini", "BeforeAgent", prompt="go", transcript_path=str(transcript)))

    assert ["argon2id" in text for text in told] == [True, False, True, False]


def test_hermes_gets_the_brief_with_the_first_prompt_after_compaction(hook_of, store):
    def prompt(*history):
        extra = {"user_message": "go on", "conversation_history": history}
        return hook_of("hermes", "pre_llm_call", extra=extra)

    store.add("Use argon2id")
    summary = {"content": "[CONTEXT COMPACTION] We talked."}

    assert prompt({"content": "Hello"}) == ""
    assert "argon2id" in (brief := prompt(summary))
    assert prompt(summary, {"content": "go on", "api_content": brief}) == ""


def test_hermes_gets_a_lesson_with_its_next_prompt(hook_of, store):
    for _ in range(2):
        store.upkeep.add_failure("make db", "error: cannot find libquux")
    result = {"output": "error: cannot find libquux", "exit_code": 2}
    ran = {"tool_name": "terminal", "tool_input": {"command": "make db"}}
    hook_of("hermes", "post_tool_call", **ran, extra={"result": result})

    told = [hook_of("hermes", "pre_llm_call", extra={"user_message": "go on"}) for _ in range(2)]

    assert ["libquux" in text for text in told] == [True, False]


@pytest.mark.parametrize(
    ("agent", "stdin", "complaint"),
    [
        ("claude", "{not json", "JSON object"),
        ("claude", "", "JSON object"),
        ("claude", "[" * 100_000, "JSON object"),
        ("claude", json.dumps({"prompt": "x" * 2**24}), "at most 16 MB"),
        ("claude", '{"hook_event_name": "SessionStart", "cwd": "/no/such"}', "not a directory"),
        ("vim", "{}", "not an agent"),
    ],
    ids=["bad", "empty", "deep", "huge", "nowhere", "unknown"],
)
def test_bad_input_exits_0_and_is_logged(hook, aimem, agent, stdin, complaint):
    result = aimem("hook", agent, stdin=stdin)
    assert (result.code, result.out) == (0, "") and complaint in errors()[0]


@settings(max_examples=15)
@given(st.text(st.characters()))
@example("lone \ud800 surrogate, \0 and \x1b]52;c;x\x07")
def test_any_text_is_captured_without_an_error(hook, text):
    hook("UserPromptSubmit", prompt=text)
    hook("PostToolUse", tool_name="Write", tool_input={"file_path": text})
    hook("PostToolUse", tool_name="Write", tool_input={"file_path": text.replace("\0", "")})
    hook("PostToolUseFailure", **FAILURE | {"error": f"Exit code 2\n{text}"})
    hook("Stop", last_assistant_message=text)

    assert errors() == []


def test_a_capture_that_cannot_be_set_aside_does_not_cost_the_answer(hook, store):
    store.add("The invoice exporter skips drafts")
    store.home.captures.write_text("in the way")

    assert "skips drafts" in hook("UserPromptSubmit", prompt="Fix the invoice exporter")
    assert len(errors()) == 1


def test_a_corrupt_store_exits_0_and_shows_in_doctor(hook, aimem, store):
    store.close()
    store.home.store.write_bytes(b"not a database" * 1000)

    assert hook("SessionStart") == ""

    result = aimem("doctor")
    assert "SessionStart" in result.out + result.err


def test_a_locked_store_still_gives_the_brief_and_loses_no_capture(hook, store):
    store.add("Use argon2id")
    with write_lock(store.home.store):
        assert "Use argon2id" in hook("SessionStart")
        hook("Stop", last_assistant_message="Nearly lost")
    assert len(errors()) == 1

    hook("SessionEnd")

    assert "message" in kinds(store)


def test_a_hook_whose_input_never_ends_gives_up(repo):
    command = [SCRIPTS / "aimem", "hook", "claude"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=repo.root) as process:
        assert process.wait(timeout=60) == 0
    assert "standard input" in errors()[0]


def test_the_log_is_bounded_redacted_and_forgets():
    home = Home.find()
    for number in range(400):
        log_error(home, "claude", "Stop", ValueError(f"{number} pg://u:hunter2pw@h " + "x" * 400))

    assert home.hook_log.stat().st_size <= 2**16 and "hunter2pw" not in home.hook_log.read_text()
    assert len(errors()) == 20 and "399" in errors()[-1]
    assert recent_errors(home, time.time() + WEEK + 1) == []
    clear_errors(home)
    assert errors() == []


def test_the_servers_tool_answers_and_then_writes(store, repo):
    with closing(HookTool(store)) as tool:
        assert tool.answer("claude", event(repo, "PostToolUseFailure", **FAILURE)) == ""
        assert tool.answer("vim", {}) == ""
    assert kinds(store) == ["failure"] and "not an agent" in errors()[0]


def test_a_server_goes_on_capturing_after_its_workspace_is_merged_away(store, tmp_path):
    other = Repo.create(tmp_path / "other", {"README.md": "Another"})
    store.add("The invoice exporter skips drafts")
    with Store.open(other.root) as served, closing(HookTool(served)) as tool:
        store.workspaces.merge("other")
        asked = event(other, "UserPromptSubmit", prompt="Fix the invoice exporter")
        assert "skips drafts" in tool.answer("claude", asked)
    assert kinds(store) == ["goal", "note"] and errors() == []


def test_a_server_that_started_under_a_held_lock_captures_once_it_is_gone(store, repo, tmp_path):
    other = repo.worktree(tmp_path / "other", "topic")
    with write_lock(store.home.store):
        served = Store.open(other.root, lock_wait=0.05)
    with served, closing(HookTool(served)) as tool:
        served.acting_as("claude").add("Use argon2id")
        tool.answer("claude", event(other, "Stop", last_assistant_message="Half done"))
    assert kinds(store) == ["message", "note"] and errors() == []


def test_a_lesson_that_a_failure_makes_comes_with_the_next_event(store, repo):
    look = event(repo, "PostToolUse", "s2", tool_name="Bash", tool_input={"command": "ls"})
    with closing(HookTool(store)) as tool:
        for session in ("s1", "s2"):
            tool.answer("claude", event(repo, "PostToolUseFailure", session, **FAILURE))
    with closing(tool):  # Its writer has finished, so the lesson is there.
        assert "libquux" in tool.answer("claude", look)
        assert tool.answer("claude", look) == ""
        assert "libquux" in tool.answer("claude", event(repo, "PostToolUseFailure", **FAILURE))


def test_a_server_killed_as_it_answers_loses_nothing(store, repo):
    client = {"name": "claude-code", "version": "1"}
    opening = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "hook", "arguments": event(repo, "Stop", last_assistant_message="Last words")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([SCRIPTS / "aimem", "mcp"], cwd=repo.root, **pipes) as server:
        for id, (method, params) in enumerate([("initialize", opening), ("tools/call", call)]):
            request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert "result" in json.loads(server.stdout.readline())
        server.kill()

    store.sessions.flush()

    assert [memory.text for memory in store.search()] == ["Last words"]
