import os
import signal
import subprocess
import sys
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput, Refused, Store
from aimem.store.sources.plans import NeedsEditor, Replacement, plan_replacements
from aimem.store.verify.discovery import Reading

TWO = "- Use npm\n- Ship on Mondays\n"


def edit(store, memory, text, **others):
    return store.sources.apply(store.sources.plan_edit(memory.id, text, **others))[0]


def fix(store, memory, old, new):
    """Replaces the last `old` on the memory's last line."""
    line = Reading(store._core.scope.root).lines(memory)[-1]
    replacement = Replacement(memory, line.number, old, new, line.raw.rindex(old))
    return store.sources.apply(plan_replacements(store._core.scope, [replacement]))[0]


def test_a_plan_shows_a_diff_and_changes_nothing(repo, store, notes):
    repo.write({"CLAUDE.md": TWO})
    plan = store.sources.plan_edit(notes()["Use npm"].id, "Use pnpm")
    assert plan.paths == ("CLAUDE.md",)
    assert plan.diff.splitlines()[3:] == ["-- Use npm", "+- Use pnpm", " - Ship on Mondays"]
    assert repo.read("CLAUDE.md") == TWO


def test_an_edit_keeps_the_id_and_one_undo_takes_back_file_and_fields(repo, store, notes):
    repo.write({"CLAUDE.md": TWO})
    before = notes()["Use npm"]
    after = edit(store, before, "Something else entirely", rationale="Why not")
    assert (after.id, after.text, after.rationale) == (
        before.id,
        "Something else entirely",
        "Why not",
    )
    assert store.history.undo().files == ("CLAUDE.md",)
    assert repo.read("CLAUDE.md") == TWO
    assert (store.get(before.id).text, store.get(before.id).rationale) == ("Use npm", None)


@pytest.mark.parametrize(
    ("source", "text", "written"),
    [
        ("7)\tUse  npm\n\tdaily  \n", "Use bun daily", "7)\tUse  bun\n\tdaily  \n"),
        ("* Tools\n    + npm\n", "Tools\n- bun", "* Tools\n    + bun\n"),
        ("- Use npm\r\n", "Use npm\n- or bun", "- Use npm\r\n  - or bun\r\n"),
        ("- Use npm <!-- aimem: ignore -->", "Go", "- Go <!-- aimem: ignore -->"),
        ("> Use npm\n> daily", "Use npm weekly", "> Use npm\n> weekly"),
        ("Tools:\n- npm\n- make", "Tools: bun", "Tools:\n- bun\n- make"),
        ("Tools:\n- npm\n- make", "bun", "Tools:\n- bun\n- make"),
        ("Tools:\n- npm", "Our tools: npm", "Our tools:\n- npm"),
        ("|Job|Run|\n|-|-|\n| a | npm |", "Job: a; Run: bun x", "|Job|Run|\n|-|-|\n| a | bun x |"),
        ("Run:\n\n~~~\nnpm i\n~~~", "Run:\n```\nbun i\n```", "Run:\n\n~~~\nbun i\n~~~"),
        ("Use npm", "Use bun.\n\nNot npm.", "Use bun.\n\nNot npm."),
        (
            '---\nnote: a: "b\nx:  1\n---\nUse npm',
            "Use bun",
            '---\nnote: a: "b\nx:  1\n---\nUse bun',
        ),
    ],
)
def test_a_rewording_changes_only_the_words_that_differ(repo, store, notes, source, text, written):
    repo.write({"CLAUDE.md": source})
    memory = next(iter(notes().values()))
    assert edit(store, memory, text).id == memory.id
    assert repo.read("CLAUDE.md") == written


@pytest.mark.parametrize(
    ("source", "text"),
    [("|Job|Run|\n|-|-|\n|a|npm|", "Free text"), ("One\n\nTwo\n\nThree -->", "One <!--")],
)
def test_a_rewording_that_would_break_the_page_is_left_to_an_editor(
    repo, store, notes, source, text
):
    repo.write({"CLAUDE.md": source})
    with pytest.raises(NeedsEditor, match="would break"):
        edit(store, next(iter(notes().values())), text)


def test_a_removal_expires_and_takes_a_lead_in_only_with_its_last_item(repo, store, notes):
    repo.write({"CLAUDE.md": "# Shop\nIn `bin/`:\n- lint\n- ship\n\nKept\n"})
    first, second, _ = notes().values()
    native = store.add("Not from a file")
    removed = store.sources.apply(store.sources.plan_removal([first.id, native.id]))
    assert [memory.state for memory in removed] == ["expired", "expired"]
    assert repo.read("CLAUDE.md") == "# Shop\nIn `bin/`:\n- ship\n\nKept\n"
    store.sources.apply(store.sources.plan_removal([second.id]))
    assert repo.read("CLAUDE.md") == "# Shop\n\nKept\n"
    store.history.undo()
    store.history.undo()
    assert [store.get(memory.id).state for memory in (first, second)] == ["active", "active"]


