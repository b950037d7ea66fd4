from collections import Counter

from aimem.store.agents.vendor import SessionEvent
from aimem.store.brief.page import cost
from tests.store.brief.filling import fill

BUDGET = 300


def served(store, **options):
    return [memory.id for memory in store.briefs.compose(budget=BUDGET, **options).memories]


def test_the_task_leads_then_the_changed_files_then_strength(store, repo, clock):
    repo.commit({"src/tax.py": "", "src/cart.py": ""})
    store.tasks.start("vat")
    of_task = store.add("Round half up", tier="decision")
    about_tax = store.add("Rates are cached in src/tax.py")
    about_cart = store.add("Totals are cached in src/cart.py")
    clock.advance("100d")
    newest = fill(store, 40)[-1]
    assert served(store)[:2] == [of_task.id, newest]

    repo.write({"src/tax.py": "RATE = 2\n"})
    assert served(store)[:3] == [of_task.id, about_tax.id, newest]

    repo.git("checkout", "src")
    repo.git("switch", "-c", "carts")
    repo.commit({"src/cart.py": "ITEMS = []\n"})
    assert served(store)[:3] == [of_task.id, about_cart.id, newest]


def test_a_confirmation_promotes_above_what_is_merely_newer(store, clock):
    old = store.add("Staging is rebuilt nightly")
    store.acting_as("codex").confirm(old.id)
    clock.advance("2d")
    fill(store, 40)
    assert served(store)[0] == old.id


def test_being_served_never_demotes(store, clock):
    fill(store, 40)
    first = served(store)
    assert served(store) == first
    for _ in range(5):
        clock.advance("1d")
        assert served(store)[:8] == first[:8]


def test_a_memory_whose_lines_were_edited_ranks_lower(store, repo, clock):
    repo.commit({"src/tax.py": "one = 1\ntwo = 2\nthree = 3\n"})
    older = store.add("Prices are in cents in src/tax.py")
    clock.advance("1h")
    edited = store.add("These lines set the rates", anchors=["src/tax.py:1-3"])
    assert served(store) == [edited.id, older.id]
    repo.write({"src/tax.py": "one = 1\ntwo = 22\nthree = 3\n"})
    assert served(store) == [older.id, edited.id]


def test_an_agent_that_floods_the_store_cannot_crowd_out_the_others(store, clock):
    fill(store.acting_as("claude"), 10, "Claude's")
    fill(store, 10, "The user's")
    clock.advance("1h")
    fill(store.acting_as("codex"), 100, "Codex's")

    brief = store.briefs.compose(budget=BUDGET)

    spent = Counter()
    for memory in brief.memories:
        spent[memory.created_by] += cost(memory.text)
    assert 0.3 < spent["codex"] / spent.total() <= 0.65


def test_a_lone_agent_may_fill_the_brief(store):
    fill(store.acting_as("codex"), 40)
    assert store.briefs.compose(budget=BUDGET).tokens > BUDGET * 0.85


def test_every_memory_has_its_turn_whichever_days_are_worked(store, clock):
    waiting = {*fill(store, 45), store.add("I like tabs", is_global=True).id}
    for _ in range(20):
        waiting -= set(served(store))
        clock.advance("7d")
    assert waiting == set()


def test_looking_at_the_brief_takes_no_turn_from_the_rotation(store, clock):
    fill(store, 45)
    served(store)
    clock.advance("1d")
    looked_at = served(store, record_use=False)
    clock.advance("1d")
    assert served(store) == looked_at


def test_the_rotation_still_turns_where_nothing_can_be_written(store, clock, monkeypatch):
    fill(store, 45)
    monkeypatch.setattr("os.access", lambda path, mode: False)
    seen = set(served(store, record_use=False))
    first_day = len(seen)
    for _ in range(10):
        clock.advance("1d")
        seen.update(served(store, record_use=False))
    assert len(seen) > first_day + 5


def test_only_the_last_sessions_summary_outranks_the_facts(store, clock):
    fact = store.add("Prices are in cents")
    store.tasks.start("vat")
    for session in ("first", "second"):
        clock.advance("10m")
        sessions = store.acting_as("claude", session).sessions
        sessions.capture(SessionEvent("message", text=f"The {session} part is done"))
        sessions.capture(SessionEvent("end"))
        sessions.flush()
    fill(store, 40)
    store.confirm(fact.id)
    brief = store.briefs.compose(budget=BUDGET, limit=2)
    assert "second part" in brief.memories[0].text
    assert brief.memories[1].id == fact.id


def test_open_failures_have_room_in_a_full_brief_but_cannot_take_it_all(store):
    fill(store, 60)
    for n in "abcdefghij":
        store.upkeep.add_failure(f"pytest tests/{n}", f"AssertionError: {n}")
    kinds = Counter(memory.kind for memory in store.briefs.compose(budget=600).memories)
    assert 0 < kinds["failure"] < 10 < kinds["note"]
