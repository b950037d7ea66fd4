"""Runs the user's own agent on a task: unattended, read-only and off the record."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.agents.vendor import Payload
from aimem.store.audit.task import answer_schema, parse_answers
from aimem.store.base.errors import AimemError, InvalidInput
from aimem.store.base.redaction import redact
from aimem.store.base.text import one_line, without_colours

# Where its hooks cannot be switched off, ours see this and stay silent.
_OFF_THE_RECORD = {"AIMEM_HOOKS": "off", "AIMEM_CAPTURE": "off", "NO_COLOR": "1"}
_LIMITED = r"(?i)\b429\b|rate.?limit|usage.?limit|quota|too many requests|hit your .{0,20}limit"
_LOGGED_OUT = r"(?i)\b40[13]\b|\blog(?:ged)? ?in\b|authenticat|auth method|unauthori[sz]ed|api.?key"
# Plan mode is no help: unattended, the model may leave it, and then every tool is approved.
_GEMINI_POLICY = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 999
"""
_OPENCODE_RULES = {"*": "deny", **dict.fromkeys(("read", "grep", "glob", "list"), "allow")}


class AgentFailed(AimemError):
    """It gave no answers."""


class _Reply(NamedTuple):
    text: str
    error: str = ""


class Reader:
    """One agent's command line. Making it starts nothing, but fails if that is not installed."""

    def __init__(self, agent: str, root: Path) -> None:
        if agent not in _WAYS:
            raise InvalidInput(
                f"{agent[:40]!r} cannot run an audit. Choose from {', '.join(_WAYS)}."
            )
        if not (program := shutil.which(agent)):
            raise AgentFailed(
                f"`{agent}` is not on the PATH. Install it, or give the task that "
                "`aimem audit --format markdown` prints to any agent."
            )
        self._agent, self._program, self._root = agent, os.path.abspath(program), root
        self._timeout = 0.0

    def ask(self, task: str, timeout: float) -> list[Any]:
        self._timeout = timeout
        with tempfile.TemporaryDirectory(prefix="aimem-audit-") as folder:
            reply = _WAYS[self._agent](self, task, Path(folder))
        if reply.error:
            raise self._failure(reply.error)
        try:
            return parse_answers(reply.text)
        except InvalidInput:
            said = _excerpt(reply.text) or "nothing"
            raise AgentFailed(
                f"{self._agent}'s reply is no list of answers. It said: {said}"
            ) from None

    def run(
        self, arguments: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
    ) -> _Reply:
        """What it printed and, if it failed, its complaint."""
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                [self._program, *arguments],
                cwd=self._root,
                env={**os.environ, **_OFF_THE_RECORD, "PWD": str(self._root), **(env or {})},
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,  # So that it can be stopped with all that it started.
            )
        except OSError as error:
            raise AgentFailed(f"Cannot run {self._program}: {error.strerror}.") from error
        with process:
            try:
                printed = process.communicate(stdin.encode(errors="replace"), self._timeout)
            except subprocess.TimeoutExpired:
                raise AgentFailed(
                    f"{self._agent} gave no answer in {self._timeout:g} s, and was stopped. "
                    "--timeout gives it longer."
                ) from None
            finally:
                _stop(process)
        out, complaint = (without_colours(each.decode(errors="replace")) for each in printed)
        complaint = complaint.strip() or f"It exited with {process.returncode}."
        return _Reply(out, complaint if process.returncode else "")

    def _failure(self, error: str) -> AgentFailed:
        agent, said = self._agent, _excerpt(error)
        if re.search(_LIMITED, said):
            return AgentFailed(f"{agent} has reached a rate limit. Try later. It said: {said}")
        if re.search(_LOGGED_OUT, said):
            return AgentFailed(
                f"{agent} is not logged in. Run `{agent}` to log in. It said: {said}"
            )
        return AgentFailed(f"{agent} failed. It said: {said}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _excerpt(text: str) -> str:
    lines = [line for line in redact(text[-8000:]).splitlines() if not re.match(r"\s+at |$", line)]
    return one_line(" ".join(lines[-3:]), 400)


def _claude(reader: Reader, task: str, folder: Path) -> _Reply:
    # Safe mode leaves out hooks and plugins, and CLAUDE.md, which is what is being judged.
    options = ["--safe-mode", "--no-session-persistence", "--strict-mcp-config"]
    options += ["--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk"]
    options += ["--output-format", "json", "--json-schema", json.dumps(answer_schema())]
    # Else it would send along each file that a statement or a hunk names as `@path`.
    printed = reader.run(["-p", *options], task, {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})
    result = Payload.parse(printed.text)
    result = result.items[-1] if result.items else result  # The setting `verbose` lists every step.
    if result["is_error"] or printed.error:
        errors = [each.text for each in result["errors"].items]
        return _Reply("", result["result"].text or " ".join(errors) or printed.error or "nothing")
    answers = result["structured_output"].table
    return _Reply(json.dumps(answers) if answers else result["result"].text or printed.text)


def _codex(reader: Reader, task: str, folder: Path) -> _Reply:
    schema = folder / "schema.json"
    schema.write_text(json.dumps(answer_schema()))
    settings = ["features.hooks=false", "features.plugins=false", "features.apps=false"]
    settings += ["project_doc_max_bytes=0", 'approval_policy="never"', 'web_search="disabled"']
    overrides = [word for setting in settings for word in ("-c", setting)]
    # The sandbox does not bind MCP servers, and no one setting turns them all off.
    listed = reader.run(["mcp", "list", "--json", *overrides])
    if listed.error:
        return listed
    names = [json.dumps(server["name"].text) for server in Payload.parse(listed.text).items]
    servers = ", ".join(f"{name} = {{ enabled = false }}" for name in names)
    options = ["-s", "read-only", "--ignore-rules", "--ephemeral", "--json", *overrides]
    options += ["-c", f"mcp_servers={{{servers}}}", "--output-schema", str(schema)]
    printed = reader.run(["exec", *options, "-"], task)
    events = list(map(Payload.parse, printed.text.split("\n")))
    items = [event["item"] for event in events if event["item"]["type"].text == "agent_message"]
    errors = [event["error"]["message"].text for event in events if event["error"]]
    return _Reply(items[-1]["text"].text if items else "", errors[-1] if errors else printed.error)


def _gemini(reader: Reader, task: str, folder: Path) -> _Reply:
    policy = folder / "read-only.toml"
    policy.write_text(_GEMINI_POLICY)
    options = ["--approval-mode", "default", "--policy", str(policy), "-o", "json"]
    options += ["--allowed-mcp-server-names", "none", "--extensions", "none"]
    # It reads a file for each `@path` in a prompt, unless the sign is escaped.
    printed = reader.run([*options, "-p", "Do the task above."], task.replace("@", "\\@"))
    result = Payload.parse(printed.text or printed.error[printed.error.rfind("\n{") + 1 :])
    response = re.sub(r"\\+@", "@", result["response"].text)  # The model sees the escape too.
    return _Reply(response, result["error"]["message"].text or printed.error)


def _opencode(reader: Reader, task: str, folder: Path) -> _Reply:
    # An agent of our own, as the rules of the user's agents would outrank general ones.
    agent = {"mode": "primary", "permission": _OPENCODE_RULES}
    given = Payload.parse(os.environ.get("OPENCODE_CONFIG_CONTENT", "")).table
    config = json.dumps(given | {"agent": {"aimem-audit": agent}})
    env = {"OPENCODE_PERMISSION": json.dumps(_OPENCODE_RULES), "OPENCODE_CONFIG_CONTENT": config}
    printed = reader.run(["run", "--pure", "--agent", "aimem-audit", "--format", "json"], task, env)
    events = list(map(Payload.parse, printed.text.split("\n")))
    texts = [event["part"]["text"].text for event in events if event["type"].text == "text"]
    errors = [event["error"]["data"] for event in events if event["type"].text == "error"]
    said = [f"{e['statusCode'].number or ''} {e['message'].text or 'an error'}" for e in errors]
    return _Reply(texts[-1] if texts else "", said[-1] if said else printed.error)


_WAYS: dict[str, Callable[[Reader, str, Path], _Reply]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
}
