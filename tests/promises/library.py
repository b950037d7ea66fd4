"""Calls every public member of the library, and describes what it takes and gives.

Only exported classes go by name. Any other value is labelled by the call that gave it.
"""

import dataclasses
import inspect
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from unittest.mock import patch

import aimem.store
from aimem.store import Store
from tests.promises.world import DRIFT, FAILURE, FILES, UNREADABLE, scratch_folder
from tests.support import Repo

# A plan's steps are for `apply` alone to read, and a changed field can hold anything.
_OPAQUE = re.compile(r"(plan_(edit|removal)\(\)\.(files|changes)|\.(steps|before|after))$")


def survey():
    described = _Description()
    for name in aimem.store.__all__:
        described.export(name, getattr(aimem.store, name))
    with scratch_folder() as folder:
        repo = Repo.create(folder / "shop", FILES)
        repo.commit(DRIFT)
        with Store.open(repo.root) as store:
            described.value("Store.open()", store)
            described.value("store.actor", store.actor)
            described.value("store.root", store.root)
            call = described.caller(store)
            _curate(call, store, folder)
            _review(call, repo)
            _work(call, store)
            _share(call, store, repo, folder)
            call("store.close")
    return described.lines | {label: " ".join(words) for label, words in described.words.items()}


def _curate(call, store, folder):
    codex = call("store.acting_as", "codex", "s1")
    old = call("store.add", "Queue is Redis", tier="decision", rationale="Familiar", task="queue")
    new = call("store.add", "`TIMEOUT` is 30", topics=["auth"], anchors=["src/auth.py"], ttl="2h")
    call("store.edit", old.id, text="Queue is NATS")
    call("store.link", old.id, "relates", new.id)
    for verb in ("pin", "unpin", "confirm", "expire", "restore", "pin"):
        call(f"store.{verb}", old.id)
    for verb in ("approve", "reject"):
        codex.edit(old.id, text=f"Queue is {verb}")
        call("store.get", old.id)
        call(f"store.{verb}", old.id)
    call("store.search", "timeout", explain=True)
    call("store.backup", folder / "backup.db")
    secret = store.add("zebraquartz")
    call("store.preview_purge", secret.id)
    call("store.purge", secret.id)

    store.edit(new.id, rationale="Slow disks")
    call("history.undo")
    call("history.revert", old.id, call("history.log", old.id)[-1].id)
    gemini = store.acting_as("gemini")
    gemini.add("Staging is down")
    gemini.edit(new.id, rationale="Measured", topics=["limits"])
    store.edit(new.id, rationale="Guessed")
    call("history.plan_rollback", "1h", by="gemini")
    call("history.rollback", "1h", by="gemini")


def _review(call, repo):
    report = call("review.verify")
    call("review.recheck", [memory.id for memory in report.memories])
    tabs = call("store.search", "tabs")[0]
    call("sources.apply", call("sources.plan_edit", tabs.id, "Use wide tabs"))
    call("sources.plan_removal", [call("store.search", "changelog")[0].id])
    call("review.apply", call("review.plan_fix", report))
    call("sources.accept", call("sources.suggestions"))
    repo.write({"AGENTS.md": UNREADABLE})
    call("sources.problems")
    call("sources.files")


def _work(call, store):
    call("tasks.start", "tax")
    call("tasks.current")
    store.add("Round tax per line", tier="decision", rationale="The law")
    call("upkeep.add_failure", *FAILURE)
    call("upkeep.add_failure", *FAILURE)
    draft = call("handoffs.draft", "codex", "Finish the tax")
    lines = tuple(line._replace(included=True) for line in draft.lines)
    call("handoffs.preview", draft._replace(lines=lines))
    call("handoffs.send", draft)
    call("handoffs.waiting")
    stand_in = store.root.parent / "bin" / "codex"
    stand_in.parent.mkdir()
    stand_in.touch(0o755)
    with patch.dict(os.environ, PATH=f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}"):
        call("handoffs.launch", draft)
    call("briefs.compose", agent="codex")
    call("tasks.done", "Tax is rounded")
    call("tasks.list")
    call("upkeep.run")
    for subject in ("The billing port", "The retry limit", "The worker count"):
        store.add(f"{subject} is 80")
        store.add(f"{subject} is 443")
    first, second, third = [p for p in call("upkeep.proposals") if len(p.memories) == 2][:3]
    call("upkeep.accept", first)
    call("upkeep.merge", second, "It depends on the host")
    call("upkeep.dismiss", third)


