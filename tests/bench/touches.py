"""How long an agent waits after reading a file, through the running server."""

import json
import random
from statistics import median

from tests.bench.frame import at_most, p95, timed
from tests.bench.recall import serving
from tests.support import SCRIPTS

_ROUNDS = 40
_FOLDERS = 20
_LINES = 600  # About 25 kB of code.
_SILENT_MS = 5


def measure(bench):
    size = min(bench.sizes)
    place = _workspace(bench, bench.notes(size))
    for agent in ("claude", "codex"):
        times = {"a file with no notes": [], "a file with a note": [], "that file again": []}
        floor = []
        with serving([SCRIPTS / "aimem", "mcp", "--agent", agent], place) as call:
            for number in range(_ROUNDS):
                floor.append(timed(call, "hook", hook_event_name="Notification"))
                for name, stem in zip(times, ("plain", "noted", "noted"), strict=True):
                    answers, read = [], _read(place, agent, _path(stem, number))
                    took = timed(lambda r=read, a=answers: a.append(call("hook", **r)))
                    if number >= _FOLDERS:  # Each folder has had its say by then.
                        assert bool(answers[0]) == (name == "a file with a note"), answers
                        times[name].append(took)
        for name, taken in times.items():
            limit = None if name == "a file with a note" else _SILENT_MS
            figure, spread = round(median(taken), 2), f"p95 {p95(taken):.1f} ms"
            spread += f"; an ignored event {median(floor):.1f} ms"
            yield at_most(f"Reading {name}, {agent}", size, figure, limit, " ms", spread)


def _path(stem, number):
    return f"src/area_{number % _FOLDERS}/{stem}_{number}.py"


def _workspace(bench, notes):
    """Each folder has notes and a rule of its own, and the code is in the notes' own words."""
    chance = random.Random(1)
    words = [word for note in notes[:500] for word in note["text"].split() if word.isalpha()]
    files = {"AGENTS.md": "- Keep commits small\n"}
    for number in range(_FOLDERS):
        files[f"src/area_{number}/AGENTS.md"] = f"- Area {number} keeps its own time\n"
        rule = f'---\npaths: ["src/area_{number}/**/*.sql"]\n---\n- Index the keys of {number}\n'
        files[f".claude/rules/area_{number}.md"] = rule
    for path in (_path(stem, n) for stem in ("plain", "noted") for n in range(_ROUNDS)):
        lines = ("{} = {}({}, {}.{})\n".format(*chance.choices(words, k=5)) for _ in range(_LINES))
        files[path] = "".join(lines)
    place, listing = bench.place(files), bench.folder() / "notes.jsonl"
    listing.write_text("".join(json.dumps(note) + "\n" for note in notes))
    place.run("aimem", "import", listing, "--yes")
    with place.open() as store:
        for number in range(_ROUNDS):
            store.add(f"Mind the order of part {number}", anchors=[_path("noted", number)])
    place.run("aimem", "verify")
    return place


def _read(place, agent, path):
    """Codex reads with a shell command."""
    tool = {
        "claude": {"tool_name": "Read", "tool_input": {"file_path": str(place.repo.root / path)}},
        "codex": {"tool_name": "Bash", "tool_input": {"command": f"sed -n '1,200p' {path}"}},
    }[agent]
    session = {"session_id": agent, "cwd": str(place.repo.root)}
    return {"hook_event_name": "PostToolUse", **session, **tool}
