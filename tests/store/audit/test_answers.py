import json

import pytest

from aimem.store import Refused, Store
from tests.auditing import NOTES, RETRIED, REWORDED, UPLOAD, answer, drift


@pytest.fixture
def id(repo, store):
    drift(repo)
    return store.audit.queue()[0].id


@pytest.fixture
def codex(store):
    return store.acting_as("codex")


def test_holds_stands_until_the_quoted_code_changes(repo, store, codex, id):
    before = store.get(id)
    codex.audit.answer([answer(id, "holds", quote="  for attempt in\n range(MAX_RETRIES):")])
    head = repo.git("rev-parse", "HEAD")
    repo.commit({"upload.py": "import os\n" + UPLOAD.format(5)})

    with Store.open(repo.root) as restarted:
        memory = restarted.get(id)
        assert (memory.check.status, memory.check.read_by) == ("ok", ("codex", head))
        assert (memory.updated_by, memory.updated_at) == (before.updated_by, before.updated_at)
        assert restarted.audit.queue() == []

    repo.write({"upload.py": UPLOAD.format(5).replace("for attempt", "for _")})
    assert store.get(id).check.read_by is None
    assert [memory.id for memory in store.audit.queue()] == [id]


def test_an_answer_lapses_with_the_wording_and_can_be_undone(repo, store, id):
    store.audit.answer([answer(id)])
    repo.write({"CLAUDE.md": NOTES.replace("before they fail", "before they all fail")})
    assert not store.review.verify().memories

    repo.write({"CLAUDE.md": NOTES})
    assert store.get(id).check.status == "changed"
    store.history.undo()
    assert [memory.id for memory in store.audit.queue()] == [id]


def test_false_waits_in_review_and_only_the_user_applies_its_wording(repo, store, codex, id):
    store.pin(id)
    [memory] = codex.audit.answer([answer(id)]).kept

    [finding] = memory.check.problems
    assert finding[:4] == ("audit", "upload.py", "changed", REWORDED)
    report = store.review.verify()
    assert [m.id for m in report.memories] == [id] and not report.stale
    assert RETRIED in store.briefs.compose("uploads").text
    assert not store.review.plan_fix(report).ids
    assert not codex.review.plan_fix([id]).ids and repo.read("CLAUDE.md") == NOTES

    store.review.apply(store.review.plan_fix([id]))
    assert repo.read("CLAUDE.md") == NOTES.replace(RETRIED, REWORDED)
    assert not store.review.verify().memories


def test_a_wording_for_a_statement_that_was_shown_cut_is_not_kept(repo, store, id):
    long = store.add(f"{RETRIED} {'Mind the middle. ' * 600}")

    [memory] = store.audit.answer([answer(long.id)]).kept

    assert memory.check.status == "changed" and not store.review.plan_fix([long.id]).ids


def test_a_wording_brings_no_terminal_codes_into_the_file(repo, store, id):
    store.audit.answer([answer(id, text=f"\x1b[32m{REWORDED}\x1b[0m")])
    store.review.apply(store.review.plan_fix([id]))
    assert repo.read("CLAUDE.md") == NOTES.replace(RETRIED, REWORDED)


def test_confirming_dismisses_a_false(store, id):
    store.audit.answer([answer(id)])
    store.confirm(id)
    assert not store.get(id).check.problems and store.audit.queue() == []


def test_holds_does_not_silence_what_a_rule_found(repo, store):
    repo.commit({"old.py": "x = 1\n", "upload.py": UPLOAD.format(5)})
    id = store.add("Uploads are retried by `old.py`").id
    repo.commit({"old.py": None})

    [memory] = store.audit.answer([answer(id, "holds")]).kept

    assert (memory.check.status, memory.check.read_by) == ("gone", None)


def test_unsure_is_asked_again_when_its_files_change_and_a_person_still_sees_it(repo, store, id):
    assert not store.audit.answer([{"context_id": id, "verdict": "unsure"}]).refused
    assert store.audit.queue() == [] and store.get(id).check.status == "unchecked"
    assert len(store.audit.queue(unsure=True)) == 1

    repo.commit({"upload.py": UPLOAD.format(6)})
    assert len(store.audit.queue()) == 1


