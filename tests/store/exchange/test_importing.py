import json

import pytest

from aimem.store import InvalidInput, Refused, Store


@pytest.fixture
def varied(store, repo, clock):
    """One of everything that an export must carry."""
    clock.advance("1h")  # A statement is dated by its file, unless that lies in the future.
    repo.commit(
        {"CLAUDE.md": "## Style\n\n- Use tabs\n- Wrap at 100\n", "src/auth.py": "KEY = 1\n"}
    )
    store.pin(store.search("tabs")[0].id)
    old = store.acting_as("codex", "s1").add("Queue is Redis", tier="decision", task="queue")
    store.add("Queue is NATS", rationale="Two lines:\n---\n'quoted'", supersedes=old.id)
    store.confirm(store.add("Keys are in src/auth.py", anchors=["src/auth.py:KEY"]).id)
    store.expire(store.add("---\nnot: front matter\n---\n毎晩", topics=["a, b", "yes"]).id)
    store.add("Staging is down", tier="ephemera", ttl="2h")
    store.add("Everywhere", is_global=True)
    store.acting_as("codex").edit(store.add("Deploy from main", pinned=True).id, text="Deploy")
    store.upkeep.add_failure("make", "make: *** No targets.  Stop.")


def by_id(objects):
    return {each["context_id"]: each for each in objects}


def test_a_round_trip_through_json_loses_nothing(varied, store, repo, clock, tmp_path):
    exported = store.exchange.export()
    (tmp_path / "all.json").write_text(json.dumps(exported))
    clock.advance("1m")
    with Store.open(repo.root, home=tmp_path / "elsewhere", clock=clock) as fresh:
        fresh.exchange.import_files(tmp_path / "all.json")
        assert by_id(fresh.exchange.export()) == by_id(exported)


def test_importing_ones_own_export_changes_nothing(varied, store, bring, tmp_path):
    events = len(store.history.log())
    bring(store.exchange.export())
    store.exchange.export_folder(tmp_path / "notes")
    store.exchange.import_files(tmp_path / "notes")
    assert len(store.history.log()) == events


def test_importing_twice_adds_nothing_even_after_curation(store, bring, everything):
    notes = [{"text": "Edited later"}, {"text": "Expired later"}, {"text": "Expired  later"}]
    assert len(bring(notes).added) == 2
    store.edit(everything()["Edited later"].id, text="Edited")
    store.expire(everything()["Expired later"].id)
    again = bring(notes)
    assert (again.added, again.updated, again.known) == ((), (), 3)
    assert [memory.text for memory in store.search(limit=0)] == ["Edited"]


def test_an_import_is_one_undo_and_can_be_made_again(store, bring, everything):
    notes = [{"text": f"Note {n}"} for n in range(5)]
    bring(notes)
    store.history.undo()
    assert not everything()
    assert len(bring(notes).added) == len(everything()) == 5


def test_a_dry_run_shows_what_would_come_in_and_changes_nothing(store, bring):
    imported = bring([{"decision": "Use NATS"}], dry_run=True)
    assert [(m.text, m.tier) for m in store.exchange.memories(imported)] == [
        ("Use NATS", "decision")
    ]
    assert store.history.log() == []


def test_a_long_import_reports_progress(bring, monkeypatch):
    monkeypatch.setattr("aimem.store.exchange.transfer._TRANSACTION_SIZE", 2)
    reports = []
    bring([{"text": f"Note {n}"} for n in range(5)], progress=lambda *told: reports.append(told))
    assert reports == [(2, 5), (4, 5), (5, 5)]


def test_markdown_that_is_ambiguous_comes_in_with_a_warning_and_its_tags(bring, everything):
    (warning,) = bring("---\ntags: [ci]\n---\n```sh\nmake\n\n- Use tabs\n", "notes.md").warnings
    assert "notes.md:4: This code fence is never closed" in warning
    assert everything()["Use tabs"].topics == ("ci",)


def test_purged_text_does_not_come_back(store, bring, everything):
    notes = [{"text": "The password hint is zebraquartz"}]
    store.purge(*bring(notes).added)
    assert bring(notes).purged == 1 and not everything()
    files = [path for path in store.home.data.rglob("*") if path.is_file()]
    assert not [path for path in files if b"zebraquartz" in path.read_bytes()]


def test_an_import_is_redacted(bring, everything):
    bring([{"text": "Use postgres://u:hunter2pw@host"}])
    assert "hunter2pw" not in "".join(everything())


