"""Durations and instants, as people type and read them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from aimem.store.base.errors import InvalidInput

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY

_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_PART = r"(\d{1,12}(?:\.\d{1,6})?)\s*([smhdw])\s*"
_NUMBER = r"\s*+(?!20\d{6}\s*$)\d+(\.\d+)?\s*"  # 20310309 is a date.
_LONGEST = 1000 * YEAR
_LAST_INSTANT = 100_000_000_000  # The year 5138: a larger number is in milliseconds.


def _seconds(text: str) -> int | None:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        return None
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text)))


def parse_duration(value: str | float) -> int:
    """Seconds, from a number of them or from text such as `2h` or `1d12h`."""
    seconds = _seconds(value) if isinstance(value, str) else value
    if seconds is None or not 1 <= seconds <= _LONGEST:
        raise InvalidInput(
            f"{value!r} is not a duration. Give a number above 0 with s, m, h, d or w, such as 2h."
        )
    return round(seconds)


def parse_instant(value: str | float) -> int:
    """Unix seconds, from seconds, milliseconds or ISO 8601. A time with no zone is in UTC."""
    try:
        if isinstance(value, str) and not re.fullmatch(_NUMBER, value):
            moment = datetime.fromisoformat(value.strip().upper())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        else:
            seconds = float(value)
            seconds /= 1000 if seconds >= _LAST_INSTANT else 1
        if 0 <= seconds < _LAST_INSTANT:
            return int(seconds)
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"{value!r} is not a time. Write it as 2031-03-09 or 2031-03-09T14:00Z.")


def parse_since(value: str | float, now: float) -> int:
    """An instant, given as itself or as how long ago it was."""
    if isinstance(value, str) and (ago := _seconds(value)) is not None:
        return int(now) - ago
    # `2` lacks its unit. Read as a time in 1970, it would have a rollback take everything back.
    if not (isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,6}(\.\d+)?\s*", value)):
        with suppress(InvalidInput):
            return parse_instant(value)
    raise InvalidInput(
        f"{value!r} is not a time. Give how long ago, such as 2h, or a date such as 2031-03-09."
    )


def parse_deadline(value: str | float, now: float) -> int:
    """An instant, given as a date or as how long from now it is."""
    if isinstance(value, str) and re.match(r"\s*\d{4}-\d\d-", value):
        return parse_instant(value)
    return int(now) + parse_duration(value)


def short_span(seconds: float) -> str:
    """A length of time in one unit: `5m`, `3d`, `2y`."""
    for unit, size in (("y", YEAR), ("w", WEEK), ("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def iso(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
