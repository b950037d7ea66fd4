"""Drafting, sending and launching handoffs."""

import shutil

from aimem.store.agents.events import TAKE_OVER
from aimem.store.agents.health import gets_brief
from aimem.store.agents.registry import vendor_named
from aimem.store.base.errors import InvalidInput, Refused
from aimem.store.base.model import Link, Memory
from aimem.store.base.times import WEEK
from aimem.store.brief import delivery
from aimem.store.brief.composing import Composer, session_budget
from aimem.store.brief.drafting import gather
from aimem.store.brief.handoff import (
    NO_NOTE,
    SECTIONS,
    Handoff,
    Line,
    recipient_of,
    refreshed,
    to_details,
)
from aimem.store.brief.page import Brief
from aimem.store.context import Context, Part
from aimem.store.ledger.batch import Change, open_batch
from aimem.store.ledger.fields import clean_text
from aimem.store.memories import permissions
from aimem.store.memories.adding import Draft, creation, supersession
from aimem.store.memories.lookup import find_memory

__all__ = ["SECTIONS", "Handoff", "Handoffs", "Line"]

LIFETIME = WEEK
_LONGEST_PROMPT = 30_000  # Windows allows a command line 32,767 characters.
_ANYONE = ("", "any", "anyone")


class Handoffs(Part):
    """`store.handoffs`"""

    def draft(self, to: str | None = None, note: str = "") -> Handoff:
        """A handoff of the work in hand, verified. Nothing is stored until it is sent."""
        addressed = self._ready(Handoff(to, note, ()))
        return self.refreshed(addressed._replace(lines=tuple(gather(self._ctx))))

    def refreshed(self, handoff: Handoff) -> Handoff:
        """The same choices, with each line's memory read and verified again."""
        return refreshed(self._ctx, handoff)

    def preview(self, handoff: Handoff) -> Brief:
        """The whole brief that the receiving agent would get, were it to start now."""
        ctx, handoff = self._ctx, self._ready(handoff)
        composer = Composer(ctx, handoff.to, session_budget(ctx, handoff.to))
        return composer.compose(handoff, record_use=False)

    def send(self, handoff: Handoff) -> Memory:
        """Leave it for the agent's next fresh session, in place of one that still waits."""
        return _send(self._to_write(), self._ready(handoff))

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
        _send(self._to_write(), handoff, taken_by)
        return [program, *vendor.launch_argv(prompt)[1:]]

    def waiting(self) -> list[Memory]:
        """The handoffs that no session has taken yet."""
        return delivery.waiting(self._ctx)

    def _ready(self, handoff: Handoff) -> Handoff:
        """As it will be stored, so that what is previewed is what is delivered."""
        to = (handoff.to or "").strip()
        lines = [line for line in handoff.lines if line.text.strip()]
        return handoff._replace(
            to=None if to.lower() in _ANYONE else vendor_named(to).name,
            note=clean_text(handoff.note) if handoff.note.strip() else "",
            lines=tuple(line._replace(text=clean_text(line.text)) for line in lines),
            by=self._ctx.actor.name,
            time=self._ctx.now(),
        )


def _send(ctx: Context, handoff: Handoff, taken_by: str | None = None) -> Memory:
    task, until = ctx.current_task(), ctx.now() + LIFETIME
    details = to_details(handoff, task) | {"taken_by": taken_by}
    ids = [line.memory.id for line in handoff.lines if line.included and line.memory]
    with open_batch(ctx, "handoff") as batch:
        permissions.enforce_rate_limit(ctx)
        held = permissions.writes_are_held(ctx)
        quoted = [memory for memory in ctx.memories_with("id", ids) if memory.tier == "ephemera"]
        replaced = [
            old
            for old in delivery.waiting(ctx)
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
        change = creation(ctx, draft, held=held)
        batch.record([change._replace(fields={**change.fields, "task": None})])
        if not held:
            batch.record([*map(supersession, replaced), *_kept_until(quoted, until)])
        return find_memory(ctx, change.id)


def _kept_until(captures: list[Memory], until: int) -> list[Change]:
    """Captures last a day, and must last as long as the handoff that quotes them."""
    return [
        Change.to(memory, "keep", {"expires_at": until})._replace(
            stamp={"updated_by": memory.updated_by, "updated_at": memory.updated_at}
        )
        for memory in captures
        if memory.expires_at is not None and memory.expires_at < until
    ]
