import json
import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from aimem.store.agents.codex import hook_hash
from aimem.store.agents.config_edit import parse_config
from aimem.store.agents.install import gets_brief, holds_ours, wiring_reports
from aimem.store.agents.registry import VENDORS
from aimem.store.agents.vendor import Launcher, Payload, is_our_command
from aimem.store.base.settings import AGENTS, Home
from tests.support import SCRIPTS

THEIR_HOOK = '{"hooks": [{"type": "command", "command": "notify"}]}'
OWN_SETTINGS = [
    ("claude", ".claude.json", '{"numStartups":3,"mcpServers":{"other":{"command":"x"}}}'),
    (
        "claude",
        ".claude.json",
        '{\n  "mcpServers": {\n    "aimem": {\n      "command": "x"\n    }\n  }\n}',
    ),
    ("claude", ".claude/settings.json", '{\n\t"hooks": {},\n\t"permissions": {"allow": []}\n}\n'),
    ("claude", ".claude/settings.json", '{"permissions": {"allow": ["mcp__aimem"]}}'),
    (
        "claude",
        ".claude/settings.json",
        f'\ufeff{{\r\n  "hooks": {{"Stop": [{THEIR_HOOK}]}}\r\n}}\r\n',
    ),
    (
        "codex",
        ".codex/config.toml",
        '# Mine\nmodel = "m" # Too\n\n# Docs\n[mcp_servers.docs]\nurl = "u"\n\n# UI\n[tui]\n',
    ),
    ("codex", ".codex/config.toml", "#:schema s.json\nmcp_optional_startup_grace_ms = 5000\n"),
    ("codex", ".codex/config.toml", 'mcp_servers = {docs = {url = "u"}}\n'),
    ("codex", ".codex/config.toml", 'model = "m"'),
    ("codex", ".codex/config.toml", ""),
    ("codex", ".codex/hooks.json", "{}\n"),
    (
        "gemini",
        ".gemini/settings.json",
        '// Mine\n{\n  "ui": {}, // Plain\n  /* More */\n  "url": "a://b" // Last\n}\n',
    ),
    ("gemini", ".gemini/settings.json", '{\n  "hooks": {\n    // None yet\n  }\n}'),
    ("cursor", ".cursor/hooks.json", '{\n  "version": 1,\n  "hooks": {}\n}\n'),
    (
        "opencode",
        ".config/opencode/opencode.jsonc",
        '{\n  // Mine\n  "mcp": {\n    "x": {},\n  },\n}\n',
    ),
    (
        "hermes",
        ".hermes/config.yaml",
        "# Mine\nmodel:   'm'  # Too\nlist:\n- a\n\n# hooks:\n#   none\n",
    ),
    ("hermes", ".hermes/config.yaml", "hooks: {}\nmcp_servers:\n# Later\nyes_no: on\n"),
    (
        "hermes",
        ".hermes/config.yaml",
        "hooks:\n    pre_llm_call:\n    -   command: |\n            x\n\n# Next\nb: 1\n",
    ),
    ("hermes", ".hermes/config.yaml", "hooks: {pre_llm_call: [{command: x}]}\n"),
    ("hermes", ".hermes/config.yaml", "hooks: {}  # Mine\n"),
    ("hermes", ".hermes/config.yaml", "model: m"),
    ("hermes", ".hermes/config.yaml", "# Only a comment\n"),
]


@pytest.fixture(autouse=True)
def no_agent_on_the_path(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(SCRIPTS))


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def report(agent):
    return next(found for found in wiring_reports(Home.find(), Path.cwd()) if found.agent == agent)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_named_agent_is_wired_once_and_unwired_without_a_trace(aimem, home, agent):
    assert report(agent).state == "absent"
    assert aimem("install", agent, "--yes").code == 0
    wired = tree(home)
    assert report(agent).state == "wired"

    assert aimem("install", agent, "--yes").out == "" and tree(home) == wired
    assert aimem("uninstall", "--yes").code == 0 and tree(home) == {}


