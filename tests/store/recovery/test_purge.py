import json

import pytest

from aimem.store import AimemError, Link, Refused, Store, UnknownMemory
from aimem.store.memories.curate import Draft, add_to
from aimem.store.recovery.doctor import Doctor
from aimem.store.search import index
from tests.store.sync.fleet import holders, served
from tests.support import writer_of

SECRET = "The vault opens with zebraquartz"


def derive(store, kind, text, **others):
    with writer_of(store).batch(kind, "capture") as batch:
        return add_to(batch, Draft(text, kind=kind, **others))


def test_no_byte_of_any_version_is_left_and_the_rest_is_sound(store, repo):
    for number in range(30):
        store.add(f"Fact {number} " + "padding " * 40)
    id = store.add(SECRET, rationale="Since zebraquartz is rare", topics=["zebraquartz"]).id
    store.edit(id, text="The vault no longer opens with `zebraquartz.py`")
    store.search("zebraquarz")
    store.briefs.compose()
    store.back_up_if_due()
    store.home.hook_log.write_text("zebraquartz")
    store.home.captures.mkdir()
    (store.home.captures / "1.json").write_text(json.dumps({"text": SECRET}))

    store.purge(id)

    assert holders(store.home.data, "zebraquar") == []
    assert len(served(store)) == 30 and len(list(store.home.backups.iterdir())) == 1
    assert all(found.status == "ok" for found in Doctor(repo.root).examine())


def test_importing_again_does_not_bring_it_back(aimem, tmp_path):
    notes = tmp_path / "notes.json"
    notes.write_text(json.dumps([{"text": SECRET}, {"text": "Use argon2id"}]))
    aimem("import", notes, "--yes")
    id = aimem.json("query", "zebraquartz")[0]["context_id"]

    result = aimem("purge", id, "--yes", "--format", "json")
    aimem("import", notes, "--yes")

    assert result.json()[0]["context_id"] == id and "zebra" not in result.out + result.err
    assert [memory["text"] for memory in aimem.json("query", "--all")] == ["Use argon2id"]
    assert holders(tmp_path / "aimem", "zebraquartz") == []
    assert "purged already" in aimem("purge", id, "--yes").err


def test_a_statement_goes_from_every_checkout_and_its_file_is_named(store, repo, tmp_path):
    repo.commit({"CLAUDE.md": f"- {SECRET}\n"})
    with Store.open(repo.worktree(tmp_path / "other", "other").root) as other:
        plan = store.purge(other.search("vault")[0].id)
        repo.write({"CLAUDE.md": f"- {SECRET}\n- Use argon2id\n"})

        assert (served(store), served(other)) == (["Use argon2id"], [])
    assert "CLAUDE.md:1 keeps the text" in plan.limits[0]
    assert holders(store.home.data, "zebraquartz") == []


def test_what_was_made_from_it_goes_too(store):
    id = derive(store, "failure", SECRET)
    lesson = derive(store, "lesson", "Mind zebraquartz", links=[Link("derived-from", id)])
    second = derive(store, "summary", "All of zebraquartz", links=[Link("derived-from", lesson)])
    handoff = store.handoffs.send(store.handoffs.draft(note=f"Remember: {SECRET}")).id
    derive(store, "summary", "Something else")

    plan = store.purge(id)

    assert {memory.id for memory in plan.copies} == {lesson, second, handoff}
    assert holders(store.home.data, "zebraquartz") == []
    assert served(store) == ["Something else"]


def test_somebodys_own_words_around_it_stay_and_are_named(store):
    id, mention = store.add(SECRET).id, store.add(f"Never say “{SECRET}” aloud")

    assert mention.id in store.purge(id).limits[0]
    assert served(store) == [mention.text]


def test_a_memory_whose_adding_was_undone_can_be_purged(store):
    id = store.add(SECRET).id
    store.history.undo()

    store.purge(id[:10])

    assert holders(store.home.data, "zebraquartz") == []


def test_a_kept_damaged_store_goes_and_the_users_own_backup_stays(store, repo):
    id = store.add(SECRET).id
    store.close()
    store.home.store.write_bytes(b"\xff" * 100 + store.home.store.read_bytes()[100:])
    Doctor(repo.root).repair()

    with Store.open(repo.root) as repaired:
        mine = repaired.backup(repaired.home.backups / "mine.db")
        assert any("damaged" in limit for limit in repaired.purge(id).limits)
    assert holders(store.home.data, "zebraquartz") == [mine]


def test_an_interrupted_purge_leaves_the_memory_to_be_purged_again(store, monkeypatch):
    id = store.add(SECRET).id
    with monkeypatch.context() as dying, pytest.raises(ZeroDivisionError):
        dying.setattr(index, "scrub", lambda db: 1 / 0)
        store.purge(id)

    assert store.get(id).text == SECRET
    store.purge(id)
    with pytest.raises(UnknownMemory):
        store.get(id)


def test_nothing_goes_without_the_users_yes(store, aimem):
    id = store.add(SECRET).id
    with pytest.raises(Refused):
        store.acting_as("codex").purge(id)

    result = aimem("purge", id)

    assert SECRET in result.err and "Nothing was changed" in result.err
    assert served(store) == [SECRET]


def test_the_backups_do_not_go_while_they_hold_what_the_store_has_lost(store, repo):
    id = store.add(SECRET).id
    store.add("Use argon2id")
    store.back_up_if_due()
    store._core.scope.db.run("UPDATE event SET payload = replace(payload, 'argon2id', 'md5')")

    with pytest.raises(AimemError, match="doctor --repair"):
        store.purge(id)

    store.close()
    Doctor(repo.root).repair()
    with Store.open(repo.root) as repaired:
        repaired.purge(id)
        assert served(repaired) == ["Use argon2id"]


def test_its_vector_goes_too(store):
    id, vector = store.add(SECRET).id, b"zebravector" * 35
    store._core.scope.db.run(
        "INSERT INTO search_vector (number, model, passages) SELECT number, 'any', ? FROM memory",
        (vector,),
    )
    store.back_up_if_due()

    store.purge(id)

    assert holders(store.home.data, "zebravector") == []


def test_undo_says_that_it_cannot_put_a_purged_line_back(store, repo):
    repo.write({"CLAUDE.md": f"- {SECRET}\n- Use tabs\n"})
    id = store.search(SECRET)[0].id
    store.sources.apply(store.sources.plan_removal([id]))
    store.purge(id)

    (skipped,) = store.history.undo().skipped

    assert "purged" in skipped and repo.read("CLAUDE.md") == "- Use tabs\n"
