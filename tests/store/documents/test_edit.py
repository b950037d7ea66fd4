import random

import pytest

from aimem.store import InvalidInput, Refused
from aimem.store.documents.edit import Editor, NeedsEditor, Swap
from aimem.store.documents.forms import read
from aimem.store.documents.wording import edited
from tests.store.documents.generating import document


def editor_of(text, form="markdown"):
    return Editor(read(text, form), "CLAUDE.md")


def the(editor, words):
    return next(s for s in editor.original.statements if words in s.words)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("# A\n\n- a b\n\n## B\n\n- gone\n\n## C\n\n- c d\n", "# A\n\n- a b\n\n## C\n\n- c d\n"),
        ("# A\n\n- a b\n\n## B\n\n### C\n\ngone\n", "# A\n\n- a b\n"),
        ("A\n===\ngone\n\nB\n===\nb c\n", "B\n===\nb c\n"),
        ("Never:\n\n- gone\n\nAlways:\n\n- a b\n", "Always:\n\n- a b\n"),
        ("One.\n\nJobs:\n\n|a|b|\n|-|-|\n|gone|x|\n\nTwo.\n", "One.\n\nTwo.\n"),
        ("|a|b|\n|-|-|\n|gone|x|\n|c|d|\n", "|a|b|\n|-|-|\n|c|d|\n"),
        ("1. a b\n2. gone\n   - its child\n3. c d\n", "1. a b\n3. c d\n"),
        ("One.\n\n<bad>\n- gone\n</bad>\n\nTwo.\n", "One.\n\nTwo.\n"),
        ("## A\na b\n\n---\n\n## B\ngone\n\n---\n\n## C\nc\n", "## A\na b\n\n---\n\n## C\nc\n"),
        ("<!-- aimem: ignore -->\nIt is gone.\n\nSee `a.py`.\n", "See `a.py`.\n"),
        ("1. Never:\n- gone\n2. Ship it\n", "2. Ship it\n"),
        ("1. Never:\n- gone\n- a b\n", "1. Never:\n- a b\n"),
        ("## A\n\n- a b\n\n## B\n\nNever:\n\n### C\n\n- gone\n", "## A\n\n- a b\n"),
        ("It is gone. Never do any of these:\n- a b\n", "Never do any of these:\n- a b\n"),
        ("One.\r\n\r\nIt is gone.\r\n\r\nTwo.", "One.\r\n\r\nTwo."),
        (
            "Never do these:\n\n- commit keys\n\nIt is gone.\n\n- Sign your commits\n",
            "Never do these:\n\n- commit keys\n\n---\n\n- Sign your commits\n",
        ),
    ],
)
def test_a_removal_leaves_a_tidy_page(text, left):
    editor = editor_of(text)
    editor.remove([the(editor, "gone")])
    assert editor.text == left


@pytest.mark.parametrize(
    ("text", "new", "written"),
    [
        (
            "- old\n    1. a\n    2. b\n",
            "old\n- a\n- c\n- b",
            "- old\n    1. a\n    2. c\n    3. b\n",
        ),
        ("* old\n  * a\n", "old\n- a\n- b", "* old\n  * a\n  * b\n"),
        ("|A|B|\n|-|-|\n| old |  |\n", "A: old; B: a|b", "|A|B|\n|-|-|\n| old | a\\|b |\n"),
        (
            "|A|B|\n|-|-|\n| `old | x` | y |\n",
            "A: `old | x`; B: z",
            "|A|B|\n|-|-|\n| `old | x` | z |\n",
        ),
        ("# Never push old code\n", "Ask before a push", "# Ask before a push\n"),
        ("It is old.\n\n- a b\n", "It is new", "It is new\n\n---\n\n- a b\n"),
    ],
)
def test_a_rewording_keeps_the_shape(text, new, written):
    editor = editor_of(text)
    editor.reword(the(editor, "old"), new)
    assert editor.text == written


@pytest.mark.parametrize(
    ("text", "new"),
    [
        ("Tools:\n- old\n- make\n", "Banned: old"),
        ("Avoid these old habits.\n\n- a b\n", "Keep these habits."),
        ("It is old.\n\nSign commits.\n", "New.\n\n## Never"),
    ],
)
def test_a_rewording_that_would_change_another_statement_is_refused(text, new):
    editor = editor_of(text)
    with pytest.raises(NeedsEditor, match="CLAUDE.md:1"):
        editor.reword(the(editor, "old"), new)
    assert editor.text == text


