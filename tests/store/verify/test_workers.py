"""Work that is shared among forked processes comes out as if one had done it all."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Work is shared only on Linux.")

# In a process of its own, as other tests leave threads behind, and then nothing is forked.
SCRIPT = """
import json, os, signal, sys, threading, time
from aimem.store import Store
from aimem.store.verify import discovery, workers

workers._WORTHWHILE, workers._idle_cores = 0, lambda: {cores} - 1
forks, expect = [], discovery.Tracer.expect
os.register_at_fork(after_in_parent=lambda: forks.append(1))

def expect_and_wait(tracer, memories):
    expect(tracer, memories)
    for pool in tracer._pools:
        pool.shutdown()

discovery.Tracer.expect = expect_and_wait
{setup}
with Store.open() as store:
    found = [finding for memory in {asked} for finding in memory.check.findings]
    try:
        left = os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        left = None
print(json.dumps(dict(findings=found, forks=len(forks), left=left)))
"""
COUNT = 12
KILLED = """
def die(claim, *_, original=os.getpid(), locate=discovery.locate):
    if os.getpid() != original:
        os.kill(os.getpid(), signal.SIGKILL)
    return locate(claim, *_)
discovery.locate = die
"""
REFUSED = """
def refuse():
    raise BlockingIOError
os.fork = refuse
"""
TORN = """
def tear(file, content, write=os.write):
    is_shared = "memfd:parsed" in os.readlink(f"/proc/self/fd/{file}")
    return write(file, content[: len(content) // 2] if is_shared else content)
os.write = tear
"""
THREADED = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


def code(n, limit):
    return f"LIMIT_{n} = {limit}\n\n\ndef handle_{n}(order):\n    return weigh(order, {n})\n"


@pytest.fixture
def verify(repo, tmp_path, monkeypatch):
    """Each time from an empty store. A third of the files move, and a third change a value."""
    notes = [f"- `src/u{n}.py` has `handle_{n}`\n- `LIMIT_{n}` is 50\n" for n in range(COUNT)]
    repo.commit({f"src/u{n}.py": code(n, 50) for n in range(COUNT)} | {"CLAUDE.md": "".join(notes)})
    for n in range(0, COUNT, 3):
        repo.commit({f"src/u{n}.py": None, f"lib/v{n}.py": code(n, 50)})
        repo.commit({f"src/u{n + 1}.py": code(n + 1, 70)})

    def run(cores, setup="", asked="store.review.verify().memories"):
        monkeypatch.setenv("AIMEM_HOME", str(tmp_path / f"store of {cores}"))
        script = SCRIPT.format(cores=cores, setup=setup, asked=asked)
        return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=repo.root))

    return run


@pytest.mark.parametrize(
    ("setup", "is_forked"),
    [("", True), (KILLED, True), (TORN, True), (REFUSED, False), (THREADED, False)],
    ids=[
        "shared",
        "copies are killed",
        "writes are cut short",
        "no process is to be had",
        "another thread runs",
    ],
)
def test_findings_are_those_of_one_process(verify, setup, is_forked):
    alone, shared = verify(1), verify(3, setup)
    assert sum(status == "moved" for _, _, status, *_ in alone["findings"]) == 2 * COUNT // 3
    assert shared["findings"] == alone["findings"]
    assert (alone["forks"], bool(shared["forks"]), shared["left"]) == (0, is_forked, None)


def test_a_verdict_that_a_copy_made_is_kept_until_its_file_changes(repo, verify):
    first = verify(3)
    assert verify(3) == first | {"forks": 0}
    repo.write({f"src/u{n}.py": code(n, 90) for n in range(2, COUNT, 3)})
    assert sum(finding[3] == "90" for finding in verify(3)["findings"]) == COUNT // 3


def test_an_error_is_raised_in_the_original_and_leaves_no_copy_behind(verify):
    setup = """
def fail(claim, *_, locate=discovery.locate):
    if claim.name == "handle_9":
        raise ZeroDivisionError
    return locate(claim, *_)
discovery.locate = fail

def failing(store):
    try:
        store.review.verify()
    except ZeroDivisionError:
        return []
"""
    ended = verify(3, setup, "failing(store)")
    assert (ended["findings"], bool(ended["forks"]), ended["left"]) == ([], True, None)
