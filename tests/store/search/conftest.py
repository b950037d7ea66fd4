import pytest

from aimem.store.memories.curate import Draft, add_to
from tests.support import writer_of


@pytest.fixture
def found(store):
    """The texts that a search gives, in order."""
    return lambda query, **options: [memory.text for memory in store.search(query, **options)]


@pytest.fixture
def fill(store):
    """Adds many notes at once."""

    def add_all(texts, **fields):
        with writer_of(store).batch("add", "import") as batch:
            return [add_to(batch, Draft(text, **fields)) for text in texts]

    return add_all