@pytest.mark.parametrize("words", ["gone", "rm"])
def test_a_removal_that_would_regroup_a_list_around_its_fence_is_refused(words):
    editor = editor_of("Never:\n\n- gone\n\n```\nrm\n```\n\n- a b\n")
    with pytest.raises(Refused, match="would change the statements around it"):
        editor.remove([the(editor, words)])


def test_a_correction_may_reach_a_lead_in_but_not_break_a_page():
    editor = editor_of("In `src/`:\n- cart\n- tax\n\nRun `x`.\n\nLast.\n")
    editor.replace([Swap(1, 4, "src/", "lib/")])
    assert editor.now(the(editor, "tax")).context == ("In `lib/`:",)
    with pytest.raises(NeedsEditor, match="would break"):
        editor.replace([Swap(5, 7, ".", ":")])


def test_a_line_can_leave_a_fence_but_the_fence_must_stay_whole():
    editor = editor_of("Run:\n```\nmake a\nmake b\n```\n\nLast.\n")
    with pytest.raises(NeedsEditor):
        editor.drop_lines(the(editor, "make"), range(5, 6))
    editor.drop_lines(the(editor, "make"), range(3, 4))
    assert editor.text == "Run:\n```\nmake b\n```\n\nLast.\n"


@pytest.mark.parametrize(
    ("text", "under", "lead_ins", "written"),
    [
        ("## A\n* a\n## B\n* b\n", ["a"], [], "## A\n* a\n* New rule\n## B\n* b\n"),
        (
            "## A\r\n\r\n1. a\r\n\r\n2. b",
            ["A"],
            [],
            "## A\r\n\r\n1. a\r\n\r\n2. b\r\n\r\n3. New rule",
        ),
        ("## A\n\nSome prose.\n", ["A"], [], "## A\n\nSome prose.\n\nNew rule\n"),
        ("## A\n\nNever:\n- a\n", ["A"], [], "## A\n\n- New rule\n\nNever:\n- a\n"),
        ("## A\n\nNever:\n- a\n", ["A"], ["Never:"], "## A\n\nNever:\n- a\n- New rule\n"),
        ("## A\n+ a\n", ["A"], ["Never:"], "## A\n+ a\n\nNever:\n\n+ New rule\n"),
        ("# S\n\n## Never\n- a\n", [], [], "# S\n\n- New rule\n\n## Never\n- a\n"),
        ("# S\n## A\n- a\n", ["B"], [], "# S\n## A\n- a\n\n## B\n\n- New rule\n"),
        ("## Empty\n", ["Empty"], [], "## Empty\n\n- New rule\n"),
        ("", [], [], "- New rule\n"),
    ],
)
def test_an_insertion_takes_the_style_of_its_place(text, under, lead_ins, written):
    editor = editor_of(text)
    editor.insert("New rule", under, lead_ins)
    assert editor.text == written


def test_an_insertion_asks_which_heading_is_meant():
    with pytest.raises(InvalidInput, match="A > Tests or B > Tests"):
        editor_of("## A\n### Tests\n- a\n## B\n### Tests\n- b\n").insert("New", ["Tests"])


def test_an_entry_is_added_as_hermes_would_add_it():
    editor = editor_of("A\n§\nB", "entries")
    editor.insert("C")
    assert editor.text == "A\n§\nB\n§\nC"


@pytest.mark.parametrize("seed", range(60))
def test_steps_add_up_and_spare_every_other_statement(seed):
    rng = random.Random(seed)
    editor = editor_of(text := document(rng))
    untouched = list(editor.original.statements)
    rng.shuffle(untouched)
    for n in range(min(4, len(untouched))):
        statement = untouched.pop()
        try:
            if n % 2:
                editor.remove([statement])
            else:
                editor.reword(statement, f"{statement.text} today.")
                editor.insert(f"Rule {n}", ["Later"])
        except Refused:
            untouched.insert(0, statement)
    assert edited(text, editor.edits) == editor.text
    for statement in untouched:
        if now := editor.now(statement):
            assert (now.text, now.context) == (statement.text, statement.context)
        else:  # A lead-in, which went with all that it introduced.
            led = [s for s in editor.original.statements if statement.words in s.context]
            assert any(editor.now(each) is None for each in led)
