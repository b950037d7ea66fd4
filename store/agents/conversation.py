"""A session as its transcript tells it, and which words in it are really the user's."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from aimem.store.agents.vendor import TAKE_OVER, Payload, SessionEvent
from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import AUDIT_TITLE
from aimem.store.base.redaction import MARK, redact, without_private
from aimem.store.base.text import one_line, parse_instant, without_briefs

# What clients put around their own text inside a prompt. Any other tag may be the user's own.
_HOST_TAGS = (
    r"<(system[-_]reminder|task-notification|teammate-message|user-prompt-submit-hook"
    r"|(?:local-)?command-[a-z]+|bash-(?:input|stdout|stderr)|ide_[a-z_]+|memory-context"
    r"|(?:hook|session|environment)_context|state_snapshot|user_instructions|turn_aborted"
    r"|user_shell_command|subagent_notification|current_datetime)(?: [^<>]{0,300})?>"
)
_HOST_OPENINGS = (
    *("[Request interrupted", "Caveat: The messages below", "This session is being continued from"),
    *("[CONTEXT COMPACTION", "[Your active task list", "[IMPORTANT: Background"),
    *("[System:", "[SYSTEM:", "[System note", "System: Please continue"),
)
_REQUEST_FOLLOWS = "## My request for Codex:"  # After what an editor says of its open files.
_FILES_FOLLOW = "--- Content from referenced files ---"
_NOTICE = (
    r"(?i)\W{0,3}(?:api (?:error|call failed)(?! (?!after )[a-z])"
    r"|you(?:.ve| have) (?:hit|reached) your [\w -]*limit"
    r"|(?:claude (?:ai )?)?(?:usage|rate|weekly|session|\d+-hour) limit (?:reached|exceeded)"
    r"(?! [a-z])|no response (?:text|requested)|credit balance is too low)"
)
_LONGEST_NOTICE = 600
_LONGEST_FILLER = 200

# Prompts that say nothing of their own are made wholly of these. Any other is kept: to pass on
# "go on" in a language that is missing here costs a line, and to drop "no tabs" loses a rule.
_OTHER = (
    r"(?:claude(?: code)?|codex|gemini(?: cli)?|opencode|hermes|cursor|copilot"
    r"|the (?:last|previous|other) (?:agent|session|one))"
)
_AGENT = rf"(?:{_OTHER}|you|we|it|i)"
_GO_ON = (
    r"(?:continue|go on|carry on|keep (?:going|working)|resume|proceed|pick (?:it |this )?up"
    r"|take over|weiter(?:machen)?|mach weiter|continuez?|contin[uú]a|sigue|продолж(?:ай|и)(?:те)?"
    r"|继续|繼續|続けて(?:ください)?|계속(?:해)?)"
)
_WHENCE = (
    rf"(?:(?:from )?where {_AGENT} (?:left off|stopped|was|were|got to)|(?:from|for) {_AGENT}"
    rf"|(?:with |from |on )?(?:the |your |{_AGENT} s )?(?:work|task|handoff|session)"
    r"|from (?:t?here)|working|with it)"
)
_POLITE = r"(?:please|pls|now|just|so|and|then|thanks|thank you|hi|hello|hey|can you|let s|lets)"
_ASSENT = (
    r"(?:y|yes|yeah|yep|ok|okay|k|sure|go|go ahead|do it|good|great|fine|nice|cool|perfect|lgtm"
    r"|sounds good|looks good|next|again|try again|retry|ja|oui|s[ií]|да|はい|好的?)"
)
_CONTINUING = rf"{_GO_ON} (?:{_WHENCE} )*+"
_FILLER = rf"(?:{_CONTINUING}|{_POLITE} |{_ASSENT} )*"
# Not "Resume uploads after a timeout", or "Continue button is broken".
_GOES_ON = (
    rf"(?:{_POLITE} |{_ASSENT} )*{_GO_ON} (?:$|{_WHENCE} |{_POLITE} |\w+ing "
    r"|(?:but|with|by|on|from|where|what|the|this|that|my|our|your) )"
)
# Words that can only mean an earlier session's work, whatever else the prompt goes on to ask.
_TAKES_OVER = (
    rf"(?:\bwhere {_OTHER}|^{_GO_ON} (?:from )?where (?:you|we)) (?:left off|stopped|got to) ",
    rf"\b(?:finish|complete|{_GO_ON}) (?:up |with )?(?:what {_OTHER} |{_OTHER} s (?:work|task) )",
    rf"^{_OTHER} (?:\w+ ){{0,4}}(?:limit(?:ed)?|ran out|cut off) .*\b(?:finish|{_GO_ON}) ",
    rf"^(?:{_POLITE} )*(?:read|run|check|see|use) (?:the |my )?(?:handoff|aimem) .*\b{_GO_ON} ",
    rf"^(?:\w+ )?(?:{_GO_ON}|reprends|reprenez|retoma|riprendi) (?:\w+ ){{0,3}}"
    r"(?:wo|où|donde|onde|dove|где|места) ",
    r"^[请請]?(?:继续|繼續|接着|接著).{0,12}?(?:刚才|剛才|之前|上次|工作|任务|任務)",
    rf"^(?:(?:さっき|前回|作業|{_OTHER}) ?の)*続き[をか]|(?:이어서|하던 (?:거|것|작업)\w?) 계속",
)
_LONGEST_ANSWER = 24  # Characters. One so short means little without its question.
_QUESTION = r"(?:\?(?=[*_)\"']*(?:\s|$))|\uff1f)"
_CHOICE = r"(?i)(?:(?:option|go with|do) )*#?(\d{1,2}|[a-e])\W*(?:please)?"
_NEAR_THE_END = 400  # Characters. A question further up was not waiting for an answer.
_COMMANDS_KEPT = 200
_MARKS = {"completed": "[x]", "cancelled": "[-]", "in_progress": "[~]"}


def typed(prompt: str) -> str:
    """The prompt without what a client, a hook or we ourselves put into it."""
    text = _without_host_tags(without_briefs(prompt)).strip() if "<" in prompt else prompt.strip()
    if text.startswith("# ") and _REQUEST_FOLLOWS in text:
        text = text.partition(_REQUEST_FOLLOWS)[2]
    text = text.partition(_FILES_FOLLOW)[0].strip()
    if text.startswith(TAKE_OVER):
        return TAKE_OVER
    return "" if text.startswith((*_HOST_OPENINGS, AUDIT_TITLE)) else text


def _without_host_tags(text: str) -> str:
    """A tag that is never closed is one that the user is talking about."""
    kept, position, unclosed = [], 0, set()
    for tag in re.finditer(_HOST_TAGS, text):
        if tag.start() < position or tag[1] in unclosed:
            continue
        if (end := text.find(closing := f"</{tag[1]}>", tag.end())) < 0:
            unclosed.add(tag[1])
        else:
            kept.append(text[position : tag.start()])
            position = end + len(closing)
    return "".join([*kept, text[position:]])


def _spoken(text: str) -> str:
    words = re.findall(r"\w+", text[:_LONGEST_FILLER].replace(MARK, "").casefold())
    return "".join(f"{word} " for word in words)


def is_instruction(text: str) -> bool:
    """Whether typed text says what the user wants, unlike "go on" or a bare slash command."""
    if len(text) > _LONGEST_FILLER:
        return True
    is_bare_command = re.fullmatch(r"/[\w:-]+", text)
    return not (text == TAKE_OVER or is_bare_command or re.fullmatch(_FILLER, _spoken(text)))


def goes_on(text: str) -> bool:
    """Whether it opens by asking for earlier work to be carried on."""
    clauses = re.sub(r"[,.;:!\n\u2013\u2014\u3002\uff0c]+| - ", " and ", text[:_LONGEST_FILLER])
    return takes_over(text) or re.match(_GOES_ON, _spoken(clauses)) is not None


def takes_over(text: str) -> bool:
    """Whether it plainly means an earlier session's work. "Continue the upload" may not."""
    spoken = _spoken(text)
    return text == TAKE_OVER or any(re.search(words, spoken) for words in _TAKES_OVER)


