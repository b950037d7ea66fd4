"""What an agent is told when it reads or edits a file, or asks about a path."""

import os

import pytest

from aimem.store import InvalidInput
from aimem.store.agents.vendor import SessionEvent

TAX = "def compute_vat(price):\n    return price\n"


@pytest.fixture
def touch(repo, store):
    repo.commit({"src/shop/tax.py": TAX, "src/shop/cart.py": "from tax import compute_vat\n"})

    def touched(*files, agent="claude", session="s1", **fields):
        event = SessionEvent("touch", files=files, **fields)
        return store.acting_as(agent, session).sessions.context_for(event)

    return touched


def test_a_files_note_comes_once_a_session(repo, store, touch):
    store.add("Round half up", anchors=["src/shop/tax.py"])
    assert touch("src/shop/cart.py") == touch("README.md", "missing.py", "../outside") == ""
    assert "## Notes on src/shop/tax.py\n" in touch(str(repo.root / "src/shop/tax.py"))
    assert touch("src/shop/tax.py") == ""
    assert "Round half up" in touch("tax.py", session="s2", directory=str(repo.root / "src/shop"))
    assert "Round half up" in touch("src/shop/tax.py", subagent="explorer")
    assert touch("src/shop/tax.py", subagent="explorer") == ""


def test_what_the_brief_gave_or_the_session_wrote_is_not_repeated(store, touch):
    store.add("Round half up", anchors=["src/shop/tax.py"])
    session = store.acting_as("claude", "s1")
    assert "Round half up" in session.sessions.context_for(SessionEvent("start"))
    session.add("Rates change in April", anchors=["src/shop/tax.py"])
    assert touch("src/shop/tax.py") == ""
    store.add("Zero is a rate too", anchors=["src/shop/tax.py"])
    assert "Zero is a rate" in touch("src/shop/tax.py")


def test_notes_on_a_symbol_come_with_the_file_that_defines_it(repo, store, touch):
    repo.commit({"GEMINI.md": "- `compute_vat()` takes cents\n"})
    store.add("`compute_vat()` must stay pure")
    assert touch("src/shop/cart.py") == ""
    text = touch("src/shop/tax.py")
    assert "takes cents" in text and "stay pure" in text


def test_notes_on_a_folder_follow_those_on_the_file(store, touch):
    store.add("All of `src/shop/` deals in cents")
    store.add("Round half up in `src/shop/tax.py`")
    store.add("Code is in `src/`")
    store.add("Keep imports absolute", anchors=["src"])
    text = touch("src/shop/tax.py")
    assert text.index("half up") < text.index("in cents") < text.index("absolute")
    assert "Code is in" not in text
    assert touch("src/shop/cart.py") == ""


def test_a_note_follows_its_file_to_a_new_name(repo, store, touch):
    note = store.add("Round half up in `src/shop/tax.py`")
    repo.git("mv", "src/shop/tax.py", "src/shop/vat.py")
    repo.commit()
    assert store.get(note.id).check.status == "moved"
    assert "is now `src/shop/vat.py`" in touch("src/shop/vat.py")


def test_a_note_on_a_namesake_an_expired_one_and_a_skill_stay_silent(repo, store, touch):
    skill = "---\nname: vat\ndescription: VAT\n---\nRewrite `src/shop/tax.py`\n"
    repo.commit({"cart.py": "", ".claude/skills/vat/SKILL.md": skill})
    store.add("`cart.py` is a stub")
    store.expire(store.add("Round down", anchors=["src/shop/tax.py"]).id)
    assert touch("src/shop/cart.py", "src/shop/tax.py") == ""
    assert "is a stub" in touch("cart.py")


def test_a_folders_file_goes_to_an_agent_that_will_not_load_it(repo, touch):
    repo.commit({"src/shop/CLAUDE.md": "- Never use floats\n"})
    assert touch("src/shop/tax.py") == touch("README.md", agent="codex") == ""
    assert "### src/shop/CLAUDE.md\n" in touch("src/shop/tax.py", agent="codex")
    assert touch("src/shop/cart.py", agent="codex") == ""
    assert touch("src/shop/CLAUDE.md", agent="codex", session="s2") == ""


def test_a_rule_is_explained_by_the_file_that_it_matches(repo, store, touch):
    repo.commit({".cursor/rules/py.mdc": "---\nglobs: *.py\n---\n- Annotate everything\n"})
    text = store.briefs.compose(path="src/shop/tax.py", explain=True).text
    assert "everything\n  # Its file applies to src/shop/tax.py." in text


def test_a_file_that_comes_with_the_touch_is_corrected(repo, touch):
    repo.commit(
        {"src/shop/CLAUDE.md": "- Never use floats\n- See `docs/vat.md`\n"} | {"docs/vat.md": "VAT"}
    )
    repo.commit({"docs/vat.md": None})
    text = touch("src/shop/cart.py")
    assert "src/shop/CLAUDE.md:2: `docs/vat.md` is gone" in text and "floats" not in text
    assert touch("src/shop/tax.py") == ""


def test_an_edit_that_outdates_a_loaded_line_brings_its_correction(repo, touch):
    repo.commit(
        {"CLAUDE.md": "- `MAX_ITEMS` in `limits.py` is 30\n", "limits.py": "MAX_ITEMS = 30\n"}
    )
    assert touch("limits.py") == ""
    repo.write({"limits.py": "MAX_ITEMS = 500\n"})
    assert "CLAUDE.md:1:" in (text := touch("limits.py")) and "500" in text
    assert touch("limits.py") == ""


def test_only_a_few_come_and_the_rest_do_not_trickle_out(store, touch):
    for name in "abcdefghijkl":
        store.add(f"Mind {name * 5}", anchors=["src/shop/tax.py"])
    text = touch("src/shop/tax.py")
    assert text.count("\n- [") == 6 and "6 left out; `recall` with a path" in text
    assert touch("src/shop/tax.py") == ""
    assert len(store.briefs.compose(path="src/shop/tax.py").memories) == 12


def test_notes_on_a_file_that_contradict_are_marked(store, touch):
    for queue in ("Redis", "NATS"):
        store.add(f"The queue is {queue}", anchors=["src/shop/cart.py"])
    assert touch("src/shop/cart.py").count("In conflict") == 2


def test_a_note_on_a_file_is_marked_with_a_rival_that_names_no_file(repo, store, touch):
    repo.commit({"CLAUDE.md": "- The queue is Redis\n"})
    store.add("The queue is NATS", anchors=["src/shop/cart.py"])
    assert "(CLAUDE.md:1): “The queue is Redis”" in touch("src/shop/cart.py")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(repo, store, touch):
    os.mkfifo(repo.root / "pipe")
    assert touch("pipe") == ""
    assert "Nothing is remembered about pipe" in store.briefs.compose(path="pipe").text


def test_a_path_may_be_asked_for_in_any_spelling(repo, store, touch, aimem):
    store.add("Round half up", anchors=["src/shop/tax.py"])
    store.add("Rates change in April", anchors=["src/shop/tax.py"])
    store.add("Round corners in the logo")
    for path in ("src/shop/tax.py", "./shop/tax.py", repo.root / "src/shop/tax.py", "shop", "."):
        text = aimem.print("--path", path, "-C", "src")
        assert "half up" in text and "April" in text and "logo" not in text, path
    narrowed = store.briefs.compose("round", path="src/shop/tax.py")
    assert [memory.text for memory in narrowed.memories] == ["Round half up"]
    for path, cause in (("../other", "outside this workspace"), ("a\0b", "not a path")):
        with pytest.raises(InvalidInput, match=cause):
            store.briefs.compose(path=path)
