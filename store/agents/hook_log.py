"""What went wrong in hooks. They may not fail aloud, so `aimem doctor` reads this."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import NamedTuple

from aimem.store.agents.payload import Payload
from aimem.store.base.errors import AimemError
from aimem.store.base.files import replace_file
from aimem.store.base.home import Home
from aimem.store.base.limits import KB
from aimem.store.base.redaction import redact
from aimem.store.base.text import one_line
from aimem.store.base.times import WEEK

_LARGEST = 64 * KB
_KEPT = 20


class HookError(NamedTuple):
    time: int
    agent: str
    event: str
    message: str


def log_error(home: Home, agent: str, event: str, error: BaseException) -> HookError:
    """Never fails: there is nowhere left to say so."""
    cause = str(error) if isinstance(error, AimemError) else f"{type(error).__name__}: {error}"
    entry = HookError(int(time.time()), _safe(agent, 40), _safe(event, 40), _safe(cause, 300))
    with suppress(OSError):
        home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(home.hook_log, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as f:
            f.write(_line(entry))
            size = f.tell()
        if size > _LARGEST:
            replace_file(home.hook_log, b"".join(map(_line, recent_errors(home, entry.time))))
    return entry


def recent_errors(home: Home, now: float) -> list[HookError]:
    """The last few of the past week, oldest first."""
    try:
        with open(home.hook_log, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LARGEST, 0))
            lines = [Payload.parse(line) for line in file]
    except OSError:
        return []
    errors = [
        HookError(line["time"].number or 0, *(line[name].text for name in HookError._fields[1:]))
        for line in lines
    ]
    return [error for error in errors if error.time > now - WEEK][-_KEPT:]


def clear_errors(home: Home) -> None:
    home.hook_log.unlink(missing_ok=True)


def _safe(text: str, width: int) -> str:
    return one_line(redact(text[: 8 * KB]), width)


def _line(error: HookError) -> bytes:
    return json.dumps(error._asdict()).encode() + b"\n"
