import json

import pytest


@pytest.fixture
def bring(store, tmp_path):
    """Imports text, bytes or JSON values as a file of the given name."""

    def bring(content, name="notes.json", **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / "incoming" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return store.exchange.import_files(path, **options)

    return bring


@pytest.fixture
def everything(store):
    return lambda: {memory.text: memory for memory in store.search(everything=True, limit=0)}
