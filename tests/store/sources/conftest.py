import pytest

from tests.support import Repo


@pytest.fixture
def notes(store):
    """Gives the mirrored memories by their text, in the order of their files."""

    def read(opened=store):
        found = [m for m in opened.search(limit=0, everything=True) if m.source]
        return {memory.text: memory for memory in sorted(found, key=lambda m: m.source)}

    return read


@pytest.fixture
def user(home):
    """The home folder, to write files in."""
    return Repo(home)
