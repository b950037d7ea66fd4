"""Seeded rounds of kills, crowds and faults against real processes: `make chaos`."""

import argparse
import time

from tests.chaos import faults, kills


def run_crowd():
    from tests.chaos import crowd  # The MCP SDK is not for the forked workers to carry.

    return crowd.run(writers=16, each=50, imported=30_000)


parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--kills", type=int, default=1000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--only", choices=("kills", "faults", "crowd"))
args = parser.parse_args()

parts = {
    "kills": lambda: kills.run(args.kills, args.seed),
    "faults": faults.run,
    "crowd": run_crowd,
}
for name in [args.only] if args.only else parts:
    started = time.monotonic()
    for line in parts[name]():
        print(line, flush=True)
    print(f"{name}: done in {time.monotonic() - started:.0f} s", flush=True)
