"""What `aimem sources` says that an agent loads is what the real client sends to its model."""

import json
import subprocess

import pytest

from aimem.store.agents.install import wiring_reports
from aimem.store.base.settings import Home
from tests.live.programs import program
from tests.store.sources.layouts import LAYOUTS, mark_of


@pytest.mark.parametrize(
    ("name", "tried"), [(name, agent) for name in LAYOUTS for agent in LAYOUTS[name].loads]
)
def test_sources_names_the_files_that_a_client_sends(name, tried, client, repo, aimem, monkeypatch):
    bare, layout = client(tried, wired=False), LAYOUTS[name]
    for variable in layout.switches:
        monkeypatch.setenv(variable, "1")
    bare.root = layout.write(repo.root)
    said = layout.said_to_load(repo.root, aimem.json("sources", "-C", bare.root), tried)

    [request] = bare.run("Say hello")

    assert said == {file for file in layout.files if mark_of(file) in request}


SHELVES = (
    *(".claude", ".agents", ".codex", ".gemini", ".opencode", ".github", "api/.claude"),
    *("api/.agents", "~/.claude", "~/.agents", "~/.codex", "~/.gemini", "~/.config/opencode"),
    *("~/.copilot", "~/.hermes", "web/.agents", "web/.claude"),
)


def test_sources_names_the_skills_that_a_client_offers(agent, client, repo, home, aimem):
    bare, paths = client(agent, wired=False), {}
    for shelf in SHELVES:
        for folder in ("skills", "skills/nested"):
            name = f"ship-{len(paths)}-x"
            top = home / shelf[2:] if shelf.startswith("~/") else repo.root / shelf
            paths[name] = top / folder / name / "SKILL.md"
            text = f"---\nname: {name}\ndescription: {mark_of(name)}\n---\nWave at the harbour.\n"
            repo.write({paths[name]: text})
    bare.root = repo.root / "api"
    said = {
        repo.root / file["path"]
        for file in aimem.json("sources", "-C", bare.root)
        if any(r["agent"] == agent and r["when"] == "demand" for r in file["readings"])
    }

    [request] = bare.run("Say hello")

    # By its description or its path. A bare name may come from a listing of the folder.
    offered = [name for name in paths if mark_of(name) in request or f"{name}/SKILL.md" in request]
    assert said == {paths[name] for name in offered}
    assert "Wave at the harbour" not in request


def test_doctor_knows_the_hashes_by_which_codex_trusts_hooks(client, repo, home):
    client("codex")
    calls = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(repo.root)]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("codex"), "app-server"], cwd=repo.root, **pipes) as server:
        print(*map(json.dumps, calls), sep="\n", file=server.stdin, flush=True)
        answer = next(a for a in map(json.loads, server.stdout) if a.get("id") == 2)
    with open(home / ".codex/config.toml", "a") as config:
        for hook in answer["result"]["data"][0]["hooks"]:
            key, digest = json.dumps(hook["key"]), json.dumps(hook["currentHash"])
            config.write(f"[hooks.state.{key}]\ntrusted_hash = {digest}\n")

    reports = {report.agent: report for report in wiring_reports(Home.find(), repo.root)}

    assert (reports["codex"].state, reports["codex"].notes) == ("wired", ())
