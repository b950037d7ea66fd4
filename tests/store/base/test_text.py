from hypothesis import given
from hypothesis import strategies as st

from aimem.store.base.text import head_and_tail, one_line, printable, without_colours


def test_what_a_terminal_would_obey_is_replaced():
    hostile = "a\x1b]52;c;aGk=\x07b\x9b2J\u202ec\rd"
    assert printable(hostile) == "a\ufffd]52;c;aGk=\ufffdb\ufffd2J\ufffdc\ufffdd"


def test_ordinary_text_is_left_alone():
    text = "tab\there\n毎晩 👩\u200d💻 naïve\u00a0[bold]"
    assert printable(text) == text


def test_one_line_folds_white_space_and_marks_a_cut():
    assert one_line("one\n  two three", 8) == "one two…"


def test_colours_are_dropped_from_output():
    assert without_colours("\x1b[1;31merror\x1b[0m: \x1b]8;;x\x07link") == "error: link"


@given(st.text(min_size=1), st.integers(20, 200))
def test_cut_output_fits_and_keeps_its_ends(text, size):
    cut = head_and_tail(f"<{text * 20}>", size)
    assert len(cut.encode()) <= size
    assert cut.startswith("<") and cut.endswith(">")
