"""What is marked private, or lies in a file that is not shared, goes no further."""

import json
from contextlib import closing

import pytest
from mcp import Client

from aimem.headless.commands import agents as hook_command
from aimem.headless.mcp_server import Service, build_server
from aimem.store import InvalidInput, Refused, Store
from aimem.store.base import redaction
from aimem.store.brief.handoff import Line

HIDDEN = "<private>Zebraquartz owns `src/zebraquartz.py`.\n\n- So does zebraquartz.</private>"
INLINE = "<private>zebraquartz, in `src/zebraquartz.py`</private>"
NOTE = f"Ask the vendor {HIDDEN} before any release"


def stored(store):
    """Every byte that we keep, in lower case."""
    paths = {*store.home.data.rglob("*"), store.home.cache}
    return b"".join(path.read_bytes() for path in paths if path.is_file()).lower()


def assert_only_the_rest_is_kept(store):
    assert any("vendor" in memory.text for memory in store.search(everything=True, limit=0))
    assert b"zebraquartz" not in stored(store)


def test_add_and_edit(aimem, store):
    id = aimem.json("add", NOTE, "--why", NOTE, "--topic", INLINE)[0]["context_id"]
    assert store.get(id).text == "Ask the vendor [redacted] before any release"
    assert aimem("edit", id, "--text", f"Ring the vendor {HIDDEN}", "--why", HIDDEN).code == 0
    assert aimem("add", "--failed", f"make {INLINE}", f"error: {NOTE}").code == 0
    assert_only_the_rest_is_kept(store)


def test_a_note_that_is_all_private_is_refused(store):
    with pytest.raises(InvalidInput, match="nothing to store"):
        store.add(f" {HIDDEN}.")
    assert store.search(everything=True) == []


async def test_the_mcp_tools(repo, store):
    with closing(Service(str(repo.root), agent="codex")) as service:
        async with Client(build_server(service)) as client:
            for tool, given in (("remember", ("text", "rationale")), ("handoff", ("note",))):
                assert not (await client.call_tool(tool, dict.fromkeys(given, NOTE))).is_error
    assert_only_the_rest_is_kept(store)


@pytest.mark.parametrize("padding", [0, 9000])
def test_hooks(aimem, repo, store, monkeypatch, padding):
    for deadline in ("_WRITE_UNTIL", "_WORK_UNTIL", "_GIVE_UP"):
        monkeypatch.setattr(hook_command, deadline, 60)
    # With padding, the opening tag lies in the part that is cut from a long text.
    hidden = f"<private>{'zebraquartz ' * (padding + 1)}</private>"
    text = f"Ask the vendor. {'Go on. ' * padding}{hidden}"
    failure = {"tool_input": {"command": f"make {INLINE}"}, "error": f"Exit code 2\nerror: {text}"}
    for name, fields in (
        ("UserPromptSubmit", {"prompt": text}),
        ("PostToolUseFailure", {"tool_name": "Bash", **failure}),
        ("Stop", {"last_assistant_message": text}),
        ("Stop", {"last_assistant_message": HIDDEN}),
    ):
        payload = {"hook_event_name": name, "session_id": "s1", "cwd": str(repo.root), **fields}
        assert aimem("hook", "claude", stdin=json.dumps(payload)).code == 0
    captured = store.search(limit=0)
    assert sorted(memory.kind for memory in captured) == ["failure", "goal", "message"]
    assert all("vendor" in memory.text for memory in captured)
    assert_only_the_rest_is_kept(store)


def test_a_handoff(store):
    draft = store.handoffs.draft(note=NOTE)
    store.handoffs.send(draft._replace(lines=(Line("Next steps", NOTE),)))
    assert_only_the_rest_is_kept(store)


PAGE = f"""# Shop

- Ask the vendor {INLINE} first
- {INLINE}

<private>
## Zebraquartz

- Zebraquartz pays late
</private>
- Sign your commits
"""
ENGRAM = {"title": "The vendor", "content": "<private>\n**Why**: zebraquartz\n</private>"}


