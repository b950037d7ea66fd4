"""Verdicts as answers are read: uncommitted work, branches, clones, confirming, and the cache."""

import json
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput, Store
from aimem.store.verify.blobs import Git
from aimem.store.verify.discovery import claims_in_text
from aimem.store.verify.verdicts import is_withheld

TAX = "def tax_rate(region):\n    rates = load()\n    return rates[region]\n"
LINES = "".join(f"line_{n} = {n}\n" for n in range(1, 21))


@pytest.fixture
def fact(repo, store):
    repo.commit({"lib/tax.py": TAX})
    return store.add("Tax rules are in lib/tax.py")


def status(store, memory):
    return store.get(memory.id).check.status


def test_an_uncommitted_deletion_withholds_a_fact_until_it_is_restored(repo, aimem, fact):
    assert "Tax rules" in aimem.print()
    repo.write({"lib/tax.py": None})
    assert "Tax rules" not in aimem.print()
    repo.git("restore", "lib/tax.py")
    assert "Tax rules" in aimem.print()


def test_switching_branches_changes_the_answer_and_writes_no_event(repo, aimem, fact):
    log = aimem.json("log")
    repo.git("switch", "-qc", "untaxed")
    repo.commit({"lib/tax.py": None})
    assert "Tax rules" not in aimem.print()
    repo.git("switch", "-q", "main")
    assert "Tax rules" in aimem.print()
    assert aimem.json("log") == log


def test_an_uncommitted_move_is_traced(repo, store, fact):
    repo.write({"lib/tax.py": None, "billing/vat.py": TAX})
    assert store.get(fact.id).check.findings[0].now == "billing/vat.py"


@pytest.mark.parametrize("committed", [True, False])
def test_a_file_of_another_worktree_is_elsewhere(repo, store, tmp_path, committed):
    other = repo.worktree(tmp_path / "b", "taxes")
    (other.commit if committed else other.write)({"lib/tax.py": TAX})
    with Store.open(other.root) as there:
        memory = there.add("Tax rules are in lib/tax.py")
        assert (status(store, memory), status(there, memory)) == ("elsewhere", "ok")


def test_rules_pins_and_decisions_are_never_withheld(repo, store, fact):
    rule = store.add("Never edit lib/tax.py")
    decision = store.add("Keep rates in lib/tax.py", tier="decision")
    pin = store.add("Read lib/tax.py", pinned=True)
    repo.write({"lib/tax.py": None})
    memories = [store.get(memory.id) for memory in (fact, rule, decision, pin)]
    assert {memory.check.status for memory in memories} == {"gone"}
    assert [is_withheld(memory) for memory in memories] == [True, False, False, False]


def test_a_standing_verdict_runs_no_subprocess(repo, store, fact, monkeypatch):
    symbol = store.add("Call `tax_rate`")
    repo.commit({"lib/tax.py": "pass\n"})
    assert [status(store, memory) for memory in (fact, symbol)] == ["ok", "gone"]
    with Store.open(repo.root) as reopened:
        monkeypatch.setattr(subprocess, "Popen", None)
        assert [status(reopened, memory) for memory in (fact, symbol)] == ["ok", "gone"]


def test_verify_notices_a_symbol_that_returns_in_a_distant_file(repo, store):
    repo.commit({"lib/tax.py": TAX, "far/away/b.py": ""})
    store.add("Call `tax_rate`")
    repo.write({"lib/tax.py": ""})
    assert store.review.verify().stale
    repo.write({"far/away/b.py": TAX})
    assert not store.review.verify().stale


def test_what_there_is_no_time_for_stays_unchecked(repo, store, fact):
    unchecked = store._core.scope.memories_with("id", [fact.id])
    repo.write({"lib/tax.py": None})
    assert (
        store._core.verifier.checked(unchecked, deadline=time.monotonic())[0].check.status
        == "unchecked"
    )
    assert status(store, fact) == "gone"


def test_verdicts_are_known_when_the_cache_cannot_be_written(repo, store, fact):
    store._core.cache.close()
    store.home.cache.unlink()
    store.home.cache.mkdir()
    repo.write({"lib/tax.py": None})
    assert status(store, fact) == "gone"
    assert store._core.verifier.known_statuses() == {fact.id: "gone"}


