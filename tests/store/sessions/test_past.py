"""Listing, searching and reading past sessions, and the switch that stops it."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store import InvalidInput, Refused, Store
from tests.support import Repo
from tests.transcripts import (
    CUT_OFF,
    READ_AGENTS,
    agent,
    claude_call,
    ran,
    raw,
    user,
    write_codex,
    write_session,
)

SECRET = "ghp_" + "Zq7Lm2Xv9Rt4Bn8Kc3Wd6Hy1Fs5Gj0Pa2Ue7"
GOAL = "Export invoices as CSV"
STEERING = "OUT-OF-BAND USER MESSAGE"
NOON = 1_900_000_000


def ids(store, query="", **options):
    return [session.id for session in store.past.sessions(query, **options)]


def said(store, id="s1"):
    return [turn.text for turn in store.past.read(id).turns]


def kept_bytes(store):
    return b"".join(path.read_bytes() for path in store.home.data.rglob("*") if path.is_file())


def hook(aimem, repo, event, session="c1", **fields):
    payload = {"hook_event_name": event, "session_id": session, "cwd": str(repo.root), **fields}
    return aimem("hook", "claude", stdin=json.dumps(payload)).out


@pytest.mark.parametrize("name", READ_AGENTS)
def test_each_agents_session_is_listed_searched_and_read_with_no_file_touched(
    name, store, repo, home
):
    script = [user("hi"), user(GOAL), ran("make", 0, "toolword"), agent("Quoting commas"), CUT_OFF]
    write_session(name, repo.root, script, at=NOON)
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    [session] = store.past.sessions()

    assert (session.id, session.agent, session.goal) == ("s1", name, GOAL)
    assert (session.started, session.ended, session.skipped) == (NOON, NOON, 0)
    assert [found.match for found in store.past.sessions("quoted comma")] == ["Quoting commas"]
    assert ids(store, "toolword") == []
    assert said(store) == ["hi", GOAL, "Quoting commas"]
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before


def test_the_list_spans_worktrees_and_leaves_out_other_projects(store, repo, tmp_path):
    tree, removed = repo.worktree(tmp_path / "tree", "a"), repo.worktree(tmp_path / "gone", "b")
    namesake = Repo.create(repo.root.with_name("shop-web"))
    nested = Repo.create(repo.root / "vendor")
    places = (repo.root / "src", tree.root, removed.root, namesake.root, nested.root)
    for number, place in enumerate(places):
        write_session("claude", place, [user(GOAL)], f"c{number}", NOON + number)
    write_codex(repo.root, [user("Delegated")], "x1", source={"subagent": "review"})
    write_session("claude", repo.root, [user("<command-name>/exit</command-name>")], "closed")
    shutil.rmtree(removed.root)

    assert ids(store) == ["c2", "c1", "c0"]
    assert ids(store, limit=2) == ["c2", "c1"]
    assert ids(store, "invoices", everywhere=True, limit=0).count("c3") == 1
    assert ids(store, everywhere=True) == ["c4", "c3", "c2", "c1", "c0"]
    assert ids(store) == ["c2", "c1", "c0"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("rounding", ["tax", "cart"]),
        ("rounding cart", ["cart"]),
        ("cart zebra", ["cart"]),
        ('"half to even"', ["tax"]),
        ('"even to half"', []),
        ("rounding !cart", ["tax"]),
        ("by:codex", ["cart"]),
        ("rounding since:2030-03-18", ["cart"]),
        ("password", ["cart"]),
        ("roun", ["tax", "cart"]),
        ("请求", ["cjk"]),
        ("CAFE", ["cjk"]),
        ('NEAR ( " * ^ -', []),
    ],
)
def test_search(store, repo, query, found):
    tax = [user("Fix the rounding of tax"), agent("Rounding is half to even now.")]
    cart = [user("Speed up the cart page"), agent("`hashPassword` is slow, and rounding is not.")]
    write_session("claude", repo.root, tax, "tax", NOON)
    write_session("codex", repo.root, cart, "cart", NOON + 86_400)
    write_session("gemini", repo.root, [user("修复登录请求的错误 café")], "cjk", NOON)
    assert ids(store, query) == found


def test_a_search_reaches_what_the_list_did_not_need_to_read(store, repo):
    filler = [ran("make", 0, "output " * 100_000)] * 7
    script = [user(GOAL), *filler, agent("A late remark"), raw(type="system", gitBranch="x")]
    write_session("claude", repo.root, script, at=NOON)
    steps = []

    assert [(s.goal, s.ended) for s in store.past.sessions()] == [(GOAL, NOON)]
    assert b"late remark" not in kept_bytes(store)
    assert ids(store, "remark", progress=lambda *step: steps.append(step)) == ["s1"]
    assert ids(store, "remark", progress=lambda *step: steps.append(step)) == ["s1"]
    assert steps == [(1, 1)]


def test_a_short_list_reads_no_more_than_it_must_to_know_the_newest(store, repo):
    for number in range(9):
        path = write_session("claude", repo.root, [user(GOAL)], f"c{number}", NOON + number)
        if number == 2:  # A copy: its file is the newest, and its session is not.
            os.utime(path, (NOON + 99, NOON + 99))
    steps = []

    assert ids(store, limit=2, progress=lambda *step: steps.append(step)) == ["c8", "c7"]
    assert len(steps) == 3
    assert store.past.read("c0").session.id == "c0" and len(ids(store, limit=0)) == 9


def test_the_index_is_made_only_on_opening_and_holds_no_secret(store, repo):
    write_session(
        "claude", repo.root, [user(f"Deploy zebraquartz with {SECRET} <private>mauve</private>")]
    )
    store.briefs.compose()
    store.handoffs.draft()
    assert b"zebraquartz" not in kept_bytes(store)

    assert ids(store, "zebraquartz") == ["s1"]
    assert SECRET[4:].lower().encode() not in kept_bytes(store).lower()
    assert b"mauve" not in kept_bytes(store) and "mauve" not in said(store)[0]
    assert b"zebraquartz" not in store.home.store.read_bytes()


def test_the_index_follows_a_transcript_as_it_grows_and_goes(store, repo):
    write_session("claude", repo.root, [user(GOAL)])
    write_session("hermes", repo.root, [user("Another matter")], "h1")
    assert ids(store, "zebraquartz") == []
    path = write_session("claude", repo.root, [user(GOAL), agent("It is zebraquartz")])
    assert ids(store, "zebraquartz") == ["s1"]

    path.unlink()

    assert ids(store) == ["h1"]
    assert b"zebraquartz" not in kept_bytes(store)


def test_purge_clears_the_index_and_the_text_does_not_return(store, repo):
    write_session("claude", repo.root, [user(GOAL), user("The codename is zebraquartz")])
    assert ids(store, "zebraquartz") == ["s1"]

    kept = store.past.keep("s1", 2)
    shutil.copy(store.home.session_index, f"{store.home.session_index}-journal")

    store.purge(kept.id)

    assert b"zebraquartz" not in kept_bytes(store)
    assert ids(store, "zebraquartz") == [] and ids(store, "invoices") == ["s1"]
    assert "zebraquartz" not in store.handoffs.preview(store.handoffs.draft()).text


@pytest.mark.parametrize(
    ("turn", "purged", "left"),
    [
        ("So: the codename is\n**Zebraquartz**. Use tabs", "The codename is zebraquartz.", None),
        (
            "Set ZEBRAQUARTZ_URL, as zebraquartz does",
            "zebraquartz",
            "Set [redacted]_URL, as [redacted] does",
        ),
        ("请记住项目代号是斑马石英不要外传", "项目代号是斑马石英", "请记住[redacted]不要外传"),
    ],
)
def test_a_purged_part_of_a_turn_does_not_return_and_the_rest_stays(
    store, repo, turn, purged, left
):
    left, near = left or "So: [redacted]**. Use tabs", "The codename is not zebra"
    write_session("claude", repo.root, [user(GOAL), user(turn), agent(near)])

    store.purge(store.add(purged).id)

    assert said(store) == [GOAL, left, near]
    assert ids(store, "zebraquartz") == ids(store, "斑马") == []
    assert left in store.handoffs.preview(store.handoffs.draft()).text
    assert b"zebraquartz" not in kept_bytes(store).lower()


def test_a_purged_capture_takes_no_words_from_another_turn(aimem, store, repo):
    hook(aimem, repo, "UserPromptSubmit", prompt="run the tests")
    store.purge(*(memory.id for memory in store.past.captured()))
    write_session("claude", repo.root, [user("Always run the tests first"), user("run the tests")])
    assert said(store) == ["Always run the tests first", "[redacted]"]


def test_words_that_only_resemble_a_clients_are_heard(store, repo):
    script = [
        user("<task_description>\nExport invoices\n</task_description>"),
        user("[SystemExit] keeps showing up"),
        agent("API error handling is in place."),
    ]
    notices = [agent("API Error: 529 Overloaded"), user("[System note: the last turn was cut]")]
    write_session("hermes", repo.root, script + notices)
    assert said(store) == [text for _, text in script]


def test_a_short_answer_is_kept_with_its_question(store, repo):
    write_session("claude", repo.root, [user(GOAL), agent("Quote every field?"), user("yes")])
    assert store.past.keep("s1", 3).text == "yes (in answer to: Quote every field?)"


def test_a_damaged_index_or_database_stops_nothing(store, repo):
    write_session("claude", repo.root, [user(GOAL)])
    write_session("hermes", repo.root, [user(GOAL)], "h1").write_bytes(b"no database" * 500)
    store.home.session_index.write_bytes(b"no database" * 500)
    assert ids(store, "invoices") == ["s1"]


def test_damaged_and_unknown_lines_are_skipped_and_counted(aimem, repo):
    path = write_session("claude", repo.root, [user(GOAL), raw(type="novel"), agent("Done")])
    path.write_bytes(b'{"cut\n\n[1]\n' + b"[" * 2**16 + b"\n" + path.read_bytes())

    result = aimem("sessions", "--show", "s")

    assert GOAL in result.out and "Done" in result.out
    assert "Skipped 4 damaged or unknown lines in 1 session." in result.err
    assert "Skipped 4" in aimem("sessions").err


_KEYS = "type message content payload item text toolCalls timestamp id input name cwd status"
_JSON = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from(["user", "event_msg", "\ud800", "\0"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(_KEYS.split()), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(_KEYS.split()), _JSON))
def test_no_line_can_lose_the_rest(store, repo, line):
    for name in ("claude", "codex", "gemini"):
        write_session(name, repo.root, [user(GOAL), raw(**line), agent("The end")], name)
        assert said(store, name)[-1] == "The end"
    assert len(ids(store, "invoices")) == 3


def test_claudes_host_text_is_left_out_and_every_way_to_speak_is_heard(store, repo):
    def queued(prompt, **marks):
        return raw(
            type="attachment", attachment={"type": "queued_command", "prompt": prompt} | marks
        )

    refusal = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nNo rm"
    script = [
        raw(type="user", isMeta=True, message={"content": "Injected"}),
        raw(type="user", isSidechain=True, message={"content": "To a subagent"}),
        raw(type="user", isCompactSummary=True, message={"content": "A summary"}),
        user("<command-name>/model</command-name><command-args>opus</command-args>"),
        user("<ide_opened_file>a.py</ide_opened_file>Why is <system-reminder> in the log?"),
        user("[Request interrupted by user]"),
        user("<task-notification>Done</task-notification>"),
        user("<div>Centre this</div>"),
        user(
            "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
            "<command-args>the auth module</command-args>"
        ),
        queued([{"type": "text", "text": "Use tabs"}], commandMode="prompt"),
        queued("A task ended", commandMode="task-notification"),
        queued("From a peer", commandMode="prompt", origin={"kind": "peer"}),
        *claude_call("Bash", {"command": "rm x"}, refusal, is_error=True),
        *claude_call("AskUserQuestion", {}, toolUseResult={"answers": {"Which?": "SQLite"}}),
    ]
    write_session("claude", repo.root, script)

    assert said(store) == [
        *("Why is <system-reminder> in the log?", "<div>Centre this</div>"),
        *("/review the auth module", "Use tabs", "No rm", "SQLite"),
    ]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("codex", [user(f"# Context from my IDE setup:\n\n## My request for Codex:\n{GOAL}")]),
        (
            "gemini",
            [
                user("<session_context>x</session_context>"),
                user(f"<hook_context>y</hook_context>\n{GOAL}"),
            ],
        ),
        ("gemini", [raw(sessionId="s1", messages=[{"type": "user", "content": GOAL}])]),
        (
            "copilot",
            [raw(type="user.message", data={"content": "x", "source": "skill-a"}), user(GOAL)],
        ),
        ("opencode", [raw(type="text", text="Injected", synthetic=True), user(f'"{GOAL}"')]),
        (
            "hermes",
            [user("[CONTEXT COMPACTION] Earlier"), user(GOAL), user("[Your active task list]")],
        ),
        (
            "hermes",
            [
                raw(
                    role="tool",
                    content=f"{{}}\n\n[{STEERING}]\n{GOAL}\n[/{STEERING}]",
                )
            ],
        ),
    ],
)
def test_the_other_agents_wrappings_are_taken_off(store, repo, name, script):
    write_session(name, repo.root, script)
    assert said(store) == [GOAL]


def test_any_unique_prefix_names_a_session(store, repo):
    for id in ("ab", "abc1", "abd2"):
        write_session("claude", repo.root, [user(f"Work on {id}")], id)
    assert [store.past.read(id).session.id for id in ("ab", "abc")] == ["ab", "abc1"]
    with pytest.raises(InvalidInput, match="ambiguous: it begins ab, abc1, abd2"):
        store.past.read("a")
    with pytest.raises(InvalidInput, match="No session here"):
        store.handoffs.draft(session="z")


def test_the_command_gives_json_and_keeps_a_turn_with_its_origin(aimem, store, repo):
    write_session("claude", repo.root, [user(GOAL), agent("Use \x1b[31msemicolons")], at=NOON)

    [found] = aimem.json("sessions", "invoices")
    [kept] = aimem.json("sessions", "--show", "s1", "--keep", 2, "--tier", "decision")

    expected = {"id": "s1", "agent": "claude", "started": NOON, "ended": NOON, "branch": "main"}
    assert found.items() >= (expected | {"goal": GOAL, "match": GOAL}).items()
    assert (kept["tier"], kept["text"]) == ("decision", "Use semicolons")
    origin = "claude session s1, turn 2, by the agent on 2030-03-17"
    assert kept["origin"] == origin and origin in aimem("show", kept["context_id"]).out
    assert "from 1 to 2" in aimem("sessions", "--show", "s1", "--keep", 3).err


def test_capture_off_stops_hooks_and_reading_in_every_worktree_of_one_workspace(
    aimem, store, repo, tmp_path
):
    tree, other = repo.worktree(tmp_path / "tree", "a"), Repo.create(tmp_path / "other")
    write_session("claude", repo.root, [user("Mind the zebraquartz")])
    write_session("claude", other.root, [user(GOAL)], "elsewhere")
    store.add("Prices are in cents")
    assert ids(store, "zebraquartz") == ["s1"]

    assert "is off" in aimem("capture", "off").out

    for place in (repo, tree, repo.clone(tmp_path / "clone")):
        hook(aimem, place, "UserPromptSubmit", prompt="More of the zebraquartz")
    hook(aimem, other, "UserPromptSubmit", prompt="Captured as ever")
    assert ids(store) == [] and ids(store, everywhere=True) == ["elsewhere"]
    sent = aimem("handoff")
    assert "zebraquartz" not in sent.out and "No session was read" in sent.err
    assert b"zebraquartz" not in kept_bytes(store) and b"Captured as ever" in kept_bytes(store)
    assert "in cents" in hook(aimem, repo, "SessionStart", source="startup")
    with pytest.raises(Refused, match="aimem capture on"):
        store.past.read("s1")

    assert aimem.json("capture", "on")["capture"] is True
    assert ids(store, "zebraquartz") == ["s1"]


def test_capture_off_offers_to_purge_what_is_there(aimem, store, repo):
    hook(aimem, repo, "UserPromptSubmit", prompt="Mind the zebraquartz")
    hook(aimem, repo, "SessionEnd")
    note = store.add("Prices are in cents")

    assert "goal: Mind the zebraquartz" in aimem("capture", "off").err
    assert aimem.json("capture") == {"capture": False, "captured": 2, "purged": 0}
    assert aimem.json("capture", "off", "--yes") == {"capture": False, "captured": 0, "purged": 2}
    assert b"zebraquartz" not in kept_bytes(store)
    assert store.get(note.id).state == "active"


def test_an_agent_may_not_turn_capture_back_on(aimem):
    aimem("capture", "off")
    assert aimem("capture", "on", "--agent", "codex").code == 2
    assert "is off" in aimem("capture").out


def test_one_run_stays_off_the_record_even_where_the_variable_does_not_reach(
    aimem, store, repo, monkeypatch
):
    store.handoffs.send(store.handoffs.draft(note="Migrate"))
    with monkeypatch.context() as run:
        run.setenv("AIMEM_CAPTURE", "off")
        hook(aimem, repo, "SessionStart", source="startup")
        with Store.open(repo.root, agent="gemini", session="g1") as unhooked:
            unhooked.briefs.compose()
    hook(aimem, repo, "UserPromptSubmit", prompt="Mind the zebraquartz")
    write_session("claude", repo.root, [user("Mind the zebraquartz")], "c1")

    assert ids(store, "zebraquartz") == [] and b"zebraquartz" not in kept_bytes(store)
    assert len(store.handoffs.waiting()) == 1
    hook(aimem, repo, "UserPromptSubmit", "c2", prompt=GOAL)
    assert GOAL in [memory.text for memory in store.past.captured()]


def test_with_hooks_off_a_run_is_told_nothing_and_leaves_nothing(aimem, store, repo, monkeypatch):
    store.add("Staging runs on port 8443")
    store.handoffs.send(store.handoffs.draft(note="Migrate"))
    with monkeypatch.context() as run:
        run.setenv("AIMEM_HOOKS", "off")
        assert hook(aimem, repo, "SessionStart", source="startup") == ""
    assert hook(aimem, repo, "UserPromptSubmit", prompt="Which port has staging?") == ""
    write_session("claude", repo.root, [user("Which port has staging?")], "c1")

    assert ids(store) == [] and b"Which port" not in kept_bytes(store)
    assert len(store.handoffs.waiting()) == 1
    assert "8443" in hook(aimem, repo, "UserPromptSubmit", "c2", prompt="Which port has staging?")
