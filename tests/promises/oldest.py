"""Prints each requirement in pyproject.toml, held to its lower bound: `make test-oldest`.

It runs before anything is installed, so it has only the standard library.
"""

import re
import sys
import tomllib
from pathlib import Path


def oldest(requirement):
    wanted, semicolon, marker = requirement.partition(";")
    name = re.match(r"[\w.-]+(\[.*\])?", wanted)[0]
    if not (bound := re.search(r"(?:>=|==|~=)\s*([\w.]+)", wanted)):
        sys.exit(f"pyproject.toml: give {name} a lower bound, as in {name}>=1.2.")
    return f"{name}=={bound[1]}{semicolon}{marker}"


if __name__ == "__main__":
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    extras = declared["project"]["optional-dependencies"]
    for requirements in (
        declared["build-system"]["requires"],
        declared["project"]["dependencies"],
        *(extras[name] for name in extras if name != "dev"),
    ):
        print(*map(oldest, requirements), sep="\n")
