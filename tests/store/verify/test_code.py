"""What a statement says of the code: names in each language, values, and signatures."""

import json

import pytest

# Each defines a function NAME, and has a comment that goes on naming the old one.
LANGUAGES = {
    "a.py": "# sendOrder\ndef NAME(order):\n    return BODY\n",
    "a.js": "// sendOrder\nexport function NAME(order) { return BODY }\n",
    "a.ts": "// sendOrder\nexport const NAME = (order: Order) => BODY\n",
    "a.go": "package a\n\n// sendOrder\nfunc NAME(order Order) int { return BODY }\n",
    "a.rs": "// sendOrder\nfn NAME(order: Order) -> u8 { BODY }\n",
    "A.java": "/* sendOrder */\nclass A {\n  int NAME(Order order) { return BODY; }\n}\n",
    "a.kt": "// sendOrder\nfun NAME(order: Order): Int { return BODY }\n",
    "A.cs": "// sendOrder\nclass A {\n  int NAME(Order order) { return BODY; }\n}\n",
    "a.swift": "// sendOrder\nfunc NAME(order: Order) -> Int { return BODY }\n",
    "a.rb": "# sendOrder\ndef NAME(order)\n  BODY\nend\n",
    "a.php": "<?php\n// sendOrder\nfunction NAME($order) { return BODY; }\n",
    "a.c": "/* sendOrder */\nint NAME(int order) { return BODY; }\n",
    "a.cpp": "// sendOrder\nint NAME(Order& order) { return BODY; }\n",
    "a.ex": "# sendOrder\ndefmodule A do\n  def NAME(order), do: BODY\nend\n",
    "a.lua": "-- sendOrder\nfunction NAME(order)\n  return BODY\nend\n",
    "a.sh": "# sendOrder\nNAME() {\n  echo BODY\n}\n",
    "a.scala": "// sendOrder\ndef NAME(order: Order) = BODY\n",
}


def code(path, name, body):
    return {path: LANGUAGES[path].replace("NAME", name).replace("BODY", body)}


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_comment_keeps_no_function_alive_in_any_language(drift, path):
    (finding,) = drift("Call `sendOrder`", code(path, "sendOrder", "1"), code(path, "wipe", "2"))
    assert (finding.subject, finding.status, finding.path) == ("sendOrder", "gone", path)


@pytest.mark.parametrize(
    ("notes", "path", "before", "after", "fixed"),
    [
        ("`POOL_SIZE` defaults to N.", "a.py", "POOL_SIZE = N\n", "8", True),
        ("- `pool_size` (default: `N`): a", "a.py", "def f(pool_size: int = N): pass\n", "8", True),
        ("`poolSize` allows N at once", "a.go", "package a\nconst poolSize = N\n", "8", True),
        ("`--jobs` defaults to N", "a.py", "p.add_argument('--jobs', default=N)\n", "8", True),
        ("`pool_size` is N", "app.toml", "[db]\npool_size = N\n", "8", True),
        ("We allow at most N retries", "a.py", "MAX_RETRIES = N\n", "8", False),
    ],
)
def test_a_value_said_in_prose_follows_the_code(
    drift, repo, store, notes, path, before, after, fixed
):
    files = [{path: before.replace("= N", f"= {n}").replace("=N", f"={n}")} for n in ("40", after)]
    (finding,) = drift(notes.replace(" N", " 40").replace("`N", "`40"), *files)
    assert (finding.kind, finding.status, finding.was, finding.now) == ("value", "moved", "40", "8")
    store.review.apply(store.review.plan_fix(store.review.verify()))
    assert ("40" not in repo.read("CLAUDE.md")) == fixed


def test_a_function_that_many_files_called_is_gone(drift):
    files = {f"{name}.py": "send_order()\n" for name in "bcde"}
    files["a.py"] = "def send_order():\n    pass\n"
    assert [f.status for f in drift("Call `send_order`", files, dict.fromkeys(files))] == ["gone"]


def test_a_value_is_dated_to_its_own_commit_among_many(drift, repo):
    def version(size, other):
        return {"a.py": f"def f(a, pool_size={size}):\n    return {other}\n"}

    history = [version(40 if n < 5 else 8, n) for n in range(9)]
    (finding,) = drift("`pool_size` is 40", *history)
    assert finding.commit == repo.git("rev-parse", "HEAD~3")


def test_a_function_written_with_its_parameters_follows_their_number(drift):
    before, after = ({"a.py": f"def send({p}):\n    pass\n"} for p in ("to, body", "to, body, key"))
    (finding,) = drift("Call `send(to, body)`", before, after)
    assert (finding.kind, finding.now) == ("signature", "send(to, body, key)")


