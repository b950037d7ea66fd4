from aimem.store.ledger.batch import open_batch
from aimem.store.memories.adding import Draft, add_to


def fill(store, count, label="Filler"):
    """Add facts in one transaction, and give their ids."""
    texts = [f"{label} statement number {n} about this shop" for n in range(count)]
    with open_batch(store._ctx, "add") as batch:
        return [add_to(batch, Draft(text, anchors=())) for text in texts]
