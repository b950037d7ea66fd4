"""The screen that the app opens on, kept true while other processes write and the disk changes."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from aimem.store import AimemError, Memory, Refused, Store
from aimem.store.base.model import proposal_in
from aimem.store.base.text import count_memories, plural
from aimem.store.search.browse import SORTS, View
from aimem.tui import keys
from aimem.tui.base_app import Refresher
from aimem.tui.browser import Browser, Place
from aimem.tui.drawing import line, muted, plain, waits
from aimem.tui.keys import HELP, MOVES, NEXT_MATCH, PALETTE, relabelled
from aimem.tui.lists import ALL, INACTIVE, REVIEW, parse_view
from aimem.tui.widgets import FullScreen, TitleBar

_FIRST_PAINT_WAIT = 1  # Seconds to wait for the list, rather than draw the panes empty first.
_WORKSPACE_KEYS = (
    *(keys.HANDOFF, keys.AUDIT, keys.NEW, keys.AGENTS, keys.SESSIONS, keys.PRUNE),
    *(keys.FIND_VIEW, keys.STORED, keys.TIMELINE, keys.OVERVIEW),
)
_FOR_MARKED = {
    REVIEW: (relabelled(keys.RESOLVE, "resolve marked"), keys.FIX, keys.CONFIRM, keys.EXPIRE),
    INACTIVE: (keys.RESTORE, keys.PURGE),
}
_PROMOTE = relabelled(keys.MOVE, "promote")
_MOST_FLAGGED = 2_000  # Findings that are counted by file.
_POLL = 0.4  # Seconds, so that another process's write shows within one.
_UPKEEP_SLICE = 0.3
_CLOCK_TICK = 30  # Seconds. Ages grow and expiries fall due without any write.
Revision = tuple[str, int]  # A workspace's id, and the store's own revision.


class MainScreen(FullScreen[None]):
    AUTO_FOCUS = "#memories"
    BLANK = True
    BINDINGS = [*keys.MAIN_KEYS]

    def __init__(self, query: str) -> None:
        super().__init__()
        sort = self.app.preferences.get("sort", "")
        self.browser = Browser(Place(ALL, query, sort if sort in SORTS else SORTS[0]))
        self._watcher = Watcher(self.browser, self.title_bar)

    def compose_body(self) -> ComposeResult:
        yield self.browser

    async def on_mount(self) -> None:
        self.app.perform(self._open)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.app.keyboard.free.wait(), _FIRST_PAINT_WAIT)

    def on_browser_workspace_chosen(self, chosen: Browser.WorkspaceChosen) -> None:
        async def switch() -> None:
            await self.app.open_store(chosen.root)
            await self.browser.remove()
            self.browser = Browser(Place(sort=self.browser.place.sort))
            self._watcher = Watcher(self.browser, self.title_bar)
            await self.mount(self.browser, after=self.title_bar)
            self.set_focus(self.browser.memories)
            await self._open(chosen.memory)

        self.app.perform(switch)

    async def _open(self, select: str | None = None) -> None:
        browser, place = self.browser, self.browser.place
        await self.app.call(lambda: browser.store.review.defer())
        if select or place.query:
            await browser.go(place)
            await browser.reveal(select)
        else:
            view, is_chosen = await self.app.call(_first_view, browser.store, self.app.preferences)
            await browser.go(place._replace(view=view, is_chosen=is_chosen))
            self._watcher.may_open_review = True
            _introduce_review(browser)
        self.call_after_refresh(self._watcher.start)

    def on_key(self, _: events.Key) -> None:
        self._watcher.may_open_review = False

    def on_mouse_down(self) -> None:
        self._watcher.may_open_review = False

    def offered_keys(self) -> Sequence[Binding]:
        return _offered_keys(self.browser)

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def action_undo(self) -> None:
        self.action_do(str(keys.UNDO.id))

    def action_do(self, id: str) -> None:
        from aimem.tui.navigation import ACTIONS, ONLY_MOVING  # The first list needs none.

        if id != keys.REMOVE.id:
            self.browser.just_expired = []
        if id not in (keys.UNDO.id, keys.RESOLVE.id, keys.WRITE.id, *ONLY_MOVING):
            self.app.stagings.clear()

        async def act() -> None:
            await ACTIONS[await self._meant(id)](self.browser)
            self.refresh_bindings()
            if id not in ONLY_MOVING:
                self._watcher.poll_now()

        self.app.perform(act)

    async def _meant(self, id: str) -> str | None:
        """Of two actions with one key, the one that the memory under the cursor is waiting for."""
        for first, second in keys.SHARED.items():
            if id == first.id and self.app.keys_of(first) == self.app.keys_of(second):
                await self.browser.caught_up()
                memory = self.browser.memories.current
                return second.id if memory and second in _for_memory(memory) else id
        return id


def _first_view(store: Store, remembered: Mapping[str, str]) -> tuple[View, bool]:
    """What needs review, or else the view last chosen, or else the main instruction file."""
    browser, last = store.browser, parse_view(remembered.get("view", ""))
    is_chosen = last != ALL or "chosen_view" in remembered
    for view in (REVIEW, *[last] * is_chosen):
        if len(browser.listing(view=view)):
            return view, view == last
    path = browser.main_file()
    return View("source", path) if path else ALL, False


def _introduce_review(browser: Browser) -> None:
    stale = sum(memory.check.stale for cause in browser.causes for memory in cause.memories)
    if stale > 1:
        all_at_once = " ".join(browser.app.shown_keys(x)[0] for x in (keys.MARK_ALL, keys.RESOLVE))
        browser.app.say(
            f"{browser.app.shown_keys(keys.RESOLVE)[0]} stages a cause's edits, and {all_at_once} "
            "all of them. You see the diff first.",
            "note",
        )


def _offered_keys(browser: Browser) -> list[Binding]:
    """The keys that apply now, the most useful first."""
    if browser.search.input.has_focus:
        return [relabelled(keys.OPEN, "to the list"), NEXT_MATCH, keys.CLEAR]
    memory = browser.memories.current
    if browser.preview.has_focus:
        offers = [relabelled(keys.CLEAR, "list"), relabelled(MOVES[0], "scroll")]
    else:
        offers = [keys.CLEAR if browser.place.query or browser.memories.marked else keys.SEARCH]
    if browser.walked_from:
        offers.append(keys.RETURN)
    if staged := len(browser.app.staged):
        offers.append(relabelled(keys.WRITE, f"write {staged:,} staged"))
    if browser.file and (waiting := browser.views.counts.get(REVIEW)):
        offers.append(relabelled(keys.REVIEW, f"review {waiting:,}"))
    cause, marked = browser.cause, browser.memories.marked
    if marked:
        offers += [
            keys.MARK,
            *_FOR_MARKED.get(browser.place.view, (keys.PIN, keys.EXPIRE, keys.MOVE)),
        ]
    elif browser.folded:
        offers += [relabelled(keys.FOLD, "open"), keys.FOLD_ALL, keys.MOVE]
    elif memory:
        if memory.source and browser.place.query and not browser.preview.has_focus:
            offers.append(relabelled(keys.OPEN, "to its file"))
        if cause and any(each.check.stale or proposal_in(each.check) for each in cause.memories):
            offers.append(keys.RESOLVE)
        elif cause and memory.check.problems and cause.memories[1:]:
            offers.append(keys.CONFIRM_GROUP)
        offers += _for_memory(memory)
        if cause and memory.check.problems:
            offers += [keys.CONFIRM_GROUP] * (len(cause.memories) > 1)
            offers += [keys.MARK_ALL, keys.FOLD_ALL, *[keys.SHOW_IN_FILE] * bool(memory.source)]
        offers += [keys.FOLD, keys.FOLD_ALL, keys.FIND_VIEW] if browser.file else []
    return list(dict.fromkeys([*offers, keys.UNDO, *_WORKSPACE_KEYS, PALETTE, keys.QUIT, HELP]))


def _for_memory(memory: Memory) -> list[Binding]:
    if memory.conflicted:
        return [keys.SETTLE, relabelled(keys.CONFIRM, "keep this"), keys.EDIT]
    if waits(memory):
        return [keys.APPROVE, keys.REJECT, keys.EDIT]
    if memory.state != "active":
        return [keys.RESTORE, keys.HISTORY, keys.PURGE]
    if proposal_in(memory.check):
        return [relabelled(keys.FIX, "reword"), keys.CONFIRM, keys.OPEN_EVIDENCE, keys.EDIT]
    match memory.check.status:
        case "moved":
            if any(finding.replacement for finding in memory.check.findings):
                return [keys.FIX, keys.CONFIRM, keys.EDIT, keys.EXPIRE]
            opening = [keys.OPEN_SOURCE] if memory.source else []
            return [keys.CONFIRM, keys.EDIT, *opening, keys.EXPIRE]
        case "gone":
            return [keys.EXPIRE, *([keys.REMOVE] if memory.source else []), keys.EDIT, keys.CONFIRM]
        case "changed" | "elsewhere":
            return [keys.CONFIRM, keys.OPEN_EVIDENCE, keys.EDIT, keys.EXPIRE]
    pin = relabelled(keys.PIN, "unpin" if memory.pinned else "pin")
    if memory.source or memory.tier == "ephemera":
        return [pin, keys.EDIT, keys.EXPIRE, keys.MOVE]
    return [pin, _PROMOTE, keys.EDIT, keys.EXPIRE]


class Watcher:
    """Lists, counts and verifies again whenever the store or the disk changes."""

    def __init__(self, browser: Browser, title: TitleBar) -> None:
        self._browser, self._title, self._app = browser, title, browser.app
        self._store = browser.store
        self._revision: Revision | None = None
        self._trouble = ""
        self.may_open_review = False  # Until the user does something, or all is verified.
        self._refreshed = time.monotonic()
        self._counting_took = 0.0
        self._counter = Refresher(browser, self._count)
        self._checker = Refresher(browser, self._check)
        self._embedder = Refresher(browser, self._embed)
        self._upkeep = Refresher(browser, self._run_upkeep)
        self._source_reader = Refresher(browser, self._read_sources)
        self._poller = Refresher(browser, self._poll)
        title.show(line(self._store.checkout.workspace.name, "bold"))

    def start(self) -> None:
        self._poller.request()
        self._upkeep.request()
        self._browser.set_interval(_POLL, self._poller.request)

    def poll_now(self) -> None:
        """Catch up with what the user has just done."""
        self._poller.request()
        self._counter.request()

    async def _poll(self) -> None:
        await self._app.activities.typing_pause()
        try:
            revision, disk_changed = await asyncio.to_thread(_read_revision, self._store)
        except (AimemError, OSError) as error:
            if self._trouble != str(error):  # Once is enough; the user has other things to read.
                self._trouble = str(error)
                raise
            return
        self._app.disk_changes += disk_changed
        changed = revision != self._revision or disk_changed
        if changed:
            self._checker.request()
            self._source_reader.request()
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
        self._browser.lister.request()
        self._counter.request()

    async def _count(self) -> None:
        await self._app.activities.typing_pause()
        store, started = self._store, time.monotonic()
        counts = await asyncio.to_thread(lambda: store.browser.counts())
        flagged = await asyncio.to_thread(_flagged, store) if counts[REVIEW] else []
        self._browser.show_counts(counts, flagged)
        if flagged and self.may_open_review:  # Verifying the rest of a large repository takes long.
            self._app.perform(self._open_review)
        place, figures = await asyncio.to_thread(_summarise, store, counts[ALL])
        if staged := self._app.staged:
            figures.insert(1, plain(f"{plural(len(staged), 'edit')} staged", "bold $success"))
        self._title.show(place, figures)
        self._counting_took = time.monotonic() - started

    async def _check(self) -> None:
        await self._app.verify_all()
        found = await asyncio.to_thread(_flagged, self._store, 1) if self.may_open_review else []
        if found:
            self._app.perform(self._open_review)
        else:
            self.may_open_review = False
        self._refresh()

    async def _open_review(self) -> None:
        """A first start knows no verdicts until now."""
        browser = self._browser
        if self.may_open_review and browser.place.view != REVIEW:
            await browser.go(browser.place._replace(view=REVIEW, is_chosen=False))
            _introduce_review(browser)
        self.may_open_review = False

    async def _read_sources(self) -> None:
        await self._app.activities.typing_pause()
        is_first = not self._browser.sources
        files = await asyncio.to_thread(lambda: self._store.sources.files())
        self._browser.show_sources(files)
        problems = [problem for file in files for problem in file.problems]
        if is_first and problems and not self._browser.causes:
            self._app.say(str(problems[0]), "note", [keys.OVERVIEW] if problems[1:] else [])
        await self._browser.read_ahead()

    async def _embed(self) -> None:
        store = self._store
        known = await asyncio.to_thread(lambda: store.meaning.reason)
        state = await self._app.call_with_progress("Embedding", store.meaning.prepare)
        if state.reason and not known:
            self._app.say(state.reason, "note")
        if state.ready and self._browser.place.query:
            self._browser.lister.request()

    async def _run_upkeep(self) -> None:
        store = self._store
        await asyncio.to_thread(lambda: store.upkeep.run(_UPKEEP_SLICE))
        await asyncio.to_thread(store.back_up_if_due)


def _read_revision(store: Store) -> tuple[Revision, bool]:
    if not store.root.is_dir():
        raise Refused(
            f"The folder {store.root} was deleted or moved. Its memories are safe: put it back, "
            "or open aimem in its new place."
        )
    review = store.review
    review.defer()  # The store forgets this when its checkout joins another workspace.
    return (store.checkout.workspace.id, store.revision()), review.disk_changed()


def _flagged(store: Store, most: int = _MOST_FLAGGED) -> list[Memory]:
    return store.browser.listing(view=REVIEW).page(0, most)


def _summarise(store: Store, total: int) -> tuple[Content, list[Content]]:
    place = line(store.checkout.workspace.name, "bold")
    if task := store.tasks.current():
        place += line(f"({task})", "$secondary").pad_left(1)
    figures = [muted(count_memories(total))]
    if stale := len(store.browser.listing("is:stale")):
        figures.append(plain(f"{stale:,} stale", "bold $warning"))
    if doubted := store.audit.waiting():
        figures.append(plain(f"{doubted:,} to audit", "$secondary"))
    if waiting := len(store.handoffs.waiting()):
        figures.append(plain(plural(waiting, "handoff waits", "handoffs wait"), "bold $accent"))
    if not store.past.is_capturing():
        figures.append(plain("capture off", "$warning"))
    brief = store.briefs.compose(record_use=False)
    return place, [*figures, muted(f"brief {brief.tokens:,}/{brief.budget:,}")]
