"""Parses and runs a command line, and turns whatever goes wrong into a message and an exit code."""

import argparse
import errno
import gc
import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NoReturn

from aimem.headless.call import FORMATS, Argument, Call, Command, argument, note
from aimem.headless.commands import NAMES, load
from aimem.store import AimemError, InvalidInput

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
ERROR = 2
INTERRUPTED = 130
_YOUNG_OBJECTS = 50_000  # A command keeps most of what it makes, so frequent passes find little.
_OTHER_WORDS = {
    **dict.fromkeys(("search", "find", "list", "ls", "recall"), "query"),
    **dict.fromkeys(("forget", "delete", "remove", "rm"), "expire"),
    **{"remember": "add", "check": "verify", "history": "log", "init": "install"},
    **{"brief": "--print", "version": "--version", "config": "locate"},
}
_APP_FLAGS = ("--print", "--demo")
_VALUE_FLAGS = {
    *(flag for flags, options in COMMON if "action" not in options for flag in flags),
    *("--limit", "--budget"),  # Of the app, which `aimem` alone also is.
}


def main(argv: Sequence[str], program: str = "aimem") -> int:
    _prepare_streams()
    name, arguments = _split(argv) if program == "aimem" else (None, list(argv))
    code = _guarded(program, name, arguments)
    return 0 if name == "hook" else code  # To an agent, exit code 2 from a hook means "block".


def _guarded(program: str, name: str | None, arguments: list[str]) -> int:
    try:
        code = _run(program, name, arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit as leaving:  # argparse, once it has printed help.
        return leaving.code if isinstance(leaving.code, int) else ERROR
    except AimemError as error:
        note(f"aimem: {error}")
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL and not error.filename:
            return 0  # How Windows says that the pipe is broken.
        note(f"aimem: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
    except MemoryError:
        note("aimem: Out of memory. Give it less at a time, or more memory.")
    except Exception as error:
        if os.environ.get("AIMEM_DEBUG"):
            raise
        note(f"aimem: unexpected {type(error).__name__}: {error}")
        note("Run `aimem doctor` to check the store, or set AIMEM_DEBUG=1 for a traceback.")
    return ERROR


def _run(program: str, name: str | None, arguments: list[str]) -> int:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    wants_help = "-h" in flags or "--help" in flags
    if name is None and "--version" in flags:
        from importlib.metadata import version

        print(f"aimem-tui {version('aimem-tui')}")
        return 0
    if program == "aimem" and name in (None, "help") and (wants_help or name):
        topic = _split(arguments)[0]
        if topic:
            return _run(program, topic, ["--help"])
        whole_parser().print_help()
        return 0
    command = _find(name)
    parser = command_parser(f"{program} {name}" if name else program, command, with_help=wants_help)
    args = parser.read(arguments)
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()
    with closing(Call(args, whole_parser)) as call:
        return command.run(call) or 0


def _split(argv: Sequence[str]) -> tuple[str | None, list[str]]:
    """The command's name, and every other argument."""
    for position, word in enumerate(argv):
        if word in _APP_FLAGS:  # The words after it are a query.
            break
        if not word.startswith("-") and not (position and argv[position - 1] in _VALUE_FLAGS):
            return word, [*argv[:position], *argv[position + 1 :]]
    return None, list(argv)


def _find(name: str | None) -> Command:
    if name is None:
        from aimem.headless.commands.read import app

        return app
    if name in NAMES:
        return load(name)
    from difflib import get_close_matches

    words = {**{known: known for known in NAMES}, **_OTHER_WORDS}
    close = get_close_matches(name.lower(), words, n=1)
    advice = f"Did you mean `aimem {words[close[0]]}`?" if close else "`aimem --help` lists them."
    raise InvalidInput(f"{name[:60]!r} is not a command. {advice}")


def _prepare_streams() -> None:
    """Agents read UTF-8, whatever a pipe's or a Windows console's default is."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by whoever started us.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")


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
