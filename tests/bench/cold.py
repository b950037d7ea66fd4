"""A new process for each answer, against the start-up that it cannot avoid."""

from tests.bench.frame import BASELINE, against, interleaved, target

_ROUNDS = 40


def measure(bench):
    for size in bench.sizes:
        times = _times(bench.filled(size), bench.queries(size, _ROUNDS))
        for name, limit in (("`--print QUERY`", (1.5, 1.8)), ("brief", (1.6, 2))):
            label = f'Cold {name}, against `python -c "import peewee"`'
            yield against(label, size, times[name], times["baseline"], target(size, *limit))


def _times(place, queries):
    def printing(*query):
        assert "ctx_" in place.run("aimem-tui", "--print", *query)

    contenders = {
        "baseline": lambda round: place.run(*BASELINE),
        "`--print QUERY`": lambda round: printing(queries[round]),
        "brief": lambda round: printing(),
    }
    return interleaved(contenders, _ROUNDS)
