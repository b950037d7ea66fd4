"""Finds the claims in a memory, and works out what they meant when it was written."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import compress, islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aimem.store.base.errors import SOURCE_LIMIT, InvalidInput
from aimem.store.base.model import Memory, text_key
from aimem.store.base.text import decode
from aimem.store.documents.parse import Page
from aimem.store.verify.authorship import Authorship, Revisions
from aimem.store.verify.cache import describes_code, digest, is_inferred
from aimem.store.verify.claims import Line, is_forbidden, is_likened, is_said_absent, read_lines
from aimem.store.verify.commits import History, Past
from aimem.store.verify.kinds import RESOLVERS
from aimem.store.verify.resolver import (
    Claim,
    RepoReader,
    RepoState,
    Resolution,
    Resolver,
    is_commit_id,
)
from aimem.store.verify.trees import Tree, WorkTree, is_inside

if TYPE_CHECKING:
    from aimem.store.verify.verdicts import Verifier

MOST_CLAIMS = 900
_DAY = 86_400
_IN_THE_REPOSITORY = ("path", "link", "glob", "span")  # Even where something is likened to them.
_GITS_AT_ONCE = min(max((os.cpu_count() or 1) - 1, 1), 4)  # One core is left to us.
# The same words are often several claims, and the same line is often in several documents.
_is_said_absent = lru_cache(2**12)(is_said_absent)
_is_likened = lru_cache(2**12)(is_likened)
_is_forbidden = lru_cache(2**12)(is_forbidden)


class Reading:
    """Reads each source file once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, list[Line]] = {}

    def lines(self, memory: Memory) -> list[Line]:
        if memory.source is None:
            return _note_lines(memory.text)
        path, first, last = memory.source
        if path not in self._files:
            is_note = describes_code(memory)
            self._files[path] = read_lines(
                self._read(path), posixpath.dirname(path), is_note=is_note
            )
        return self._files[path][first - 1 : last]

    def claims(self, memory: Memory) -> list[Claim]:
        found = claims_in(self.lines(memory))
        if memory.is_global:  # It speaks of no one checkout, but its links lead somewhere.
            return [claim for claim in found if claim.kind == "link"]
        return found

    def _read(self, path: str) -> Page:
        with suppress(OSError, ValueError, InvalidInput):
            if os.path.isfile(self._root / path):
                with open(self._root / path, "rb") as file:
                    return Page(decode(file.read(SOURCE_LIMIT.size)).text)
        return Page("")


def _note_lines(text: str) -> list[Line]:
    with suppress(InvalidInput):  # It has more blocks than a document may.
        return read_lines(Page(text, has_front_matter=False), is_note=True)
    return []


def claims_in_text(text: str) -> list[Claim]:
    return claims_in(_note_lines(text))


def claims_in(lines: Iterable[Line]) -> list[Claim]:
    return list(islice(filter(None, starmap(_as_meant, _as_written(lines))), MOST_CLAIMS))


def _as_written(lines: Iterable[Line]) -> Iterator[tuple[Claim, Line]]:
    for line in lines:
        for resolver in RESOLVERS.values() if line.text and not line.ignored else ():
            for claim in resolver.claims(line):
                yield claim, line


def _as_meant(claim: Claim, line: Line) -> Claim | None:
    """None if the words around it deny it, or only liken something to it."""
    if line.mode != "prose" and claim.start < line.comment_start:
        return claim
    # The whole of `a::b()` or `make test` is denied, not only its first word.
    around = [(s.start, s.end) for s in line.spans if s.start <= claim.start < s.end]
    start, end = around[0] if around else (claim.start, claim.end)
    before = f"{line.lead[-100:]} {line.text[max(start - 100, 0) : start]}".lstrip()
    after = f"{line.text[end : end + 200]} {line.rest[:100]}"
    if _is_said_absent(before, after):
        return None
    if claim.kind in _IN_THE_REPOSITORY:
        return claim
    if _is_likened(before, after):
        return None
    return claim._replace(is_needed=False) if _is_forbidden(before) else claim


def locate(claim: Claim, tree: Tree, commit: str, checkout: str = "") -> Resolution | None:
    seen = RESOLVERS[claim.kind].locate(claim, tree)
    seen = seen and _needed_as(claim, seen)
    return seen and seen._replace(said=claim.said, commit=commit, checkout=checkout)


def _needed_as(claim: Claim, seen: Resolution) -> Resolution:
    return seen if claim.is_needed else seen._replace(example=True)


def with_body(claim: Claim, seen: Resolution, tree: Tree) -> Resolution:
    """So that an edit of the code that it describes is noticed."""
    resolver = RESOLVERS[claim.kind]
    is_described = resolver.is_described(claim, seen, tree)
    return seen._replace(body=resolver.digest(seen, tree)) if is_described else seen