def _share(call, store, repo, folder):
    call("exchange.export")
    call("exchange.export_folder", folder / "notes")
    (folder / "more.md").write_text("- Ship on Fridays\n")
    call("exchange.memories", call("exchange.import_files", folder / "more.md"))

    repo.git("init", "-q", "--bare", remote := str(folder / "memory.git"))
    disputed = store.add("Lunch is at noon")
    with Store.open(repo.clone(folder / "clone").root, home=folder / "other") as other:
        store.sync.run(remote)
        other.sync.run(remote)
        other.sync.trust(other.sync.devices()[1].id)
        other.edit(disputed.id, text="Lunch is at one")
        other.sync.run()
    store.edit(disputed.id, text="Lunch is at two")
    call("sync.run", remote)
    device = call("sync.trust", call("sync.devices")[1].id)
    call("sync.conflicts")
    call("sync.settle", disputed.id, call("sync.rivals", disputed.id)[0].event)
    call("sync.revoke", device.id)
    call("sync.remote")

    with Store.open(Repo.create(folder / "fork").root) as fork:
        fork.add("Forked for the trade fair")
    call("workspaces.list")
    call("workspaces.merge", call("workspaces.find", "fork").id)
    call("workspaces.split")


class _Description:
    def __init__(self):
        self.lines, self.words, self._labels = {}, defaultdict(dict), {}

    def export(self, name, cls):
        self.words["exports"][name] = None
        self._labels[cls] = name
        if issubclass(cls, Exception):
            self.lines[f"{name} is"] = " ".join(base.__name__ for base in cls.__mro__[1:-2])
        elif cls is Store:
            self.lines["Store.open"] = _signature(cls.open)
        else:
            self.lines[name] = _signature(cls)

    def caller(self, store):
        def call(label, *args, **options):
            part, name = label.split(".")
            method = getattr(store if part == "store" else getattr(store, part), name)
            self.lines[label] = _signature(method)
            self.value(f"{label}()", result := method(*args, **options))
            return result

        return call

    def value(self, label, value):
        self.words[label][self._kind(label, value)] = None

    def _kind(self, label, value):
        cls = type(value)
        if hasattr(value, "_fields") or dataclasses.is_dataclass(value):
            self._record(self._labels.get(cls, label), value)
        elif isinstance(value, list | tuple):
            kinds = sorted({self._kind(f"{label}[]", item) for item in value})
            return f"{cls.__name__}[{'|'.join(kinds)}]" if kinds else cls.__name__
        elif isinstance(value, Mapping):
            return "mapping"
        elif isinstance(value, Path):
            return "Path"
        elif cls.__module__ == "builtins":
            return "None" if value is None else cls.__name__
        return self._labels.get(cls, "value")

    def _record(self, label, value):
        cls = type(value)
        if hasattr(value, "_fields"):
            self.lines[f"{label} unpacks as"] = f"[{' '.join(value._fields)}]"
        for name in dir(value):
            if name.startswith("_") or getattr(cls, name, 0) is getattr(tuple, name, 1):
                continue
            member, path = getattr(value, name), f"{label}.{name}"
            if callable(member):
                self.lines[path] = _signature(member)
                continue
            kind = "None" if _OPAQUE.search(path) else self._kind(path, member)
            words = self.words[f"{label} has"]
            for word in (name, f"{name}:{kind.partition('[')[0]}", f"{name}:{kind}"):
                if not word.endswith(":None"):
                    words[word] = None


def _signature(function):
    """With no annotations, and `...` for a default that is not a literal."""

    def bare(parameter):
        default = parameter.default
        literal = default is parameter.empty or type(default) in (str, int, bool, type(None))
        default = default if literal or default == () else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([*map(bare, parameters)])).replace("=Ellipsis", "=...")
