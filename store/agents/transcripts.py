"""Finds and reads the transcripts that agents keep. Their files and databases are only read."""

from __future__ import annotations

import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from glob import escape, iglob
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from aimem.store.agents import claude, copilot, gemini
from aimem.store.agents.conversation import Conversation, Step
from aimem.store.agents.vendor import Payload, command_event, edit_event
from aimem.store.base.errors import KB, MB
from aimem.store.base.settings import agent_folder

Row = dict[str, Any]
_LONGEST_LINE = 16 * MB
_HEAD, _TAIL = 2 * MB, 32 * KB  # The most that a glance reads at either end.
# Lines that hold nothing for us. Any other type that no reader knows is counted as skipped.
_CLAUDE_BOOKKEEPING = (
    r"system|summary|progress|tag|mode|pr-link|tools-used|call-started|last-prompt|queue-operation"
    r"|(?:api|agent|file-history|attribution|content|worktree|atis|cost)-.*|.*-(?:title|mode)"
)
_CODEX_BOOKKEEPING = ("turn_context", "compacted", "world_state", "token_usage_record")
_REFUSAL = r"(?s)The user doesn.t want to proceed.{0,300}?the user said:\s*(.*)"
_STEERING = r"(?s)\n\[OUT-OF-BAND USER MESSAGE[^\]]*\](.*)\[/OUT-OF-BAND USER MESSAGE\]\s*$"
_SCRIPTED_STEP = r'step"?: ?("(?:[^"\\]|\\.)*+"), ?"?status"?: ?"(\w+)"'


class Transcript(NamedTuple):
    """Where one session is written down."""

    agent: str
    path: str
    stamp: str  # Changes whenever the session does.
    size: int
    time: int
    row: str = ""  # The session's id, in a database of many.
    directory: str = ""  # Where it ran, if its place tells that.

    def read(self, wanted: Callable[[Conversation], bool] | None = None) -> Conversation:
        """All of it; with `wanted`, only its ends, and only its origin if that says no."""
        talk = Conversation(self.agent, self.row, self.directory)
        try:
            if self.row:
                with closing(_opened(self.path)) as db:
                    _DATABASES[self.agent](talk, db, wanted is not None)
                talk.at(self.time if wanted else None)
            else:
                with open(self.path, "rb", 8 * KB if wanted else 256 * KB) as file:
                    if wanted:
                        _glance(talk, file, wanted)
                    else:
                        _feed(talk, _lines(file))
                if self.agent == "copilot" and not wanted:
                    _copilot_plan(talk, Path(self.path).with_name("session.db"))
        except (OSError, sqlite3.Error):
            talk.skipped += 1
        return talk


def find_transcripts(roots: Iterable[Path] | None) -> list[Transcript]:
    """Newest first, those that may be of sessions under these folders; with None, all."""
    slugs = [""] if roots is None else [claude.slug(str(r))[: claude.LONGEST_SLUG] for r in roots]
    found = [
        *(t for slug in slugs for t in _files("claude", f"projects/{slug}*/*.jsonl")),
        *_files("codex", "sessions/*/*/*/rollout-*.jsonl"),
        *_files("codex", "archived_sessions/rollout-*.jsonl"),
        *_files("copilot", "session-state/*/events.jsonl"),
        *_gemini_files(),
        *_opencode_sessions(),
        *_hermes_sessions(),
    ]
    return sorted(set(found), key=lambda each: (each.time, each.path, each.row), reverse=True)


def is_unattended(agent: str, session: str, hook: Payload | None = None) -> bool:
    """Whether a run has no user at it, as far as the agent lets that be seen."""
    hook = hook or Payload(None)
    if agent == "claude":
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")
    if agent == "gemini":  # Only then does it put the start hook's text into the prompt.
        return hook["prompt"].text.startswith("<hook_context>")
    if agent == "codex" and os.path.isfile(path := hook["transcript_path"].text):
        found = [Transcript(agent, path, "", 0, 0)]
    elif agent == "codex":
        found = list(_files(agent, f"sessions/*/*/*/rollout-*{escape(session)}.jsonl"))
    else:
        found = _opencode_sessions(session) if agent == "opencode" else []
    return any(each.read(lambda talk: False).is_unattended for each in found)


