"""The demo's repository: a small shop, whose history leaves some of its notes behind."""

from typing import NamedTuple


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
