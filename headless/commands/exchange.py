"""`aimem import` and `aimem export`."""

import json
import sys
from pathlib import Path

from aimem.headless.call import Call, note, note_problems, say, say_json
from aimem.headless.command import argument, command
from aimem.store import InvalidInput
from aimem.store.base.files import replace_file
from aimem.store.base.text import count_memories, plural
from aimem.store.exchange.api import Imported


@command(
    argument("paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input"),
    argument("--dry-run", action="store_true", help="show what would come in, and change nothing"),
    example="aimem import notes.md --dry-run",
)
def import_(call: Call) -> None:
    """Bring in Markdown, our JSON, or another memory tool's files.

    The files of MCP server-memory, basic-memory, deja-vu, engram and ai-memory are recognised by
    their content. Importing twice adds nothing, and one `aimem undo` takes an import back.
    """
    args = call.args
    if not args.paths:
        mirrored = [
            memory for memory in call.store.search(everything=True, limit=0) if memory.source
        ]
        if call.wants_json:
            call.print_memories(mirrored)
        note(f"{plural(len(mirrored), 'statement')} mirrored, with no need of an import.")
        note("`aimem sources` lists those files. Name a PATH to bring in any other.")
        return
    exchange = call.store.exchange
    inputs = [sys.stdin.buffer if path == "-" else path for path in args.paths]
    with call.progress("Importing") as progress:
        imported = exchange.import_files(*inputs, dry_run=args.dry_run, progress=progress)
    note_problems(imported.warnings)
    if call.wants_json or args.dry_run:
        call.print_memories(exchange.memories(imported))
        note(_summary(imported, args.dry_run))
    else:
        say(_summary(imported, args.dry_run))


def _summary(imported: Imported, dry_run: bool) -> str:
    added = count_memories(len(imported.added))
    asides = {
        "updated": len(imported.updated),
        "already known": imported.known,
        "left out as purged": imported.purged,
    }
    opening = f"{'Would add' if dry_run else 'Added'} {added} from {', '.join(imported.formats)}"
    parts = [opening, *(f"{n:,} {what}" for what, n in asides.items() if n)]
    if imported.loose_links:
        parts.append(f"left out {plural(imported.loose_links, 'link')} to notes that are not in it")
    return "; ".join(parts) + "."


@command(
    argument("path", nargs="?", metavar="PATH", help="a file, or a folder for --format markdown"),
    example="aimem export notes --format markdown",
)
def export(call: Call) -> None:
    """Write every memory as JSON, or as a folder of Markdown.

    With no PATH the JSON goes to standard output. `--format markdown` writes one file for each
    memory, fit to commit; importing the folder, edited or not, updates the same memories.
    """
    path = None if call.args.path == "-" else call.args.path
    if call.args.format == "markdown":
        if not path:
            raise InvalidInput(
                "Name a folder for the Markdown: aimem export DIR --format markdown."
            )
        note(f"Wrote {count_memories(call.store.exchange.export_folder(path))} to {path}.")
    elif not path:
        say_json(call.store.exchange.export())
    elif Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InvalidInput(
            f"Cannot write a file at {path}. Name one in a folder that exists, "
            "or pass --format markdown to fill a folder."
        )
    else:
        objects = call.store.exchange.export()
        content = (json.dumps(objects, ensure_ascii=False, indent=1) + "\n").encode()
        if Path(path).exists() and not Path(path).is_file():  # Such as /dev/stdout, or a pipe.
            Path(path).write_bytes(content)
        else:
            replace_file(Path(path), content)
        note(f"Wrote {count_memories(len(objects))} to {path}.")