def _files(agent: str, pattern: str, directory: str = "") -> Iterator[Transcript]:
    for path in iglob(os.path.join(escape(str(agent_folder(agent))), pattern)):
        with suppress(OSError):
            status = os.stat(path)
            if status.st_size:  # Which a pipe, that would never open, has not.
                stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
                time = int(status.st_mtime)
                yield Transcript(agent, path, stamp, status.st_size, time, "", directory)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    if file.name.endswith(".json"):  # An older Gemini CLI's, which is one object.
        yield file.read(_LONGEST_LINE)
        return
    while line := file.readline(_LONGEST_LINE):
        yield line
        while line and not line.endswith(b"\n"):
            line = file.readline(_LONGEST_LINE)


def _feed(talk: Conversation, lines: Iterable[bytes]) -> None:
    take = _FORMATS[talk.agent]
    for line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            talk.skipped += not line.isspace()
            continue
        if isinstance(record, dict):
            talk.at(record.get("timestamp"))
        talk.skipped += not (isinstance(record, dict) and take(talk, Payload(record)))


def _glance(talk: Conversation, file: BinaryIO, wanted: Callable[[Conversation], bool]) -> None:
    for line in _lines(file):
        _feed(talk, [line])
        if talk.is_delegated or (talk.directory and not wanted(talk)):
            return
        if talk.has_begun or file.tell() > _HEAD:
            break
    head, turns = file.tell(), len(talk.turns)
    start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, head))
    dated = [line for line in file.read().split(b"\n")[start > head :] if b'"timestamp"' in line]
    _feed(talk, dated[-2:])
    del talk.turns[turns:]


# A reader takes one line, and says whether it knows that type of line.


def _claude(talk: Conversation, line: Payload) -> bool:
    kind = line["type"].text
    if kind not in ("user", "assistant", "attachment"):
        return re.fullmatch(_CLAUDE_BOOKKEEPING, kind) is not None
    if line["isSidechain"]:
        return True
    # A session that was forked opens with its parent's lines, so the last id is its own.
    talk.session = line["sessionId"].text or talk.session
    talk.directory = talk.directory or line["cwd"].text
    talk.branch = line["gitBranch"].text or talk.branch
    if kind == "attachment":
        # What the user typed while the agent was at work.
        queued = line["attachment"]
        is_prompt = queued["commandMode"].text in ("prompt", "") and _is_human(queued)
        if queued["type"].text == "queued_command" and is_prompt:
            talk.hear_user(queued["prompt"].prose)
        return True
    message = line["message"]
    content = message["content"]
    if kind == "user" and _is_human(line) and not line["isCompactSummary"]:
        talk.hear_user(_slash_command(content.prose))
    elif kind == "assistant" and not line["isApiErrorMessage"]:
        talk.hear_agent("" if message["model"].text == "<synthetic>" else content.prose)
    for block in content.items:
        if block["type"].text == "tool_use":
            talk.calls[block["id"].text] = block
        elif call := talk.calls.pop(block["tool_use_id"].text, None):
            _claude_result(talk, call["name"].text, call["input"], block, line["toolUseResult"])
    return True


def _is_human(record: Payload) -> bool:
    return not record["isMeta"] and record["origin"]["kind"].text in ("", "human")


def _slash_command(text: str) -> str:
    """A command that the model carries out, as it was typed. The client's own open otherwise."""
    parts = r"(?s)<command-message>.{0,300}?<command-name>(.{0,200}?)</.{0,99}?<command-args>(.*)</"
    return f"{found[1]} {found[2]}" if (found := re.match(parts, text)) else text


