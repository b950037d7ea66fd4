"""Keeps the main screen true while other processes write and the disk changes."""

import asyncio
import time
from typing import NamedTuple

from textual.content import Content

from aimem.store import AimemError, Refused, Store
from aimem.store.base.text import count_memories
from aimem.tui.browse import keys
from aimem.tui.browse.browser import Browser
from aimem.tui.browse.view_tree import ALL
from aimem.tui.look.text import line, muted, plain
from aimem.tui.refresher import Refresher
from aimem.tui.widgets.bars import TitleBar

_POLL = 0.4  # Seconds, so that another process's write shows within one.
_UPKEEP_SLICE = 0.3
_CLOCK_TICK = 30  # Seconds. Ages grow and expiries fall due without any write.

Revision = tuple[str, int]  # A workspace's id, and the store's own revision.


class Summary(NamedTuple):
    place: Content
    figures: list[Content]


class Watcher:
    def __init__(self, browser: Browser, title: TitleBar) -> None:
        self._browser, self._title, self._app = browser, title, browser.app
        self._store = browser.store
        self._revision: Revision | None = None
        self._trouble = ""
        self._refreshed = time.monotonic()
        self._counting_took = 0.0
        self._counter = Refresher(self._app, browser, self._count)
        self._checker = Refresher(self._app, browser, self._check)
        self._embedder = Refresher(self._app, browser, self._embed)
        self._keeper = Refresher(self._app, browser, self._keep_up)
        self._poller = Refresher(self._app, browser, self._poll)
        title.show(line(self._store.checkout.workspace.name, "bold"))

    def start(self) -> None:
        self._poller.request()
        self._keeper.request()
        self._browser.set_interval(_POLL, self._poller.request)

    def look_now(self) -> None:
        """Catch up with what the user has just done."""
        self._poller.request()
        self._counter.request()

    async def _poll(self) -> None:
        await self._app.activities.lull()
        try:
            revision, disk_changed = await asyncio.to_thread(_look, self._store)
        except (AimemError, OSError) as error:
            if self._trouble != str(error):  # Once is enough; the user has other things to read.
                self._trouble = str(error)
                raise
            return
        changed = revision != self._revision or disk_changed
        if changed:
            self._checker.request()
            if self._store.settings.semantic:
                self._embedder.request()
        # Verdicts fill in each second, or less often where counting would starve the checks.
        pause = max(1, 10 * self._counting_took) if self._checker.busy else _CLOCK_TICK
        due = time.monotonic() - self._refreshed > pause
        self._revision, self._trouble = revision, ""
        if changed or due:
            self._refresh()

    def _refresh(self) -> None:
        self._refreshed = time.monotonic()
        self._browser.refresh_list()
        self._counter.request()

    async def _count(self) -> None:
        await self._app.activities.lull()
        store, started = self._store, time.monotonic()
        counts = await asyncio.to_thread(lambda: store.browser.counts())
        self._browser.show_counts(counts)
        self._title.show(*await asyncio.to_thread(_summarise, store, counts[ALL]))
        self._counting_took = time.monotonic() - started

    async def _check(self) -> None:
        await self._app.verify_all()
        self._refresh()

    async def _embed(self) -> None:
        store = self._store
        known = await asyncio.to_thread(lambda: store.meaning.reason)
        state = await self._app.call_with_progress(
            "Embedding", lambda step: store.meaning.prepare(step)
        )
        if state.reason and not known:
            self._app.say(state.reason, "note")
        if state.ready and self._browser.place.query:
            self._browser.refresh_list()

    async def _keep_up(self) -> None:
        store = self._store
        await asyncio.to_thread(lambda: store.upkeep.run(_UPKEEP_SLICE))
        await asyncio.to_thread(store.back_up_if_due)
        if problems := await asyncio.to_thread(lambda: store.sources.problems()):
            self._app.say(str(problems[0]), "note", [keys.OVERVIEW] if problems[1:] else [])


def _look(store: Store) -> tuple[Revision, bool]:
    if not store.root.is_dir():
        raise Refused(
            f"The folder {store.root} was deleted or moved. Its memories are safe: put it back, "
            "or open aimem in its new place."
        )
    review = store.review
    review.defer()  # The store forgets this when its checkout joins another workspace.
    return (store.checkout.workspace.id, store.revision()), review.disk_changed()


def _summarise(store: Store, total: int) -> Summary:
    place = line(store.checkout.workspace.name, "bold")
    if task := store.tasks.current():
        place += line(f"({task})", "$secondary").pad_left(1)
    figures = [muted(count_memories(total))]
    if stale := len(store.browser.listing("is:stale")):
        figures.append(plain(f"{stale:,} stale", "bold $warning"))
    brief = store.briefs.compose(record_use=False)
    return Summary(place, [*figures, muted(f"brief {brief.tokens:,}/{brief.budget:,}")])
