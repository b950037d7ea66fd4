"""Every screen on the demo, as text. After a deliberate change, use --snapshot-update."""

import re

import pytest

from aimem.store import Store
from aimem.store.demo import build_demo
from tests.support import Clock
from tests.tui.driver import opened

NOW = 1_900_000_000
# Each starts from the main screen. Together they change nothing.
SCENES = {
    "review": ["j"],
    "staged": ["R", "W"],
    "file": ["u", "g", "j", "j", "V"],
    "outline": ["Z"],
    "search": ["/", *"nev", "enter"],
    "move": ["escape", "8", "m", "enter", "enter"],
    "who knows what": ["K"],
    "gap": ["K", "enter", "enter"],
    "audit": ["A"],
    "sessions": ["H"],
    "turns": ["H", "enter"],
    "handoff": ["h"],
    "timeline": ["T"],
    "overview": ["i"],
    "help": ["?"],
}


def steady(screen):
    """Without what differs from run to run, or is the brief's to change."""
    screen = re.sub(r"ctx_\w+", lambda id: "ctx_".ljust(len(id[0]), "x"), screen)
    screen = re.sub(r"(?<=Event    )\w+", lambda id: "x" * len(id[0]), screen)
    screen = re.sub(r"[━─]+(?= [\d,]+/2,000)", lambda gauge: "━" * len(gauge[0]), screen)
    screen = re.sub(r"[\d,]+/2,000", lambda used: re.sub(r"\d", "9", used[0]), screen)
    return "\n".join(row.rstrip() for row in screen.split("\n"))


@pytest.mark.parametrize(
    ("size", "names"), [((80, 24), SCENES), ((124, 28), list(SCENES)[:3])], ids=["narrow", "wide"]
)
async def test_each_screen_looks_as_it_did(tmp_path, snapshot, size, names):
    with Store.open(build_demo(tmp_path, NOW), clock=Clock(NOW)) as store:
        async with opened(store, size=size) as user:
            for name in names:
                for key in SCENES[name]:  # One by one, or a screen under a dialog is not laid out.
                    await user.press(key)
                assert steady(user.screen) == snapshot(name=name)
                while len(user.app.screen_stack) > 1:
                    await user.press("escape")


async def test_undoing_the_whole_review_brings_every_finding_back(tmp_path):
    """One is in an agent's own memory, where git cannot tell when a line was written."""
    with Store.open(build_demo(tmp_path, NOW), clock=Clock(NOW)) as store:
        async with opened(store) as user:
            stale = user.listed
            await user.press("*", "R", "W", "y")
            assert not user.listed
            await user.press("u")
            assert user.listed == stale


async def test_the_prune_queue_looks_as_it_did(stale_repo, store, snapshot):
    store.expire(store.search("invoices", everything=True)[0].id)
    async with opened(store, size=(80, 24)) as user:
        await user.press("P")
        assert re.sub(r"\b[0-9a-f]{7}\b", "abcdef0", steady(user.screen)) == snapshot
