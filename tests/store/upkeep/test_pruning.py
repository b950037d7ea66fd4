import pytest

from aimem.store import InvalidInput, Refused, Store
from aimem.store.upkeep.standing import record_served


def active(store):
    return {memory.text for memory in store.search(limit=0)}


@pytest.fixture
def conflict(store, clock):
    store.add("Staging runs on port 8443")
    clock.advance("1d")
    store.add("Staging runs on port 9443")
    (proposal,) = store.upkeep.proposals()
    return proposal


def test_a_stale_memory_is_proposed_with_its_evidence_and_its_tokens(store, repo):
    repo.commit({"src/tax.py": "RATE = 1\n"})
    stale = store.add("Tax is worked out in `src/tax.py`")
    store.add("Keep the rates out of `src/tax.py`", tier="decision")
    store.add("Ask before touching `src/tax.py`", pinned=True)
    repo.commit({"src/tax.py": None})
    (proposal,) = store.upkeep.proposals()
    assert (proposal.kind, proposal.dropped[0].id, proposal.tokens) == ("stale", stale.id, 9)
    assert "`src/tax.py` is gone" in proposal.reason


def test_only_what_was_neither_served_nor_confirmed_is_unused(store, clock, repo):
    repo.commit({"CLAUDE.md": "- Agents read this line by themselves\n"})
    unused, served, confirmed = (store.add(text) for text in ("Alpha", "Beta", "Gamma"))
    clock.advance("60d")
    record_served(store._core.scope, store._core.cache, [served.id])
    store.confirm(confirmed.id)
    clock.advance("60d")
    assert [(p.kind, p.dropped[0].id) for p in store.upkeep.proposals()] == [("unused", unused.id)]


def test_accepting_many_is_one_undo(store, clock):
    texts = {"Alpha", "Beta", "Run `make test` before a commit", "Run `make test` before commits"}
    for text in texts:
        store.add(text)
    clock.advance("100d")
    store.upkeep.accept(*store.upkeep.proposals())
    assert active(store) == set()
    store.history.undo()
    assert active(store) == texts


def test_a_merged_duplicate_passes_on_what_only_it_knew(store):
    pin = store.add("Deploy on Fridays", pinned=True)
    store.add("deploy on Fridays.", rationale="Quiet day", topics=["ops"])
    (proposal,) = store.upkeep.proposals()
    assert proposal.exact and store.upkeep.accept(proposal)[0].state == "superseded"
    kept = store.get(pin.id)
    assert (kept.state, kept.rationale, kept.topics) == ("active", "Quiet day", ("ops",))


def test_a_global_memory_never_gives_way_to_one_workspaces_copy(store):
    store.add("Answer in English")
    everywhere = store.add("Answer in English", is_global=True)
    assert store.upkeep.proposals()[0].memories[0].id == everywhere.id


def test_a_conflict_suggests_the_later_and_lets_either_win(store, conflict):
    later, earlier = conflict.memories
    assert "9443" in later.text
    store.upkeep.accept(conflict, keep=earlier.id)
    assert active(store) == {earlier.text}


def test_merging_puts_one_wording_in_place_of_both(store, conflict):
    with pytest.raises(InvalidInput, match="disagree"):
        store.upkeep.merge(conflict)
    merged, *replaced = store.upkeep.merge(conflict, "Staging listens on 8443 and 9443")
    assert active(store) == {merged.text}
    assert {link.to for link in merged.links} == {memory.id for memory in replaced}
    store.history.undo()
    assert active(store) == {memory.text for memory in conflict.memories}


def test_a_proposal_is_passed_over_once_its_memories_have_changed(store, conflict):
    store.expire(conflict.memories[0].id)
    assert store.upkeep.accept(conflict) == []
    with pytest.raises(Refused, match="has changed"):
        store.upkeep.merge(conflict, "Anything")
    assert active(store) == {conflict.memories[1].text}


def test_a_dismissed_proposal_stays_dismissed(store, repo, clock, conflict):
    with pytest.raises(Refused):
        store.acting_as("codex").upkeep.dismiss(conflict)
    store.upkeep.dismiss(conflict)
    store.home.cache.unlink(missing_ok=True)
    with Store.open(repo.root, clock=clock) as again:
        assert again.upkeep.proposals() == []


def test_undo_takes_back_a_dismissal_and_nothing_before_it(store, conflict):
    store.upkeep.dismiss(conflict)
    store.history.undo()
    assert store.upkeep.proposals() == [conflict]


def test_an_agent_cannot_prune_a_pin_away(store, conflict):
    pin = store.pin(conflict.memories[1].id)[0]
    (proposal,) = store.upkeep.proposals()
    assert proposal.memories[0].id == pin.id
    store.acting_as("codex").upkeep.accept(proposal, keep=proposal.memories[1].id)
    assert store.get(pin.id).state == "active"


def test_memories_linked_as_contradicting_are_a_conflict(store):
    store.link(store.add("Ship weekly").id, "contradicts", store.add("Release on demand").id)
    assert [proposal.kind for proposal in store.upkeep.proposals()] == ["conflict"]


def test_the_overview_counts_by_tier_check_age_and_author(store, repo, clock):
    store.add("Start at `README.md`")
    store.add("Scratch", tier="ephemera")
    clock.advance("2d")
    store.acting_as("codex").add("Use NATS", tier="decision")
    repo.commit({"README.md": None})
    overview = store.upkeep.overview()
    assert overview.by_tier == {"fact": 1, "decision": 1, "ephemera": 0}
    assert (overview.total, overview.by_check["gone"], overview.by_state["expired"]) == (2, 1, 1)
    assert (overview.by_age["day"], overview.by_age["week"]) == (1, 1)
    recent = {author: days[-3:] for author, days in overview.activity.items()}
    assert recent == {"user": (2, 0, 0), "codex": (0, 0, 1)}


def test_equal_proposals_come_in_the_order_of_their_memories(store, clock):
    notes = [store.add(text) for text in ("Alpha", "Gamma", "Delta", "Kappa", "Sigma", "Omega")]
    clock.advance("120d")
    assert [p.dropped[0].id for p in store.upkeep.proposals()] == [note.id for note in notes]
