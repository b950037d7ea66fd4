"""Whatever a file says, it is refused with a reason or harms no later command."""

import itertools
import json

import pytest

from aimem.store import InvalidInput
from aimem.store.base.model import KINDS, text_key
from aimem.store.memories.fields import clean_fields
from aimem.store.upkeep.causes import find_cause
from tests.support import lower_limit

VALUES = [None, True, -1, 2**62, 1e999, "", "x", [], ["x"], [[]], {"a": 1}]
NAMES = """command cause signature fix goal latest last wording to task taken_by open learned
    reported exit_code asleep_from faded count sessions files notes dropped lines
    expired_because""".split()  # noqa: SIM905
LINES = [
    {"section": section, name: value}
    for section in ("goal", "failures", [])
    for name in ("id", "text", "replaces")
    for value in ([], "x", None)
]
ANCHOR_KINDS = "path glob symbol flag command dependency version value span link odd".split()  # noqa: SIM905
SUBJECTS = ["", "-x", "../..", "/", "a:9-1", "README.md:1-99999999999999999999", "**/[", "a" * 5000]
SEEN = [{}, {"path": "README.md", "line": -5}, {"path": "../x", "name": "(", "commit": "0" * 40}]
SEEN += [{"path": "README.md", "line": 2**62, "value": "(", "form": "?", "said": "x"}]


def is_accepted(details):
    try:
        return bool(clean_fields({"details": details}))
    except InvalidInput:
        return False


def odd_details():
    """For each value, every detail that may have it, over what makes our code look at them."""
    signature = find_cause("make", "Error: no rule", None).signature
    for kind, (n, value) in itertools.product(KINDS, enumerate(VALUES)):
        text = f"Odd {kind} {n}"
        usual = {"signature": signature, "open": True, "wording": text_key(text), "lines": LINES}
        odd = {name: value for name in NAMES if is_accepted({name: value})}
        details = odd | usual if n % 2 else usual | odd
        about = {"tier": "ephemera", "task": "work", "session": f"s{n % 3}"}
        state = "hibernated" if n % 5 == 4 else "active"
        yield {"text": text, "kind": kind, "details": details, "state": state, **about}


def odd_anchors():
    for n, (kind, subject) in enumerate(itertools.product(ANCHOR_KINDS, SUBJECTS)):
        anchors = [
            {"kind": kind, "subject": subject or " x", "given": given, "seen": seen}
            for given, seen in itertools.product((True, False), SEEN)
        ]
        yield {"text": f"Anchored {n} to `{subject[:40]}`", "anchors": anchors}


@pytest.mark.parametrize("records", [odd_details, odd_anchors])
def test_nothing_imported_makes_a_later_command_fail(records, aimem, repo, monkeypatch):
    monkeypatch.setenv("AIMEM_DEBUG", "1")
    aimem("task", "start", "work")
    ids = [m["context_id"] for m in aimem.json("import", "-", stdin=json.dumps(list(records())))]
    failed = ("add", "Error: no rule", "--failed", "make")
    for command in [
        *[("--print",), ("--print", "--agent", "codex"), ("query", "--all", "--limit", "0")],
        *[("handoff", "--yes"), failed, failed, failed, ("verify", "--fix", "--dry-run")],
        *[("prune",), ("task", "list"), ("task", "done"), ("prune", "--yes"), ("export",)],
        *[("confirm", *ids), ("edit", ids[-1], "--text", "New"), ("log",), ("undo",)],
    ]:
        result = aimem(*command)
        assert result.code in (0, 1), (command[0], result.err)


@pytest.mark.parametrize(
    "record",
    [
        {"kind": "lesson", "details": {"count": "many"}},
        {"kind": "edits", "details": {"files": [[]]}},
        {"kind": "failure", "details": {"signature": {}}},
        {"kind": "failure", "details": {"anything": float("nan")}},
        {"pending": {"by": "codex", "changes": {"retracted": True}}},
        {"pending": {"by": "codex", "changes": {"pinned": True}}},
    ],
)
def test_what_our_code_could_not_read_is_refused_with_its_line(bring, record):
    with pytest.raises(InvalidInput, match="notes.json:1: "):
        bring({"text": "Odd", **record})


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("LINE_LIMIT", "a.md", "\r" * 11),
        ("BLOCK_LIMIT", "a.md", "|a" * 11 + "|\n" + "|-" * 11 + "|\n"),
        ("RECORD_LIMIT", "a.json", "{}" * 11),
        ("RECORD_LIMIT", "a.json", json.dumps({"memories": [{"text": "a"}] * 11})),
        ("BRACKET_LIMIT", "a.json", json.dumps({"text": "a", "other": [[]] * 11})),
    ],
)
def test_a_file_of_too_many_tiny_things_is_refused(bring, monkeypatch, limit, name, content):
    lower_limit(monkeypatch, limit, most=10)
    with pytest.raises(InvalidInput, match=f"{name}.* may hold at most 10 "):
        bring(content, name)


@pytest.mark.parametrize("limit", ["LINE_LIMIT", "BLOCK_LIMIT"])
def test_such_a_source_is_reported_and_hides_no_other(store, repo, monkeypatch, limit):
    lower_limit(monkeypatch, limit, most=10)
    repo.write({"CLAUDE.md": "- Again\n" * 11, "GEMINI.md": "Be brief"})
    assert [memory.text for memory in store.search()] == ["Be brief"]
    assert "may hold at most 10 " in str(*store.sources.problems())