def _claude_result(
    talk: Conversation, tool: str, given: Payload, result: Payload, details: Payload
) -> None:
    if result["is_error"]:
        if refusal := re.match(_REFUSAL, said := result["content"].prose):
            talk.hear_user(refusal[1])
        return talk.note(claude.tool_failed(tool, given, said))
    talk.note(claude.tool_done(tool, given))
    if tool == "TodoWrite":
        talk.plan(given["todos"], "content")
    elif tool == "TaskCreate":
        numbered = re.search(r"#(\w+)", result["content"].prose)
        id = details["task"]["id"].text or (numbered[1] if numbered else str(len(talk.steps) + 1))
        talk.steps[id] = Step(given["subject"].text, "pending")
    elif tool == "TaskUpdate" and (step := talk.steps.get(id := given["taskId"].text)):
        talk.steps[id] = Step(
            given["subject"].text or step.text, given["status"].text or step.status
        )
        if given["status"].text == "deleted":
            del talk.steps[id]
    elif tool == "ExitPlanMode":
        talk.proposal = details["plan"].text or given["plan"].text
    elif tool == "AskUserQuestion":
        for question in details["answers"].names:
            talk.hear_user(details["answers"][question].text, question)


def _codex(talk: Conversation, line: Payload) -> bool:
    kind, record = line["type"].text, line["payload"]
    if kind == "session_meta" and not talk.session:
        talk.session, talk.directory = record["id"].text, record["cwd"].text
        talk.branch = record["git"]["branch"].text
        talk.is_delegated = bool(record["source"]["subagent"])
        talk.is_unattended = record["source"].text == "exec"
    elif kind == "event_msg":
        _codex_item(talk, record["item"] if record["type"].text == "item_completed" else record)
    # Of these only the plan is read: they mix injected text in with the user's.
    elif kind == "response_item" and record["name"].text == "update_plan":
        talk.plan(record["arguments"]["plan"], "step")
    elif kind == "response_item" and "tools.update_plan(" in (script := record["input"].text):
        found = re.findall(_SCRIPTED_STEP, script)
        steps = [{"step": Payload.parse(step).text, "status": status} for step, status in found]
        talk.plan(Payload(steps), "step")
    return kind in ("session_meta", "event_msg", "response_item", *_CODEX_BOOKKEEPING)


def _codex_item(talk: Conversation, item: Payload) -> None:
    match item["type"].text:
        case "UserMessage" | "user_message":
            talk.hear_user(item["content"].prose or item["message"].text)
        case "AgentMessage" | "agent_message":
            talk.hear_agent(item["content"].prose or item["message"].text)
        case "CommandExecution":
            command = _without_shell([word.text for word in item["command"].items])
            output = item["aggregated_output"].text
            talk.note(command_event(command, item["exit_code"].number, output))
        case "FileChange" if item["status"].text == "completed":
            talk.note(edit_event(item["changes"].names))
        case "Plan":
            talk.proposal = item["text"].text


def _without_shell(argv: list[str]) -> str:
    """The command as the model wrote it."""
    import shlex

    through_shell = len(argv) >= 3 and argv[-2] in ("-c", "-lc", "-Command")
    return argv[-1] if through_shell else shlex.join(argv)


def _gemini_files() -> Iterator[Transcript]:
    projects = Payload.load(agent_folder("gemini") / "projects.json")["projects"]
    for directory in projects.names:
        chats = f"tmp/{escape(projects[directory].text)}/chats/session-*.json*"
        yield from _files("gemini", chats, directory)


def _gemini(talk: Conversation, line: Payload) -> bool:
    kind, id = line["type"].text, line["id"].text
    if line["sessionId"]:
        talk.session, talk.is_delegated = line["sessionId"].text, line["kind"].text == "subagent"
        talk.at(line["startTime"].text)
        for message in line["messages"].items:
            talk.at(message["timestamp"].text)
            _gemini(talk, message)
        return True
    # A message is written again as it grows. A turn that failed is rewound, yet was said.
    said = line["displayContent"].prose or line["content"].prose
    if said and kind in ("user", "gemini") and not (id and id in talk.handled):
        (talk.hear_user if kind == "user" else talk.hear_agent)(said)
        talk.handled.add(id)
    for call in line["toolCalls"].items:
        key = call["id"].text
        if call["status"].text == "success" and not (key and key in talk.handled):
            talk.handled.add(key)
            _gemini_result(talk, call["name"].text, call["args"], call["result"].items)
    known = kind in ("user", "gemini", "info", "warning", "error")
    return known or any(name.startswith("$") for name in line.names)


