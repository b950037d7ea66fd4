"""Changing memories from the list."""

import shlex
import sys
from contextlib import nullcontext

import pytest

from aimem.store import UnknownMemory
from aimem.tui.app import AimemApp
from tests.tui.driver import opened


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """Sets $EDITOR to a Python statement, which finds the file's name in `path`."""
    monkeypatch.setattr(AimemApp, "suspend", lambda _: nullcontext())  # There is no terminal.

    def install(statement):
        script = tmp_path / "editor.py"
        script.write_text(f"import sys, pathlib\npath = pathlib.Path(sys.argv[-1])\n{statement}")
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, str(script)]))

    return install


async def test_a_change_to_all_marked_is_one_undo(store, notes):
    async with opened(store) as user:
        await user.press("space", "space")
        assert "2 marked" in user.screen
        await user.press("x")
        assert user.listed == ["Deploy from main"]
        await user.press("u")
        assert len(user.listed) == 3


async def test_what_expired_can_be_restored_and_expiry_can_be_postpone(store, notes, clock):
    async with opened(store) as user:
        await user.press("x", "7")
        assert "r restore" in user.key_bar
        await user.press("r", "1", "X", *"2h", "enter")
    assert store.get(notes[0].id).state == "active"
    assert store.get(notes[0].id).expires_at == clock() + 7200


async def test_the_form_adds_a_memory_and_edits_it(store):
    async with opened(store) as user:
        await user.press("n", *"Use NATS", "tab", "right", "tab", *"Fast", "tab", *"a, b", "enter")
        [added] = store.search()
        assert (added.tier, added.rationale, added.topics) == ("decision", "Fast", ("a", "b"))
        await user.press("e", *" v2", "ctrl+s")
    assert store.get(added.id).text == "Use NATS v2"


async def test_an_edit_keeps_what_another_writer_changed_meanwhile(store, notes, outside):
    async with opened(store) as user:
        await user.press("e", "!")
        outside.edit(notes[0].id, rationale="The proxy owns 443")
        await user.press("ctrl+s")
    edited = store.get(notes[0].id)
    assert (edited.text, edited.rationale) == ("Staging runs on port 8443!", "The proxy owns 443")


async def test_an_edit_of_a_line_that_has_gone_says_so_and_keeps_what_was_typed(repo, store):
    repo.commit({"CLAUDE.md": "- Count cents\n"})
    async with opened(store) as user:
        await user.press("e", *" twice")
        repo.write({"CLAUDE.md": "- Ask first\n"})
        await user.press("ctrl+s")
        assert "has gone since it was opened" in user.screen and "cents twice" in user.screen
    assert repo.read("CLAUDE.md") == "- Ask first\n"


async def test_an_edit_of_what_another_writer_changed_shows_both_first(store, notes, outside):
    async with opened(store) as user:
        await user.press("e", "!")
        outside.edit(notes[0].id, text="Staging runs on port 9000")
        await user.press("ctrl+s")
        assert "Now      Staging runs on port 9000" in user.screen
        assert store.get(notes[0].id).text == "Staging runs on port 9000"
        await user.press("y")
    assert store.get(notes[0].id).text == "Staging runs on port 8443!"


async def test_an_edit_of_a_line_that_has_gone_keeps_what_was_typed(repo, store):
    repo.commit({"CLAUDE.md": "- Prefer tabs\n- Ship on Mondays\n"})
    async with opened(store) as user:
        await user.press("e", *" always")
        repo.write({"CLAUDE.md": "- Ship on Mondays\n"})
        await user.press("ctrl+s")
        assert "has gone" in user.status
        assert "Prefer tabs always" in user.screen
    assert repo.read("CLAUDE.md") == "- Ship on Mondays\n"


