"""A file drawn as itself, moves between files, and which agent knows which."""

import pytest

from tests.tui.driver import opened

GUIDE = """\
# Shop

## Layout

| Path | Holds |
|---|---|
| `src/tax.py` | Tax |

## Never

- commit keys
- skip the tests

## Running

Start it with:

```python
import shop
```
"""


@pytest.fixture
def guide(repo, monkeypatch, clock):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "maintainer")
    monkeypatch.setenv("GIT_AUTHOR_DATE", f"{clock() - 400 * 86_400} +0000")
    files = {"AGENTS.md": GUIDE, "docs/AGENTS.md": "- Wrap at 80\n", "src/tax.py": "RATE = 20\n"}
    repo.commit(files)
    return repo


async def test_with_nothing_to_review_it_opens_on_the_main_file_drawn_as_itself(guide, store):
    async with opened(store) as user:
        assert "AGENTS.md · " in user.screen
        assert user.row("## Never").endswith("tokens")
        assert user.row("│ Tax") == "▸ ✓ `src/tax.py` │ Tax"
        assert user.row("- commit keys") == "- commit keys"
        assert "maintainer · 1y ago" in user.screen
        [keyword] = (s for strip in user.strips for s in strip if s.text == "import")
        assert keyword.style.color.name == user.app.theme_variables["syntax-keyword"].lower()


async def test_the_cursor_moves_by_statement_and_keys_act_on_it(guide, store):
    async with opened(store) as user:
        await user.press("j", "j", "p")
        assert user.row("- skip the tests") == "▸ ◆ - skip the tests"
        await user.press("k", "d", "y")
    assert guide.read("AGENTS.md") == GUIDE.replace("- commit keys\n", "")


async def test_a_heading_folds_and_then_stands_for_its_section(guide, store):
    async with opened(store) as user:
        await user.press("j", "z")
        assert "- commit keys" not in user.screen
        assert "## Never … 2" in user.screen
        await user.press("p", "enter")
        assert user.row("- commit keys") == "▸ ◆ - commit keys"
        await user.press("Z")
        assert user.screen.count("▹") == 3
    assert len(store.search("is:pinned")) == 2


async def test_a_hit_shows_its_context_and_enter_goes_to_its_place(guide, store):
    async with opened(store) as user:
        await user.press("1", "/", *"skip", "enter")
        assert "Never › skip the tests" in user.screen
        await user.press("enter")
        assert user.row("- skip the tests") == "▸ - skip the tests"
        await user.press("backspace")
        assert len(user.listed) == 1


async def test_a_search_from_the_file_that_it_opened_on_finds_what_other_files_say(guide, store):
    async with opened(store) as user:
        await user.press("/", *"wrap", "enter")
        assert user.listed == ["Wrap at 80"]
        await user.press("escape")
        assert "## Never" in user.screen


async def test_a_change_on_disk_is_drawn_and_the_cursor_stays(guide, store):
    async with opened(store) as user:
        await user.press("j", "j")
        guide.write({"AGENTS.md": GUIDE.replace("- commit", "- force a push\n- commit")})
        await user.sees("- force a push")
        assert user.current.endswith("skip the tests")


async def test_the_gutter_shows_where_an_agent_stops_loading(repo, store):
    repo.commit({"AGENTS.md": "".join(f"- Rule {n}: {'word ' * 200}\n" for n in range(33))})
    async with opened(store) as user:
        await user.press("G")
        assert "▲ codex" in user.row("nothing is loaded")


async def test_the_three_degrees_of_knowing_are_shown_apart(repo, store):
    rules = "- Be kind\n- Tax is in `src/tax.py`\n- Fees are in `src/fees.py`\n"
    head = repo.commit({"AGENTS.md": rules, "src/tax.py": "A = 1\n", "src/fees.py": "B = 2\n"})
    async with opened(store) as user:
        assert "Unchecked" in user.screen
        await user.press("j")
        assert "Its names exist" in user.screen
        await user.press("j", "c")
        assert f"Read by user at {head[:7]}" in user.screen
        rows = [user.row(text) for text in ("- Be kind", "- Tax is", "- Fees are")]
    assert [row.partition("-")[0] for row in rows] == ["", "✓ ", "▸ ★ "]


async def test_a_files_text_is_neither_markup_nor_a_command_to_the_terminal(repo, store):
    text = "# [/] \x1b[2J\n\n- [@click=app.quit]Go \x1b]52;c;aGk=\x07\n\n| [b] |\n|---|\n| \x9b |\n"
    repo.commit({"AGENTS.md": text})
    async with opened(store) as user:
        assert "[@click=app.quit]Go" in user.screen
        assert not {"\x1b", "\x07", "\x9b"} & set(user.screen)


async def test_a_stored_note_is_promoted_after_a_warning_and_undo_takes_it_back(guide, store):
    note = store.add("Stop it with a signal", pinned=True)
    async with opened(store, size=(80, 24)) as user:
        await user.press("8")
        assert "m promote" in user.key_bar
        await user.press("m", "enter", *"run", "enter")
        assert "This is personal text" in user.screen
        assert guide.read("AGENTS.md") == GUIDE
        await user.press("y")
        assert guide.read("AGENTS.md") == GUIDE + "\nStop it with a signal\n"
        assert store.get(note.id).pinned
        await user.press("u")
        assert user.listed == [note.text]
    assert guide.read("AGENTS.md") == GUIDE


async def test_a_folded_section_is_shed_into_a_new_file(guide, store):
    never = "## Never\n\n- commit keys\n- skip the tests\n"
    async with opened(store) as user:
        await user.press("j", "z", "m", *"src/AGENTS.md", "enter", "y")
    assert guide.read("src/AGENTS.md") == never
    assert guide.read("AGENTS.md") == GUIDE.replace(never + "\n", "")


@pytest.fixture
def two_files(repo):
    repo.commit({"CLAUDE.md": "- Prefer tabs\n", "AGENTS.md": "- Write tests first\n"})
    return repo


async def test_an_import_line_gives_an_agent_what_it_lacks(two_files, store):
    async with opened(store) as user:
        await user.press("K")
        assert user.row("AGENTS.md").startswith("▸AGENTS.md ▸· ● 5")
        assert "claude never loads `AGENTS.md`" in user.screen
        await user.press("enter", "enter")
        assert "Write tests first" in user.screen
        await user.press("i", "y")
        assert "claude has all that" in user.screen
        await user.press("escape")
        assert "claude loads `AGENTS.md` in every session" in user.screen
    assert "@AGENTS.md" in two_files.read("CLAUDE.md")


async def test_a_move_closes_a_gap_and_opens_none_for_the_other_agent(two_files, store):
    async with opened(store) as user:
        await user.press("K", "l", "enter", *"claude", "enter", "m", "enter", "y")
    assert two_files.read("AGENTS.md") == "- Write tests first\n- Prefer tabs\n"
    assert store.moves.lacking("claude", "codex") == store.moves.lacking("codex", "claude") == []
