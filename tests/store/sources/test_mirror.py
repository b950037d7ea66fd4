import os
import subprocess
import sys
import time

import pytest

from aimem.store import Store
from aimem.store.base.errors import SOURCE_LIMIT
from aimem.store.sources.update import read_file
from tests.support import Repo, write_lock

TWO = "- Deploy from the release branch\n- Prices are stored in cents\n"
DEPLOY, PRICES = "Deploy from the release branch", "Prices are stored in cents"


def test_statements_follow_their_file(repo, notes):
    assert notes() == {}
    repo.write({"CLAUDE.md": TWO})
    assert [tuple(m.source) for m in notes().values()] == [("CLAUDE.md", 1, 1), ("CLAUDE.md", 2, 2)]
    repo.write({"CLAUDE.md": TWO.replace("cents", "euros")})
    assert list(notes()) == [DEPLOY, "Prices are stored in euros"]
    repo.write({"CLAUDE.md": None})
    assert notes() == {}


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"CLAUDE.md": f"Intro\n\n- {PRICES}\n- {DEPLOY}\n"}, DEPLOY),
        (
            {"CLAUDE.md": f"- {PRICES}\n- Deploy from a release branch"},
            "Deploy from a release branch",
        ),
        ({"CLAUDE.md": f"Rules:\n{TWO}"}, f"Rules: {DEPLOY}"),
        ({"CLAUDE.md": None, "AGENTS.md": TWO}, DEPLOY),
    ],
    ids=["reordered", "reworded", "introduced", "renamed"],
)
def test_a_statement_keeps_its_id_and_pin(repo, store, notes, files, text):
    repo.write({"CLAUDE.md": TWO})
    (pinned,) = store.pin(notes()[DEPLOY].id)
    repo.write(files)
    assert [(m.id, m.text) for m in notes().values() if m.pinned] == [(pinned.id, text)]


def test_ids_survive_a_rewording_of_every_line_of_a_long_file(repo, notes):
    text = "".join(f"- Service {n} belongs to team {n % 7}\n" for n in range(400))
    repo.write({"CLAUDE.md": text})
    before = [memory.id for memory in notes().values()]
    repo.write({"CLAUDE.md": text.replace("team", "group")})
    assert [memory.id for memory in notes().values()] == before


def test_a_different_statement_in_the_same_place_inherits_nothing(repo, store, notes):
    lead = "Follow these rules whenever you change the code:\n"
    repo.write({"CLAUDE.md": f"{lead}- Use tabs\n"})
    store.expire(*(memory.id for memory in notes().values()))
    repo.write({"CLAUDE.md": f"{lead}- Log in JSON\n"})
    assert [memory.state for memory in notes().values()] == ["active"]


def test_switching_branches_hides_and_returns_a_statement_without_an_event(repo, store, notes):
    repo.git("branch", "bare")
    repo.commit({"CLAUDE.md": TWO})
    (pinned,) = store.pin(notes()[DEPLOY].id)
    events = store.history.log()
    repo.git("switch", "-q", "bare")
    assert notes() == {}
    repo.git("switch", "-q", "main")
    assert (notes()[DEPLOY].id, notes()[DEPLOY].pinned) == (pinned.id, True)
    assert len(store.history.log()) == len(events) == 1


def test_each_worktree_sees_its_own_wording(repo, notes, tmp_path):
    repo.commit({"CLAUDE.md": TWO})
    here = notes()
    other = repo.worktree(tmp_path / "other", "euros")
    other.write({"CLAUDE.md": TWO.replace("cents", "euros")})
    with Store.open(other.root) as there:
        assert notes(there)["Prices are stored in euros"].id == here[PRICES].id
    assert list(notes()) == [DEPLOY, PRICES]


def test_two_devices_agree_on_ids(repo, notes, tmp_path):
    repo.commit({"CLAUDE.md": TWO})
    with Store.open(repo.clone(tmp_path / "clone").root, home=tmp_path / "laptop") as there:
        assert notes(there)[DEPLOY].id == notes()[DEPLOY].id


def test_repeated_text_gets_an_id_for_each_place(repo, store):
    repo.write({"CLAUDE.md": f"- {DEPLOY}\n" * 2, "GEMINI.md": DEPLOY})
    assert len({memory.id for memory in store.search(limit=0, everything=True)}) == 3


def test_a_secret_never_reaches_the_data_folder(repo, store, notes):
    repo.write({"CLAUDE.md": "- Connect to postgres://app:hunter2zz@db/shop\n"})
    assert list(notes()) == ["Connect to postgres://app:[redacted]@db/shop"]
    assert not any(b"hunter2zz" in path.read_bytes() for path in store.home.data.glob("*.db"))


