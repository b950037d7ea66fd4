"""A program written against any release keeps working: what it promised may only grow."""

import pytest

from aimem.store import Store
from tests.promises import commands, library
from tests.promises.listing import FOLDER, SURVEYS, promised
from tests.promises.surface import broken

RELEASES = sorted(path.name for path in FOLDER.iterdir())


@pytest.mark.parametrize("section", SURVEYS)
def test_what_each_release_promised_is_kept(section):
    found = SURVEYS[section]()
    for release in RELEASES:
        assert broken(promised(release, section), found) == [], release


@pytest.mark.parametrize("release", RELEASES)
def test_each_released_action_can_be_given_a_key(release):
    keys = promised(release, "keys")
    assert broken(keys, commands.actions(keys["actions"].split())) == []


def test_an_action_that_went_is_noticed():
    found = commands.actions(["memory.pin", "memory.went"])
    assert broken({"actions": "memory.pin memory.went"}, found) == ["actions lost memory.went"]


def test_a_renamed_argument_is_noticed(monkeypatch):
    get = Store.get
    monkeypatch.setattr(Store, "get", lambda self, key: get(self, key))
    faults = broken(promised(RELEASES[0], "python"), library.survey())
    assert faults == ["store.get was (id) and is (key)"]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a, *, b=1)", "(a, b=1)", True),
        ("(*, a, b=1)", "(*, b=1, a=0)", True),
        ("(*ids)", "(*names, write=False)", True),
        ("(a, b=1)", "(a, c=2, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b=1)", "(a, /, b=1)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=None)", "(a, b)", False),
        ("(a, *, b=1)", "(a)", False),
        ("(a)", "(a, *, b)", False),
        ("(*ids)", "(ids=())", False),
        ("(*ids)", "(write=False, *ids)", False),
        ("[a b]", "[a b c]", True),
        ("[a b]", "[a c b]", False),
        ("[a b]", "[a]", False),
        ("a b:int", "c b:int a", True),
        ("a b:int", "a b:str", False),
        ("--pin", "--pin=", False),
    ],
)
def test_only_an_addition_keeps_a_promise(old, new, kept):
    assert (broken({"it": old}, {"it": new, "more": "x"}) == []) == kept
    assert broken({"it": old}, {}) == ["it is gone"]
