"""How a command is declared: its name, arguments, example and the function that runs it."""

from __future__ import annotations

from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from aimem.headless.call import Call

Run = Callable[["Call"], int | None]  # Gives the exit code, if that is not 0.


class Argument(NamedTuple):
    flags: tuple[str, ...]
    options: dict[str, Any]


class Command(NamedTuple):
    run: Run
    example: str
    arguments: tuple[Argument, ...]

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]


def argument(*flags: str, help: str, **options: Any) -> Argument:
    """Takes what argparse's `add_argument` does."""
    return Argument(flags, {"help": help, **options})


def command(*arguments: Argument, example: str) -> Callable[[Run], Command]:
    """Declares a command. The function's docstring is its help."""
    return lambda run: Command(run, example, arguments)


def count(text: str) -> int:
    """An argument's type: a whole number, 0 or more."""
    if not (text.isdecimal() and len(text) < 10):
        raise ArgumentTypeError(f"{text[:40]!r} is not a whole number from 0 to 999,999,999")
    return int(text)


_ID_HELP = "a memory's id, or any unique prefix of it"
ID = argument("id", metavar="ID", help=_ID_HELP)
IDS = argument("ids", nargs="+", metavar="ID", help=_ID_HELP)
