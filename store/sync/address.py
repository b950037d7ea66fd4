"""Which remote a workspace syncs with."""

import os
import re
from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.git import ask_git
from aimem.store.context import Context
from aimem.store.db.tables.sync import Remote
from aimem.store.memories.permissions import require_user


class Address(NamedTuple):
    url: str
    with_global: bool


def remembered(ctx: Context) -> Address | None:
    query = Remote.select(Remote.url, Remote.with_global).where(Remote.workspace == ctx.workspace)
    return next((Address(url, bool(flag)) for url, flag in ctx.db.rows(query)), None)


def remember(ctx: Context, address: Address) -> None:
    ctx.db.run(Remote.replace(workspace=ctx.workspace, **address._asdict()))


def choose(ctx: Context, given: str | None, with_global: bool | None) -> Address:
    """What was asked for, and for the rest what was used last."""
    last = remembered(ctx)
    url = _resolve(ctx, given) if given is not None else last and last.url
    if not url:
        raise InvalidInput(
            "This workspace has no remote yet. Name one, as in `aimem sync ssh://host/~/memory.git`."
        )
    if with_global is None:  # Leave to send them to one remote is not leave for the next.
        with_global = last == (url, True)
    chosen = Address(url, with_global)
    if chosen != last:
        require_user(ctx, "choose where memories are sent")
    return chosen


def _resolve(ctx: Context, given: str) -> str:
    if not given.strip() or given.startswith("-") or not given.isprintable():
        raise InvalidInput(
            f"{given[:60]!r} is not a git remote. Give a URL, host:path or a folder."
        )
    url, base = given, ctx.directory
    if ctx.checkout.repository and (named := ask_git(ctx.root, "config", f"remote.{given}.url")):
        url, base = named, ctx.root
    if re.match(r"[^/\\]{2,}:|[^/\\]:(?![/\\])", url):  # Anything but a folder, C:\ included.
        return url
    return os.path.normpath(base / os.path.expanduser(url))
