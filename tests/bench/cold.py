"""A new process for each answer, against the start-up that it cannot avoid."""

import json

from tests.bench.frame import BASELINE, against, interleaved

_ROUNDS = 40


def measure(bench):
    for size in bench.sizes:
        times = _times(bench.copy_of(size), bench.queries(size, _ROUNDS))
        for name, limit in (("`--print QUERY`", 1.0), ("brief", 1.1), ("prompt hook", 1.2)):
            label = f'Cold {name}, against `python -c "import peewee"`'
            yield against(label, size, times[name], times["baseline"], limit)


def _times(place, queries):
    def printing(*query):
        assert "ctx_" in place.run("aimem-tui", "--print", *query)

    def prompting(round):
        event = {"hook_event_name": "UserPromptSubmit", "cwd": str(place.repo.root)}
        said = {"session_id": f"cold-{round}", "prompt": f"How do I {queries[round]}?"}
        place.run("aimem", "hook", "claude", stdin=json.dumps(event | said))

    contenders = {
        "baseline": lambda round: place.run(*BASELINE),
        "`--print QUERY`": lambda round: printing(queries[round]),
        "brief": lambda round: printing(),
        "prompt hook": prompting,
    }
    return interleaved(contenders, _ROUNDS)
