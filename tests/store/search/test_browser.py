import pytest

from aimem.store import InvalidInput, UnknownMemory
from aimem.store.search.browse import View


@pytest.fixture
def listed(store):
    def texts(*args, **options):
        listing = store.browser.listing(*args, **options)
        return [memory.text for memory in listing.page(0, len(listing))]

    return texts


@pytest.fixture
def notes(store, repo, clock):
    repo.commit({"src/tax.py": "rate = 1\n", "AGENTS.md": "- First rule\n- Second rule\n"})
    store.add("Rates are in `src/tax.py`", topics=["money"])
    for text, options in {
        "Pinned choice": {"tier": "decision", "pinned": True, "task": "launch"},
        "Passing remark": {"tier": "ephemera", "ttl": "3d"},
    }.items():
        clock.advance("1d")
        store.add(text, **options)
    store.expire(store.add("Old news").id)
    repo.commit({"src/tax.py": None})
    store.search(everything=True)


def test_each_view_holds_as_many_memories_as_its_count(notes, store, listed):
    counts = store.browser.counts()
    assert counts == {view: len(listed("", view)) for view in counts}
    assert counts == {
        View("all"): 5,
        View("review"): 1,
        View("pinned"): 1,
        View("tier", "fact"): 3,
        View("tier", "decision"): 1,
        View("tier", "ephemera"): 1,
        View("inactive"): 1,
        View("stored"): 2,
        View("source", "AGENTS.md"): 2,
        View("task", "launch"): 1,
        View("topic", "money"): 1,
    }


def test_a_stale_memory_is_listed_and_marked(notes, store, listed):
    [memory] = store.browser.listing("rates").page(0, 10)
    assert (memory.check.status, memory.match.words) == ("gone", ("Rates",))
    assert listed("is:stale") == listed("", View("review")) == [memory.text]


def test_a_memory_that_held_when_last_checked_is_listed_as_ok(store):
    store.add("Start with `README.md`")
    assert store.browser.listing().page(0, 1)[0].check.status == "ok"


def test_a_change_that_waits_is_up_for_review(store, listed):
    store.acting_as("codex").expire(store.add("Never push to main", pinned=True).id)
    assert listed("", View("review")) == ["Never push to main"]


def test_sorts(notes, listed):
    assert listed()[:2] == listed(sort="newest")[1::-1] == ["Pinned choice", "Passing remark"]
    assert listed(sort="oldest")[-2:] == ["Pinned choice", "Passing remark"]
    assert listed(sort="status")[0] == "Rates are in `src/tax.py`"
    in_order = ["First rule", "Second rule"]
    assert [text for text in listed() if text in in_order] == in_order
    assert listed("rule", sort="source") == listed("", View("source", "AGENTS.md")) == in_order
    with pytest.raises(InvalidInput, match="relevance"):
        listed(sort="shuffled")


def test_a_listing_follows_writes_and_the_clock(notes, store, listed, clock):
    assert listed("remark") == ["Passing remark"]
    store.add("Lasting remark")
    assert listed("remark !passing") == ["Lasting remark"]
    clock.advance("3d")
    assert listed("remark") == ["Lasting remark"]
    assert listed("remark", View("inactive")) == listed("remark is:expired") == ["Passing remark"]


def test_a_listing_ranks_as_a_search_does(fill, found, listed):
    fill([f"cache {'warm ' * (n % 3)}{'entry ' * (n % 7)}{n}" for n in range(100)])
    assert listed("warm cache")[:10] == found("warm cache")


def test_pages_positions_and_ids_agree(store, fill):
    ids = fill([f"note {n}" for n in range(50)])[::-1]
    listing = store.browser.listing()
    assert (len(listing), listing.ids()) == (50, ids)
    assert [memory.id for memory in listing.page(45, 10)] == ids[45:]
    assert (listing.position(ids[17]), listing.position("ctx_none")) == (17, None)


def test_corrections_are_told(store):
    store.add("Staging runs on port 8443")
    assert store.browser.listing("stagnig port").corrections == {"stagnig": "staging"}


def test_related_memories_come_with_their_reasons_closest_first(store):
    old = store.add("Sessions use bcrypt")
    memory = store.add("Hash in src/Auth.py", topics=["Login"], supersedes=old.id)
    store.link(store.add("Never hash").id, "contradicts", memory.id)
    store.add("Lock after five tries", topics=["Login"])
    store.add("src/Auth.py is slow")
    store.add("Unrelated")
    assert [(other.text, reason) for other, reason in store.browser.related(memory.id)] == [
        ("Sessions use bcrypt", "supersedes"),
        ("Never hash", "contradicted by"),
        ("src/Auth.py is slow", "shares src/Auth.py"),
        ("Lock after five tries", "shares the topic Login"),
    ]
    [back] = store.browser.related(old.id)
    assert (back.memory.id, back.reason) == (memory.id, "superseded by")
    with pytest.raises(UnknownMemory):
        store.browser.related("ctx_none")
