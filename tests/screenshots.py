"""Draws screenshots/ from the real app, on the demo: `python -m tests.screenshots [NAME]`."""

import asyncio
import re
import sys
from pathlib import Path

from aimem.store.demo import open_demo
from tests.tui.driver import opened

FOLDER = Path(__file__).parents[1] / "screenshots"
SIZE = (124, 32)
# The keys that lead to each picture from a new start, and what it must show: the cursor goes
# down until it does.
SCENES = {
    "browsing": (["b", *"CLAUDE.md", "enter"], "CLAUDE.md:15 "),
    "search": (["/", *"pasword"], "read as: password"),
    "evidence": ([], "TIMEOUT_SECONDS = 60"),
    "staged": (["*", "R", "W"], "edits taken"),
    "fix": (["/", *"compute_total", "enter", "*", "f"], "basket_total"),
    "move": (["8", "/", *"midnight", "enter", "m", "enter", "enter"], "personal text"),
    "agents": (["K"], "In every session"),
    "audit": (["A"], "SignInRequired"),
    "sessions": (["H"], "never force a reset"),
    "edit": (["/", *"memory-hard", "enter", "e"], "Memory-hard"),
    "handoff": (["h", "t", *"codex", "enter"], "Exactly what codex gets"),
    "pruning": (["P"], "✓ keep"),
    "history": (["T"], "Edit · codex"),
    "overview": (["i"], "By tier"),
    "light": (["ctrl+t", *"light", "enter", "j"], "AGENTS.md:10 "),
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
        for name in sys.argv[1:] or SCENES:
            (FOLDER / f"{name}.svg").write_text(asyncio.run(draw(store, name)), encoding="utf-8")
            print(f"screenshots/{name}.svg")


if __name__ == "__main__":
    main()