def _question_in(message: str, answer: str) -> str:
    """What a short answer replies to: the closing question, and the option that it picks."""
    message, found = redact(message), []
    choice = re.fullmatch(_CHOICE, answer)
    label = choice and rf"(?im)^[ *#(-]{{0,6}}(?:option )?{choice[1]}[*]{{0,2}}[.):].*"
    options = re.findall(label, message) if label else []
    end = message[-_NEAR_THE_END:]
    if marks := list(re.finditer(_QUESTION, end)):
        found.append(re.split(r"\n|(?<=[.!]) |(?<=\u3002)", end[: marks[-1].end()])[-1])
    return " ".join(one_line(x.strip(" *"), _LONGEST_FILLER) for x in (*found, *options[-1:]))


def is_notice(message: str) -> bool:
    """Whether the client said this in the agent's name, as it does of a rate limit."""
    return len(message) < _LONGEST_NOTICE and re.match(_NOTICE, message) is not None


class Turn(NamedTuple):
    """Something that the user or the agent said."""

    role: Literal["user", "agent"]
    text: str
    time: int = 0
    question: str = ""  # Of the agent's, if this is a short answer to it.

    @property
    def in_full(self) -> str:
        """With its question, so that it means the same outside the session."""
        return f"{self.text} (in answer to: {self.question})" if self.question else self.text

    @property
    def is_instruction(self) -> bool:
        """Even a mere yes is one, where it settles a question."""
        if self.role != "user":
            return False
        return is_instruction(self.text) or bool(self.question and not goes_on(self.text))


