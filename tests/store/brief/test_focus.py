"""What leads the brief, where it stops, and what it says of conflicts and of a parent."""

import re
import subprocess

import pytest

from aimem.store import Store
from tests.store.brief.filling import fill
from tests.support import Repo

RULES = "".join(f"- Mind the rule of number {n} here\n" for n in range(60))
REDIS, NATS = "The queue is Redis", "The queue is NATS"


def texts(brief):
    return [memory.text for memory in brief.memories]


def section(text, heading):
    return text.partition(f"\n{heading}")[2].partition("\n## ")[0]


def test_the_folder_that_the_agent_is_in_leads(repo, aimem):
    repo.commit({"AGENTS.md": RULES, "api/AGENTS.md": "- Version every route\n"})
    text = aimem.print("--budget", "200", "-C", "api")
    assert re.findall(r"(?m)^- \[\w+\] (.*)", text)[:2] == [
        "Version every route",
        "Mind the rule of number 0 here",
    ]


def test_notes_on_the_folder_lead_newer_ones(repo, store, clock):
    repo.commit({"api/v1/routes.py": "", "apiary/hive.py": ""})
    near = store.add("Routes in `api/v1/routes.py` are sorted")
    store.add("Bees are in `apiary/hive.py`")
    clock.advance("90d")
    fill(store, 40)
    with store.open_at(repo.root / "api") as inside:
        text = inside.briefs.compose(budget=300).text
    assert re.findall(r"ctx_\w+", section(text, "## This folder")) == [near.id]


def test_other_folders_files_are_named_and_served_once_the_branch_changes_one(repo, store):
    rule = "---\nglobs: *.sql\n---\n- Index every foreign key\n"
    repo.commit(
        {"api/AGENTS.md": "- Version every route\n", "web/AGENTS.md": "- Inline no styles\n"}
        | {".cursor/rules/sql.mdc": rule}
    )
    brief = store.briefs.compose(agent="codex")
    assert (texts(brief), brief.left_out) == ([], 3)
    assert "api/AGENTS.md; web/AGENTS.md; .cursor/rules/sql.mdc, for *.sql" in brief.text

    repo.git("switch", "-c", "orders")
    repo.commit({"api/orders.py": "", "db/orders.sql": ""})
    brief = store.briefs.compose(agent="codex")
    assert texts(brief) == ["Version every route", "Index every foreign key"]
    assert "### .cursor/rules/sql.mdc, for *.sql" in section(brief.text, "## Files changed")
    assert "there: web/AGENTS.md\n" in brief.text


def test_what_an_agent_will_load_with_a_changed_file_is_only_corrected(repo, store):
    notes = "- Version every route\n- Routes are in `api/old.py`\n"
    repo.commit({"api/CLAUDE.md": notes, "api/old.py": "ROUTES = []\n"})
    repo.git("switch", "-c", "orders")
    repo.git("mv", "api/old.py", "api/new.py")
    repo.commit()
    text = store.briefs.compose(agent="claude").text
    assert "api/CLAUDE.md:2: `api/old.py` is now `api/new.py`" in text
    assert "Version" not in text


def test_a_namesake_of_a_changed_file_brings_nothing_forward(repo, store):
    repo.commit({"package.json": "{}", "web/package.json": "{}"})
    store.add("Versions are pinned in `package.json`")
    repo.write({"web/package.json": "{ }"})
    assert "Files changed" not in store.briefs.compose().text
    repo.write({"package.json": "{ }"})
    assert "Versions" in section(store.briefs.compose().text, "## Files changed")


def test_a_file_that_does_not_fit_gives_whole_sections_and_rules_first(repo, store):
    parts = "".join(
        f"## Part {n}\n" + "".join(f"- Piece {k} of part {n} is described\n" for k in range(4))
        for n in range(12)
    )
    repo.commit({"AGENTS.md": f"{parts}## Data\n- Never drop a column\n- {'word ' * 300}\n"})
    brief = store.briefs.compose(budget=400)
    *described, rule = texts(brief)
    assert rule == "Never drop a column"
    assert described and len(described) % 4 == 0
    assert "[…]" not in brief.text
    assert f"Not all given: AGENTS.md ({brief.left_out})" in brief.text


def test_an_agent_with_its_own_file_gets_only_the_orders_of_a_long_other_one(repo, store):
    parts = "".join(f"## Part {n}\n- This part is described at some length\n" for n in range(90))
    repo.commit({"CLAUDE.md": "- Ask first\n", "GEMINI.md": f"{parts}## Data\n- Never guess\n"})
    repo.commit({f"lib/{name}/AGENTS.md": f"- Mind {name}\n" for name in "abc"})
    brief = store.briefs.compose(agent="claude", budget=1000)
    assert texts(brief) == ["Never guess"]
    assert "Not all given: GEMINI.md (90)" in brief.text
    assert "lib/{a,b,c}/AGENTS.md" in brief.text


