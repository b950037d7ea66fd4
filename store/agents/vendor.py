"""What we need to know of an agent. Each has a module that fills this in."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from aimem.store.agents.events import SessionEvent
from aimem.store.agents.payload import Payload
from aimem.store.agents.wiring import Launcher, Wiring
from aimem.store.base.limits import count_tokens


class Vendor(NamedTuple):
    name: str
    title: str
    program: str
    aliases: tuple[str, ...]  # Among them, what its MCP client calls itself.
    prompt_flags: tuple[str, ...] | None  # None if it cannot be opened with a prompt.
    read: Callable[[Payload], list[SessionEvent]]
    reply: Callable[[Payload, str], str]  # The output that puts a text before the model.
    wiring: Callable[[Launcher], Sequence[Wiring]]
    # What the user has yet to do in the agent before it will run our hooks, if anything.
    obstacle: Callable[[], str | None] = lambda: None
    most_tokens: int = 2450  # Of a hook's text: most agents cut it at 10,000 characters.

    hears_failures: bool = True  # Whether the reply to a failed command reaches the model.

    @property
    def takes_prompt(self) -> bool:
        return self.prompt_flags is not None

    def answer(self, payload: Payload, texts: Iterable[str]) -> str:
        """The reply with the first of these texts, and those after it that it takes whole."""
        told = ""
        for text in filter(None, texts):
            if not told or count_tokens(told + text) < self.most_tokens:
                told = f"{told}\n{text}".lstrip()
        return self.reply(payload, told)

    def is_installed(self) -> bool:
        import shutil

        return shutil.which(self.program) is not None

    def launch_argv(self, prompt: str) -> list[str]:
        if self.prompt_flags is None:
            return [self.program]
        # These would make the prompt an option, a slash command, a shell escape or a subcommand.
        if prompt.lstrip().startswith(("-", "/", "!")) or " " not in prompt.strip():
            prompt = f"Task: {prompt}"
        return [self.program, *self.prompt_flags, prompt.replace("\0", "")]


def additional_context(payload: Payload, text: str) -> str:
    """The reply that Claude Code, Codex and Gemini CLI share. Codex fails on any other key."""
    output = {"hookEventName": payload["hook_event_name"].text, "additionalContext": text}
    return json.dumps({"hookSpecificOutput": output}) if text else ""


def opening(payload: Payload) -> list[SessionEvent]:
    """The event for a `SessionStart`, which those three share too."""
    goes_on = payload["source"].text in ("resume", "compact", "fork")
    return [SessionEvent("resume" if goes_on else "start")]
