"""Lists what the installed release promises: `python -m tests.promises.listing NAME`.

Run it once for each release, from that release's source. A list never changes afterwards.
"""

import re
import sys
import textwrap
from pathlib import Path

from tests.promises import commands, library
from tests.promises.surface import read

FOLDER = Path(__file__).parent / "releases"
DOCS = Path(__file__).parents[2] / "docs"
SURVEYS = {
    "python": library.survey,
    "flags": commands.flags,
    "json": commands.outputs,
    "mcp": commands.tools,
    "config": commands.settings,
}


def promised(release, section):
    text = (FOLDER / release / "surface.txt").read_text(encoding="utf-8")
    return read(re.search(rf"^# {section}\n(.*?)(?=^# |\Z)", text, re.MULTILINE | re.DOTALL)[1])


def _shortened(lines):
    """Without the words that another word, or a line that they all share, implies."""
    short = {}
    for label, promise in lines.items():
        words = promise.split()
        if not promise.startswith(("(", "[")):
            shared = "every command" if label.startswith("aimem") else "memory"
            if label != shared and (shared != "memory" or "memory" in words):
                words = [word for word in words if word not in lines.get(shared, "").split()]
            implied = {word.partition(":")[0] for word in words if ":" in word}
            implied |= {word.partition("[")[0] for word in words if ":" in word and "[" in word}
            words = [word for word in words if word not in implied]
        if words not in ([], ["value"]):
            short[label] = " ".join(words)
    return short


def _require_complete(found):
    reference = (DOCS / "reference.md").read_text(encoding="utf-8")
    members = re.findall(r"^\| `(\w+\.\w+)[(`]", reference, re.MULTILINE)
    assert not (missed := set(members) - found["python"].keys()), f"Call these too: {missed}"
    table = reference.partition("\n## Settings")[2].partition("\n## ")[0]
    for key in re.findall(r"^\| `(\w+)`", table, re.MULTILINE):
        assert f"{key}=" in found["config"]["settings"], f"Try the setting {key} too."


def write(release):
    manual = (DOCS / "reference" / "app.md").read_text(encoding="utf-8")
    ids = dict.fromkeys(re.findall(r"`([a-z]+\.[a-z_]+)` \|$", manual, re.MULTILINE))
    found = {section: survey() for section, survey in SURVEYS.items()}
    found["keys"] = commands.actions(ids)
    _require_complete(found)
    lines = [f"## What release {release} promised. Never edit it. ../../surface.py reads it."]
    for section, promises in found.items():
        lines += ["", f"# {section}"]
        for label, promise in sorted(_shortened(promises).items()):
            lines += textwrap.wrap(
                f"{label}: {promise}", 100, subsequent_indent="    ", break_on_hyphens=False
            )
    (FOLDER / release).mkdir(parents=True, exist_ok=True)
    (FOLDER / release / "surface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(sys.argv[1])
