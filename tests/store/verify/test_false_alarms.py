"""Statements that a change leaves true, each beside a like one that it makes stale."""

import pytest

PROJECT = {"Shop.Billing.csproj": "<Project/>\n", "Invoice.cs": "class Invoice {}\n"}
CRATE = {"Cargo.toml": '[package]\nname = "shop-tax"\n', "src/lib.rs": "pub fn rate() {}\n"}


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def moving(files, old, new):
    """The files in one folder, and the change that takes them to another."""
    return inside(old, files), dict.fromkeys(inside(old, files)) | inside(new, files)


@pytest.mark.parametrize(
    ("notes", "files", "folder"),
    [
        ("Invoices are made by `Shop.Billing`", PROJECT, "Shop.Billing"),
        ("- **Shop.Billing**: invoices", PROJECT, "Shop.Billing"),
        ("```\n[ ] Built Shop.Billing\n```", PROJECT, "Shop.Billing"),
        ("Rates come from `shop-tax`", CRATE, "shop-tax"),
    ],
)
def test_a_project_keeps_its_name_when_its_folder_moves(drift, notes, files, folder):
    assert drift(notes, *moving(files, folder, f"src/{folder}")) == []


@pytest.mark.parametrize(
    "notes",
    [
        "Run `dotnet test Shop.Billing`",
        "```sh\ndotnet test Shop.Billing\n```",
        "First cd Shop.Billing",
        "Look in `Shop.Billing/`",
    ],
)
def test_a_path_to_a_project_follows_it(drift, notes):
    (finding,) = drift(notes, *moving(PROJECT, "Shop.Billing", "src/Shop.Billing"))
    assert finding.replacement == "src/Shop.Billing/"


def test_a_project_that_is_renamed_is_given_its_new_name_and_no_path(drift):
    (finding,) = drift("Ask `Shop.Billing`", *moving(PROJECT, "Shop.Billing", "src/Shop.Money"))
    assert finding.replacement == "Shop.Money"


def test_a_project_that_is_deleted_is_gone(drift):
    files = inside("Shop.Billing", PROJECT)
    (finding,) = drift("Ask `Shop.Billing`", files, dict.fromkeys(files))
    assert finding.status == "gone"


@pytest.mark.parametrize(
    ("left", "statuses"),
    [
        ({"go.mod": "require a.io/zorbit/model v1.0.0\n"}, []),
        ({"deploy/values.yaml": "zorbit:\n  replicas: 2\n"}, []),
        ({"main.tf": 'module "zorbit" {}\n'}, []),
        ({"deploy/values.yaml": "# zorbit ran here\nreplicas: 2\n"}, ["gone"]),
        ({}, ["gone"]),
    ],
)
def test_a_server_outlives_its_client_library(drift, left, statuses):
    files = {"go.mod": "require a.io/trace/exporters/zorbit v1.0.0\n"}
    found = drift("Metrics are kept by Zorbit", files, {"go.mod": "module a.io/shop\n"} | left)
    assert [finding.status for finding in found] == statuses


@pytest.mark.parametrize(
    ("notes", "folder", "statuses"),
    [
        ("Run `npm install --save left-pad`", "ui/", []),
        ("Run `npm install left-pad`", "", ["gone"]),
        ("Run `cd ui && npm install left-pad`", "ui/", ["gone"]),
        ("Run `npm install`", "ui/", ["gone"]),
    ],
)
def test_adding_a_package_says_nothing_of_a_project_elsewhere(drift, notes, folder, statuses):
    files = {f"{folder}package.json": "{}", f"{folder}package-lock.json": "{}\n"}
    found = drift(notes, files, dict.fromkeys(files))
    assert [finding.status for finding in found if finding.kind == "command"] == statuses


@pytest.mark.parametrize(
    ("notes", "floor", "expected"),
    [
        ("Prefer the newer Go 1.23+ iterators", "1.21", []),
        ("Needs Go 1.23+", "1.21", [("Go 1.21+", None)]),
        ("Needs Go 1.23+", "1.24", [("Go 1.24+", "1.24")]),
    ],
)
def test_only_a_raised_floor_has_a_fix(drift, notes, floor, expected):
    found = drift(notes, {"go.mod": "go 1.23\n"}, {"go.mod": f"go {floor}\n"})
    assert [(finding.now, finding.replacement) for finding in found] == expected


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        ("theme.json", "attic/theme.json.txt", None),
        ("theme.json", "theme.json.disabled", None),
        ("theme.json", "config/theme.json", "config/theme.json"),
        ("NOTICE", "NOTICE.txt", "NOTICE.txt"),
    ],
)
def test_a_file_that_was_shelved_is_gone(drift, old, new, fix):
    (finding,) = drift(f"Read `{old}`", {old: '{"a": 1}\n'}, {old: None, new: '{"a": 1}\n'})
    assert (finding.status, finding.replacement) == ("moved" if fix else "gone", fix)


