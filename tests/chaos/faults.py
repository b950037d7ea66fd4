"""The machine lets us down. Each fault must be named, lose nothing, and pass."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from aimem.store import Store
from tests.chaos.terminal import App
from tests.chaos.world import assert_sound, data_folder, everything, scratch_world
from tests.support import SCRIPTS, Clock, Result, run_script

KEPT = "Staging runs on port 8443"
SAVE = "\x13"  # Ctrl+S
LARGE = "word " * 12_000


class Unavailable(Exception):
    """This machine cannot stage the fault."""


def _aimem(repo, *args, **options):
    return run_script("aimem", *args, cwd=repo.root, **options)


def _under(wrapper, repo, *command):
    try:
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
            raise Unavailable(f"{wrapper[0]} is not allowed here")
    except FileNotFoundError:
        raise Unavailable(f"{wrapper[0]} is not installed") from None
    done = subprocess.run([*wrapper, *command], cwd=repo.root, capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def _assert_refused(result, *words):
    assert result.code == 2 and len(result.err.splitlines()) <= 2, result
    assert all(str(word) in result.err for word in words), result.err


def _assert_only_kept(repo):
    with Store.open(repo.root) as store:
        assert everything(store).keys() == {KEPT}
        assert_sound(store)
        store.add("Writing works again")


def full_disk(repo):
    """A real file system of 2 MB, filled to its last block."""
    script = """
        cp -a "$AIMEM_HOME" "$AIMEM_HOME.out" && mount -t tmpfs -o size=2m none "$AIMEM_HOME"
        cp -a "$AIMEM_HOME.out/." "$AIMEM_HOME" && cat /dev/zero > "$AIMEM_HOME/filler" 2>/dev/null
        aimem query staging || exit 9
        aimem add "$0"; code=$?
        rm "$AIMEM_HOME/filler" && cp -a "$AIMEM_HOME/." "$AIMEM_HOME.out"; exit $code
    """
    result = _under(["unshare", "--map-root-user", "--mount"], repo, "sh", "-c", script, LARGE)
    _assert_refused(result, "is full")
    assert KEPT in result.out
    shutil.rmtree(data_folder())
    os.rename(f"{data_folder()}.out", data_folder())
    _assert_only_kept(repo)


def failing_writes(repo):
    """Writes past a file's present size fail, as under a quota."""
    size = (data_folder() / "aimem.db").stat().st_size

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    _assert_refused(_aimem(repo, "add", LARGE, preexec_fn=limit), "disk", "quota")
    _assert_only_kept(repo)


def read_only_folder(repo):
    """Folder 0555 and files 0444, for a process that permissions bind. Sources are still read."""
    bound = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else ["env"]
    repo.write({"CLAUDE.md": "- Staging is rebuilt nightly\n"})
    paths = [data_folder(), *data_folder().rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    try:
        printed = _under(bound, repo, SCRIPTS / "aimem-tui", "--print")
        assert KEPT in printed.out and "rebuilt nightly" in printed.out, printed
        assert KEPT in _under(bound, repo, SCRIPTS / "aimem", "query", "staging").out
        _assert_refused(_under(bound, repo, SCRIPTS / "aimem", "add", "x"), data_folder(), "--home")
    finally:
        for path in paths:
            path.chmod(0o700 if path.is_dir() else 0o600)
    repo.write({"CLAUDE.md": None})
    _assert_only_kept(repo)


def lock_held_for_30_seconds(repo):
    with (
        closing(sqlite3.connect(data_folder() / "aimem.db", isolation_level=None)) as holder,
        ThreadPoolExecutor() as pool,
    ):
        holder.execute("BEGIN IMMEDIATE")
        until = time.monotonic() + 30
        adding = pool.submit(_aimem, repo, "add", "Never stored")
        while time.monotonic() < until:
            assert KEPT in _aimem(repo, "query", "staging").out
        _assert_refused(adding.result(timeout=0), "locked by another process")
    _assert_only_kept(repo)


def jumping_clock(repo):
    """Ten years ahead, then ten years back, with upkeep at each stop."""
    clock = Clock()
    with Store.open(repo.root, clock=clock) as store:
        decision = store.add("Queue in PostgreSQL", tier="decision", task="orders")
        pin = store.add("Freeze deploys", tier="ephemera", pinned=True)
        for years in (10, -20, 10):
            clock.time += years * 365 * 86400
            store.edit(decision.id, rationale=f"Written {years} years off")
            store.upkeep.run()
            served = {memory.text for memory in store.briefs.compose().memories}
            assert served == {KEPT, decision.text, pin.text}
            assert store.get(decision.id).rationale == f"Written {years} years off"
        assert store.history.undo().changed[0].rationale == "Written -20 years off"
        assert_sound(store)


def _typing_in_the_app(app):
    app.wait_for(KEPT)
    app.type("n")
    app.wait_for("Anchors")
    app.type("Half-typed thought")
    app.wait_for("thought")


def _assert_saved(repo):
    with Store.open(repo.root) as store:
        assert everything(store).keys() == {KEPT, "Half-typed thought"}
        assert_sound(store)


def workspace_deleted_under_the_app(repo):
    """The store lies elsewhere, so what was being typed can still be saved."""
    copy = shutil.copytree(repo.root, repo.root.with_name("copy"))
    with App(repo.root) as app:
        _typing_in_the_app(app)
        shutil.rmtree(repo.root)
        app.type(SAVE)
        app.wait_for("was deleted or moved")
    copy.rename(repo.root)
    _assert_saved(repo)


def lock_held_under_the_app(repo):
    with App(repo.root) as app:
        _typing_in_the_app(app)
        with closing(sqlite3.connect(data_folder() / "aimem.db", isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            app.type(SAVE)
            app.wait_for("locked")
        app.type(SAVE)
        app.wait_for("Added")
    _assert_saved(repo)


QUICK = (
    full_disk,
    failing_writes,
    read_only_folder,
    jumping_clock,
    workspace_deleted_under_the_app,
)
ALL = (*QUICK, lock_held_for_30_seconds, lock_held_under_the_app)


def stage(fault):
    with scratch_world() as repo:
        assert _aimem(repo, "add", KEPT).code == 0
        fault(repo)


def run():
    for fault in ALL:
        name = fault.__name__.replace("_", " ")
        try:
            stage(fault)
            yield f"{name}: passed"
        except Unavailable as reason:
            yield f"{name}: NOT RUN, as {reason}"
