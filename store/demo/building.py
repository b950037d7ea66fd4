"""Builds the demo with real git and the real store, so that every verdict in it is earned."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aimem.store.agents.events import SessionEvent
from aimem.store.base.git import git_bytes
from aimem.store.base.model import USER
from aimem.store.base.times import DAY, HOUR, MINUTE
from aimem.store.demo import shop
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
    for commit in shop.HISTORY:
        _commit(root, commit, present - commit.days_ago * DAY)
    _remember(root, present)
    _commit(root, shop.LATEST, present - HOUR)
    _work(root, present)
    return root


def _commit(root: Path, commit: shop.Commit, when: int) -> None:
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
