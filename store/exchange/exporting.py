"""Memories as JSON that loses nothing, or as a folder of Markdown that is fit to commit."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aimem.store.base.files import replace_file
from aimem.store.base.ids import is_id, text_key
from aimem.store.base.json_form import memory_json
from aimem.store.base.model import RAW_CAPTURES, Memory
from aimem.store.base.times import iso
from aimem.store.context import Context
from aimem.store.exchange.formats.native import WORDING_LENGTH
from aimem.store.exchange.records import version_of
from aimem.store.ledger.chain import Chain
from aimem.store.ledger.events import load_chains

# Always written, so that a reader sees what can be edited.
_ALWAYS = ("context_id", "tier", "state", "pinned", "topics", "rationale")
_WHEN_SET = ("task", "expires_at", "links", "created_by", "created_at", "updated_by", "timestamp")
_TIMES = ("expires_at", "created_at", "timestamp", "confirmed_at")
_SHARED_MODE = 0o666  # Before the umask: these files are for others to read.


def export_json(memory: Memory) -> dict[str, Any]:
    """The object that commands print, and what else it takes to make the memory again."""
    anchors = None if memory.anchors is None else [anchor._asdict() for anchor in memory.anchors]
    more = {"details": dict(memory.details), "anchors": anchors, "version": version_of(memory)}
    return memory_json(memory) | more


def is_shareable(memory: Memory) -> bool:
    """Global memories, raw captures and an agent's private notes are not for a repository."""
    path = memory.source.path if memory.source else ""
    private = Path(path).is_absolute() or path.startswith("~") or path.lower().endswith(".local.md")
    return not (memory.is_global or private or memory.kind in RAW_CAPTURES)


def write_folder(ctx: Context, memories: Sequence[Memory], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for memory in memories:
        path, content = folder / f"{memory.id}.md", _page(memory).encode()
        if path.is_symlink():  # Somebody's commit could aim it at any of the user's files.
            path.unlink()
        if not path.exists() or path.read_bytes() != content:
            replace_file(path, content, new_mode=_SHARED_MODE)
    # A file of an id that this store never had is a teammate's, and stays.
    left_over = {path.stem for path in folder.glob("*.md") if is_id(path.stem)}
    left_over -= {memory.id for memory in memories}
    for id, events in load_chains(ctx.db, ctx.workspace, left_over).items():
        chain = Chain(events)
        if chain.purged or chain.fields().get("retracted"):
            (folder / f"{id}.md").unlink()


def _page(memory: Memory) -> str:
    form = export_json(memory)
    front = {name: form[name] for name in _ALWAYS}
    extras = ("confirmed_at", "details", "anchors", "version", *["kind"] * (memory.kind != "note"))
    front |= {name: form[name] for name in (*_WHEN_SET, *extras) if form[name]}
    front |= {name: iso(front[name]) for name in _TIMES if name in front}
    if memory.source:
        # Not its line, which every edit above it would change.
        front["source"] = {"path": memory.source.path}
        front["wording"] = text_key(memory.text)[:WORDING_LENGTH]
    return f"---\n{_yaml(front)}---\n\n{memory.text}\n"


def _yaml(values: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml, out = YAML(pure=True), io.StringIO()
    yaml.width = 2**20  # One value, one line: diffs stay small.
    yaml.default_flow_style = None
    yaml.representer.ignore_aliases = lambda value: True
    yaml.dump(values, out)
    return out.getvalue()