@pytest.mark.parametrize(("agent", "name", "text"), OWN_SETTINGS)
def test_uninstalling_gives_back_the_very_bytes(aimem, home, agent, name, text):
    path = put(home / name, text)
    before = tree(home)

    installed = aimem("install", agent, "--yes")
    assert report(agent).state == "wired", installed.err
    assert all(note in path.read_text() for note in ("Mine", "Too", "Last", "Next") if note in text)
    aimem("uninstall", agent, "--yes")

    assert path.read_bytes().decode() == text and tree(home) == before


def test_what_the_user_adds_after_installing_stays(aimem, home):
    aimem("install", "codex", "hermes", "cursor", "--yes")
    later = {
        ".codex/config.toml": "\n# Mine\n[tui]\nx = 1\n",
        ".hermes/config.yaml": "# Mine\nx: 1\n",
    }
    for name, text in later.items():
        put(home / name, (home / name).read_text() + text)
    hooks = json.loads((home / ".cursor/hooks.json").read_text())
    hooks["hooks"]["sessionStart"].append({"command": "notify"})
    put(home / ".cursor/hooks.json", json.dumps(hooks))

    aimem("uninstall", "--yes")

    assert {name: (home / name).read_text() for name in later} == later
    assert json.loads((home / ".cursor/hooks.json").read_text()) == {
        "version": 1,
        "hooks": {"sessionStart": [{"command": "notify"}]},
    }


def test_with_no_name_the_agents_found_are_wired(aimem, home):
    assert "Found no agent" in aimem("install", "--yes").err
    (home / ".gemini").mkdir()
    assert [change["agent"] for change in aimem.json("install", "--yes")] == ["gemini"]


