"""The manual tells the truth: its examples run, its links lead somewhere, nothing is left out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from aimem.headless.commands import NAMES
from aimem.store.demo import build_demo
from tests.docs import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def test_the_reference_is_current():
    assert reference.PATH.read_text(encoding="utf-8") == reference.render(), "Run `make reference`."


@pytest.mark.parametrize("name", NAMES)
def test_every_command_is_explained_outside_the_reference(name):
    guides = (page.read_text(encoding="utf-8") for page in PAGES if page != reference.PATH)
    assert any(re.search(rf"aimem {name}\b", text) for text in guides)


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for a POSIX shell")
@pages_with("console")
def test_the_shell_examples_run_in_the_demo(page, tmp_path):
    demo = build_demo(tmp_path)
    text = "".join(blocks(page, "console")).replace("\\\n", " ")
    lines = [line[2:] for line in text.splitlines() if line.startswith("$ ")]
    assert lines
    for line in lines:
        done = subprocess.run(line, shell=True, cwd=demo, input="", capture_output=True, text=True)
        finds_something = re.search(r"aimem (verify|doctor)", line)
        assert done.returncode in ((0, 1) if finds_something else (0,)), f"{line}\n{done.stderr}"


@pages_with("python")
def test_the_python_examples_run_in_the_demo(page, tmp_path):
    demo, code = build_demo(tmp_path), "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", code], cwd=demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
