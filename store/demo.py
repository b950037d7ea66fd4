"""A throwaway repository, home and store, to try everything on."""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from aimem.store.agents.vendor import SessionEvent
from aimem.store.base.git import git_bytes
from aimem.store.base.model import USER
from aimem.store.base.text import DAY, HOUR, MINUTE, iso
from aimem.store.store import Store

_TASK = "auth-migration"
_SESSION_ID = "5d1c7e42-9b3a-4f60-8a17-c2e94b7d0f35"
_SESSION = (
    SessionEvent("prompt", text="Move password hashing from bcrypt to argon2id"),
    SessionEvent("edit", files=("src/auth/core.py",)),
    SessionEvent("message", text="New passwords use argon2id. Old ones could be reset by email."),
    SessionEvent("prompt", text="No, never force a reset. Rehash each one at its next login."),
    SessionEvent(
        "failure",
        command="make test",
        exit_code=2,
        text="ModuleNotFoundError: No module named 'argon2'\nmake: *** [Makefile:2: test] Error 2",
    ),
    SessionEvent("message", text="New passwords use argon2id. Next: rehash old ones at login."),
)
_EARLIER_SESSION_ID = "b83f02a6-41de-4c95-b7e0-6a5d19c3e8f4"
_EARLIER_SESSION = (
    SessionEvent("prompt", text="Why do some paid orders never reach the warehouse?"),
    SessionEvent(
        "message",
        text="The order commits first and is queued in Redis afterwards, so a crash between the "
        "two loses the job. With the queue in PostgreSQL, both commit together.",
    ),
    SessionEvent("prompt", text="Agreed. Write that down as a decision, and leave the code be."),
    SessionEvent("message", text="Recorded: orders are to be queued in PostgreSQL."),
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
- Indent Python with spaces.

## Checkout

- Guests can check out without an account.
- A failed delivery to the warehouse is retried three times, a minute apart.
- Check a password only through `src/auth.py`, as a test does:

  ```python
  assert verify_password(hash_password("hunter"), "hunter")
  ```

## Never

- log a card number or a session token
- edit a migration that has been released
"""

_AGENTS_MD = """\
# Working in shop

- Money is an integer number of cents and never a float.
- Background jobs run on `celery`.
- Tests live in `tests/`, one file for each module.
- Write commit subjects in the imperative.

## Security

- A change to `src/auth.py` needs a second reviewer.
- Discounts never take an order below zero.
"""

_PAYMENTS_RULE = """\
---
paths:
  - "src/checkout.py"
---

# Payments

- Send an idempotency key with every charge.
- Charge what `compute_total` gives, and never a price from the browser.
"""

_CLAUDE_MEMORY = """\
- The session's user id is set in `src/auth.py`, not by the web framework.
- The user prefers a failing test first, and then the fix.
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


def verify_password(hashed: str, secret: str) -> bool:
    return _hasher.verify(hashed, secret)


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

_CHECKOUT = '''\
"""From a basket to the warehouse."""

import time


def check_out(user, basket):
    customer = user or guest_account(basket.email)
    return charge(customer, basket)


def deliver_to_warehouse(order):
    for _ in range(3):
        if warehouse.accepts(order):
            return
        time.sleep(60)  # Retry the failed delivery.
    raise DeliveryFailed(order)
'''
_WITH_BACKOFF = _CHECKOUT.replace("_ in range(3)", "attempt in range(8)").replace(
    "sleep(60)", "sleep(2**attempt)"
)
_WITHOUT_GUESTS = _WITH_BACKOFF.replace(
    "    customer = user or guest_account(basket.email)\n    return charge(customer,",
    '    if user is None:\n        raise SignInRequired("Create an account to check out")\n'
    "    return charge(user,",
)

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
            "src/checkout.py": _CHECKOUT,
            "src/config.py": _CONFIG,
            "src/invoices.py": _INVOICES,
            "tests/test_cart.py": _CART_TEST,
        },
    ),
    Commit(140, "Write notes for Claude Code", {"CLAUDE.md": _CLAUDE_MD}),
    Commit(120, "Keep the payment rules apart", {".claude/rules/payments.md": _PAYMENTS_RULE}),
    Commit(
        100,
        "Add notes for Codex and Cursor",
        {"AGENTS.md": _AGENTS_MD, ".cursor/rules/python.mdc": _CURSOR_RULE},
    ),
    Commit(60, "Back off when the warehouse is down", {"src/checkout.py": _WITH_BACKOFF}),
    Commit(45, "Migrate the database at start-up", {"Makefile": _MAKEFILE}),
    Commit(30, "Leave invoices to the payment provider", {"src/invoices.py": None}),
    Commit(
        21,
        "Name the basket's total for what it is",
        {"src/cart.py": _renamed(_CART), "tests/test_cart.py": _renamed(_CART_TEST)},
    ),
    Commit(14, "Require an account at checkout", {"src/checkout.py": _WITHOUT_GUESTS}),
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
    """Make the repository in `folder`, fill the store in `AIMEM_HOME`, and give its root.

    Claude Code's notes and transcripts go under `folder/home`, and count if that is `HOME`.
    """
    present = int(time.time() if now is None else now)
    root = folder / "shop"
    root.mkdir()
    git_bytes(root, "init", "--quiet", "--template=")
    git_bytes(root, "symbolic-ref", "HEAD", "refs/heads/main")
    for commit in HISTORY:
        _commit(root, commit, present - commit.days_ago * DAY)
    claude = folder / "home/.claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(root))
    _save(claude / "memory/MEMORY.md", _CLAUDE_MEMORY, present - 20 * DAY)
    _transcribe(claude, root, _EARLIER_SESSION_ID, _EARLIER_SESSION, "main", present - 4 * DAY)
    _remember(root, present)
    _commit(root, LATEST, present - HOUR)
    _transcribe(claude, root, _SESSION_ID, _SESSION, _TASK, present - 25 * MINUTE)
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