@pytest.mark.parametrize("flags", [(), ("--dry-run", "--yes")])
def test_the_diff_is_shown_and_nothing_changes_without_consent(aimem, home, flags):
    secret = "postgres://app:hunter2pw@db/x"
    put(home / ".claude.json", f'{{\n  "db": "{secret}"\n}}')
    before = tree(home.parent)

    result = aimem("install", "claude", *flags)

    assert '+  "mcpServers": {' in result.out and "hunter2pw" not in result.out
    assert result.code == 0 and tree(home.parent) == before


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", ".claude/settings.json", '{"hooks": '),
        ("claude", ".claude/settings.json", "[]"),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": "x"}}'),
        ("codex", ".codex/config.toml", "model = "),
        ("hermes", ".hermes/config.yaml", "a: [b"),
        ("opencode", ".config/opencode/plugins/aimem.js", "// My own\n"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused_and_none_is_touched(
    aimem, home, agent, name, text
):
    path = put(home / name, text)
    before = tree(home)

    result = aimem("install", "gemini", agent, "--yes")

    assert result.code == 2 and str(path) in result.err and tree(home) == before


def test_uninstalling_minds_no_damaged_file_that_was_never_wired(aimem, home):
    put(home / ".gemini" / "settings.json", "{")
    before = tree(home)
    aimem("install", "opencode", "--yes")
    later = put(home / ".config" / "opencode" / "opencode.jsonc", "{}")

    assert aimem("uninstall", "--yes").code == 0

    assert {path for path, content in tree(home).items() if content} - set(before) == {later}


def test_a_linked_file_stays_a_link_with_its_mode(aimem, home):
    target = put(home / "dotfiles" / "claude.json", "{}")
    target.chmod(0o640)
    (home / ".claude.json").symlink_to(target)

    aimem("install", "claude", "--yes")

    assert "aimem" in target.read_text() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("agent", AGENTS)
def test_another_store_is_reported_and_installing_again_mends_it_in_place(aimem, home, agent):
    aimem("install", agent, "--yes")
    right = tree(home)
    aimem("install", agent, "--yes", "--home", home.parent / "other")
    assert report(agent).state == "broken" and f"aimem install {agent}" in report(agent).problems[0]

    aimem("install", agent, "--yes")

    assert tree(home) == right


def test_a_lost_hook_and_a_damaged_file_are_reported(aimem, home):
    aimem("install", "claude", "gemini", "--yes")
    path = home / ".claude" / "settings.json"
    put(path, path.read_text().replace('"SessionStart"', '"Notification"'))
    put(home / ".gemini" / "settings.json", "{")

    assert "lacks the SessionStart hook" in report("claude").problems[0]
    assert "Cannot parse" in report("gemini").problems[0]
    assert not gets_brief("claude") and not gets_brief("gemini")


def trust_in_codex(home):
    """Approve every hook, as its /hooks does. A live test compares the hashes with Codex's own."""
    path, states = home / ".codex" / "hooks.json", ""
    for event, groups in json.loads(path.read_text())["hooks"].items():
        name, group = re.sub(r"\B([A-Z])", r"_\1", event).lower(), Payload(groups[0])
        digest = hook_hash(name, group, group["hooks"].items[0])
        states += f'[hooks.state.{json.dumps(f"{path}:{name}:0:0")}]\ntrusted_hash = "{digest}"\n'
    config = home / ".codex" / "config.toml"
    return put(config, config.read_text() + states)


def test_codex_gets_no_brief_until_its_hooks_are_trusted(aimem, home):
    assert "/hooks" in aimem("install", "codex", "--yes").err and not gets_brief("codex")
    trust_in_codex(home)
    assert gets_brief("codex") and report("codex").notes == ()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (':stop:0:0"]\ntrusted_hash = "', ':stop:0:0"]\ntrusted_hash = "0', "Stop, changed since"),
        (':stop:0:0"]', ':stop:0:0"]\nenabled = false', "Stop, switched off"),
        (":stop:0:0", ":stop:1:0", "until you trust them"),
        ("[mcp_servers", "[features]\nhooks = false\n[mcp_servers", "features.hooks is false"),
    ],
)
def test_a_codex_hook_that_will_not_run_is_reported(aimem, home, old, new, cause):
    aimem("install", "codex", "--yes")
    config = trust_in_codex(home)
    put(config, config.read_text().replace(old, new, 1))
    assert cause in report("codex").notes[0]


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", "shop/.claude/settings.json", '{"disableAllHooks": true}'),
        ("claude", "shop/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("claude", "home/.claude/settings.json", '{"disableAllHooks": true}'),
        ("claude", "managed/managed-settings.json", '{"allowManagedHooksOnly": true}'),
        ("gemini", "shop/.gemini/settings.json", '// No\n{"hooksConfig": {"enabled": false}}'),
        ("gemini", "home/.gemini/settings.json", '{"hooksConfig": {"disabled": ["aimem"]}}'),
        ("copilot", "home/.copilot/settings.json", '{"disableAllHooks": true}'),
    ],
)
def test_doctor_names_the_file_that_switches_hooks_off(aimem, tmp_path, agent, name, text):
    path = put(tmp_path / name, text)
    aimem("install", agent, "--yes")
    said = aimem("doctor").out
    assert str(path) in said and "Wired up" not in said and not gets_brief(agent)


def test_a_project_may_switch_hooks_on_again(aimem, home, repo):
    put(home / ".claude/settings.json", '{"disableAllHooks": true}')
    repo.write({".claude/settings.json": '{"disableAllHooks": false}'})
    aimem("install", "claude", "--yes")
    assert gets_brief("claude")


@pytest.mark.parametrize(
    "command",
    [
        "aimem hook claude && notify-send done",
        "aimem hook claude",
        "tee -a ~/log | /usr/bin/aimem hook claude 2>/dev/null || true",
        "LANG=C /usr/bin/aimem hook claude",
        "/usr/bin/aimem hook claude | jq .",
    ],
)
def test_a_users_own_hook_that_calls_aimem_is_kept(aimem, home, command):
    own = {"hooks": [{"type": "command", "command": command}]}
    text = json.dumps({"hooks": {"SessionStart": [own]}})
    path = put(home / ".claude/settings.json", text)

    aimem("install", "claude", "--yes")
    assert json.loads(path.read_text())["hooks"]["SessionStart"][0] == own
    aimem("uninstall", "--yes")

    assert path.read_text() == text