def _gemini_result(talk: Conversation, tool: str, given: Payload, results: list[Payload]) -> None:
    talk.note(edit_event([given["file_path"].text]) if tool in ("write_file", "replace") else ())
    if tool == "write_todos":
        talk.plan(given["todos"], "description")
    elif tool == "run_shell_command" and results and not given["is_background"]:
        report = results[0]["functionResponse"]["response"]["output"].text
        outcome = gemini.shell_outcome(report.partition("<hook_context>")[0])
        talk.note(command_event(given["command"].text, *outcome))


def _copilot(talk: Conversation, line: Payload) -> bool:
    kind, record = line["type"].text, line["data"]
    is_own = not (line["agentId"] or record["parentToolCallId"])  # Or else a subagent's.
    if kind == "session.start":
        talk.session, talk.directory = record["sessionId"].text, record["context"]["cwd"].text
    elif kind == "user.message" and is_own and not record["isAutopilotContinuation"]:
        talk.hear_user(record["content"].text if record["source"].text in ("", "user") else "")
    elif kind == "assistant.message" and is_own:
        talk.hear_agent(record["content"].text)
    elif kind == "tool.execution_start":
        talk.calls[record["toolCallId"].text] = record["arguments"]
    elif kind == "tool.execution_complete":
        command = talk.calls.pop(record["toolCallId"].text, Payload(None))["command"].text
        talk.note(command_event(command, *copilot.shell_outcome(record["result"]["content"].text)))
        talk.note(edit_event(edit["path"].text for edit in record["fileEdits"].items))
    talk.branch = record["context"]["branch"].text or talk.branch
    return "." in kind or kind == "abort"  # It has over a hundred types, nearly all so named.


def _copilot_plan(talk: Conversation, path: Path) -> None:
    """The model keeps its to-do list in a table, with SQL of its own."""
    rows = _rows(path, "SELECT title, replace(status, 'done', 'completed') AS status FROM todos")
    talk.plan(Payload(rows), "title")


def _opened(path: str) -> sqlite3.Connection:
    # Even to read, SQLite would make a log beside a database that has none, and leave it there.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    db = sqlite3.connect(f"{Path(path).absolute().as_uri()}?{mode}", uri=True, timeout=1)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.row_factory = lambda cursor, row: {
        column[0]: value for column, value in zip(cursor.description, row, strict=True)
    }
    return db


def _rows(path: Path, sql: str, *params: str) -> list[Row]:
    """Nothing from a database that is absent, damaged, or laid out as we do not know."""
    if path.is_file():
        with suppress(sqlite3.Error), closing(_opened(str(path))) as db:
            return db.execute(sql, params).fetchall()
    return []


def _stored(agent: str, path: Path, row: Row, directory: object) -> Transcript:
    dated = Conversation(agent)
    dated.at(row["latest"])
    stamp, size = f"{row['parts']}:{row['latest']}", row["parts"] * KB
    return Transcript(agent, str(path), stamp, size, dated.ended, str(row["id"]), str(directory))


def _opencode_sessions(only: str = "") -> list[Transcript]:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    path = Path(data, "opencode", "opencode.db")
    sql = (
        "SELECT s.*, (SELECT count(*) FROM part WHERE session_id = s.id) AS parts, "
        "(SELECT time_updated FROM part WHERE session_id = s.id ORDER BY rowid DESC) AS latest "
        "FROM session AS s WHERE ?1 IN ('', s.id)"
    )
    own = [row for row in _rows(path, sql, only) if not row.get("parent_id")]
    return [_stored("opencode", path, row, row.get("directory")) for row in own]