class Unsettled(NamedTuple):
    memory: Memory
    claim: Claim
    present: Tree
    is_on_disk: bool  # It has a match today, but that may be a namesake.

    @property
    def resolver(self) -> Resolver:
        return RESOLVERS[self.claim.kind]


class Tracer:
    """It keeps git at work in the background while the caller reads the present."""

    def __init__(self, history: History, now: WorkTree, reading: Reading) -> None:
        self._history, self._now, self._reading = history, now, reading
        self._pools: list[ThreadPoolExecutor] = []
        self._authorships: dict[str, Future[Authorship]] = {}
        self._revisions: dict[str, Future[Revisions]] = {}  # Several files share one.

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def expect(self, memories: Iterable[Memory]) -> None:
        """Start finding out when their lines were written."""
        history = self._history
        sources = {memory.source.path for memory in memories if memory.source}
        if paths := sorted(filter(is_inside, sources - self._authorships.keys())):
            self._pools.append(pool := ThreadPoolExecutor(_GITS_AT_ONCE))
            self._revisions |= dict.fromkeys(paths, pool.submit(Revisions, history, paths))
            self._authorships |= {path: pool.submit(Authorship, history, path) for path in paths}
            pool.submit(lambda: self._now.uncommitted)
            pool.shutdown(wait=False)  # No work is shared out while its threads live.

    def trace(self, unsettled: Sequence[Unsettled]) -> Iterator[tuple[Unsettled, Resolution]]:
        """Those that resolved when their line last changed or, failing that, was first written."""
        # The code of the past is dear to read, so it is read for as few commits as may be.
        dear = [each for each in unsettled if each.resolver.searches_code]
        cheap = [each for each in unsettled if not each.resolver.searches_code]

        def trace_cheap() -> list[Resolution | None]:
            return self._resolutions(cheap, list(map(self._commits_to_try, cheap)))

        dates = list(map(self._commits_to_try, dear))
        with self._now.workers.meanwhile(trace_cheap) as traced:
            found = self._resolutions(dear, dates) + traced()
        for each, seen in zip(dear + cheap, found, strict=True):
            if seen and not self._speaks_of_the_disk(each, seen.commit):
                yield each, seen

    def _commits_to_try(self, each: Unsettled) -> list[str]:
        self._history.git.time_left()
        dates = list(dict.fromkeys(self._dates(each.memory, each.claim)))
        # With nothing uncommitted, the last commit has no more to say than the disk had.
        if not (each.is_on_disk or self._now.uncommitted):
            dates = [commit for commit in dates if commit != self._history.head]
        return [] if dates and each.resolver.would_hold(each.claim, each.present) else dates

    def _dates(self, memory: Memory, claim: Claim) -> list[str]:
        history = self._history
        if memory.source and (authorship := self._authorship(memory)):
            if claim.first_line:
                return [authorship.last_edit(range(claim.first_line, claim.line + 1))]
            line = next(n for n in self._reading.lines(memory) if n.number == claim.line)
            revisions = self._revisions[memory.source.path].result()
            return authorship.dates(revisions, line, claim.start, claim.end)
        noted = None if memory.source else memory.commit
        is_known = noted and is_commit_id(noted) and history.fork_point(noted)
        last = noted if is_known else history.commit_at(memory.updated_at)
        return [commit for commit in (last, history.commit_at(memory.created_at)) if commit]

    def _resolutions(
        self, unsettled: list[Unsettled], dates: list[list[str]]
    ) -> list[Resolution | None]:
        """For each, how it resolved in the first of its commits in which it did."""
        found: list[Resolution | None] = [None] * len(unsettled)
        if not (dated := [number for number, commits in enumerate(dates) if commits]):
            return found
        past, workers = Past(self._history, set().union(*dates), self._now), self._now.workers

        def is_worth_tracing(number: int) -> bool:
            self._history.git.time_left()
            each = unsettled[number]
            return each.resolver.is_worth_tracing(each.claim, each.present, past)

        def locate_then(asked: tuple[str, int]) -> Resolution | None:
            self._history.git.time_left()
            commit, number = asked
            return locate(unsettled[number].claim, past.tree(commit), commit)

        left = list(compress(dated, workers.map(is_worth_tracing, dated)))
        for turn in range(max(map(len, dates))):
            asked = [(dates[n][turn], n) for n in left if turn < len(dates[n]) and not found[n]]
            # Each commit is opened once, and after one that has much the same files.
            asked.sort(key=lambda pair: past.distance(pair[0]))
            for (_, number), seen in zip(asked, workers.map(locate_then, asked), strict=True):
                found[number] = seen
        return found

    def _speaks_of_the_disk(self, each: Unsettled, commit: str) -> bool:
        """A line that is not committed yet does, where the disk has a match."""
        authorship = self._authorship(each.memory)
        is_new = authorship and not authorship.is_committed(each.claim.line)
        return each.is_on_disk and bool(is_new) and commit == self._history.head

    def _authorship(self, memory: Memory) -> Authorship | None:
        """None unless git tracks the memory's file."""
        asked = self._authorships.get(memory.source.path) if memory.source else None
        return asked.result() if asked and asked.result().is_tracked else None


