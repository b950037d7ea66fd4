"""Themes and remapped keys."""

import re
import sys
from pathlib import Path

import pytest

from aimem.store import InvalidInput, Store
from aimem.tui.app import AimemApp, check_keymap, key_groups
from aimem.tui.theming import BUILT_IN, load_theme
from tests.tui.driver import opened


@pytest.fixture
def configured(repo, store):
    def open_with(settings):
        store.home.settings.write_text(settings)
        return Store.open(repo.root)

    return open_with


async def test_a_remapped_key_acts_and_is_offered(configured, notes):
    with configured('[keys]\n"memory.pin" = "+"\n"move.down" = "J"') as store:
        async with opened(store) as user:
            assert "+ pin" in user.key_bar
            await user.press("p", "j", "J", "+")
        assert [memory.text for memory in store.search("is:pinned")] == [notes[1].text]


async def test_a_new_action_gives_way_to_a_setting_that_takes_its_key(configured, notes):
    with configured('[keys]\n"memory.pin" = "z"\n"memory.expire" = "R"') as store:
        async with opened(store) as user:
            await user.press("z", "j", "R")
        assert (store.get(notes[0].id).pinned, store.get(notes[1].id).state) == (True, "expired")


@pytest.mark.parametrize(
    ("keymap", "complaint"),
    [
        ({"memory.pinn": "z"}, "Did you mean memory.pin?"),
        ({"memory.pin": "hyperspace"}, '"hyperspace" is not a key'),
        ({"memory.pin": ""}, "is not a key"),
        ({"memory.pin": "P"}, "both memory.pin and open.prune"),
        ({"memory.pin": "/"}, "both list.search and memory.pin"),
    ],
)
def test_a_bad_keymap_names_its_file_and_entry(configured, keymap, complaint):
    [(id, key)] = keymap.items()
    refused = pytest.raises(InvalidInput, match=f"settings.toml: keys: .*{re.escape(complaint)}")
    with configured(f'[keys]\n"{id}" = "{key}"') as store, refused:
        AimemApp(store)


def test_our_own_keys_never_clash_and_are_all_documented():
    check_keymap({}, Path("settings.toml"))
    manual = (Path(__file__).parents[2] / "docs/reference/app.md").read_text(encoding="utf-8")
    ids = {binding.id for group in key_groups().values() for binding in group}
    assert set(re.findall(r"`([a-z]+\.[a-z_]+)` \|$", manual, re.MULTILINE)) == ids


async def test_search_by_meaning_without_its_extra_says_so_and_goes_by_words(
    configured, notes, monkeypatch
):
    monkeypatch.setitem(sys.modules, "aimem.store.search.semantic", None)
    with configured("semantic = true") as store:
        async with opened(store, "staging") as user:
            assert ".[semantic]" in user.status
            assert user.listed == [notes[0].text]


async def test_every_theme_draws_the_app(store, notes):
    async with opened(store) as user:
        for path in BUILT_IN.glob("*.toml"):
            await user.press("ctrl+t", *path.stem, "enter")
            assert user.app.theme == path.stem
            assert notes[0].text in user.screen


async def test_a_users_theme_is_read_again_on_save_and_a_broken_one_is_survived(configured, store):
    store.home.themes.mkdir()
    mine = store.home.themes / "mine.toml"
    mine.write_text('[colors]\nprimary = "#112233"')
    with configured('theme = "mine"') as themed:
        async with opened(themed) as user:
            assert user.app.theme_variables["primary"] == "#112233"
            mine.write_text('[colors]\nprimary = "blurple"')
            await user.sees("blurple")
            assert "colors.primary" in user.status
            mine.write_text('[colors]\nprimary = "#445566"')
            await user.until(lambda: user.app.theme_variables["primary"] == "#445566")


async def test_an_unknown_theme_is_named_and_ours_is_used(configured):
    with configured('theme = "nope"') as store:
        async with opened(store) as user:
            assert "none named nope" in user.status
            assert user.app.theme == "dark"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("dark = 1", "dark must be true or false"),
        ("colours = 1", "not colours"),
        ('[syntax]\nkeywords = "red"', "syntax.keywords is unknown"),
        ("[colors", "not valid TOML"),
    ],
)
def test_a_bad_theme_names_its_field(tmp_path, content, complaint):
    (tmp_path / "bad.toml").write_text(content)
    with pytest.raises(InvalidInput, match=f"bad.toml.*{complaint}"):
        load_theme(tmp_path / "bad.toml")


async def test_no_color_draws_no_colour(store, notes, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with opened(store) as user:
        styles = {s.style for strip in user.strips for s in strip}
        colors = {color for style in styles if style for color in (style.color, style.bgcolor)}
        assert all(color is None or color.is_default for color in colors)
        assert "▸" in user.screen
