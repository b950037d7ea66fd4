"""The manual tells the truth: its examples run, its links lead somewhere, nothing is left out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from aimem.headless.commands import NAMES
from aimem.store import Store
from aimem.store.demo import build_demo, open_demo
from tests.docs import reference
from tests.tui.driver import opened

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", ROOT / "CONTRIBUTING.md", *MANUAL]
# What differs in each demo: a memory's id, a commit, an event or a proposal's key.
MADE_UP = re.compile(r"\b(ctx_\w{12}|(?=[a-z]*\d)[0-9a-z]{7,8})(?![\w-])")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=name_of)


def test_the_reference_is_current():
    assert reference.PATH.read_text(encoding="utf-8") == reference.render(), "Run `make reference`."


@pytest.mark.parametrize("name", NAMES)
def test_every_command_is_explained_outside_the_reference(name):
    guides = (page.read_text(encoding="utf-8") for page in PAGES if page != reference.PATH)
    assert any(re.search(rf"aimem {name}\b", text) for text in guides)


def find_shown(line, printed):
    """The real ids for those in a line of a page, if it was printed. `…` stands for anything."""
    parts = MADE_UP.split(" ".join(line.split()))
    texts = (re.sub(r"(\\ )?…(\\ )?", ".*", re.escape(text)) for text in parts[::2])
    pattern = re.compile(r"(\w+)".join(texts))
    found = (pattern.fullmatch(" ".join(row.split())) for row in printed.splitlines())
    match = next(filter(None, found), None)
    assert match, f"{line}\nis not in\n{printed}"
    return dict(zip(parts[1::2], match.groups(), strict=True))


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for a POSIX shell")
@pages_with("console")
def test_the_shell_examples_print_what_they_show_in_the_demo(page, tmp_path):
    demo, ids, printed = build_demo(tmp_path), {}, ""
    for line in "".join(blocks(page, "console")).replace("\\\n", " ").splitlines():
        if not line.startswith("$ "):
            ids |= find_shown(line, printed)
            continue
        command = "".join(ids.get(part, part) for part in MADE_UP.split(line[2:]))
        done = subprocess.run(
            command, shell=True, cwd=demo, input="", capture_output=True, encoding="utf-8"
        )
        printed = done.stdout + done.stderr
        finds_something = re.search(r"aimem (verify|doctor)", line)
        assert done.returncode in ((0, 1) if finds_something else (0,)), f"{line}\n{printed}"


async def test_the_tutorial_can_be_followed_key_by_key():
    """In its numbered steps, "press" and "type" are obeyed, and what is bold must be on screen."""
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    steps = " ".join(" ".join(re.findall(r"(?m)^\d\. .*(?:\n   .*)*", page)).split())
    moves = re.findall(r"(?i)(?:press|then) `([^`]+)`|type `([^`]+)`|\*\*(.+?)\*\*", steps)
    with open_demo() as store:
        async with opened(store) as user:
            for key, typed, seen in moves:
                if seen:
                    assert seen in user.screen, f"{seen} is not on\n{user.screen}"
                elif len(key) > 1:
                    await user.press("escape" if key == "Esc" else key.lower())
                else:
                    await user.press(*(key or typed))
            assert user.app.return_code == 0
        notes = (store.root / "CLAUDE.md").read_text(encoding="utf-8")
        assert "- A failed delivery is tried eight times.\n" in notes and "Guests" not in notes
        assert "tabs" not in (store.root / ".cursor/rules/python.mdc").read_text(encoding="utf-8")
        assert store.search("is:stale") == []
        with Store.open(store.root, agent="codex", session="next") as codex:
            assert "Install argon2 first" in codex.briefs.compose().text


@pages_with("python")
def test_the_python_examples_run_in_the_demo(page, tmp_path):
    demo, code = build_demo(tmp_path), "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", code], cwd=demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, _, heading in (
        t.partition("#") for t in re.findall(r"\]\((?!https?:)([^)]+)\)", prose)
    ):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert heading in {re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles}


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name_of(page) for page in MANUAL if f"({name_of(page)})" not in readme] == []
