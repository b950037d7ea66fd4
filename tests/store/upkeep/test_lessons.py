import pytest

from aimem.store import InvalidInput, Refused, Store
from aimem.store.db import tables
from aimem.store.memories.events import insert_events, select_events
from aimem.store.memories.projection import project
from aimem.store.upkeep.failures import lesson_for, note_edits, record_failure, record_success
from aimem.store.upkeep.standing import is_derived, open_failures, open_lessons, strength
from tests.support import writer_of

MISSING = "E   ModuleNotFoundError: No module named 'yaml'"


def session(store, name):
    return writer_of(store.acting_as("claude", name))


def fail(store, name, output=MISSING, command="pytest"):
    return record_failure(session(store, name), command, output, 1)


def lessons(store):
    return store._core.scope.memories("m.kind = 'lesson'")


@pytest.fixture
def lesson(store):
    fail(store, "one")
    return fail(store, "two").lesson


def test_two_sessions_make_one_lesson_and_drop_its_failures(store):
    assert fail(store, "one").lesson is None
    lesson = fail(store, "two", f"/other/place.py:9: in <module>\n{MISSING}").lesson
    assert (lesson.tier, lesson.topics) == ("fact", ("lesson",))
    assert all(part in lesson.text for part in ("`pytest`", "'yaml'", "2 times in 2 sessions"))
    assert store.search(tier="ephemera") == []
    assert [m.id for m in store.search("yaml")] == [lesson.id]


@pytest.mark.parametrize(("times", "learned"), [(2, False), (3, True)])
def test_one_session_needs_three_failures_and_a_fix(store, times, learned):
    for _ in range(times):
        assert fail(store, "one").lesson is None
    record_success(session(store, "one"), store._core.cache, "pytest")
    assert bool(lessons(store)) is learned
    assert open_failures(store._core.scope) == []


def test_the_lesson_names_what_was_done_before_the_success(store, lesson):
    writer = session(store, "two")
    assert open_lessons(writer, store.settings) == [lesson]
    record_success(writer, store._core.cache, "pip install yamlx")
    fail(store, "two")
    for command in ("cat setup.cfg", "git status", "pip install pyyaml"):
        record_success(writer, store._core.cache, command)
    record_success(session(store, "bystander"), store._core.cache, "rm -r build")
    note_edits(writer, store._core.cache, ["requirements.txt"])
    record_success(writer, store._core.cache, "pytest -q")
    assert store.get(lesson.id).text.endswith(
        "(3 times in 2 sessions). It next succeeded after: "
        "`pip install pyyaml`, editing requirements.txt"
    )
    assert open_lessons(writer, store.settings) == []


def test_running_it_another_way_is_a_fix_too(store, lesson):
    record_success(session(store, "two"), store._core.cache, "uv run pytest")
    assert "running it as `uv run pytest`" in store.get(lesson.id).text


def test_a_lesson_stays_under_400_characters(store):
    command, output = "make " + "x" * 900, "error: " + "long words " * 90
    for name in ("one", "two"):
        fail(store, name, output, command)
    note_edits(session(store, "two"), store._core.cache, [letter * 300 for letter in "abcd"])
    record_success(session(store, "two"), store._core.cache, command)
    (lesson,) = lessons(store)
    assert "succeeded" in lesson.text and len(lesson.text) < 400


def test_looking_a_lesson_up_writes_nothing(store, lesson):
    revision = store.revision()
    assert lesson_for(store._core.scope, "python app.py", MISSING[4:]) == lesson
    assert lesson_for(store._core.scope, "pytest", MISSING.replace("yaml", "toml")) is None
    assert store.revision() == revision


def test_failing_assertions_stay_open_but_teach_nothing(store):
    for name in ("one", "two", "three"):
        latest = fail(store, name, "E   assert 2 == 3").memory
    assert lessons(store) == []
    assert open_failures(store._core.scope) == [latest]


def test_interrupts_and_grep_are_not_stored(store):
    assert fail(store, "one", "", "grep todo a.py") is None
    assert record_failure(writer_of(store), "make", "error: x", 130) is None
    assert store.search(everything=True) == []


def test_a_success_on_another_branch_closes_nothing(store, repo):
    fail(store, "one")
    repo.git("switch", "-qc", "other")
    record_success(session(store, "two"), store._core.cache, "pytest")
    assert len(open_failures(store._core.scope)) == 1


