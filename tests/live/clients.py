"""How to aim each real client at the mock, run it once, and call its tools."""

import json
import os
import subprocess
from pathlib import Path

from tests.live.model import Use
from tests.live.programs import program


class Client:
    """Made before `aimem install`, which then has the client's own settings to keep."""

    name: str
    settings_path: str

    def __init__(self, model, root):
        self.model, self.root = model, root
        if settings := self.settings():
            path = Path.home() / self.settings_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(settings)

    def settings(self):
        return ""

    def variables(self):
        return {}

    def run(self, prompt, *script, options=()):
        """One headless session. Gives the text of each request that the model got."""
        self.model.play(*script)
        # Without AIMEM_HOME: the wiring alone must lead hooks and server to the store.
        environment = {name: value for name, value in os.environ.items() if name != "AIMEM_HOME"}
        done = subprocess.run(
            [program(self.name), *self.arguments(prompt), *options],
            cwd=self.root,
            env=environment | self.variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return self.model.requests


class Claude(Client):
    name = "claude"

    def variables(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def arguments(self, prompt):
        return ["-p", prompt, "--permission-mode", "default", "--allowedTools", "Bash,Write"]

    def shell(self, command):
        return Use("Bash", {"command": command})

    def read(self, name):
        return Use("Read", {"file_path": str(self.root / name)})

    def write(self, name, text):
        return Use("Write", {"file_path": str(self.root / name), "content": text})

    def remember(self, **arguments):
        return Use("mcp__aimem__remember", arguments)


class Codex(Client):
    name, settings_path = "codex", ".codex/config.toml"

    def settings(self):
        return (
            'model = "gpt-5.5"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n\n'
            "[analytics]\nenabled = false\n\n[features]\nplugins = false\n\n"
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.model.url}/v1"\n'
            'wire_api = "responses"\nenv_key = "MOCK_KEY"\n'
        )

    def variables(self):
        return {"MOCK_KEY": "dummy"}

    def arguments(self, prompt):
        # Stands for the user's approval in /hooks, which a headless run cannot give.
        return ["exec", "--dangerously-bypass-hook-trust", "-s", "workspace-write", prompt]

    def shell(self, command):
        return Use("exec_command", {"cmd": command})

    def read(self, name):
        return self.shell(f"sed -n '1,200p' {name}")

    def write(self, name, text):
        return Use(
            "apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+{text}\n*** End Patch\n"
        )

    def remember(self, **arguments):
        return Use("remember", arguments, "mcp__aimem")


class Gemini(Client):
    name, settings_path = "gemini", ".gemini/settings.json"

    def settings(self):
        return json.dumps(
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            },
            indent=2,
        )

    def variables(self):
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def arguments(self, prompt):
        return ["-m", "gemini-2.5-flash", "--yolo", "-p", prompt]

    def shell(self, command):
        return Use("run_shell_command", {"command": command})

    def read(self, name):
        return Use("read_file", {"file_path": str(self.root / name)})

    def write(self, name, text):
        return Use("write_file", {"file_path": str(self.root / name), "content": text})

    def remember(self, **arguments):
        return Use("mcp_aimem_remember", arguments)


class OpenCode(Client):
    name, settings_path = "opencode", ".config/opencode/opencode.json"

    def settings(self):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        mock = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        return json.dumps({"model": "mock/m", "provider": {"mock": mock}}, indent=2)

    def variables(self):
        downloads = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {"npm_config_offline": "true"} | {f"OPENCODE_DISABLE_{d}": "1" for d in downloads}

    def arguments(self, prompt):
        return ["run", *prompt.split()]  # It would put quotes around one argument with spaces.

    def shell(self, command):
        return Use("bash", {"command": command, "description": "Run it"})

    def read(self, name):
        return Use("read", {"filePath": str(self.root / name)})

    def write(self, name, text):
        return Use("write", {"filePath": str(self.root / name), "content": text})

    def remember(self, **arguments):
        return Use("aimem_remember", arguments)


class Hermes(Client):
    name, settings_path = "hermes", ".hermes/config.yaml"

    def settings(self):
        return (
            "model:\n  provider: custom\n  default: mock\n  api_key: dummy\n"
            f"  base_url: {self.model.url}/v1\n  context_length: 128000\n"
            # Or it would download a scanner and packages.
            "security:\n  tirith_enabled: false\n  allow_lazy_installs: false\n"
        )

    def arguments(self, prompt):
        return ["chat", "-Q", "--accept-hooks", "-q", prompt]

    def shell(self, command):
        return Use("terminal", {"command": command})

    def read(self, name):
        return Use("read_file", {"path": name})

    def write(self, name, text):
        return Use("write_file", {"path": str(self.root / name), "content": text})

    def remember(self, **arguments):
        return Use("mcp__aimem__remember", arguments)


class Copilot(Client):
    name = "copilot"

    def variables(self):
        return {
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "mock",
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
        }

    def arguments(self, prompt):
        return ["-p", prompt, "--allow-all-tools"]

    def shell(self, command):
        return Use("bash", {"command": command, "description": "Run it"})

    def read(self, name):
        return Use("view", {"path": str(self.root / name)})

    def write(self, name, text):
        return Use("create", {"path": str(self.root / name), "file_text": text})

    def remember(self, **arguments):
        return Use("aimem-remember", arguments)


CLIENTS = {client.name: client for client in (Claude, Codex, Gemini, OpenCode, Hermes, Copilot)}
