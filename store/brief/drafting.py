"""Drafts a handoff, previews it, and sends or launches it."""

import shutil
from collections.abc import Callable

from aimem.store.agents.install import gets_brief
from aimem.store.agents.registry import vendor_named
from aimem.store.agents.vendor import TAKE_OVER
from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import Link, Memory
from aimem.store.base.text import WEEK
from aimem.store.brief.compose import Composer, session_budget
from aimem.store.brief.handoff import (
    NO_NOTE,
    Delivery,
    Handoff,
    Sent,
    recipient_of,
    refreshed,
    to_details,
)
from aimem.store.brief.page import Brief
from aimem.store.db.connection import Cache
from aimem.store.memories.curate import Draft, creation, supersession
from aimem.store.memories.fields import clean_text
from aimem.store.memories.writer import Change, Part, Writer
from aimem.store.sources.mirror import Mirror
from aimem.store.verify.verdicts import Verifier

LIFETIME = WEEK
_LONGEST_PROMPT = 30_000  # Windows allows a command line 32,767 characters.
_ANYONE = ("", "any", "anyone")

Gather = Callable[[Handoff, str | None], Handoff]  # Fills it in from a session, named or not.


class Handoffs(Part):
    """`store.handoffs`"""

    def __init__(
        self, writer: Writer, verifier: Verifier, mirror: Mirror, cache: Cache, gather: Gather
    ) -> None:
        self._writer = writer
        self._verifier = verifier
        self._mirror = mirror
        self._cache = cache
        self._gather = gather

    def draft(
        self, to: str | None = None, note: str = "", *, session: str | None = None
    ) -> Handoff:
        """A handoff of the work in hand, or of one `session`. It is stored only when sent."""
        addressed = self._ready(Handoff(to, note, ()))
        return self.refreshed(self._gather(addressed, session))

    def refreshed(self, handoff: Handoff) -> Handoff:
        """The same choices, with each line's memory read and verified again."""
        return refreshed(self._writer, self._verifier, handoff)

    def preview(self, handoff: Handoff) -> Brief:
        """The whole brief that the receiving agent would get, were it to start now."""
        handoff = self._ready(handoff)
        composer = Composer(
            self._writer,
            self._verifier,
            self._mirror,
            self._cache,
            self._writer.settings,
            handoff.to,
            session_budget(self._writer.settings, handoff.to),
        )
        return composer.compose(handoff, record_use=False)

    def send(self, handoff: Handoff) -> Memory:
        """Leave it for the agent's next fresh session, in place of one that still waits."""
        return self._send(self._ready(handoff))

    def launch(self, handoff: Handoff) -> list[str]:
        """Send it, and give the command that opens its agent. Run that in the checkout's root."""
        handoff = self._ready(handoff)
        if handoff.to is None:
            raise InvalidInput("Name the agent to launch, as in --to codex.")
        vendor = vendor_named(handoff.to)
        program = shutil.which(vendor.program)
        if program is None:
            raise Refused(
                f"Cannot launch {vendor.title}: {vendor.program} is not on the PATH. "
                "Install it, or send the handoff without launching."
            )
        prompt, taken_by = TAKE_OVER, None
        if vendor.takes_prompt and not gets_brief(vendor.name):
            text = self.preview(handoff).text
            # Windows runs such a script through its shell, which would obey parts of the text.
            if len(text) > _LONGEST_PROMPT or program.lower().endswith((".cmd", ".bat")):
                prompt += f" To read it, run: aimem-tui --print --agent {vendor.name}"
            else:
                prompt, taken_by = f"{prompt}\n\n{text}", f"{vendor.name} at launch"
        self._send(handoff, taken_by)
        return [program, *vendor.launch_argv(prompt)[1:]]

    def waiting(self) -> list[Memory]:
        """The handoffs that no session has taken yet."""
        return Delivery(self._writer, self._verifier, self._cache).waiting()

    def recent(self) -> list[Sent]:
        """The handoffs that have not lapsed, each with the session that took it, if one has."""
        return Delivery(self._writer, self._verifier, self._cache).active()

    def _ready(self, handoff: Handoff) -> Handoff:
        """As it will be stored, so that what is previewed is what is delivered."""
        to = (handoff.to or "").strip()
        lines = [line for line in handoff.lines if line.text.strip()]
        return handoff._replace(
            to=None if to.lower() in _ANYONE else vendor_named(to).name,
            note=clean_text(handoff.note) if handoff.note.strip() else "",
            lines=tuple(line._replace(text=clean_text(line.text)) for line in lines),
            by=self._writer.actor.name,
            time=self._writer.now(),
        )

    def _send(self, handoff: Handoff, taken_by: str | None = None) -> Memory:
        self._to_write()
        task, until = self._writer.current_task(), self._writer.now() + LIFETIME
        details = to_details(handoff, task) | {"taken_by": taken_by}
        ids = [line.memory.id for line in handoff.lines if line.included and line.memory]
        ids += [line.replaces for line in handoff.lines if line.included and line.replaces]
        with self._writer.batch("handoff") as batch:
            self._writer.enforce_rate_limit()
            held = self._writer.writes_are_held()
            quoted = [
                memory
                for memory in self._writer.memories_with("id", ids)
                if memory.tier == "ephemera"
            ]
            replaced = [
                old
                for old in Delivery(self._writer, self._verifier, self._cache).waiting()
                if old.details.get("task") == task
                and (recipient_of(old) == handoff.to or None in (recipient_of(old), handoff.to))
                and not old.pinned
            ]
            links = [Link("derived-from", memory.id) for memory in quoted]
            links += [Link("supersedes", old.id) for old in replaced]
            draft = Draft(
                handoff.note or NO_NOTE,
                tier="ephemera",
                kind="handoff",
                details=details,
                links=links,
                anchors=(),
                expires_at=until,
            )
            change = creation(self._writer, draft, held=held)
            batch.record([change._replace(fields={**change.fields, "task": None})])
            if not held:
                batch.record([*map(supersession, replaced), *_kept_until(quoted, until)])
            return self._writer.find(change.id)


def _kept_until(captures: list[Memory], until: int) -> list[Change]:
    """Captures last a day, and must last as long as the handoff that quotes them."""
    return [
        Change.to(memory, "keep", {"expires_at": until})._replace(
            stamp={"updated_by": memory.updated_by, "updated_at": memory.updated_at}
        )
        for memory in captures
        if memory.expires_at is not None and memory.expires_at < until
    ]
