from aimem.store.memories.curate import Draft, add_to
from tests.support import writer_of


def fill(store, count, label="Filler"):
    """Add facts in one transaction, and give their ids."""
    texts = [f"{label} statement number {n} about this shop" for n in range(count)]
    with writer_of(store).batch("add") as batch:
        return [add_to(batch, Draft(text, anchors=())) for text in texts]
