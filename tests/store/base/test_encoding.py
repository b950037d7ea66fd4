import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput
from aimem.store.base.text import decode, split_lines

TEXT = "- Café notes – “quoted”\r\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("cp1252"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
    ],
)
def test_every_common_encoding_gives_the_same_text(content):
    assert decode(content).text == TEXT


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Notes\nЗапускайте тесты", "cp1251"),
        ("部署前先运行测试，不要直接推送到主分支。", "gbk"),
        ("デプロイの前に必ずテストを実行してください。", "cp932"),
        ("\x1b[31mred\x1b[0m", "utf-8"),
        ("a ~{name~} and +AGE-", "utf-8"),
    ],
)
def test_other_scripts_and_odd_signs_are_read_and_written_as_they_were_saved(text, codec):
    decoded = decode(text.encode(codec))
    assert (decoded.text, decoded.encode(text)) == (text, text.encode(codec))


def test_a_file_in_two_encodings_keeps_every_byte():
    content = TEXT[:8].encode() + TEXT[8:].encode("cp1252")
    decoded = decode(content)
    assert decoded.text.endswith(TEXT[8:]) and decoded.encode(decoded.exact) == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\0IHDR", "a.md: It is not a text file"),
        ("one\ntwo".encode("utf-16")[:-1], "a.md: Line 2 is not valid utf-16"),
    ],
)
def test_what_would_be_misread_is_refused(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        decode(content, "a.md")


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(InvalidInput, match="'→' cannot be written .* cp1252"):
        decode(b"caf\xe9").encode("a → b")


@given(st.binary() | st.text().map(lambda text: text.encode("utf-16")))
def test_whatever_is_read_encodes_back_to_its_bytes(content):
    try:
        decoded = decode(content)
    except InvalidInput:
        return
    assert decoded.bom + decoded.encode(decoded.exact) == content
    assert decoded.offset(len(decoded.text)) == len(content)


def test_lines_end_only_where_an_editor_ends_them():
    assert split_lines("a\r\nb\rc\n\nd\x0ce\u2028f") == ["a", "b", "c", "", "d\x0ce\u2028f"]
