"""What the store hands out: frozen values with no tie to the database, their ids and wording."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from aimem.store.base.errors import InvalidInput
from aimem.store.base.text import iso, one_line, spoken_form

Tier = Literal["fact", "decision", "ephemera"]
State = Literal["active", "expired", "superseded", "hibernated", "held"]
Relation = Literal["supersedes", "contradicts", "derived-from", "relates"]
# From best to worst: a check's status is the worst of its findings.
Status = Literal["unchecked", "unfound", "ok", "elsewhere", "changed", "moved", "gone"]
# A note is what somebody wrote down; the other kinds are captured or derived.
Kind = Literal[
    "note", "goal", "failure", "edits", "message", "summary", "lesson", "outcome", "handoff"
]

TIERS: tuple[Tier, ...] = get_args(Tier)
STATES: tuple[State, ...] = get_args(State)
RELATIONS: tuple[Relation, ...] = get_args(Relation)
STATUSES: tuple[Status, ...] = get_args(Status)
KINDS: tuple[Kind, ...] = get_args(Kind)
STALE: tuple[Status, ...] = ("moved", "gone")
RAW_CAPTURES: tuple[Kind, ...] = ("goal", "failure", "edits", "message")

USER = "user"
UPKEEP = "upkeep"
AUDIT = "audit"  # The kind of the anchor, and of the finding, that a reader's answer makes.
GLOBAL = "global"  # Stands where a workspace's id would, for memories of every workspace.
TITLED = "titled"  # The detail of a statement whose context begins with the title of its file.

Progress = Callable[[int, int], None]  # Called with how much is done, and of how much.

Choice = TypeVar("Choice", bound=str)
_LONGEST_LEAD = 330  # Two lead-ins, as the text of a statement repeats them.
_MAIN_FILES = ("agents", "claude", "gemini", "copilot-instructions")
_OTHER_SPELLINGS = {"facts": "fact", "decisions": "decision", "ephemeral": "ephemera"}


def parse_choice(value: object, choices: tuple[Choice, ...], noun: str) -> Choice:
    word = str(value).strip().lower().replace("_", "-")
    for choice in choices:
        if choice == _OTHER_SPELLINGS.get(word, word):
            return choice
    raise InvalidInput(f"{str(value)[:40]!r} is not a {noun}. Choose from {', '.join(choices)}.")


def parse_tier(value: object) -> Tier:
    return parse_choice(value, TIERS, "tier")


def parse_relation(value: object) -> Relation:
    return parse_choice(value, RELATIONS, "relation")


class Actor(NamedTuple):
    """Who is acting: the user, or an agent in one of its sessions."""

    name: str = USER
    session: str | None = None

    @property
    def is_user(self) -> bool:
        return self.name == USER


class Source(NamedTuple):
    """Where a mirrored statement stands. The path is relative when inside the workspace."""

    path: str
    line: int
    end_line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Link(NamedTuple):
    relation: Relation
    to: str


class Anchor(NamedTuple):
    """Something on disk that a memory depends on, and how it resolved when recorded."""

    kind: str
    subject: str
    given: bool  # Named with --anchor, as against inferred from the text.
    seen: Mapping[str, Any]  # JSON that only this kind's resolver reads.


class Finding(NamedTuple):
    """The verdict on one anchor."""

    kind: str
    subject: str
    status: Status
    now: str | None = None
    line: int | None = None  # The source line that holds the reference.
    evidence: str = ""
    commit: str | None = None  # The commit that changed it.
    path: str | None = None  # Where to look: the file that holds, or held, the thing.
    path_line: int | None = None
    replacement: str | None = None  # What a fix writes for the subject, if that is certain.
    was: str | None = None  # The value or the parameters that the memory gives it.


class ReadBy(NamedTuple):
    """Who read a memory against the code, which has not changed since."""

    author: str
    commit: str | None = None


class Check(NamedTuple):
    """The verdict on a memory in this checkout."""

    status: Status = "unchecked"
    findings: tuple[Finding, ...] = ()
    read_by: ReadBy | None = None  # Without it, `ok` only says that what it names exists.

    @property
    def stale(self) -> bool:
        return self.status in STALE

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The findings that a reader of the memory should be told, each change once."""
        found = [f for f in self.findings if f.status not in ("ok", "unchecked", "unfound")]
        # `a.py:login` having moved says all that `a.py` having moved does.
        told = {(f.subject.partition(":")[0], f.status, f.path) for f in found if ":" in f.subject}
        unique = {(f.subject, f.now, f.line): f for f in found}
        return tuple(f for f in unique.values() if (f.subject, f.status, f.path) not in told)


def proposal_in(check: Check) -> Finding | None:
    """A reader's "false" that came with a new wording, which is its `now`."""
    return next((f for f in check.problems if f.kind == AUDIT and f.now), None)


