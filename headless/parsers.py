"""Builds argparse's parsers from the commands' declarations."""

import argparse
from collections.abc import Iterable
from typing import Any, NoReturn

from aimem.headless.call import Argument, Command, argument
from aimem.headless.commands import NAMES, load
from aimem.store import InvalidInput

FORMATS = ("text", "markdown", "json")
COMMON = (
    argument("-C", dest="directory", metavar="DIR", help="work in this directory's workspace"),
    argument("--home", metavar="DIR", help="keep data and settings here (or AIMEM_HOME)"),
    argument("--agent", metavar="NAME", help="who is acting (or AIMEM_AGENT)"),
    argument(
        "--format", type=str.lower, choices=FORMATS, help="how to print results (default: text)"
    ),
    argument("--yes", "-y", action="store_true", help="do not ask before changing anything"),
)
_COMMON_DEFAULTS = {"directory": ".", "home": None, "agent": None, "format": "text", "yes": False}
DESCRIPTION = "Browse, verify and hand over your coding agents' memory."


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse would import shutil to measure the terminal, on every run.
        super().__init__(prog, max_help_position=26, width=79)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options |= {"formatter_class": _Formatter, "allow_abbrev": False}
        super().__init__(**options)

    def error(self, message: str) -> NoReturn:
        raise InvalidInput(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def read(self, words: list[str]) -> argparse.Namespace:
        args, left_over = self.parse_known_args(words, argparse.Namespace(**_COMMON_DEFAULTS))
        if not left_over:
            return args
        # Slower, but it takes plain words on both sides of an option.
        defaults = argparse.Namespace(**_COMMON_DEFAULTS)
        args, left_over = self.parse_known_intermixed_args(words, defaults)
        if left_over:
            raise InvalidInput(self._advice_on(left_over[0][:60]))
        return args

    def _advice_on(self, word: str) -> str:
        from difflib import get_close_matches

        help = f"`{self.prog} --help`"
        if not word.startswith("-"):
            return f"{word!r} is one argument too many. Quote text that has spaces, or see {help}."
        close = get_close_matches(word.partition("=")[0], self._option_string_actions, 1, 0.75)
        otherwise = f"Put `--` before text that begins with a dash, or see {help}."
        return f"{word} is not an option. {f'Did you mean {close[0]}?' if close else otherwise}"

    def declare(self, arguments: Iterable[Argument]) -> None:
        own: set[str] = set()
        for flags, options in arguments:
            self.add_argument(*flags, **options)
            own.update(flags)
        common = self.add_argument_group("options of every command")
        for flags, options in COMMON:  # No default, so that one given before the command stays.
            if own.isdisjoint(flags):
                common.add_argument(*flags, **options, default=argparse.SUPPRESS)


def _texts(command: Command) -> dict[str, Any]:
    from textwrap import fill

    return {
        "description": fill(command.description, 79),
        "epilog": f"example:\n  {command.example}",
    }


def command_parser(program: str, command: Command, *, with_help: bool = True) -> Parser:
    parser = Parser(prog=program, **(_texts(command) if with_help else {}))
    parser.declare(command.arguments)
    return parser


def whole_parser() -> Parser:
    """Every command at once, for help, completions and the reference."""
    parser = Parser(
        prog="aimem",
        description=f"{DESCRIPTION}\nWith no command it opens the app, as `aimem-tui` does.",
        epilog="Run `aimem COMMAND --help` for a command's options and an example.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.declare(())
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in NAMES:
        command = load(name)
        listed.add_parser(name, help=command.summary, **_texts(command)).declare(command.arguments)
    return parser
