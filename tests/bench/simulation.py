"""A simulation: three agents work for 180 days, on the real store with a clock that is moved.

The workload is made up (see workload.py), so the figures show that the mechanisms work together,
not what any real team will see.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from aimem.store.agents.vendor import SessionEvent
from aimem.store.base.model import UPKEEP
from aimem.store.base.text import DAY, HOUR
from aimem.store.brief.page import BriefText, entry
from aimem.store.db.queries import IS_ACTIVE
from tests.bench.frame import Result
from tests.bench.workload import FILES, Team
from tests.support import Clock

DAYS = 180
SEED = 1
SOURCES = {file: f"# {file}\n" for file in FILES}
OURS = "the brief"
RIVALS = {"newest first": "1", "newest first, notes only": "m.kind = 'note'"}
_A_MONDAY = 1_767_571_200


class Size(NamedTuple):
    kept: int  # Bytes of events in the store.
    ephemera: int  # Of those, the events of ephemera.
    everything: int  # Had nothing been deleted, and upkeep written nothing.


class Outcome(NamedTuple):
    sessions: int
    sizes: list[Size]  # At the end of each day.
    lost: list[str]
    needed: Counter  # By kind of need.
    held: dict[str, Counter]  # By contender, then by kind of need.

    def rate(self, contender):
        return self.held[contender].total() / self.needed.total()


def simulate(open_store, repo, days, weekdays=5):
    clock = Clock(_A_MONDAY)
    needed, held, sizes, written, sessions = Counter(), defaultdict(Counter), [], {}, 0
    with open_store(clock=clock) as store:
        team = Team(store, repo, clock, SEED)
        for day in range(days):
            for turn in range(team.random.randint(1, 4) if day % 7 < weekdays else 0):
                clock.time = _A_MONDAY + day * DAY + (9 + 2 * turn) * HOUR
                agent, files = team.begin_session()
                agent.upkeep.run()  # The hook's own slice depends on the machine's speed.
                briefs = {OURS: agent.sessions.context_for(SessionEvent("start"))}
                briefs |= {name: _newest_first(store, only) for name, only in RIVALS.items()}
                for kind, ids in team.needs(files).items():
                    needed[kind] += len(ids)
                    for name, text in briefs.items():
                        held[name][kind] += sum(f"[{id}]" in text for id in ids)
                team.work(agent, files)
                sessions += 1
            sizes.append(_size(store, written))
        active = {memory.id for memory in store.search(limit=0)}
        lost = [id for id in (*team.decisions, *team.pins) if id not in active]
    return Outcome(sessions, sizes, lost, needed, held)


def _newest_first(store, only):
    """The same budget and layout, filled with the newest active memories."""
    page = BriefText(store.settings.budget)
    tail = "ORDER BY m.updated_at DESC, m.number DESC LIMIT 300"
    for memory in store._core.scope.memories(f"{IS_ACTIVE} AND {only}", (store.now(),), tail):
        page.add("", entry(memory, page.width), memory)
    return page.finish(0).text


def _size(store, written):
    """Nothing is deleted on the day that it is written, so a daily look misses no event."""
    events = store._core.scope.db.rows(
        "SELECT e.id, e.author, m.tier, length(CAST(e.payload AS BLOB)) "
        "FROM event AS e JOIN memory AS m ON m.id = e.subject"
    )
    written.update({id: size for id, author, _, size in events if author != UPKEEP})
    return Size(
        kept=sum(size for *_, size in events),
        ephemera=sum(size for *_, tier, size in events if tier == "ephemera"),
        everything=sum(written.values()),
    )


def measure(bench):
    place = bench.place(SOURCES)
    outcome = simulate(place.open, place.repo, DAYS)
    last, ours = outcome.sizes[-1], outcome.rate(OURS)
    saved = 1 - last.kept / last.everything
    figure = f"{saved:.1%} smaller ({last.kept // 1024:,} against {last.everything // 1024:,} kB)"
    name = f"Simulation, {DAYS} days, {outcome.sessions} sessions: events, against keeping all"
    yield Result(name, None, figure, "90%", saved >= 0.9)
    for part in ("ephemera", "kept"):
        months = [outcome.sizes[start : start + 30] for start in range(0, DAYS, 30)]
        means = [
            sum(getattr(size, part) for size in month) // len(month) // 1024 for month in months
        ]
        subject = "ephemera" if part == "ephemera" else "all events"
        yield Result(
            f"Simulation: {subject}, mean kB of each 30 days", None, ", ".join(map(str, means))
        )
    yield Result(
        "Simulation: decisions and pins lost", None, str(len(outcome.lost)), "0", not outcome.lost
    )
    for rival in RIVALS:
        theirs = outcome.rate(rival)
        name = f"Simulation: needs that the brief holds, against {rival}"
        yield Result(name, None, f"{ours:.0%} against {theirs:.0%}", "more", ours > theirs)
    for kind, count in outcome.needed.items():
        rates = [f"{held[kind] / count:.0%}" for held in outcome.held.values()] if count else []
        yield Result(f"Simulation, those three in turn: {kind}", None, ", ".join(rates))
