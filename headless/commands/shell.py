"""`aimem locate` and `aimem completions`. Neither opens the store."""

from aimem.headless.call import Call, say, say_json
from aimem.headless.command import argument, command
from aimem.store.base.home import Home

_PLACES = ("data", "store", "backups", "settings", "themes")


@command(
    argument("what", nargs="?", choices=_PLACES, help="print just this path"),
    example="aimem locate settings",
)
def locate(call: Call) -> None:
    """Show where data, settings and themes live."""
    home, what = Home.find(call.args.home), call.args.what
    places = {name: str(getattr(home, name)) for name in ([what] if what else _PLACES)}
    if call.wants_json:
        say_json(places)
    elif what:
        say(places[what])
    else:
        call.print_table(("What", "Where"), list(places.items()))


@command(
    argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete in"),
    example="aimem completions fish > ~/.config/fish/completions/aimem.fish",
)
def completions(call: Call) -> None:
    """Print a completion script for your shell."""
    import shtab

    from aimem.headless.parsers import whole_parser

    print(shtab.complete(whole_parser(), call.args.shell))
