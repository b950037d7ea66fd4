"""What an agent is told of the files that it has just read or edited. Usually that is nothing."""

import json
import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from aimem.store.base.errors import KB
from aimem.store.base.model import Memory
from aimem.store.brief.cautions import CORRECTED, conflicts, corrections, sort_out
from aimem.store.brief.focus import (
    Naming,
    covers,
    distance,
    loads_with,
    names_in,
    naming,
    paths_in_scope,
    scoped_files,
    uses_a_name,
)
from aimem.store.brief.page import Brief, BriefText, inline
from aimem.store.brief.scheduler import Placing, Scheduler
from aimem.store.db import queries
from aimem.store.search.index import path_key
from aimem.store.sources.checkouts import OpenCheckout

_MOST_NAMING = 60
_MOST_FILES = 20  # Of one patch or command.
_READ_FOR_NAMES = 64 * KB
_WORD_BYTES = bytes(n if re.match(rb"[\w-]", bytes([n])) else ord(" ") for n in range(256))
# A definition has its name before any value or parameter, bar Go's receiver and Lisp's bracket.
_LINE_HEAD = re.compile(rb"\n[ \t]*+(?:func \([^)\n]*+\)|\()?([^\n=(,]*+)")
_FILES_NAMED = 3


def _may_define(path: str) -> list[str]:
    """A quick and generous guess, which only chooses whose verdicts to ask."""
    with suppress(OSError):
        if os.path.isfile(path):  # Opening a pipe would wait for ever.
            with open(path, "rb") as file:
                heads = b" ".join(_LINE_HEAD.findall(b"\n" + file.read(_READ_FOR_NAMES)))
            return list(set(heads.translate(_WORD_BYTES).decode().split()))
    return []


class Reader(NamedTuple):
    """Whom the notes are for."""

    agent: str | None
    session: str | None = None  # It knows what it wrote itself.
    # What it has had: ids, `ID@SUBJECT` for what there was no room for, and `@FILE` for a file.
    told: Container[str] = ()


