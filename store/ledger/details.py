"""The types of the details that our code reads. An import or another device may say anything."""

from collections.abc import Callable, Mapping
from typing import Any

from aimem.store.base.errors import InvalidInput

_Type = tuple[str, Callable[[Any], bool]]
_TEXT: _Type = "text", lambda value: value is None or type(value) is str
_FLAG: _Type = "true or false", lambda value: value is None or type(value) is bool
_NUMBER: _Type = "a whole number", lambda value: value is None or type(value) is int
_COUNT: _Type = "a count", lambda value: type(value) is int and 0 <= value < 2**31
_TEXTS: _Type = "a list of texts", lambda v: type(v) is list and all(type(i) is str for i in v)

_TYPES: dict[str, _Type] = {
    **dict.fromkeys(("command", "cause", "signature", "fix"), _TEXT),  # Failures and lessons.
    **dict.fromkeys(("goal", "latest", "last", "wording"), _TEXT),  # Goals and summaries.
    **dict.fromkeys(("to", "task", "taken_by"), _TEXT),  # Handoffs.
    **dict.fromkeys(("expired_because", "superseded"), _TEXT),
    **dict.fromkeys(("open", "learned", "reported"), _FLAG),
    **dict.fromkeys(("exit_code", "asleep_from", "faded"), _NUMBER),
    **dict.fromkeys(("count", "sessions"), _COUNT),
    **dict.fromkeys(("files", "notes", "dropped"), _TEXTS),
}


def check_details(details: Mapping[str, Any]) -> None:
    """Any of them may be absent, whatever the memory's kind."""
    for name in details:
        if name in _TYPES and not _TYPES[name][1](details[name]):
            raise InvalidInput(f'The detail "{name}" must be {_TYPES[name][0]}.')
