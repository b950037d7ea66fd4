"""What a resolver judges by: the working tree this instant, and the history behind it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from aimem.store.verify.disk import moves
from aimem.store.verify.disk.history import History, Turn
from aimem.store.verify.disk.trees import Tree, WorkTree
from aimem.store.verify.formats.documents import Unreadable
from aimem.store.verify.remembered import PRESENT
from aimem.store.verify.resolver import Sighting

Holds = Callable[[Tree], object]


class NeverHere(Exception):
    """Neither this checkout nor its history ever held the thing."""


class Scene:
    def __init__(self, now: WorkTree, history: History | None, checkout: str) -> None:
        self.now = now
        self.history = history
        self.checkout = checkout
        self.witnesses: dict[str, str] = {}  # The files that the current verdict rests on.

    def rest_on(self, path: str) -> None:
        self.witnesses[path] = self.now.stamp(path)

    def rest_on_presence(self, path: str) -> None:
        self.witnesses.setdefault(path, PRESENT)

    def held_since(self, seen: Sighting, holds: Holds) -> str | None:
        """A commit of this history that had the thing; None if it was only ever on this disk."""
        if history := self.history:
            fork = seen.commit and history.fork_point(seen.commit)
            # A rebase or a squash gives the same work other commits.
            rewritten = (c for p in [seen.path] for c in history.versions(p))
            for commit in chain([fork] if fork else [], [history.head], rewritten):
                if _leniently(holds)(history.tree(commit)):
                    return commit
            # What was not committed when it was written may have been taken to a new branch.
            taken = (_leniently(holds)(history.tree(tip)) for tip in history.offshoots(seen.commit))
            if seen.checkout != self.checkout or any(taken):
                raise NeverHere
        return None

    def turn(self, seen: Sighting, holds: Holds) -> Turn | None:
        """The change that ended it, if git knows of one."""
        since = self.held_since(seen, holds)
        if self.history is None or since is None:
            return None
        return self.history.turn(since, self.now, _leniently(holds))

    def fate(self, seen: Sighting, path: str | None = None) -> moves.Fate:
        """What became of a path that is not there."""
        lost = path or seen.path
        since = self.held_since(seen._replace(path=lost), lambda tree: tree.kind_of(lost))
        if self.history is None or since is None:
            return moves.Fate()
        return moves.follow(self.history, self.now, lost, since)

    def then(self, seen: Sighting) -> Tree | None:
        """The tree in which it was seen, if this clone has it."""
        known = self.history and seen.commit and self.history.fork_point(seen.commit)
        return self.history.tree(seen.commit) if self.history and known else None


def when(turn: Turn | None) -> str:
    return turn.when if turn else "since it was written"


def _leniently(holds: Holds) -> Holds:
    def lenient(tree: Tree) -> object:
        with suppress(Unreadable):
            return holds(tree)
        return False

    return lenient