class FileNotes:
    """All that bears on some paths, given from the root. A folder's ends in a slash."""

    def __init__(
        self, checkout: OpenCheckout, paths: Sequence[str], reader: Reader, deadline: float | None
    ) -> None:
        self._checkout, self._reader, self._deadline = checkout, reader, deadline
        self._paths = paths = paths[:_MOST_FILES]
        mirror, agent, told = checkout.mirror, reader.agent, reader.told
        scoped = scoped_files(mirror)
        folders = [path for path in paths if path.endswith("/")]
        about = [
            name
            for name, globs in scoped.items()
            if paths_in_scope(mirror, name, paths) or (folders and covers(globs, folders[0]))
        ]
        about.sort(key=lambda name: distance(name, scoped[name]))
        self._about = about
        # It has these before it now, whether it opened one itself or its client did.
        self._open = [name for name in paths if name in mirror.watch.digests]
        self._open += [name for name in about if loads_with(mirror, agent, name, paths)]
        self._new_files = [n for n in dict.fromkeys([*self._open, *about]) if f"@{n}" not in told]

        found = naming(checkout, paths, _MOST_NAMING, deadline, told)
        for path in paths:
            found += self._inside(path) if path in folders else self._placed_in(path)
        found = [each for each in found if f"{each.memory.id}@{each.subject}" not in told]
        found.sort(key=lambda each: (not each.memory.pinned, bool(each.folder)))
        # These are checked at every look, as the agent's own edit can be what makes one stale.
        own = [each.memory for each in found if not each.folder and self._is_loaded(each.memory)]
        checked = checkout.verifier.checked(own, deadline=deadline) if own else []
        wrong = {m.id for m in checked if m.check.stale or m.state != "active"}
        self._named: dict[str, Naming] = {}
        for each in found:
            if each.memory.id in wrong or self._is_news(each):
                self._named.setdefault(each.memory.id, each)

    def __bool__(self) -> bool:
        return bool(self._named or self._new_files)

    def page(self, budget: int, limit: int | None, *, explain: bool = False) -> Brief:
        """Corrections, the notes that name the files, and the best of their folders' files."""
        checkout, told = self._checkout, self._reader.told
        names = [inline(path, None) for path in self._paths[:_FILES_NAMED]]
        heading = f"## Notes on {', '.join(names)}{' and others' * (len(names) < len(self._paths))}"
        page = BriefText(budget, "", [CORRECTED, heading], limit)
        stated = {
            name: [m for m in checkout.scope.statements_of(name) if m.id not in told]
            for name in self._new_files
        }
        named = [each.memory for each in self._named.values()]
        loaded = {m.id: m for m in (*named, *(m for each in stated.values() for m in each))}
        loaded = {id: memory for id, memory in loaded.items() if self._is_loaded(memory)}
        standing, outdated = sort_out(checkout.scope, list(loaded.values()))
        left_out, why = 0, "You have this line before you, and it no longer holds."
        for memory, text in corrections(checkout.verifier, standing, outdated, self._deadline):
            left_out += not page.add(CORRECTED, text, memory, context=(), reason=why)

        def is_due(memory: Memory) -> bool:
            return memory.state == "active" and memory.id not in loaded

        heirs = [heir for _, heir in outdated if heir and heir.id not in told]
        queue = [*heirs, *filter(is_due, named)]
        files = {name: list(filter(is_due, each)) for name, each in stated.items()}
        due = {m.id: m for m in (*queue, *(m for each in files.values() for m in each))}
        warnings = conflicts(checkout, [*due.values(), *standing], self._deadline) if due else {}
        scheduler = Scheduler(
            checkout,
            page,
            lambda memory: Placing(heading, self._reason(memory)),
            standing,
            warnings,
            self._deadline,
        )
        scheduler.serve(queue, width=page.size // 3)
        compounds = names_in(self._paths)
        scheduler.serve_files(files, lambda text: uses_a_name(text, compounds))
        left_out += len(due.keys() - scheduler.settled)
        unfinished = [n for n in files if any(m.id not in scheduler.settled for m in files[n])]
        hint = f"read {inline(unfinished[0], None)}" if unfinished else "`recall` with a path"
        nothing = f"Nothing is remembered about {', '.join(names)}."
        return page.finish(left_out, nothing, explain=explain, hint=f"{hint} for more")

    @property
    def offered(self) -> list[str]:
        """For `Reader.told`: what there was no room for must not trickle out at later looks."""
        named = [f"{id}@{each.subject}" for id, each in self._named.items()]
        return [*named, *(f"@{name}" for name in self._new_files)]

    def _is_news(self, each: Naming) -> bool:
        memory, session = each.memory, self._reader.session
        if memory.state != "active" or self._is_loaded(memory):
            return False
        if memory.source is None:
            return not (session and memory.session == session)
        name = memory.source.path  # Another folder's must name the file itself.
        is_wide = name not in self._checkout.mirror.watch.scopes
        return not each.folder or is_wide or name in self._about

    def _is_loaded(self, memory: Memory) -> bool:
        source, agent = memory.source, self._reader.agent
        if source is None:
            return False
        return source.path in self._open or bool(
            agent and self._checkout.mirror.loads(agent, source)
        )

    def _inside(self, folder: str) -> list[Naming]:
        condition = f"m.kind = 'note' AND {queries.NAMES_INSIDE}"
        found = self._checkout.scope.memories(condition, [path_key(folder)] * 3, queries.LATEST)
        return [Naming(memory, folder) for memory in found]

    def _placed_in(self, path: str) -> list[Naming]:
        """Those that lead here by their verdict alone: by a symbol, or by an earlier path."""
        scope, verifier, _, cache = self._checkout
        ids = [id for id, status in verifier.known_statuses().items() if status == "moved"]
        sql = queries.USING_NAMES.format(visible=scope.visible)
        names = _may_define(os.path.join(scope.root, path))
        ids += scope.db.column(sql, (json.dumps(names), _MOST_NAMING))
        ids = [id for id in ids if id not in self._reader.told]
        if not ids:
            return []
        leads_here = cache.holding(verifier.verdicts.space("verdicts"), ids, path)
        likely = scope.memories_with("id", {id for id in ids if leads_here.get(id, True)})
        return [
            Naming(memory, path)
            for memory in (verifier.checked(likely, deadline=self._deadline) if likely else ())
            if any(path in (finding.path, finding.now) for finding in memory.check.findings)
            and not memory.is_procedure
        ]

    def _reason(self, memory: Memory) -> str:
        if each := self._named.get(memory.id):
            return f"It names {each.subject}{'' if each.folder else ', or something in it'}."
        if memory.source:
            return f"Its file applies to {' or '.join(self._paths[:_FILES_NAMED])}."
        return "It supersedes a line that you load."
