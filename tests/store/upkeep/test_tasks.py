import pytest

from aimem.store import InvalidInput, Refused
from aimem.store.memories.curate import Draft, add_to
from aimem.store.upkeep.standing import unmerged, waking_ephemera
from aimem.store.upkeep.tasks import close_session
from tests.support import writer_of


def capture(store, kind, text, **details):
    with writer_of(store).batch("capture", "capture") as batch:
        return add_to(batch, Draft(text, tier="ephemera", kind=kind, details=details))


def active(store, **filters):
    return {memory.text for memory in store.search(limit=0, **filters)}


def states(store):
    return {task.name: task.state for task in store.tasks.list()}


def summaries(store):
    return [m for m in store.search(limit=0) if m.kind == "summary"]


def test_done_leaves_the_outcome_the_decisions_and_the_pins(store):
    store.add("Unrelated scratch", tier="ephemera")
    store.tasks.start("auth")
    store.add("Use argon2id", tier="decision")
    store.add("Keep this trace", tier="ephemera", pinned=True)
    store.add("My scratch", tier="ephemera")
    store.acting_as("codex", "s").add("Its scratch", tier="ephemera")
    finished = store.acting_as("claude", "t").tasks.done("Logins use argon2id")
    assert (finished.outcome.tier, finished.outcome.task, finished.discarded) == ("fact", "auth", 2)
    assert active(store) == {
        *("Unrelated scratch", "Use argon2id", "Keep this trace", "Logins use argon2id")
    }
    assert (store.tasks.current(), states(store)) == (None, {"auth": "done"})


def test_undoing_done_reopens_the_task_for_good(store, clock):
    store.tasks.start("auth")
    store.add("Scratch", tier="ephemera")
    store.tasks.done("Finished")
    store.history.undo()
    assert (active(store), states(store)) == ({"Scratch"}, {"auth": "active"})
    for _ in range(3):
        clock.advance("40d")
        store.upkeep.run()
    assert store.tasks.current() == "auth"


def test_without_an_outcome_done_names_the_goal_and_the_files(store, repo):
    repo.git("switch", "-qc", "tax")
    capture(store, "goal", "Add VAT")
    capture(store, "edits", "Edited", files=["tax.py"])
    assert store.tasks.done().outcome.text == "Finished tax. Its goal: Add VAT. It changed tax.py."
    with pytest.raises(Refused, match="already done"):
        store.tasks.done()


def test_done_needs_a_task_that_exists(store):
    with pytest.raises(Refused, match="task start"):
        store.tasks.done("Anything")
    with pytest.raises(InvalidInput, match="task list"):
        store.tasks.done(name="absent")
    with pytest.raises(InvalidInput, match="needs a name"):
        store.tasks.start("  ")


def test_an_agent_with_no_task_finishes_only_its_own_session(store):
    store.acting_as("codex", "other").add("Theirs", tier="ephemera")
    agent = store.acting_as("claude", "mine")
    agent.add("Mine", tier="ephemera")
    agent.tasks.done("Fixed the typo")
    assert active(store) == {"Theirs", "Fixed the typo"}


@pytest.mark.parametrize("noticed_after", ["13h", "20d"])
def test_an_idle_task_hibernates_and_returns_with_the_time_it_had_left(store, clock, noticed_after):
    store.tasks.start("auth")
    note = store.add("Half way through login.py", tier="ephemera")
    store.add("Over in an hour", tier="ephemera", ttl="1h")
    store.add("Use argon2id", tier="decision")
    store.tasks.start("other")
    clock.advance(noticed_after)
    assert store.upkeep.run().hibernated == 1
    assert active(store) == {"Use argon2id"} and states(store)["auth"] == "hibernated"
    for _ in range(3):
        clock.advance("40d")
        store.upkeep.run()
    assert store.tasks.start("auth").ephemera == 1
    assert store.get(note.id).expires_at == clock.time + 12 * 3600


def test_a_branch_that_is_checked_out_again_can_be_read_whole_before_upkeep(store, repo, clock):
    repo.git("switch", "-qc", "tax")
    note = store.add("VAT is half done", tier="ephemera")
    repo.git("switch", "-q", "main")
    clock.advance("3d")
    store.upkeep.run()
    repo.git("switch", "-q", "tax")
    assert [
        (m.id, m.state)
        for m in waking_ephemera(store._core.scope, writer_of(store).settings, "tax")
    ] == [(note.id, "active")]
    assert store.upkeep.run().woken == 1
    assert (
        active(store) == {note.text}
        and waking_ephemera(store._core.scope, writer_of(store).settings, "tax") == []
    )


def test_a_long_tasks_older_ephemera_become_one_summary(store, clock):
    store.tasks.start("auth")
    capture(store, "goal", "Replace bcrypt")
    store.add("Lasts a week", tier="ephemera", ttl="7d")
    for round in range(2):
        for number in range(5):
            store.add(f"Tried approach {round}.{number}", tier="ephemera")
        clock.advance("7h")
        assert store.upkeep.run().compacted == 0  # It may be going idle, and must return whole.
        capture(store, "message", f"Still at it {round}")
        assert store.upkeep.run().compacted >= 5
    (summary,) = summaries(store)
    assert "approach 0.0" in summary.text and "approach 1.4" in summary.text
    assert active(store) == {summary.text, "Replace bcrypt", "Lasts a week", "Still at it 1"}
    assert states(store) == {"auth": "compacted"}


def test_a_session_that_died_is_summarised_once(store, clock):
    agent = store.acting_as("claude", "dead")
    capture(agent, "goal", "Add VAT")
    capture(agent, "edits", "Edited", files=["tax.py"])
    assert store.upkeep.run().summarised == 0
    clock.advance("3d")
    assert [store.upkeep.run().summarised for _ in range(2)] == [1, 0]
    (summary,) = summaries(store)
    assert summary.text == "A session of claude.\nGoal: Add VAT\nEdited: tax.py"


def test_a_resumed_session_updates_its_summary(store, clock):
    agent = store.acting_as("claude", "s")
    for message in ("Half done", "All done"):
        capture(agent, "message", message)
        close_session(writer_of(agent))
    assert [m.text.splitlines()[-1] for m in summaries(store)] == ["Last message: All done"]
    clock.advance("3h")
    assert store.upkeep.run().summarised == 0


def test_a_branch_is_unmerged_until_it_is_merged_or_finished(store, repo):
    for name in ("merged", "finished", "open"):
        repo.git("switch", "-qc", name, "main")
        repo.commit({f"{name}.py": ""})
    repo.git("branch", "fresh", "main")
    repo.git("switch", "-q", "finished")
    store.tasks.done("Done")
    names = ["merged", "finished", "open", "fresh", "no branch"]
    assert unmerged(store._core.scope, store._core.cache, names) == {"merged", "open", "fresh"}
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "merged")
    assert unmerged(store._core.scope, store._core.cache, names) == {"open", "fresh"}
