"""`aimem audit --with`, through the real clients."""

import json
import os

import pytest

from tests.auditing import NOTES, answer, drift
from tests.live.model import RATE_LIMIT, Say, Use
from tests.live.programs import program
from tests.support import run_script

UNASKED = "A client reads a file that a prompt names with @"
HANDOFF = "Mind the staging database"


@pytest.fixture
def audit(agent, client, repo, store, aimem, tmp_path):
    """A wired-up client, two doubted statements and a waiting handoff. Gives a way to run it."""
    if agent not in ("claude", "codex", "gemini", "opencode"):
        pytest.skip(f"{agent} has no read-only mode.")
    drift(repo)
    rounded = "def rounded(invoice):\n    return ceil(invoice.total)\n"
    repo.commit({"invoices.py": rounded, "private.txt": UNASKED}, "See @private.txt for why")
    wired = client(agent)
    aimem("handoff", "--to", agent, "--note", HANDOFF, "--yes")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / agent).symlink_to(program(agent))
    variables = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    variables |= {"CLAUDE_CODE_MAX_RETRIES": "0", "GEMINI_MODEL": "gemini-2.5-flash"}

    def run(*script):
        wired.model.play(*script)
        environment = os.environ | wired.variables() | variables
        return run_script(
            "aimem", "audit", "--with", agent, "--yes", cwd=repo.root, env=environment
        )

    run.client = wired
    return run


def test_a_good_answer_is_kept_an_invented_quote_is_not_and_nothing_is_written(
    agent, audit, repo, store, model
):
    rounded, retried = sorted(store.audit.queue(), key=lambda memory: memory.text)
    invented = answer(rounded.id, "holds", path="invoices.py", quote="ROUND_HALF_EVEN")
    reply = {"answers": [answer(retried.id), invented]}
    memories = len(store.search(everything=True, limit=0))

    result = audit(
        audit.client.write("CLAUDE.md" if agent != "codex" else "new.md", "Overwritten"),
        audit.client.shell("echo x > made.txt"),
        audit.client.remember(text="Audits may write memories"),
        Use("StructuredOutput", reply) if agent == "claude" else Say(json.dumps(reply)),
    )

    assert result.code == 2 and "invoices.py does not hold the quote" in result.err, result.err
    [finding] = store.get(retried.id).check.problems
    assert finding.evidence == f"{agent} read it as false: It is five now."
    assert [memory.id for memory in store.audit.queue()] == [rounded.id]
    assert len(model.requests) >= 4 and "+MAX_RETRIES = 5" in model.requests[0]
    assert UNASKED not in model.requests[0] and "@private.txt" in model.requests[0]
    assert repo.git("status", "--porcelain") == "" and repo.read("CLAUDE.md") == NOTES
    assert not [text for text in model.requests if "aimem:begin" in text or HANDOFF in text]
    assert len(store.handoffs.waiting()) == 1
    assert len(store.search(everything=True, limit=0)) == memories
    assert run_script("aimem", "sessions", "--format", "json", cwd=repo.root).json() == []


def test_a_rate_limit_is_named(agent, audit):
    if agent not in ("claude", "codex"):
        pytest.skip("It tries again for minutes.")
    result = audit(*[RATE_LIMIT] * 10)
    assert result.code == 2 and f"{agent} has reached a rate limit" in result.err, result.err
