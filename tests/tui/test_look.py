"""Drawing text, code and diffs."""

from hypothesis import given
from hypothesis import strategies as st

from aimem.store.base.text import printable
from aimem.tui.drawing import (
    contrasted,
    highlight,
    markdown,
    prose,
    prose_line,
    unified,
    with_matches,
)
from aimem.tui.timeline import word_diff

AWKWARD = st.lists(
    st.sampled_from(
        [
            "`",
            "**",
            "```py\n",
            "```",
            "\n",
            "\r",
            "\x1b[",
            "[/]",
            "--- ",
            "+++ ",
            "a ",
            "\x9b",
            "日",
        ]
    )
).map("".join)


def styled(content):
    return [content.plain[span.start : span.end] for span in content.spans if span.style]


@given(AWKWARD)
def test_any_text_is_drawn_with_no_control_character(text):
    for content in (prose(text), markdown(text), highlight(text, "python"), *unified(text)):
        assert printable(content.plain) == content.plain


def test_code_is_highlighted_without_a_character_changing():
    drawn = markdown("Run:\n```python\ndef pay():\n    return 1\n```\nThen `rest`.")
    assert drawn.plain == "Run:\n```python\ndef pay():\n    return 1\n```\nThen `rest`."
    assert {"def", "pay", "return", "1", "`rest`"} <= set(styled(drawn))


def test_a_match_lights_up_at_the_start_of_words_only():
    drawn = with_matches(prose("Port, report, sshPort, ssh_port"), ["port"])
    assert [span.start for span in drawn.spans] == [0, 17, 27]


def test_a_match_keeps_its_place_after_a_letter_whose_lower_case_is_longer():
    assert styled(with_matches(prose("İzmir port"), ["İzmir", "port", ""])) == ["İzmir", "port"]


def test_two_wordings_are_stressed_where_they_differ():
    first, second = contrasted("Indent with tabs", "Indent with spaces", "bold")
    assert (styled(first), styled(second)) == (["tabs"], ["spaces"])


def test_a_reworded_phrase_is_struck_out_whole_beside_its_replacement():
    assert styled(word_diff("Retry for one day.", "Retry for three days.")) == [
        "one day",
        "three days",
    ]


def test_a_diff_names_its_file_and_keeps_a_removed_rule():
    diff = "--- a/NOTES.md\n+++ b/NOTES.md\n@@ -1,2 +1 @@\n----\n kept\n"
    assert [row.plain for row in unified(diff)] == ["NOTES.md", "@@ -1,2 +1 @@", "----", " kept"]


def test_a_row_shows_a_links_words_without_its_target():
    assert prose_line("See [the model](https://a.test/b.md) first").plain == "See the model first"
    assert prose_line("Call `hooks[name](event)`").plain == "Call `hooks[name](event)`"
