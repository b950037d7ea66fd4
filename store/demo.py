"""A throwaway repository, home and store, to try everything on."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from aimem.store.agents.vendor import SessionEvent
from aimem.store.base.git import git_bytes
from aimem.store.base.model import USER
from aimem.store.base.text import DAY, HOUR, MINUTE
from aimem.store.store import Store

_TASK = "auth-migration"
_SESSION = (
    SessionEvent("prompt", text="Move password hashing from bcrypt to argon2id"),
    SessionEvent("edit", files=("src/auth/core.py",)),
    SessionEvent(
        "failure",
        command="make test",
        exit_code=2,
        text="ModuleNotFoundError: No module named 'argon2'\nmake: *** [Makefile:2: test] Error 2",
    ),
    SessionEvent("message", text="New passwords use argon2id. Next: rehash old ones at login."),
)
# These would lead out of the throwaway home, to the user's own agents and settings.
_ESCAPING_VARIABLES = ("AIMEM_", "CLAUDE", "CODEX_", "GEMINI_", "HERMES_", "OPENCODE", "XDG_")


class Commit(NamedTuple):
    days_ago: int
    message: str
    files: dict[str, str | None]  # None deletes the file.
    branch: str | None = None  # Start this branch first.


_CLAUDE_MD = """\
# Shop

A storefront and its checkout API, in Python 3.11.

## Commands

- Run `make test` before every commit.
- Run `make migrate` after pulling, to bring the database up to date.
- Lint with `make lint`; CI rejects warnings.

## Layout

| Path | What it holds |
|---|---|
| `src/auth.py` | Password hashing and sessions |
| `src/cart.py` | The basket and its totals |
| `src/config.py` | Settings, read from the environment |
| `src/invoices.py` | PDF invoices |

## Conventions

- Money is an integer number of cents, never a float.
- Prefer small pull requests, with one change in each.
- Basket totals come from `compute_total`, which also applies discounts.
- `TIMEOUT_SECONDS` is 30 for every call to the payment provider.
- Never log a card number or a session token.
- Indent Python with spaces.
"""

_AGENTS_MD = """\
# Working in shop

- Money is an integer number of cents and never a float.
- Background jobs run on `celery`.
- Tests live in `tests/`, one file for each module.
- Write commit subjects in the imperative.
"""

_CURSOR_RULE = """\
---
description: Python style
globs: *.py
alwaysApply: true
---

- Give every public function type annotations.
- Indent Python with tabs.
"""

_AUTH = '''\
"""Password hashing and sessions."""

import secrets

from argon2 import PasswordHasher

SESSION_DAYS = 30
_hasher = PasswordHasher()


def hash_password(secret: str) -> str:
    return _hasher.hash(secret)


def new_session(user_id: int) -> dict[str, object]:
    return {"user": user_id, "token": secrets.token_urlsafe(), "days": SESSION_DAYS}
'''

_CART = '''\
"""The basket."""


def compute_total(lines: list[tuple[int, int]], discount: int = 0) -> int:
    """The price in cents of (unit price, quantity) lines."""
    subtotal = sum(price * quantity for price, quantity in lines)
    return max(subtotal - discount, 0)
'''

_CONFIG = '''\
"""Settings."""

import os

DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite:///shop.db")
TIMEOUT_SECONDS = 30
'''

_INVOICES = '''\
"""PDF invoices."""


def render_invoice(order_id: int) -> bytes:
    return f"%PDF-1.7 invoice {order_id}".encode()
'''

_CART_TEST = """\
from src.cart import compute_total


def test_a_discount_never_makes_the_total_negative():
    assert compute_total([(500, 1)], discount=900) == 0
