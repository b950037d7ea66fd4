"""Examines and repairs a store. Unlike `Store`, it needs none that can be opened."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from aimem.store.agents.hook_log import clear_errors
from aimem.store.base.home import Home
from aimem.store.recovery.checks import Diagnosis, check_sources, check_store, check_surroundings
from aimem.store.recovery.patient import Patient
from aimem.store.workspaces.identity import resolve_directory

__all__ = ["Diagnosis", "Doctor"]


class Doctor:
    def __init__(
        self,
        directory: str | os.PathLike[str] = ".",
        *,
        home: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._patient = Patient(Home.find(home), resolve_directory(directory), clock)

    def examine(self) -> list[Diagnosis]:
        """Check the database, chains, projections, index, sources, backups and agents' wiring."""
        found = check_store(self._patient)
        if self._patient.home.store.exists() and all(d.status == "ok" for d in found):
            found += check_sources(self._patient)
        return [*found, *check_surroundings(self._patient)]

    def repair(self) -> list[str]:
        """Rebuild the projections, or salvage a damaged store. Says what was done and lost."""
        from aimem.store.recovery.repair import repair

        home = self._patient.home
        if not home.data.exists():
            return []
        done = repair(self._patient)
        clear_errors(home)
        return done
