"""Where data, settings and themes live."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

_APPLICATION = "aimem"
# What platformdirs answers unless a variable says otherwise. Importing it would slow every read.
_USUAL = {"linux": (".local/share", ".config"), "darwin": ("Library/Application Support",) * 2}
_MOVED_BY = ("XDG_DATA_HOME", "XDG_CONFIG_HOME")


class Home(NamedTuple):
    data: Path
    config: Path

    @classmethod
    def find(cls, chosen: str | os.PathLike[str] | None = None) -> Home:
        """The chosen folder, else `AIMEM_HOME`, else the platform's usual folders."""
        if chosen := chosen or os.environ.get("AIMEM_HOME"):
            folder = Path(os.path.abspath(os.path.expanduser(chosen)))
            return cls(folder, folder)
        if usual := _USUAL.get(sys.platform):
            user = os.path.expanduser("~")
            if os.path.isabs(user) and not any(map(os.environ.get, _MOVED_BY)):
                return cls(Path(user, usual[0], _APPLICATION), Path(user, usual[1], _APPLICATION))
        import platformdirs

        folders = platformdirs.PlatformDirs(_APPLICATION, appauthor=False)
        return cls(folders.user_data_path, folders.user_config_path)

    @property
    def store(self) -> Path:
        return self.data / "aimem.db"

    @property
    def cache(self) -> Path:
        return self.data / "cache.db"

    @property
    def backups(self) -> Path:
        return self.data / "backups"

    @property
    def sync(self) -> Path:
        return self.data / "sync"

    @property
    def captures(self) -> Path:
        return self.data / "captures"

    @property
    def wiring(self) -> Path:
        return self.data / "wiring.json"

    @property
    def hook_log(self) -> Path:
        return self.data / "hook-errors.log"

    @property
    def app_state(self) -> Path:
        return self.data / "app-state.json"

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def themes(self) -> Path:
        return self.config / "themes"