class Tie(NamedTuple):
    """A claim with its resolution, if it ever resolved. A given anchor stands on no line."""

    claim: Claim
    seen: Resolution | None
    given: bool = False


def recorded_ties(memory: Memory) -> list[Tie]:
    ties = [
        Tie(Claim(kind, subject), Resolution.from_json(seen), given)
        for kind, subject, given, seen in memory.anchors or ()
        if kind in RESOLVERS  # A later release may have written others.
    ]
    if memory.source and ties:  # Confirming a line says nothing of how it is reworded later.
        wording = text_key(memory.text)
        return [tie for tie in ties if tie.given or (tie.seen and tie.seen.wording == wording)]
    return ties


def identity(claim: Claim, seen: Resolution | None = None) -> tuple[str, str, str]:
    """The same for a claim and for the anchor that was recorded from it."""
    return claim.kind, claim.subject, seen.said if seen else claim.said


def locate_now(claim: Claim, repo: RepoState, tree: Tree | None = None) -> Resolution | None:
    head = repo.history.head if repo.history else ""
    return locate(claim, tree or repo.now, head, repo.checkout)


def expect(reader: RepoReader, ties: Sequence[Tie]) -> None:
    names = {(claim.kind, seen.name if seen else claim.name) for claim, seen, _ in ties}
    owners = {claim.owner for claim, _, _ in ties if claim.owner}
    words = (word for kind, name in names for word in RESOLVERS[kind].words(name))
    reader.index.expect([*words, *owners])


