import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.search.query import Filter, Query, parse

NOW = 1_000_000
PIECES = (*' "!:*()-^\\\0\udc80', "tier:", "is:", "file:", "since:", "topic:", "by:", "ctx_1")
PIECES += ("fact", "stale", "AND", "NEAR", "port", "削", "2h", "'", "%", "../", "_", "é")


def test_each_part_of_the_language_is_told_apart():
    assert parse(
        'port "blue green" !nginx !"old way" Tier:facts !is:pinned since:1h', NOW
    ) == Query(
        "port",
        ("blue green",),
        ("nginx", '"old way"'),
        (Filter("tier", "fact"), Filter("is", "pinned", True), Filter("since", str(NOW - 3600))),
    )


def test_a_filter_takes_a_quoted_value():
    assert parse('topic:"Code style"', NOW).filters == (Filter("topic", "Code style"),)


@pytest.mark.parametrize(
    "text",
    [
        "tier:",
        "tier:fa",
        "is:pin",
        "since:2",
        '"open',
        "!",
        "!=",
        "http://x",
        "a::b",
        "ctx_manager",
    ],
)
def test_anything_half_typed_or_unknown_is_plain_text(text):
    assert parse(text, NOW) == Query(text)


def test_a_query_past_the_limit_is_refused_by_name(store):
    with pytest.raises(InvalidInput, match="4 kB"):
        store.search("x" * 5000)


@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_no_query_is_an_error(store, query):
    if not store.search():
        store.add("Staging runs on port 8443")
    assert len(store.search(query, explain=True)) <= 1
    assert len(store.browser.listing(query).page(0, 5)) <= 1


@pytest.mark.parametrize(
    "unit", ["a", "a-", "aB", "a1", '"', "a.", "`a", "削", "!x ", "by:x ", "y "]
)
def test_hostile_repetition_is_indexed_and_sought(store, unit):
    size = len(unit.encode())
    memory = store.add("needle " + unit * (60_000 // size))
    store.search(unit * (4000 // size))
    assert [found.id for found in store.search("needle")] == [memory.id]
