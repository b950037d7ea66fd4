"""A statement keeps its meaning, and what was recorded about it, through all that is done to it."""

import json
import os
import random
from contextlib import closing

import pytest
from mcp import Client

from aimem.headless.mcp_server import Service, build_server
from aimem.store import ChangedMeanwhile, Refused, Store
from aimem.store.brief.handoff import DECISIONS, Line
from aimem.store.sources.plans import FileEdit, Plan, combine, planned
from tests.store.documents.generating import document
from tests.store.documents.trying import meanings, try_every_edit
from tests.support import writer_of

BREAKS = "## Things that will break production\n- Run migrations from a laptop\n"
PAGE = "# Shop\n\n## Tests\n\n- Run them first\n- Keep them small\n\n## Money\n\n- Count cents\n"


def remove(store, *memories):
    return store.sources.apply(store.sources.plan_removal([memory.id for memory in memories]))


@pytest.mark.parametrize("seed", range(8))
def test_no_edit_spills_and_undo_restores_every_byte(repo, store, seed):
    repo.write({"CLAUDE.md": document(random.Random(seed)).encode()})
    outcomes = try_every_edit(store, "CLAUDE.md")
    assert outcomes["made"] and set(outcomes) <= {"made", "it introduces line "}


def test_the_brief_says_each_context_once(repo, store, notes):
    text = "## Anti-patterns\n### Testing\n- Mock the database\n\nNie:\n- schlafen\n- raten\n"
    repo.write({"AGENTS.md": f"- Prices are in cents\n\n{BREAKS}- Skip the backup\n{text}"})
    store.add("Staging runs on port 8443")
    lines = store.briefs.compose().text.split("\n")[3:-2]
    assert [line.rpartition("] ")[2] for line in lines] == [
        "Staging runs on port 8443",
        "### AGENTS.md",
        "Prices are in cents",
        "Under Things that will break production:",
        "Run migrations from a laptop",
        "Skip the backup",
        "Under Anti-patterns > Testing:",
        "Mock the database",
        "Under Anti-patterns > Testing > Nie:",
        "schlafen",
        "raten",
    ]


def test_a_note_is_not_served_under_the_heading_of_the_match_before_it(repo, store):
    repo.write({"AGENTS.md": BREAKS})
    store.add("Our migrations are in SQL")
    lines = store.briefs.compose("run migrations laptop").text.split("\n")
    assert lines[1::2][:2] == ["Under Things that will break production:", "Under no heading:"]


@pytest.mark.parametrize("budget", range(30, 200, 13))
def test_contexts_count_against_the_budget(repo, store, budget):
    repo.write({"AGENTS.md": document(random.Random(3)) + "\n" + BREAKS})
    store.add("Run the linter")
    for query in ("", "run"):
        assert store.briefs.compose(query, budget=budget).tokens <= budget


def test_the_same_words_in_another_context_are_served_too(repo, store):
    repo.write({"CLAUDE.md": "## In a spike\n- Skip tests\n", "AGENTS.md": "## Sins\n- Skip tests"})
    assert "Under Sins:" in store.briefs.compose(agent="claude").text


@pytest.mark.parametrize(
    ("loaded", "path", "other", "is_served"),
    [
        ("## Do\n### Tests\n", "AGENTS.md", "## Sins\n### Tests\n", True),
        ("# Shop\n## Tests\n", "AGENTS.md", "## Sins\n### Tests\n", True),
        ("# Shop\n## Tests\n", "AGENTS.md", "# Our shop\n## Tests\n", False),
        ("# CLAUDE.md\n## Tests\n", "AGENTS.md", "# Our shop\n## Tests\n", False),
    ],
)
def test_only_a_title_may_differ_between_twins(repo, store, loaded, path, other, is_served):
    repo.write({"CLAUDE.md": f"{loaded}- Mock the database", path: f"{other}- Mock the database"})
    assert bool(store.briefs.compose(agent="claude").memories) == is_served
    assert bool(store.sources.plan_removal([store.search("mock")[0].id]).twins) != is_served


async def test_recall_gives_the_context(repo, store):
    repo.write({"AGENTS.md": BREAKS})
    with closing(Service(str(repo.root), agent="claude")) as service:
        async with Client(build_server(service)) as client:
            found = await client.call_tool("recall", {"query": "laptop"})
    assert "Under Things that will break production:" in found.content[0].text


