from contextlib import closing

import pytest

from tests.store.sync.fleet import Fleet


@pytest.fixture
def fleet(tmp_path, repo):
    with closing(Fleet(tmp_path / "fleet", repo)) as made:
        yield made
