"""How long an agent waits for each hook event: through the running server, and by command."""

import json
import shutil
import time
from statistics import median

from aimem.store.agents.vendor import Launcher
from aimem.store.base.settings import Home
from tests.bench.frame import against, at_most, p95, timed
from tests.bench.recall import serving
from tests.support import SCRIPTS

_SERVER_ROUNDS, _COMMAND_ROUNDS = 30, 10
_PAUSE = 0.02
_TOOL_EVENT_MS = 5
_FLOOR = "an ignored event, as the floor"
_BUILD_LOG = "".join(f"compiling src/part_{number}.c\n" for number in range(40))


def measure(bench):
    size = min(bench.sizes)
    place = bench.copy_of(size)
    prompts = [note["text"] for note in bench.notes(size)[:_SERVER_ROUNDS]]

    floor = {_FLOOR: ("Notification", lambda n: {})}
    for agent, events in (("claude", _claude(prompts) | floor), ("codex", _codex(bench.folder()))):
        times = _through_server(place, agent, events)
        for name, (event, _) in events.items():
            limit = _TOOL_EVENT_MS if event.startswith("PostToolUse") else None
            yield _result(f"Hook through the server, {agent}: {name}", size, times[name], limit)
        if _FLOOR in times:
            name = "A failed command's hook through the server, against an ignored event"
            yield against(name, size, times["failed command"], times[_FLOOR], 1.5)
    for name, times in _by_command(place, _claude(prompts)).items():
        yield _result(f"Hook by command: {name}", size, times)

    with place.open() as store:
        kinds = {memory.kind for memory in store.search(tier="ephemera", limit=0, everything=True)}
    assert kinds >= {"goal", "failure", "edits", "message"}, kinds


def _result(name, size, times, limit=None):
    return at_most(name, size, round(median(times), 2), limit, " ms", f"p95 {p95(times):.1f} ms")


def _claude(prompts):
    """By name, each event and its fields in a given round."""
    return {
        "prompt": ("UserPromptSubmit", lambda n: {"prompt": f"How do I {prompts[n]}?"}),
        "failed command": (
            "PostToolUseFailure",
            lambda n: _shell(f"make part{n}") | {"error": f"Exit code 2\n{_failure(n)}"},
        ),
        "edit": (
            "PostToolUse",
            lambda n: {"tool_name": "Edit", "tool_input": {"file_path": f"src/part_{n}.c"}},
        ),
        "successful command": ("PostToolUse", lambda n: _shell(f"make part{n}")),
        "last message": ("Stop", lambda n: {"last_assistant_message": f"Part {n} builds now."}),
    }


def _codex(folder):
    """Codex's commands also cost a look at its transcript, which grows as the session goes on."""
    transcript = folder / "rollout.jsonl"

    def command(number, code, output):
        item = {"type": "CommandExecution", "id": f"call_{number}_{code}", "exit_code": code}
        with open(transcript, "a") as file:
            print(
                json.dumps({"payload": {"item": item | {"aggregated_output": output}}}), file=file
            )
        told = {"tool_response": output, "tool_use_id": item["id"]}
        return _shell(f"make part{number}") | told | {"transcript_path": str(transcript)}

    return {
        "failed command": ("PostToolUse", lambda n: command(n, 2, _failure(n))),
        "successful command": ("PostToolUse", lambda n: command(n, 0, _BUILD_LOG)),
    }


def _shell(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}


def _failure(number):
    return f"{_BUILD_LOG}error: cannot find lib{'abcdefgh'[number % 8]}"  # Some become lessons.


def _payload(place, session, event, fields):
    return {"hook_event_name": event, "session_id": session, "cwd": str(place.repo.root), **fields}


def _through_server(place, agent, events):
    times = {name: [] for name in events}
    with serving([SCRIPTS / "aimem", "mcp", "--agent", agent], place) as call:
        for number in range(_SERVER_ROUNDS):
            for name, (event, fields) in events.items():
                payload = _payload(place, agent, event, fields(number))
                times[name].append(timed(call, "hook", **payload))
                _let_it_write(place)
    return times


def _let_it_write(place):
    """A model takes far longer between two tool calls than the server takes to write one."""
    captures, limit = Home.find(place.environment["AIMEM_HOME"]).captures, time.monotonic() + 10
    time.sleep(_PAUSE)
    while any(captures.glob("*")):
        assert time.monotonic() < limit, "A capture was never written."
        time.sleep(_PAUSE)


def _by_command(place, events):
    events = {
        "session start": ("SessionStart", lambda n: {"source": "startup"}),
        "after compaction": ("SessionStart", lambda n: {"source": "compact"}),
        **events,
        "session end": ("SessionEnd", lambda n: {}),
    }
    detached = Launcher("claude", str(SCRIPTS / "aimem")).detached()
    times = {name: [] for name in (*events, "any capture, detached")}
    for number in range(_COMMAND_ROUNDS):
        for name, (event, fields) in events.items():
            stdin = json.dumps(_payload(place, f"s{number}", event, fields(number)))
            times[name].append(timed(place.run, "aimem", "hook", "claude", stdin=stdin))
        took = timed(place.run, shutil.which("sh"), "-c", detached, stdin=stdin)
        times["any capture, detached"].append(took)
        time.sleep(0.3)  # Lets it finish, so that it slows nothing that is timed.
    return times
