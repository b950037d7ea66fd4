"""Review by cause, and the staged edits."""

import pytest

from aimem.store.origins import Origins
from aimem.store.review import Review
from aimem.store.verify.resolver import RepoReader
from tests.tui.driver import opened

CLAUDE = """\
# Shop

- Passwords are hashed in `src/auth.py`.
- Invoices are drawn by `src/invoices.py`.
- Prices are in `src/prices.py`. Keep them in cents.

```sh
make test
make docs
```
"""
AGENTS = "- Read `src/auth.py` before you touch a login.\n"
MAKEFILE = "test:\n\tpytest\n"


@pytest.fixture
def drifted(repo):
    """Five stale lines, of three causes. Gives what the two files say."""
    code = {f"src/{name}.py": f"{name.upper()} = 1\n" for name in ("auth", "invoices", "prices")}
    makefile = MAKEFILE + "docs:\n\tmkdocs build\n"
    repo.commit({**code, "Makefile": makefile, "CLAUDE.md": CLAUDE, "AGENTS.md": AGENTS})
    repo.commit({"Makefile": MAKEFILE}, "Stop building docs")
    repo.commit({"src/invoices.py": None, "src/prices.py": None}, "Drop billing")
    repo.git("mv", "src/auth.py", "src/login.py")
    repo.commit(message="Rename auth")
    return lambda: (repo.read("CLAUDE.md"), repo.read("AGENTS.md"))


async def test_it_opens_on_the_findings_under_their_commits(repo, drifted, store):
    async with opened(store) as user:
        commit = repo.git("rev-parse", "HEAD")[:7]
        assert user.row("in 2 files") == f"{commit} Rename auth 2 lines in 2 files"
        assert "0 of 5 settled" in user.screen
        await user.press("Z")
        assert len(user.listed) == 3
        await user.press("C")
        assert "2 of 5 settled" in user.screen


async def test_a_group_is_staged_by_one_key_written_by_another_and_undone_as_one(drifted, store):
    async with opened(store, size=(80, 24)) as user:
        while "auth" not in user.current:
            await user.press("j")
        await user.press("R")
        assert "2 edits staged" in user.screen
        await user.press("W")
        assert drifted() == (CLAUDE, AGENTS)
        await user.press("y")
        assert drifted() == tuple(text.replace("auth.py", "login.py") for text in (CLAUDE, AGENTS))
        assert "Wrote AGENTS.md, CLAUDE.md: 2 fixed" in user.status
        await user.press("u")
    assert drifted() == (CLAUDE, AGENTS)


async def test_hunks_are_taken_or_left_and_the_end_says_what_changed(drifted, store):
    async with opened(store) as user:
        await user.press("*", "R", "W")
        assert "4 of 5 edits taken" in user.screen
        assert user.row("CLAUDE.md:5") == "▸[ ] Remove CLAUDE.md:5"
        await user.press("e", *["backspace"] * 52, *"Keep prices in cents.", "ctrl+s")
        await user.press("j", "space", "y")
        assert user.listed == [AGENTS[2:].strip()]
        await user.press("c")
        assert "5 settled: 3 corrected, 1 " in user.screen
    assert drifted() == (
        "# Shop\n\n- Passwords are hashed in `src/login.py`.\n- Keep prices in cents.\n\n"
        "```sh\nmake test\n```\n",
        AGENTS,
    )


async def test_a_file_that_changed_under_the_diff_is_not_written_unseen(repo, drifted, store):
    async with opened(store) as user:
        await user.press("*", "R", "W")
        repo.write({"AGENTS.md": AGENTS.replace("a login", "any login")})
        await user.press("y")
        assert "changed meanwhile" in user.status
    assert drifted() == (CLAUDE, AGENTS.replace("a login", "any login"))


async def test_lines_that_a_write_has_moved_are_settled_before_they_are_verified_again(
    drifted, store, monkeypatch
):
    async with opened(store) as user:
        while "Invoices" not in user.current:
            await user.press("j")
        monkeypatch.setattr(Review, "check_all", lambda *_: None)  # As in a large repository.
        await user.press("d", "y", "*", "R")
        assert "Staged 4 edits" in user.status


