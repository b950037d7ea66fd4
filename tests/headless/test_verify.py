"""`aimem verify`, from an empty store as in CI."""

import pytest

NOTES = "# Guide\n\nHashing is in `src/auth.py`.\n"


@pytest.fixture(autouse=True)
def moved(repo):
    repo.commit({"src/auth.py": "hash()\n", "docs/a,b.md": NOTES})
    repo.commit({"src/auth.py": None, "lib/auth.py": "hash()\n"})


def test_any_markdown_file_is_checked_and_a_stale_line_exits_1(aimem):
    result = aimem("verify", "docs/a,b.md")
    assert result.code == 1
    assert result.out.startswith("docs/a,b.md:3: moved: `src/auth.py` is now `lib/auth.py`")
    assert aimem.json("verify") == []


def test_github_gets_an_annotation(aimem):
    result = aimem("verify", "docs/a,b.md", "--format", "github")
    assert result.out.startswith("::error file=docs/a%2Cb.md,line=3,title=aimem%3A path moved::")


@pytest.mark.parametrize("flags", [[], ["--dry-run", "--yes"]])
def test_a_fix_that_is_not_agreed_to_is_only_shown(repo, aimem, flags):
    result = aimem("verify", "docs/a,b.md", "--fix", *flags)
    assert result.code == 1 and "+Hashing is in `lib/auth.py`." in result.out
    assert repo.read("docs/a,b.md") == NOTES


def test_a_fix_reaches_the_file(repo, aimem):
    assert aimem.json("verify", "docs/a,b.md", "--fix", "--yes") == []
    assert repo.read("docs/a,b.md") == NOTES.replace("src/", "lib/")


def test_a_missing_file_is_an_error(aimem):
    result = aimem("verify", "nope.md")
    assert result.code == 2 and "nope.md" in result.err
