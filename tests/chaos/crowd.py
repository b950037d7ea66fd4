"""Many writers on a store that does not exist yet, beside the app, a server and a large import."""

import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from mcp import Client, StdioServerParameters

from aimem.store import Store
from tests.chaos.terminal import App
from tests.chaos.world import assert_sound, data_folder, everything, scratch_world
from tests.support import SCRIPTS, run_script

WRITER = """
import sys
from aimem.store import Store

name, count = sys.argv[1:]
sys.stdin.read()
for n in range(int(count)):
    with Store.open(".") as store:
        store.add(f"{name} note {n}")
"""


def run(writers, each, imported):
    with scratch_world() as repo, ThreadPoolExecutor() as pool:
        notes = [f"imported note {n} about topic {n % 97}" for n in range(imported)]
        file = repo.root.parent / "large.jsonl"
        file.write_text("\n".join(json.dumps({"text": text}) for text in notes))
        names = [f"writer {n}" for n in range(writers)]
        processes = [_writer(repo, name, each) for name in names]
        assert not data_folder().exists()
        for process in processes:
            process.stdin.close()  # They have waited for this, to begin together.
        importing = pool.submit(run_script, "aimem", "import", file, cwd=repo.root)
        remembering = pool.submit(asyncio.run, _remember(repo, each))
        with App(repo.root) as app:
            waits = _read_until(
                repo, lambda: importing.done() and None not in map(_poll, processes)
            )
            for process in processes:
                complaint = process.stderr.read()
                assert (process.returncode, complaint) == (0, ""), complaint
            assert importing.result().code == 0, importing.result().err
            expected = {*notes, *remembering.result()}
            expected |= {f"{name} note {n}" for name in names for n in range(each)}
            app.wait_for(f"{len(expected):,}")
            assert "locked" not in app.all_output
        with Store.open(repo.root) as store:
            assert everything(store).keys() == expected
            assert_sound(store)
    yield (
        f"{writers} writers of {each} each, {each} by MCP and an import of {imported:,}: all "
        f"{len(expected):,} stored, no error; {len(waits)} queries meanwhile, each answered, "
        f"the slowest in {max(waits):.1f} s"
    )


def _poll(process):
    return process.poll()


def _writer(repo, name, count):
    command = [sys.executable, "-c", WRITER, name, str(count)]
    return subprocess.Popen(
        command, cwd=repo.root, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


async def _remember(repo, count):
    server = StdioServerParameters(
        command=str(SCRIPTS / "aimem"), args=["mcp"], cwd=repo.root, env=dict(os.environ)
    )
    texts = [f"remembered note {n}" for n in range(count)]
    async with Client(server) as client:
        for text in texts:
            for tool, arguments in (("remember", {"text": text}), ("recall", {"query": "note"})):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
    return texts


def _read_until(repo, finished):
    """Query again and again, and give how long each took."""
    waits = []
    while not waits or not finished():
        started = time.monotonic()
        result = run_script("aimem", "query", "note", cwd=repo.root)
        assert result.code == 0, result.err
        waits.append(time.monotonic() - started)
    return waits
