"""Every tool, through the SDK's own client."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from mcp.types import Implementation

from aimem.headless.mcp_server import Service, build_server
from aimem.headless.mcp_tools import TOOLS, read_arguments
from aimem.store import InvalidInput, Store
from tests.auditing import answer, drift
from tests.support import SCRIPTS

GENERATIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, meta=None, **arguments):
        return await self._text(tool, arguments, meta, fails=False)

    async def error(self, tool, **arguments):
        return await self._text(tool, arguments, None, fails=True)

    async def _text(self, tool, arguments, meta, fails):
        result = await self.client.call_tool(tool, arguments, meta=meta)
        [content] = result.content
        assert (result.is_error, result.structured_content) == (fails, None), content.text
        return content.text


@pytest.fixture
def connect(repo):
    @asynccontextmanager
    async def connected(name="claude-code", agent=None):
        with closing(Service(str(repo.root), agent=agent)) as service:
            info = Implementation(name=name, version="1")
            async with Client(build_server(service), client_info=info) as client:
                yield Agent(client)

    return connected


def id_in(text):
    return re.search(r"ctx_\w+", text)[0]


@pytest.mark.parametrize(("mode", "revision"), GENERATIONS.items())
async def test_every_tool_works_over_stdio_in_both_generations(repo, store, mode, revision):
    command = StdioServerParameters(
        command=str(SCRIPTS / "aimem"), args=["mcp"], cwd=repo.root, env=dict(os.environ)
    )
    store.tasks.start("auth")
    info = Implementation(name="codex-mcp-client", version="1")
    async with Client(command, mode=mode, client_info=info) as client:
        agent = Agent(client)
        assert client.protocol_version == revision
        assert "Remember" in client.instructions
        decision = id_in(await agent("remember", text="Use argon2id", tier="decision"))
        mistake = id_in(await agent("remember", text="Staging is on port 81"))
        assert decision in await agent("recall", query="argn")
        await agent("confirm", id=decision)
        await agent("forget", id=mistake, reason="It moved")
        assert mistake not in await agent("recall")
        await agent("handoff", note="Migrate old hashes", to="claude")
        assert "Finished auth" in await agent("finish_task", outcome="Logins use argon2id")

    assert store.get(decision).created_by == "codex"
    assert store.get(decision).confirmed_at
    assert store.get(mistake).details == {"expired_because": "It moved"}
    assert [task.state for task in store.tasks.list()] == ["done"]
    assert "Migrate old hashes" in store.briefs.compose(agent="claude").text


def test_every_line_is_json_rpc_for_a_client_that_gives_up_its_probe_of_a_new_store(repo):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    modern = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in modern.items()}
    messages = [
        {"id": 0, "method": "server/discover", "params": {"_meta": meta}},
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "x", "version": "1"}},
        },
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "remember", "arguments": {"text": "Hi"}},
        },
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([SCRIPTS / "aimem", "mcp"], cwd=repo.root, text=True, **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0", **m}) + "\n" for m in messages)
        server.stdin.flush()
        answers = [json.loads(server.stdout.readline()) for _ in range(3)]
        server.terminate()  # As clients do, with the input still open.
        assert server.wait(30) == 0 or os.name == "nt"
    assert [answer["id"] for answer in answers] == [0, 1, 2]
    assert "2026-07-28" in answers[0]["result"]["supportedVersions"]
    assert answers[1]["result"]["protocolVersion"] == "2025-06-18"
    with Store.open(repo.root) as store:
        assert [memory.created_by for memory in store.search("Hi")] == ["x"]


async def test_an_agent_gets_the_audit_and_answers_it(connect, repo, store):
    drift(repo)
    async with connect() as agent:
        id = id_in(await agent("audit"))
        assert "does not hold" in await agent("audit", answers=[answer(id, quote="RETRIES = 9")])
        assert "1 false" in await agent("audit", answers=json.dumps([answer(id)]))
        assert "nothing to audit" in await agent("audit")
    assert store.get(id).check.problems[0].evidence.startswith("claude read it as false")


async def test_the_tool_list_is_small_flat_and_annotated(connect):
    async with connect() as agent:
        listed = await agent.client.list_tools()
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True).encode()) < 5000
    assert {tool.name: list(tool.input_schema["properties"]) for tool in listed.tools} == {
        "recall": ["query", "tier", "limit", "path"],
        "remember": ["text", "tier", "rationale", "topics", "anchors", "supersedes"],
        "confirm": ["id"],
        "forget": ["id", "reason"],
        "handoff": ["note", "to"],
        "finish_task": ["outcome"],
        "audit": ["limit", "answers"],
    }
    for tool in listed.tools:
        hints = tool.annotations
        assert hints.read_only_hint == (tool.name == "recall")
        assert (hints.destructive_hint, hints.open_world_hint) == (False, False)


@pytest.mark.parametrize("topics", ['["ci","db"]', "ci, db", ["ci", "db"]])
async def test_loosely_typed_arguments_are_coerced(connect, store, topics):
    async with connect() as agent:
        for text in ("Build one", "Build two"):
            said = await agent("remember", text=text, topics=topics, tier="Facts", supersedes="")
        found = await agent("recall", query="build", limit="1", tier=None, wait_for_previous=True)
    assert store.get(id_in(said)).topics == ("ci", "db")
    assert found.count("[ctx_") == 1
    assert "Ignored" not in found


async def test_a_call_that_fails_says_why_and_stores_nothing(connect, store):
    async with connect() as agent:
        assert "needs some text" in await agent.error("remember", text="  ")
        assert "`text` is missing" in await agent.error("remember")
        assert "fact, decision, ephemera" in await agent.error("remember", text="A", tier="banana")
        assert "64 kB" in await agent.error("remember", text="a" * 70_000)
        assert "whole number" in await agent.error("recall", limit="many")
        assert "No memory" in await agent.error("confirm", id="ctx_zzzz")
        assert "claude, codex" in await agent.error("handoff", note="Go", to="nobody")
        assert "Say what" in await agent.error("finish_task", outcome=" ")
        with pytest.raises(MCPError, match="not a tool") as unknown:
            await agent.error("purge", id="ctx_zzzz")
        assert unknown.value.code == -32602
    assert store.search(everything=True) == []


async def test_a_damaged_store_is_an_error_to_tools_and_silence_to_hooks(connect, tmp_path):
    (tmp_path / "aimem").mkdir()
    (tmp_path / "aimem" / "aimem.db").write_bytes(b"garbage" * 1000)
    async with connect() as agent:
        assert "aimem doctor" in await agent.error("recall")
        assert await agent("hook", hook_event_name="Stop", session_id="s") == ""
    assert "Stop" in (tmp_path / "aimem" / "hook-errors.log").read_text()


@pytest.mark.parametrize(
    ("client", "flag", "author"),
    [
        ("gemini-cli-mcp-client", None, "gemini"),
        ("zed", None, "zed"),
        ("zed", "cursor", "cursor"),
        ("user", "user", "mcp-client"),
    ],
)
async def test_a_write_records_its_agent_and_session(connect, store, client, flag, author):
    async with connect(client, flag) as agent:
        memory = store.get(id_in(await agent("remember", {"threadId": "t1"}, text="Use tabs")))
    assert (memory.created_by, memory.session) == (author, "t1")


async def test_an_agent_cannot_pin_and_its_change_to_a_pin_is_held(connect, store):
    pin = store.add("Queue is Redis", pinned=True)
    async with connect() as agent:
        assert "Held for the user" in await agent("forget", id=pin.id)
        assert "Held for the user" in await agent("remember", text="It is NATS", supersedes=pin.id)
        said = await agent("remember", text="Use tabs", pinned=True)
        brief = await agent("recall") + await agent("recall", query="is:held")
    assert "Redis" in brief
    assert "NATS" not in brief
    assert "no such argument: pinned" in said
    assert not store.get(id_in(said)).pinned


async def test_an_agent_is_told_of_a_redaction_and_of_the_rate_limit(connect, store):
    store.home.settings.write_text("agent_writes_per_hour = 1")
    async with connect() as agent:
        assert "redacted" in await agent("remember", text="Use postgres://u:pw@host")
        assert "rate limit" in await agent.error("remember", text="One more")


async def test_an_agent_with_no_hooks_gets_its_handoff_from_recall(connect):
    async with connect() as sender:
        await sender("handoff", note="Migrate old hashes")
        assert "Migrate" not in await sender("recall")
    async with connect("opencode") as first, connect("opencode") as second:
        assert "Migrate" in await first("recall")
        assert "Migrate" not in await second("recall")
        assert "Migrate" in await first("recall")


async def test_what_the_hook_tool_captures_is_in_that_sessions_handoff(connect, store):
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "Move logins to argon2id"}
    async with connect() as agent:
        await agent("hook", session_id="s1", **prompt)
        sent = store.get(id_in(await agent("handoff", note="Half done", to="codex")))
    assert sent.session == "s1"
    assert "Move logins to argon2id" in store.briefs.compose(agent="codex").text


async def test_a_prompt_does_not_bring_up_what_was_just_recalled(connect, store):
    memory = store.add("The staging database listens on port 8443")
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "staging database port 8443"}
    async with connect() as agent:
        await agent("recall", {"threadId": "s1"}, query="staging")
        assert await agent("hook", session_id="s1", **prompt) == ""
        assert memory.id in await agent("hook", session_id="s2", **prompt)


async def test_recall_goes_by_words_while_there_is_no_model(connect, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "aimem.store.search.semantic", None)
    store.home.settings.write_text("semantic = true")
    memory = store.add("Staging runs on port 8443")
    async with connect() as agent:
        assert memory.id in await agent("recall", query="staging")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("[" * 64_000),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@given(JSON)
def test_any_json_value_is_read_as_its_type_or_refused(value):
    types = {"string": str, "integer": int, "array": list}
    for parameter in (parameter for tool in TOOLS.values() for parameter in tool.parameters):
        try:
            values = read_arguments([parameter], {parameter.name: value})
        except InvalidInput as error:
            assert parameter.name in str(error)
        else:
            assert all(type(v) is types[parameter.kind.schema["type"]] for v in values.values())


@pytest.mark.parametrize("put_back", [os.replace, shutil.copyfile], ids=["renamed", "copied over"])
async def test_a_running_server_notices_a_restored_store(connect, store, tmp_path, put_back):
    store.add("Staging runs on port 8443")
    backup = store.backup(tmp_path / "backup.db")
    async with connect() as agent:
        await agent("remember", text="Staging needs the VPN")
        assert "VPN" in await agent("recall", query="staging")

        put_back(backup, store.home.store)

        recalled = await agent("recall", query="staging")
        assert "8443" in recalled and "VPN" not in recalled
        await agent("remember", text="Staging is rebuilt nightly")
    with Store.open(store.root) as restored:
        assert len(restored.search("staging")) == 2


async def test_recall_takes_a_path_and_leaves_the_handoff(repo, store, connect):
    repo.commit({"src/tax.py": "RATE = 2\n"})
    store.add("Round half up", anchors=["src/tax.py"])
    store.add("Staging needs a VPN")
    store.handoffs.send(store.handoffs.draft(note="Finish the paging"))
    async with connect() as agent:
        text = await agent("recall", path="src/tax.py")
        assert "half up" in text and "VPN" not in text and "paging" not in text
        assert "outside this workspace" in await agent.error("recall", path="../other")
