import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.agents.registry import VENDORS, agent_named, vendor_named
from aimem.store.agents.vendor import Payload, SessionEvent
from aimem.store.base.settings import AGENTS, current_actor

MAKE = {"command": "make"}
FAILED = SessionEvent("failure", text="no rule", command="make", exit_code=2)
PASSED = SessionEvent("success", command="make", exit_code=0)
EDITED = SessionEvent("edit", files=("a.py",))
TOUCHED = SessionEvent("touch", files=("a.py",))
ASKED = SessionEvent("prompt", text="Mend it")
SAID = SessionEvent("message", text="Mended")
START, RESUME, END = (SessionEvent(kind) for kind in ("start", "resume", "end"))


def read(agent, event, fields):
    place = {"session_id": "s1", "cwd": "/p", "conversation_id": "s1", "workspace_roots": ["/p"]}
    events = VENDORS[agent].read(Payload({"hook_event_name": event, **place, **fields}))
    assert all((event.session, event.directory) == ("s1", "/p") for event in events)
    return [event._replace(session="", directory="") for event in events]


def tool(name, arguments, **fields):
    return {"tool_name": name, "tool_input": arguments, **fields}


def gemini_shell(report):
    content = f"<untrusted_context>\n{report}\nProcess Group PGID: 7\n</untrusted_context>"
    return tool("run_shell_command", MAKE, tool_response={"llmContent": content})


def hermes_tool(name, **result):
    return tool(name, MAKE, extra={"result": json.dumps(result), "status": "ok"})


def copilot_shell(report):
    return tool("Bash", MAKE, tool_result={"text_result_for_llm": report})