def test_a_file_that_any_project_may_have_is_not_this_ones(drift):
    notes = "It works in any project with a `theme.json`.\n\nIt reads colours from `theme.json`."
    assert drift(notes, {"theme.json": "{}\n"}, {"theme.json": None}) == []


@pytest.mark.parametrize(
    ("message", "settings", "status"),
    [
        ("Drop triage\n\nThe team's plugin has it.", "{}", "unchecked"),
        ("Tidy", '{"enabledPlugins": {"team@acme": true}}', "unchecked"),
        ("Upgrade the lint plugin", "{}", "gone"),
        ("Drop triage", "{}", "gone"),
    ],
)
def test_a_slash_command_may_have_gone_to_a_plugin(repo, drift, message, settings, status):
    command = ".claude/commands/triage.md"
    repo.commit({command: "Triage.\n", "CLAUDE.md": "Run `/triage`\n"})
    repo.commit({command: None, ".claude/settings.json": settings}, message)
    assert [finding.status for finding in drift("Run `/triage`", {})] == [status]


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ("- **Don't keep a second count** (e.g.\n  `total_cache`) on the cart", "unchecked"),
        ("Never use globals such as `total_cache`", "unchecked"),
        ("Never sum by hand; use a helper (e.g. `total_cache`)", "changed"),
        ("Never add up without a helper (e.g. `total_cache`)", "changed"),
    ],
)
def test_an_example_of_what_not_to_do_need_not_be_there(drift, notes, status):
    (finding,) = drift(notes, {"cart.py": "def total_cache():\n    pass\n"}, {"cart.py": "\n"})
    assert finding.status == status


def test_a_list_gains_a_member_as_its_others_are_written(drift):
    def packages(*names):
        return {f"packages/{n}/package.json": f'{{"name": "@shop/{n}"}}' for n in names}

    notes = "`packages/` has `@shop/cart`, `@shop/tax` and `@shop/stock`"
    (finding,) = drift(notes, packages("cart", "tax", "stock"), packages("ship"))
    assert finding.now == "@shop/cart, @shop/tax, @shop/stock, @shop/ship"


@pytest.mark.parametrize(
    ("notes", "statuses"),
    [
        ("We used `old/dates.py` for this until last year", []),
        ("Dates were parsed by `old/dates.py` before the rewrite", []),
        ("The parser lived in `old/dates.py`", []),
        ("The leap year bug was fixed in `old/dates.py`", ["gone"]),
        ("Run `old/dates.py` until it passes", ["gone"]),
    ],
)
def test_what_is_said_to_have_ended_is_no_claim(drift, notes, statuses):
    found = drift(notes, {"old/dates.py": "parse()\n"}, {"old/dates.py": None})
    assert [finding.status for finding in found] == statuses


WORKER = {"worker.py": "def work():\n    return 'all the orders of the day'\n"}


def deeper():
    return WORKER, {"worker.py": None} | inside("src/shop", WORKER)


def test_a_bare_file_name_holds_when_its_file_moves_deeper(drift):
    assert drift("Orders are handled in `worker.py`", *deeper()) == []


def test_but_not_in_a_command(drift):
    assert len(drift("Run `python worker.py`", *deeper())) == 1


def test_nor_once_another_file_has_that_name(drift):
    files, change = deeper()
    other = {"tools/worker.py": "print('a tool')\n"}
    assert len(drift("Orders are handled in `worker.py`", files, change | other)) == 1


@pytest.mark.parametrize(("top", "alarms"), [("third-party", 0), ("src", 1)])
def test_a_library_is_not_followed_through_its_licences_folder(drift, top, alarms):
    licence = {"LICENSE": "Anyone may use this.\n"}
    files, change = moving(licence, f"{top}/acme/old-sdk", f"{top}/shop/new-sdk")
    assert len(drift("Port each tool away, `acme/old-sdk` first", files, change)) == alarms


@pytest.mark.parametrize(("notes", "alarms"), [("Use the tasks.md cli", 0), ("Read tasks.md", 1)])
def test_a_products_name_is_no_file(drift, notes, alarms):
    assert len(drift(notes, {"tasks.md": "# Tasks\n"}, {"tasks.md": None})) == alarms


@pytest.mark.parametrize(("kind", "status"), [("temporary", "unchecked"), ("release", "gone")])
def test_a_folder_for_throwaway_files_may_be_empty(drift, kind, status):
    notes, files = f"Keep all {kind} scripts in `tools/bin`", {"tools/bin/a.sh": "true\n"}
    assert [found.status for found in drift(notes, files, dict.fromkeys(files))] == [status]
