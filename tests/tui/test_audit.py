import re

import pytest

from tests.auditing import NOTES, RETRIED, REWORDED, answer, drift
from tests.tui.driver import opened


@pytest.fixture(autouse=True)
def drifted(repo):
    drift(repo)
    repo.commit({"invoices.py": "def rounded(invoice):\n    return ceil(invoice.total)\n"}, "Ceil")


@pytest.mark.parametrize("size", [(120, 24), (80, 24)], ids=["wide", "narrow"])
async def test_the_audit_looks_as_it_did(store, snapshot, size):
    async with opened(store, size=size) as user:
        await user.press("A")
        screen = re.sub(r"\b[0-9a-f]{7}\b", "abcdef0", user.screen)
    assert "\n".join(row.rstrip() for row in screen.split("\n")) == snapshot


async def test_one_key_each_holds_skips_and_removes_and_undo_brings_it_back(repo, store):
    async with opened(store) as user:
        await user.press("A", "c")
        assert store.search("invoices")[0].check.read_by.author == "user"
        await user.press("u")
        assert "2 statements" in user.screen and "ceil(invoice" in user.screen

        await user.press("s", "d")
        assert repo.read("CLAUDE.md") == NOTES
        await user.press("y")
        assert RETRIED not in repo.read("CLAUDE.md")
        assert "That was the last" in user.screen and "1 skipped" in user.screen


async def test_an_edit_reaches_the_file_and_leaves_the_queue(repo, store):
    async with opened(store) as user:
        await user.press("A")
        await user.press("j", "e", "end", *" Or five.", "ctrl+s", "y")
        assert f"{RETRIED} Or five." in repo.read("CLAUDE.md")
        assert "1 statement" in user.screen


async def test_a_removal_is_staged_and_written_there_and_v_goes_to_the_file(repo, store):
    async with opened(store) as user:
        await user.press("A")
        await user.press("j", "d", "s", "W", "y")
        assert RETRIED not in repo.read("CLAUDE.md")
        await user.press("V")
        assert "invoices" in user.current.lower()
        assert user.app.screen.browser.file.path == "CLAUDE.md"


async def test_an_agents_wording_is_staged_with_its_group_but_not_taken(repo, store, outside):
    outside.audit.answer([answer(store.search("retried")[0].id)])
    async with opened(store) as user:
        await user.press("2", "R")
        assert "Staged 1 edit" in user.status
        await user.press("W")
        assert "0 of 1 edit taken" in user.screen
        await user.press("space", "y")
    assert repo.read("CLAUDE.md") == NOTES.replace(RETRIED, REWORDED)


async def test_an_agents_false_waits_in_review_where_f_applies_it(repo, store, outside):
    outside.audit.answer([answer(store.search("retried")[0].id)])
    async with opened(store, size=(160, 40)) as user:
        await user.press("2")
        for shown in ("codex read it as false", "MAX_RETRIES = 5", "Proposed wording"):
            assert shown.lower() in user.screen.lower()
        await user.press("f")
        assert "at length" in user.screen and repo.read("CLAUDE.md") == NOTES
        await user.press("y")
    assert repo.read("CLAUDE.md") == NOTES.replace(RETRIED, REWORDED)


async def test_the_title_counts_what_is_left_of_the_latest_queue(store):
    async with opened(store) as user:
        assert "to audit" not in user.screen
        await user.press("A", "c", "escape")
        await user.sees("1 to audit")
        await user.press("u")
        await user.sees("2 to audit")