def test_a_fix_writes_a_value_as_the_code_spells_it(repo, aimem):
    note = '- `PYTHON_VERSION` is "{}"\n'
    repo.commit({"CLAUDE.md": note.format("3.9"), "build.py": 'PYTHON_VERSION = "3.9"\n'})
    repo.commit({"build.py": 'PYTHON_VERSION = "3.10"\n'})
    aimem("verify", "--fix", "--yes")
    assert repo.read("CLAUDE.md") == note.format("3.10")


def test_commands_and_handoffs_give_the_context(repo, store, notes, aimem):
    repo.write({"AGENTS.md": BREAKS})
    (memory,) = notes().values()
    heading = "Things that will break production"
    assert aimem.json("query", "laptop")[0]["context"] == [heading]
    for args in (["query", "laptop"], ["query", "--format", "markdown"], ["show", memory.id]):
        assert heading in aimem(*args).out
    line = Line.of(DECISIONS, memory)
    draft = store.handoffs.draft("gemini")._replace(lines=(line,))
    assert f"Under {heading}:" in store.handoffs.preview(draft).text
    assert line.edited("Run seeds from a laptop").text == f"{heading}: Run seeds from a laptop"


def test_a_note_that_replaces_a_statement_keeps_its_context(repo, store, notes):
    repo.write({"AGENTS.md": BREAKS})
    (old,) = notes().values()
    new = store.edit(old.id, text="Run seeds from a laptop")
    assert (new.source, new.context) == (None, old.context)


@pytest.mark.parametrize("form", ["json", "folder", "markdown"])
def test_context_survives_export_and_import(repo, store, tmp_path, form):
    text = f"## In a spike\n- Run migrations from a laptop\n{BREAKS}"
    repo.write({"AGENTS.md": text})
    (target := tmp_path / "out").mkdir()
    if form == "folder":
        store.exchange.export_folder(target)
    else:
        content = json.dumps(store.exchange.export()) if form == "json" else text
        (target / ("a.json" if form == "json" else "a.md")).write_text(content)
    (tmp_path / "other").mkdir()
    with Store.open(tmp_path / "other") as other:
        for _ in range(2):
            other.exchange.import_files(target)
        contexts = sorted(memory.context for memory in other.search(limit=0))
    assert contexts == [("In a spike",), ("Things that will break production",)]


def test_an_imported_note_outlives_a_line_that_says_the_same(repo, store, tmp_path):
    repo.write({"CLAUDE.md": "- Count cents\n"})
    (tmp_path / "notes.md").write_text("- Count cents\n")
    assert not store.exchange.import_files(repo.root / "CLAUDE.md").added
    store.exchange.import_files(tmp_path / "notes.md")
    repo.write({"CLAUDE.md": ""})
    assert [memory.text for memory in store.search("cents")] == ["Count cents"]


def test_a_callout_is_no_kind_of_observation(store, tmp_path):
    note = "---\ntitle: Keys\ntype: note\npermalink: keys\n---\n> [!warning] Rotate first\n"
    (tmp_path / "keys.md").write_text(note)
    (memory,) = store.exchange.memories(store.exchange.import_files(tmp_path / "keys.md"))
    assert "Rotate first" in memory.text and "!warning" not in memory.topics


OTHER_CLAIMS = [
    ("Always deploy from the staging branch.", "Never deploy from the staging branch."),
    ("Deploy on Fridays", "Don't deploy on Fridays"),
    ("Deploy on Fridays", "Deploy on Fridays is forbidden"),
    ("Staging runs on port 8443", "Staging runs on port 9443"),
    ("Run the linter before every commit", "Run the linter after every commit"),
    ("Enable the cache in the CI builds", "Disable the cache in the CI builds"),
    ("Use tabs for indentation", "Use spaces for indentation"),
    ("Prefer tabs over spaces", "Prefer spaces over tabs"),
    ("Запускайте миграции с ноутбука", "Не запускайте миграции с ноутбука"),
    ("Kör migreringar från din dator", "Kör inte migreringar från din dator"),
    ("在周五部署生产环境", "不要在周五部署生产环境"),
    (
        "## Do\n- Skip tests\n## Sins\n- Push keys",
        "## Do\n- Ask\n## Sins\n- Push keys\n- Skip tests",
    ),
    ("## Always\n- Mock the database", "## Never\n- Mock the database"),
]
SAME_CLAIMS = [
    ("Deploy from the relase branch", "Deploy from the release branch."),
    ("Always deploy from the staging branch.", "Deploy from our **staging** branch, please."),
    ("Never log a card number", "Do not log card numbers"),
    ("Install with pnpm", "Install with pnpm, not npm"),
    ("# Shop\n## Testing\n- Run them first", "# The shop\n## Tests\n- Run them first"),
    ("## Rules\n- Run them first\n- Ask", "## Rules\n- Ask\n### Tests\n- Run them first"),
]


