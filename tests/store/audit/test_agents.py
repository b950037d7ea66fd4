"""`audit --with`, against a stand-in for Claude Code. tests/live runs the real agents."""

import json
import os
import signal
import sys

import pytest

from tests.auditing import UPLOAD

pytestmark = pytest.mark.skipif(os.name == "nt", reason="The stand-in is a script.")
SCRIPT = """\
#!{python}
import json, os, re, signal, sys, time
ids = re.findall(r"(?m)^## (ctx_\\w+)", sys.stdin.read())
with open({log!r}, "a") as log:
    print(json.dumps([len(ids), os.environ["AIMEM_HOOKS"], os.getpid()]), file=log)
def fail(said):
    print(json.dumps(dict(is_error=True, result=said)))
    sys.exit(1)
if len(ids) < 10:
    {last_batch}
said = dict(verdict="holds", path="upload.py", quote="MAX_RETRIES = 5")
print(json.dumps(dict(structured_output=dict(answers=[dict(said, context_id=i) for i in ids]))))
"""


@pytest.fixture
def agent(repo, tmp_path, monkeypatch):
    """Twelve statements make two batches. Gives a way to say what becomes of the second."""
    notes = "".join(f"- Uploads of kind {n + 10} are retried briefly.\n" for n in range(12))
    repo.commit({"CLAUDE.md": notes, "upload.py": UPLOAD.format(3)})
    repo.commit({"upload.py": UPLOAD.format(5)})
    program, log = tmp_path / "bin/claude", tmp_path / "log"
    program.parent.mkdir()
    log.touch()
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    def install(last_batch="pass"):
        program.write_text(
            SCRIPT.format(python=sys.executable, log=str(log), last_batch=last_batch)
        )
        program.chmod(0o755)
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    # A test run that was started in the background has inherited an ignored Ctrl+C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield install
    signal.signal(signal.SIGINT, inherited)


def test_it_asks_first_then_runs_in_batches_and_one_undo_takes_all_back(aimem, agent):
    runs = agent()
    unasked = aimem("audit", "--with", "claude")
    assert "12 statements" in unasked.err and "tokens" in unasked.err and not runs()

    result = aimem("audit", "--with", "claude", "--yes")

    assert result.code == 0 and "10 of 12 done" in result.err
    assert [run[:2] for run in runs()] == [[10, "off"], [2, "off"]]
    assert result.out.count("read by claude") == 12 and aimem.json("audit") == []
    aimem("undo")
    assert len(aimem.json("audit")) == 12


@pytest.mark.parametrize(
    ("last_batch", "message", "code"),
    [
        ("fail('Not logged in')", "claude is not logged in", 2),
        ("fail('API Error: 429')", "claude has reached a rate limit", 2),
        ("sys.exit('No such option')", "claude failed. It said: No such option", 2),
        ("print('All is well.'); sys.exit()", "no list of answers. It said: All is well.", 2),
        ("ids = []", "It was not answered", 2),
        ("os.kill(os.getppid(), signal.SIGINT); time.sleep(60)", "claude was interrupted", 130),
    ],
    ids=["login", "limit", "crash", "malformed", "silent", "ctrl+c"],
)
def test_trouble_is_named_and_the_answers_so_far_are_kept(aimem, agent, last_batch, message, code):
    runs = agent(last_batch)

    result = aimem("audit", "--with", "claude", "--yes")

    assert (result.code, message in result.err) == (code, True), result.err
    assert len(aimem.json("audit")) == 2
    with pytest.raises(ProcessLookupError):
        os.kill(runs()[-1][2], 0)


def test_an_agent_that_hangs_is_stopped(store, agent):
    agent("time.sleep(60)")
    answered = store.audit.ask("claude", store.audit.queue(limit=1), timeout=0.2)
    assert "gave no answer in 0.2 s" in answered.trouble


def test_an_unknown_or_missing_agent_is_named(aimem, monkeypatch):
    assert "Choose from claude, codex" in aimem("audit", "--with", "hal").err
    monkeypatch.setattr("shutil.which", lambda name: None)
    result = aimem("audit", "--with", "codex")
    assert result.code == 2 and "`codex` is not on the PATH" in result.err
