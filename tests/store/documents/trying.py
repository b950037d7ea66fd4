"""Rewords and removes statements through the store, and checks that nothing else changes.

To try real files, on copies: `python -m tests.store.documents.trying FILE...`
"""

import re
import sys
from collections import Counter
from pathlib import Path

from aimem.store import Refused, Store
from tests.chaos.world import scratch_world


def meanings(store):
    found = store._core.scope.memories()  # Unchecked, as verdicts are slow and no part of this.
    return {m.id: (m.source.path, m.text, m.context, m.state) for m in found if m.source}


def reworded(memory):
    """Its text with another last word."""
    words = list(re.finditer(r"[^\W\d_]{2,}", memory.words))
    start, end = words[-1].span() if words else (len(memory.words),) * 2
    lead = memory.text.removesuffix(memory.words)
    return f"{lead}{memory.words[:start]}zebra{memory.words[end:]}"


def try_every_edit(store, path):
    """Gives how many were made, and how many were refused for each cause."""
    store.revision()
    file, before, outcomes = store.root / path, meanings(store), Counter()
    content = file.read_bytes()
    for id in [id for id, meaning in before.items() if meaning[0] == path]:
        memory = store._core.scope.find(id)
        for text in (reworded(memory), None):
            sources = store.sources
            try:
                plan = sources.plan_edit(id, text) if text else sources.plan_removal([id])
            except Refused as refusal:
                outcomes[re.sub(r"^\S+ |\d+|, .*|\. .*", "", str(refusal))] += 1
                continue
            sources.apply(plan)
            after, place = meanings(store), f"{memory.source} {plan.label}"
            own = after.pop(id, None)
            assert after == {k: v for k, v in before.items() if k != id}, place
            if text:
                assert own[2] == memory.context and "zebra" in own[1], place
            else:
                assert own is None, place
            assert store.history.undo().files == (path,), place
            assert file.read_bytes() == content and meanings(store) == before, place
            outcomes["made"] += 1
    return outcomes


if __name__ == "__main__":
    total = Counter()
    for name in sys.argv[1:]:
        content = Path(name).read_bytes()
        with scratch_world() as repo, Store.open(repo.root) as opened:
            repo.write({"CLAUDE.md": content})
            total += (outcomes := try_every_edit(opened, "CLAUDE.md"))
        print(name, dict(outcomes), flush=True)
    print(dict(total))
