"""Trouble names its cause, and costs the user nothing that was typed."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from aimem.store import Store
from aimem.store.db.connection import Database
from tests.tui.driver import opened

HOSTILE = "[/] [@click=app.quit]x[/] [TODO] \x9b31m \u202eevil 日本語 🎉"


async def test_a_locked_store_keeps_the_form_until_it_can_be_saved(repo, store, monkeypatch):
    with Store.open(repo.root, lock_wait=0.05) as impatient:
        async with opened(store) as user:
            # Only this write is impatient: the next must outwait the app's own reads.
            with closing(sqlite3.connect(store.home.store)) as other, monkeypatch.context() as now:
                now.setattr(store, "add", impatient.add)
                other.execute("BEGIN IMMEDIATE")
                await user.press("n", *"Keep me", "ctrl+s")
                assert "lock" in user.status
                assert "Keep me" in user.screen
            await user.press("ctrl+s")
            assert user.listed == ["Keep me"]


async def test_a_full_disk_keeps_the_form_until_there_is_room(store, notes, monkeypatch):
    execute, room = Database.run_many, [1]

    def execute_within_room(db, *args, **options):
        if db.path == store.home.store:  # Past this many pages, SQLite says "full".
            db.connection.execute(f"PRAGMA max_page_count = {room[0]}")
        return execute(db, *args, **options)

    async with opened(store) as user:
        monkeypatch.setattr(Database, "run_many", execute_within_room)
        await user.press("n")
        user.app.focused.insert("Keep me. " * 3000)
        await user.press("ctrl+s")
        assert "is full" in user.status
        assert user.app.focused.text == "Keep me. " * 3000
        room[0] = 1 << 30
        await user.press("ctrl+s")
        assert len(user.listed) == len(notes) + 1


async def test_bad_input_stays_in_its_prompt(store, notes):
    async with opened(store) as user:
        await user.press("X", *"soon", "enter")
        assert "not a duration" in user.status
        assert user.app.focused.value == "soon"


async def test_a_workspace_deleted_under_the_app_is_named(repo, store, notes):
    async with opened(store) as user:
        await user.press("n", *"Typing")
        shutil.rmtree(repo.root)
        await user.sees("deleted")
        assert "Typing" in user.screen


async def test_memory_text_is_never_markup_or_a_terminal_escape(repo, store):
    store.add(HOSTILE + "\x1b]52;c;aGk=\x07", rationale=HOSTILE, topics=["[/]"], tier="decision")
    store.tasks.start("[/b]")
    async with opened(store, size=(160, 40)) as user:
        for keys in ([], ["p"], ["e"], ["escape", "b"], ["escape", "T"], ["escape", "h"]):
            await user.press(*keys)
            assert "[/]" in user.screen
            assert not {"\x1b", "\x9b", "\u202e", "\x07"} & set(user.screen)
            strips = user.strips
            assert {sum(segment.cell_length for segment in strip) for strip in strips} == {160}


async def test_a_crash_is_kept_for_the_caller_and_prints_no_memory(
    store, notes, monkeypatch, capfd
):
    def broken(*ids):
        private = store.get(ids[0]).text
        raise RuntimeError(len(private))

    monkeypatch.setattr(store, "pin", broken)
    with pytest.raises(RuntimeError):
        async with opened(store) as user:
            await user.press("p")
    assert isinstance(user.app.failure, RuntimeError)
    assert "8443" not in "".join(capfd.readouterr())
