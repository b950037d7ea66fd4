"""The two console scripts."""

import gc
import sys


def aimem() -> None:
    _run("aimem")


def aimem_tui() -> None:
    _run("aimem-tui")


def _run(program: str) -> None:
    gc.disable()  # Importing makes many objects and no garbage; `cli` turns this back on.
    try:
        from aimem.headless.cli import main

        sys.exit(main(sys.argv[1:], program))
    except KeyboardInterrupt:
        sys.exit(130)
