"""Checks a reader's answers against the files that they quote, and makes changes of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from aimem.store.audit.task import VERDICTS, Answer, is_shown_whole
from aimem.store.base.errors import AimemError, InvalidInput, UnknownMemory
from aimem.store.base.files import is_within, source_name
from aimem.store.base.model import AUDIT, Memory, parse_choice, text_key
from aimem.store.base.redaction import MARK, redact
from aimem.store.base.text import one_line, printable, without_colours
from aimem.store.memories.curate import find_as_seen
from aimem.store.memories.fields import clean_text
from aimem.store.memories.writer import Change, Writer
from aimem.store.verify.answers import KeptAnswer, contents_digest, quoted_line
from aimem.store.verify.trees import WorkTree, is_inside
from aimem.store.verify.verdicts import Verifier

_LONGEST_QUOTE = 4000
_SHORTEST_QUOTE = 8  # Unless it is a whole line: a word or two can be found in any file.
_LONGEST_WHY = 500


class Refusal(NamedTuple):
    context_id: str
    reason: str

    def __str__(self) -> str:
        return f"{self.context_id}: {self.reason}"


def check_answers(
    writer: Writer,
    verifier: Verifier,
    answers: Iterable[Any],
    author: str,
    asked: Sequence[Memory] | None,
    queue: Callable[[], Sequence[Memory]],
) -> tuple[list[Change], dict[str, str], list[Refusal]]:
    """The changes, the verdict on each memory, and what was refused.

    `asked` are the memories that an agent was given, as they then stood.
    """
    read: dict[str, tuple[Memory, Answer]] = {}
    refused, seen = [], {memory.id: memory for memory in asked or ()}
    with verifier.reader.state() as repo:
        for number, given in enumerate(answers, 1):
            given = given._asdict() if isinstance(given, Answer) else given
            name = given.get("context_id") if isinstance(given, dict) else None
            try:
                answer = _read(given)
                memory = _answered(writer, answer, None if asked is None else seen)
                answer = _with_proof(answer, memory, str(writer.root), repo.now)
                if memory.id in read and read[memory.id][1].verdict == "false":
                    continue  # One part that is false makes the whole statement so.
                read[memory.id] = memory, answer
            except AimemError as error:
                label = one_line(name, 40) if isinstance(name, str) and name else f"Answer {number}"
                refused.append(Refusal(redact(label), redact(str(error))))
    named = {each.context_id for each in refused} | read.keys()
    refused += [Refusal(id, "It was not answered.") for id in seen if id not in named]
    doubted = cache(lambda: queue() if asked is None else asked)
    changes = []
    for memory, answer in read.values():
        kept = KeptAnswer(author=author, **{k: getattr(answer, k) for k in Answer._fields[1:]})
        shown = [] if answer.quote else [m for m in doubted() if m.id == memory.id]
        changes += _changes(writer, verifier, memory, kept, shown)
    return changes, {id: answer.verdict for id, (_, answer) in read.items()}, refused


def vouchings(writer: Writer, verifier: Verifier, queued: Sequence[Memory]) -> list[Change]:
    """A person's "holds", which rests on the hunks that they were shown."""
    if not all(memory.doubt for memory in queued):
        raise InvalidInput("Only a memory from the audit queue can be answered without a quote.")
    kept = KeptAnswer("holds", writer.actor.name)
    return [
        change
        for id, seen in {memory.id: memory for memory in queued}.items()
        for change in _changes(
            writer,
            verifier,
            find_as_seen(writer, id, seen),
            kept,
            [m for m in queued if m.id == id],
        )
    ]


def _read(given: Any) -> Answer:
    if not isinstance(given, dict):
        raise InvalidInput(f"An answer is an object with {', '.join(Answer._fields)}.")
    values = {name: given.get(name) for name in Answer._fields}
    if values["verdict"] is False:  # A model may leave the quotation marks off.
        values["verdict"] = "false"
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise InvalidInput(f"Its {name} must be text.")
        if not value and name in ("context_id", "verdict"):
            raise InvalidInput(f"It has no {name}.")
    answer = Answer(*((value or "").strip() for value in values.values()))
    verdict = parse_choice(answer.verdict, VERDICTS, "verdict")
    # The user approves a wording by its diff, so it may hold nothing that a diff would hide.
    text = printable(without_colours(answer.text)) if verdict == "false" else ""
    text = clean_text(text) if text.strip() else ""
    why = one_line(redact(answer.why[: 8 * _LONGEST_WHY]), _LONGEST_WHY)
    return answer._replace(verdict=verdict, text=text, why=why)


