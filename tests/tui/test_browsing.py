"""Listing, searching and getting about."""

import json

from textual.events import Paste

from aimem.store import Store
from tests.support import Repo
from tests.tui.driver import opened


async def test_it_opens_full_of_what_the_agents_files_say(repo, store):
    repo.commit({"CLAUDE.md": "- Prefer tabs.\n", "AGENTS.md": "- Write tests first.\n"})
    async with opened(store) as user:
        assert user.listed == ["Write tests first."]
        await user.press("1")
        assert sorted(user.listed) == ["Prefer tabs.", "Write tests first."]
        assert "2 memories" in user.screen
        assert "CLAUDE.md" in user.screen


async def test_search_forgives_a_typo_and_escape_brings_everything_back(store, notes):
    async with opened(store) as user:
        await user.press("/", *"sesions", "enter")
        assert user.listed == ["Hash sessions with argon2id"]
        assert "read as: sessions" in user.screen
        await user.press("escape")
        assert len(user.listed) == 3
        assert user.current == "Hash sessions with argon2id"


async def test_keys_typed_ahead_act_in_order_and_finish_before_quitting(store, notes):
    async with opened(store) as user:
        await user.press("/", *"deploy", "enter", "p", "u", "x", "q")
    assert [entry.op for entry in store.history.log(notes[2].id)] == [
        "expire",
        "undo",
        "pin",
        "add",
    ]
    assert all(len(store.history.log(note.id)) == 1 for note in notes[:2])


async def test_another_writer_shows_without_moving_the_cursor(store, notes, outside, clock):
    async with opened(store) as user:
        await user.press("j")
        clock.advance("1m")
        outside.add("The queue is NATS")
        await user.sees("The queue is NATS")
        assert user.current == "Hash sessions with argon2id"


async def test_a_long_list_is_read_only_where_it_is_looked_at(store, aimem, tmp_path):
    path = tmp_path / "many.json"
    path.write_text(json.dumps([{"text": f"Note {n}", "timestamp": 1000 + n} for n in range(900)]))
    aimem.json("import", path)
    async with opened(store) as user:
        assert user.app.screen.browser.memories.items[450] is None
        await user.press("G", "k", "p")
        assert [memory.text for memory in store.search("is:pinned")] == ["Note 1"]


async def test_a_search_from_far_down_a_list_starts_at_its_top(store, aimem, tmp_path):
    path = tmp_path / "many.json"
    path.write_text(json.dumps([{"text": f"{'Odd' if n % 2 else 'Even'} {n}"} for n in range(300)]))
    aimem.json("import", path)
    async with opened(store) as user:
        memories = user.app.screen.browser.memories
        await user.press("G", "/", *"odd")
        assert (memories.scroll_y, memories.vertical_scrollbar.window_virtual_size) == (0, 150)
        assert "1/150" in user.screen
        assert "Even" not in user.screen


async def test_a_field_of_one_line_keeps_every_line_of_a_paste(store, notes):
    async with opened(store) as user:
        await user.press("/")
        user.app.post_message(Paste("staging\r\nport\n"))
        await user.settle()
        assert user.app.focused.value == "staging port"
        assert user.listed == [notes[0].text]


async def test_the_view_sort_and_theme_are_remembered(store, notes):
    async with opened(store) as user:
        await user.press("4", "s", *"old", "enter", "ctrl+t", *"light", "enter")
    async with opened(store) as user:
        assert "─ Facts ─" in user.screen
        assert user.listed == [note.text for note in reversed(notes)]
        assert user.app.theme == "light"


async def test_a_remembered_view_that_is_now_empty_gives_way_to_all(store, notes):
    async with opened(store) as user:
        await user.press("3")
        assert "Nothing is pinned" in user.screen
    async with opened(store) as user:
        assert len(user.listed) == 3


async def test_the_mouse_chooses_a_view_a_memory_and_a_key(store, notes):
    store.edit(notes[2].id, topics=["release"])
    async with opened(store) as user:
        await user.click("Hash sessions")
        await user.click("pin")
        assert store.get(notes[1].id).pinned
        await user.click("Topics")
        assert "release" not in user.screen
        await user.click("Topics")
        await user.click("release")
        assert user.listed == ["Deploy from main"]


async def test_a_related_memory_can_be_walked_to_and_back_from(store, notes):
    store.add("Deploy from any green branch", supersedes=notes[2].id)
    async with opened(store, "green") as user:
        assert "Deploy from main" in user.screen
        await user.press("l", "enter")
        assert user.current == "Deploy from main"
        await user.press("backspace")
        assert user.listed == ["Deploy from any green branch"]


async def test_the_switcher_searches_every_workspace_and_opens_the_one_chosen(store, tmp_path):
    other = Repo.create(tmp_path / "blog")
    with Store.open(other.root) as blog:
        blog.add("Posts are written in Djot")
        blog.add("Images are lazy")
    other.write({"AGENTS.md": "## Never\n- Convert the old posts and drafts to Djot\n"})
    async with opened(store) as user:
        await user.press("w", *"djot")
        assert "Never: Convert the old posts" in user.screen
        await user.press("enter")
        assert user.current == "Posts are written in Djot"
        assert "aimem · blog" in user.screen


async def test_an_empty_workspace_offers_facts_from_its_manifests(repo, store):
    repo.commit({"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""})
    async with opened(store) as user:
        assert "Add facts read from the manifests" in user.screen
        await user.press("I", "y")
        assert any("pnpm" in text for text in user.listed)


async def test_the_palette_runs_a_command_and_help_lists_it(store, notes):
    async with opened(store) as user:
        await user.press("ctrl+p", *"expire now", "enter")
        assert store.get(notes[0].id).state == "expired"
        await user.press("?")
        assert "Expire now" in user.screen


async def test_a_narrow_screen_folds_the_views_into_tabs(store, notes):
    async with opened(store, size=(80, 24)) as user:
        assert "Views" not in user.screen
        assert "All · Review · Pinned" in user.screen
        assert user.key_bar.endswith("? help")
        await user.pilot.resize_terminal(120, 30)
        await user.sees("Views")
        assert "All · Review" not in user.screen


async def test_the_preview_catches_up_with_a_search_that_is_still_being_typed(store, notes):
    async with opened(store) as user:
        await user.press("/", *"argon")
        assert notes[1].id in user.screen
