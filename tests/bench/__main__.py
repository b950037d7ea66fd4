"""Runs the benchmarks on an ordinary install, and prints a Markdown table of the results."""

import argparse
import os
import pkgutil
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from tests.bench.frame import ROOT, Bench, Result, enter, say
from tests.bench.install import install


def benchmarks():
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    plain = [name for name in names if not name.startswith(("_", "test_"))]
    modules = {name: import_module(f"tests.bench.{name}") for name in plain}
    return {name: module.measure for name, module in modules.items() if hasattr(module, "measure")}


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument(
        "--notes", type=Path, metavar="FILE", help="JSON Lines, maybe gzipped (default: made up)"
    )
    parser.add_argument(
        "--only", action="append", choices=benchmarks(), help="one benchmark; repeat it for more"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000], metavar="N")
    parser.add_argument(
        "--installed", action="store_true", help="measure what this Python has, building nothing"
    )
    args = parser.parse_args()
    if args.notes and not args.notes.is_file():
        parser.error(f"{args.notes} is not a file")
    return args


def run_in_fresh_install(args, scratch):
    python = install(scratch)
    notes = ["--notes", str(args.notes.resolve())] if args.notes else []
    only = [f"--only={name}" for name in args.only or ()]
    options = ["--installed", *notes, *only, "--sizes", *map(str, args.sizes)]
    return subprocess.run([python, "-m", "tests.bench", *options], cwd=ROOT).returncode


def run_here(args, scratch):
    enter(scratch)
    bench, results, failed = Bench(scratch, args.sizes, args.notes), [], False
    started = time.monotonic()
    for name, measure in benchmarks().items():
        if args.only and name not in args.only:
            continue
        say(f"Measuring {name}, {time.monotonic() - started:.0f} s into the run")
        try:
            for result in measure(bench):
                say(row(result))
                results.append(result)
        except Exception:  # The others' figures are still wanted.
            traceback.print_exc()
            results.append(Result(name, None, "failed", holds=False))
            failed = True
    report(results, args.notes)
    return int(failed)


def row(result):
    size = f"{result.size:,}" if result.size else ""
    holds = {True: "yes", False: "**no**", None: ""}[result.holds]
    return f"| {result.name} | {size} | {result.figure} | {result.target} | {holds} |"


def report(results, notes):
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}; "
        f"notes: {notes.name if notes else 'generated'}\n"
    )
    print("| Measure | Memories | Result | Target | Holds |\n|---|---|---|---|---|")
    print("\n".join(map(row, results)))


def main():
    args = arguments()
    with tempfile.TemporaryDirectory(prefix="aimem-bench-") as scratch:
        run = run_here if args.installed else run_in_fresh_install
        return run(args, Path(scratch).resolve())


if __name__ == "__main__":
    sys.exit(main())
