"""What users stored with any release opens whole."""

import gzip
import json

import pytest

from aimem.store import Store
from tests.chaos.world import assert_sound
from tests.store.db.saving import FOLDER, SAVED_AT, the_repository
from tests.support import Clock

RELEASED = (1,)


@pytest.fixture(params=RELEASED)
def format(request):
    return request.param


@pytest.fixture
def saved(format, tmp_path, monkeypatch):
    repo = the_repository(tmp_path / "clone", monkeypatch.setenv)
    (tmp_path / "aimem").mkdir()
    content = gzip.decompress((FOLDER / f"{format}.db.gz").read_bytes())
    (tmp_path / "aimem" / "aimem.db").write_bytes(content)
    with Store.open(repo.root, clock=Clock(SAVED_AT)) as store:
        yield store


def schema(store):
    return set(store._core.scope.db.rows("SELECT type, name, sql FROM sqlite_master"))


def test_it_ends_with_the_schema_of_a_fresh_install(saved, tmp_path):
    with Store.open(saved.root, home=tmp_path / "fresh") as fresh:
        assert schema(saved) == schema(fresh), "A released format changed: add a migration."


def test_every_memory_is_as_it_was(saved, format):
    now = {memory["context_id"]: memory for memory in saved.exchange.export()}
    for then in json.loads((FOLDER / f"{format}.json").read_text()):
        then["check"] |= {"read_by": None}  # Keys that format 1 did not have.
        then["check"]["findings"] = [{"was": None} | f for f in then["check"]["findings"]]
        assert {key: now[then["context_id"]][key] for key in then} == then
    assert_sound(saved)


def test_search_pins_handoffs_purges_and_undo_carry_on(saved, tmp_path):
    assert saved.search("削除") and saved.search("tabs")[0].pinned
    assert saved.search("tabs")[0].context == ("Style",)
    assert "Finish the queue" in saved.briefs.compose(agent="codex").text
    (tmp_path / "again.md").write_text("zebraquartz")
    assert saved.exchange.import_files(tmp_path / "again.md").purged == 1
    assert saved.history.undo().changed[0].text == "Port is 80"
    assert_sound(saved)
