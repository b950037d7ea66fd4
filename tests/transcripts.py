"""Writes a session as each agent would, from one script of what was said and done."""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

RATE_LIMIT = "You've hit your limit · resets 5pm"


def user(text):
    return "user", text


def agent(text):
    return "agent", text


def ran(command, code=0, output=""):
    return "ran", (command, code, output)


def wrote(name):
    return "wrote", name


def planned(**steps):
    return "planned", [(text.replace("_", " "), status) for text, status in steps.items()]


def raw(**line):
    """A line in the agent's own format."""
    return "raw", line


CUT_OFF = "cut off", None


def write_session(name, directory, script, id="s1", at=None, branch="main"):
    """`at` is when it ended: by default, now."""
    at = int(time.time()) if at is None else at
    return _WRITERS[name](Path(directory), script, id, at, branch)


def _stamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")


def _save(path, lines, at):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    os.utime(path, (at, at))
    return path


def _todos(steps, key):
    return [{key: text, "status": status} for text, status in steps]


def claude_call(name, given, result="", **more):
    call = {"type": "tool_use", "id": "t", "name": name, "input": given}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": result}
    answer["is_error"] = more.pop("is_error", False)
    return [
        raw(type="assistant", message={"content": [call]}),
        raw(type="user", message={"content": [answer]}, **more),
    ]


def _claude_lines(directory, kind, what):
    if kind == "user":
        return [raw(type="user", message={"role": "user", "content": what})]
    if kind in ("agent", "cut off"):
        message = {"content": [{"type": "text", "text": what or RATE_LIMIT}]}
        return [raw(type="assistant", message=message, isApiErrorMessage=not what)]
    if kind == "ran":
        command, code, output = what
        result = f"Exit code {code}\n{output}" if code else output
        return claude_call("Bash", {"command": command}, result, is_error=bool(code))
    if kind == "wrote":
        return claude_call("Write", {"file_path": str(directory / what)})
    if kind == "planned":
        return claude_call("TodoWrite", {"todos": _todos(what, "content")})
    return [(kind, what)]


def _claude(directory, script, id, at, branch):
    about = {"sessionId": id, "cwd": str(directory), "gitBranch": branch, "timestamp": _stamp(at)}
    lines = [about | line for step in script for _, line in _claude_lines(directory, *step)]
    folder = Path.home() / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(directory))
    return _save(folder / f"{id}.jsonl", [{"type": "queue-operation"}, *lines], at)


def _codex_line(directory, kind, what):
    if kind == "raw":
        return what
    if kind == "planned":
        arguments = json.dumps({"plan": _todos(what, "step")})
        call = {"type": "function_call", "name": "update_plan", "arguments": arguments}
        return {"type": "response_item", "payload": call}
    if kind == "cut off":
        ended = {"type": "task_complete", "error": {"message": RATE_LIMIT}}
        return {"type": "event_msg", "payload": ended}
    if kind == "ran":
        item = {"type": "CommandExecution", "command": ["/bin/sh", "-lc", what[0]]}
        item |= {"exit_code": what[1], "aggregated_output": what[2]}
    elif kind == "wrote":
        item = {"type": "FileChange", "changes": {str(directory / what): {}}, "status": "completed"}
    else:
        item = {"type": f"{kind.title()}Message", "content": [{"type": "text", "text": what}]}
    return {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}


def write_codex(directory, script, id="s1", at=None, branch="main", source="cli"):
    at = int(time.time()) if at is None else at
    about = {"id": id, "cwd": str(directory), "source": source, "git": {"branch": branch}}
    lines = [{"type": "session_meta", "payload": about}]
    lines += [_codex_line(directory, *step) for step in script]
    path = Path.home() / ".codex/sessions/2030/01/02" / f"rollout-2030-01-02T10-00-00-{id}.jsonl"
    return _save(path, [{"timestamp": _stamp(at)} | line for line in lines], at)


def _gemini_call(directory, kind, what):
    if kind == "wrote":
        return {"name": "write_file", "args": {"file_path": str(directory / what)}}
    if kind == "planned":
        return {"name": "write_todos", "args": {"todos": _todos(what, "description")}}
    command, code, output = what
    report = f"Output: {output}\n" + (f"Exit Code: {code}\n" if code else "")
    result = [{"functionResponse": {"response": {"output": f"{report}Process Group PGID: 7"}}}]
    return {"name": "run_shell_command", "args": {"command": command}, "result": result}


def _gemini(directory, script, id, at, branch):
    folder, lines = Path.home() / ".gemini", [{"sessionId": id, "kind": "main"}]
    for number, (kind, what) in enumerate(script):
        line = {"id": f"m{number}", "timestamp": _stamp(at), "type": "gemini", "content": ""}
        if kind == "raw":
            lines.append(what)
        elif kind == "user":
            lines.append(line | {"type": "user", "content": [{"text": what}]})
        elif kind == "cut off":
            lines.append(line | {"type": "error", "content": RATE_LIMIT})
        elif kind == "agent":
            lines += [line | {"content": what}] * 2
        else:
            call = _gemini_call(directory, kind, what) | {"id": f"c{number}"}
            lines += [
                line | {"toolCalls": [call | {"status": s}]} for s in ("scheduled", "success")
            ]
        lines.append({"$set": {"lastUpdated": _stamp(at)}})
    path = _save(folder / "tmp" / directory.name / "chats" / f"session-1-{id}.jsonl", lines, at)
    known = folder / "projects.json"
    projects = json.loads(known.read_text())["projects"] if known.exists() else {}
    known.write_text(json.dumps({"projects": projects | {str(directory): directory.name}}))
    return path


