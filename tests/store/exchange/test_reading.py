import gzip
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.base.errors import IMPORT_LIMIT, MB
from tests.support import lower_limit

NOTES = [
    {
        "text": "Café opens at 9",
        "tier": "decision",
        "topics": ["food", "hours"],
        "timestamp": 1.7e9,
    },
    {"text": "Tea is free"},
]
LINES = "\n".join(json.dumps(note, ensure_ascii=False) for note in NOTES)


def respelt(**first):
    return json.dumps([first, NOTES[1]])


VARIANTS = {
    "array": json.dumps(NOTES, indent=2),
    "lines": LINES,
    "blank lines and CRLF": "\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "CR": LINES.replace("\n", "\r"),
    "BOM": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "Windows-1252": LINES.encode("cp1252"),
    "in a code fence": f"```json\n{LINES}\n```\n",
    "gzip": gzip.compress(LINES.encode()),
    "letter case": respelt(
        Text="Café opens at 9", TIER="Decision", Topics=["food", "hours"], TimeStamp=1.7e9
    ),
    "milliseconds": respelt(**NOTES[0] | {"timestamp": 1_700_000_000_000}),
    "ISO time": respelt(**NOTES[0] | {"timestamp": "2023-11-14T23:13:20+01:00"}),
    "topics in one string": respelt(**NOTES[0] | {"topics": "food, hours"}),
    "decision alone": respelt(
        decision="Café opens at 9", topics="food;hours", timestamp="1700000000"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_json_as_people_save_it_gives_the_same_memories(bring, everything, variant):
    bring(VARIANTS[variant], name="named otherwise.txt")
    assert everything().keys() == {"Café opens at 9", "Tea is free"}
    cafe = everything()["Café opens at 9"]
    assert (cafe.tier, cafe.topics, cafe.updated_at) == ("decision", ("food", "hours"), 1.7e9)


def test_markdown_is_split_into_statements(bring, everything):
    bring("# Style\n\n* Use tabs\n* [Links](x.md) are fine\n", name="notes.md")
    assert everything().keys() == {"Use tabs", "[Links](x.md) are fine"}
    assert everything()["Use tabs"].topics == ("Style",)


def test_a_stream_is_read_too(store, everything):
    store.exchange.import_files(io.BytesIO(b'{"text": "Alone"}'))
    assert everything().keys() == {"Alone"}


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ('{"text": "x", "tier": "banana"}', "notes.json:3: 'banana' is not a tier"),
        ('{"text": "x", "timestamp": "03/04/2031"}', "notes.json:3: timestamp: .* is not a time"),
        ('{"text": "x", "pinned": "maybe"}', "notes.json:3: pinned: Expected true or false"),
        ('{"rationale": "no text"}', "notes.json:3: A memory needs some text"),
        ('{"text": ', "notes.json:3: This is not valid JSON"),
        ("7", "notes.json:3: Expected an object"),
        ('{"text": "' + "x" * 70_000 + '"}', "notes.json:3: A memory may be at most 64 kB"),
        ("[" * 100_000, "nests too deeply"),
        ('{"text": "x", "details": ' + '{"a":' * 50 + "1" + "}" * 51, "nest at most"),
        ('{"text": ' + "9" * 5000 + "}", "too long to read"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_import_names_file_line_and_cause_and_changes_nothing(bring, store, bad, told):
    with pytest.raises(InvalidInput, match=told):
        bring(f"{LINES}\n{bad}")
    assert store.history.log() == []


def test_a_missing_file_and_an_empty_folder_are_named(store, tmp_path):
    with pytest.raises(InvalidInput, match="absent.json: No such file"):
        store.exchange.import_files(tmp_path / "absent.json")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InvalidInput, match="holds no Markdown or JSON"):
        store.exchange.import_files(tmp_path / "empty")


def test_an_import_past_the_limit_is_refused_unread(store, tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(IMPORT_LIMIT.size + 1)
    with pytest.raises(InvalidInput, match="at most 200 MB"):
        store.exchange.import_files(tmp_path / "huge.json")


def test_a_small_gzip_of_something_huge_is_refused(bring, monkeypatch):
    lower_limit(monkeypatch, "IMPORT_LIMIT", size=MB)
    with pytest.raises(InvalidInput, match="at most 1 MB"):
        bring(gzip.compress(b" " * 3 * MB))


def test_front_matter_cannot_multiply_itself(bring):
    with pytest.raises(InvalidInput, match="alias"):
        bring("---\ncontext_id: ctx_000000000000\na: &a [1]\nb: [*a, *a]\n---\nText\n", name="x.md")


def test_a_link_in_a_folder_pulls_in_nothing_from_outside(store, everything, tmp_path):
    folder = tmp_path / "wiki"
    folder.mkdir()
    (folder / "own.md").write_text("Inside\n")
    (tmp_path / "private.md").write_text("Outside\n")
    (folder / "link.md").symlink_to(tmp_path / "private.md")
    store.exchange.import_files(folder)
    assert everything().keys() == {"Inside"}


KEYS = """text decision tier state pinned topics links anchors details pending timestamp expires_at
source kind context_id global entityType name observations relationType from to ts project title
session sessions exported_at content relation memories""".split()  # noqa: SIM905
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=12,
)


@given(st.lists(st.dictionaries(st.sampled_from(KEYS), json_values, max_size=4), max_size=2))
def test_any_json_is_read_or_refused(store, objects):
    for content in (objects, [{"text": "x"} | each for each in objects]):
        with suppress(InvalidInput):
            imported = store.exchange.import_files(io.BytesIO(json.dumps(content).encode()))
            assert len(store.exchange.memories(imported)) == len(
                {*imported.added, *imported.updated}
            )
            assert store.briefs.compose().text


@given(
    st.sampled_from(["context_id: x", "permalink: p\ntype: note", "tier: semantic", "a: b"]),
    st.text("ab:-[]{}#&*!|>'\" \n", max_size=30),
    st.text("ab-[]()#=` \n", max_size=40),
)
def test_any_page_is_read_or_refused(store, marker, front, body):
    with suppress(InvalidInput):
        content = io.BytesIO(f"---\n{marker}\n{front}\n---\n{body}".encode())
        imported = store.exchange.import_files(content, dry_run=True)
        assert all(memory.text for memory in imported.preview)
