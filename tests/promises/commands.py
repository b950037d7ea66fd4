"""Runs the commands, the MCP server and the app, and describes what they take and give."""

import asyncio
import json
import os
import pty
import re
import subprocess
from collections import defaultdict
from contextlib import chdir
from unittest.mock import patch

from mcp import Client, StdioServerParameters

from aimem.store import InvalidInput, Store
from tests.promises.world import (
    DRIFT,
    FAILURE,
    FILES,
    UNREADABLE,
    claude_event,
    run,
    scratch_folder,
)
from tests.support import SCRIPTS, Repo

_SETTINGS = {
    **dict.fromkeys(("budget", "ephemera_max_count", "ephemera_max_bytes"), "900"),
    **dict.fromkeys(("agent_writes_per_hour", "backups_kept"), "5"),
    **dict.fromkeys(("ephemera_ttl", "decay_window", "review_after"), '"7d"'),
    **dict.fromkeys(("compact_after", "hibernate_after"), '"2h"'),
    **{"semantic": "true", "decay_factor": "0.9", "hold_agents": '["*"]', "theme": '"ember"'},
    "keys": '{"memory.pin"="+"}',
}
_FREE_FORM = ("seen", "details", "fields", "before", "after")  # No fixed keys within these.
_SHELLS = {
    **{"AIMEM_AGENT": "someone", "CLAUDECODE": "claude", "CODEX_SESSION_ID": "codex"},
    **{"GEMINI_CLI": "gemini", "CURSOR_AGENT": "cursor", "OPENCODE_SESSION_ID": "opencode"},
    "HERMES_SESSION_ID": "hermes",
}
_AGENT_FOLDERS = {
    **{"CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex"},
    **{"GEMINI_CLI_HOME": "gemini", "HERMES_HOME": "hermes"},
}


def flags():
    """From `--help`. `--flag=` takes a value, and `--flag=...` several."""
    with scratch_folder():
        names = re.findall(r"^    ([a-z]+)\b", run("--help").out, re.MULTILINE)
        helps = {f"aimem {name}": run(name, "--help").out for name in names}
        helps["aimem-tui"] = run("--help", program="aimem-tui").out
    found = {command: _flags_in(help) for command, help in helps.items()}
    common = [word for word in found["aimem-tui"] if all(word in own for own in found.values())]
    return {"commands": " ".join(names), "every command": " ".join(common)} | {
        command: " ".join(words) for command, words in found.items()
    }


def _flags_in(help):
    words = []
    for form in re.findall(r"^  ([-{]\S.*?)(?:  |$)", help, re.MULTILINE):
        names = re.findall(r"(?:^|, )(--?\w[\w-]*)", form)
        if choices := re.search(r"{(.*?)}", form):
            prefix = f"{names[-1]}=" if names else ""
            words += [prefix + choice for choice in choices[1].split(",")]
        elif form.endswith(names[-1]):
            words += names
        else:
            words += [f"{name}=" for name in names]
            words += [f"{name}=..." for name in names if form.endswith("...]")]
    return words


def outputs():
    """The exit code of each command, and the keys and types of its JSON."""
    shapes = _Shapes()
    with scratch_folder() as folder:
        repo = Repo.create(folder / "shop", FILES)
        repo.commit(DRIFT)
        with chdir(repo.root):
            _curate(shapes.of, folder)
            _work(shapes.of, repo)
            _share(shapes.of, repo, folder)
    return shapes.lines()