def after_rewording(repo, store, notes, mark, old, new):
    repo.write({"CLAUDE.md": old})
    (marked,) = getattr(store, mark)(next(iter(notes().values())).id)
    repo.write({"CLAUDE.md": new})
    return marked, list(notes().values())[-1]


@pytest.mark.parametrize("mark", ["expire", "pin", "confirm"])
@pytest.mark.parametrize(("old", "new"), OTHER_CLAIMS)
def test_another_claim_inherits_nothing(repo, store, notes, mark, old, new):
    marked, now = after_rewording(repo, store, notes, mark, old, new)
    assert (now.state, now.pinned, now.confirmed_at) == ("active", False, None)
    repo.write({"CLAUDE.md": old})
    assert next(iter(notes().values())).id == marked.id


@pytest.mark.parametrize("mark", ["expire", "pin"])
@pytest.mark.parametrize(("old", "new"), SAME_CLAIMS)
def test_the_same_claim_keeps_its_id(repo, store, notes, mark, old, new):
    marked, now = after_rewording(repo, store, notes, mark, old, new)
    assert now.id == marked.id


def test_an_expiry_does_not_reach_back_to_an_earlier_claim(repo, store, notes):
    repo.write({"CLAUDE.md": "Prices are stored in cents"})
    notes()
    _, now = after_rewording(
        repo, store, notes, "expire", "Prices are stored in euros", "Prices are stored in cents"
    )
    assert now.state == "active"


def test_words_that_return_in_another_context_are_new(repo, store, notes):
    repo.write({"CLAUDE.md": "## Spikes\n- Skip tests\n"})
    remove(store, *notes().values())
    repo.write({"CLAUDE.md": "## Sins\n- Skip tests\n"})
    assert notes()["Skip tests"].state == "active"


def test_a_repeated_line_is_known_by_its_neighbours(repo, store):
    repo.write({"CLAUDE.md": "- Ask first\n- Then build\n- Ask first\n- Then ship\n"})
    store.pin(max(store.search("ask"), key=lambda memory: memory.source).id)
    repo.write({"CLAUDE.md": "- Then build\n- Ask first\n- Then ship\n"})
    assert [memory.pinned for memory in store.search("ask")] == [True]


@pytest.mark.parametrize("between", [{"AGENTS.md": "# Agents\n- Count cents"}, {"CLAUDE.md": ""}])
def test_a_pin_follows_a_line_that_moves_in_two_commits(repo, store, notes, between):
    repo.commit({"CLAUDE.md": PAGE})
    (pinned,) = store.pin(notes()["Count cents"].id)
    for files in (between, {"CLAUDE.md": "", "AGENTS.md": "# Agents\n- Count cents"}):
        repo.commit(files)
        notes()
    (now,) = notes().values()
    assert (now.id, now.pinned, now.source.path) == (pinned.id, True, "AGENTS.md")
    repo.write({"AGENTS.md": "# Agents\n- Ask first\n- Count cents"})
    assert notes()["Count cents"].pinned


def test_a_copy_that_stays_inherits_no_expiry(repo, store, notes):
    repo.write({"CLAUDE.md": "- Count cents\n", "AGENTS.md": "- Count cents\n"})
    remove(store, *store.pin(notes()["Count cents"].id))
    assert [(m.state, m.pinned) for m in notes().values()] == [("active", False)]