def _save(path: Path, text: str, when: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    os.utime(path, (when, when))


def _transcribe(
    folder: Path, root: Path, id: str, events: Sequence[SessionEvent], branch: str, end: int
) -> None:
    """Write a session as Claude Code does."""
    about = {"sessionId": id, "cwd": str(root), "gitBranch": branch}
    said = [message for event in events for message in _messages(event, root)]
    lines = (
        {"type": role, "message": {"role": role, "content": [content]}, **about}
        | {"timestamp": iso(end - (len(said) - n) * 2 * MINUTE)}
        for n, (role, content) in enumerate(said, 1)
    )
    _save(folder / f"{id}.jsonl", "".join(json.dumps(line) + "\n" for line in lines), end)


def _messages(event: SessionEvent, root: Path) -> list[tuple[str, Mapping[str, object]]]:
    if not (event.command or event.files):
        role = "user" if event.kind == "prompt" else "assistant"
        return [(role, {"type": "text", "text": event.text})]
    call: dict[str, object] = {"type": "tool_use", "id": event.kind}
    result: dict[str, object] = {"type": "tool_result", "tool_use_id": event.kind}
    if event.command:
        call |= {"name": "Bash", "input": {"command": event.command}}
        result |= {"is_error": True, "content": f"Exit code {event.exit_code}\n{event.text}"}
    else:
        call |= {"name": "Edit", "input": {"file_path": str(root / event.files[0])}}
    return [("assistant", call), ("user", result)]


def _session(root: Path, agent: str, when: int, id: str | None = None) -> Store:
    session = None if agent == USER else id or f"{agent}-{when:x}"
    return Store.open(root, agent=agent, session=session, clock=lambda: when)


def _remember(root: Path, now: int) -> None:
    """What was learnt in the days before the latest commit."""
    with _session(root, USER, now - 8 * DAY) as store:
        store.add("Deploy only from main, and never on a Friday", topics=["deploy"], pinned=True)
        store.add("Staging runs on port 8443", topics=["deploy"])
        store.add("The cart tests need `TZ=UTC`, or they fail after midnight", topics=["testing"])
    with _session(root, "codex", now - 6 * DAY) as store:
        queue = store.add("Queue orders in Redis", tier="decision", topics=["orders"])
    with _session(root, "claude", now - 4 * DAY, _EARLIER_SESSION_ID) as store:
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
    with _session(root, USER, now - DAY) as store:
        store.confirm(store.search("CI rejects warnings")[0].id)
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
    with _session(root, "claude", now - 25 * MINUTE, _SESSION_ID) as store:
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
