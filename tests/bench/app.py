"""The app in a terminal: its first list, its answer to a key, a long file, and its memory."""

import json
import os
import select
import statistics
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.bench.frame import ROOT, Result, against, at_most, interleaved, p95, target
from tests.support import SCRIPTS

_ROUNDS = 7
_SEARCHES = 8
_LINES = 5_000
_FILE_ROUNDS = 3
_PATIENCE = 120  # Seconds without any output.
_EMPTY_APP = """
from textual.app import App
from textual.widgets import Label

class Empty(App):
    def compose(self):
        yield Label("drawn")

Empty().run()
"""


def measure(bench):
    if os.name == "nt":
        yield Result("The app", None, "not measured: it needs a pseudo-terminal")
        return
    yield from _long_file(bench)
    for size in bench.sizes:
        place = bench.filled(size)
        with place.open() as store:
            [first] = store.browser.listing().page(0, 1)
        times = _first_screens(place, max(first.text[:30].replace("`", " ").split(), key=len))
        name = "App's first list, against an empty Textual app"
        yield against(name, size, times["ours"], times["empty"], target(size, 2, 1.4))
        typed = _driven(bench, place, "search", *bench.queries(size, _SEARCHES))
        name = "Keystroke to new results, p95"
        yield at_most(name, size, p95(typed["keys"]), target(size, 50, 100), " ms")
        yield at_most("App's peak memory", size, typed["megabytes"], target(size, 120, 200), " MB")


def _first_screens(place, word):
    def until_drawn(command, text):
        with _terminal(place, command) as read:
            shown = b""
            while text.encode() not in shown:
                assert (more := read()), shown[-2000:]
                shown += more

    contenders = {
        "empty": lambda round: until_drawn([sys.executable, "-c", _EMPTY_APP], "drawn"),
        "ours": lambda round: until_drawn([SCRIPTS / "aimem-tui"], word),
    }
    return interleaved(contenders, _ROUNDS)


def _long_file(bench):
    """Each round is a new app, which opens on a short file and has never drawn the long one."""
    text = _long_text(bench.notes(_LINES))
    place = bench.place({"AGENTS.md": "- Be brief.\n", "docs/AGENTS.md": text})
    place.run("aimem", "verify")
    times = _first_screens(place, "brief.")
    name = "App's first screen, on a file, against an empty Textual app"
    yield against(name, None, times["ours"], times["empty"], None)
    runs = [_driven(bench, place, "read", "docs/AGENTS.md") for _ in range(_FILE_ROUNDS)]
    opening, anew = (statistics.median(run[name] for run in runs) for name in ("opening", "anew"))
    yield at_most(f"Opening a file of {_LINES:,} lines", None, opening, 300, " ms")
    yield at_most("The same, before it has been read ahead", None, anew, None, " ms")
    for key, name in (("down", "a statement"), ("pagedown", "a page")):
        frames = [frame for run in runs for frame in run[key]]
        yield at_most(f"Scrolling it by {name}, p95", None, p95(frames), 30, " ms")


def _long_text(notes):
    """Sections of a paragraph, a list, a table and some code."""
    texts, lines = (" ".join(note["text"].split())[:160] for note in notes), ["# Guide", ""]
    while len(lines) < _LINES:
        n = len(lines)
        lines += [f"## Part {n}", "", next(texts), ""]
        lines += [*(f"- {next(texts)}" for _ in range(10)), ""]
        lines += ["| Name | Limit |", "|---|---|", *(f"| job {n + i} | {i} |" for i in range(3))]
        lines += ["", "```python", f"def part_{n}(rows):", "    return sum(rows)", "```", ""]
    return "\n".join(lines[:_LINES]) + "\n"


def _driven(bench, place, *job):
    report = bench.folder() / "report.json"
    command = [sys.executable, "-P", ROOT / "tests" / "bench" / "_typist.py", report, *job]
    with _terminal(place, command) as read:
        shown = b""
        while more := read():
            shown = shown[-2000:] + more
    assert report.exists(), shown
    return json.loads(report.read_text())


@contextmanager
def _terminal(place, command):
    """Runs a command at 120x40. Gives a function that reads its output, empty at its end."""
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    process = subprocess.Popen(
        command,
        cwd=place.repo.root,
        env=place.environment | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)

    def read():
        with suppress(OSError):  # How Linux says that the other side has closed.
            if select.select([ours], [], [], _PATIENCE)[0]:
                return os.read(ours, 1 << 16)
        return b""

    try:
        yield read
    finally:
        process.kill()
        process.wait()
        os.close(ours)
