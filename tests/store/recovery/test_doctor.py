import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import Store
from aimem.store.recovery.doctor import Doctor
from aimem.store.recovery.salvage import rows_in_pages

PAGE = 4096
TEXTS = [f"Fact number {n}" for n in range(40)] + ["A long one " + "goes on " * 2000 + "and ends"]


def tamper(store, sql, *params):
    with closing(sqlite3.connect(store.home.store)) as db, db:
        return db.execute(sql, params).fetchall()


def broken(repo):
    return {d.check: d.detail for d in Doctor(repo.root).examine() if d.status == "broken"}


def repaired(repo):
    said = " ".join(Doctor(repo.root).repair())
    assert broken(repo) == {}
    with Store.open(repo.root) as store:
        return said, {m.text: m for m in store.search(limit=0, everything=True)}


@pytest.fixture
def file(store, tmp_path):
    """The file of a closed store that holds TEXTS."""
    notes = tmp_path / "notes.jsonl"
    notes.write_text("".join(f'{{"text": "{text}"}}\n' for text in TEXTS))
    store.exchange.import_files(notes)
    store.close()
    return store.home.store


def test_a_sound_store_passes_and_none_is_made_to_be_checked(aimem, tmp_path):
    assert aimem("doctor").code == 0
    assert not (tmp_path / "aimem").exists()

    aimem("add", "Use argon2id")
    report = aimem.json("doctor")
    assert report["ok"]
    assert {"database", "chains", "projections", "index"} < {c["check"] for c in report["checks"]}


def test_the_first_broken_event_is_named(store, aimem):
    ids = [store.add(text).id for text in ("One", "Two", "Three")]
    tamper(store, "UPDATE event SET author = 'mallory' WHERE subject = ?", ids[2])
    tamper(store, "UPDATE event SET payload = replace(payload, 'Two', 'Too')")
    ((first,),) = tamper(store, "SELECT id FROM event WHERE subject = ?", ids[1])

    result = aimem("doctor")

    assert result.code == 1
    assert f"{first} of {ids[1]}" in result.out and "first of 2" in result.out


def test_a_gap_in_a_chain_is_found_and_filled_from_a_backup(store, repo):
    id = store.add("One").id
    store.edit(id, text="Two")
    store.back_up_if_due()
    store.edit(id, text="Three")
    tamper(store, "DELETE FROM event WHERE payload LIKE '%Two%'")
    assert "follows an event that is missing" in broken(repo)["chains"]
    store.close()

    said, memories = repaired(repo)

    assert "1 of them from backups" in said and "No event is known to be lost" in said
    assert list(memories) == ["Three"] and not memories["Three"].conflicted


def test_wrong_rows_and_a_wrong_index_are_rebuilt(store, repo):
    id = store.add("Use argon2id").id
    tamper(store, "UPDATE memory SET text = 'Use md5'")
    assert broken(repo).keys() == {"projections", "index"}

    said, memories = repaired(repo)

    assert id in said and list(memories) == ["Use argon2id"]


def test_what_only_a_row_remembers_waits_for_approval(store, repo):
    added, edited = store.add("Use argon2id").id, store.add("Queue is Redis").id
    store.edit(edited, text="Queue is NATS")
    tamper(store, "UPDATE event SET payload = replace(replace(payload, 'NATS', '?'), 'argon', '?')")
    store.close()

    said, memories = repaired(repo)

    assert "Lost 2 events" in said and added in said and edited in said
    assert memories["Use argon2id"].state == "held"
    assert memories["Queue is Redis"].pending.changes == {"text": "Queue is NATS"}


@pytest.mark.parametrize("pages", [1, 3])
def test_all_is_salvaged_from_a_file_that_sqlite_cannot_open(file, repo, aimem, pages):
    ((root,),) = sqlite3.connect(file).execute("SELECT rootpage FROM sqlite_master LIMIT 1")
    damaged = bytearray(file.read_bytes())
    damaged[:PAGE] = b"\xff" * PAGE
    if pages > 1:  # The device's id goes too.
        damaged[(root - 1) * PAGE : pages * PAGE] = bytes((pages - root + 1) * PAGE)
    file.write_bytes(damaged)
    assert "doctor --repair" in aimem("query").err
    assert aimem("doctor").code == 1

    said, memories = repaired(repo)

    assert sorted(memories) == sorted(TEXTS)
    (original,) = (file.parent / "damaged").iterdir()
    assert original.read_bytes() == damaged and str(original) in said


