"""Accepting a proposal leaves every agent knowing all that it knew."""

import random
import re

import pytest

from aimem.store import Refused, Store
from tests.chaos.world import assert_sound
from tests.store.documents.generating import document
from tests.store.documents.trying import accept_every_duplicate

RULE = "- Run the linter first\n"
EXTRA = ".claude/rules/extra.md"  # Only Claude loads it, and always with CLAUDE.md.
LEAD_IN = "Before you open a pull request for review by the team, check that you have run:\n\n"


def proposed(store, kind="duplicate"):
    """The places of each pair, the kept one first."""
    found = (p for p in store.upkeep.proposals() if p.kind == kind)
    return [tuple(str(m.source) for m in proposal.memories) for proposal in found]


def served(store):
    return sorted(str(memory.source or memory.text) for memory in store.search(limit=0))


@pytest.mark.parametrize(
    "files",
    [
        {"CLAUDE.md": RULE, "AGENTS.md": RULE},
        {"CLAUDE.md": RULE, "GEMINI.md": RULE},
        {"a/CLAUDE.md": RULE, "b/CLAUDE.md": RULE},
        {"CLAUDE.md": f"{LEAD_IN}- the tests\n- the integration tests\n"},
        {"CLAUDE.md": "- Run the tests every night\n- Run the slow tests every night\n"},
        {"CLAUDE.md": "- You may push release tags\n- You must push release tags\n"},
        {"CLAUDE.md": "- Copy the data from staging\n- Copy the data to staging\n"},
        {"CLAUDE.md": "- You should push release tags\n- You must push release tags\n"},
        {"CLAUDE.md": "- Copy files in the bucket\n- Copy files to the bucket\n"},
        {"CLAUDE.md": "- Ask Ana or Bo for reviews\n- Ask Ana and Bo for reviews\n"},
        {"CLAUDE.md": "- Workers call the gateway first\n- The gateway first calls workers\n"},
        {"CLAUDE.md": "- ✅ Mock the billing database\n- ❌ Mock the billing database\n"},
        {"CLAUDE.md": "- Keep module coverage > 80\n- Keep module coverage < 80\n"},
        {"CLAUDE.md": "- ~~Install through the proxy~~\n- Install through the proxy\n"},
        {"CLAUDE.md": "|Tool|Linux|Mac|\n|-|-|-|\n|docker|✓|✗|\n|docker|✗|✓|\n"},
        {"CLAUDE.md": f"## Python\n{RULE}## Go\n{RULE}"},
        {"CLAUDE.md": f"In a spike:\n{RULE}\nBefore a release:\n{RULE}"},
        {"CLAUDE.md": f"## Do\n### Tests\n{RULE}", EXTRA: f"## Sins\n### Tests\n{RULE}"},
        {"CLAUDE.md": f"# Shop\n{RULE}", EXTRA: f"# Never\n{RULE}"},
        {".claude/rules/go.md": f"# Go\n{RULE}", ".claude/rules/py.md": f"# Python\n{RULE}"},
        {f".claude/rules/{x}.md": f"---\npaths: ['*.{x}']\n---\n{RULE}" for x in ("go", "py")},
        {"CLAUDE.md": "1. Run the tests\n2. Refactor\n3. Run the tests\n"},
        {"CLAUDE.md": "It is slow.\n\nAsk us first.\n\nIt costs money.\n\nAsk us first.\n"},
        {"CLAUDE.md": "|Job|Text|Web|\n|-|-|-|\n|Load|works|works|\n|Load|works|fails|\n"},
        {"CLAUDE.md": RULE, EXTRA: f"<!-- Generated from a.md. Do not edit. -->\n{RULE}"},
        {"CLAUDE.md": RULE, "api/CLAUDE.md": RULE},  # Hermes loads only the one where it starts.
        {"GEMINI.md": "- Start at `main.py`\n", "main.py": ""}
        | {"api/GEMINI.md": "- Start at `main.py`\n", "api/main.py": ""},
    ],
)
def test_copies_that_each_have_a_job_are_left_alone(repo, store, files):
    repo.commit(files)
    assert proposed(store) == []


@pytest.mark.parametrize(
    ("files", "kept", "dropped"),
    [
        ({"CLAUDE.md": RULE * 2}, "CLAUDE.md:1", "CLAUDE.md:2"),
        ({"CLAUDE.md": RULE, EXTRA: RULE}, "CLAUDE.md:1", f"{EXTRA}:1"),
        ({"GEMINI.md": RULE, "a/GEMINI.md": RULE}, "GEMINI.md:1", "a/GEMINI.md:1"),
        ({"CLAUDE.md": f"{RULE}\n@AGENTS.md\n", "AGENTS.md": RULE}, "AGENTS.md:1", "CLAUDE.md:1"),
        ({"CLAUDE.md": RULE, "CLAUDE.local.md": RULE}, "CLAUDE.md:1", "CLAUDE.local.md:1"),
        (
            {"CLAUDE.md": f"# Shop\n## Tests\n{RULE}", EXTRA: f"# A\n## Tests\n{RULE}"},
            *("CLAUDE.md:3", f"{EXTRA}:3"),
        ),
        ({"CLAUDE.md": f"{RULE}- Run the linter first. Always.\n"}, "CLAUDE.md:1", "CLAUDE.md:2"),
    ],
)
def test_a_copy_goes_if_all_its_readers_load_the_other(repo, store, files, kept, dropped):
    repo.commit(files)
    assert proposed(store) == [(kept, dropped)]