def test_a_variable_that_is_built_from_a_prefix_goes_with_its_setting(drift):
    settings = 'class Settings(Base):\n    model_config = Config(env_prefix="SHOP_")\n'
    before = {"conf.py": settings + "    pool_size: int = 3\n    debug: bool = False\n"}
    after = {"conf.py": settings + "    debug: bool = False\n"}
    found = drift("Set `SHOP_POOL_SIZE` or `SHOP_DEBUG`", before, after)
    assert [(f.subject, f.status) for f in found] == [("SHOP_POOL_SIZE", "gone")]


def test_a_module_is_known_by_its_short_name(drift):
    (finding,) = drift("The `ledger` module", {"src/ledger.py": "a\n"}, {"src/ledger.py": None})
    assert (finding.subject, finding.status) == ("ledger", "gone")


def test_a_namesake_on_another_line_hides_no_finding(drift):
    tree = "```\napi/\n└── main.py\nweb/\n└── main.py\n```"
    files = {"api/main.py": "a\n", "api/db.py": "b\n", "web/main.py": "c\n"}
    (finding,) = drift(tree, files, {"api/main.py": None})
    assert (finding.subject, finding.status, finding.line) == ("main.py", "gone", 3)


def needs(*names):
    return {"package.json": json.dumps({"dependencies": dict.fromkeys(names, "1")})}


def test_to_move_what_belongs_to_a_package_is_no_plan_to_drop_it(drift):
    assert [f.subject for f in drift("Move Redux stores up", needs("redux"), needs())] == ["Redux"]


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ('```js\nsave("out/a.json")\n```', {"out/a.json": "1"}, {"out/a.json": None}),
        ('```js\nrun("old_job")\n```', {"a.js": "function old_job() {}\n"}, {"a.js": "\n"}),
        ("The store works much like Redux", needs("redux"), needs()),
        ("Look for `a.xml`, `pom.xml`", {"pom.xml": "a"}, {"pom.xml": None}),
        ("We migrated from Redux", needs("redux"), needs()),
        (
            "Call `sendOrder`",
            {"examples/shop/a.js": "function sendOrder() {}\n"},
            {"examples/shop/a.js": None},
        ),
        (
            "`current_tag` is 3",
            {"tool/state.json": '{"current_tag": 3}'},
            {"tool/state.json": '{"current_tag": 4}'},
        ),
        (
            "Built with `@shop/ui`",
            needs("@shop/ui") | {"ui/package.json": '{"name": "@shop/ui"}'},
            needs(),
        ),
    ],
    ids=["file", "literal", "analogy", "maybe", "past", "example", "state", "own package"],
)
def test_what_never_was_a_claim_about_the_code_raises_no_alarm(drift, notes, files, change):
    assert drift(notes, files, change) == []


OLD = {"a.js": "function sendOld() {}\n"}, {"a.js": "\n"}
LEVEL = [{"setup.sh": f'export LOG_LEVEL="{level}"\n'} for level in ("debug", "info")]


@pytest.mark.parametrize(
    ("notes", "files", "change", "statuses"),
    [
        ("`sendOld`, `sendAll` and `sendNow` have been removed", *OLD, []),
        ("The helper `sendOld`\nwas removed in spring", *OLD, []),
        ("## Recent changes\n\n- Added `sendOld`", *OLD, []),
        ("## Change handling\n\n- Goes through `sendOld`", *OLD, ["gone"]),
        ("Do not use `sendOld`", *OLD, ["unchecked"]),
        ("Do not forget to call `sendOld`", *OLD, ["gone"]),
        ("Add tools under `scripts/`", {"scripts/a": "a"}, {"scripts/a": None}, ["unchecked"]),
        ("Skim `tmp/`", {"tmp/a": "a"}, {"tmp/a": None, ".gitignore": "tmp/"}, ["unchecked"]),
        ('Trace with `LOG_LEVEL="debug" ./run`', *LEVEL, []),
        ('`LOG_LEVEL` is "debug"', *LEVEL, ["moved"]),
    ],
)
def test_the_words_around_a_name_say_whether_it_is_needed(drift, notes, files, change, statuses):
    assert [finding.status for finding in drift(notes, files, change)] == statuses


def test_a_folder_that_is_poured_into_another_has_no_fix(drift):
    files = {"views/a.js": "show()\n", "parts/b.js": "b\n"}
    (finding,) = drift("See `views/`", files, {"views/a.js": None, "parts/a.js": "show()\n"})
    assert (finding.now, finding.replacement) == ("parts", None)