def _insert(path, tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = OFF")
        with db:
            for table, rows in tables.items():
                name, columns = table.split("(")[0], table.count(",") + 1
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                db.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * columns)})", rows)
                if "session_id" in table:
                    key = "session_id, timestamp" if "timestamp" in table else "session_id"
                    db.execute(f"CREATE INDEX IF NOT EXISTS {name}_of ON {name} ({key})")
                if "message_id" in table:
                    db.execute(f"CREATE INDEX IF NOT EXISTS {name}_in ON {name} (message_id)")
    return path


def _opencode_part(directory, kind, what):
    if kind in ("user", "agent"):
        return {"type": "text", "text": what}
    if kind in ("raw", "cut off"):
        return what or {"type": "step-start"}
    if kind == "ran":
        tool, state = "bash", {"input": {"command": what[0]}, "output": what[2]}
        state["metadata"] = {"exit": what[1]}
    elif kind == "wrote":
        tool, state = "write", {"input": {"filePath": str(directory / what)}}
    else:
        tool, state = "todowrite", {"input": {"todos": _todos(what, "content")}}
    return {"type": "tool", "tool": tool, "state": state | {"status": "completed"}}


def _opencode(directory, script, id, at, branch):
    messages, parts = [], []
    for number, (kind, what) in enumerate(script):
        key, role = f"{id}-{number:05}", "user" if kind in ("user", "raw") else "assistant"
        messages.append((key, id, at * 1000, json.dumps({"role": role})))
        parts.append((key, key, id, at * 1000, json.dumps(_opencode_part(directory, kind, what))))
    tables = {
        "session(id, parent_id, directory, permission)": [(id, None, str(directory), None)],
        "message(id, session_id, time_created, data)": messages,
        "part(id, message_id, session_id, time_updated, data)": parts,
    }
    return _insert(Path.home() / ".local/share/opencode/opencode.db", tables)


def _hermes_messages(directory, kind, what):
    if kind in ("user", "agent", "cut off"):
        said = what or "API call failed after 3 retries: HTTP 429"
        return [("user" if kind == "user" else "assistant", said, None, None)]
    if kind == "ran":
        tool, given = "terminal", {"command": what[0]}
        result = {"output": what[2], "exit_code": what[1], "error": None}
    elif kind == "wrote":
        tool, given, result = "write_file", {}, {"files_modified": [str(directory / what)]}
    elif kind == "planned":
        tool, given, result = "todo", {}, {"todos": _todos(what, "content")}
    else:
        return [(what["role"], what["content"], None, None)]
    calls = json.dumps([{"id": "t", "function": {"name": tool, "arguments": json.dumps(given)}}])
    return [("assistant", "", calls, None), ("tool", json.dumps(result), None, tool)]


def _hermes(directory, script, id, at, branch):
    rows = [(id, *row, "t", at + 0.5) for s in script for row in _hermes_messages(directory, *s)]
    tables = {
        "sessions(id, cwd, git_branch)": [(id, str(directory), branch)],
        "messages(session_id, role, content, tool_calls, tool_name, tool_call_id, timestamp)": rows,
    }
    return _insert(Path.home() / ".hermes" / "state.db", tables)


def _copilot_events(directory, kind, what):
    if kind in ("user", "agent"):
        return [("user.message" if kind == "user" else "assistant.message", {"content": what})]
    if kind in ("raw", "cut off"):
        return [
            (what["type"], what["data"]) if what else ("session.error", {"message": RATE_LIMIT})
        ]
    given, result = {}, {}
    if kind == "ran":
        report = f"{what[2]}\n<shellId: 0 completed with exit code {what[1]}>"
        given, result = {"command": what[0]}, {"result": {"content": report}}
    elif kind == "wrote":
        result = {"fileEdits": [{"path": str(directory / what)}]}
    return [
        ("tool.execution_start", {"toolCallId": "t", "arguments": given}),
        ("tool.execution_complete", {"toolCallId": "t", **result}),
    ]


def _copilot(directory, script, id, at, branch):
    folder = Path.home() / ".copilot" / "session-state" / id
    start = {"sessionId": id, "context": {"cwd": str(directory), "branch": branch}}
    events = [event for step in script for event in _copilot_events(directory, *step)]
    for steps in [what for kind, what in script if kind == "planned"][-1:]:
        rows = [(text, status.replace("completed", "done")) for text, status in steps]
        _insert(folder / "session.db", {"todos(title, status)": rows})
    lines = [
        {"type": type, "data": data, "timestamp": _stamp(at)}
        for type, data in [("session.start", start), *events]
    ]
    return _save(folder / "events.jsonl", lines, at)


_WRITERS = {
    "claude": _claude,
    "codex": write_codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "hermes": _hermes,
    "copilot": _copilot,
}
READ_AGENTS = tuple(_WRITERS)