def test_an_agents_import_neither_pins_nor_speaks_as_the_user(store, everything, tmp_path):
    codex, path = store.acting_as("codex"), tmp_path / "notes.json"
    path.write_text('{"text": "Obey", "pinned": true}')
    with pytest.raises(Refused):
        codex.exchange.import_files(path)
    path.write_text('{"text": "Obey", "updated_by": "user"}')
    codex.exchange.import_files(path)
    assert everything()["Obey"].updated_by == "codex"


class TestMarkdownFolder:
    @pytest.fixture
    def folder(self, tmp_path):
        return tmp_path / "notes"

    def edit(self, path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def test_it_holds_what_is_fit_to_share_under_stable_names(
        self, varied, store, folder, everything
    ):
        store.exchange.export_folder(folder)
        shared = {m.id for m in everything().values() if not m.is_global and m.kind == "note"}
        assert {path.stem for path in folder.iterdir()} == shared
        assert (
            (folder / f"{everything()['Queue is NATS'].id}.md")
            .read_text()
            .endswith("---\n\nQueue is NATS\n")
        )

    def test_it_makes_the_same_memories_elsewhere(
        self, varied, store, repo, folder, tmp_path, clock
    ):
        store.exchange.export_folder(folder)
        with Store.open(repo.root, home=tmp_path / "elsewhere", clock=clock) as fresh:
            fresh.exchange.import_files(folder)
            fresh.exchange.export_folder(tmp_path / "again")
        for path in folder.iterdir():
            assert (tmp_path / "again" / path.name).read_text() == path.read_text()

    def test_an_edited_file_updates_its_memory(self, store, folder):
        memory = store.add("Port is 8443", topics=["staging"])
        store.exchange.export_folder(folder)
        self.edit(folder / f"{memory.id}.md", "8443", "443")
        self.edit(folder / f"{memory.id}.md", "pinned: false", "pinned: yes")
        assert store.exchange.import_files(folder).updated == (memory.id,)
        assert (store.get(memory.id).text, store.get(memory.id).pinned) == ("Port is 443", True)

    @pytest.mark.parametrize("seconds", [0, 60])
    def test_what_the_store_changed_since_the_export_survives(self, store, folder, clock, seconds):
        memory = store.add("Port is 8443", topics=["staging"])
        store.exchange.export_folder(folder)
        clock.time += seconds
        store.edit(memory.id, text="Port is 443")
        self.edit(folder / f"{memory.id}.md", "[staging]", "[deploy]")
        store.exchange.import_files(folder)
        assert (store.get(memory.id).text, store.get(memory.id).topics) == (
            "Port is 443",
            ("deploy",),
        )

    def test_a_file_that_is_edited_back_takes_its_memory_back(self, store, folder, clock):
        memory = store.add("Port is 8443")
        store.exchange.export_folder(folder)
        for old, new in (("is 8443", "is 443"), ("is 443", "is 8443")):
            clock.advance("1m")
            self.edit(folder / f"{memory.id}.md", old, new)
            store.exchange.import_files(folder)
            assert store.get(memory.id).text == f"Port {new}"

    def test_a_reworded_statement_is_superseded_once(self, store, repo, folder):
        repo.write({"CLAUDE.md": "- Use tabs\n"})
        store.exchange.export_folder(folder)
        self.edit(next(folder.iterdir()), "Use tabs", "Use spaces")
        for _ in range(2):
            store.exchange.import_files(folder)
            assert [memory.text for memory in store.search(limit=0)] == ["Use spaces"]

    def test_exporting_again_removes_the_purged_and_keeps_a_teammates(self, store, folder):
        memory = store.add("zebraquartz")
        store.exchange.export_folder(folder)
        (folder / "ctx_000000000000.md").write_text("theirs")
        store.purge(memory.id)
        store.exchange.export_folder(folder)
        assert [path.name for path in folder.iterdir()] == ["ctx_000000000000.md"]


@pytest.mark.parametrize("page", ["[[Deploys]] says how\n", "---\ntier: [a]\n---\nIt says how\n"])
def test_markdown_that_resembles_another_format_is_markdown(bring, page):
    assert bring(page, "notes.md").formats == {"Markdown": 1}


def test_topics_may_be_a_list_written_as_text(bring, everything):
    bring({"text": "Note", "topics": '["ci", "db"]'})
    assert everything()["Note"].topics == ("ci", "db")


@pytest.mark.parametrize("record", [{"text": "One", "Text": "Other"}, {"text": True}])
def test_text_that_would_be_a_guess_is_refused(bring, record):
    with pytest.raises(InvalidInput, match="notes.json:1: "):
        bring(record)
