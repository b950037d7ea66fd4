"""Writes memories as a JSON file or a folder of Markdown, over nothing but an earlier export."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aimem.store.base.errors import IMPORT_LIMIT, InvalidInput, Refused
from aimem.store.base.files import SHARED_MODE, read_source, replace_file
from aimem.store.base.model import RAW_CAPTURES, TITLED, Memory, memory_json, text_key
from aimem.store.base.redaction import without_private
from aimem.store.base.text import decode, iso, split_lines
from aimem.store.db.scope import Scope
from aimem.store.documents.front_matter import read_front_matter
from aimem.store.exchange.formats import WORDING_LENGTH
from aimem.store.exchange.records import version_of
from aimem.store.memories.events import Chain, load_chains

# Always written, so that a reader sees what can be edited.
_ALWAYS = ("context_id", "tier", "state", "pinned", "topics", "rationale")
_WHEN_SET = (
    *("task", "expires_at", "links", "created_by", "created_at", "updated_by", "timestamp"),
    *("context", "confirmed_at", "details", "anchors", "version"),
)
_TIMES = ("expires_at", "created_at", "timestamp", "confirmed_at")
_ONLY_IN_EXPORTS = {"context_id", "anchors", "version"}


class Exported(NamedTuple):
    written: int
    left_out: int  # Memories with the text of an ignored or personal file.


def export_json(memory: Memory) -> dict[str, Any]:
    """The object that commands print, and what else it takes to make the memory again."""
    anchors = None if memory.anchors is None else [anchor._asdict() for anchor in memory.anchors]
    details = {name: value for name, value in memory.details.items() if name != TITLED}
    more = {"details": details, "anchors": anchors, "version": version_of(memory)}
    return memory_json(memory) | more


def write_file(scope: Scope, memories: Sequence[Memory], path: Path) -> Exported:
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(
            f"Cannot write a file at {path}. Name one in a folder that exists, "
            "or pass --format markdown to fill a folder."
        )
    if path.is_file() and not _is_our_json(path):
        raise _not_ours(path)
    is_public = scope.checkout.would_commit(path)
    private = _from_private_files(scope, memories) if is_public else set()
    objects = [export_json(memory) for memory in memories if memory.id not in private]
    objects = _without_private(objects) if is_public else objects
    content = (json.dumps(objects, ensure_ascii=False, indent=1) + "\n").encode()
    if path.exists() and not path.is_file():  # Such as /dev/stdout, or a pipe.
        path.write_bytes(content)
    else:
        replace_file(path, content)
    return Exported(len(objects), len(private))


def write_folder(scope: Scope, memories: Sequence[Memory], folder: Path) -> Exported:
    """Global memories and raw captures stay out too: wherever it lies, it is for sharing."""
    if folder.is_file():
        raise InvalidInput(f"{folder} is a file. Name a folder for the Markdown.")
    private = _from_private_files(scope, memories)
    pages = {
        folder / f"{memory.id}.md": _page(memory).encode()
        for memory in memories
        if not (memory.id in private or memory.is_global or memory.kind in RAW_CAPTURES)
    }
    changed = [path for path, content in pages.items() if not _holds(path, content)]
    for path in changed:
        if path.exists() and not (path.is_symlink() or _is_our_page(path)):
            raise _not_ours(path)
    folder.mkdir(parents=True, exist_ok=True)
    for path in changed:
        if path.is_symlink():  # Somebody's commit could aim it at any of the user's files.
            path.unlink()
        replace_file(path, pages[path], new_mode=SHARED_MODE)
    # A file of an id that this store never had is a teammate's, and stays.
    left_over = {path.stem for path in folder.glob("*.md") if path not in pages}
    withdrawn = left_over & private
    for id, events in load_chains(scope.db, scope.workspace, left_over).items():
        if (chain := Chain(events)).purged or chain.fields().get("retracted"):
            withdrawn.add(id)
    for path in filter(_is_our_page, (folder / f"{id}.md" for id in withdrawn)):
        path.unlink()
    return Exported(len(pages), len(private))


def _from_private_files(scope: Scope, memories: Sequence[Memory]) -> set[str]:
    """The ids of such files' statements, and of the stored rewordings that took their place."""
    paths = {
        memory.id: memory.source.path if memory.source else str(memory.details["imported_from"])
        for memory in memories
        if memory.source or "imported_from" in memory.details
    }
    unshared = scope.checkout.unshared(set(paths.values()))
    private = {id for id, path in paths.items() if path in unshared}
    for memory in memories:  # Oldest first, and so each after the one that it replaced.
        replaced = {to for relation, to in memory.links if relation == "supersedes"}
        if not (memory.source or private.isdisjoint(replaced)):
            private.add(memory.id)
    return private


def _without_private(value: Any) -> Any:
    """An earlier release stored such text, and may still send it by sync."""
    if isinstance(value, dict):
        return {key: _without_private(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_private, value))
    return without_private(value) if isinstance(value, str) else value


def _not_ours(path: Path) -> Refused:
    return Refused(
        f"{path} is not an export of aimem's, so nothing was written. "
        "Name another place, or remove the file first."
    )


def _holds(path: Path, content: bytes) -> bool:
    is_alike = path.is_file() and not path.is_symlink() and path.stat().st_size == len(content)
    return is_alike and path.read_bytes() == content


def _is_our_json(path: Path) -> bool:
    """An empty file, as `mktemp` makes, has nothing to lose either."""
    if not (size := path.stat().st_size):
        return True
    with suppress(ValueError, RecursionError):
        found = json.loads(path.read_bytes()) if size <= IMPORT_LIMIT.size else None
        return isinstance(found, list) and all(
            isinstance(each, dict) and each.keys() >= _ONLY_IN_EXPORTS for each in found
        )
    return False


def _is_our_page(path: Path) -> bool:
    with suppress(InvalidInput):
        lines = split_lines(decode(read_source(str(path))).text)
        return read_front_matter(lines).values.get("context_id") == path.stem
    return False


def _page(memory: Memory) -> str:
    form = _without_private(export_json(memory))
    front = {name: form[name] for name in _ALWAYS}
    front |= {name: form[name] for name in _WHEN_SET if form[name]}
    if memory.kind != "note":
        front["kind"] = memory.kind
    front |= {name: iso(front[name]) for name in _TIMES if name in front}
    if memory.source:
        # Not its line, which every edit above it would change.
        front["source"] = {"path": memory.source.path}
        front["wording"] = text_key(memory.text)[:WORDING_LENGTH]
    return f"---\n{_yaml(front)}---\n\n{form['text']}\n"


def _yaml(values: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml, out = YAML(pure=True), io.StringIO()
    yaml.width = 2**20  # One value, one line: diffs stay small.
    yaml.default_flow_style = None
    yaml.representer.ignore_aliases = lambda value: True
    yaml.dump(values, out)
    return out.getvalue()
