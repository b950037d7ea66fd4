"""Whole screens, as text. After a deliberate change, run pytest with --snapshot-update."""

import re

import pytest

from tests.tui.driver import opened


@pytest.mark.parametrize(
    ("size", "keys"),
    [((80, 24), ["j"]), ((120, 20), ["space"]), ((80, 24), ["j", "e"])],
    ids=["narrow", "wide", "form"],
)
async def test_the_screen_looks_as_it_did(store, clock, snapshot, size, keys):
    store.add("毎晩キャッシュを削除する 🎉 " * 8, topics=["cache"])
    clock.advance("2d")
    store.add("Use argon2id", tier="decision", rationale="Memory-hard", topics=["auth"])
    clock.advance("3h")
    store.add("Deploy from main", pinned=True)
    async with opened(store, size=size) as user:
        for key in keys:  # One by one, as a screen under a dialog is no longer laid out.
            await user.press(key)
        screen = re.sub(r"ctx_\w+", lambda id: "ctx_".ljust(len(id[0]), "x"), user.screen)
    _title, body = screen.split("\n", 1)  # Its token count is the brief's to change.
    assert "\n".join(row.rstrip() for row in body.split("\n")) == snapshot


async def test_the_cursor_stands_out_in_the_terminals_own_colours(store, notes):
    async with opened(store) as user:
        await user.press("ctrl+t", *"terminal", "enter", "j")
        strips = user.strips
    reversed_text = "".join(s.text for strip in strips for s in strip if s.style.reverse)
    assert notes[1].text in reversed_text
    assert notes[0].text not in reversed_text


async def test_rows_that_stay_follow_the_search_the_focus_and_the_theme(store, notes):
    def row():
        strips = user.strips
        return next(strip.crop(23, 60) for strip in strips if "port 8443" in strip.text[:60])

    def colors():
        return {s.text.strip(): s.style.color.name for s in row() if s.text.strip()}

    async with opened(store) as user:
        assert colors()["│"] == user.app.theme_variables["primary"].lower()
        await user.press("/", *"staging")
        assert colors()["│"] == user.app.theme_variables["frame"].lower()
        await user.press(*" port")
        assert [s.text for s in row() if s.style.underline] == ["Staging", "port"]
        await user.press("enter", "ctrl+t", *"light", "enter")
        assert colors()["port"] == user.app.theme_variables["warning"].lower()