def test_the_teams_line_never_gives_way_to_a_personal_one(repo, store, home):
    (home / ".claude").mkdir()
    (home / ".claude/CLAUDE.md").write_text(RULE)
    repo.commit({EXTRA: RULE, "CLAUDE.local.md": RULE})
    assert [dropped for _, dropped in proposed(store)] == ["CLAUDE.local.md:1"]


def test_removing_a_pruned_copy_never_offers_to_remove_the_kept_one(repo, store):
    repo.commit({"CLAUDE.md": RULE, EXTRA: RULE})
    (dropped,) = store.upkeep.accept(*store.upkeep.proposals())
    assert store.sources.plan_removal([dropped.id]).twins == ()


def test_the_other_side_cannot_be_kept_if_fewer_load_it(repo, store):
    repo.commit({"CLAUDE.md": RULE, EXTRA: RULE})
    (proposal,) = store.upkeep.proposals()
    with pytest.raises(Refused, match="opencode.* would not always load .claude/rules"):
        store.upkeep.accept(proposal, keep=proposal.dropped[0].id)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_stored_note_never_depends_on_a_line(repo, store, pinned):
    repo.commit({"CLAUDE.md": "- Staging runs on port 8443\n"})
    note = store.add("Staging runs on port 8443", pinned=pinned)
    assert store.upkeep.proposals() == []
    repo.commit({"CLAUDE.md": ""})
    assert [(m.id, m.pinned) for m in store.search("staging")] == [(note.id, pinned)]


@pytest.mark.parametrize(
    "text",
    ["Die Datenbank in den Tests {niemals }mocken", "{Не }запускать миграции с ноутбука вечером"],
)
def test_a_note_is_no_duplicate_of_its_denial_in_another_language(store, text):
    store.add(re.sub(r"\{.*\}", "", text))
    store.add(re.sub(r"[{}]", "", text))
    assert proposed(store) == []


def test_a_pin_does_not_replace_a_note_that_says_more(store):
    store.add("Deploy the billing service on Fridays", pinned=True)
    store.add("Deploy the billing service on Fridays, after lunch")
    assert store.upkeep.proposals() == []


@pytest.mark.parametrize("text", [None, "", "- Never run the linter\n", "- Run the linter last\n"])
def test_a_dropped_line_returns_when_the_kept_one_goes(repo, store, aimem, text):
    repo.commit({"CLAUDE.md": RULE, EXTRA: RULE})
    aimem("prune", "--yes")
    assert served(store) == ["CLAUDE.md:1"]
    repo.write({"CLAUDE.md": text})
    assert f"{EXTRA}:1" in served(store)
    assert_sound(store)
    repo.write({"CLAUDE.md": RULE})
    assert served(store) == ["CLAUDE.md:1"]


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize(
    "take_away",
    [
        lambda store, id: store.expire(id),
        lambda store, id: store.expire(id, after="7d"),
        lambda store, id: store.edit(id, text="Deploy on Mondays"),
    ],
)
def test_a_dropped_note_returns_too(store, clock, take_away, is_global):
    kept = store.add("Deploy on Fridays", is_global=is_global)
    clock.advance("1s")
    copy = store.add("deploy on Fridays.")
    store.upkeep.accept(*store.upkeep.proposals())
    take_away(store, kept.id)
    assert store.get(copy.id).state == "active"
    assert_sound(store)
    store.history.undo()
    assert store.get(copy.id).state == "superseded"


def test_a_copy_that_returned_can_be_kept_or_replaced(store, clock):
    first = store.add("Deploy on Fridays")
    clock.advance("1s")
    copy = store.add("deploy on Fridays.")
    store.upkeep.accept(*store.upkeep.proposals())
    store.expire(first.id, after="7d")
    store.upkeep.accept(*store.upkeep.proposals())
    assert served(store) == [copy.text]
    store.add("Deploy on Mondays", supersedes=copy.id)
    assert store.get(copy.id).state == "superseded"


def test_a_line_returns_only_in_the_checkout_that_lacks_the_kept_one(repo, store, tmp_path):
    repo.commit({"CLAUDE.md": RULE, EXTRA: RULE})
    store.upkeep.accept(*store.upkeep.proposals())
    other = repo.worktree(tmp_path / "other", "spike")
    other.write({"CLAUDE.md": ""})
    with Store.open(other.root) as there:
        assert (served(store), served(there)) == (["CLAUDE.md:1"], [f"{EXTRA}:1"])


def test_a_subfolder_may_overrule_the_root_but_hides_no_conflict_there(repo, store):
    spaces, tabs = "- Indent with spaces\n", "- Indent with tabs\n"
    repo.commit({"CLAUDE.md": spaces, "go/AGENTS.md": "- Indent using tabs\n"})
    assert proposed(store, "conflict") == []
    repo.commit({"AGENTS.md": tabs})
    assert [set(pair) for pair in proposed(store, "conflict")] == [{"AGENTS.md:1", "CLAUDE.md:1"}]


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_proposals_leaves_an_agent_without_a_rule(repo, store, seed):
    rng = random.Random(seed)
    pages = [document(rng) for _ in range(2)]
    names = (
        "CLAUDE.md",
        "AGENTS.md",
        "GEMINI.md",
        "api/AGENTS.md",
        "api/CLAUDE.md",
        "api/GEMINI.md",
    )
    files = {name: rng.choice(pages) for name in names}
    repo.commit(files | {EXTRA: files["CLAUDE.md"]})
    assert accept_every_duplicate(store, rng)
    assert_sound(store)
