"""Fixes, evidence, and the background check."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimem.store import Refused

AUTH = "def hash_password(secret):\n    salt = make_salt()\n    return argon2(secret, salt)\n"
MOVE = {"src/auth.py": None, "lib/auth.py": AUTH}
ROUNDS = itertools.count()


def fix(store):
    plan = store.review.plan_fix(store.review.verify())
    store.review.apply(plan)
    return plan


@settings(max_examples=12)
@given(
    words=st.lists(st.text("abé *_\t", max_size=12), min_size=2, max_size=2),
    ending=st.sampled_from(["\n", "\r\n"]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    last=st.booleans(),
)
def test_a_fix_changes_only_the_path_and_undo_restores_every_byte(
    repo, store, aimem, words, ending, codec, last
):
    round = next(ROUNDS)
    old, new, code = f"src/m{round}.py", f"lib/m{round}.py", f"unique = {round}\n"
    lines = ["# Notes  ", "", f"- x{words[0]} `{{}}` {words[1]}", f"- Not {old}.bak", "\ttabbed"]
    template = ending.join(lines) + ending * last
    repo.commit({old: code, "CLAUDE.md": template.format(old).encode(codec)})
    repo.commit({old: None, new: code})
    fix(store)
    assert (repo.root / "CLAUDE.md").read_bytes() == template.format(new).encode(codec)
    assert aimem("undo").code == 0
    assert (repo.root / "CLAUDE.md").read_bytes() == template.format(old).encode(codec)


def test_something_deleted_is_never_given_a_target(repo, store):
    notes = "Billing is in `src/billing.py`\n"
    repo.commit({"src/billing.py": AUTH, "src/config.py": "A = 1\n", "CLAUDE.md": notes})
    repo.commit({"src/billing.py": None})
    plan = fix(store)
    assert (plan.ids, plan.unfixed[0].finding.status) == ((), "gone")
    assert repo.read("CLAUDE.md") == notes


def test_a_value_is_rewritten_but_not_its_twin_nor_a_rule(repo, store):
    notes = "- For 30 users, `WAIT_SECONDS` is {}\n- `WAIT_SECONDS` is 30, and must stay so\n"
    repo.commit({"a.py": "WAIT_SECONDS = 30\n", "CLAUDE.md": notes.format(30)})
    repo.commit({"a.py": "WAIT_SECONDS = 60\n"})
    assert "rule" in fix(store).unfixed[0].reason
    assert repo.read("CLAUDE.md") == notes.format(60)


def test_a_link_is_rewritten_from_its_own_folder(repo, store):
    repo.commit({"api/CLAUDE.md": "See [why](../docs/why.md#hashing)\n", "docs/why.md": AUTH})
    repo.commit({"docs/why.md": None, "api/notes/why.md": AUTH})
    fix(store)
    assert repo.read("api/CLAUDE.md") == "See [why](notes/why.md#hashing)\n"


def test_stored_memories_and_files_are_fixed_and_undone_together(repo, store, aimem):
    repo.commit({"src/auth.py": AUTH, "CLAUDE.md": "See `src/auth.py`\n"})
    memory = store.add("Hashing is in src/auth.py", anchors=["src/auth.py:hash_password"])
    repo.commit(MOVE)
    assert "+Hashing is in lib/auth.py" in fix(store).diff
    fixed = store.get(memory.id)
    assert [a.subject for a in fixed.anchors] == ["lib/auth.py:hash_password", "lib/auth.py"]
    assert not store.review.verify().memories
    aimem("undo")
    assert len(store.review.verify().stale) == 2


def test_a_plan_is_refused_once_its_memory_has_changed(repo, store):
    repo.commit({"src/auth.py": AUTH})
    memory = store.add("Hashing is in src/auth.py")
    repo.commit(MOVE)
    plan = store.review.plan_fix([memory.id])
    store.edit(memory.id, text="Salting is in src/auth.py")
    with pytest.raises(Refused, match="changed meanwhile"):
        store.review.apply(plan)


def test_evidence_is_the_code_while_it_holds_and_the_diff_once_it_is_gone(repo, store):
    repo.commit({"src/auth.py": "import os\n" + AUTH})
    memory = store.add("Call `hash_password`")
    code = store.review.evidence(memory, memory.check.findings[0])
    assert (code.path, code.language, code.line) == ("src/auth.py", "python", 2)
    repo.commit({"src/auth.py": "import os\n"})
    memory = store.get(memory.id)
    diff = store.review.evidence(memory, memory.check.findings[0])
    assert diff.language == "diff" and "-def hash_password(secret):" in diff.text


def test_deferred_reads_wait_for_the_background_check(repo, store):
    repo.commit({"src/auth.py": AUTH})
    memory = store.add("Hashing is in src/auth.py")
    store.review.defer()
    store.review.check_all()
    assert not store.review.disk_changed()
    repo.write({"src/auth.py": None})
    assert store.get(memory.id).check.status == "ok"
    assert [store.review.disk_changed(), store.review.disk_changed()] == [True, False]
    store.review.check_all()
    assert store.get(memory.id).check.status == "gone"
    assert store._core.verifier.known_statuses() == {memory.id: "gone"}