def test_a_failure_that_returns_after_ten_days_is_still_recognised(store, clock):
    fail(store, "one")
    for _ in range(10):
        clock.advance("1d")
        store.upkeep.run()
    assert fail(store, "two").lesson


def test_long_output_is_cut_and_secrets_reach_no_file(store):
    output = "start\n" + "noise\n" * 200_000 + "error: cannot reach postgres://u:hunter22@db/x"
    for name in ("one", "two"):
        failure = fail(store, name, output)
    assert "start" in failure.memory.text and len(failure.memory.text) < 5000
    assert "cannot reach" in failure.lesson.text
    assert b"hunter22" not in store.home.store.read_bytes()


def test_each_report_counts_as_a_session(store):
    assert store.upkeep.add_failure("pytest", MISSING).lesson is None
    assert "2 sessions" in store.upkeep.add_failure("pytest", MISSING).lesson.text
    with pytest.raises(InvalidInput, match="needs its command"):
        store.upkeep.add_failure(" ", MISSING)


def test_an_agents_reports_are_held_and_rate_limited(store, repo):
    store.home.settings.write_text('hold_agents = ["codex"]\nagent_writes_per_hour = 2')
    with Store.open(repo.root, agent="codex") as agent:
        for _ in range(2):
            failure = agent.upkeep.add_failure("pytest", MISSING)
        assert (failure.memory.state, failure.lesson) == ("held", None)
        with pytest.raises(Refused, match="rate limit"):
            agent.upkeep.add_failure("pytest", MISSING)


def test_strength_halves_each_window_until_confirmed(store, clock, lesson):
    strengths = []
    for _ in range(3):
        strengths.append(strength(lesson, store._core.scope.now(), writer_of(store).settings))
        clock.advance("29d")
    assert strengths == [0.5, 0.5, 0.25]
    assert (
        strength(store.confirm(lesson.id)[0], store._core.scope.now(), writer_of(store).settings)
        == 0.5
    )


def test_a_faded_lesson_expires_and_recurrence_brings_it_back(store, clock, lesson):
    fact, decision = store.add("Deploys are on Fridays"), store.add("Use NATS", tier="decision")
    clock.advance("400d")
    assert store.upkeep.run().faded == 1
    assert {m.id for m in store.search()} == {fact.id, decision.id}
    assert (
        0.5
        <= strength(fact, store._core.scope.now(), writer_of(store).settings)
        < strength(decision, store._core.scope.now(), writer_of(store).settings)
        == 1
    )
    again = fail(store, "three").lesson
    assert (again.id, again.state) == (lesson.id, "active") and "3 times" in again.text


def test_a_lesson_that_a_wrong_clock_aged_comes_back(store, clock, lesson):
    today = clock.time
    clock.advance("900d")
    store.upkeep.run()
    clock.time = today
    store.upkeep.run()
    assert store.get(lesson.id).state == "active"


@pytest.mark.parametrize(
    "adopt", [Store.pin, lambda store, id: store.edit(id, text="Install pyyaml first")]
)
def test_a_pinned_or_reworded_lesson_is_served_but_never_changed(store, clock, lesson, adopt):
    adopt(store, lesson.id)
    adopted = store.get(lesson.id)
    assert fail(store, "three").lesson.text == adopted.text
    clock.advance("400d")
    store.upkeep.run()
    assert store.get(lesson.id) == adopted


def test_a_lesson_that_the_user_expired_is_not_learned_again(store, lesson):
    store.expire(lesson.id)
    assert [fail(store, name).lesson for name in ("three", "four")] == [None, None]
    store.upkeep.run()
    assert store.get(lesson.id).state == "expired"


def test_two_devices_that_learn_one_lesson_end_with_one_and_no_conflict(
    store, repo, tmp_path, lesson
):
    with Store.open(repo.root, home=tmp_path / "laptop") as laptop:
        for name in "abc":
            fail(laptop, name)
        events = select_events(laptop._core.scope.db, tables.Event.filter(subject=lesson.id))
    writer = writer_of(store)
    with writer.db.writing():
        insert_events(writer.db, [event._replace(workspace=writer.workspace) for event in events])
        project(writer.db, writer.workspace, [lesson.id])
    assert store.get(lesson.id).conflicted
    store.upkeep.run()
    (settled,) = lessons(store)
    assert not settled.conflicted and "3 times" in settled.text and is_derived(settled)
