"""Slow work in the background."""

import asyncio

from tests.tui.driver import opened


async def test_slow_work_waits_for_a_pause_in_the_typing(store, notes, monkeypatch):
    monkeypatch.setattr("aimem.tui.activities._LULL", 1)
    happened = []

    def work(report):
        report(1, 2)
        happened.append("work went on")

    async with opened(store) as user:
        user.app.activities.note_typing()
        working = asyncio.ensure_future(user.app.call_with_progress("Working", work))
        await asyncio.sleep(0.1)
        happened.append("still typing")
        await working
    assert happened == ["still typing", "work went on"]