class Discovery:
    def __init__(self, verifier: Verifier, repo: RepoState) -> None:
        self._verifier, self._repo = verifier, repo
        self._reader = verifier.reader
        self._space = verifier.verdicts.space("sightings")
        self.reading = Reading(verifier.checkout.root)
        self._tracer = repo.history and Tracer(repo.history, repo.now, self.reading)
        self._seen: dict[str, dict[str, Resolution | None]] = {}  # By memory and by claim.

    def __enter__(self) -> Discovery:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tracer:
            self._tracer.close()

    def ties(self, memories: Sequence[Memory], *, fresh: bool = False) -> dict[str, list[Tie]]:
        """By id. What has been found once is kept, and so watched from then on."""
        inferred = list(filter(is_inferred, memories))
        stored = self._verifier.cache.get_many(self._space, [memory.id for memory in inferred])
        if self._tracer:
            self._tracer.expect(memory for memory in inferred if memory.id not in stored)
        claims, unweighed = {}, {}
        for memory in inferred:
            self._reader.check_time()
            if memory.id not in stored and (written := self._written(memory)) is not None:
                claims[memory.id], unweighed[memory.id] = [claim for claim, _ in written], written
            elif memory.source:
                self.reading.lines(memory)  # Here, as dating needs them too.
        unread = [memory for memory in inferred if memory.id not in claims]
        read = self._repo.now.workers.map(self._claims, unread)
        claims |= {memory.id: listed for memory, listed in zip(unread, read, strict=True)}
        for id, listed in claims.items():
            self._seen[id] = _recalled(listed, stored.get(id, {}), fresh=fresh)
        ties = {m.id: self._ties(m, claims.get(m.id, ())) for m in memories}
        expect(self._reader, [tie for listed in ties.values() for tie in listed])
        new = {
            (memory.id, key): (memory, tie.claim)
            for memory in memories
            for tie in reversed(ties[memory.id])
            if not tie.seen and (key := tie.claim.key) not in self._seen[memory.id]
        }
        if not new:
            return ties
        self._discover(list(new.values()))
        for id, written in unweighed.items():
            hints = (RESOLVERS[claim.kind].never_seen(claim, self._repo) for claim, _ in written)
            if any(self._seen[id].values()) or any(hints):
                claims[id] = self._weighed(id, written)
        if not self._repo.refusal:
            self._remember({memory.id: memory for memory, _ in new.values()}.values(), stored)
        ties = {m.id: self._ties(m, claims.get(m.id, ())) for m in memories}
        expect(self._reader, [tie for listed in ties.values() for tie in listed if tie.seen])
        return ties

    def _claims(self, memory: Memory) -> list[Claim]:
        self._reader.check_time()
        return self.reading.claims(memory)

    def _written(self, memory: Memory) -> list[tuple[Claim, Line]] | None:
        """A note's claims, however they are meant. Few resolve, so that is asked afterwards."""
        if memory.source or memory.is_global or self._repo.refusal:
            return None
        written = list(islice(_as_written(self.reading.lines(memory)), MOST_CLAIMS))
        return written if len(written) < MOST_CLAIMS else None

    def _weighed(self, id: str, written: Iterable[tuple[Claim, Line]]) -> list[Claim]:
        """Those that are meant. What was seen of the others is forgotten."""
        found, claims = self._seen[id], []
        self._seen[id] = {}
        for claim, line in written:
            if meant := _as_meant(claim, line):
                seen = found[claim.key]
                self._seen[id][meant.key] = seen and _needed_as(meant, seen)
                claims.append(meant)
        return claims

    def _ties(self, memory: Memory, claims: Iterable[Claim]) -> list[Tie]:
        recorded = recorded_ties(memory)
        if not is_inferred(memory):
            return recorded
        vouched = {identity(tie.claim, tie.seen): tie.seen for tie in recorded if not tie.given}
        seen = self._seen[memory.id]
        if not (vouched or any(seen.values())):  # As with most imported notes.
            return [*recorded, *(Tie(claim, None) for claim in claims)]
        inferred = [Tie(r, vouched.get(identity(r)) or seen.get(r.key)) for r in claims]
        return [tie for tie in recorded if tie.given] + inferred

    def _discover(self, new: list[tuple[Memory, Claim]]) -> None:
        """The present comes first, as most claims still resolve and need no history."""
        if self._tracer:
            self._tracer.expect(memory for memory, _ in new)
        # Claims about one name need the same files. The code is searched before work is shared.
        asked = sorted(new, key=lambda p: (not RESOLVERS[p[1].kind].searches_code, p[1].name))
        found = self._repo.now.workers.map(self._locate_now, asked)
        for (memory, claim), seen in zip(asked, found, strict=True):
            self._seen[memory.id][claim.key] = seen
        unsettled = [
            Unsettled(memory, claim, self._present(memory), bool(seen))
            for memory, claim in new
            if not (seen := self._seen[memory.id][claim.key]) or seen.loose
        ]
        for each, seen in self._tracer.trace(unsettled) if self._tracer else ():
            self._seen[each.memory.id][each.claim.key] = seen
        for memory, claim in new:
            if describes_code(memory) and (seen := self._seen[memory.id][claim.key]):
                self._seen[memory.id][claim.key] = self._as_described(memory, claim, seen)

    def _locate_now(self, asked: tuple[Memory, Claim]) -> Resolution | None:
        self._reader.check_time()
        memory, claim = asked
        return locate_now(claim, self._repo, self._present(memory))

    def _present(self, memory: Memory) -> Tree:
        return self._repo.now if memory.source else self._lately

    def _as_described(self, memory: Memory, claim: Claim, seen: Resolution) -> Resolution:
        """An agent writes of work that it has yet to commit, so it is given a day to do so."""
        history, now = self._repo.history, self._repo.now
        commit = history and history.commit_at(memory.updated_at + _DAY)
        if history and commit and commit != history.head:
            then = with_body(claim, seen, now).body and history.tree(commit)
            body = RESOLVERS[claim.kind].digest(seen, then) if then else ""
            if body:
                return seen._replace(body=body, commit=commit)
        return with_body(claim, seen, now)

    @cached_property
    def _lately(self) -> Tree:
        return self._reader.lately(self._repo.now)

    def _remember(self, memories: Iterable[Memory], stored: Mapping[str, Any]) -> None:
        """A key has the file's own words, which may be a secret, so only its digest is kept.

        What an earlier wording named is kept too: an undo may bring it back where git cannot
        tell when it was written.
        """
        values: dict[str, object] = {}
        for memory in memories:
            if memory.source or any(self._seen[memory.id].values()):
                now = {digest(k): s and s.as_json() for k, s in self._seen[memory.id].items()}
                earlier = [(k, s) for k, s in stored.get(memory.id, {}).items() if s]
                values[memory.id] = dict(earlier[-MOST_CLAIMS:]) | now
        self._verifier.cache.put_many(self._space, values)


def _recalled(
    claims: Iterable[Claim], stored: Mapping[str, Any], *, fresh: bool
) -> dict[str, Resolution | None]:
    found: dict[str, Resolution | None] = {}
    for claim in claims if stored else ():
        if seen := stored.get(key := digest(claim.key)):
            found[claim.key] = Resolution.from_json(seen)
        elif key in stored and not (fresh or _is_awaited(claim)):
            found[claim.key] = None
    return found


def _is_awaited(claim: Claim) -> bool:
    """A file that is named before it is made is watched once it is there."""
    return claim.kind == "link" or (claim.form == "sure" and "/" in claim.subject)
