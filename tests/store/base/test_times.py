import time

import pytest

from aimem.store import InvalidInput
from aimem.store.base.text import parse_duration, parse_instant, parse_since, short_span


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("45s", 45), ("2h", 7200), ("1W", 604800), ("1d12h", 129600), ("1.5h", 5400), (" 3 m ", 180)],
)
def test_durations_are_read_in_every_unit(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "2", "h", "-2h", "0s", "2 years", "9" * 30 + "w", "nan"])
def test_a_bad_duration_names_the_units(text):
    with pytest.raises(InvalidInput, match="s, m, h, d or w"):
        parse_duration(text)


@pytest.mark.parametrize(
    "value",
    [1930780800, 1930780800000, "1930780800", "2031-03-09", "2031-03-09 00:00:00"]
    + ["2031-03-09t00:00:00.123456789z", "2031-03-09T13:00:00+13:00"],
)
def test_an_instant_is_the_same_however_it_is_written(value):
    assert parse_instant(value) == 1930780800


@pytest.mark.parametrize("value", ["03/09/2031", "soon", -5, float("inf"), float("nan")])
def test_an_unclear_instant_is_refused(value):
    with pytest.raises(InvalidInput, match="is not a time"):
        parse_instant(value)


def test_since_takes_an_age_or_a_date():
    assert parse_since("2h", 10_000) == 2800
    assert parse_since("1970-01-02", 10_000) == 86400


def test_a_span_is_shown_in_its_largest_unit():
    assert [short_span(s) for s in (-3, 59, 61, 90_000, 4e7)] == ["0s", "59s", "1m", "1d", "1y"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Lima"])
def test_an_expiry_date_is_one_instant_in_every_zone(store, clock, monkeypatch, zone):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            memory = store.add("The certificate is pinned", ttl="2031-03-09")
            assert memory.expires_at == 1930780800
            clock.time = 1930780799
            assert store.search("certificate") and store.get(memory.id).state == "active"
            clock.time = 1930780800
            assert not store.search("certificate") and store.get(memory.id).state == "expired"
            assert memory.id not in store.briefs.compose().text
    finally:
        time.tzset()


def test_a_date_without_dashes_is_a_date():
    assert parse_instant("20310309") == parse_instant("2031-03-09")


def test_how_long_ago_needs_its_unit():
    with pytest.raises(InvalidInput, match="such as 2h"):
        parse_since("2", 1_800_000_000)
