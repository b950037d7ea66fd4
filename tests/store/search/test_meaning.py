"""These use the real model, fetched once into `.cache/`."""

import os
import socket
import sys
import threading
import time
from pathlib import Path

import pytest

from aimem.store import Store
from aimem.store.memories.projection import rebuild
from tests.bench.frame import Place
from tests.bench.recall import serving
from tests.support import NETWORK_VARIABLES, SCRIPTS, Repo, run_script

MODELS = Path(__file__).parents[3] / ".cache" / "huggingface"
IN_CI = os.environ.get("CI")  # Read at import, before the environment is cleaned.
NOTES = ("Passwords are hashed with argon2id", "Invoices go out on the first of the month")


@pytest.fixture(autouse=True)
def _model_cache(home, monkeypatch):
    for name, value in (NETWORK_VARIABLES | {"HF_HOME": str(MODELS)}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def notes(store, fill):
    ids = fill(NOTES)
    if reason := store.meaning.prepare().reason:
        (pytest.fail if IN_CI else pytest.skip)(reason)
    return ids


def test_a_memory_is_found_by_its_meaning_alone(notes, store, found):
    assert found("billing schedule") == []
    assert found("billing schedule", semantic=True) == [NOTES[1]]
    [memory] = store.search("login credentials", semantic=True, explain=True)
    assert (memory.text, memory.match.reasons[0].split()[0]) == (NOTES[0], "meaning")
    assert store.browser.listing("billing schedule", semantic=True).ids() == [notes[1]]


def test_filters_exclusions_and_phrases_hold_for_meaning_too(notes, found):
    for narrower in ("tier:decision", "!invoices", '"no such phrase"'):
        assert found(f"billing schedule {narrower}", semantic=True) == []


def test_vectors_follow_additions_and_edits(notes, store, found):
    store.edit(notes[1], text="The logo is teal")
    store.add("Customers are charged monthly")
    assert found("billing schedule", semantic=True) == ["Customers are charged monthly"]
    rebuild(store._core.scope.db)
    assert found("brand colour", semantic=True) == ["The logo is teal"]


def test_a_long_memory_is_found_by_the_meaning_of_one_passage(notes, store, found):
    text = "The compiler warns about unused imports. " * 60 + "My puppy barks at the postman. " * 10
    store.add(text)
    assert found("noisy dog", semantic=True) == [text.strip()]


def test_another_workspaces_vectors_stay_out(notes, tmp_path):
    with Store.open(Repo.create(tmp_path / "other").root) as other:
        other.add("The logo is teal")
        assert other.search("billing schedule", semantic=True) == []


def test_embedding_reports_progress_can_be_stopped_and_is_kept(notes, store, repo, fill):
    fill([f"note {n}" for n in range(70)])
    assert not store.meaning.ready  # Or a search would wait for them all.
    stop, reports = threading.Event(), []

    def report(*progress):
        reports.append(progress)
        stop.set()

    assert store.meaning.prepare(report, stop)[3:] == (66, 72)
    with Store.open(repo.root) as again:
        assert not again.meaning.ready
        assert again.meaning.prepare(report)[1:] == (True, None, 72, 72)
    assert reports == [(64, 70), (6, 6)]


def test_what_another_process_has_embedded_is_not_embedded_again(
    notes, store, repo, fill, monkeypatch
):
    fill([f"note {n}" for n in range(20)])
    assert not store.meaning.ready
    with Store.open(repo.root) as other:
        other.meaning.prepare()
    monkeypatch.delattr("aimem.store.search.semantic.Model.embed")
    assert store.meaning.prepare().ready


def test_the_server_embeds_what_another_process_adds(notes, store, repo, fill):
    store.home.settings.write_text("semantic = true")
    with serving([SCRIPTS / "aimem", "mcp"], Place(repo, dict(os.environ))) as call:

        def comes_to_find(query, id):
            deadline = time.monotonic() + 120
            while id not in call("recall", query=query):
                assert time.monotonic() < deadline
                time.sleep(0.1)

        comes_to_find("billing schedule", notes[1])
        logo, *_ = fill(["The logo is teal", *(f"note {n}" for n in range(40))])
        comes_to_find("brand colour", logo)


def test_a_missing_extra_gives_one_line_and_lexical_results(aimem, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "aimem.store.search.semantic", raising=False)
    aimem("add", NOTES[0])
    result = aimem("query", "--semantic", "passwords")
    assert result.code == 0 and NOTES[0] in result.out
    assert result.err.count("\n") == 1 and 'install --force ".[semantic]"' in result.err


@pytest.mark.parametrize("offline", ["1", "0"], ids=["told to stay offline", "hub out of reach"])
def test_a_missing_model_gives_one_line_and_lexical_results(
    store, repo, tmp_path, monkeypatch, offline
):
    if not IN_CI:
        pytest.importorskip("onnxruntime")
    store.add(NOTES[0])
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", offline)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = run_script("aimem", "query", "--semantic", "passwords", cwd=repo.root)
    assert result.code == 0 and NOTES[0] in result.out
    assert result.err.count("\n") == 1 and "cannot load the model" in result.err
