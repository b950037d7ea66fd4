"""Trusting a device, which lets its held events take effect, and revoking that."""

from collections import defaultdict

from aimem.store.base.errors import Refused
from aimem.store.context import Context
from aimem.store.db.tables.sync import Alias, Branch
from aimem.store.ledger.events import PURGE
from aimem.store.ledger.projection import project
from aimem.store.memories.permissions import require_user
from aimem.store.recovery.folder import exclusively
from aimem.store.recovery.purge import follow_purges
from aimem.store.sync.devices import Device, find_device, set_standing
from aimem.store.sync.merging import project_links

_HELD_FROM = "NOT trusted AND id IN (SELECT event FROM receipt WHERE signer = ?)"


def trust(ctx: Context, named: str) -> Device:
    device = _other_device(ctx, named, "trust")
    db = ctx.db
    with exclusively(ctx.home):
        held = db.rows(f"SELECT workspace, subject, op FROM event WHERE {_HELD_FROM}", (device.id,))
        touched: dict[str, set[str]] = defaultdict(set)
        for workspace, subject, _ in held:
            touched[workspace].add(subject)

        def admit() -> None:
            set_standing(db, device.id, "trusted")
            db.run(f"UPDATE event SET trusted = 1 WHERE {_HELD_FROM}", (device.id,))
            db.run(Alias.update(trusted=True).where(Alias.signer == device.id))
            # Some lines of its files were left unread until now.
            its_branches = Branch.name.endswith(f"/{device.id}") & Branch.foreign_to.is_null()
            db.run(Branch.update(tip=None).where(its_branches))
            for workspace, ids in touched.items():
                project(db, workspace, ids)
                project_links(db, workspace)

        if purged := {(workspace, subject) for workspace, subject, op in held if op == PURGE}:
            follow_purges(ctx, sorted(purged), admit)
        else:
            with db.writing():
                admit()
    return find_device(db, device.id)


def revoke(ctx: Context, named: str) -> Device:
    """What has arrived stays in effect. What arrives later is held, whatever time it claims."""
    device = _other_device(ctx, named, "revoke")
    with exclusively(ctx.home), ctx.db.writing():
        set_standing(ctx.db, device.id, "revoked")
    return find_device(ctx.db, device.id)


def _other_device(ctx: Context, named: str, verb: str) -> Device:
    require_user(ctx, f"{verb} a device")
    device = find_device(ctx.db, named)
    if device.standing == "this":
        raise Refused(f"{device.id} is this device. Run that on each of your other devices.")
    return device