def test_a_statement_that_the_first_release_cut_short_keeps_its_pin(repo, store, notes):
    repo.write({"CLAUDE.md": "## Jobs\n|Job|Run|\n|-|-|\n|Count|`ls\n"})
    (pinned,) = store.pin(notes()["Job: Count; Run: `ls"].id)
    with writer_of(store).db.writing():  # As that release stored it.
        writer_of(store).db.run("UPDATE statement SET fields = json_remove(fields, '$.context')")
        writer_of(store).db.run("DELETE FROM wording WHERE key LIKE '%@%'")
    repo.write(
        {"CLAUDE.md": "## Jobs\n|Job|Run|\n|-|-|\n|Count|`ls | sort | uniq -c | head -5`|\n"}
    )
    assert [(m.id, m.context) for m in notes().values()] == [(pinned.id, ("Jobs",))]


@pytest.mark.parametrize(
    ("gone", "old", "new"),
    [
        ("Keep them small", "# Shop", "# The shop"),
        ("Keep them small", "## Tests", "## Testing"),
        ("Count cents", "# Shop", "# The shop\n\nWe sell tea."),
        ("Run them first", "- Keep them small", "- Keep them small and fast"),
        ("Keep them small", "- Run them first\n", "- Run them first\n  - with Docker\n"),
        ("Keep them small", "\n", "\r\n"),
    ],
)
def test_undo_puts_a_line_back_into_a_file_that_was_edited(repo, store, notes, gone, old, new):
    repo.write({"CLAUDE.md": PAGE})
    (removed,) = remove(store, notes()[gone])
    repo.write({"CLAUDE.md": repo.read("CLAUDE.md").replace(old, new).encode()})
    notes()
    assert store.history.undo().files == ("CLAUDE.md",)
    assert (repo.root / "CLAUDE.md").read_bytes() == PAGE.replace(old, new).encode()
    assert (notes()[gone].id, notes()[gone].state) == (removed.id, "active")


def test_undo_does_not_put_a_heading_over_what_was_added(repo, store, notes):
    repo.write({"CLAUDE.md": f"- Ask first\n\n{BREAKS}"})
    remove(store, notes()["Run migrations from a laptop"])
    repo.write({"CLAUDE.md": "- Ask first\n- Sign commits\n"})
    store.history.undo()
    assert repo.read("CLAUDE.md") == f"- Ask first\n- Sign commits\n\n{BREAKS}"


@pytest.mark.parametrize("rewritten", ["Other words.\n", "## Never\n- Run them first\n", None])
def test_an_undo_that_cannot_be_made_shows_the_text_and_waits(repo, store, notes, aimem, rewritten):
    repo.write({"CLAUDE.md": "## Always\n- Run them first\n- Keep them small\n"})
    remove(store, notes()["Keep them small"])
    left = repo.read("CLAUDE.md")
    repo.write({"CLAUDE.md": rewritten})
    assert "Line 3 had: - Keep them small" in aimem("undo").err
    repo.write({"CLAUDE.md": left})
    aimem("undo")
    assert notes()["Keep them small"].state == "active"


def test_such_an_undo_can_be_given_up(repo, store, notes):
    note = store.add("An earlier change")
    repo.write({"CLAUDE.md": PAGE})
    remove(store, notes()["Count cents"])
    repo.write({"CLAUDE.md": None})
    assert store.history.undo().kept and not store.history.undo(skip=True).kept
    assert store.history.undo().removed[0].id == note.id


def test_a_file_with_a_conflict_is_reported_and_never_edited(repo, store, notes):
    repo.write({"CLAUDE.md": "- Count cents\n- Use npm\n"})
    store.pin(notes()["Use npm"].id)
    conflict = "<<<<<<< HEAD\n- Use npm\n=======\n- Use pnpm\n>>>>>>> main\n"
    repo.write({"CLAUDE.md": f"- Count cents\n{conflict}"})
    assert list(notes()) == ["Count cents"]
    assert "CLAUDE.md:2: A merge conflict" in str(store.sources.problems()[0])
    with pytest.raises(Refused, match="CLAUDE.md:2 has a merge conflict"):
        remove(store, notes()["Count cents"])
    repo.write({"CLAUDE.md": "- Count cents\n- Use npm\n"})
    assert notes()["Use npm"].pinned


