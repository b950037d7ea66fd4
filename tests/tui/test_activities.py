"""Slow work in the background."""

from types import SimpleNamespace

from tests.tui.driver import opened


async def test_slow_work_waits_for_a_pause_in_the_typing(store, notes, monkeypatch):
    happened, letters = [], ["a", "b"]
    time = SimpleNamespace(now=0, monotonic=lambda: time.now)

    def sleep(seconds):
        time.now += seconds
        if letters:
            happened.append(f"typed {letters.pop(0)}")
            user.app.activities.note_typing()

    def work(report):
        report(1, 2)
        happened.append("work went on")

    time.sleep = sleep
    async with opened(store) as user:
        monkeypatch.setattr("aimem.tui.base_app.time", time)
        user.app.activities.note_typing()
        await user.app.call_with_progress("Working", work)
    assert happened == ["typed a", "typed b", "work went on"]