def test_a_long_decision_record_gives_its_opening(repo, store):
    reasons, details = "It grew slow. " * 40, "Then more. " * 40
    record = f"# 1. Queue\n\n## Context\n\n{reasons}\n\n## Decision\n\nUse NATS.\n\n{details}\n"
    repo.commit({"docs/adr/0001-queue.md": record})
    text = store.briefs.compose().text
    assert "Use NATS. […]\n" in text and "slow" not in text


def test_the_section_on_a_changed_class_is_chosen(repo, store):
    parts = "".join(f"## Part {n}\n- This part is described at some length\n" for n in range(40))
    repo.commit({"src/AGENTS.md": f"{parts}## Tax\n- TaxTable is rebuilt hourly\n"})
    repo.commit({"src/TaxTable.php": ""})
    repo.write({"src/TaxTable.php": "<?php\n"})
    assert "TaxTable is rebuilt hourly" in texts(store.briefs.compose(budget=300))


def test_an_unchanged_branch_needs_no_subprocess_and_no_second_comparison(repo, store, monkeypatch):
    repo.commit({".cursor/rules/sql.mdc": "---\nglobs: *.sql\n---\n- Index every foreign key\n"})
    (repo.root / "web.env").symlink_to("not-yet-made.env")
    repo.commit({"AGENTS.md": "- Settings are in `./web.env`\n"})
    repo.git("switch", "-c", "orders")
    repo.commit({"db/orders.sql": ""})
    store.add(REDIS), store.add(NATS)
    first = store.briefs.compose(agent="codex").text
    assert "foreign key" in first and "In conflict" in first
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr("aimem.store.upkeep.conflicts.find_conflicts", None)
    monkeypatch.setattr("aimem.store.sources.mirror.path_matcher", None)
    assert store.briefs.compose(agent="codex").text == first


def test_two_notes_that_contradict_are_marked_wherever_either_is_served(store):
    redis, nats = store.acting_as("claude").add(REDIS), store.acting_as("codex").add(NATS)
    for query in ("queue", ""):
        text = store.briefs.compose(query).text
        assert f"{REDIS}\n  ! In conflict with {nats.id}: “{NATS}”" in text
        assert f"{NATS}\n  ! In conflict with {redis.id}: “{REDIS}”" in text
    assert nats.id in store.briefs.compose("redis").text


@pytest.mark.parametrize(
    "pair",
    [
        ("Use pnpm", "We use npm"),
        ("Staging listens on port 8443", "The staging port is 9000"),
        ("Never use npm", "Use npm for installing packages"),
        ("Indent with tabs, because screen readers cope better with them", "Indent with spaces"),
    ],
)
def test_a_search_marks_what_the_prune_queue_finds(store, pair):
    for text in pair:
        store.add(text, topics=["setup"])
    assert [proposal.kind for proposal in store.upkeep.proposals()] == ["conflict"]
    assert store.briefs.compose("topic:setup").text.count("In conflict") == 2