def test_a_lost_page_costs_only_its_own_events_and_they_are_reported(file, repo):
    content = bytearray(file.read_bytes())
    start = content.rindex(b'"text":"Fact number 20"') // PAGE * PAGE
    on_page = {text for text in TEXTS if f'"{text}"'.encode() in content[start : start + PAGE]}
    content[start : start + PAGE] = bytes(PAGE)
    file.write_bytes(content)

    said, memories = repaired(repo)

    assert f"Lost {len(on_page)} events" in said
    assert {text for text, memory in memories.items() if memory.state == "held"} == on_page
    assert sorted(memories) == sorted(TEXTS)


@pytest.mark.parametrize("seed", range(6))
def test_random_damage_is_always_repaired_and_invents_nothing(file, repo, seed):
    chance, content = random.Random(seed), bytearray(file.read_bytes())
    for _ in range(12):
        start = chance.randrange(100, len(content) - 200)
        content[start : start + 200] = chance.randbytes(200)
    file.write_bytes(content[: chance.randrange(len(content))] if seed % 2 else content)

    _, memories = repaired(repo)

    assert {text for text, memory in memories.items() if memory.state == "active"} <= set(TEXTS)


def test_an_emptied_file_comes_back_from_its_backup(store, repo):
    store.add("Use argon2id")
    store.back_up_if_due()
    store.close()
    store.home.store.write_bytes(b"")
    assert "has backups" in broken(repo)["database"]

    assert list(repaired(repo)[1]) == ["Use argon2id"]


def test_a_store_from_the_future_is_refused_untouched(store, aimem):
    tamper(store, "PRAGMA user_version = 99")
    before = store.home.store.read_bytes()

    result = aimem("doctor", "--repair")

    assert result.code == 2 and "newer" in result.err
    assert store.home.store.read_bytes() == before


def test_bad_settings_and_failed_hooks_are_shown(store, aimem):
    aimem("hook", "claude", stdin="{not json")
    store.home.settings.write_text("budgte = 3\n")

    result = aimem("doctor")

    assert result.code == 1
    assert "Did you mean budget" in result.out and "hooks\twarning" in result.out


def test_broken_wiring_fails_the_check(aimem, home, repo):
    assert aimem("install", "claude", "--yes").code == 0
    assert broken(repo) == {}
    (home / ".claude" / "settings.json").write_text("{}")

    assert "aimem install claude" in broken(repo)["claude"]


@given(st.binary(max_size=300))
def test_any_page_can_be_read_without_an_error(noise):
    page = (b"\x0d\0\0\0\x40" + noise * 50)[:PAGE]

    assert len(list(rows_in_pages(bytes(PAGE) + page))) <= 64


@pytest.mark.parametrize("backed_up", [True, False])
def test_the_lost_end_of_a_chain_is_not_rebuilt_away(store, repo, clock, backed_up):
    id = store.add("Queue is Redis").id
    clock.advance("1m")
    store.edit(id, text="Queue is NATS")
    if backed_up:
        store.back_up_if_due()
    tamper(store, "DELETE FROM event WHERE op = 'edit'")
    store.close()

    (memory,) = repaired(repo)[1].values()

    assert (memory.text if backed_up else memory.pending.changes["text"]) == "Queue is NATS"


def test_a_source_that_cannot_be_read_cleanly_is_a_warning(aimem, repo):
    repo.write({"CLAUDE.md": "- Use tabs\n\n```\nnever closed\n"})
    aimem("query")

    result = aimem("doctor")

    assert result.code == 0 and "sources\twarning\tCLAUDE.md:3" in result.out