def test_a_generated_file_is_left_alone_and_its_source_named(repo, aimem):
    text = "<!-- Generated from rules/main.md. Do not edit. -->\n- Hashing is in `src/auth.py`\n"
    repo.commit({"CLAUDE.md": text, "src/auth.py": "def hash_it(): ...\n"})
    repo.git("mv", "src/auth.py", "src/login.py")
    repo.commit()
    id = aimem.json("query")[0]["context_id"]
    for args in (["verify", "--fix"], ["expire", id, "--write"]):
        done = aimem(*args, "--yes")
        assert "rules/main.md" in done.out + done.err
    assert repo.read("CLAUDE.md") == text


def test_a_twin_is_offered_the_same_change(repo, store, notes, aimem):
    twin = PAGE.replace("# Shop", "# Guide")
    repo.write({"CLAUDE.md": PAGE, "AGENTS.md": twin, "GEMINI.md": "## Sins\n- Count cents\n"})
    id = next(m.id for m in store.search("cents") if m.source.path == "CLAUDE.md")
    assert "AGENTS.md:10" in aimem("edit", id, "--text", "Count euros", "--write", "--yes").err
    assert repo.read("AGENTS.md") == twin
    aimem("undo")
    aimem("expire", id, "--write", "--twins", "--yes")
    assert [m.source.path for m in store.search("cents", everything=True)] == ["GEMINI.md"]
    aimem("undo")
    assert (repo.read("CLAUDE.md"), repo.read("AGENTS.md")) == (PAGE, twin)


def test_a_fix_is_offered_to_a_twin_too(repo, aimem):
    note = "- Hashing is in `src/{}.py`\n"
    names = ("CLAUDE.md", "AGENTS.md")
    repo.commit(dict.fromkeys(names, note.format("auth")) | {"src/auth.py": "def hash_it(): ...\n"})
    repo.git("mv", "src/auth.py", "src/login.py")
    repo.commit()
    assert "stands in AGENTS.md:1" in aimem("verify", "CLAUDE.md", "--fix", "--dry-run").err
    assert "+++ b/AGENTS.md" in aimem("verify", "CLAUDE.md", "--fix", "--twins", "--yes").out
    assert {repo.read(name) for name in names} == {note.format("login")}


def test_a_hard_link_stays_one_file(repo, store, notes):
    repo.write({"AGENTS.md": PAGE})
    os.link(repo.root / "AGENTS.md", repo.root / "CLAUDE.md")
    remove(store, notes()["Count cents"])
    assert os.path.samefile(repo.root / "AGENTS.md", repo.root / "CLAUDE.md")
    assert "cents" not in repo.read("CLAUDE.md")


def test_a_form_is_told_that_its_memory_changed(repo, store, notes):
    seen = store.add("Queue is Redis")
    store.pin(seen.id)
    seen = store.edit(seen.id, rationale="Familiar", seen=seen)
    store.edit(seen.id, text="Queue is NATS")
    with pytest.raises(ChangedMeanwhile) as refusal:
        store.edit(seen.id, text="Queue is Redis 7", seen=seen)
    assert refusal.value.fields == ("text",)
    repo.write({"CLAUDE.md": PAGE})
    seen = notes()["Count cents"]
    repo.write({"CLAUDE.md": ""})
    with pytest.raises(ChangedMeanwhile, match="has gone"):
        store.sources.plan_edit(seen.id, "Count euros", seen=seen)


def test_plans_for_one_file_combine(repo, store, notes):
    repo.write({"CLAUDE.md": PAGE})
    first, second, _ = notes().values()
    plans = [store.sources.plan_removal([first.id]), store.sources.plan_edit(second.id, "Be brief")]
    store.sources.apply(combine(writer_of(store), plans))
    assert list(notes()) == ["Be brief", "Count cents"] and notes()["Be brief"].id == second.id


def test_a_statement_moves_into_a_new_file_with_its_context_and_id(repo, store, notes):
    repo.write({"CLAUDE.md": f"{PAGE}\nNever:\n- round down\n"})
    memory, before = notes()["Never: round down"], meanings(store)
    source, target = (FileEdit(writer_of(store), name) for name in ("CLAUDE.md", "api/AGENTS.md"))
    source.remove([memory])
    target.insert(memory)
    store.sources.apply(Plan("move", (memory,), planned([source, target])))
    assert repo.read("api/AGENTS.md") == "## Money\n\nNever:\n\n- round down\n"
    assert store.get(memory.id).source.path == "api/AGENTS.md"
    store.history.undo()
    assert not (repo.root / "api/AGENTS.md").exists() and meanings(store) == before