class Match(NamedTuple):
    """Why a search returned a memory."""

    score: float
    words: tuple[str, ...] = ()  # As they stand in the memory, to highlight.
    excerpt: str | None = None  # The matching passage of a long memory.
    reasons: tuple[str, ...] = ()


class Hunk(NamedTuple):
    """A change to a file since a statement was written."""

    path: str
    line: int  # Where it begins in the file as it is now.
    commit: str | None  # None while it is not committed.
    text: str  # As in a unified diff.
    message: str = ""  # The commit's subject.


class Doubt(NamedTuple):
    """Why a memory is in the audit queue."""

    score: float
    line: int | None  # The doubted part, in its source file.
    end_line: int | None
    evidence: tuple[Hunk, ...]  # Best first.
    text: str = ""  # The doubted part.


class Pending(NamedTuple):
    """An agent's change to a memory, waiting for the user's approval."""

    by: str
    changes: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Memory:
    """One statement. Times are Unix seconds."""

    id: str
    text: str
    tier: Tier = "fact"
    state: State = "active"
    pinned: bool = False
    rationale: str | None = None
    topics: tuple[str, ...] = ()
    task: str | None = None
    kind: Kind = "note"
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)  # JSON, by kind.
    workspace: str = ""
    source: Source | None = None
    links: tuple[Link, ...] = ()
    # None until somebody records them: the verifier then asks git how things stood.
    anchors: tuple[Anchor, ...] | None = field(default=None, hash=False)
    created_by: str = USER
    created_at: int = 0
    updated_by: str = USER
    updated_at: int = 0
    session: str | None = None  # The agent session that created it.
    commit: str | None = None  # HEAD when the text was last written or confirmed.
    confirmed_at: int | None = None
    expires_at: int | None = None
    pending: Pending | None = field(default=None, hash=False)
    conflicted: bool = False  # Two devices changed one field, and nobody has settled it.
    check: Check = Check()
    match: Match | None = None
    context: tuple[str, ...] = ()  # The headings and lead-ins above it, outermost first.
    doubt: Doubt | None = None  # Only in the audit queue.

    @property
    def words(self) -> str:
        """Its text, without the start that only repeats its context."""
        return own_words(self.text, self.context)

    @property
    def is_procedure(self) -> bool:
        """Whether it is part of a skill, a command or a subagent's prompt, and holds only there."""
        return self.source is not None and "role" in self.details

    @property
    def is_global(self) -> bool:
        return self.workspace == GLOBAL


def own_words(text: str, context: Sequence[str]) -> str:
    if not context:
        return text
    said = " " + " ".join(filter(None, map(_bare, context[-3:])))
    ends = [found.end() for found in re.finditer(r"[:：][*_]*\s", text[:_LONGEST_LEAD])]
    repeats = (end for end in reversed(ends) if said.endswith(" " + _bare(text[:end])))
    return text[next(repeats, 0) :] or text


def _bare(label: str) -> str:
    return " ".join(re.sub(r"[:：*_`]", " ", label).split())


def is_main_file(path: str) -> bool:
    """Whether it is a file such as AGENTS.md, whose title names the project and not a subject."""
    return path.rpartition("/")[2].partition(".")[0].casefold() in _MAIN_FILES


def is_same_statement(one: Memory, other: Memory) -> bool:
    """Whether both say the same in the same context, but for the project's name in a title."""
    ours, theirs = (m.context[bool(m.details.get(TITLED)) :] for m in (one, other))
    is_general = bool(other.source and is_main_file(other.source.path))
    same_context = one.context == other.context or (is_general and ours == theirs != ())
    return same_context and spoken_form(one.words) == spoken_form(other.words)


def describe_context(context: Sequence[str]) -> str:
    """Such as "Testing > Never do these"."""
    return " > ".join(re.sub(r"[:：]([*_]*)$", r"\1", label) for label in context)


def in_context(words: str, context: Sequence[str]) -> str:
    """The words and their context as one text, for where there is no room to draw both."""
    joint = "\n" if words.startswith("```") else " "
    return f"{describe_context(context)}:{joint}{words}" if context else words


# Memory ids, and the key by which two texts count as the same.
PREFIX = "ctx_"
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"  # Crockford's: no i, l, o or u to misread.
_LENGTH = 12  # 60 bits.


def _encode(entropy: bytes) -> str:
    number = int.from_bytes(entropy[:8])
    return "".join([_ALPHABET[(number >> shift) & 31] for shift in range(0, 5 * _LENGTH, 5)])


def random_token() -> str:
    return _encode(os.urandom(8))


def new_id() -> str:
    return PREFIX + random_token()


def derived_id(*parts: str) -> str:
    """The same id wherever and whenever the parts are the same."""
    return PREFIX + _encode(_sha256("\0".join(parts)))


def is_id(text: str) -> bool:
    body = text.removeprefix(PREFIX)
    return text != body and _LENGTH <= len(body) <= 64 and body.isascii() and body.isalnum()


