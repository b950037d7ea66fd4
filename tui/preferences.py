"""The view, sort and theme, remembered from one run to the next."""

import json
from contextlib import suppress
from pathlib import Path

from aimem.store.base.files import replace_file


class Preferences:
    """Nothing here is worth an error: a file that cannot be read or written is done without."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values: dict[str, str] = {}
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            saved = json.loads(path.read_bytes())
            self._values = {name: value for name, value in saved.items() if type(value) is str}
        self._saved = dict(self._values)

    def get(self, name: str) -> str:
        return self._values.get(name, "")

    def set(self, **values: str) -> None:
        self._values |= values

    def save(self) -> None:
        if self._values != self._saved:
            with suppress(OSError):
                replace_file(self._path, json.dumps(self._values).encode())