def _curate(json_of, folder):
    [old] = json_of("add", "Queue is Redis", "--topic", "queue", "--task", "queue", "--ttl", "2h")
    options = ("--why", "Fast", "--anchor", "src/auth.py", "--supersedes", old["context_id"])
    [new] = json_of("add --tier decision", "Queue is NATS", *options)
    old, new = old["context_id"], new["context_id"]
    json_of("edit", new, "--text", "-", stdin="Queue is Kafka")
    json_of("link", new, "relates", old)
    for verb in ("expire", "restore", "confirm", "unpin", "pin"):
        json_of(verb, old, new)
    for verb in ("approve", "reject"):
        json_of("edit", new, "--why", verb, "--agent", "codex")
        json_of(verb, new)
    json_of("show", new)
    json_of("revert", new, json_of("log", new)[-1]["id"])
    json_of("undo")
    json_of("add", "Staging is down", "--agent", "gemini")
    json_of("rollback", "--since", "1h", "--by", "gemini", "--yes")
    passages = [f"Shelf {number} holds the crates of aisle {number}." for number in range(90)]
    [long] = json_of("add", "\n\n".join([*passages, "The zebra sleeps."]))
    json_of("query --explain", "zebra", "sleeps")
    json_of("purge", long["context_id"], "--yes")
    json_of("query", "--all", "--limit", "0")
    json_of("--print", "queue", program="aimem-tui")
    json_of("backup", folder / "backup.db")
    json_of("locate")
    json_of("locate settings")
    json_of("doctor", "--repair")
    json_of("install", "claude", "codex", "--yes")
    json_of("uninstall", "claude", "codex", "--yes")


def _work(json_of, repo):
    json_of("verify", "CLAUDE.md", "web/AGENTS.md")
    json_of("verify --fix", "--yes")
    json_of("sources --suggest", "--yes")
    repo.write({"AGENTS.md": UNREADABLE})
    json_of("sources")
    json_of("task start", "tax")
    json_of("add --failed", *FAILURE)
    json_of("handoff --dry-run", "--to", "codex", "--note", "Finish the tax")
    json_of("handoff", "--note", "Finish the tax")
    json_of("task done", "--outcome", "Tax is rounded")
    json_of("task list")
    for port in (80, 443):
        json_of("add", f"The billing port is {port}")
    [conflict] = [p for p in json_of("prune") if "billing" in p["memories"][0]["text"]]
    json_of("prune --accept", conflict["key"])


def _share(json_of, repo, folder):
    json_of("export")
    (folder / "more.md").write_text("- Ship on Fridays\n")
    json_of("import", folder / "more.md")
    json_of("workspace list")
    repo.git("init", "-q", "--bare", remote := str(folder / "memory.git"))
    id = json_of("add", "Lunch is at noon")[0]["context_id"]
    run("sync", remote)
    with Store.open(repo.clone(folder / "clone").root, home=folder / "other") as other:
        other.sync.trust(other.sync.run(remote).untrusted[0].id)
        other.edit(id, text="Lunch is at one")
        other.sync.run()
    json_of("edit", id, "--text", "Lunch is at two")
    json_of("trust", json_of("sync", remote)["untrusted"][0]["id"])
    run("settle", id, json_of("settle")[0]["event"])


class _Shapes:
    """A key counts where every object in that place has it. All memories share a place, too."""

    def __init__(self):
        self._objects, self._words = defaultdict(list), defaultdict(dict)

    def of(self, command, *args, **options):
        result = run(*command.split(), *args, "--format", "json", **options)
        assert result.code != 2, f"aimem {command}: {result.err}"
        value = result.json()
        self._words[command] |= dict.fromkeys((f"exit={result.code}", type(value).__name__))
        self._collect(command, value)
        return value

    def _collect(self, place, value):
        if isinstance(value, list):
            for item in value:
                self._collect(place, item)
        elif isinstance(value, dict):
            self._objects[place].append(value)
            is_memory = {"context_id", "tier"} <= value.keys()
            if is_memory:
                self._objects["memory"].append(value)
                self._words[place]["memory"] = None
            for key, inner in value.items():
                if key not in _FREE_FORM:
                    self._collect(f"{'memory' if is_memory else place}.{key}", inner)

    def lines(self):
        for place, objects in self._objects.items():
            for key in objects[0]:
                if all(key in each for each in objects):
                    kinds = {type(each[key]).__name__ for each in objects} - {"NoneType"}
                    typed = [f"{key}:{kinds.pop()}"] if len(kinds) == 1 else []
                    self._words[place] |= dict.fromkeys((key, *typed))
        return {place: " ".join(words) for place, words in sorted(self._words.items())}


