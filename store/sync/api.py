"""Syncing with a remote, the devices that are trusted, and the conflicts that a sync leaves."""

from aimem.store.base.model import Memory, Progress
from aimem.store.base.redaction import redact
from aimem.store.context import Part
from aimem.store.sync import address, trust
from aimem.store.sync.conflicts import Rival, conflicted, rivals, settle
from aimem.store.sync.devices import Device, list_devices
from aimem.store.sync.exchange import SyncReport, synchronise

__all__ = ["Device", "Rival", "Sync", "SyncReport"]


class Sync(Part):
    """`store.sync`"""

    def remote(self) -> str | None:
        """The remote that this workspace last synced with, without any password."""
        last = address.remembered(self._ctx)
        return redact(last.url) if last else None

    def run(
        self,
        remote: str | None = None,
        *,
        include_global: bool | None = None,
        progress: Progress | None = None,
        interactive: bool = False,
    ) -> SyncReport:
        """Exchange events with the remote. Only if `interactive` may ssh ask for a password."""
        ctx = self._to_write()
        chosen = address.choose(ctx, remote, include_global)
        report = progress or (lambda done, total: None)
        return synchronise(ctx, chosen, report, interactive=interactive)

    def devices(self) -> list[Device]:
        """Every device that a sync has met, this one first."""
        return list_devices(self._ctx.db)

    def trust(self, device: str) -> Device:
        """Let a device's events take effect, those that are held included."""
        return trust.trust(self._to_write(), device)

    def revoke(self, device: str) -> Device:
        """Hold whatever else arrives from a device."""
        return trust.revoke(self._to_write(), device)

    def conflicts(self) -> list[Memory]:
        """The memories that two devices changed in different ways."""
        return conflicted(self._ctx)

    def rivals(self, id: str) -> list[Rival]:
        """The versions of a memory in conflict, the one that is served first."""
        return rivals(self._ctx, id)

    def settle(self, id: str, event: str) -> Memory:
        """End a conflict in favour of the rival that this event id, or a prefix of it, names."""
        return settle(self._to_write(), id, event)