def text_key(text: str) -> str:
    """Equal for texts that differ only in white space or Unicode composition."""
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return _sha256(plain).hex()[:32]


def _sha256(text: str) -> bytes:
    import hashlib  # It is slow to import, and most reads need none.

    return hashlib.sha256(text.encode(errors="replace")).digest()


def memory_json(memory: Memory) -> dict[str, Any]:
    form: dict[str, Any] = {
        "context_id": memory.id,
        "tier": memory.tier,
        "state": memory.state,
        "pinned": memory.pinned,
        "text": memory.text,
        "context": list(memory.context),
    }
    if memory.tier == "decision":
        form["decision"] = memory.text
    form |= {
        "rationale": memory.rationale,
        "topics": list(memory.topics),
        "task": memory.task,
        "updated_by": memory.updated_by,
        "timestamp": memory.updated_at,
        "expires_at": memory.expires_at,
        "source": memory.source._asdict() if memory.source else None,
        "links": [link._asdict() for link in memory.links],
        "check": {
            "status": memory.check.status,
            "findings": [finding._asdict() for finding in memory.check.findings],
            "read_by": memory.check.read_by._asdict() if memory.check.read_by else None,
        },
        "kind": memory.kind,
        "global": memory.is_global,
        "created_by": memory.created_by,
        "created_at": memory.created_at,
        "confirmed_at": memory.confirmed_at,
        "session": memory.session,
        "pending": memory.pending._asdict() if memory.pending else None,
        "conflicted": memory.conflicted,
    }
    if origin := memory.details.get("origin"):
        form["origin"] = origin
    if doubt := memory.doubt:
        form["doubt"] = doubt._asdict() | {"evidence": [hunk._asdict() for hunk in doubt.evidence]}
    if memory.match and memory.match.excerpt:
        form["excerpt"] = memory.match.excerpt
    if memory.match and memory.match.reasons:
        form["explain"] = {"score": memory.match.score, "reasons": list(memory.match.reasons)}
    return form


# How a memory's condition is put into words, the same in the app, the brief and a terminal.
BRIEF_TITLE = "# Memory of "  # Tells a brief from a reminder, in an agent's own history.
AUDIT_TITLE = "# aimem audit: are these statements still true?"

_VERDICTS = {
    "ok": "holds",
    "unchecked": "was not judged",
    "unfound": "was never found",
    "elsewhere": "is on another branch",
    "changed": "needs a look",
    "moved": "has moved",
    "gone": "is gone",
}
_COMPARED = ("value", "version", "signature", "list", "span")  # Of the rest, only the name is.


def describe_trust(check: Check) -> str:
    """How well it is known to hold: "read by codex at 3f2a1c9", "names exist", or nothing."""
    if check.status != "ok":
        return ""
    if not (reader := check.read_by):
        return "names exist"
    return one_line(f"read by {reader.author}{f' at {reader.commit[:7]}' if reader.commit else ''}")


def describe_finding(finding: Finding) -> str:
    """Such as "`src/auth.py` is now `src/auth/core.py` (renamed in 3f2a1c9)"."""
    if finding.kind == AUDIT:
        quote = f" (`{finding.path}` has “{one_line(finding.was, 200)}”)" if finding.was else ""
        return one_line(finding.evidence + quote)
    moved = finding.status == "moved" and finding.now
    verdict = f"is now `{finding.now}`" if moved else _VERDICTS[finding.status]
    if finding.status == "ok" and finding.kind not in _COMPARED and not finding.evidence:
        verdict = "exists"
    evidence = f" ({finding.evidence})" if finding.evidence else ""
    return one_line(f"`{finding.subject}` {verdict}{evidence}")


def describe_pending(pending: Pending) -> str:
    """Such as "codex asks to expire it"."""
    wishes = []
    for name, value in pending.changes.items():
        if name == "state":
            wishes.append("expire it" if value == "expired" else f"make it {value}")
        elif name == "expires_at":
            wishes.append(f"let it expire at {iso(value)}" if value else "let it last")
        elif name == "confirmed_at":
            wishes.append("confirm it")
        elif name == "links":
            wishes.append(f"link it: {', '.join(' '.join(link) for link in value or ())}")
        elif name in ("text", "rationale", "tier", "task", "topics"):
            shown = ", ".join(value) if isinstance(value, list) else value
            wishes.append(f"set its {name} to “{shown or ''}”")
    return f"{pending.by} asks to {' and '.join(wishes) or 'change its anchors'}"


def flags(memory: Memory) -> list[str]:
    """What is out of the ordinary about a memory, a word or two each."""
    marks = {
        memory.state: memory.state != "active",
        "pinned": memory.pinned,
        "change held": memory.pending is not None,
        "conflict": memory.conflicted,
        memory.check.status: bool(memory.check.problems),
    }
    return [word for word, applies in marks.items() if applies]
