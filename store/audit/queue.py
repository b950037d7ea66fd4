"""`store.audit`: the queue of doubted prose, and the answers to it.

A queue that was ranked before is read from the cache, and then no parser is imported.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.audit.task import VERDICTS, Answer, Route, task_text
from aimem.store.base.errors import AimemError, InvalidInput, check_limit, count_tokens
from aimem.store.base.model import AUDIT, Doubt, Hunk, Memory, Progress
from aimem.store.base.text import plural
from aimem.store.memories.batch import Batch
from aimem.store.memories.writer import Part, Writer
from aimem.store.review import to_check
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.cache import digest, signature
from aimem.store.verify.shared import Shared, read_shared
from aimem.store.verify.verdicts import Verifier, with_checks

if TYPE_CHECKING:
    from aimem.store.audit.answers import Refusal

MOST_STATEMENTS = 5000
BATCH = 10  # Statements for one run of an agent.
TIMEOUT = 600
_RULES = 1  # Raise it when a queue would come out differently.


class Answered(NamedTuple):
    """What came of some answers."""

    kept: tuple[Memory, ...] = ()  # As they now stand.
    verdicts: tuple[str, ...] = ()  # Of each of those.
    refused: tuple[Refusal, ...] = ()
    trouble: str | None = None  # Why an agent did not get to the end.
    interrupted: bool = False

    @property
    def summary(self) -> str:
        counts = Counter(self.verdicts)
        said = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
        summary = f"Kept {plural(len(self.kept), 'answer')}" + f": {said}" * bool(said)
        summary += f"; refused {len(self.refused)}." if self.refused else "."
        return summary + " What is false waits in the app's Review." * bool(counts["false"])


class Audit(Part):
    """`store.audit`"""

    def __init__(self, writer: Writer, verifier: Verifier, mirror: Mirror) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror
        self._left_out = 0

    def queue(
        self,
        files: Sequence[str | PathLike[str]] = (),
        *,
        since: str | None = None,
        limit: int = 20,
        unsure: bool = False,
    ) -> list[Memory]:
        """Memories with their `doubt`, most doubtful first. A `limit` of 0 is none.

        A fence or a nested list comes once for each of its doubted lines. With `since`, only the
        changes since the merge base with that ref count. `unsure` keeps what a reader could not
        judge.
        """
        check_limit(limit)
        self._verifier.require_git()
        shared, base = read_shared(self._writer.root), None
        if since is not None:
            from aimem.store.branch import merge_base

            base = merge_base(self._writer.checkout, since)
        memories = self._statements([files] if isinstance(files, str | PathLike) else files, shared)
        ranked = self._ranked(memories, shared, base)
        queue = [
            replace(memory, doubt=_doubt(row))
            for memory, is_unsure, rows in ranked
            for row in (rows if unsure or not is_unsure else ())
        ]
        queue.sort(key=lambda memory: -memory.doubt.score if memory.doubt else 0)
        if not files and since is None:
            marks = {memory.id: _mark(memory) for memory in queue}
            self._verifier.cache.put(self._verifier.verdicts.space("queue"), "latest", marks)
        return queue[: limit or None]

    def waiting(self) -> int:
        """How many statements of the latest whole queue are still open. This ranks nothing."""
        marks = self._verifier.cache.get(self._verifier.verdicts.space("queue"), "latest") or {}
        memories = self._writer.memories_with("id", list(marks))
        return sum(m.state == "active" and _mark(m) == marks[m.id] for m in memories)

    def caveat(self) -> str | None:
        """What this part's last queue could not take into account."""
        repository = self._writer.checkout.repository
        if self._writer.checkout.head is None:
            return "There is no git history, so it cannot be told what has changed."
        if repository and repository.shallow:
            return "This is a shallow clone, so earlier changes are unknown. Fetch the history."
        if self._left_out:
            return (
                f"Only {MOST_STATEMENTS:,} statements were ranked, those of files first. "
                "Name a file to rank its own."
            )
        return None

    def task(self, queue: Sequence[Memory], route: Route = "command") -> str:
        """The queue as Markdown for any agent. It is to answer by `command`, `tool` or `reply`."""
        return task_text(queue, route)

    def answer(self, answers: Iterable[Answer | dict[str, Any]]) -> Answered:
        """Keep each answer whose quote is really in its file, as one undoable change."""
        self._to_write()
        return self._keep(Batch(self._writer, AUDIT), answers, self._writer.actor.name)

    def holds(self, *queued: Memory) -> list[Memory]:
        """The user has read these against their hunks. It stands until those files change."""
        from aimem.store.audit.answers import vouchings

        self._writer.require_user("answer without a quote")
        self._to_write()
        changes = vouchings(self._writer, self._verifier, queued)
        Batch(self._writer, AUDIT).record(changes)
        return self._verifier.checked(self._writer.find_all(m.id for m in queued), fresh=True)

    def cost(self, agent: str, queue: Sequence[Memory]) -> tuple[int, int]:
        """How many statements `ask` would send, and about how many tokens. It starts nothing."""
        from aimem.store.audit.agents import Reader

        Reader(agent, self._writer.root)
        stored = {m.id for m in self._writer.memories_with("id", {m.id for m in queue})}
        if stray := next((m for m in queue if m.id not in stored and m.source), None):
            raise InvalidInput(
                f"No agent loads {stray.source and stray.source.path}, so answers on it cannot be "
                "kept. Print its task with --format markdown instead."
            )
        tokens = sum(count_tokens(task_text(some, "reply")) for some in _batches(queue))
        return len(stored), tokens

    def ask(
        self,
        agent: str,
        queue: Sequence[Memory],
        progress: Progress | None = None,
        *,
        timeout: float = TIMEOUT,
    ) -> Answered:
        """Have the user's own agent answer, read-only. Each batch is kept as it comes back."""
        from aimem.store.audit.agents import Reader

        self._to_write()
        reader, batch = Reader(agent, self._writer.root), Batch(self._writer, AUDIT)
        so_far, done, total = Answered(), 0, len({memory.id for memory in queue})
        try:
            for some in _batches(queue):
                if progress:
                    progress(done, total)
                answers = reader.ask(task_text(some, "reply"), timeout)
                kept, verdicts, refused, *_ = self._keep(batch, answers, agent, some)
                so_far = Answered(
                    so_far.kept + kept, so_far.verdicts + verdicts, so_far.refused + refused
                )
                done += len({memory.id for memory in some})
        except AimemError as error:
            return so_far._replace(trouble=str(error))
        except KeyboardInterrupt:
            return so_far._replace(trouble=f"{agent} was interrupted.", interrupted=True)
        return so_far

    def _keep(
        self,
        batch: Batch,
        answers: Iterable[Answer | dict[str, Any]],
        author: str,
        asked: Sequence[Memory] | None = None,
    ) -> Answered:
        from aimem.store.audit.answers import check_answers

        self._writer.enforce_rate_limit()
        changes, verdicts, refused = check_answers(
            self._writer, self._verifier, answers, author, asked, lambda: self.queue(limit=0)
        )
        batch.record(changes)
        kept = self._verifier.checked(self._writer.find_all(verdicts), fresh=True)
        return Answered(tuple(kept), tuple(verdicts.values()), tuple(refused))

    def _statements(self, files: Sequence[str | PathLike[str]], shared: Shared) -> list[Memory]:
        """Those that speak of this checkout. What a hook captured stays true of its moment."""
        count, slices = to_check(self._writer, self._mirror, files, shared)
        memories: list[Memory] = []
        for some in slices:
            count -= len(some)
            memories += (
                m for m in some if m.kind == "note" and m.state == "active" and not m.is_global
            )
            if len(memories) >= MOST_STATEMENTS:
                break
        self._left_out = count + len(memories[MOST_STATEMENTS:])
        return memories[:MOST_STATEMENTS] if self._writer.checkout.head else []

    def _ranked(
        self, memories: Sequence[Memory], shared: Shared, base: str | None
    ) -> list[tuple[Memory, bool, list[Any]]]:
        """Each that no answer has settled, whether a reader was unsure of it, and its doubts."""
        if not memories:
            return []
        verifier, tree = self._verifier, self._verifier.fingerprint()
        checked = with_checks(memories, verifier.verdicts_on(memories, whole_tree=lambda: tree))
        open_ = [m for m in checked if all(f.kind != AUDIT for f in m.check.findings)]
        space = verifier.verdicts.space("branch doubts" if base else "doubts")
        state = digest(_RULES, verifier.checkout.head, tree, base)
        keys = {m.id: f"{state} {signature(m)} {m.commit}" for m in open_}
        known = verifier.cache.get_many(space, keys)
        if due := [m for m in open_ if known.get(m.id, [None])[0] != keys[m.id]]:
            from aimem.store.audit.ranking import rank

            sources = self._writer.mirrored_digests()
            found = rank(verifier, due, base, lambda p: not (p in sources or shared.leaves_out(p)))
            new = {id: [keys[id], *ranking] for id, ranking in found.items()}
            verifier.cache.put_many(space, new)
            known |= new
        return [(m, known[m.id][1], known[m.id][2]) for m in open_]


def _mark(memory: Memory) -> str:
    """Changes with an answer or a rewording, but not when the lines above it move."""
    return digest(f"{memory.text}{memory.anchors}{memory.details}")


def _doubt(row: Sequence[Any]) -> Doubt:
    score, line, end_line, evidence, text = row
    return Doubt(score, line, end_line, tuple(Hunk(*hunk) for hunk in evidence), text)


def _batches(queue: Sequence[Memory]) -> list[list[Memory]]:
    """All the doubts about one statement go together."""
    places = {id: n // BATCH for n, id in enumerate(dict.fromkeys(m.id for m in queue))}
    batches: list[list[Memory]] = [[] for _ in set(places.values())]
    for memory in queue:
        batches[places[memory.id]].append(memory)
    return batches