CASES = [
    ("claude", "SessionStart", {"source": "clear"}, [START]),
    ("claude", "SessionStart", {"source": "compact"}, [RESUME]),
    ("claude", "SessionStart", {"source": "startup", "cursor_version": "2"}, []),
    ("claude", "UserPromptSubmit", {"prompt": "Mend it"}, [ASKED]),
    ("claude", "PostToolUse", tool("Bash", MAKE), [PASSED]),
    ("claude", "PostToolUse", tool("Bash", json.dumps(MAKE)), [PASSED]),
    ("claude", "PostToolUse", tool("Bash", MAKE | {"run_in_background": "true"}), []),
    (
        "claude",
        "PostToolUse",
        tool("Edit", {"file_path": "a.py", "notebook_path": ""}),
        [EDITED, TOUCHED],
    ),
    ("claude", "PostToolUse", tool("Read", {"file_path": "a.py"}), [TOUCHED]),
    (
        "claude",
        "PostToolUse",
        tool("Read", {"file_path": "a.py"}, agent_id="x"),
        [TOUCHED._replace(subagent="x")],
    ),
    (
        "claude",
        "PostToolUseFailure",
        tool("Bash", MAKE, error="Exit code 2\nno rule", is_interrupt="false"),
        [FAILED],
    ),
    (
        "claude",
        "PostToolUseFailure",
        tool("Bash", MAKE, error="Exit code 1", is_interrupt=True),
        [],
    ),
    ("claude", "PostToolUseFailure", tool("Bash", MAKE, error="Permission refused"), []),
    ("claude", "Stop", {"last_assistant_message": "Mended"}, [SAID]),
    ("claude", "SessionEnd", {}, [END]),
    (
        "codex",
        "PostToolUse",
        tool("apply_patch", {"command": "*** Update File: a.py\r\n+*** Add File: b.py\n"}),
        [EDITED, TOUCHED],
    ),
    ("codex", "PostToolUse", tool("Bash", {"command": "cat a.py"}), [TOUCHED]),
    ("codex", "PostToolUse", tool("Bash", MAKE, transcript_path=None, tool_use_id="c"), []),
    ("gemini", "BeforeAgent", {"prompt": "<hook_context>x</hook_context>\n\nMend it"}, [ASKED]),
    ("gemini", "AfterTool", gemini_shell("Output: no rule\nExit Code: 2"), [FAILED]),
    ("gemini", "AfterTool", gemini_shell("Output: Exit Code: 2\nfine"), [PASSED]),
    ("gemini", "AfterTool", gemini_shell("Output: half\nSignal: 2"), []),
    ("gemini", "AfterTool", gemini_shell("Command was cancelled by user"), []),
    ("gemini", "AfterTool", tool("replace", {"file_path": "a.py"}), [EDITED, TOUCHED]),
    ("gemini", "AfterTool", tool("read_file", {"file_path": "a.py"}), [TOUCHED]),
    ("gemini", "AfterTool", tool("replace", {"file_path": "a"}, tool_response={"error": "x"}), []),
    ("gemini", "PreCompress", {}, []),
    ("gemini", "AfterAgent", {"prompt_response": "Mended"}, [SAID]),
    ("cursor", "sessionStart", {}, [START]),
    ("cursor", "sessionStart", {"workspace_roots": []}, []),
    (
        "cursor",
        "postToolUse",
        tool("Shell", MAKE, tool_output='{"output": "no rule", "exitCode": 2}'),
        [FAILED],
    ),
    (
        "cursor",
        "postToolUseFailure",
        tool("Shell", MAKE, error_message="no rule"),
        [FAILED._replace(exit_code=None)],
    ),
    ("cursor", "postToolUseFailure", tool("Shell", MAKE, failure_type="permission_denied"), []),
    ("cursor", "afterFileEdit", {"file_path": "a.py"}, [EDITED]),
    ("cursor", "postToolUse", tool("Read", {"file_path": "a.py"}), [TOUCHED]),
    ("cursor", "afterAgentResponse", {"text": "Mended"}, [SAID]),
    ("opencode", "command", {"command": "make", "exit_code": 2, "text": "no rule"}, [FAILED]),
    ("opencode", "edit", {"files": [None, "a.py"]}, [EDITED]),
    ("opencode", "edit", {"files": ["a.py"], "heard": True}, [EDITED, TOUCHED]),
    ("opencode", "read", {"files": ["a.py"], "heard": True}, [TOUCHED]),
    ("opencode", "resume", {}, [RESUME]),
    (
        "hermes",
        "pre_llm_call",
        {"extra": {"user_message": "Mend it", "is_first_turn": True}},
        [START, ASKED],
    ),
    ("hermes", "pre_llm_call", {"extra": {"is_first_turn": True, "platform": "subagent"}}, []),
    ("hermes", "post_tool_call", hermes_tool("terminal", output="no rule", exit_code=2), [FAILED]),
    ("hermes", "post_tool_call", hermes_tool("patch", files_modified=["a.py"]), [EDITED]),
    ("hermes", "on_session_end", {}, []),
    ("hermes", "on_session_finalize", {}, [END]),
    ("copilot", "SessionStart", {"source": "new"}, [START]),
    ("copilot", "UserPromptSubmit", {"prompt": "Mend it"}, [ASKED]),
    (
        "copilot",
        "PostToolUse",
        copilot_shell("no rule\n<shellId: 0 completed with exit code 2>"),
        [FAILED],
    ),
    ("copilot", "PostToolUse", copilot_shell("<exited with exit code 0>"), [PASSED]),
    ("copilot", "PostToolUse", copilot_shell("<command with shellId: 0 is still running>"), []),
    ("copilot", "PostToolUse", tool("Read", {"path": "a.py"}), [TOUCHED]),
    ("copilot", "PostToolUse", tool("Edit", "*** Update File: a.py\n"), [EDITED, TOUCHED]),
    ("copilot", "SessionEnd", {}, [END]),
]


@pytest.mark.parametrize(("agent", "event", "fields", "expected"), CASES)
def test_each_vendors_payloads_become_the_same_events(agent, event, fields, expected):
    assert read(agent, event, fields) == expected


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("nl -ba 'my app/a.py' | head -20", ["my app/a.py"]),
        ("cd api && cat a.py b.py; make", ["api/a.py", "api/b.py"]),
        ("echo cat a.py", []),
        ("cat 'a.py", []),
    ],
)
def test_a_shell_command_touches_the_files_that_it_prints(command, files):
    events = read("codex", "PostToolUse", tool("Bash", {"command": command}))
    assert [file for event in events for file in event.files] == files