@pytest.mark.parametrize(
    ("agent", "name", "new", "old"),
    [
        ("claude", ".claude/settings.json", "Read|Write", "Write"),
        ("gemini", ".gemini/settings.json", "read_file|", ""),
        ("opencode", ".config/opencode/plugins/aimem.js", 'tool === "read" || ', ""),
    ],
)
def test_an_earlier_versions_wiring_works_and_can_be_updated(aimem, home, agent, name, new, old):
    aimem("install", agent, "--yes")
    current = tree(home)
    put(home / name, (home / name).read_text().replace(new, old))

    result = aimem("doctor")
    assert result.code == 0 and "can be updated" in result.out and gets_brief(agent)
    aimem("install", agent, "--yes")

    assert tree(home) == current


def test_a_program_that_is_gone_is_broken_wiring(aimem, home):
    aimem("install", "gemini", "--yes")
    path = home / ".gemini/settings.json"
    put(path, path.read_text().replace(str(SCRIPTS), "/gone"))
    assert report("gemini").state == "broken"


def test_hermes_is_wired_in_its_active_profile(aimem, home):
    put(home / ".hermes/active_profile", "work\n")
    [change] = aimem.json("install", "hermes", "--yes")
    assert change["path"] == str(home / ".hermes/profiles/work/config.yaml")


def test_a_server_that_sees_few_variables_is_told_where_the_store_is(aimem, home, monkeypatch):
    monkeypatch.delenv("AIMEM_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    aimem("install", "codex", "hermes", "--yes")

    codex = tomllib.loads((home / ".codex" / "config.toml").read_text())["mcp_servers"]["aimem"]
    path = home / ".hermes" / "config.yaml"
    hermes = parse_config(path, path.read_text())["mcp_servers"]["aimem"]
    assert "XDG_DATA_HOME" in codex["env_vars"]
    assert hermes["env"] == {"XDG_DATA_HOME": str(home / "data")}


def test_a_hook_command_survives_an_awkward_path_and_a_missing_program(tmp_path):
    program = put(tmp_path / "it's $here" / "aimem", '#!/bin/sh\nprintf "%s|" "$@"; cat\n')
    program.chmod(0o755)
    launcher = Launcher("gemini", str(program), ("--home", "a b;c"))

    def run(command):
        done = subprocess.run(
            command, shell=True, input=b"X $y", capture_output=True, env={"PATH": os.defpath}
        )
        return done.returncode, done.stdout

    assert run(launcher.detached(unless="X")) == (0, b"hook|gemini|--home|a b;c|X $y")
    assert run(launcher.detached(unless="Z")) == (0, b"")
    assert is_our_command(shlex.join(["sh", "-c", launcher.detached()]))
    program.unlink()
    assert run(launcher.awaited) == (0, b"")


def test_on_windows_a_hook_is_a_plain_command():
    launcher = Launcher("claude", r"C:\Program Files\aimem.EXE", has_sh=False)
    assert launcher.detached() == launcher.awaited == '"C:/Program Files/aimem.EXE" hook claude'
    assert is_our_command(launcher.awaited)


@pytest.mark.parametrize(
    ("agent", "call"),
    [
        ("claude", r'"command": "C:\\Program Files\\aimem.EXE", "args": ["hook", "claude"]'),
        ("gemini", r'"command": "& \"C:/Program Files/aimem.EXE\" hook gemini"'),
        ("copilot", r'"powershell": "& \"C:/Program Files/aimem.EXE\" hook copilot"'),
    ],
)
def test_a_program_with_a_space_in_its_path_runs_under_powershell(agent, call):
    wiring = VENDORS[agent].wiring(Launcher(agent, r"C:\Program Files\aimem.EXE", has_sh=False))
    start = next(e for file in wiring for e in file.entries if e.keys[-1] == "SessionStart")
    assert call in json.dumps(start.items)
    assert holds_ours({"hooks": {"SessionStart": start.items}}, start)
