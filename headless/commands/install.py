"""`aimem install` and `aimem uninstall`."""

from collections.abc import Callable, Sequence

from aimem.headless.call import Call, note, say, say_json
from aimem.headless.command import argument, command
from aimem.store.agents import installer
from aimem.store.agents.identity import AGENTS
from aimem.store.agents.installer import FileChange
from aimem.store.agents.registry import VENDORS, vendor_named
from aimem.store.agents.vendor import Vendor
from aimem.store.base.home import Home
from aimem.store.base.text import plural

Step = Callable[[Home, Sequence[Vendor]], list[FileChange]]

_ARGUMENTS = (
    argument(
        "agents", nargs="*", metavar="AGENT", help=f"{', '.join(AGENTS)} (default: all found)"
    ),
    argument("--dry-run", action="store_true", help="show the changes, and make none"),
)


@command(*_ARGUMENTS, example="aimem install claude codex --dry-run")
def install(call: Call) -> None:
    """Wire up agents: the MCP server and the hooks.

    Shows the changes to each agent's settings, and asks. A named agent need not be installed.
    """
    vendors = _named(call) or installer.present_vendors()
    if _carry_out(call, vendors, installer.plan_install, installer.install):
        if not vendors:
            note(f"Found no agent on this machine. Name one of {', '.join(AGENTS)}.")
        for vendor in vendors:
            note(f"{vendor.title} is wired up. {vendor.obstacle() or ''}".strip())


@command(*_ARGUMENTS, example="aimem uninstall codex --dry-run")
def uninstall(call: Call) -> None:
    """Take the MCP server and the hooks out of agents' settings.

    Leaves the settings as they were before `aimem install`. Memories stay.
    """
    vendors = _named(call)
    everyone = vendors or list(VENDORS.values())
    if _carry_out(call, everyone, installer.plan_uninstall, installer.uninstall):
        note(f"aimem is not wired into {' or '.join(v.title for v in vendors) or 'any agent'} now.")


def _named(call: Call) -> list[Vendor]:
    return list({vendor.name: vendor for vendor in map(vendor_named, call.args.agents)}.values())


def _carry_out(call: Call, vendors: Sequence[Vendor], plan: Step, apply: Step) -> bool:
    """Says whether the settings are now as they were asked to be."""
    home = Home.find(call.args.home)
    changes = plan(home, vendors)
    if diff := "\n".join(change.diff for change in changes):
        if call.args.format == "markdown":
            say(f"````diff\n{diff}\n````")
        else:
            call.show_diff(diff)
    question = f"Change {plural(len(changes), 'file')}?"
    applied = bool(changes) and not call.args.dry_run and call.agrees(question)
    if applied:
        changes = apply(home, vendors)
    if call.wants_json:
        say_json(
            [
                {"agent": c.agent, "path": str(c.path), "diff": c.diff, "applied": applied}
                for c in changes
            ]
        )
    return applied or not changes