def _opencode(talk: Conversation, db: sqlite3.Connection, briefly: bool) -> None:
    for session in db.execute("SELECT * FROM session WHERE id = ?", [talk.session]):
        talk.is_unattended = any(
            (rule["permission"].text, rule["action"].text) == ("question", "deny")
            for rule in Payload.parse(str(session.get("permission"))).items
        )
    messages = "SELECT * FROM message WHERE session_id = ? ORDER BY time_created, id"
    for row in db.execute(messages, [talk.session]):
        if briefly and talk.has_begun:
            return
        talk.at(row["time_created"])
        message, said = Payload.parse(str(row["data"])), []
        for stored in db.execute(
            "SELECT * FROM part WHERE message_id = ? ORDER BY id", [row["id"]]
        ):
            part = Payload.parse(str(stored["data"]))
            talk.skipped += not part["type"]
            if part["type"].text == "text" and not (part["synthetic"] or part["ignored"]):
                said.append(part["text"].text)
            elif part["state"]["status"].text == "completed":
                _opencode_result(talk, part["tool"].text, part["state"])
        text = "\n".join(said)
        if message["role"].text == "user":  # `opencode run` puts quotes around an argument.
            talk.hear_user(Payload.parse(text).text or text)
        elif not message["summary"]:
            talk.hear_agent(text)


def _opencode_result(talk: Conversation, tool: str, state: Payload) -> None:
    given, about = state["input"], state["metadata"]
    output = about["output"].text or state["output"].text
    talk.note(command_event(given["command"].text, about["exit"].number, output))
    if tool == "todowrite":
        talk.plan(given["todos"], "content")
    elif tool in ("write", "edit", "multiedit", "apply_patch"):
        talk.note(edit_event(each["filePath"].text for each in (given, *about["files"].items)))


def _hermes_sessions() -> list[Transcript]:
    path = agent_folder("hermes") / "state.db"
    sql = (
        "SELECT s.id, s.cwd, count(*) AS parts, max(m.timestamp) AS latest "
        "FROM sessions AS s JOIN messages AS m ON m.session_id = s.id GROUP BY s.id"
    )
    return [_stored("hermes", path, row, row.get("cwd")) for row in _rows(path, sql)]


def _hermes(talk: Conversation, db: sqlite3.Connection, briefly: bool) -> None:
    chain, id = list[str](), talk.session
    while id not in chain and (
        row := db.execute("SELECT * FROM sessions WHERE id = ?", [id]).fetchone()
    ):
        if chain and row.get("end_reason") != "compression":  # Which goes on under a new id.
            break
        talk.is_delegated |= "_delegate_from" in str(row.get("model_config"))
        talk.branch = talk.branch or str(row.get("git_branch") or "")
        chain.insert(0, id)
        id = row.get("parent_session_id")
    for id in chain:
        for row in db.execute("SELECT * FROM messages WHERE session_id = ? ORDER BY rowid", [id]):
            if briefly and talk.has_begun:
                return
            talk.at(row.get("timestamp"))
            if row.get("active") != 0 or row.get("compacted"):  # Or else it was undone.
                _hermes_message(talk, Payload(row))


def _hermes_message(talk: Conversation, message: Payload) -> None:
    role, content = message["role"].text, message["content"].text
    if role == "user":
        talk.hear_user(content)
    elif role == "assistant":
        talk.hear_agent("" if content.startswith("[CONTEXT COMPACTION") else content)
        for call in Payload.parse(message["tool_calls"].text).items:
            talk.calls[call["id"].text] = call["function"]["arguments"]
    elif role == "tool":
        if steering := re.search(_STEERING, content):  # Typed while the tool ran.
            talk.hear_user(steering[1])
        result = Payload.parse(content[: steering.start()] if steering else content)
        given = talk.calls.pop(message["tool_call_id"].text, Payload(None))
        code = None if given["background"] or result["error"] else result["exit_code"].number
        talk.note(command_event(given["command"].text, code, result["output"].text))
        talk.note(edit_event(file.text for file in result["files_modified"].items))
        if message["tool_name"].text == "todo" and result["todos"]:  # The list, after any merge.
            talk.plan(result["todos"], "content")
    else:
        talk.skipped += role not in ("system", "session_meta")


_FORMATS = {"claude": _claude, "codex": _codex, "gemini": _gemini, "copilot": _copilot}
_DATABASES = {"opencode": _opencode, "hermes": _hermes}
