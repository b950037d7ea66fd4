import pytest

from aimem.store import Store
from tests.support import Repo

NOTES = """\
# Shop

- Passwords are hashed in `src/auth.py`.
- Invoices are drawn by `src/invoices.py`.
- Prefer small pull requests.
"""


@pytest.fixture
def stale_repo(repo: Repo):
    """Of its CLAUDE.md's three statements, the first has moved and the second is gone."""
    code = "import hashlib\n\n\ndef hash_password(secret):\n    return hashlib.scrypt(secret)\n"
    repo.commit({"src/auth.py": code, "src/invoices.py": "PAGE = 'A4'\n", "CLAUDE.md": NOTES})
    repo.commit({"src/auth.py": None, "src/login.py": code}, "Rename auth")
    repo.commit({"src/invoices.py": None}, "Drop invoices")
    return repo


@pytest.fixture
def notes(store, clock):
    """Three memories, listed in this order."""
    texts = ["Staging runs on port 8443", "Hash sessions with argon2id", "Deploy from main"]
    added = []
    for text in reversed(texts):
        clock.advance("1m")
        added.insert(0, store.add(text))
    return added


@pytest.fixture
def outside(repo, clock):
    """The same workspace, opened separately, as another process would."""
    with Store.open(repo.root, clock=clock, agent="codex", session="s1") as opened:
        yield opened
