"""Past sessions: listing, searching and reading them, and the switch that stops it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aimem.store.agents.conversation import Turn
from aimem.store.base.errors import MB, InvalidInput, check_limit
from aimem.store.base.model import RAW_CAPTURES, Memory, Progress, parse_choice
from aimem.store.base.settings import Home, is_capture_off
from aimem.store.base.text import iso
from aimem.store.memories.curate import Curator, Draft
from aimem.store.memories.writer import Part, Writer
from aimem.store.search.query import parse
from aimem.store.sessions.archive import Archive, Session
from aimem.store.sessions.index import TURN_SIZE, Index, use_index
from aimem.store.sessions.queue import CaptureSwitch
from aimem.store.verify.verdicts import Verifier

_READ_FOR_A_LIST = 2 * MB  # Of the newest transcripts. The rest wait for a search.


class Reading(NamedTuple):
    session: Session
    turns: tuple[Turn, ...]


class Past(Part):
    """`store.past`"""

    def __init__(self, writer: Writer, verifier: Verifier, home: Home) -> None:
        self._writer = writer
        self._verifier = verifier
        self._home = home

    def sessions(
        self,
        query: str = "",
        *,
        limit: int = 20,
        everywhere: bool = False,
        progress: Progress | None = None,
    ) -> list[Session]:
        """The agents' sessions in this workspace, newest or best first. A `limit` of 0 is none."""
        check_limit(limit)
        asked, archive = parse(query, self._writer.clock()), Archive(self._writer, self._home)
        if not (archive.is_open or (everywhere and not is_capture_off())):
            return []
        searches = asked.text or asked.phrases or asked.excluded

        def find(index: Index) -> list[Session]:
            if searches:
                index.follow(float("inf"), progress)
            else:
                index.follow(_READ_FOR_A_LIST, progress, 0 if asked.filters else limit)
            return index.matching(asked, limit)

        return use_index(self._home.session_index, archive, everywhere, find)

    def read(self, id: str, *, everywhere: bool = False) -> Reading:
        """What the user and the agent said in one session. An `id` may be any unique prefix."""
        archive = Archive(self._writer, self._home)
        if not everywhere:
            archive.require_open()
        path = self._home.session_index
        transcript = use_index(path, archive, everywhere, lambda index: index.transcript(id))
        talk = transcript.read()
        turns = (
            turn._replace(
                text=archive.cleaned(turn.text, TURN_SIZE),
                question=archive.cleaned(turn.question, TURN_SIZE),
            )
            for turn in talk.turns
        )
        return Reading(archive.described(transcript, talk), tuple(turns))

    def keep(
        self,
        id: str,
        turn: int,
        *,
        tier: str = "fact",
        text: str | None = None,
        rationale: str | None = None,
        topics: Sequence[str] = (),
    ) -> Memory:
        """Keep a turn, counted from 1, as a fact or a decision. `text` puts it in other words."""
        kept_as = parse_choice(tier, ("fact", "decision"), "tier for a turn")
        session, turns = self.read(id)
        if not 1 <= turn <= len(turns):
            raise InvalidInput(f"That session's turns are numbered from 1 to {len(turns)}.")
        said = turns[turn - 1]
        speaker = "the user" if said.role == "user" else "the agent"
        when = iso(said.time or session.ended)[:10]
        origin = f"{session.agent} session {session.id}, turn {turn}, by {speaker} on {when}"
        draft = Draft(
            said.in_full if text is None else text,
            tier="fact" if kept_as == "fact" else "decision",
            rationale=rationale,
            topics=topics,
            details={"origin": origin},
        )
        self._to_write()
        return self._verifier.checked([Curator(self._writer, self._verifier).add(draft)])[0]

    def is_capturing(self) -> bool:
        """Whether hooks capture here, and transcripts are read."""
        return CaptureSwitch(self._home).is_on(self._writer.root, self._writer.workspace)

    def set_capturing(self, on: bool) -> None:
        """For the whole workspace, on this machine. Off, it erases the index of sessions too."""
        self._writer.require_user("turn capture on or off")
        roots = Archive(self._writer, self._home).roots
        CaptureSwitch(self._home).turn(roots, self._writer.workspace, on=on)
        if not on:
            self._home.erase_session_index()

    def captured(self) -> list[Memory]:
        """What was captured here or made of that, in any state, to pass to `Store.purge`."""
        from aimem.store.db.tables import m, visible

        kinds = m.kind.in_([*RAW_CAPTURES, "summary", "handoff"])
        query = visible(self._writer).where(kinds, m.tier == "ephemera", ~m.pinned)
        return self._writer.read(query.order_by(m.number))