@pytest.mark.parametrize(
    "pair",
    [
        (REDIS, NATS),
        (REDIS, "The queue is Apache Kafka"),
        ("Prefer pnpm", "We use npm"),
        ("Staging listens on port 8443", "The staging port is 9000"),
        ("Never use npm", "Use npm for installing the web packages"),
        ("Indent with tabs, because screen readers cope better with them", "Indent with spaces"),
        tuple(f"The nightly billing export job times out after {n} minutes" for n in (10, 45)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_note_that_is_served_alone_is_marked_with_a_rival_that_it_never_met(store, pair, order):
    served, rival = pair[::order]
    other = store.add(rival)
    for n in range(20):
        store.add(f"Drain the queue of worker {n} before you use the staging port to indent a job")
    store.add(served, topics=["alone"])
    assert [p.kind for p in store.upkeep.proposals()].count("conflict") == 1
    brief = store.briefs.compose("topic:alone")
    assert texts(brief) == [served] and f"In conflict with {other.id}" in brief.text


def test_a_rival_in_another_workspace_or_a_subfolder_is_none(repo, store, tmp_path):
    repo.commit({"api/AGENTS.md": f"- {REDIS}\n"})
    with Store.open(Repo.create(tmp_path / "other").root) as other:
        other.add("The queue is Kafka")
    store.add(NATS)
    assert "In conflict" not in store.briefs.compose("nats").text
    assert store.rivals(store.search("queue", everywhere=True)) == {}


def test_the_query_command_warns_of_a_conflict_beside_its_results(store, aimem):
    redis, nats = store.add(REDIS), store.add(NATS)
    done = aimem("query", "nats")
    assert f"{nats.id} is in conflict with {redis.id}: “{REDIS}”" in done.err
    assert REDIS not in done.out


@pytest.mark.parametrize("settle", ["expire", "reword", "dismiss"])
def test_a_conflict_that_is_settled_is_no_longer_marked(store, settle):
    store.add(REDIS)
    nats = store.add(NATS)
    assert "In conflict" in store.briefs.compose().text
    if settle == "expire":
        store.expire(nats.id)
    elif settle == "reword":
        store.edit(nats.id, text="Metrics go out by NATS")
    else:
        store.upkeep.dismiss(*store.upkeep.proposals())
    assert "In conflict" not in store.briefs.compose("redis").text + store.briefs.compose().text


def test_a_conflict_with_a_loaded_line_or_by_a_link_is_marked(repo, store):
    repo.commit({"CLAUDE.md": f"- {REDIS}\n"})
    store.add(NATS)
    one, other = store.add("Ship on Fridays"), store.add("Weekends are for rest")
    store.link(one.id, "contradicts", other.id)
    text = store.briefs.compose(agent="claude").text
    assert f"(CLAUDE.md:1): “{REDIS}”" in text
    assert f"In conflict with {one.id}" in store.briefs.compose("weekends").text


def test_a_link_that_spells_its_target_is_corrected_once(repo, store):
    repo.commit({"CLAUDE.md": "- Read [DOC.md](./DOC.md)\n", "DOC.md": "The manual\n"})
    repo.commit({"DOC.md": None})
    assert store.briefs.compose(agent="claude").text.count("is gone") == 1


def test_explaining_adds_a_reason_to_each_line_and_changes_nothing_else(repo, store, aimem):
    repo.commit({"AGENTS.md": RULES, "api/AGENTS.md": "- Version every route\n", "api/a.py": ""})
    store.add("Ask before migrating", pinned=True)
    store.add("Paging is in `api/a.py`")
    store.handoffs.send(store.handoffs.draft(note="Finish the paging"))
    repo.write({"api/a.py": "PAGE = 2\n"})

    explained = aimem.print("--explain", "--agent", "gemini", "--budget", "500")

    assert "migrating\n  # It is pinned." in explained
    assert "\n  # It names api/a.py, which has changed." in explained
    assert "route\n  # Its file is about api/a.py, which has changed." in explained
    assert explained.count("\n  # ") >= explained.count("\n- ")
    plain = aimem.print("--agent", "gemini", "--budget", "500")
    assert re.sub(r"\n  # .*", "", explained) == plain
    assert "Finish the paging" in plain


def test_explaining_a_query_or_json_gives_the_reasons_too(store, aimem):
    store.add("Ask before migrating", pinned=True)
    assert "\n  # migrating +" in aimem.print("--explain", "migrating")
    [shown] = aimem.json("--explain", program="aimem-tui")
    assert shown["explain"]["reasons"] == ["It is pinned."]


@pytest.fixture
def submodule(repo, tmp_path):
    library = Repo.create(tmp_path / "library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "libs/my lib")
    repo.commit({"CLAUDE.md": "- Sign your commits\n", "src/tax.py": "", "src/old.py": "A = 1\n"})
    return repo.root / "libs/my lib"


def test_a_session_in_a_submodule_is_told_of_the_parents_memories(repo, store, submodule):
    store.add("Tax is in `src/tax.py`", pinned=True)
    store.add("Rates are in `src/old.py`")
    store.add("I like tabs", is_global=True)
    repo.write({"src/old.py": None})
    with Store.open(submodule) as inner:
        inner.add("The library has no dependencies")
        brief = inner.briefs.compose(agent="codex")
        lent = section(brief.text, "## From shop, where this is the submodule libs/my lib")
        assert "(names exist) Tax is in" in lent and "Sign your commits" in lent
        assert "dependencies" in section(brief.text, "## Decisions and facts")
        assert (brief.text.count("tabs"), "Rates" in brief.text, brief.left_out) == (1, False, 0)
        assert "Sign your" not in inner.briefs.compose(agent="claude").text  # It looks upwards.
        assert "`src/tax.py`\n  From shop," in inner.briefs.compose("tax").text


def test_a_submodules_brief_names_a_command_that_finds_the_rest(repo, submodule, aimem):
    repo.commit({"web/AGENTS.md": "- No default exports\n"})
    assert "`aimem query --everywhere` finds them" in aimem.print("-C", submodule)
    assert "No default exports" in aimem("query", "--everywhere", "exports", "-C", submodule).out


def test_a_parent_that_was_never_opened_is_read_and_a_mere_neighbour_is_not(repo, submodule):
    with Store.open(submodule) as inner:
        assert texts(inner.briefs.compose()) == ["Sign your commits"]
    with Store.open(Repo.create(repo.root / "libs/scratch").root) as inner:
        assert texts(inner.briefs.compose()) == []
