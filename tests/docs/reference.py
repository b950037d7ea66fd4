"""Writes docs/reference.md from the code: `make reference`."""

import argparse
import inspect
import re
import sys
from importlib import import_module
from pathlib import Path

import aimem.store
from aimem.headless.cli import COMMON
from aimem.headless.commands import NAMES, load
from aimem.headless.commands.read import app
from aimem.store import Store
from aimem.store.base import errors as limits
from aimem.store.base.errors import Limit
from aimem.store.base.settings import KEYS, Settings
from aimem.store.base.text import short_span

PATH = Path(__file__).parents[2] / "docs" / "reference.md"

# Only our own front ends call these, so they are not promised.
PLUMBING = {
    *("browser", "meaning", "sessions", "checkout", "home", "settings", "now", "warnings"),
    *("require_user", "back_up_if_due", "open_at", "revision", "record_use", "refreshed"),
    *("defer", "disk_changed", "check_all", "evidence", "is_past_limit", "locate", "overview"),
    *("origins", "headings", "importing_file", "combine"),
}

OPENING = """\
# Reference

<!-- Generated from the code by `make reference`. -->

[Commands](#commands) · [Settings](#settings) · [Limits](#limits) · [Python](#python)

Results go to standard output, and everything else to standard error. A duration is a number with
`s`, `m`, `h`, `d` or `w`; a date with no zone is in UTC. Where a command would ask and there is no
terminal, it shows what it would do and changes nothing, unless given `--yes`.

| Exit code | Meaning |
|---|---|
| 0 | Done, also when nothing matched. `aimem hook` always exits 0. |
| 1 | `verify` found something stale, or `doctor` found damage or broken wiring. |
| 2 | An error, with its cause and the way out. `AIMEM_DEBUG=1` adds a fault's traceback. |
| 130 | Interrupted. |
| 129, 143 | The app lost its terminal, or was told to end. |
"""

PYTHON = """\
What is listed here, with the values that it returns, is public and keeps working in later releases.
Every other module and member is private. The [JSON](reference/store.md#json) is promised too.

```python
from aimem.store import Store

with Store.open(".") as store:
    memory = store.add("Use argon2id", tier="decision", rationale="Memory-hard")
    for memory in store.search("argon2id", limit=3):
        print(memory.id, memory.text, memory.check.status)
```
"""


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) + "\n"


def options(arguments):
    rows = []
    for flags, given in arguments:
        if given["help"] == argparse.SUPPRESS:
            continue
        value = (
            "|".join(given.get("choices", ()))
            or given.get("metavar")
            or flags[0].strip("-").upper()
        )
        if not flags[0].startswith("-"):
            forms = {"?": "[{}]", "*": "[{}...]", "+": "{}..."}
            name = forms.get(given.get("nargs"), "{}").format(value)
        else:
            name = flags[0] if given.get("action", "append") != "append" else f"{flags[0]} {value}"
        rows.append([f"`{name}`", given["help"]])
    return table(["Argument", "Meaning"], rows) if rows else ""


def command_section(title, command):
    example = f"```sh\n{command.example}\n```\n"
    parts = [f"### {title}\n", f"{command.description}\n", options(command.arguments), example]
    return "\n".join(filter(None, parts))


def default_of(key):
    value = getattr(Settings(), key)
    if KEYS[key][0].__name__ == "_duration":
        return f'`"{value // 86400}d"`' if value >= 86400 else f'`"{short_span(value)}"`'
    return f"`{str(value).lower()}`" if isinstance(value, int | float) else ""


def members(cls, prefix):
    rows = []
    for name, member in vars(cls).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        public = not name.startswith("_") and name not in PLUMBING
        if not public or not inspect.isfunction(function) or part_of(name, cls):
            continue
        signature = inspect.signature(function)
        bare = [
            parameter.replace(annotation=inspect.Parameter.empty)
            for parameter in list(signature.parameters.values())[1:]
        ]
        call = "" if isinstance(member, property) else str(inspect.Signature(bare))
        call = re.sub(r"<built-in function (\w+)>", r"\1", call)
        returned = signature.return_annotation
        returned = returned if isinstance(returned, str) else inspect.formatannotation(returned)
        summary = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
        owner = cls.__name__ if isinstance(member, classmethod) else prefix
        rows.append(
            [f"`{owner}.{name}{call}`", f"`{re.sub(r'([a-z_]+[.])+', '', returned)}`", summary]
        )
    return table(["Member", "Gives", "Meaning"], rows)


def part_of(name, cls=Store):
    """The class of a property such as `store.history`, which is imported only when first used."""
    getter = getattr(vars(cls)[name], "fget", None)
    imported = getter and re.search(r"from (\S+) import (\w+)", inspect.getsource(getter))
    found = imported and getattr(import_module(imported[1]), imported[2])
    return found if inspect.isclass(found) and (found.__doc__ or "").startswith("`store.") else None


def render():
    sizes = [limit for limit in vars(limits).values() if isinstance(limit, Limit)]
    exported = ", ".join(f"`{name}`" for name in aimem.store.__all__)
    return "\n".join(
        [
            OPENING,
            "## Commands\n\nEvery command takes these, before or after its name:\n",
            options(COMMON),
            command_section("aimem-tui", app),
            *(command_section(f"aimem {name}", load(name)) for name in NAMES),
            "## Settings\n\nThey go in the TOML file that `aimem locate settings` names.\n",
            table(
                ["Key", "Default", "Meaning"],
                [[f"`{key}`", default_of(key), meaning] for key, (_, meaning) in KEYS.items()],
            ),
            "## Limits\n\nPast a limit, the refusal is immediate and names it.\n",
            table(["What", "At most"], [[limit.subject, str(limit)] for limit in sizes]),
            f"## Python\n\n{PYTHON}\n`aimem.store` exports {exported}.\n",
            members(Store, "store"),
            *(
                f"### store.{name}\n\n{members(part, f'store.{name}')}"
                for name in vars(Store)
                if name not in PLUMBING and (part := part_of(name))
            ),
        ]
    )


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
    print(f"Wrote {PATH}", file=sys.stderr)
