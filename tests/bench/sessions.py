"""Listing, indexing and searching 1,000 sessions in 500 MB of transcripts."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from tests.bench.frame import against, at_most, interleaved, say
from tests.support import SCRIPTS
from tests.transcripts import agent, ran, user, write_session, wrote

_SESSIONS, _SIZE = 1000, 500 * 2**20
_AGENTS = ("claude",) * 10 + ("codex",) * 6 + ("gemini", "gemini", "opencode", "hermes")
_MEMORIES, _ROUNDS = 10_000, 20
# A child's peak memory counts that of the process which started it, so a small one starts it.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, "
    "check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(bench):
    place, queries = bench.place(), bench.queries(_MEMORIES, _ROUNDS)
    size = _write_transcripts(place, [note["text"] for note in bench.notes(_MEMORIES)])
    place.run("aimem", "query")
    about = f"{_SESSIONS:,} sessions, {size / 2**20:,.0f} MB"

    def sessions(*args):
        found = json.loads(place.run("aimem", "sessions", *args, "--format", "json"))
        assert found
        return found

    _, wall, busy = _timed(sessions)
    yield at_most("Sessions: the first list", None, wall, 1, " s", f"{busy}; {about}")
    command = [sys.executable, "-c", _PEAK, SCRIPTS / "aimem", "sessions", queries[0]]
    peak, wall, busy = _timed(
        lambda: int(subprocess.check_output(command, cwd=place.repo.root, env=place.environment))
    )
    yield at_most("Sessions: the first index", None, wall, 30, " s", busy)
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    yield at_most("Sessions: memory for the first index", None, megabytes, 200, " MB")
    assert len(sessions("--limit", 0)) == _SESSIONS
    contenders = {
        "search": lambda round: sessions(queries[round]),
        "print": lambda round: place.run("aimem-tui", "--print", queries[round]),
    }
    times = interleaved(contenders, _ROUNDS)
    label = "Sessions: a later search, against a cold `--print` of an empty store"
    yield against(label, None, times["search"], times["print"], 2)


def _timed(run):
    """Its result, its seconds, and its processor time, which a busy machine stretches less."""
    before, started = os.times(), time.perf_counter()
    result, wall, after = run(), time.perf_counter() - started, os.times()
    busy = sum(after[2:4]) - sum(before[2:4])
    return result, wall, f"{busy:.2f} s of processor time"


def _write_transcripts(place, sentences):
    """About a tenth of each is what was said. The rest is tool calls, their output and framing."""
    say("Writing the transcripts")
    chance, home, now = random.Random(3), Path(place.environment["HOME"]), int(time.time())

    def text(count):
        return ". ".join(chance.choices(sentences, k=count))

    def exchange():
        calls = [ran(f"make {n}", int(n == 0), text(chance.randint(5, 70))) for n in range(6)]
        return [user(text(3)), agent(text(6)), *calls, wrote("src/a.py"), agent(text(24))]

    def size():
        return sum(path.stat().st_size for path in home.rglob("*") if path.is_file())

    done = 0
    with patch.dict(os.environ, place.environment):
        for number in range(_SESSIONS):
            if number % 100 == 0:  # Steers the sessions' length towards the total.
                each = (size() / done) if number else 25_000
                mean = (_SIZE * 1.01 - size()) / (_SESSIONS - number) / each
            length = max(round(chance.uniform(0.1, 1.9) * mean), 1)
            script = [step for _ in range(length) for step in exchange()]
            name, ended = _AGENTS[number % len(_AGENTS)], now - 600 * (_SESSIONS - number)
            write_session(name, place.repo.root, script, f"session-{number:04}", ended)
            done += length
    return size()
