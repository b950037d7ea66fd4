"""What users stored with any release opens whole: the store, its exports and its sync remote."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from aimem.store import Store
from tests.promises.saving import ANCHORED, FOLDER, WORDS, describe, one, unpack
from tests.promises.world import AUTH, FAILURE, JOBS
from tests.support import Clock, Repo

FORMAT_1 = Path(__file__).parents[2] / "store" / "db" / "format1.sql"
PINNED = {
    "Use tabs",
    "Releases are cut on Thursdays, once staging has been quiet for a night.",
    "Components live beside their tests",
    "Prefer very small pull requests",
    "Orders are queued in `src/jobs.py`.",
}


@pytest.fixture(params=sorted(path.name for path in FOLDER.iterdir()))
def seen(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.fixture
def repo(seen, tmp_path):
    return Repo(tmp_path / "shop")


@pytest.fixture
def clock(seen):
    return Clock(seen["time"])


@pytest.fixture
def laptop(repo, clock, tmp_path):
    with Store.open(repo.root, home=tmp_path / "laptop", clock=clock) as store:
        yield store


@pytest.fixture
def newcomer(repo, clock, tmp_path):
    """An empty store, in a new clone."""
    with Store.open(repo.clone(tmp_path / "new" / "shop").root, clock=clock) as store:
        yield store


def fields(memories, *names):
    """Those fields of each memory, by its text."""
    return {memory["text"]: [memory[name] for name in names] for memory in memories.values()}


def pinned_statements(store):
    return {memory.text for memory in store.search("is:pinned", limit=0) if memory.source}


def test_memories_history_tasks_and_devices_are_as_they_were(laptop, seen):
    assert describe(laptop) | {"time": seen["time"]} == seen


def test_so_they_are_in_a_clone_that_the_store_has_not_met(repo, seen, clock, tmp_path):
    repo.commit()
    clone = repo.clone(tmp_path / "elsewhere" / "shop")
    with Store.open(clone.root, home=tmp_path / "laptop", clock=clock) as store:
        now = describe(store)["memories"]
    names = ("state", "pinned", "expires_at", "confirmed_at", "topics", "rationale", "source")
    assert fields(now, *names) == fields(seen["memories"], *names)


def test_the_doctor_finds_nothing_wrong_and_a_repair_changes_nothing(aimem, laptop, seen, tmp_path):
    home = ("--home", tmp_path / "laptop")
    assert aimem.json("doctor", *home)["ok"] and aimem.json("doctor", "--repair", *home)["ok"]
    assert describe(laptop)["memories"].items() >= seen["memories"].items()


def test_search_finds_each_note_by_its_words(laptop):
    for word, text in WORDS.items():
        assert text in [memory.text for memory in laptop.search(word)], word
        assert text in [memory.text for memory in laptop.search(f'"{word}"')], word
    assert laptop.search("coupon spring sales")[0].text == WORDS["added"]
    assert laptop.search("esbiuld")[0].text == WORDS["js"]
    assert laptop.search("ordered")[0].text == "Queue is NATS"
    assert [memory.source.path for memory in laptop.search(topic="auth")] == ["CLAUDE.md"]


def test_an_old_note_leaves_the_index_when_it_is_reworded(laptop):
    for number, (word, text) in enumerate(WORDS.items()):
        id = laptop.edit(one(laptop, text).id, text=f"Reworded {number}").id
        assert id not in [memory.id for memory in laptop.search(f'"{word}"')], word


def test_pins_and_expiries_stay_on_their_statements_when_the_file_changes(laptop, repo, clock):
    notes = repo.read("CLAUDE.md").replace("- Use tabs\n", "- Sign your commits\n- Use tabs\n")
    repo.commit({"CLAUDE.md": notes})
    assert pinned_statements(laptop) == PINNED
    assert one(laptop, "Write the changelog").state == "expired"
    assert one(laptop, "Name branches").state == one(laptop, "Sign your").state == "active"
    clock.advance("31d")
    assert one(laptop, "Name branches").state == "expired"
    assert pinned_statements(laptop) == PINNED


def test_a_confirmation_holds_until_the_disk_changes_again(laptop, repo):
    confirmed = [one(laptop, words).id for words in ("Invoices are", "Reports come", "Zero-rated")]
    assert not any(memory.check.problems for memory in laptop.review.recheck(confirmed))
    repo.commit({"src/reports.py": None, "src/rates.py": "VAT = 20\nREDUCED = 7\nZERO = 0\n"})
    invoices, reports, zero_rated = map(laptop.get, confirmed)
    assert not invoices.check.problems
    assert (reports.check.status, zero_rated.check.status) == ("gone", "changed")


def test_every_kind_of_anchor_still_holds_and_still_notices(laptop, repo):
    ids = {kind: one(laptop, text).id for kind, text in ANCHORED.items()}
    for kind, memory in zip(ids, laptop.review.recheck(list(ids.values())), strict=True):
        assert memory.check.status == "ok", kind
        assert kind in {finding.kind for finding in memory.check.findings}
    assert one(laptop, "The queue is").check.status == "moved"
    assert one(laptop, "Old invoices").check.status == "gone"
    repo.commit(
        dict.fromkeys(("src/rates.py", "migrations/001.sql", "docs/guide.md"))
        | {
            "src/auth.py": AUTH.replace("30", "60").partition("def ")[0],
            "src/reports.py": JOBS,
            "src/cli.py": "import argparse\n",
            "Makefile": "build:\n\ttrue\n",
            "pyproject.toml": '[project]\nname = "shop"\nrequires-python = ">=3.13"\n',
        }
    )
    assert [kind for kind, id in ids.items() if not laptop.get(id).check.stale] == []
    assert one(laptop, "Hashing is").check.stale


def test_undo_takes_back_changes_to_the_store_and_to_a_file(laptop, repo):
    assert [memory.rationale for memory in laptop.history.undo().changed] == [None]
    assert "120 columns" in repo.read("CLAUDE.md")
    assert laptop.history.undo().files == ("CLAUDE.md",)
    assert repo.git("status", "--porcelain") == ""
    assert one(laptop, "Wrap lines").text == "Wrap lines at 100 columns"


def test_work_in_hand_carries_on(laptop):
    assert laptop.tasks.current() == "tax"
    brief = laptop.acting_as("codex", "session-2").briefs.compose().text
    for words in ("Finish the refunds", "new tax service", "Round tax per line", "src/rates.py"):
        assert words in brief
    assert one(laptop, "Speed up the search page").kind == "goal"  # It had not been written yet.
    [lesson] = [memory for memory in laptop.search(limit=0) if memory.kind == "lesson"]
    assert laptop.upkeep.add_failure(*FAILURE).lesson.id == lesson.id


def test_what_was_purged_dismissed_or_held_stays_so(laptop, tmp_path):
    (tmp_path / "again.md").write_text("zebraquartz")
    assert laptop.exchange.import_files(tmp_path / "again.md").purged == 1
    assert not [p for p in laptop.upkeep.proposals() if "billing" in p.memories[0].text]
    assert laptop.approve(one(laptop, "Deploy only").id)[0].state == "expired"
    assert laptop.add(WORDS["js"]).id == one(laptop, WORDS["js"]).id


def test_the_json_export_comes_in_whole(newcomer, seen, tmp_path):
    assert newcomer.exchange.import_files(tmp_path / "export.json").warnings == ()
    now = {memory["context_id"]: memory for memory in newcomer.exchange.export()}
    keys = ("text", "tier", "state", "pinned", "rationale", "topics", "task", "kind", "links")
    for then in json.loads((tmp_path / "export.json").read_text(encoding="utf-8")):
        if not then["source"]:
            for key in (*keys, "global", "expires_at", "created_by", "created_at"):
                assert now[then["context_id"]][key] == then[key], (then["text"], key)


def test_the_markdown_export_comes_in_whole(newcomer, seen, tmp_path):
    imported = newcomer.exchange.import_files(tmp_path / "notes")
    assert imported.formats == {"aimem Markdown": 50} and len(imported.added) >= 38
    stored = {id: memory for id, memory in seen["memories"].items() if not memory["source"]}
    for id in stored.keys() & {path.stem for path in (tmp_path / "notes").iterdir()}:
        now, then = newcomer.get(id), stored[id]
        for name in ("text", "tier", "state", "pinned", "rationale"):
            assert getattr(now, name) == then[name]


def test_a_store_knows_its_own_exports(laptop, tmp_path):
    for name in ("export.json", "notes"):
        imported = laptop.exchange.import_files(tmp_path / name)
        assert (imported.added, imported.updated) == ((), ()), name


def test_a_new_device_gets_everything_from_the_remote(newcomer, seen, tmp_path):
    report = newcomer.sync.run(str(tmp_path / "memory.git"), include_global=True)
    assert report.problems == () and {d.name for d in report.untrusted} == {"laptop", "desk"}
    for device in report.untrusted:
        newcomer.sync.trust(device.id)
    now = describe(newcomer)["memories"]
    for id, then in seen["memories"].items():
        if not then["source"] and then["kind"] not in ("goal", "failure", "edits", "message"):
            assert now[id] == then
    # The release sent nothing that ties a reworded statement to the words that were pinned.
    assert pinned_statements(newcomer) >= PINNED - {"Prefer very small pull requests"}
    assert one(newcomer, "Write the changelog").state == "expired"
    assert one(newcomer, "Name branches").expires_at


def test_the_old_device_syncs_on_as_itself(laptop, newcomer, seen, tmp_path):
    [disputed] = laptop.sync.conflicts()
    [mine] = [r for r in laptop.sync.rivals(disputed.id) if r.fields["text"] == "Lunch is at two"]
    laptop.sync.settle(disputed.id, mine.event)
    report = laptop.sync.run()
    assert (report.device, report.problems, report.received) == (seen["devices"][0][0], (), 0)
    for device in newcomer.sync.run(str(tmp_path / "memory.git")).untrusted:
        newcomer.sync.trust(device.id)
    assert newcomer.get(disputed.id).text == "Lunch is at two" and not newcomer.sync.conflicts()


def test_format_1_is_written_out_as_its_release_made_it(tmp_path):
    unpack("6b560ea", tmp_path)
    schema = "SELECT type, name, sql FROM sqlite_master"
    with (
        closing(sqlite3.connect(tmp_path / "laptop" / "aimem.db")) as released,
        closing(sqlite3.connect(":memory:")) as written,
    ):
        written.executescript(FORMAT_1.read_text(encoding="utf-8"))
        assert set(written.execute(schema)) == set(released.execute(schema))