def tools():
    with scratch_folder() as folder:
        return asyncio.run(_tools(Repo.create(folder / "shop").root))


async def _tools(root):
    command = StdioServerParameters(
        command=str(SCRIPTS / "aimem"),
        args=["mcp", "--agent", "claude", "--home", os.environ["AIMEM_HOME"]],
        cwd=root,
        env=dict(os.environ),
    )
    found, answered = {}, []
    async with Client(command) as client:
        for tool in (await client.list_tools()).tools:
            arguments = tool.input_schema["properties"]
            required = tool.input_schema.get("required", ())
            names = (name if name in required else f"{name}=..." for name in arguments)
            found[tool.name] = f"(*, {', '.join(names)})" if arguments else "()"
            found[f"{tool.name} takes"] = " ".join(
                f"{name}:{kind}"
                for name, schema in arguments.items()
                for kind in (schema["type"], *schema.get("enum", ()))
            )

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            answered.extend([] if result.is_error else [name])
            return result.content[0].text

        id = re.search(r"ctx_\w+", await call("remember", text="Use argon2id"))[0]
        await call("recall", query="argon2id")
        await call("confirm", id=id)
        # Not listed, but the hooks that `aimem install` wrote call it.
        await call("hook", **json.loads(claude_event(root, "SessionStart", source="startup")))
        await call("forget", id=id)
        await call("handoff", note="Rehash at login")
        await call("finish_task", outcome="Hashed")
    return found | {"answers": " ".join(answered)}


def settings():
    """The settings that are taken, and the variables that have their effect."""
    with scratch_folder() as folder, chdir(folder):
        taken = [f"{key}={value}" for key, value in _SETTINGS.items() if _takes(folder, key, value)]
        return {"settings": " ".join(taken), "variables": " ".join(_heeded_variables(folder))}


def _takes(folder, key, value):
    (folder / "settings.toml").write_text(f"{key} = {value}\n")
    try:
        Store.open(folder, home=folder).close()
    except InvalidInput:
        return False
    return True


def _heeded_variables(folder):
    moved = str(folder / "moved")
    for name in ("AIMEM_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        with patch.dict(os.environ, {"AIMEM_HOME": "", name: moved}):
            if moved in run("locate").out:
                yield name
    for name, agent in _SHELLS.items():
        with patch.dict(os.environ, {name: "someone"}), Store.open(folder) as store:
            if store.actor.name == agent:
                yield name
    with patch.dict(os.environ, CLAUDECODE="1", CLAUDE_CODE_SESSION_ID="s1"), Store.open() as store:
        if store.actor.session == "s1":
            yield "CLAUDE_CODE_SESSION_ID"
    for name, agent in _AGENT_FOLDERS.items():
        with patch.dict(os.environ, {name: moved}):
            changes = run("install", agent, "--dry-run", "--format", "json").json()
            if any(change["path"].startswith(moved) for change in changes):
                yield name
    with patch.dict(os.environ, AIMEM_DEBUG="1"), patch.object(Store, "open", side_effect=KeyError):
        try:
            run("query")
        except KeyError:
            yield "AIMEM_DEBUG"


def actions(ids):
    """Those of the ids that the app lets a user bind.

    It refuses to start at the first that it does not know, so a made-up one ends the list.
    """
    ids = [*ids, "no.action"]
    with scratch_folder() as folder:
        while "no.action" in ids:
            (folder / "settings.toml").write_text(
                "[keys]\n" + "".join(f'"{id}" = "f9"\n' for id in ids)
            )
            ours, terminal = pty.openpty()
            with open(ours), open(terminal) as screen:
                command = [SCRIPTS / "aimem-tui", "--home", folder, "-C", folder]
                done = subprocess.run(
                    command, stdin=screen, stdout=screen, stderr=subprocess.PIPE, timeout=120
                )
            refused = re.search(r"keys: (\S+) is not an action", done.stderr.decode())
            assert refused, done.stderr
            ids.remove(refused[1])
    return {"actions": " ".join(ids)}