class Step(NamedTuple):
    text: str
    status: str

    def __str__(self) -> str:
        return f"{_MARKS.get(self.status, '[ ]')} {self.text}"


class Conversation:
    """Filled in by the reader of one agent's transcripts. Secrets are still in it."""

    def __init__(self, agent: str, session: str = "", directory: str = "") -> None:
        self.agent, self.session, self.directory = agent, session, directory
        self.branch = ""
        self.is_delegated = False  # A subagent's: a part of the work, which the user never saw.
        self.is_unattended = False
        self.has_begun = False  # Whether the user has given an instruction.
        self.turns: list[Turn] = []
        self.steps: dict[str, Step] = {}
        self.proposal = ""  # A plan in prose.
        self.commands: deque[SessionEvent] = deque(maxlen=_COMMANDS_KEPT)
        self.files: dict[str, None] = {}
        self.used_tools = False
        self.skipped = 0  # Lines that are damaged, or of an unknown type.
        self.calls: dict[str, Payload] = {}  # Those that wait for their result.
        self.handled: set[str] = set()  # For a format that repeats itself.
        self._first: object = None
        self._last: object = None

    @property
    def started(self) -> int:
        return _instant(self._first)

    @property
    def ended(self) -> int:
        return _instant(self._last)

    @property
    def goal(self) -> str:
        """The first instruction, or failing that the first prompt."""
        prompts = [turn for turn in self.turns if turn.role == "user"]
        return next(
            (t.text for t in prompts if t.is_instruction), prompts[0].text if prompts else ""
        )

    def at(self, time: object) -> None:
        if time:
            self._first, self._last = self._first or time, time

    def hear_user(self, prompt: str, question: str = "") -> None:
        if not (text := typed(without_private(prompt))):
            return
        is_answer = self.turns and self.turns[-1].role == "agent" and len(text) <= _LONGEST_ANSWER
        if is_answer and not question:
            question = _question_in(self.turns[-1].text, text)
        self.turns.append(Turn("user", text, self.ended, question))
        self.has_begun = self.has_begun or self.turns[-1].is_instruction

    def hear_agent(self, message: str) -> None:
        if (text := without_briefs(without_private(message)).strip()) and not is_notice(text):
            self.turns.append(Turn("agent", text, self.ended))

    def note(self, events: Iterable[SessionEvent]) -> None:
        """Take in what a tool call did."""
        self.used_tools = True
        for event in events:
            if event.kind == "edit":
                self.files |= dict.fromkeys(event.files)
            elif event.kind in ("success", "failure"):
                self.commands.append(event)

    def plan(self, items: Payload, key: str) -> None:
        """Replace the to-do list. `key` names an item's text."""
        steps = (Step(item[key].text, item["status"].text) for item in items.items)
        self.steps = {str(n): step for n, step in enumerate(steps) if step.text}


def _instant(time: object) -> int:
    if isinstance(time, str | int | float):
        with suppress(InvalidInput):
            return parse_instant(time)
    return 0