def test_a_confirmation_holds_until_the_disk_changes_again(repo, store):
    repo.commit({"a.py": "MAX_RETRIES = 3\n"})
    memory = store.add("`MAX_RETRIES` is 3")
    repo.write({"a.py": "MAX_RETRIES = 40\n"})
    assert status(store, memory) == "moved"
    assert store.confirm(memory.id)[0].check.status == "ok"
    repo.write({"a.py": "MAX_RETRIES = 500\n"})
    assert status(store, memory) == "moved"


def test_confirming_a_mirrored_line_lapses_when_it_is_reworded(repo, store):
    repo.commit({"lib/tax.py": TAX, "CLAUDE.md": "- All of the tax rules are in `lib/tax.py`\n"})
    repo.commit({"lib/tax.py": None})
    (memory,) = store.review.verify().stale
    assert store.confirm(memory.id)[0].check.status == "ok"
    repo.write({"CLAUDE.md": "- Most of the tax rules are in `lib/tax.py`\n"})
    assert store.review.verify().stale


def test_an_edit_silences_no_finding(repo, store, fact):
    repo.write({"lib/tax.py": None})
    assert store.edit(fact.id, text="VAT is in lib/tax.py").check.status == "gone"
    assert store.edit(fact.id, text="VAT is not ours").check.status == "unchecked"
    assert store._core.verifier.known_statuses() == {}


def test_a_given_span_follows_the_code_and_notices_an_edit(repo, store):
    repo.commit({"a.py": LINES})
    memory = store.add("These are tuned", anchors=["a.py:5-8"])
    repo.write({"a.py": "\n\n\n" + LINES})
    (finding,) = store.get(memory.id).check.findings
    assert (finding.status, finding.path_line) == ("ok", 8)
    repo.write({"a.py": "\n\n\n" + LINES.replace("= 6", "= 60")})
    assert status(store, memory) == "changed"
    (confirmed,) = store.confirm(memory.id)
    assert (confirmed.check.status, confirmed.anchors[0].subject) == ("ok", "a.py:8-11")


@pytest.mark.parametrize("anchor", ["nope.py", "../x", "lib/tax.py:nope", "lib/tax.py:7-9", ""])
def test_an_anchor_that_does_not_resolve_is_refused(store, fact, anchor):
    with pytest.raises(InvalidInput, match="Cannot anchor"):
        store.add("Something", anchors=[anchor])


def test_an_imported_note_is_checked_against_the_commit_of_its_import(repo, aimem, tmp_path):
    repo.commit({"lib/tax.py": TAX})
    (tmp_path / "notes.json").write_text(json.dumps({"text": "Rates come from `tax_rate`"}))
    aimem.json("import", tmp_path / "notes.json", "--yes")
    repo.commit({"lib/tax.py": None})
    assert aimem("verify").code == 1


def test_a_shallow_clone_says_what_it_cannot_judge_and_watches_the_rest(repo, tmp_path):
    notes = "- See `lib/tax.py`\n- See `lib/vat.py`\n"
    repo.commit({"lib/tax.py": TAX, "lib/vat.py": LINES, "CLAUDE.md": notes})
    repo.commit({"lib/tax.py": None})
    clone = repo.clone(tmp_path / "clone", "--depth", "1")
    with Store.open(clone.root) as store:
        report = store.review.verify()
        assert "shallow" in report.caveat and not report.stale
        assert "shallow" in report.memories[0].check.findings[0].evidence
        clone.write({"lib/vat.py": None})
        assert len(store.review.verify().stale) == 1


def test_outside_git_a_file_is_watched_from_first_sight(tmp_path):
    folder = tmp_path / "plain"
    folder.mkdir()
    (folder / "CLAUDE.md").write_text("See `tax.py`\n")
    (folder / "tax.py").write_text(TAX)
    with Store.open(folder) as store:
        assert not store.review.verify().stale
        (folder / "tax.py").unlink()
        assert store.review.verify().stale


PIECES = [*"`*/.:-_[](){}@#|\"'\\ \n=1aZ├", "```", "make ", "not ", " is ", "<!--", "a.py", "--"]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_any_text_can_be_recorded_and_then_holds(repo, store, text):
    repo.write({"a.py": "aZ = 1\n"})
    assert not store.add(f"Note {text}").check.stale


