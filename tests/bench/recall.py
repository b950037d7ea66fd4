"""A warm MCP `recall`, against the reference memory server's search of the same notes."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from statistics import median

from tests.bench.frame import Result, interleaved, target
from tests.support import SCRIPTS

_PEER = "@modelcontextprotocol/server-memory"
_NAME = "Warm MCP `recall`, against server-memory"
_ROUNDS = 60


def measure(bench):
    if not (npm := shutil.which("npm")):
        yield Result(_NAME, None, "not measured: it needs npm")
        return
    folder = bench.folder()
    subprocess.run([npm, "install", "--silent", "--prefix", folder, _PEER], check=True)
    for size in bench.sizes:
        ours, theirs = _medians(bench, size, folder / "node_modules" / _PEER / "dist" / "index.js")
        figure = f"{theirs / ours:.3g}x faster ({ours:.1f} against {theirs:.0f} ms)"
        goal = target(size, 7, 15)
        yield Result(_NAME, size, figure, *((f"{goal:g}x", theirs / ours >= goal) if goal else ()))


def _medians(bench, size, peer_script):
    place, queries = bench.filled(size), bench.queries(size, _ROUNDS)
    graph = bench.folder() / "memory.jsonl"
    entities = (
        {"type": "entity", "name": f"n{n}", "entityType": "note", "observations": [note["text"]]}
        for n, note in enumerate(bench.notes(size))
    )
    graph.write_text("\n".join(map(json.dumps, entities)))
    with (
        serving([SCRIPTS / "aimem", "mcp"], place) as ours,
        serving(["node", peer_script], place, MEMORY_FILE_PATH=str(graph)) as theirs,
    ):
        assert "ctx_" in ours("recall", query=queries[0])
        assert "n0" in theirs("search_nodes", query=bench.notes(size)[0]["text"])
        contenders = {
            "ours": lambda round: ours("recall", query=queries[round]),
            "theirs": lambda round: theirs("search_nodes", query=queries[round]),
        }
        times = interleaved(contenders, _ROUNDS)
    return median(times["ours"]), median(times["theirs"])


@contextmanager
def serving(command, place, **variables):
    """Gives a function that calls a tool. The client is bare, so that its cost is not timed."""
    with subprocess.Popen(
        command,
        cwd=place.repo.root,
        env=place.environment | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as server:

        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method, **params):
            send(id=1, method=method, params=params)
            for line in server.stdout:
                if "id" in (answer := json.loads(line)):
                    return answer["result"]
            raise AssertionError(f"{command} ended without an answer")

        def call(tool, **arguments):
            result = ask("tools/call", name=tool, arguments=arguments)
            assert not result.get("isError"), result
            return result["content"][0]["text"]

        try:
            client = {"name": "bench", "version": "1"}
            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            send(method="notifications/initialized")
            yield call
        finally:
            server.terminate()
