import time

import pytest

from aimem.store.agents.vendor import SessionEvent
from aimem.store.sessions.past import Past
from tests.transcripts import agent, user, write_session, wrote
from tests.tui.driver import opened

GOAL = "Move the logins over to argon2id"
NOON = 1_900_000_000


@pytest.fixture
def sessions(repo, clock):
    script = [user(GOAL), agent("Hashes are [b]salted[/] per user."), wrote("a.py")]
    write_session("claude", repo.root, script, "c1", clock.time - 7200)
    write_session("codex", repo.root, [user("Export invoices"), wrote("b.py")], "x1", clock.time)


@pytest.mark.parametrize("keys", [["j"], ["j", "enter", "j"]], ids=["list", "turns"])
async def test_the_screens_look_as_they_did(store, repo, clock, snapshot, keys):
    clock.time = NOON
    script = [user(GOAL), agent("I will add `argon2-cffi`."), user("No, keep the old hashes")]
    write_session("claude", repo.root, script, "c1", NOON - 7200, branch="auth")
    write_session("gemini", repo.root, [user("請求書を書き出す")], "g1", NOON - 60)
    store.handoffs.send(store.handoffs.draft("codex", "The backfill is left"))
    async with opened(store, size=(110, 22)) as you:
        for key in ["H", *keys]:
            await you.press(key)
        assert "\n".join(row.rstrip() for row in you.screen.split("\n")) == snapshot


async def test_a_session_is_found_read_and_a_turn_kept(store, sessions):
    async with opened(store) as you:
        await you.press("H")
        assert GOAL in you.screen and "2 sessions" in you.screen
        await you.press("/", *"salted", "enter")
        assert "Export invoices" not in you.screen and "[b]salted[/]" in you.screen

        await you.press("enter", "d", *" Always.", "ctrl+s")
        assert "Kept as a decision" in you.status
        await you.press("escape", "escape", "escape")
        assert you.listed == ["Hashes are [b]salted[/] per user. Always."]
        assert "claude session c1, turn 2" in you.screen


async def test_a_handoff_is_made_from_the_chosen_session_and_followed_to_its_taker(store, sessions):
    async with opened(store) as you:
        await you.press("H", "j", "h")
        assert GOAL in you.screen and "Export invoices" not in you.screen
        await you.press("s")
        await you.sees("handoff waits")
        await you.press("H")
        assert "Handoff waits for any agent" in you.screen

        for kind in ("start", "prompt"):
            store.acting_as("codex", "x1").sessions.context_for(SessionEvent(kind))
        await you.press("escape", "H")
        assert "Handoff taken by codex x1" in you.screen and "the handoff ctx_" in you.screen


async def test_keys_typed_ahead_wait_for_a_slow_list(store, sessions, monkeypatch):
    listed = Past.sessions
    monkeypatch.setattr(Past, "sessions", lambda *a, **k: time.sleep(0.5) or listed(*a, **k))
    async with opened(store) as you:
        await you.press("H", "j", "h")
        assert GOAL in you.screen and "Export invoices" not in you.screen


async def test_capture_is_turned_off_with_an_offer_to_purge_and_shows(store, sessions):
    hooks = store.acting_as("claude", "c1").sessions
    hooks.capture(SessionEvent("prompt", text=GOAL))
    hooks.flush()
    async with opened(store) as you:
        await you.press("H", "c")
        assert "Purge what was captured?" in you.screen
        await you.press("y")
        assert "Purged 1 memory" in you.status and GOAL not in you.screen
        await you.press("escape")
        await you.sees("capture off")
        await you.press("H", "c")
        assert "Export invoices" in you.screen
