"""Rewords and removes statements through the store, and checks that nothing else changes.

To try real files, on copies: `python -m tests.store.documents.trying FILE...`
"""

import re
import sys
from collections import Counter
from pathlib import Path

from aimem.store import Refused, Store
from aimem.store.upkeep.compare import read_gist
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


def emptied_lead_ins(memory, before, after):
    """A lead-in may be a statement too. It goes with the last statement that it introduces."""
    lead_ins = tuple(label for label in memory.context if label.rstrip("*_").endswith(":"))
    return {id for id in before.keys() - after.keys() if before[id][1].endswith(lead_ins)}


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
            emptied = set() if text else emptied_lead_ins(memory, before, after)
            assert after == {k: v for k, v in before.items() if k not in {id, *emptied}}, place
            if text:
                assert own[2] == memory.context and "zebra" in own[1], place
            else:
                assert own is None, place
            assert store.history.undo().files == (path,), place
            assert file.read_bytes() == content and meanings(store) == before, place
            outcomes["made"] += 1
    return outcomes


def known_by_agents(store):
    """What each agent loads, from each folder, and what is served: words with their context."""
    store.revision()
    memories = store._core.scope.memories()
    known = {"served": [m for m in memories if m.state == "active"]}
    for start, agents in store._core.mirror.watch.loads.items():
        for agent, last in agents.items():
            known[agent, start] = [
                m for m in memories if m.source and m.source.end_line <= last.get(m.source.path, 0)
            ]
    titles = {
        path: getattr(store.sources.document(path).page.title, "title", None)
        for path in {m.source.path for m in memories if m.source}
    }

    def meaning(memory):
        has_title = memory.source and memory.context[:1] == (titles[memory.source.path],)
        context = " ".join(memory.context[bool(has_title) :]).lower()
        return tuple(re.findall(r"\w+", context)), read_gist(memory.words).words

    return {reader: set(map(meaning, listed)) for reader, listed in known.items()}


def accept_every_duplicate(store, rng):
    """In any order, and out of the files too. Gives how many were dropped."""
    before, count = known_by_agents(store), 0
    while queue := [p for p in store.upkeep.proposals() if p.kind == "duplicate"]:
        dropped = store.upkeep.accept(*rng.sample(queue, len(queue) // 2 + 1))
        store.sources.apply(store.sources.plan_removal([memory.id for memory in dropped]))
        count += len(dropped)
        after = known_by_agents(store)
        for reader, rules in before.items():
            for context, words in rules - after[reader]:
                assert any(c == context and words <= w for c, w in after[reader]), (reader, words)
    return count


if __name__ == "__main__":
    total = Counter()
    for name in sys.argv[1:]:
        content = Path(name).read_bytes()
        with scratch_world() as repo, Store.open(repo.root) as opened:
            repo.write({"CLAUDE.md": content})
            total += (outcomes := try_every_edit(opened, "CLAUDE.md"))
        print(name, dict(outcomes), flush=True)
    print(dict(total))