@pytest.mark.parametrize("removed", ["A", "B", "C", "AB", "AC", "BC", "ABC"])
def test_hermes_can_still_read_its_file_after_a_removal(user, store, notes, removed):
    path = ".hermes/memories/MEMORY.md"
    user.write({path: "A\n§\nB\n§\nC"})
    store.sources.apply(store.sources.plan_removal([notes()[text].id for text in removed]))
    assert user.read(path) == "\n§\n".join(text for text in "ABC" if text not in removed)


def test_a_fix_replaces_only_what_stands_at_its_column(repo, store, notes):
    line = "Wait 300, or 1.30, or 30"
    repo.write({"CLAUDE.md": f"{line}\n\n{line} too\n"})
    with pytest.raises(NeedsEditor, match="does not plainly say"):
        plan_replacements(store._core.scope, [Replacement(notes()[line], 1, "30", "60", 0)])
    fix(store, notes()[line], "30", "60")
    assert repo.read("CLAUDE.md") == f"Wait 300, or 1.30, or 60\n\n{line} too\n"


WORDS = st.lists(st.sampled_from(["café", "Größe", "old", "a  b", "“so”", "`x`"]), min_size=1)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]
_numbers = count()


@given(
    lines=st.lists(WORDS.map(" ".join), min_size=1, max_size=5),
    marker=st.sampled_from(["- ", "*\t", "1. ", "• "]),
    ends=st.lists(st.sampled_from(["\n", "\r\n", "\r", " \n\n"]), min_size=5, max_size=5),
    encoding=st.sampled_from(ENCODINGS),
    data=st.data(),
)
def test_a_fix_changes_only_the_intended_bytes_and_undo_restores_them_all(
    repo, store, notes, lines, marker, ends, encoding, data
):
    chosen, old = data.draw(st.integers(0, len(lines) - 1)), f"src/old{next(_numbers)}.py"
    last_end = data.draw(st.sampled_from(["", "\n"]))

    def content(path):
        said = [f"{line} {path if n == chosen else old} {n}" for n, line in enumerate(lines)]
        text = "".join(marker + line + end for line, end in zip(said, ends, strict=False))
        # One accent in a file of three words is too little to tell a code page by.
        title = "# Notes for whoever works in this repository\n\n"
        return (title + text.rstrip() + last_end).encode(encoding)

    repo.write({"CLAUDE.md": content(old)})
    memory = list(notes().values())[chosen]
    assert fix(store, memory, old, "lib/né.py").id == memory.id
    assert (repo.root / "CLAUDE.md").read_bytes() == content("lib/né.py")
    store.history.undo()
    assert (repo.root / "CLAUDE.md").read_bytes() == content(old)


def test_mode_and_symlink_survive(repo, store, notes):
    repo.write({"AGENTS.md": TWO})
    (repo.root / "AGENTS.md").chmod(0o640)
    (repo.root / "CLAUDE.md").symlink_to("AGENTS.md")
    edit(store, notes()["Use npm"], "Use bun")
    assert (repo.root / "CLAUDE.md").is_symlink() and "Use bun" in repo.read("CLAUDE.md")
    assert (repo.root / "AGENTS.md").stat().st_mode & 0o777 == 0o640


def test_nothing_changes_if_another_process_appended_to_any_of_the_files(repo, store, notes):
    marked = "\ufeffBy hand\r\n\r\n- Use npm\r\n"
    repo.write({"AGENTS.md": "- Go\n", "CLAUDE.md": marked})
    ids = [notes()[text].id for text in ("Go", "Use npm")]
    plan = store.sources.plan_removal(ids)
    repo.write({"CLAUDE.md": marked + "- Appended\r\n"})
    with pytest.raises(Refused, match="CLAUDE.md changed meanwhile"):
        store.sources.apply(plan)
    assert (repo.read("AGENTS.md"), repo.read("CLAUDE.md")) == ("- Go\n", marked + "- Appended\r\n")
    assert [store.get(id).state for id in ids] == ["active", "active"]
    assert store.history.undo() is None


