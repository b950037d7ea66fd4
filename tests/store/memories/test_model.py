"""The store against a plain model of it, and against a rebuild from its events."""

import tempfile
from copy import deepcopy
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from aimem.store import Store
from aimem.store.db import tables
from aimem.store.memories.events import select_events
from aimem.store.memories.projection import outdated_ids, rebuild
from aimem.store.search import index
from tests.support import Clock

DAY = 86400
WORDS = ["walrus", "pelican", "giraffe", "octopus", "hamster", "ferret"]
words = st.sampled_from(WORDS)
tiers = st.sampled_from(["fact", "decision", "ephemera"])
has_memories = precondition(lambda self: self.model)


class Memories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.clock = Clock()
        self.model, self.undo_stack = {}, []
        self.open()

    def open(self):
        folder = Path(self.scratch.name)
        (folder / "work").mkdir(exist_ok=True)
        self.store = Store.open(folder / "work", home=folder / "data", clock=self.clock)

    def teardown(self):
        self.store.close()
        self.scratch.cleanup()

    def pick(self, data):
        return data.draw(st.sampled_from(range(len(self.model))).map(list(self.model).__getitem__))

    def state(self, id):
        memory = self.model[id]
        lapsed = memory["expires_at"] is not None and memory["expires_at"] <= self.clock.time
        return "expired" if lapsed and memory["state"] == "active" else memory["state"]

    def lifetime(self, tier, pinned=False):
        return self.clock.time + DAY if tier == "ephemera" and not pinned else None

    def change(self, updates):
        """Apply one batch to the model. One that changes nothing is nothing to undo."""
        before = deepcopy(self.model)
        for id, fields in updates.items():
            self.model.setdefault(id, {}).update(fields)
        if self.model != before:
            self.undo_stack.append(before)

    def unused(self, text):
        return all(memory["text"] != text for memory in self.model.values())

    def new(self, text, tier, pinned=False):
        expires_at = self.lifetime(tier, pinned)
        return {"text": text, "tier": tier, "state": "active", "pinned": pinned} | {
            "expires_at": expires_at
        }

    @rule(text=words, tier=tiers)
    def add(self, text, tier):
        added = self.store.add(text, tier=tier)
        assert (added.id in self.model) == (not self.unused(text))
        pinned = self.model.get(added.id, {}).get("pinned", False)
        fields = self.new(text, tier, pinned)
        known = self.model.get(added.id)
        if known and self.state(added.id) == "active" and "ephemera" not in (tier, known["tier"]):
            fields["expires_at"] = known["expires_at"]
        self.change({added.id: fields})

    @has_memories
    @rule(data=st.data(), text=words)
    def edit(self, data, text):
        if self.unused(text):
            id = self.pick(data)
            self.store.edit(id, text=text)
            self.change({id: {"text": text}})

    @has_memories
    @rule(data=st.data(), text=words)
    def supersede(self, data, text):
        if self.unused(text):
            old = self.pick(data)
            added = self.store.add(text, supersedes=old)
            new = self.new(text, "fact", self.model[old]["pinned"])
            self.change({old: {"state": "superseded", "pinned": False}, added.id: new})

    @has_memories
    @rule(data=st.data())
    def pin(self, data):
        id = self.pick(data)
        self.store.pin(id)
        state = "superseded" if self.state(id) == "superseded" else "active"
        self.change({id: {"pinned": True, "expires_at": None, "state": state}})

    @has_memories
    @rule(data=st.data())
    def unpin(self, data):
        id = self.pick(data)
        self.store.unpin(id)
        if self.model[id]["pinned"]:
            self.change(
                {id: {"pinned": False, "expires_at": self.lifetime(self.model[id]["tier"])}}
            )

    @has_memories
    @rule(data=st.data())
    def expire(self, data):
        ids = {self.pick(data), self.pick(data)}
        self.store.expire(*ids)
        self.change({id: {"state": "expired"} for id in ids if self.state(id) != "expired"})

    @has_memories
    @rule(data=st.data())
    def expire_later(self, data):
        id = self.pick(data)
        if self.state(id) == "active" and not self.model[id]["pinned"]:
            self.store.expire(id, after="2d")
            self.change({id: {"expires_at": self.clock.time + 2 * DAY}})

    @has_memories
    @rule(data=st.data())
    def restore(self, data):
        id = self.pick(data)
        self.store.restore(id)
        expires_at = self.lifetime(self.model[id]["tier"], self.model[id]["pinned"])
        self.change({id: {"state": "active", "expires_at": expires_at}})

    @rule()
    def undo(self):
        reversal = self.store.history.undo()
        assert (reversal is not None) == bool(self.undo_stack)
        if reversal:
            assert not reversal.skipped
            self.model = self.undo_stack.pop()

    @rule(duration=st.sampled_from(["1h", "1d", "3d"]))
    def time_passes(self, duration):
        self.clock.advance(duration)

    @rule()
    def restart(self):
        self.store.close()
        self.open()

    @rule()
    def rebuild(self):
        rebuild(self.store._core.scope.db)

    @invariant()
    def the_store_is_the_model(self):
        stored = {
            m.id: {
                name: getattr(m, name) for name in ("text", "tier", "state", "pinned", "expires_at")
            }
            for m in self.store.search(everything=True, limit=0)
        }
        assert stored == {id: m | {"state": self.state(id)} for id, m in self.model.items()}

    @invariant()
    def search_serves_exactly_the_active(self):
        found = {memory.id for memory in self.store.search(" ".join(WORDS), limit=0)}
        assert found == {id for id in self.model if self.state(id) == "active"}

    @invariant()
    def projections_equal_a_rebuild_from_intact_events(self):
        db = self.store._core.scope.db
        assert all(event.is_intact() for event in select_events(db, tables.Event.select()))
        assert outdated_ids(db) == index.problems(db) == []


TestMemories = Memories.TestCase
TestMemories.settings = settings(max_examples=30, stateful_step_count=25)