def test_codex_takes_a_commands_exit_code_from_its_transcript(tmp_path):
    items = [
        {"type": "CommandExecution", "id": "c1", "exit_code": 2, "output": "x" * 100_000},
        {"type": "CommandExecution", "id": "c12", "exit_code": 0},
    ]
    transcript = tmp_path / "rollout.jsonl"
    transcript.write_text("".join(json.dumps({"payload": {"item": i}}) + "\n" for i in items))
    fields = tool("Bash", MAKE, tool_response="no rule", transcript_path=str(transcript))

    found = [
        read("codex", "PostToolUse", fields | {"tool_use_id": id}) for id in ("c1", "c12", "x9")
    ]

    assert found == [[FAILED], [PASSED], []]


def test_codex_tidying_its_own_memories_is_no_session(home):
    payload = {"hook_event_name": "SessionStart", "cwd": str(home / ".codex" / "memories")}
    assert VENDORS["codex"].read(Payload(payload)) == []


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["command", "text"]), inner),
    max_leaves=5,
)


@given(st.sampled_from(CASES), st.data())
def test_a_field_of_any_type_is_read_without_failing(case, data):
    agent, event, fields, _ = case
    key = data.draw(st.sampled_from([*fields, "cwd", "session_id"]))
    payload = Payload({"hook_event_name": event, **fields, key: data.draw(anything)})
    assert all(isinstance(event.text, str) for event in VENDORS[agent].read(payload))


@pytest.mark.parametrize("unit", ["[", "*** Add File: ", "\nExit Code: 1", "<hook_context>", "9"])
def test_hostile_repetition_is_read_like_any_text(unit):
    text = unit * (2**16 // len(unit))
    for agent, event, fields, _ in CASES:
        hostile = {key: text for key in fields if key != "tool_name"}
        assert len(read(agent, event, fields | hostile | {"workspace_roots": ["/p"]})) <= 2


@pytest.mark.parametrize(
    ("agent", "event", "told", "silent"),
    [
        (
            "codex",
            "SessionStart",
            '{"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": "Hi"}}',
            "",
        ),
        (
            "cursor",
            "beforeSubmitPrompt",
            '{"continue": true, "additional_context": "Hi"}',
            '{"continue": true}',
        ),
        ("copilot", "PostToolUse", '{"additionalContext": "Hi"}', ""),
        ("hermes", "pre_llm_call", '{"context": "Hi"}', ""),
        ("hermes", "post_tool_call", "", ""),
    ],
)
def test_replies_have_the_shape_that_each_agent_reads(agent, event, told, silent):
    payload, reply = Payload({"hook_event_name": event}), VENDORS[agent].reply
    assert (reply(payload, "Hi"), reply(payload, "")) == (told, silent)


def test_a_match_that_would_get_the_brief_cut_is_left_out():
    answer, brief = VENDORS["opencode"]._replace(most_tokens=10).answer, "b" * 30
    assert answer(Payload({}), [brief, "", "short"]) == f"{brief}\nshort"
    assert answer(Payload({}), [brief, "much too long"]) == brief


def test_agents_are_known_by_their_other_names():
    assert tuple(VENDORS) == AGENTS
    assert [agent_named(name) for name in ("Claude Code", "codex-mcp-client", "vim")] == [
        *("claude", "codex", None)
    ]
    with pytest.raises(InvalidInput, match="Choose from claude, codex"):
        vendor_named("vim")


@pytest.mark.parametrize("prompt", ["--yolo now", " /quit now", "!rm it", "logout"])
def test_a_launch_prompt_is_never_an_option_or_a_command(prompt):
    assert VENDORS["gemini"].launch_argv(prompt) == ["gemini", "-i", f"Task: {prompt}"]


def test_an_agent_started_by_claude_code_is_itself(monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "outer")
    assert current_actor() == ("claude", "outer")
    monkeypatch.setenv("GEMINI_CLI", "1")
    assert current_actor() == ("gemini", None)
