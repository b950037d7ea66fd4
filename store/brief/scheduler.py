"""Fills a page with what fits: stored memories one by one, and files a section at a time."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from aimem.store.base.errors import byte_size
from aimem.store.base.model import Memory, is_same_statement
from aimem.store.base.text import spoken_form
from aimem.store.brief.candidates import agent_behind
from aimem.store.brief.focus import folders_of
from aimem.store.brief.page import BriefText, context_line, cost, entry, inline
from aimem.store.sources.checkouts import OpenCheckout
from aimem.store.verify.verdicts import is_withheld

_LONG_SECTION = 3  # Times the width of an entry. A longer section is not served as one.
_LONG_STATEMENT = 1.5  # Likewise. A longer statement is left to its file, as half is worse.
_FEWEST_OF_A_LIST = 3
_GLOBS_WIDTH = 80
_OF_THE_WORK, _INSTRUCTS, _DESCRIBES = 1, 2, 4
# These only put a file's sections in order. In another language, it is served from its top.
_ORDER = r"(?:^|[.:!] |\*\*)(?:Never|Always|Do not|Don['’]t|Avoid)\b"
_ORDER += r"|\b(?:NEVER|ALWAYS|MUST|D[Oo] NOT)\b|\b(?:do NOT|never `)"
_RULES_HEADING = r"(?i)\b(?:rules|constraints|conventions|gotchas|pitfalls|never|safety)\b"
_RECORD_WIDTH = 400


class Placing(NamedTuple):
    heading: str
    reason: str
    labels: Sequence[str] = ()


class Passage(NamedTuple):
    """Statements of one file that are served together, or not at all."""

    rank: int
    memories: Sequence[Memory]
    may_stop_short: bool = False


def describe_file(checkout: OpenCheckout, name: str) -> str:
    """Its name and, unless that tells, the files that it is about."""
    watch = checkout.mirror.watch
    base, *globs = watch.rules.get(name) or ("", *watch.scopes.get(name, ()))
    is_folders = name not in watch.rules and folders_of(globs) == (f"{posixpath.dirname(name)}/",)
    about = inline(", ".join(globs), _GLOBS_WIDTH) + (f" in {inline(base)}/" if base else "")
    return inline(name, None) + ("" if is_folders or not globs else f", for {about}")


def _entry(memory: Memory, width: int, *labels: str) -> str:
    """A long decision record gives only its opening line, as the agent can read the rest."""
    size = len(memory.text) + len(memory.rationale or "")
    if memory.source and memory.rationale and size > _RECORD_WIDTH and not memory.pinned:
        opening, _, rest = memory.text.partition("\n")
        memory = replace(memory, text=opening + " […]" * bool(rest), rationale=None)
    return entry(memory, width, *labels, in_file=bool(memory.source))


def _leads_in(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "："))


def _heading_of(memory: Memory) -> list[str]:
    """Its context without lead-ins, so that a list is in one section with what introduces it."""
    return [label for label in memory.context if not _leads_in(label)]


class Scheduler:
    def __init__(
        self,
        checkout: OpenCheckout,
        page: BriefText,
        place: Callable[[Memory], Placing],
        known: Iterable[Memory],
        warnings: Mapping[str, str],
        deadline: float | None,
    ) -> None:
        """`known` is what the agent has already: the same statement is not said again."""
        self._checkout = checkout
        self._page = page
        self._place = place
        self._warnings = warnings
        self._deadline = deadline
        self._said: dict[str, list[Memory]] = defaultdict(list)
        for memory in known:
            self._note_said(memory)
        self._checked: dict[str, Memory] = {}
        self._plain: dict[tuple[str, int], str] = {}
        self._sizes: dict[str, int] = {}
        self._spent: Counter[str | None] = Counter()
        self.settled: set[str] = set()  # Served, withheld, or the twin of one that is served.

    def serve(
        self, queue: Sequence[Memory], *, keep: int = 0, share: int = 0, width: int = 0
    ) -> None:
        """Serve what fits, in order, leaving `keep` bytes. No agent's memories may pass `share`.

        A memory whose anchored lines were edited goes to the back of its queue.
        """
        width = width or self._page.width
        waiting, demoted = list(queue), list[Memory]()
        while planned := self._plan(waiting, keep, share, width):
            for memory in self._verified(planned):
                if memory.check.status == "changed" and not memory.pinned:
                    demoted.append(memory)
                else:
                    self._put(memory, keep, width)
            tried = {memory.id for memory in planned}
            waiting = [memory for memory in waiting if memory.id not in tried]
        for memory in self._plan(demoted, keep, share, width):
            self._put(memory, keep, width)

    def serve_files(
        self,
        files: Mapping[str, Sequence[Memory]],
        stands_out: Callable[[str], bool],
        *,
        keep: int = 0,
        describe: bool = True,
    ) -> None:
        """Share the room among the files, the first getting most, leaving `keep` bytes.

        Unless asked to `describe`, it gives only what instructs or speaks of the work.
        """
        if self._page.room <= keep:
            return
        waiting = {name: self._passages(stated, stands_out) for name, stated in files.items()}
        if not describe:
            waiting = {n: [p for p in each if p.rank < _DESCRIBES] for n, each in waiting.items()}
        weights = {name: n + 2 for n, name in enumerate(files)}
        room, spent, planned = self._page.room - keep, Counter[str](), dict[str, Memory]()
        headings = {self._place(stated[0]).heading for stated in files.values() if stated}
        room, width = room - sum(map(cost, headings)), self._page.width
        while waiting := {name: passages for name, passages in waiting.items() if passages}:
            name = min(waiting, key=lambda n: (spent[n] + width) * weights[n] * waiting[n][0].rank)
            passage = waiting[name].pop(0)
            new = [memory for memory in passage.memories if memory.id not in planned]
            size = 0 if spent[name] else cost(self._file_line(name))
            fitting: list[Memory] = []
            for memory in new:
                is_under_last = bool(fitting) and fitting[-1].context == memory.context
                needed = 0 if is_under_last else cost(context_line(memory.context))
                if size + (needed := needed + self._size_in_file(memory)) > room:
                    break
                fitting.append(memory)
                size += needed
            enough = min(_FEWEST_OF_A_LIST, len(new)) if passage.may_stop_short else len(new)
            if fitting and len(fitting) >= enough:
                planned |= {memory.id: memory for memory in fitting}
                room, spent[name] = room - size, spent[name] + size
        for memory in self._verified(list(planned.values())):
            self._put(memory, keep, int(width * _LONG_STATEMENT))

    def _passages(
        self, statements: Sequence[Memory], stands_out: Callable[[str], bool]
    ) -> list[Passage]:
        """What speaks of the work, then sections that instruct, then the rest from the top.

        Of a section that does not fit, an order can stand alone, but a description cannot.
        """
        longest = self._page.width * _LONG_STATEMENT
        due = [
            memory
            for memory in statements
            if memory.id not in self.settled
            and (len(statements) == 1 or byte_size(memory.text) <= longest)
        ]
        found: list[Passage] = []
        for headings, group in groupby(due, _heading_of):
            section, heading = list(group), " ".join(headings[-1:])
            marked = [(_INSTRUCTS, m) for m in section if re.search(_ORDER, m.text)]
            rank = _INSTRUCTS if marked or re.search(_RULES_HEADING, heading) else _DESCRIBES
            marked += [(_OF_THE_WORK, m) for m in section if stands_out(m.text)]
            rank = _OF_THE_WORK if stands_out(heading) else rank
            if sum(map(self._size_in_file, section)) <= self._page.width * _LONG_SECTION:
                found.append(Passage(rank, section))
            else:
                rank = _DESCRIBES if marked and not re.search(_RULES_HEADING, heading) else rank
                found.append(Passage(rank + 1, section, may_stop_short=True))
            found += [Passage(each, [m]) for each, m in marked if not _leads_in(m.text)]
        return sorted(found, key=lambda passage: passage.rank)

    def _size_in_file(self, memory: Memory) -> int:
        """Near enough to plan by, without laying it out."""
        if memory.id not in self._sizes:
            words = byte_size(memory.words) + len("  | ") * memory.text.count("\n")
            frame = cost(f"- [{memory.id}] {self._warnings.get(memory.id, '')}")
            self._sizes[memory.id] = frame + min(words, int(self._page.width * _LONG_STATEMENT))
        return self._sizes[memory.id]

    def _file_line(self, name: str) -> str:
        return f"### {describe_file(self._checkout, name)}"

    def size_of(self, memory: Memory, width: int = 0) -> int:
        """What it would take of the page, with no label or finding."""
        return cost(self._plain_entry(memory, width or self._page.width))

    def _plain_entry(self, memory: Memory, width: int) -> str:
        if (memory.id, width) not in self._plain:
            self._plain[memory.id, width] = _entry(memory, width)
        return self._plain[memory.id, width]

    def _plan(self, queue: Sequence[Memory], keep: int, share: int, width: int) -> list[Memory]:
        """Those that would fit, were they all to hold."""
        room, spent, planned = self._page.room - keep, self._spent.copy(), []
        for memory in queue:
            # Most of a queue comes too late, and need not be laid out to see that.
            least = len(memory.id) + min(len(memory.text), width, _RECORD_WIDTH) // 2
            if memory.id in self.settled or room < least:
                continue
            size, agent = self.size_of(memory, width), agent_behind(memory)
            if size <= room and not (share and agent and spent[agent] + size > share):
                planned.append(memory)
                room -= size
                spent[agent] += size
        return planned

    def _verified(self, memories: list[Memory]) -> list[Memory]:
        new = [memory for memory in memories if memory.id not in self._checked]
        checked = self._checkout.verifier.checked(new, deadline=self._deadline)
        self._checked |= {memory.id: memory for memory in checked}
        return [self._checked[memory.id] for memory in memories]

    def _note_said(self, memory: Memory) -> None:
        if memory.kind == "note":
            self._said[spoken_form(memory.words)].append(memory)

    def _put(self, memory: Memory, keep: int, width: int) -> None:
        if is_withheld(memory):
            self._page.withhold(memory)
        elif not any(is_same_statement(memory, m) for m in self._said[spoken_form(memory.words)]):
            heading, reason, labels = self._place(memory)
            if labels or memory.check.findings:
                text = _entry(memory, width, *labels)
            else:
                text = self._plain_entry(memory, width)
            text += self._warnings.get(memory.id, "")
            path, context = memory.source.path if memory.source else "", memory.context
            if context[:1] == (posixpath.basename(path),):  # A title that only names its file.
                context = context[1:]
            file = path and self._file_line(path)
            if not self._page.add(
                heading, text, memory, keep=keep, context=context, file=file, reason=reason
            ):
                return
            self._note_said(memory)
            if not memory.pinned:
                self._spent[agent_behind(memory)] += cost(text)
        self.settled.add(memory.id)
