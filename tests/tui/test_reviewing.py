"""Findings, their evidence, and what settles them."""

from aimem.store import Store
from tests.tui.conftest import NOTES
from tests.tui.driver import opened


async def test_verdicts_fill_in_with_their_evidence(stale_repo, store):
    async with opened(store, "passwords") as user:
        assert "2 stale" in user.screen
        assert "→ moved" in user.screen
        assert "src/login.py" in user.screen
        assert "f fix" in user.key_bar


async def test_a_fix_shows_its_diff_reaches_the_file_and_can_be_undone(stale_repo, store):
    async with opened(store, "passwords") as user:
        await user.press("f")
        assert "+ - Passwords are hashed in `src/login.py`." in user.screen
        assert stale_repo.read("CLAUDE.md") == NOTES
        await user.press("y")
        assert stale_repo.read("CLAUDE.md") == NOTES.replace("auth.py", "login.py")
        await user.press("u")
    assert stale_repo.read("CLAUDE.md") == NOTES


async def test_what_is_gone_is_never_fixed_by_a_guess(stale_repo, store):
    async with opened(store, "invoices") as user:
        assert "f fix" not in user.key_bar
        await user.press("f")
        assert "Cannot fix `src/invoices.py`" in user.status


async def test_the_review_view_empties_as_findings_are_settled(stale_repo, store):
    async with opened(store) as user:
        await user.press("2", "v")
        assert len(user.listed) == 2
        assert "Verified" in user.status
        await user.press("c", "x")
        assert "Nothing to review" in user.screen


async def test_deleting_a_file_marks_its_memory_while_the_app_is_open(repo, store):
    repo.commit({"src/tax.py": "RATE = 20\n"})
    store.add("Tax is worked out in `src/tax.py`")
    async with opened(store) as user:
        assert "✓ `src/tax.py` exists" in user.screen
        repo.write({"src/tax.py": None})
        await user.sees("✗ gone")


async def test_an_agents_change_to_a_pin_waits_for_approval(store, notes, outside):
    store.pin(notes[0].id, notes[1].id)
    outside.expire(notes[0].id, notes[1].id)
    async with opened(store) as user:
        await user.press("2")
        assert "codex asks to expire it" in user.screen
        await user.press("a", "A")
        assert user.listed == []
    assert sorted(store.get(note.id).state for note in notes[:2]) == ["active", "expired"]


async def test_a_conflict_between_devices_is_settled_by_choosing(repo, store, notes, tmp_path):
    remote = str(tmp_path / "memory.git")
    repo.git("init", "-q", "--bare", remote)
    with Store.open(repo.clone(tmp_path / "laptop").root, home=tmp_path / "other") as laptop:
        for device in (store, laptop, store):
            device.sync.run(remote)
            for other in device.sync.devices():
                if other.standing == "untrusted":
                    device.sync.trust(other.id)
        laptop.edit(notes[0].id, text="Staging runs on port 9000")
        laptop.sync.run()
    store.edit(notes[0].id, text="Staging runs on port 7000")
    async with opened(store) as user:
        await user.press("S")
        await user.sees("≠")
        await user.press("2", "m", "j")
        assert "user on this device" in user.screen
        chosen = next(row for row in user.screen.split("Keep  ")[1].split("\n") if "port" in row)
        await user.press("enter")
    settled = store.get(notes[0].id)
    assert not settled.conflicted
    assert settled.text in chosen


async def test_a_small_screen_shows_why_a_long_memory_needs_review(repo, store):
    repo.commit({"src/tax.py": "RATE = 20\n"})
    store.add("Tax is worked out in `src/tax.py`.\n" + "And another thing.\n" * 20)
    repo.commit({"src/tax.py": None})
    async with opened(store, size=(80, 24)) as user:
        assert "✗ gone" in user.screen
        assert "Review 1 · Pinned" in user.screen
