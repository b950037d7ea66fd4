"""Other tools' files, written here in their shapes."""

import json

from aimem.store import Link

JUNE_FIRST = 1780272000  # 2026-06-01T00:00:00Z


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


def test_server_memory_keeps_kinds_and_relations(bring, everything):
    content = lines(
        {
            "type": "entity",
            "name": "mailer",
            "entityType": "service",
            "observations": ["Retries twice"],
        },
        {
            "type": "entity",
            "name": "smtp",
            "entityType": "decision",
            "observations": ["Send by SMTP."],
        },
        {"type": "relation", "from": "mailer", "to": "smtp", "relationType": "depends_on"},
    )
    assert bring(content).formats == {"MCP server-memory": 2}
    mailer, smtp = everything()["mailer: Retries twice"], everything()["Send by SMTP."]
    assert (mailer.topics, mailer.links) == (("mailer", "service"), (Link("relates", smtp.id),))
    assert smtp.tier == "decision"
    assert bring(content).known == 2


def test_deja_vu_keeps_times_authors_and_verdicts(bring, everything):
    plain = {
        "ts": "2026-06-01T00:00:00.123456789Z",
        "project": "mail",
        "text": "DKIM is on",
        "tags": ["dns"],
    }
    verdict = {
        "state": "rejected",
        "title": "Poll the inbox",
        "text": "wasteful",
        "session": "codex:s7",
    }
    assert bring(lines(plain, plain | verdict)).formats == {"deja-vu": 2}
    dkim, poll = everything()["DKIM is on"], everything()["Rejected: Poll the inbox"]
    assert (dkim.updated_at, dkim.topics) == (JUNE_FIRST, ("dns", "mail"))
    assert (poll.tier, poll.rationale, poll.updated_by, poll.session) == (
        "decision",
        "wasteful",
        "codex",
        "s7",
    )


def test_engram_keeps_reasons_deletions_scopes_and_summaries(bring, everything):
    note = {"session_id": "s1", "created_at": "2026-06-01 00:00:00"}
    export = {
        "exported_at": "2026-06-02 00:00:00",
        "sessions": [{"id": "s1", "summary": "Set up the mailer."}],
        "observations": [
            note | {"type": "decision", "title": "SMTP", "content": "**Why**: Portable\nPort 587"},
            note | {"type": "bugfix", "title": "Old", "deleted_at": "2026-06-01 01:00:00"},
            note | {"title": "Be brief", "scope": "personal"},
        ],
        "prompts": None,
    }
    assert bring(export).formats == {"engram": 4}
    found = everything()
    smtp = found["SMTP\nPort 587"]
    assert (smtp.tier, smtp.rationale, smtp.created_at) == ("decision", "Portable", JUNE_FIRST)
    assert (found["Old"].state, found["Old"].topics) == ("expired", ("bugfix",))
    assert found["Be brief"].is_global and found["Set up the mailer."].session == "s1"


def test_basic_memory_links_notes_in_a_folder(store, everything, tmp_path):
    (tmp_path / "kb").mkdir()
    (tmp_path / "kb/smtp.md").write_text(
        "---\ntitle: SMTP\ntype: note\npermalink: mail/smtp\n"
        "tags: [mail]\ncreated: 2026-06-01\n---\n"
        "## Observations\n- [decision] Send by SMTP #outbound\n- [risk] Port 25 is blocked\n\n"
        "## Relations\n- replaces [[Sendmail]] (since June)\n- requires [DNS](/kb/dns.md)\n"
    )
    for name, said in (("Sendmail", "Pipe to sendmail"), ("dns", "SPF must list us")):
        front = f"---\ntitle: {name}\ntype: note\npermalink: mail/{name}\n---\n"
        (tmp_path / f"kb/{name}.md").write_text(front + said)
    assert store.exchange.import_files(tmp_path / "kb").formats == {"basic-memory": 4}
    found = everything()
    smtp, old, dns = found["Send by SMTP"], found["Pipe to sendmail"], found["SPF must list us"]
    assert (smtp.tier, smtp.topics, smtp.created_at) == (
        "decision",
        ("SMTP", "mail", "outbound"),
        JUNE_FIRST,
    )
    assert smtp.links == (Link("supersedes", old.id), Link("relates", dns.id))
    assert (old.state, found["Port 25 is blocked"].topics[-1]) == ("superseded", "risk")


def test_an_ai_memory_page_is_one_memory_anchored_to_its_files(repo, bring, everything):
    repo.commit({"mail/send.py": ""})
    page = (
        "---\nkind: decision\ntier: semantic\npinned: true\ntags: [mail]\n"
        "generated:\n  by: agent:codex\n  at: 2026-06-01T00:00:00Z\n"
        "source_files:\n  - path: mail/send.py\n---\n# Send by SMTP\n\nSee [[absent]].\n"
    )
    imported = bring(page, name="smtp.md")
    assert (imported.formats, imported.loose_links) == ({"ai-memory": 1}, 1)
    memory = everything()["Send by SMTP\n\nSee [[absent]]."]
    assert (memory.tier, memory.pinned, memory.updated_by) == ("decision", True, "agent:codex")
    assert (memory.updated_at, memory.anchors[0].subject) == (JUNE_FIRST, "mail/send.py")
