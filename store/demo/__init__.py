"""A throwaway repository, home and store, to try everything on."""

from aimem.store.demo.building import build_demo, open_demo

__all__ = ["build_demo", "open_demo"]