"""

_MAKEFILE = "test:\n\tpytest\n\nlint:\n\truff check .\n"
_MIGRATE = "\nmigrate:\n\talembic upgrade head\n"

_PYPROJECT = """\
[project]
name = "shop"
version = "1.4.0"
requires-python = ">=3.11"
dependencies = ["argon2-cffi", "celery", "flask"]
"""


def _renamed(code: str) -> str:
    return code.replace("compute_total", "basket_total")


HISTORY = (
    Commit(
        150,
        "Open the shop",
        {
            "Makefile": _MAKEFILE + _MIGRATE,
            "pyproject.toml": _PYPROJECT,
            "src/auth.py": _AUTH,
            "src/cart.py": _CART,
            "src/config.py": _CONFIG,
            "src/invoices.py": _INVOICES,
            "tests/test_cart.py": _CART_TEST,
        },
    ),
    Commit(140, "Write notes for Claude Code", {"CLAUDE.md": _CLAUDE_MD}),
    Commit(
        100,
        "Add notes for Codex and Cursor",
        {"AGENTS.md": _AGENTS_MD, ".cursor/rules/python.mdc": _CURSOR_RULE},
    ),
    Commit(45, "Migrate the database at start-up", {"Makefile": _MAKEFILE}),
    Commit(30, "Leave invoices to the payment provider", {"src/invoices.py": None}),
    Commit(
        21,
        "Name the basket's total for what it is",
        {"src/cart.py": _renamed(_CART), "tests/test_cart.py": _renamed(_CART_TEST)},
    ),
    Commit(
        9, "Wait longer for the payment provider", {"src/config.py": _CONFIG.replace("30", "60")}
    ),
)
# The agents' own memories are written between the two.
LATEST = Commit(
    0,
    "Make auth a package",
    {"src/auth.py": None, "src/auth/core.py": _AUTH},
    branch="auth-migration",
)


@contextmanager
def open_demo(agent: str | None = None) -> Iterator[Store]:
    """A store on a new demo. While it is open, this process's home is the demo's."""
    with tempfile.TemporaryDirectory(prefix="aimem-demo-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve()
        with _home_in(folder), Store.open(build_demo(folder), agent=agent or USER) as store:
            yield store


@contextmanager
def _home_in(folder: Path) -> Iterator[None]:
    before, home = dict(os.environ), folder / "home"
    home.mkdir()
    for name in before:
        if name.startswith(_ESCAPING_VARIABLES) and name != "AIMEM_DEBUG":
            del os.environ[name]
    os.environ.update(HOME=str(home), USERPROFILE=str(home), AIMEM_HOME=str(folder / "aimem"))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def build_demo(folder: Path, now: float | None = None) -> Path:
    """Make the repository in `folder`, fill the store in `AIMEM_HOME`, and give its root."""
    present = int(time.time() if now is None else now)
    root = folder / "shop"
    root.mkdir()
    git_bytes(root, "init", "--quiet", "--template=")
    git_bytes(root, "symbolic-ref", "HEAD", "refs/heads/main")
    for commit in HISTORY:
        _commit(root, commit, present - commit.days_ago * DAY)
    _remember(root, present)
    _commit(root, LATEST, present - HOUR)
    _work(root, present)
    return root


def _commit(root: Path, commit: Commit, when: int) -> None:
    if commit.branch:
        git_bytes(root, "checkout", "--quiet", "-b", commit.branch)
    for name, content in commit.files.items():
        if content is None:
            (root / name).unlink()
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode())
    signature = {"NAME": "dev", "EMAIL": "dev@example.com", "DATE": f"{when} +0000"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in signature.items()}
    git_bytes(root, "add", "--all")
    git_bytes(root, "commit", "--quiet", "--no-gpg-sign", "--message", commit.message, env=env)


def _session(root: Path, agent: str, when: int) -> Store:
    session = None if agent == USER else f"{agent}-{when:x}"
    return Store.open(root, agent=agent, session=session, clock=lambda: when)


def _remember(root: Path, now: int) -> None:
    """What was learnt in the days before the latest commit."""
    with _session(root, USER, now - 8 * DAY) as store:
        store.add("Deploy only from main, and never on a Friday", topics=["deploy"], pinned=True)
        store.add("Staging runs on port 8443", topics=["deploy"])
    with _session(root, "codex", now - 6 * DAY) as store:
        queue = store.add("Queue orders in Redis", tier="decision", topics=["orders"])
    with _session(root, "claude", now - 4 * DAY) as store:
        store.add(
            "Queue orders in PostgreSQL",
            tier="decision",
            rationale="One service fewer to run, and an order commits together with its job",
            topics=["orders"],
            supersedes=queue.id,
        )
        retries = store.add(
            "The payment provider retries a webhook for one day", topics=["payments"]
        )
    with _session(root, "codex", now - 2 * DAY) as store:
        store.edit(retries.id, text="The payment provider retries a webhook for three days")
    with _session(root, "hermes", now - 2 * HOUR) as store:
        store.add(
            "Hash passwords with argon2id in src/auth.py",
            tier="decision",
            rationale="Memory-hard, and bcrypt cuts its input at 72 bytes",
            topics=["auth"],
            task=_TASK,
            anchors=["src/auth.py:hash_password"],
        )


def _work(root: Path, now: int) -> None:
    """The session that is about to be handed over."""
    with _session(root, "claude", now - 25 * MINUTE) as store:
        store.add(
            "Rehash each old bcrypt password at its owner's next login",
            tier="decision",
            rationale="Nobody has to reset a password",
            topics=["auth"],
        )
        store.add("Sessions last `SESSION_DAYS`, which is 30", topics=["auth"])
        store.add("The staging database is being restored until this evening", tier="ephemera")
        for event in _SESSION:
            store.sessions.capture(event._replace(session=store.actor.session or ""))
        store.sessions.flush()