@pytest.mark.parametrize(
    "piece", [*PIECES, "a/", "`a` ", "a_b = ", "- a\n ", "/*", "{a,", "e.g. `a/b` "]
)
def test_long_repetition_is_read_to_the_end(piece):
    text = piece * (64_000 // len(piece))
    assert len(claims_in_text(text)) <= 900


def test_a_read_notices_a_symbol_that_is_cut_and_then_pasted_far_away(repo, store):
    code = "def hash_password(secret):\n    return secret\n"
    repo.commit({"src/auth/a.py": code, "lib/deep/b.py": "pass\n"})
    memory = store.add("Call `hash_password`")
    repo.write({"src/auth/a.py": "pass\n"})
    assert store.get(memory.id).check.status == "gone"
    repo.write({"lib/deep/b.py": code})
    assert store.get(memory.id).check.status == "ok"


def test_one_move_is_told_once_and_every_anchor_follows_it(repo, store):
    code = "def hash_password(secret):\n    return secret\n"
    repo.commit({"src/auth.py": code})
    memory = store.add("Hashing is in src/auth.py", anchors=["src/auth.py:hash_password"])
    repo.commit({"src/auth.py": None, "lib/auth.py": code})
    assert [f.now for f in store.get(memory.id).check.problems] == ["lib/auth.py:hash_password"]
    (fixed,) = store.review.apply(store.review.plan_fix([memory.id]))
    assert (fixed.text, store.get(memory.id).check.status) == ("Hashing is in lib/auth.py", "ok")


def test_uncommitted_work_that_is_taken_to_a_branch_is_elsewhere(repo, store):
    repo.commit({"README.md": "# Shop\n"})
    repo.write({"lib/tax.py": TAX})
    memory = store.add("`tax_rate` is in `lib/tax.py`")
    repo.git("checkout", "-b", "taxes")
    repo.commit({"lib/tax.py": TAX})
    repo.git("checkout", "-")
    assert store.get(memory.id).check.status == "elsewhere"


def test_a_fix_reaches_each_mention_on_a_line(repo, store):
    line = "- [`lib/tax.py`](lib/tax.py), lib/tax.py:1 and not-lib/tax.py\n"
    repo.commit({"lib/tax.py": TAX, "CLAUDE.md": line})
    repo.commit({"lib/tax.py": None, "src/tax.py": TAX})
    store.review.apply(store.review.plan_fix(store.review.verify()))
    fixed = "- [`src/tax.py`](src/tax.py), src/tax.py:1 and not-lib/tax.py\n"
    assert (repo.root / "CLAUDE.md").read_text() == fixed


def test_blobs_that_a_partial_clone_lacks_shift_no_others(repo, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit({"old.py": "old\n"})
    lacking = repo.git("rev-parse", "HEAD:old.py")
    repo.commit({"old.py": None} | {f"{n}.py": f"{n}\n" for n in range(120)})
    clone = repo.clone(tmp_path / "clone", "--filter=blob:none")
    ids = repo.git("rev-parse", *(f"HEAD:{n}.py" for n in range(120))).split()
    contents = list(Git(clone.root).blobs([lacking, *ids]))[1:]
    assert all(content in (b"", b"%d\n" % n) for n, content in enumerate(contents))
    assert contents[-1] == b"119\n"


def test_an_imported_note_claims_only_what_it_means(repo, aimem, tmp_path):
    repo.commit({"src/a.py": "def old_sum():\n    pass\n", "src/b.py": "y = 2\n"})
    texts = ["`src/b.py` has the rates", "`src/b.py` was removed", "`src/c.py` was removed"]
    texts += ["Never call `old_sum`", "Totals come from `old_sum`"]
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    aimem.json("import", tmp_path / "notes.jsonl", "--yes")
    repo.write({"src/a.py": "x = 1\n", "src/b.py": None})
    flagged = json.loads(aimem("verify", "--format", "json").out)
    assert {note["text"]: note["check"]["status"] for note in flagged} == {
        texts[0]: "gone",
        texts[3]: "unchecked",
        texts[4]: "gone",
    }
