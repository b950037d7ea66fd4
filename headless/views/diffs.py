"""A unified diff, coloured on a terminal."""

from typing import TextIO

from aimem.store.base.text import printable

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_diff(diff: str, stream: TextIO) -> None:
    lines = printable(diff).splitlines()
    if not stream.isatty():
        stream.writelines(f"{line}\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        console.print(Text(line, style=_STYLES.get(line[:1], "")))
