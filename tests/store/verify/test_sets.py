"""Lists, counts and words, held against the set that they matched when they were written."""

import pytest


def modules(*names):
    return {f"store/{name}.py": f"{name} = 1\n" for name in names}


def states(*names):
    return {"job.py": "class State(Enum):\n" + "".join(f"    {n.upper()} = '{n}'\n" for n in names)}


def shop(*names):
    parsers = "".join(f"sub.add_parser('{name}')\n" for name in names)
    project = '[project]\nname = "shop"\n[project.scripts]\nshop = "shop.cli:main"\n'
    return {"pyproject.toml": project, "shop/cli.py": "import argparse\n" + parsers}


def workspaces(*names):
    return {f"apps/{name}/package.json": f'{{"name": "{name}"}}' for name in names}


THREE = modules("cart", "tax", "stock")
JOBS = states("queued", "running", "done")
BULLETS = "In `store/`:\n\n- `cart.py` adds up\n- `tax.py` taxes\n- `stock.py` counts"
TABLE = "| State | Means |\n|---|---|\n| `queued` | a |\n| `running` | b |\n| `done` | c |"
USES = "".join(f"def step_{n}(client):\n    return Zorbit(client).go({n})\n" for n in range(14))
PLAIN = "def step(client):\n    return client.go()\n"


@pytest.mark.parametrize(
    ("notes", "files", "change", "now"),
    [
        (
            "`store/` has `cart`, `tax` and `stock`",
            THREE,
            modules("ship"),
            "cart, tax, stock, ship",
        ),
        (BULLETS, THREE, modules("ship"), "cart.py, tax.py, stock.py, ship.py"),
        ("States: `queued`, `running`, `done`", JOBS, states("queued", "done"), "queued, done"),
        (TABLE, JOBS, states("queued", "running", "done", "lost"), "queued, running, done, lost"),
        (
            "Subcommands: `add`, `list`, `drop`",
            shop("add", "list", "drop"),
            shop("add", "list", "drop", "sync"),
            "add, list, drop, sync",
        ),
        ("`apps/` holds two apps", workspaces("web", "api"), workspaces("docs2"), "3"),
        ("`State` has three members", JOBS, states("queued", "done"), "2"),
    ],
)
def test_a_list_or_count_that_was_whole_is_stale_with_what_is_there_now(
    drift, repo, notes, files, change, now
):
    (finding,) = drift(notes, files, change)
    assert (finding.kind, finding.status, finding.now.lower()) == ("list", "moved", now)
    assert (finding.commit, finding.replacement) == (repo.git("rev-parse", "HEAD"), None)


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ("`store/` has `cart`, `tax` and `stock`", THREE | modules("bill"), modules("ship")),
        ("`store/` has modules such as `cart`, `tax`, `stock`", THREE, modules("ship")),
        ("`store/` has `cart`, `tax`, `stock`, etc.", THREE, modules("ship")),
        ("`store/` has `cart`, `tax` and `stock`", THREE, modules("utils", "__init__", "test_a")),
        ("`store/` has `cart`, `tax` and `stock`", THREE, {"store/logo.png": "a"}),
        ("`store/` has five modules", THREE, modules("ship")),
        ("Colours: `red`, `green`, `blue`", JOBS, states("queued")),
    ],
)
def test_a_list_that_was_never_whole_need_not_become_so(drift, notes, files, change):
    assert drift(notes, files, change) == []


def test_an_enum_member_is_not_kept_alive_by_a_namesake(drift):
    files = JOBS | {"tap.py": "class Tap(Enum):\n    RUNNING = 1\n"}
    (finding,) = drift("Wait while it is `State.RUNNING`", files, states("queued", "done"))
    assert (finding.subject, finding.status) == ("RUNNING", "gone")


@pytest.mark.parametrize(
    "left",
    [
        {"steps.py": "# Zorbit did this once.\n" + PLAIN},
        {"steps.py": PLAIN, "CHANGELOG.md": "Zorbit\n" * 20},
        {"steps.py": PLAIN, "uv.lock": 'name = "zorbit"\n' * 20},
    ],
)
def test_a_word_that_survives_only_in_talk_about_the_code_is_gone(drift, left):
    (finding,) = drift("Steps are sent through Zorbit", {"steps.py": USES}, left)
    assert (finding.kind, finding.subject, finding.status) == ("word", "Zorbit", "gone")


@pytest.mark.parametrize(
    ("notes", "change"),
    [
        ("Steps are sent through Zorbit", {"steps.py": PLAIN, "lib/send.py": USES}),
        ("Steps work much like Zorbit", {"steps.py": PLAIN}),
        ("Steps used to use Zorbit", {"steps.py": PLAIN}),
        ("Do not send steps through Zorbit", {"steps.py": PLAIN}),
    ],
)
def test_a_word_that_moved_or_is_not_said_to_be_in_use_is_no_alarm(drift, notes, change):
    assert drift(notes, {"steps.py": USES}, change) == []


@pytest.mark.parametrize(
    ("path", "code", "more"),
    [
        ("a.swift", "enum Kind {\n  case Card\n  case Cash\n  case Gift@\n}\n", "\n  case Bank"),
        ("a.swift", "enum Kind {\n  case Card, Cash, Gift@\n}\n", ", Bank"),
        ("a.php", "<?php\nenum Kind {\n case Card;\n case Cash;\n case Gift;@\n}", " case Bank;"),
        ("a.java", "enum Kind {\n  Card, Cash, Gift@\n}\n", ", Bank"),
        ("a.cs", "enum Kind { Card, Cash, Gift@ }\n", ", Bank"),
    ],
)
def test_an_enum_is_found_however_its_members_are_laid_out(drift, path, code, more):
    case = str.lower if path.endswith(".swift") else str
    before, after = ({path: case(code.replace("@", added))} for added in ("", more))
    (finding,) = drift(case("Payments are `Card`, `Cash` or `Gift`"), before, after)
    assert finding.now == case("Card, Cash, Gift, Bank")


def test_prune_offers_no_true_row_of_a_list_that_lacks_a_member(drift, store):
    assert drift(TABLE, JOBS, states("queued", "running", "done", "lost"))
    assert store.upkeep.proposals() == []