def test_only_the_user_answers_without_a_quote(repo, store, codex, id):
    with pytest.raises(Refused):
        codex.audit.holds(*codex.audit.queue())

    [memory] = store.audit.holds(*store.audit.queue())
    assert memory.check.read_by.author == "user" and store.audit.queue() == []

    repo.write({"upload.py": UPLOAD.format(6)})
    assert len(store.audit.queue()) == 1


def test_each_unproved_answer_is_refused_with_its_reason(repo, store, id, tmp_path):
    for path in (tmp_path / "outside.py", repo.root / "built.py"):
        path.write_text("MAX_RETRIES = 5\n")
    (repo.root / "link.py").symlink_to(tmp_path / "outside.py")
    repo.write({".gitignore": "built.py\n"})
    refusals = [
        (answer(id, quote="MAX_RETRIES = 3"), "does not hold the quote"),
        (answer(id, quote="for"), "too short"),
        (answer(id, quote=""), "needs a path, and a quote"),
        (answer(id, path="../outside.py"), "not a file inside"),
        (answer(id, path=str(tmp_path / "outside.py")), "not a file inside"),
        (answer(id, path="link.py"), "not a file inside"),
        (answer(id, path=".git/config", quote="repositoryformatversion"), "not a file inside"),
        (answer(id, path="built.py"), "git ignores"),
        (answer(id, path="lost.py"), "no file lost.py"),
        (answer(id, "holds", path="CLAUDE.md", quote=RETRIED), "own file"),
        (answer(id, "maybe"), "not a verdict"),
        (answer(id, quote=5), "must be text"),
        (answer("ctx_000000000000"), "No statement"),
        ("false", "is an object"),
    ]

    answered = store.audit.answer([given for given, _ in refusals])

    assert not answered.kept and len(store.audit.queue()) == 1
    for refusal, (_, reason) in zip(answered.refused, refusals, strict=True):
        assert reason in refusal.reason


def test_a_quote_with_a_secret_is_kept_without_it(repo, store, id):
    line = "TOKEN = 'ghp_" + "Zq7Lm2Xv9Rt4Bn8Kc3Wd6Hy1Fs5Gj0Pa2Ue7'"
    repo.commit({"keys.py": f"{line}\n"})

    [memory] = store.audit.answer([answer(id, path="./keys.py:1", quote=line, why=line)]).kept

    assert memory.check.status == "changed"
    assert b"Zq7Lm2" not in store.home.store.read_bytes() + store.home.cache.read_bytes()


def test_an_agent_whose_writes_are_held_waits_for_approval(repo, store, id):
    store.home.settings.write_text('hold_agents = ["codex"]\n')
    with Store.open(repo.root, agent="codex") as held:
        [memory] = held.audit.answer([answer(id)]).kept
    assert memory.pending and not memory.check.problems
    assert store.approve(id)[0].check.status == "changed"


def test_the_command_keeps_the_good_answers_and_exits_2_for_the_rest(aimem, id):
    assert id in aimem("audit", "--format", "markdown").out
    given = [answer(id), answer("ctx_000000000000")]

    result = aimem("audit", "--answers", "-", stdin=json.dumps(given))

    assert result.code == 2 and "Kept 1 answer: 1 false; refused 1." in result.err
    verified = aimem("verify")
    assert verified.code == 0 and "read it as false: It is five now." in verified.out
    assert aimem.json("audit") == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda one: f"Here they are:\n```json\n[{one}]\n```\nThat is [all].".encode(),
        lambda one: f'{{"answers": [{one}]}}\r\n'.encode("utf-16"),
        lambda one: f"{one}\n{one}\n".encode("utf-8-sig"),
    ],
    ids=["fenced", "utf-16", "lines"],
)
def test_answers_are_read_as_they_are_really_saved(aimem, id, tmp_path, saved):
    (tmp_path / "answers").write_bytes(saved(json.dumps(answer(id))))
    [memory] = aimem.json("audit", "--answers", tmp_path / "answers")
    assert memory["check"]["status"] == "changed"


def test_broken_answers_name_their_line(aimem):
    result = aimem("audit", "--answers", "-", stdin='[\n{"context_id": "a",\n oops}]')
    assert result.code == 2 and "not valid JSON at line 3" in result.err
