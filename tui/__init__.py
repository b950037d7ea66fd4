"""The Textual app. Textual is imported only once the store has begun on the first list."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

from aimem.store import Store

_YOUNG_OBJECTS = 3_000  # More than one paint makes, yet few enough to collect unnoticed.


def launch(store: Store, query: str = "") -> None:
    """Open the app on a store that acts as the user, and return when it is closed."""
    sys.setswitchinterval(0.001)  # Work in a thread must not keep a key waiting.
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.disable()  # Importing makes many objects and no garbage.
    with ThreadPoolExecutor(1) as ahead:
        # The store keeps the order that it finds. A failure is reported when the app asks again.
        ahead.submit(store.browser.listing)
        from aimem.tui.app import run

        gc.freeze()  # Or each full collection walks all of Textual, between a key and its answer.
        gc.enable()
        run(store, query)
