"""`aimem backup` and `aimem doctor`."""

from aimem.headless.call import Call, say, say_json
from aimem.headless.command import argument, command

DAMAGED = 1


@command(
    argument("path", metavar="PATH", help="a file, or a folder to put one in"),
    example="aimem backup ~/backups/",
)
def backup(call: Call) -> None:
    """Make a consistent copy of the whole store, even while others write."""
    path = call.store.backup(call.args.path)
    if call.wants_json:
        say_json({"path": str(path), "bytes": path.stat().st_size})
    else:
        say(f"Backed up to {path}.")


@command(
    argument("--repair", action="store_true", help="rebuild what is derived, or salvage the store"),
    example="aimem doctor --repair",
)
def doctor(call: Call) -> int:
    """Check the store, its hash chains, its index and the agents' wiring.

    Exits with 1 if anything is broken. A repair keeps a damaged file, and says what was lost.
    """
    from aimem.store.recovery.doctor import Doctor

    physician = Doctor(call.args.directory, home=call.args.home)
    repairs = physician.repair() if call.args.repair else []
    found = physician.examine()
    healthy = all(diagnosis.status != "broken" for diagnosis in found)
    if call.wants_json:
        say_json({"ok": healthy, "repairs": repairs, "checks": [d._asdict() for d in found]})
    else:
        done = [("repair", "done", sentence) for sentence in repairs]
        call.print_table(("Check", "Status", "Detail"), [*done, *found])
    return 0 if healthy else DAMAGED
