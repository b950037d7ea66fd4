"""Draws screenshots/ from the real app, on the demo: `python -m tests.screenshots`."""

import asyncio
import re
from pathlib import Path

from aimem.store.demo import open_demo
from tests.tui.driver import opened

FOLDER = Path(__file__).parents[1] / "screenshots"
SIZE = (124, 32)
# The keys that lead to each picture from a new start, and what it must show: the cursor goes
# down until it does.
SCENES = {
    "browsing": (["/", *"memory-hard", "enter", "escape"], "def hash_password"),
    "search": (["/", *"pasword"], "read as: password"),
    "evidence": (["2", "/", *"timeout", "enter", "escape"], "TIMEOUT_SECONDS = 60"),
    "fix": (["2", "*", "f"], "basket_total"),
    "edit": (["/", *"memory-hard", "enter", "escape", "e"], "Memory-hard"),
    "handoff": (["h", "t", *"codex", "enter"], "Exactly what codex gets"),
    "pruning": (["P"], "✓ keep"),
    "history": (["T"], "Edit · codex"),
    "overview": (["i"], "By tier"),
    "light": (["ctrl+t", *"light", "enter", "2"], "Review"),
}


async def draw(store, name):
    keys, expected = SCENES[name]
    store.home.app_state.unlink(missing_ok=True)
    async with opened(store, size=SIZE) as user:
        await user.press(*keys)
        for _ in range(SIZE[1]):
            if expected not in user.screen:
                await user.press("j")
        assert expected in user.screen, user.screen
        assert store.root.parent.name not in user.screen, "The picture shows a temporary folder."
        svg = user.app.export_screenshot(title="aimem-tui", simplify=True)
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # They would be fetched.


def main():
    with open_demo() as store:
        for name in SCENES:
            (FOLDER / f"{name}.svg").write_text(asyncio.run(draw(store, name)), encoding="utf-8")
            print(f"screenshots/{name}.svg")


if __name__ == "__main__":
    main()
