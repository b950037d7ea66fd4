import json
import os
import re

from hypothesis import given
from hypothesis import strategies as st

from aimem.store.agents import transcripts
from aimem.store.agents.transcripts import newest_transcript
from tests.support import Repo


def write(path, lines, time):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    os.utime(path, (time, time))
    return path


def claude(home, directory, turns, time=1000):
    folder = home / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(directory))
    lines = [
        {"type": role, "sessionId": f"c{time}", "cwd": str(directory), **dict(*marks)}
        | {"message": {"content": content}}
        for role, content, *marks in turns
    ]
    return write(folder / f"c{time}.jsonl", [{"type": "queue-operation"}, *lines], time)


def call(name, result, **arguments):
    return [
        ("assistant", [{"type": "tool_use", "id": "t", "name": name, "input": arguments}]),
        ("user", [{"type": "tool_result", "tool_use_id": "t", **result}]),
    ]


def codex(home, directory, items, time=1000, source="cli"):
    about = {"id": f"x{time}", "cwd": str(directory), "source": source}
    lines = [{"type": "event_msg", "payload": {"type": "item_completed", "item": i}} for i in items]
    path = home / ".codex" / "sessions" / "2030" / "01" / "02" / f"rollout-{time}.jsonl"
    return write(path, [{"type": "session_meta", "payload": about}, *lines], time)


def asked(text):
    return {"type": "UserMessage", "content": [{"type": "text", "text": text}]}


def told(transcript):
    return [(e.kind, e.command or e.text or e.files) for e in transcript.events]


def test_a_claude_transcript_gives_what_was_asked_run_edited_and_said(home, repo):
    turns = [
        ("user", "Injected", {"isMeta": True}),
        ("user", "<command-name>/clear</command-name>"),
        ("user", "Mend the build"),
        *call("Bash", {"is_error": True, "content": "Exit code 2\nno rule"}, command="make"),
        *call("Edit", {"is_error": True}, file_path=str(repo.root / "missed.py")),
        *call("Write", {}, file_path=str(repo.root / "src" / "a.py")),
        ("assistant", [{"type": "text", "text": "Half done"}]),
        ("assistant", [{"type": "text", "text": "Limit reached"}], {"isApiErrorMessage": True}),
    ]
    claude(home, repo.root / "src", turns)

    found = newest_transcript(repo.root)

    assert found[:3] == ("claude", "c1000", 1000)
    assert told(found) == [
        *[("prompt", "Mend the build"), ("failure", "make")],
        *[("edit", ("src/a.py",)), ("message", "Half done")],
    ]


def test_a_codex_transcript_gives_the_same(home, repo):
    changes = {str(repo.root / "a.py"): {}, str(home / "notes.md"): {}}
    items = [
        asked("Mend the build"),
        {"type": "CommandExecution", "command": ["/bin/sh", "-lc", "make all"], "exit_code": 0},
        {"type": "FileChange", "changes": changes, "status": "completed"},
        {"type": "FileChange", "changes": changes, "status": "failed"},
    ]
    codex(home, repo.root, items)

    assert told(newest_transcript(repo.root)) == [
        *[("prompt", "Mend the build"), ("success", "make all"), ("edit", ("a.py",))]
    ]


def test_the_newest_session_of_this_checkout_in_which_something_was_asked_wins(home, repo):
    namesake = Repo.create(repo.root.with_name("shop-web"))
    nested = Repo.create(repo.root / "vendor")
    claude(home, repo.root, [("user", "Older")], time=1)
    codex(home, repo.root, [asked("Wanted")], time=2)
    claude(home, namesake.root, [("user", "Elsewhere")], time=3)
    codex(home, nested.root, [asked("Nested")], time=4)
    codex(home, repo.root, [asked("Delegated")], time=5, source={"subagent": "review"})
    claude(home, repo.root, [("user", "<command-name>/exit")], time=6)

    assert told(newest_transcript(repo.root)) == [("prompt", "Wanted")]


def test_of_a_huge_transcript_both_ends_are_read(home, repo, monkeypatch):
    monkeypatch.setattr(transcripts, "_HEAD", 500)
    monkeypatch.setattr(transcripts, "_TAIL", 1000)
    codex(home, repo.root, [asked(f"Prompt {number}") for number in range(200)])

    prompts = [text for _, text in told(newest_transcript(repo.root))]

    assert (prompts[0], prompts[-1]) == ("Prompt 0", "Prompt 199") and len(prompts) < 20


@given(st.binary() | st.just(b"[" * 2**16))
def test_damaged_lines_are_skipped(home, repo, damage):
    with open(codex(home, repo.root, [asked("Mend it")]), "ab") as file:
        file.write(damage)

    assert told(newest_transcript(repo.root)) == [("prompt", "Mend it")]
