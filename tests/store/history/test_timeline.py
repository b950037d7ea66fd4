import hashlib

from hypothesis import given
from hypothesis import strategies as st

from aimem.store.history import FieldChange, diff_words


def test_the_log_says_who_changed_what_and_at_which_commit(store, repo, clock):
    memory = store.add("Use bcrypt")
    head = repo.commit()
    repo.write({"README.md": "uncommitted\n"})
    clock.advance("1h")
    store.acting_as("codex", "s1").edit(memory.id, text="Use argon2id")
    edit, add = store.history.log(memory.id)
    assert (edit.author, edit.session, edit.time, edit.commit) == ("codex", "s1", clock.time, head)
    assert edit.changes == (FieldChange("text", "Use bcrypt", "Use argon2id"),)
    assert (add.text, edit.parent) == ("Use bcrypt", add.id)
    assert edit.diff_hash == hashlib.sha256(f"{repo.git('diff', 'HEAD')}\n".encode()).hexdigest()


def test_the_log_is_filtered_by_agent_session_and_time(store, clock):
    store.acting_as("codex", "s1").add("One")
    clock.advance("2h")
    store.acting_as("codex", "s2").add("Two")
    store.add("Three")

    def texts(**filters):
        return [entry.text for entry in store.history.log(**filters)]

    assert texts() == ["Three", "Two", "One"]
    assert texts(by="Codex") == ["Two", "One"]
    assert texts(session="s1") == texts(until="1h") == ["One"]
    assert texts(since="1h", limit=1) == ["Three"]


def test_a_word_diff_marks_whole_words():
    assert diff_words("Use bcrypt here", "Use argon2id here") == [
        ("same", "Use "),
        ("removed", "bcrypt"),
        ("added", "argon2id"),
        ("same", " here"),
    ]


@given(st.text(), st.text())
def test_a_word_diff_holds_both_texts(before, after):
    pieces = diff_words(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after