def test_a_private_key_is_redacted_however_it_is_laid_out(repo, notes):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    begin, end = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
    key = f"{begin}\nProc-Type: 4,ENCRYPTED\n\n{body}\n{body}\n{end}"
    repo.write({"CLAUDE.md": f"The key:\n\n{key}\n\n{TWO}"})
    assert body not in "".join(notes())
    assert notes()[PRICES].source.line == 11


def test_purged_text_is_not_mirrored_again(repo, store, notes):
    repo.write({"CLAUDE.md": TWO + "- The zebraquartz plan\n"})
    store.purge(notes()["The zebraquartz plan"].id)
    repo.write({"CLAUDE.md": "- The zebraquartz plan\n" + TWO})
    assert list(notes()) == [DEPLOY, PRICES]
    assert not any(b"zebraquartz" in path.read_bytes() for path in store.home.data.glob("*.db"))


def test_reading_writes_nothing(repo, store, aimem):
    repo.commit({"CLAUDE.md": TWO})
    assert DEPLOY in aimem.print()
    before = store.home.store.read_bytes()
    os.utime(repo.root / "CLAUDE.md")
    assert DEPLOY in aimem.print()
    assert store.home.store.read_bytes() == before
    assert store.history.log() == []
    assert repo.git("status", "--porcelain", "--ignored") == ""


def test_an_unchanged_checkout_is_neither_searched_nor_parsed(repo, store):
    repo.commit({"CLAUDE.md": TWO, "api/AGENTS.md": TWO})
    time.sleep(0.05)  # Past the tick in which a stamp is not trusted.
    store.revision()
    script = "import sys, aimem.store as s; s.Store.open().revision(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=repo.root, capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "aimem.store.sources.mirror" in loaded
    assert not loaded & {"markdown_it", "aimem.store.sources.scan", "aimem.store.sources.nested"}


def test_a_locked_store_answers_without_deleted_text_and_catches_up(repo, store, notes):
    repo.write({"CLAUDE.md": TWO})
    notes()
    with write_lock(store.home.store):
        repo.write({"CLAUDE.md": f"- {PRICES}\n- Ship on Mondays\n"})
        assert list(notes()) == [PRICES]
    assert list(notes()) == [PRICES, "Ship on Mondays"]


def test_a_lost_cache_or_store_is_made_good(repo, store, notes):
    repo.write({"CLAUDE.md": TWO})
    time.sleep(0.05)
    notes()
    store.close()
    for path in (store.home.store, store.home.cache):
        path.unlink()
        with Store.open(repo.root) as again:
            assert list(notes(again)) == [DEPLOY, PRICES]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\0\0\0\0binary", "not a text file"), (b"a" * (SOURCE_LIMIT.size + 1), "at most 4 MB")],
    ids=["binary", "huge"],
)
def test_one_bad_source_hides_no_other(repo, store, notes, content, cause):
    repo.write({"CLAUDE.md": content, "AGENTS.md": TWO})
    assert list(notes()) == [DEPLOY, PRICES]
    (problem,) = store.sources.problems()
    assert problem.path == "CLAUDE.md" and cause in problem.cause


def test_an_oversized_statement_is_named_and_the_rest_are_read(repo, store, notes):
    repo.write({"CLAUDE.md": f"{TWO}- {'word ' * 14_000}\n"})
    assert list(notes()) == [DEPLOY, PRICES]
    assert "CLAUDE.md:3: This statement was left out" in str(store.sources.problems()[0])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_never_opened(repo, store):
    os.mkfifo(repo.root / "CLAUDE.md")
    assert [str(p) for p in store.sources.problems()] == ["CLAUDE.md: It is not a regular file."]


def test_a_folder_outside_git_is_searched_too(tmp_path, notes):
    Repo(tmp_path / "plain").write({"a/b/AGENTS.md": TWO})
    with Store.open(tmp_path / "plain") as plain:
        assert notes(plain)[DEPLOY].source.path == "a/b/AGENTS.md"


def test_any_markdown_file_can_be_read_without_being_stored(repo, store, notes):
    repo.write({"docs/guide.md": TWO.encode("utf-16")})
    read = read_file(store._core.scope, store._core.mirror.directory, "docs/guide.md")
    assert [(m.text, str(m.source)) for m in read] == [
        (DEPLOY, "docs/guide.md:1"),
        (PRICES, "docs/guide.md:2"),
    ]
    assert notes() == {}
