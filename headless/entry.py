"""The two console scripts."""

import gc
import os
import sys
from contextlib import suppress


def aimem() -> None:
    _run("aimem")


def aimem_tui() -> None:
    _run("aimem-tui")


def _run(program: str) -> None:
    gc.disable()  # Importing makes many objects and no garbage; `cli` turns this back on.
    try:
        from aimem.headless.cli import main

        _leave(main(sys.argv[1:], program))
    except KeyboardInterrupt:
        _leave(130)


def _leave(code: int) -> None:
    """Skip Python's teardown, which is slow and complains of output that nobody will read."""
    import atexit
    import threading

    if threading.active_count() > 1:  # A worker may still be writing.
        sys.exit(code)
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)
