import pytest

from aimem.store import InvalidInput, Link, Store, UnknownMemory
from tests.support import Repo


def test_a_memory_comes_back_as_it_was_given(store, clock):
    added = store.add("Use argon2id", tier="decision", rationale="Memory-hard", topics=["auth"])
    memory = store.get(added.id)
    assert (memory.text, memory.tier, memory.rationale) == (
        "Use argon2id",
        "decision",
        "Memory-hard",
    )
    assert (memory.topics, memory.updated_by, memory.updated_at) == (("auth",), "user", clock.time)


def test_the_same_text_is_the_same_memory_active_again(store):
    first = store.add("Queue is NATS", tier="decision", topics=["queue"])
    store.expire(first.id)
    again = store.add(" Queue  is NATS\n", topics=["Queue", "infra"])
    assert (again.id, again.state, again.tier) == (first.id, "active", "decision")
    assert again.topics == ("queue", "infra")


def test_repeating_an_active_fact_writes_no_event(store):
    store.add("Queue is NATS")
    store.add("Queue is NATS")
    assert len(store.history.log()) == 1


def test_a_note_outlives_a_line_that_says_the_same(store, repo):
    repo.write({"CLAUDE.md": "- Staging runs on port 8443\n"})
    note = store.add("Staging runs on port 8443", pinned=True)
    assert note.source is None
    assert store.briefs.compose().text.count("8443") == 1
    repo.write({"CLAUDE.md": ""})
    assert [(m.id, m.pinned) for m in store.search("staging")] == [(note.id, True)]


def test_ephemera_lapse_after_a_day_and_repeating_them_starts_another(store, clock):
    memory = store.add("Staging is down", tier="ephemera")
    clock.advance("23h")
    assert store.get(memory.id).state == "active"
    clock.advance("1h")
    assert store.get(memory.id).state == "expired"
    assert store.add("Staging is down").expires_at == clock.time + 86400


def test_superseding_serves_only_the_new_and_keeps_the_old_in_history(store):
    old = store.add("Queue is Redis", pinned=True)
    new = store.add("Queue is NATS", supersedes=old.id)
    assert [memory.id for memory in store.search("queue")] == [new.id]
    assert (new.links, new.pinned) == ((Link("supersedes", old.id),), True)
    assert store.get(old.id).state == "superseded"
    assert store.history.log(old.id)[0].text == "Queue is Redis"


def test_going_back_to_superseded_text_revives_it(store):
    old = store.add("Queue is Redis")
    new = store.add("Queue is NATS", supersedes=old.id)
    assert store.add("Queue is Redis", supersedes=new.id).id == old.id
    assert [memory.id for memory in store.search("queue")] == [old.id]


def test_decisions_and_ephemera_join_the_branch_as_their_task(store, repo):
    assert store.add("On the default branch", tier="decision").task is None
    repo.git("checkout", "-q", "-b", "auth-migration")
    tasks = [store.add(f"A {tier}", tier=tier).task for tier in ("fact", "decision", "ephemera")]
    assert tasks == [None, "auth-migration", "auth-migration"]


def test_a_global_memory_is_seen_from_every_workspace(store, tmp_path):
    shared = store.add("Answer in British English", is_global=True)
    local = store.add("Only here")
    with Store.open(Repo.create(tmp_path / "other").root) as other:
        assert other.get(shared.id).is_global
        with pytest.raises(UnknownMemory):
            other.get(local.id)


@pytest.mark.parametrize(
    ("text", "options", "told"),
    [
        ("  ", {}, "needs some text"),
        ("x", {"tier": "banana"}, "fact, decision, ephemera"),
        ("x", {"ttl": "soon"}, "not a duration"),
        ("x", {"ttl": "1h", "pinned": True}, "never expires"),
        ("x" * 65537, {}, "64 kB"),
        ("x", {"rationale": "y" * 65537}, "64 kB"),
    ],
    ids=["blank", "tier", "duration", "pin and time", "long text", "long rationale"],
)
def test_bad_input_is_refused_and_stores_nothing(store, text, options, told):
    with pytest.raises(InvalidInput, match=told):
        store.add(text, **options)
    assert store.history.log() == []


def test_a_secret_reaches_no_file(store):
    secret = "postgres://u:hunter2pw@host"
    store.add(f"Use {secret}", rationale=secret, topics=[secret], task=secret)
    assert not [path for path in store.home.data.rglob("*.db") if b"hunter2pw" in path.read_bytes()]


def test_undecodable_bytes_and_nul_become_a_visible_mark(store):
    assert store.add("caf\udce9\0").text == "caf\ufffd\ufffd"


def test_any_unique_prefix_names_a_memory(store):
    ids = [store.add(f"Note {n}").id for n in range(40)]
    assert store.get(ids[0][:-2].upper()).id == store.get(ids[0][4:-2]).id == ids[0]
    shared = max({id[:5] for id in ids}, key=lambda p: sum(id.startswith(p) for id in ids))
    with pytest.raises(UnknownMemory, match="ambiguous"):
        store.get(shared)
    for unknown in ("ctx_uuuu", "", "ctx_", "%", "' OR 1"):
        with pytest.raises(UnknownMemory):
            store.get(unknown)