async def test_an_edit_is_offered_to_the_same_line_in_another_file(repo, store):
    repo.commit({"CLAUDE.md": "- Prefer tabs\n", "AGENTS.md": "- Prefer tabs\n"})
    async with opened(store) as user:
        await user.press("e", "!", "ctrl+s", "y")
        assert "Make the same change in CLAUDE.md?" in user.screen
        await user.press("y")
    assert repo.read("CLAUDE.md") == repo.read("AGENTS.md") == "- Prefer tabs!\n"


async def test_unsaved_typing_takes_a_second_escape_to_discard(store):
    async with opened(store) as user:
        await user.press("n", *"Half", "escape")
        assert "Half" in user.screen
        await user.press("escape")
        assert "Half" not in user.screen
    assert store.search() == []


async def test_editing_a_mirrored_statement_offers_to_change_its_file(repo, store):
    repo.commit({"CLAUDE.md": "- Prefer tabs\n"})
    async with opened(store) as user:
        await user.press("e", "!", "ctrl+s")
        assert "+ - Prefer tabs!" in user.screen
        await user.press("escape", "ctrl+s", "y")
        assert repo.read("CLAUDE.md") == "- Prefer tabs!\n"
        await user.press("e", "?", "ctrl+s", "n")
        assert user.listed == ["Prefer tabs!?"]
    assert repo.read("CLAUDE.md") == "- Prefer tabs!\n"


async def test_expiring_a_mirrored_statement_offers_its_removal_without_blocking(repo, store):
    repo.commit({"CLAUDE.md": "- One\n- Two\n- Three\n"})
    async with opened(store) as user:
        await user.press("1", "s", *"source", "enter", "x")
        assert "d remove from file" in user.status
        await user.press("x", "d", "y")
        assert user.listed == ["Three"]
    assert repo.read("CLAUDE.md") == "- One\n- Three\n"


async def test_the_text_can_be_edited_in_the_users_editor(store, notes, editor):
    editor("path.write_text(path.read_text().replace('8443', '9443'))")
    async with opened(store) as user:
        await user.press("E")
    assert store.get(notes[0].id).text == "Staging runs on port 9443"


async def test_the_source_opens_at_its_line(repo, store, editor):
    repo.commit({"CLAUDE.md": "# Notes\n\n- Prefer tabs\n"})
    editor("path.write_text(f'- Opened at {sys.argv[1]}')")
    async with opened(store) as user:
        await user.press("o")
        assert user.listed == ["Opened at +3"]


async def test_a_refused_action_says_why(store, notes, monkeypatch):
    monkeypatch.setenv("EDITOR", "no-such-editor")
    async with opened(store) as user:
        for key, reason in {
            "r": "nothing to restore",
            "f": "nothing needs a fix",
            "a": "waits for approval",
            "o": "not in a file",
            "V": "not in a file",
            "W": "No edit is staged",
            "z": "headings and the review's causes fold",
            "L": "Mark one other memory",
            "F": "No task is under way",
            "E": "no editor named no-such-editor",
        }.items():
            await user.press(key)
            assert reason in user.status


async def test_copying_and_linking_use_the_marks(store, notes):
    async with opened(store) as user:
        await user.press("space", "Y")
        assert user.app.clipboard == notes[0].id
        await user.press("L", "enter", "y")
        assert user.app.clipboard == notes[1].text
    assert store.get(notes[1].id).links == (("relates", notes[0].id),)


async def test_a_purge_asks_first(store, notes):
    async with opened(store) as user:
        await user.press("D")
        assert "cannot be undone" in user.screen
        await user.press("enter", "escape")
        assert store.get(notes[0].id)
        await user.press("D", "y")
        assert len(user.listed) == 2
    with pytest.raises(UnknownMemory):
        store.get(notes[0].id)


async def test_a_task_is_started_and_finished(store):
    async with opened(store) as user:
        await user.press("N", *"tax", "enter")
        assert "shop (tax)" in user.screen
        await user.press("F", *"VAT works", "enter")
        assert user.listed == ["VAT works"]