async def test_any_diff_can_be_staged_and_quitting_then_asks(drifted, store):
    async with opened(store, "passwords") as user:
        await user.press("f", "s", "q")
        assert "Discard 1 staged edit?" in user.screen
        await user.press("escape", "W", "y")
    assert drifted() == (CLAUDE.replace("auth.py", "login.py"), AGENTS)


async def test_undo_straight_after_staging_only_empties_the_stage(drifted, store):
    note = store.add("Deploy from main")
    async with opened(store) as user:
        await user.press("R", "R", "W", "escape", "u", "u", "W")
        assert "No edit is staged" in user.status
    assert store.get(note.id).state == "active"


async def test_a_rules_value_is_staged_but_not_taken_unasked(repo, store):
    repo.commit({"limits.py": "MAX_ROWS = 50\n", "AGENTS.md": "- `MAX_ROWS` must be 50.\n"})
    repo.commit({"limits.py": "MAX_ROWS = 80\n"})
    async with opened(store) as user:
        await user.press("R", "W")
        assert "0 of 1 edit taken" in user.screen
        assert "it may be the code that is wrong" in user.screen
        await user.press("space", "y")
    assert repo.read("AGENTS.md") == "- `MAX_ROWS` must be 80.\n"


async def test_a_line_with_a_moved_name_and_a_gone_one_is_settled_in_one_round(repo, store):
    code = {"src/auth.py": "AUTH = 1\n", "src/keys.py": "KEYS = 2\n"}
    kept = "- Be brief.\n"
    repo.commit({**code, "AGENTS.md": kept + "- `src/auth.py` reads `src/keys.py`.\n"})
    repo.git("mv", "src/auth.py", "src/login.py")
    repo.commit({"src/keys.py": None})
    async with opened(store) as user:
        await user.press("R", "W")
        assert user.row("AGENTS.md:2") == "▸[ ] Remove AGENTS.md:2"
        await user.press("space", "y")
        assert "Nothing to review" in user.screen
    assert repo.read("AGENTS.md") == kept


async def test_a_long_removal_is_folded_and_starts_at_its_own_block(repo, store):
    def block(name):
        steps = "".join(f"    step({n})\n" for n in range(12))
        return f"## {name.title()}\n\n```python\nif ready:\n{steps}    {name}()\n    end()\n```\n\n"

    def code(*names):
        return {"shop.py": "".join(f"def {name}():\n    pass\n" for name in names)}

    notes = block("open_till") + block("count_stock") + "## Style\n\nBe brief.\n"
    repo.commit({**code("open_till", "count_stock"), "AGENTS.md": notes})
    repo.commit(code("open_till"))
    async with opened(store) as user:
        await user.press("R", "W")
        assert "count_stock()" in user.screen and "step(7)" not in user.screen
        assert "… and removes 14 more lines" in user.screen
        await user.press("Z")
        rows = user.screen.split("\n")
        assert "## Count_Stock" in next(row for row in rows if row.strip("│ ").startswith("-"))
        assert "step(7)" in user.screen


def test_a_group_is_confirmed_with_one_reading_of_the_tree(drifted, store, monkeypatch):
    stale = [memory.id for memory in store.review.verify().stale]
    readings, state = [], RepoReader.state
    monkeypatch.setattr(RepoReader, "state", lambda *args: readings.append(1) or state(*args))

    assert not any(memory.check.stale for memory in store.confirm(*stale))
    assert len(stale) == 5 and len(readings) == 2  # To vouch for them, and for their verdicts.


async def test_a_sound_bullet_is_not_removed_for_what_its_lead_in_names(repo, store):
    notes = "Before you touch `src/keys.py`:\n\n- Tell the team.\n- Take a backup.\n"
    repo.commit({"src/keys.py": "KEYS = 2\n", "src/app.py": "APP = 1\n", "AGENTS.md": notes})
    repo.commit({"src/keys.py": None})
    async with opened(store) as user:
        await user.press("R")
        assert "Change those in your editor" in user.status
        assert not user.app.staged


async def test_what_was_just_staged_is_not_planned_again_to_be_shown(drifted, store, monkeypatch):
    async with opened(store) as user:
        await user.press("*", "R")
        monkeypatch.setattr(Origins, "plan_remedy", lambda *_: pytest.fail("Planned twice."))
        await user.press("W")
        assert "4 of 5 edits taken" in user.screen
