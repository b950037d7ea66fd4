import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store.search.index import stem, stems, words


@pytest.mark.parametrize(
    ("text", "parts", "whole"),
    [
        ("hashPassword", ("hash", "password"), "hashpassword"),
        ("hash_password", ("hash", "password"), "hashpassword"),
        ("MAX_RETRIES", ("max", "retries"), "maxretries"),
        ("HTTPServer", ("http", "server"), "httpserver"),
        ("pre-commit", ("pre", "commit"), "precommit"),
        ("argon2id", ("argon", "2", "id"), "argon2id"),
        ("URLs", ("urls",), None),
        ("3f2a1c9", ("3f2a1c9",), None),
        ("C++", ("c++",), None),
        ("Größe", ("grosse",), None),
        ("ＡＰＩ", ("api",), None),
        ("cafe\u0301", ("cafe",), None),
        ("हिन्दी", ("हिन्दी",), None),
    ],
)
def test_a_word_is_folded_and_an_identifier_is_both_split_and_whole(text, parts, whole):
    [word] = words(text)
    assert (word.parts, word.whole) == (parts, whole)


def test_scripts_without_spaces_are_read_in_pairs():
    assert stems("API削除する") == ["api", "削除", "除す", "する"]


def test_stems_agree_with_sqlites_porter_stemmer():
    prose = Path(re.__file__).parent.parent.joinpath("argparse.py").read_text(encoding="utf-8")
    listed = sorted(set(re.findall("[a-z]{4,}", prose)))
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(x, tokenize='porter ascii')")
        db.execute("CREATE VIRTUAL TABLE v USING fts5vocab(t, instance)")
        db.execute("INSERT INTO t VALUES (?)", (" ".join(listed),))
        theirs = [term for (term,) in db.execute("SELECT term FROM v ORDER BY offset")]
    assert len(listed) > 500
    assert [stem(word) for word in listed] == theirs


@given(st.text())
def test_a_stem_is_one_token_to_sqlite_whatever_the_text(text):
    for word in words(text):
        for found in (*word.stems, word.whole_stem or "x"):
            assert re.fullmatch(r"[a-z0-9+#\x80-\U0010ffff]+", found)
            assert found.split() == [found]
