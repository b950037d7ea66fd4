from aimem.store.memories.curate import Draft, add_to
from aimem.store.memories.writer import open_batch


def fill(store, count, label="Filler"):
    """Add facts in one transaction, and give their ids."""
    texts = [f"{label} statement number {n} about this shop" for n in range(count)]
    with open_batch(store._ctx, "add") as batch:
        return [add_to(batch, Draft(text, anchors=())) for text in texts]