@pytest.mark.parametrize(
    "content",
    [
        PAGE,
        f"---\ntype: note\npermalink: shop\n---\n{PAGE}",
        f"---\ntier: semantic\n---\n{PAGE}",
        json.dumps(
            [{"text": NOTE, "topics": INLINE, "details": {"a": [HIDDEN]}}, {"text": HIDDEN}]
        ),
        json.dumps({"exported_at": 1, "observations": [ENGRAM]}),
        json.dumps({"name": "shop", "entityType": "app", "observations": [NOTE]}),
        json.dumps({"ts": 1, "project": "shop", "text": NOTE}),
    ],
)
def test_an_import(aimem, store, content):
    assert aimem("import", "-", stdin=content).code == 0
    assert "[redacted]" not in [memory.text for memory in store.search(limit=0)]
    assert_only_the_rest_is_kept(store)


class TestExport:
    @pytest.fixture
    def mixed(self, repo, store, home):
        (home / ".claude").mkdir()
        (home / ".claude/CLAUDE.md").write_text("- Zebraquartz is my name\n")
        repo.commit({".gitignore": "/CLAUDE.md\n/out/\n", "AGENTS.md": "- Sign your commits\n"})
        repo.write({"CLAUDE.md": "- Zebraquartz pays late\n", "CLAUDE.local.md": "- Zebraquartz\n"})
        store.edit(store.search("pays late")[0].id, text="Zebraquartz pays very late")
        store.add("Port is 8443")

    @pytest.mark.parametrize("target", [("notes", "--format", "markdown"), ("all.json",)])
    def test_ignored_and_personal_files_are_left_out_and_counted(self, aimem, repo, mixed, target):
        result = aimem("export", *target)
        assert "Wrote 2 memories" in result.err and "Left out 4 memories" in result.err
        written = [*repo.root.glob("notes/*"), *repo.root.glob("all.json")]
        text = "".join(path.read_text() for path in written).lower()
        assert "sign your commits" in text and "zebraquartz" not in text

    def test_json_that_git_would_not_take_holds_everything(self, repo, store, mixed, tmp_path):
        (repo.root / "out").mkdir()
        for path in (tmp_path / "all.json", repo.root / "out/all.json"):
            assert store.exchange.export_to(path) == (6, 0)

    def test_a_file_that_is_ignored_later_leaves_the_folder(self, repo, store):
        repo.write({"CLAUDE.md": "- Zebraquartz pays late\n"})
        assert store.exchange.export_folder(repo.root / "notes") == 1
        repo.write({".gitignore": "CLAUDE.md\n"})
        assert store.exchange.export_to(repo.root / "notes", "markdown") == (0, 1)
        assert list(repo.root.glob("notes/*")) == []

    def test_private_text_that_an_earlier_release_stored_stays_out(self, repo, monkeypatch):
        with monkeypatch.context() as patch, Store.open(repo.root) as store:
            patch.setattr(redaction, "_private_spans", lambda text: [])
            assert "Zebraquartz" in store.add(NOTE, rationale=NOTE).text
        with Store.open(repo.root) as store:
            store.exchange.export_folder(repo.root / "notes")
        (page,) = repo.root.glob("notes/*")
        assert "zebraquartz" not in page.read_text().lower()

    @pytest.mark.parametrize(
        "content", ["print('hi')\n", '{"name": "shop"}', '[{"text": "Mine"}]', b"\x89PNG\xff\0"]
    )
    def test_a_file_that_it_did_not_write_is_never_overwritten(self, aimem, repo, content):
        repo.write({"main.py": content})
        before = (repo.root / "main.py").read_bytes()
        result = aimem("export", "main.py")
        assert result.code == 2 and "main.py is not an export" in result.err
        assert (repo.root / "main.py").read_bytes() == before

    def test_nor_is_one_in_the_folder(self, repo, store):
        store.add("Port is 8443")
        name = f"notes/{store.add('Sign your commits').id}.md"
        repo.write({name: "My thoughts on this one\n"})
        with pytest.raises(Refused, match="not an export"):
            store.exchange.export_folder(repo.root / "notes")
        assert [path.read_text() for path in repo.root.glob("notes/*")] == [repo.read(name)]
        assert "thoughts" in repo.read(name)

    def test_an_earlier_export_and_an_empty_file_are(self, aimem, repo):
        repo.write({"all.json": ""})
        for count, text in enumerate(("Port is 8443", "Sign your commits"), 1):
            aimem("add", text)
            assert aimem("export", "all.json").code == 0
            assert len(json.loads(repo.read("all.json"))) == count
