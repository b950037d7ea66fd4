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
            before = None
            while before != user.screen:  # A scrollbar appears some frames after its text.
                before = user.screen
                await user.pilot.pause(0.1)
        screen = re.sub(r"ctx_\w+", lambda id: "ctx_".ljust(len(id[0]), "x"), user.screen)
    _title, body = screen.split("\n", 1)  # Its token count is the brief's to change.
    assert "\n".join(row.rstrip() for row in body.split("\n")) == snapshot


async def test_the_cursor_stands_out_in_the_terminals_own_colours(store, notes):
    async with opened(store) as user:
        await user.press("ctrl+t", *"terminal", "enter", "j")
        strips = user.app.screen._compositor.render_strips()
    reversed_text = "".join(s.text for strip in strips for s in strip if s.style.reverse)
    assert notes[1].text in reversed_text
    assert notes[0].text not in reversed_text