def _answered(writer: Writer, answer: Answer, asked: dict[str, Memory] | None) -> Memory:
    try:
        memory = writer.find(answer.context_id)
    except UnknownMemory:
        raise UnknownMemory(
            "No statement has this id. It may have been reworded, or stand in a file that no "
            "agent loads."
        ) from None
    if asked is not None and memory.id not in asked:
        raise InvalidInput("It was not asked about.")
    if memory.state != "active" or memory.is_global:
        raise InvalidInput(f"It is {'global' if memory.is_global else memory.state}.")
    return find_as_seen(writer, memory.id, asked[memory.id]) if asked else memory


def _with_proof(answer: Answer, memory: Memory, root: str, now: WorkTree) -> Answer:
    """With its path as git names it, or refused."""
    if answer.verdict == "unsure":
        return answer._replace(path="", quote="")
    if not (answer.path and answer.quote):
        raise InvalidInput(f'"{answer.verdict}" needs a path, and a quote from that file.')
    path = _inside(answer.path, root, now)
    if memory.source and path == memory.source.path:
        raise InvalidInput("A statement's own file proves nothing. Quote the code.")
    if len(answer.quote) > _LONGEST_QUOTE:
        raise InvalidInput(f"A quote may be at most {_LONGEST_QUOTE:,} characters.")
    if len(answer.quote.replace(MARK, "")) < _SHORTEST_QUOTE and (
        answer.quote not in map(str.strip, now.text(path).split("\n"))
        or not any(map(str.isalnum, answer.quote))
    ):
        raise InvalidInput("The quote is too short to show anything. Quote the whole line.")
    if quoted_line(now, path, answer.quote) is None:
        raise InvalidInput(f"{path} does not hold the quote. Copy it from the file as it is now.")
    if quoted_line(now, path, quote := redact(answer.quote)) is None:
        raise InvalidInput("The quote holds part of a secret. Quote another line.")
    # A reader that saw only the ends of a statement would write its middle away.
    is_new = text_key(answer.text) != text_key(memory.text) and is_shown_whole(memory)
    return answer._replace(path=path, quote=quote, text=answer.text if is_new else "")


def _inside(given: str, root: str, now: WorkTree) -> str:
    name, colon, line = given.replace("\\", "/").rpartition(":")  # As a hunk's heading has it.
    plain = name if colon and line.replace("-", "").isdecimal() else given.replace("\\", "/")
    real = "" if "\0" in plain else os.path.realpath(os.path.join(root, plain))
    path = source_name(real, root)
    if not (is_within(real, root) and is_inside(path)):
        raise InvalidInput(f"{one_line(given, 80)} is not a file inside the repository.")
    if not now.is_file(path):
        raise InvalidInput(f"There is no file {one_line(path, 80)}. Quote one that exists now.")
    if now.ignores(path):
        raise InvalidInput(f"git ignores {one_line(path, 80)}. Quote a file of the repository.")
    return path


def _changes(
    writer: Writer, verifier: Verifier, memory: Memory, kept: KeptAnswer, shown: Sequence[Memory]
) -> list[Change]:
    kept = kept._replace(commit=writer.checkout.head or "", wording=text_key(memory.text))
    if paths := sorted({hunk.path for m in shown if m.doubt for hunk in m.doubt.evidence}):
        with verifier.reader.state() as repo:
            kept = kept._replace(files="\n".join(paths), contents=contents_digest(repo.now, paths))
    anchors = memory.anchors
    if anchors is None:  # A stored note's claims are read from its words only while it has none.
        anchors = () if memory.source else verifier.reanchor(memory, memory.text)
    fields = {"anchors": [*(each for each in anchors if each.kind != AUDIT), kept.as_anchor()]}
    # An answer changes nothing that is pinned, and a "false" waits for the user anyway.
    if writer.writes_are_held():
        return writer.permitted_change(memory, AUDIT, fields)
    return [Change.to(memory, AUDIT, fields)]
