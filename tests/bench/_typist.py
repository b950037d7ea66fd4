"""Runs the app, types into it, and writes down how long each key took.

    python _typist.py REPORT search QUERY...
    python _typist.py REPORT read FILE

It imports nothing of the benchmarks, as its peak memory is reported as the app's.
"""

import asyncio
import json
import re
import resource
import sys
import time
from functools import partialmethod
from pathlib import Path

from textual.events import Key

from aimem.store import Store
from aimem.store.search.browse import View
from aimem.tui import launch
from aimem.tui.app import AimemApp
from aimem.tui.browser import Browser, Place

_SETTLING = 3  # Seconds for the work that the app does at its start.
_BETWEEN_KEYS = 0.08
_SCROLLS = 60


async def type_searches(pilot):
    await asyncio.sleep(_SETTLING)
    app, times = pilot.app, []
    browser = app.screen.query_one(Browser)
    for query in sys.argv[3:]:
        await pilot.press("slash")
        for typed in range(1, len(query) + 1):
            start = time.perf_counter()
            await _press(app, browser, query[:typed])
            times.append((time.perf_counter() - start) * 1000)
            await asyncio.sleep(_BETWEEN_KEYS)
        await pilot.press("escape")
        await browser.caught_up()
    Path(sys.argv[1]).write_text(json.dumps({"keys": times, "megabytes": _peak_megabytes()}))
    app.exit()


async def read_file(pilot):
    await asyncio.sleep(_SETTLING)
    app, file = pilot.app, Place(View("source", sys.argv[3]))
    browser = app.screen.query_one(Browser)
    report = {"opening": await _go(browser, file), "down": [], "pagedown": []}
    await asyncio.sleep(_SETTLING)
    for key in ("pagedown", "down"):
        for _ in range(_SCROLLS):
            start, cursor = time.perf_counter(), browser.memories.cursor
            app.post_message(Key(key, None))
            while browser.memories.cursor == cursor:
                await asyncio.sleep(0.001)
            await _drawn(browser)
            report[key].append((time.perf_counter() - start) * 1000)
            await asyncio.sleep(_BETWEEN_KEYS / 2)
    await browser.go(Place(View("pinned")))
    await asyncio.sleep(_SETTLING)
    browser._files.clear()  # As if a key had come before the file was read ahead.
    report["anew"] = await _go(browser, file)
    Path(sys.argv[1]).write_text(json.dumps(report))
    app.exit()


async def _go(browser, place):
    start = time.perf_counter()
    await browser.go(place)
    await _drawn(browser)
    return (time.perf_counter() - start) * 1000


async def _press(app, browser, text):
    """Type the text's last character, and wait until its results have been drawn."""
    app.post_message(Key("space" if text[-1] == " " else text[-1], text[-1]))
    while browser.place.query != text:
        await asyncio.sleep(0.001)
    await browser.caught_up()
    await _drawn(browser)


async def _drawn(browser):
    drawn = asyncio.Event()
    browser.memories.call_after_refresh(drawn.set)
    await drawn.wait()


def _peak_megabytes():
    if sys.platform == "linux":  # There getrusage would count the parent's peak too.
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    job = {"search": type_searches, "read": read_file}[sys.argv[2]]
    AimemApp.run = partialmethod(AimemApp.run, auto_pilot=job)
    with Store.open() as store:
        launch(store)
