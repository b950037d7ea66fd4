"""The handoff review, the prune queue, the timeline and the overview."""

import pytest

from tests.tui.driver import opened


@pytest.fixture
def decisions(store):
    store.tasks.start("queues")
    return [
        store.add(text, tier="decision", rationale="It is simpler")
        for text in ("Queue in PostgreSQL", "Retry three times")
    ]


async def test_a_handoff_delivers_the_very_text_that_was_reviewed(store, decisions):
    async with opened(store) as user:
        await user.press("h", "t", *"codex", "enter", "n", *"Add tests", "ctrl+s")
        await user.press("e", *" today", "ctrl+s", "j", "space", "y")
        assert "/2,000 tokens" in user.screen
        reviewed = user.app.clipboard
        await user.press("s")
        assert "codex" in user.status
    assert store.briefs.compose(agent="codex").text == reviewed
    assert "Add tests" in reviewed
    assert " today" in reviewed


async def test_a_stale_line_is_fixed_from_the_handoff(repo, store):
    repo.commit({"src/jobs.py": "def run():\n    return 'the next job in the queue'\n"})
    store.tasks.start("queues")
    decision = store.add("Run jobs from `src/jobs.py`", tier="decision")
    repo.git("mv", "src/jobs.py", "src/queue.py")
    repo.commit()
    async with opened(store) as user:
        await user.press("h")
        assert "1 stale" in user.screen
        await user.press("f")
        assert "stale" not in user.screen
    assert store.get(decision.id).text == "Run jobs from `src/queue.py`"


async def test_a_handoff_that_cannot_launch_stays_open_and_unsent(store, decisions):
    async with opened(store) as user:
        await user.press("h", "n", *"Hi", "ctrl+s", "L")
        assert "Name the agent" in user.status
        await user.press("escape")
        assert "not sent" in user.status
    assert store.handoffs.waiting() == []


async def test_accepting_many_proposals_is_one_undo(stale_repo, store):
    async with opened(store) as user:
        await user.press("P", "*", "a")
        assert [memory.text for memory in store.search()] == ["Prefer small pull requests."]
        assert "Nothing is left to prune" in user.screen
        await user.press("u")
        assert "2 proposals" in user.screen


async def test_a_skipped_proposal_returns_and_a_kept_one_does_not(stale_repo, store):
    async with opened(store) as user:
        await user.press("P", "s", "K")
        assert "0 proposals" in user.screen
        await user.press("escape", "P")
        assert "1 proposal " in user.screen


async def test_duplicates_stand_side_by_side_and_merge(repo, store):
    rule = "- Money is an integer number of cents{} never a float.\n"
    repo.commit({"CLAUDE.md": rule.format(",") + rule.format(" and")})
    async with opened(store) as user:
        await user.press("P")
        assert any("CLAUDE.md:1" in row and "CLAUDE.md:2" in row for row in user.screen.split("\n"))
        await user.press("m", *" Ever.", "ctrl+s", "escape", "1")
        [merged] = user.listed
        assert merged.endswith("never a float. Ever.")


async def test_the_app_and_the_command_give_the_same_totals(store, clock, aimem):
    for port in (8443, 9443, 7443):  # The first is dropped by two proposals, and counts once.
        store.add(f"Staging runs on port {port}")
        clock.advance("1s")
    assert "3 proposals would save 14 tokens" in aimem("prune").err
    async with opened(store) as user:
        await user.press("P")
        assert "3 proposals" in user.screen and "14 tokens to save" in user.screen
        await user.press("asterisk", "a")
        assert "saving 14 tokens" in user.screen


async def test_an_earlier_version_is_restored_from_a_memorys_history(store, notes):
    store.edit(notes[0].id, text="Staging runs on port 9000")
    async with opened(store, "staging") as user:
        await user.press("t")
        assert "8443" in user.screen.split("Edit · user")[1]
        await user.press("j", "r")
    assert store.get(notes[0].id).text == notes[0].text


async def test_one_agents_writes_are_rolled_back_after_a_preview(store, notes, outside, clock):
    clock.advance("1m")
    outside.add("Skip the tests")
    outside.edit(notes[0].id, text="Staging is gone")
    store.add("Keep the tests")
    async with opened(store) as user:
        await user.press("T", "a", *"codex", "enter", "G", "R")
        assert "1 memory removed" in user.screen
        assert store.get(notes[0].id).text == "Staging is gone"
        await user.press("y", "escape")
        assert sorted(user.listed) == sorted(["Keep the tests", *(note.text for note in notes)])


async def test_the_timeline_narrows_by_session_and_time(store, notes, outside, clock):
    clock.advance("3h")
    outside.add("From the agent")
    async with opened(store) as user:
        await user.press("T", "s")
        assert "1 event " in user.screen
        await user.press("s")
        assert "4 events" in user.screen
        await user.press("t", *"1h", "enter")
        assert "1 event " in user.screen
        await user.press("enter")
        assert user.current == "From the agent"


async def test_the_overview_flags_lines_past_an_agents_limit(repo, store):
    repo.commit({"AGENTS.md": "".join(f"- Rule {n}: {'word ' * 200}\n" for n in range(40))})
    async with opened(store, size=(160, 40)) as user:
        await user.press("i")
        assert "By tier" in user.screen
        assert "AGENTS.md is cut at line" in user.screen


async def test_pruned_statements_leave_their_file_after_one_diff(stale_repo, store):
    async with opened(store) as user:
        await user.press("P", "d")
        assert "Nothing that was accepted" in user.status
        await user.press("a", "a", "u", "a")
        assert "d remove from files" in user.key_bar
        await user.press("d")
        assert "Remove 2 memories from CLAUDE.md" in user.screen
        await user.press("y")
        assert "remove from files" not in user.key_bar
    assert stale_repo.read("CLAUDE.md") == "# Shop\n\n- Prefer small pull requests.\n"


async def test_a_handoff_without_lines_offers_no_key_for_a_line(store):
    async with opened(store) as user:
        await user.press("h")
        assert "n note" in user.key_bar
        assert "drop" not in user.key_bar
