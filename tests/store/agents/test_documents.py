import json
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.agents.config_edit import parse_config, rewrite_config
from aimem.store.base.text import diff_of

JSON, TOML, YAML = Path("s.json"), Path("s.toml"), Path("s.yaml")

keys = st.sampled_from(["a", "b", "c", "//", "é"])
values = st.recursive(
    st.none() | st.integers(2, 9) | st.sampled_from(["x", '"', ",]", "/* #", "\\"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
settings = st.dictionaries(keys, values, max_size=4)


@given(settings, settings, st.sampled_from([None, 2, "\t"]))
def test_any_json_can_be_changed_into_any_other(old, new, indent):
    text = "// Mine\n" + json.dumps(old, indent=indent) + " /* too */"

    changed = rewrite_config(JSON, text, new)

    assert parse_config(JSON, changed) == new
    assert changed.startswith("// Mine\n") and changed.endswith(" /* too */")


@given(settings, values, st.sampled_from([None, 2, 4]))
def test_adding_to_json_and_removing_again_gives_the_same_bytes(old, value, indent):
    text = json.dumps(old, indent=indent)
    assert rewrite_config(JSON, rewrite_config(JSON, text, old | {"new": value}), old) == text


@given(st.sampled_from([JSON, TOML, YAML]), st.text('{}[]":,=-#/*&!|\n\t a1\\'))
def test_any_text_is_either_parsed_or_refused_in_words(path, text):
    with suppress(InvalidInput):
        assert isinstance(parse_config(path, text), dict)


@pytest.mark.parametrize("unit", ['"', "/*", ", ", "[", '"\\', '{"a":'])
def test_hostile_repetition_is_refused(unit):
    with pytest.raises(InvalidInput, match="Cannot parse"):
        parse_config(JSON, "[" + unit * (2**16 // len(unit)))


@given(st.integers(0, 12), st.integers(0, 3), st.integers(0, 3))
def test_the_diff_of_a_stretch_is_the_diff_of_the_whole(at, removed, added):
    old = [f"line {number}" for number in range(12)]
    new = old[:at] + ["ours"] * added + old[at + removed :]

    whole = unified_diff(old, new, "a", "b", n=2, lineterm="")
    assert diff_of(old, new, "a", "b", 2) == "".join(f"{line}\n" for line in whole)