def test_undo_keeps_what_was_appended_and_skips_a_file_that_was_rewritten(repo, store, notes):
    repo.write({"CLAUDE.md": TWO})
    edit(store, notes()["Use npm"], "Use bun")
    repo.write({"CLAUDE.md": repo.read("CLAUDE.md") + "- More\n"})
    store.history.undo()
    assert repo.read("CLAUDE.md") == TWO + "- More\n"
    edit(store, notes()["Use npm"], "Use bun")
    repo.write({"CLAUDE.md": "Rewritten"})
    assert "CLAUDE.md has changed since" in store.history.undo().skipped_files[0]
    assert repo.read("CLAUDE.md") == "Rewritten"


def test_a_secret_is_neither_touched_nor_shown_nor_journalled(repo, store, notes):
    repo.write({"CLAUDE.md": "- See postgres://app:hunter2zz@db/shop\n- Use npm\n"})
    secret, plain = notes().values()
    for change in (
        lambda: edit(store, secret, "Gone"),
        lambda: fix(store, secret, "See", "Use"),
        lambda: store.sources.plan_removal([secret.id]),
    ):
        with pytest.raises(NeedsEditor, match="CLAUDE.md:1 holds a secret"):
            change()
    plan = store.sources.plan_edit(plain.id, "Use bun")
    store.sources.apply(plan)
    assert "hunter2zz" in repo.read("CLAUDE.md")
    assert "hunter2zz" not in plan.diff + store.sources.locate(secret.id).text
    assert not any(
        b"hunter2zz" in f.read_bytes() for f in store.home.data.rglob("*") if f.is_file()
    )


@pytest.mark.parametrize(
    "text", ["Use API_KEY_2=9f8e7d6c5b4a39281706", "Ask <private>Ada</private>"]
)
def test_the_mark_of_redaction_is_never_written_for_what_was_typed(repo, store, notes, text):
    repo.write({"CLAUDE.md": "- Use npm\n"})
    with pytest.raises(NeedsEditor, match="CLAUDE.md:1: that wording holds a secret"):
        edit(store, notes()["Use npm"], text)


def test_purge_erases_the_journals_copy(repo, store, notes):
    repo.write({"CLAUDE.md": "- Ask zebraquartz\n"})
    store.purge(edit(store, notes()["Ask zebraquartz"], "Ask us").id)
    assert not any(
        b"zebraquartz" in f.read_bytes() for f in store.home.data.rglob("*") if f.is_file()
    )


def test_agents_and_generated_files_are_refused(repo, user, store, notes):
    repo.write({"CLAUDE.md": TWO})
    user.write({".codex/memories/memory_summary.md": "Generated"})
    plan = store.sources.plan_edit(notes()["Use npm"].id, "Use bun")
    with pytest.raises(Refused, match="may not write to a source file"):
        store.acting_as("codex").sources.apply(plan)
    with pytest.raises(Refused, match="generated by its agent"):
        edit(store, notes()["Generated"], "Mine")
    assert repo.read("CLAUDE.md") == TWO


def test_a_statement_is_located_with_its_raw_lines(repo, store, notes):
    repo.write({"CLAUDE.md": "# Shop\r\n* Use\r\n  npm\r\n"})
    location = store.sources.locate(notes()["Use npm"].id)
    assert location == (repo.root / "CLAUDE.md", 2, 3, "* Use\n  npm")
    with pytest.raises(InvalidInput, match="no source file"):
        store.sources.locate(store.add("Native").id)


# Dies at the nth step that touches the disk, while removing two files' statements or undoing that.
KILLED = """
import os, signal, sys
from aimem.store import Store
store, left = Store.open(), [int(sys.argv[2])]
plan = store.sources.plan_removal([m.id for m in store.search("gone")])
def dying(step):
    def run(*args):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*args)
    return run
os.fsync, os.rmdir = dying(os.fsync), dying(os.rmdir)
store.history.undo() if sys.argv[1] == "undo" else store.sources.apply(plan)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize("action", ["apply", "undo"])
def test_a_kill_at_any_step_leaves_all_or_nothing(repo, store, notes, action):
    old = {"AGENTS.md": "- Gone one\n- Kept\n", "CLAUDE.md": "- Gone two\n- Kept\n"}
    repo.commit(old)
    for step in count(1):
        if action == "undo":
            store.sources.apply(store.sources.plan_removal([m.id for m in store.search("gone")]))
        done = subprocess.run([sys.executable, "-c", KILLED, action, str(step)], cwd=repo.root)
        assert done.returncode in (0, -signal.SIGKILL)
        assert all(repo.read(name) in (text, "- Kept\n") for name, text in old.items())
        with Store.open(repo.root) as again:
            if not again.search("gone"):
                assert {repo.read(name) for name in old} == {"- Kept\n"}
                again.history.undo()
            assert len(again.search("gone")) == 2
        assert repo.git("status", "--porcelain") == ""
        if done.returncode == 0:
            break
    assert step > 6
