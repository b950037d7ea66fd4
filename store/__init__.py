"""The library. What `__all__` lists, and what `Store` leads to, is public; the rest is private."""

from aimem.store.base.errors import (
    AimemError,
    ChangedMeanwhile,
    InvalidInput,
    Refused,
    StoreBusy,
    StoreDamaged,
    StoreError,
    StoreReadOnly,
    UnknownMemory,
)
from aimem.store.base.model import Check, Finding, Link, Match, Memory, Source
from aimem.store.store import Store

__all__ = [
    "AimemError",
    "ChangedMeanwhile",
    "Check",
    "Finding",
    "InvalidInput",
    "Link",
    "Match",
    "Memory",
    "Refused",
    "Source",
    "Store",
    "StoreBusy",
    "StoreDamaged",
    "StoreError",
    "StoreReadOnly",
    "UnknownMemory",
]
