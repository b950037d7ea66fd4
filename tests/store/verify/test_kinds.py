"""Each kind of anchor, in a CLAUDE.md that is first read after the code has moved on."""

import json
import os

import pytest

AUTH = "def hash_password(secret):\n    salt = make_salt()\n    return argon2(secret, salt)\n"
MOVE = {"src/auth.py": None, "lib/auth.py": AUTH}
LINES = "".join(f"line_{n} = {n}\n" for n in range(1, 21))


def package(**fields):
    return {"package.json": json.dumps(fields, indent=2)}


def summary(findings):
    return [(f.subject, f.status, f.now) for f in findings]


@pytest.mark.parametrize(
    ("notes", "subject"),
    [
        ("Hashing is in `src/auth.py`.", "src/auth.py"),
        ("Hashing is in src/auth.py.", "src/auth.py"),
        ("Hashing is in **./src/auth.py**", "./src/auth.py"),
        ("Hashing is in `src\\auth.py`", "src\\auth.py"),
        ("ハッシュはsrc/auth.pyにある", "src/auth.py"),
        ("See [hashing](mdc:src/auth.py).", "src/auth.py"),
        ("Never run `src/auth.py` by hand.", "src/auth.py"),
        ("Import from `src.auth`.", "src.auth"),
        ("```python\nfrom src.auth import check\n```", "src.auth"),
        ("Hashing is in _src/auth.py_", "src/auth.py"),
        ("Never delete `src/auth.py`", "src/auth.py"),
        ("- `src/`\n  - `auth.py` hashes", "auth.py"),
        ("## Files in `src/`\n\n- auth.py hashes", "auth.py"),
        ("```\nshop/\n└── src/\n    └── auth.py  # hashes\n```", "auth.py"),
        ("```sh\ncd src && python auth.py --check\n```", "auth.py"),
        ("| File | Job |\n|---|---|\n| `src/auth.py` | hashes |", "src/auth.py"),
    ],
)
def test_a_move_is_traced_however_the_path_is_written(drift, notes, subject):
    found = drift(notes, {"src/auth.py": AUTH, "src/app.py": "run()\n"}, MOVE)
    assert summary(found) == [(subject, "moved", "lib/auth.py")]


@pytest.mark.parametrize(
    ("notes", "files", "change", "expected"),
    [
        (
            "`src/pump.rs` pumps",
            {"src/pump.rs": AUTH},
            {"src/pump.rs": None, "src/pump/mod.rs": "mod a;"},
            "src/pump",
        ),
        ("Code is in `src/`", {"src/auth.py": AUTH}, MOVE, "lib"),
        ("See `src/**/*.py`", {"src/auth.py": AUTH}, MOVE, "lib/**/*.py"),
        ("See `src/a.py:3-4`", {"src/a.py": LINES}, {"src/a.py": "\n\n" + LINES}, "src/a.py:5-6"),
        (
            "Call hash_password",
            {"a.py": AUTH},
            {"a.py": AUTH.replace("password", "secret")},
            "hash_secret",
        ),
        (
            "`TIMEOUT_SECONDS` is 30",
            {"a.py": "TIMEOUT_SECONDS = 30\n"},
            {"a.py": "TIMEOUT_SECONDS = 60\n"},
            "60",
        ),
        (
            "`APP_PORT` defaults to 80",
            {"a.py": 'p = os.getenv("APP_PORT", "80")\n'},
            {"a.py": 'p = os.getenv("APP_PORT", "81")\n'},
            "81",
        ),
        ("Needs Go 1.21+", {"go.mod": "go 1.21.0\n"}, {"go.mod": "go 1.23.4\n"}, "Go 1.23+"),
        (
            "Built on React 18",
            package(dependencies={"react": "^18.2"}),
            package(dependencies={"react": "^19.0"}),
            "React 19",
        ),
        (
            "Run `make lint-fix`",
            {"Makefile": "lint-fix:\n\truff\n"},
            {"Makefile": "tidy:\n\truff\n"},
            "make tidy",
        ),
        (
            "Run `make check`",
            {"Makefile": "check:\n\truff\n"},
            {"Makefile": None, "justfile": "check:\n  mypy\n"},
            "just check",
        ),
        (
            "Pass `--dry-run`",
            {"a.py": 'p.add_argument("--dry-run")\n'},
            {"a.py": 'p.add_argument("--dry")\n'},
            "--dry",
        ),
    ],
)
def test_what_took_its_place_is_named(drift, notes, files, change, expected):
    assert [(f.status, f.now) for f in drift(notes, files, change)] == [("moved", expected)]


@pytest.mark.parametrize(
    ("notes", "path", "before", "after"),
    [
        ("Call `hash_password`", "a.py", AUTH, "# hash_password was here\n"),
        ("Call `hash_password`", "a.py", AUTH, 'def f():\n    """Like hash_password."""\n'),
        ("Call `hash_password`", "a.py", AUTH + "hash_password(1)\n", "hash_password(1)\n"),
        ("OrderQueue batches", "A.java", "class OrderQueue {}\n", "/*\nclass OrderQueue {}\n*/\n"),
        ("Style with `ERROR`", "a.rs", "pub const ERROR: u8 = 1;\n", 'fn f() { p("ERROR"); }\n'),
        ("See `parseOrder`", "a.hs", "parseOrder = id\n", "{-\nparseOrder = id\n-}\n"),
        ("See `parseOrder`", "a.hs", "parseOrder :: Int\n", "\n"),
        ("See `parse_order`", "a.c", "int\nparse_order(int n)\n{\n}\n", "\n"),
        ("See `late_orders`", "a.sql", "create view late_orders as select 1;\n", "\n"),
        ("See `late_orders`", "a.rb", "  scope :late_orders, -> { all }\n", "\n"),
        ("See `db_size`", "a.tf", 'variable "db_size" {\n}\n', "\n"),
        ("Call `login` first", "a.py", "def login(user):\n    pass\n", "\n"),
        ("`login(user)` is slow", "a.py", "def login(user):\n    pass\n", "\n"),
        ("`Cart.total` is slow", "a.py", "class Cart:\n  def total(c): pass\n", "class Cart: pass"),
        ("The Cart class is slow", "a.py", "class Cart: pass\n", "\n"),
        ("Look in the `tools` folder", "a/tools/b.sh", "true\n", None),
        ("make seed fills it", "Makefile", "seed:\n\ta\n", "\n"),
        ("HTTP client: httpx", "requirements.txt", "httpx==1\n", "\n"),
        ("Set SHOP_TOKEN first", "a.js", "use(process.env.SHOP_TOKEN)\n", "// SHOP_TOKEN\n"),
        ("Tune `pool_size`", "app.toml", "pool_size = 4\n", "# pool_size = 4\n"),
        ("Pass `--dry-run`", "a.go", 'c.Flags().Bool("dry-run", false, "")\n', "package a\n"),
        ("Run `just seed`", "justfile", "seed n='1':\n  a\n", "other:\n  b\n"),
        ("Run `task seed`", "Taskfile.yml", "tasks:\n  seed:\n    cmd: a\n", "tasks: {}\n"),
        ("Run `rake db:seed`", "Rakefile", "namespace :db do\n  task :seed\nend\n", "\n"),
        ("```sh\npnpm seed  # fills it\n```", "package.json", '{"scripts": {"seed": "a"}}', "{}"),
        ("Run `/triage`", ".claude/commands/triage.md", "Triage.\n", None),
        ("Mock with nock", "package.json", '{"devDependencies": {"nock": "1"}}', "{}"),
        ("We use httpx", "pyproject.toml", '[project]\ndependencies = ["httpx>=1"]\n', ""),
        ("We use httpx", "requirements-dev.txt", "httpx==1\n", "# httpx\n"),
        ("Parsing uses `serde`", "Cargo.toml", '[dependencies]\nserde = "1"\n', ""),
        (
            "The CLI uses Cobra",
            "go.mod",
            "require a.io/b/cobra v1.0.0\n",
            "require a.io/b/cobra v1.0.0 // indirect\n",
        ),
        ("Jobs run on Sidekiq", "Gemfile", 'gem "sidekiq"\n', '# gem "sidekiq"\n'),
        ("We use Guava", "pom.xml", "<artifactId>guava</artifactId>", "<project/>"),
        ("We use Guava", "build.gradle.kts", 'implementation("com.google:guava:33")\n', "\n"),
    ],
)
def test_what_was_removed_is_gone_and_the_commit_is_named(drift, repo, notes, path, before, after):
    (finding,) = drift(notes, {path: before}, {"x": "1"}, {path: after}, {"x": "2"})
    assert (finding.status, finding.commit) == ("gone", repo.git("rev-parse", "HEAD^"))
    assert finding.replacement is None


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ("Do not recreate `src/legacy.py`", {"src/legacy.py": AUTH}, {"src/legacy.py": None}),
        ("`src/legacy.py` was removed", {"src/legacy.py": AUTH}, {"src/legacy.py": None}),
        ("Hashing used to live in src/auth.py", {"src/auth.py": AUTH}, MOVE),
        ("TODO: delete `src/auth.py`", {"src/auth.py": AUTH}, {"src/auth.py": None}),
        ("Next: `src/auth.py` → `lib/auth.py`", {"src/auth.py": AUTH}, MOVE),
        ("Set `RETRIES=3` on CI", {"a.py": "RETRIES = 3\n"}, {"a.py": "RETRIES = 4\n"}),
        ("If `RETRIES` is 3, it is slow", {"a.py": "RETRIES = 3\n"}, {"a.py": "RETRIES = 4\n"}),
        ("`TTL` is 300", {"a.py": "TTL = 300\n"}, {"a.py": "TTL = 5 * 60\n"}),
        ("Go 1.21 added slog", {"go.mod": "go 1.21\n"}, {"go.mod": "go 1.23\n"}),
        ("It has slog since Go 1.21", {"go.mod": "go 1.21\n"}, {"go.mod": "go 1.23\n"}),
        ("Express your intent", package(dependencies={"express": "4"}), package()),
        (
            "`hash_password` is in a.py",
            {"a.py": AUTH},
            {"a.py": "from b import hash_password\n", "b.py": AUTH},
        ),
        ("Send `application/json`, and/or GET /api/users", {}, {}),
        ("Serve `dist/app.js`", {".gitignore": "dist/\n"}, {}),
        ("Serve `a/b.js`", {"a/b.js": AUTH}, {"a/b.js": None, ".gitignore": "b.js\n"}),
        ("See `src/auth.py` <!-- aimem: ignore -->", {"src/auth.py": AUTH}, MOVE),
        ("<!-- aimem: ignore -->\n```sh\npython src/auth.py\n```", {"src/auth.py": AUTH}, MOVE),
        ("Hashing is in `auth.py`", {"src/auth.py": AUTH}, MOVE),
        ("Call `hash_password`", {"a.py": AUTH}, {"a.py": "", "b.py": AUTH}),
        ("```\ndef hash_password(secret): ...\n```", {"a.py": AUTH}, {"a.py": ""}),
        ("Prefer `useMemo`", {"a.js": "useMemo(f)\n"}, {"a.js": "f()\n"}),
        ("Always make changes small", {"Makefile": "changes:\n\ta\n"}, {"Makefile": ""}),
        (
            "Run `make seed`",
            {"Makefile": "seed:\n\ta\n"},
            {"Makefile": "include db.mk\n", "db.mk": "seed:\n\ta\n"},
        ),
        ("Do not use lodash", package(dependencies={"lodash": "4"}), package()),
        (
            "Needs React 18+",
            package(dependencies={"react": "^18"}),
            package(dependencies={"react": "^19"}),
        ),
        (
            "Mock with nock",
            package(dependencies={"nock": "1"}),
            package() | {"a.js": 'import n from "nock"\n'},
        ),
    ],
)
def test_no_alarm_is_raised(drift, notes, files, change):
    assert [f for f in drift(notes, files, change) if f.status in ("moved", "gone")] == []


@pytest.mark.parametrize(
    ("notes", "path", "code"),
    [
        ("The default `MAX_IDLE` value is 30", "a.py", "MAX_IDLE = 30"),
        ("The limit (`MAX_IDLE`) is 30s", "a.py", "MAX_IDLE = 30"),
        ("`MAX_IDLE` in a.py is 30", "a.py", "MAX_IDLE = 30"),
        ("`MAX_IDLE` - 30 seconds", "a.py", "MAX_IDLE = 30"),
        ("`MAX_IDLE` is 30", "a.c", "#define MAX_IDLE 30"),
        ("`MAX_IDLE` is 30", "A.java", "  static final long MAX_IDLE = 30L;"),
        ("`pool.idle` is 30", "app.yml", "pool:\n  idle: 30"),
        ("`pool.idle` is 30", "app.properties", "pool.idle=30"),
    ],
)
def test_a_changed_value_is_seen_however_it_is_written(drift, notes, path, code):
    (finding,) = drift(notes, {path: code}, {path: code.replace("30", "60")})
    assert finding.replacement == "60"


@pytest.mark.parametrize("notes", ["`hash_password()` in `a.py` is slow", "See a.py:hash_password"])
def test_a_symbol_that_left_the_file_named_with_it_has_moved(drift, notes):
    (finding,) = drift(notes, {"a.py": AUTH}, {"a.py": "run()\n", "b.py": AUTH})
    assert (finding.now, finding.replacement) == ("b.py:hash_password", None)


def test_a_renamed_script_is_spelled_so_that_npm_runs_it(drift):
    before, after = (package(scripts={name: "jest"}) for name in ("test", "unit"))
    assert [f.replacement for f in drift("Run `npm test`", before, after)] == ["npm run unit"]


def test_a_class_is_followed_when_its_file_is_renamed_with_it(drift):
    code = "public class OrderQueue {\n  void drain() {}\n  void fill() {}\n}\n"
    change = {"OrderQueue.java": None, "JobQueue.java": code.replace("Order", "Job")}
    found = drift("OrderQueue is in OrderQueue.java", {"OrderQueue.java": code}, change)
    assert {f.replacement for f in found} == {"JobQueue", "JobQueue.java"}


def test_a_shared_licence_and_imports_do_not_make_a_new_file_the_heir(drift):
    preamble = "".join(f"# Clause {n} of the licence.\n" for n in range(20)) + "import os\n"
    change = {"billing.py": None, "config.py": preamble + "DEBUG = False\n"}
    found = drift("See `billing.py`", {"billing.py": preamble + AUTH}, change)
    assert summary(found) == [("billing.py", "gone", None)]


def test_a_namesake_does_not_make_a_path_hold(drift):
    change = {"src/auth.py": None, "docs/auth.py": "print('unrelated')\n"}
    assert summary(drift("See `auth.py`", {"src/auth.py": AUTH}, change)) == [
        ("auth.py", "gone", None)
    ]


def test_a_file_is_followed_through_several_moves(drift):
    second = {"lib/auth.py": None, "core/hashing.py": AUTH}
    (finding,) = drift("See `src/auth.py`", {"src/auth.py": AUTH}, MOVE, second)
    assert finding.replacement == "core/hashing.py"


def test_a_manifest_in_mid_merge_proves_nothing(drift):
    files = package(scripts={"seed": "a"})
    (finding,) = drift("Run `npm run seed`", files, {"package.json": "<<<<<<< HEAD\n"})
    assert finding.status == "unchecked"


def test_a_dangling_link_is_flagged_with_its_line(drift):
    (finding,) = drift("# Index\n\n- [Deploying](deploy-notes.md)", {})
    assert (finding.subject, finding.status, finding.line) == ("deploy-notes.md", "unfound", 3)


def test_rewrapping_a_stale_line_does_not_make_it_new(drift):
    old = "* All of our password hashing is in `src/auth.py` and nowhere else."
    new = {
        "CLAUDE.md": "- All of our password\n  hashing is in `src/auth.py`\n  and nowhere else.\n"
    }
    (finding,) = drift(old, {"src/auth.py": AUTH}, MOVE, new)
    assert (finding.status, finding.line) == ("moved", 2)


def test_a_line_written_after_the_deletion_is_only_a_hint(drift):
    later = {"CLAUDE.md": "Put hashing in `src/auth.py`\n"}
    files = {"src/auth.py": AUTH, "src/app.py": "run()\n"}
    assert [f.status for f in drift("Be brief.", files, {"src/auth.py": None}, later)] == [
        "unfound"
    ]


def test_a_span_is_not_followed_to_lines_that_merely_look_alike(drift):
    before = {"a.py": "one()\nretry()\ntwo()\nretry()\n"}
    (finding,) = drift("See `a.py:2`", before, {"a.py": "one()\ntwo()\nretry()\n"})
    assert (finding.status, finding.replacement) == ("changed", None)


WATCHING = "def snapshot():\n    lock_files()\n\n\ndef monitor():\n    tick()\n"


@pytest.mark.parametrize(
    ("note", "status", "fix"),
    [
        ("Check the monitor loop (`db.py:2`)", "changed", None),
        ("Check the monitor loop (`db.py:6`)", "moved", "db.py:7"),
        ("Files are locked against the monitor at `db.py:2`", "moved", "db.py:3"),
        ("Mind `db.py:2`", "moved", "db.py:3"),
    ],
)
def test_a_span_that_missed_the_function_it_names_is_not_followed(drift, note, status, fix):
    (finding,) = drift(note, {"db.py": WATCHING}, {"db.py": "import os\n" + WATCHING})
    assert (finding.status, finding.replacement) == (status, fix)
    assert fix or "never in `monitor`, which is at line 6" in finding.evidence


def test_a_function_whose_opening_became_a_helper_is_followed_to_the_caller(drift):
    opening = "    steps = load(spec)\n    check(steps)\n    sort(steps)\n"
    rest = "    start(steps)\n    wait(steps)\n"
    opening += "".join(f"    note(steps, {n})\n" for n in range(5))
    before = f"def run_with_filter(spec):\n{opening}{rest}"
    after = f"def prepare(spec, strict):\n{opening}    return steps\n\n\n"
    after += f"def run_hooks(spec):\n    steps = prepare(spec, True)\n{rest}"
    (finding,) = drift("Call `run_with_filter`", {"a.py": before}, {"a.py": after})
    assert (finding.now, finding.replacement) == ("run_hooks", None)


STALE = "- All of our password hashing is in `src/auth.py`\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_moving_a_stale_line_to_another_file_does_not_make_it_new(drift, ending):
    before = {"src/auth.py": AUTH, "docs/notes.md": f"# Notes\n\n{STALE}".replace("\n", ending)}
    moved = {"docs/notes.md": "# Notes\n", "CLAUDE.md": f"Be brief.\n\n{STALE}"}
    found = drift("Be brief.", before, MOVE, moved)
    assert summary(found) == [("src/auth.py", "moved", "lib/auth.py")]


@pytest.mark.parametrize(("before", "after"), [(STALE, f"  {STALE}"), (f"\ufeff{STALE}", STALE)])
def test_a_moved_line_is_known_whatever_it_starts_with(drift, before, after):
    moved = {"docs/notes.md": None, "CLAUDE.md": f"- Be brief.\n{after}"}
    found = drift("- Be brief.", {"src/auth.py": AUTH, "docs/notes.md": before}, MOVE, moved)
    assert summary(found) == [("src/auth.py", "moved", "lib/auth.py")]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no quote in a file's name")
def test_a_restyled_line_is_followed_in_a_file_whose_name_git_quotes(repo, store):
    rules = '.claude/rules/"auth".md'
    repo.commit({"src/auth.py": AUTH, rules: STALE})
    repo.commit(MOVE)
    repo.commit({rules: STALE.replace("- ", "* ")})
    assert len(store.review.verify().stale) == 1


@pytest.mark.parametrize(
    ("command", "status", "now"),
    [(["rm", "ext/tax"], "gone", None), (["mv", "ext/tax", "tax"], "moved", "tax")],
)
def test_a_submodule_is_followed_like_any_path(repo, store, tmp_path, command, status, now):
    tax = repo.clone(tmp_path / "tax")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", tax.root, "ext/tax")
    repo.commit({"CLAUDE.md": "- Rates are in `./ext/tax`\n"})
    repo.git(*command)
    repo.commit()
    (memory,) = store.review.verify().memories
    assert summary(memory.check.findings) == [("./ext/tax", status, now)]


def test_commits_need_not_be_dated_in_order(repo, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
        repo.commit({"src/auth.py": AUTH, "CLAUDE.md": STALE})
    repo.commit(MOVE | {"lib/tax.py": LINES, "CLAUDE.md": STALE + "- Tax is in `lib/tax.py`\n"})
    repo.write({"lib/tax.py": None})
    assert len(store.review.verify().stale) == 2


def test_a_line_is_followed_through_a_rewrapping_and_the_renaming_of_its_file(repo, store):
    rest = "".join(f"- Rule number {n} stands\n" for n in range(9))
    repo.commit({"src/auth.py": AUTH, "NOTES.md": rest + STALE})
    repo.commit(MOVE)
    rewrapped = rest + STALE.replace("password ", "password\n  ")
    repo.commit({"NOTES.md": rewrapped})
    repo.commit({"NOTES.md": None, "CLAUDE.md": rewrapped})
    assert len(store.review.verify().stale) == 1


def test_a_line_written_on_a_branch_is_judged_as_of_that_branch(repo, store):
    repo.commit({"src/auth.py": AUTH, "CLAUDE.md": "# Shop\n\n- One\n- Two\n- Three\n"})
    repo.git("switch", "-qc", "notes")
    repo.commit({"CLAUDE.md": "# Shop\n\n- One\n- Two\n- Three\n" + STALE})
    repo.git("switch", "-q", "main")
    repo.commit(MOVE | {"CLAUDE.md": "# The shop\n\n- One\n- Two\n- Three\n"})
    repo.git("merge", "-q", "--no-edit", "notes")
    repo.commit({"CLAUDE.md": (repo.root / "CLAUDE.md").read_text().replace("- All", "* All")})
    assert len(store.review.verify().stale) == 1


def test_each_line_is_judged_by_the_code_of_its_own_commit(drift):
    later = {
        "a.py": "def check_token(t): pass\n",
        "CLAUDE.md": "- `hash_password`\n- `check_token`",
    }
    found = drift("- `hash_password`", {"a.py": AUTH}, later, {"a.py": "pass\n"})
    assert [(f.subject, f.status) for f in found] == [
        ("hash_password", "gone"),
        ("check_token", "gone"),
    ]


MAKEFILE = "clean:\n\trm -r out\nlint:\n\truff\ntest:\n\tpytest\n"
NO_LINT = {"Makefile": MAKEFILE.replace("lint:\n\truff\n", "")}


@pytest.mark.parametrize("notes", ["`make clean lint test`", "```sh\nmake clean V=1 lint\n```"])
def test_every_target_of_one_call_is_checked(drift, notes):
    (finding,) = drift(notes, {"Makefile": MAKEFILE}, NO_LINT)
    assert finding.status == "gone" and finding.evidence.startswith("`lint` was removed")


@pytest.mark.parametrize(
    "notes", ["Run make clean lint is slow", "```\nmake test runs lint\n```", "`make test # lint`"]
)
def test_words_after_a_call_are_no_targets(drift, notes):
    assert drift(notes, {"Makefile": MAKEFILE}, NO_LINT) == []


@pytest.mark.parametrize(
    ("notes", "files", "change", "fixed"),
    [
        (
            "Run `make clean lint test`",
            {"Makefile": MAKEFILE},
            {"Makefile": MAKEFILE.replace("lint", "tidy")},
            "Run `make clean tidy test`",
        ),
        (
            "Run `make clean lint test`",
            {"Makefile": MAKEFILE},
            {"Makefile": MAKEFILE.replace("clean", "wipe").replace("lint", "tidy")},
            "Run `make wipe tidy test`",
        ),
        (
            "Run `make lint` or `make lint test`",
            {"Makefile": MAKEFILE},
            NO_LINT | {"justfile": "lint:\n\truff\n"},
            "Run `just lint` or `make lint test`",
        ),
        ("Import `src/auth`", {"src/auth.py": AUTH}, MOVE, "Import `lib/auth`"),
        (
            '```ts\nimport { day } from "src/utils/date"\n```',
            {"src/utils/date.ts": LINES},
            {"src/utils/date.ts": None, "src/time/date.ts": LINES},
            '```ts\nimport { day } from "src/time/date"\n```',
        ),
        ("One job, e.g. `src/auth.py`", {"src/auth.py": AUTH}, MOVE, "One job, e.g. `lib/auth.py`"),
        (
            "It runs on Node 18",
            {"Dockerfile": "FROM --platform=linux/amd64 node:18-alpine AS build\n"},
            {"Dockerfile": "FROM --platform=linux/amd64 node:20-alpine AS build\n"},
            "It runs on Node 20",
        ),
        (
            "Data is in PostgreSQL 15",
            {"compose.yaml": "services:\n  db:\n    image: docker.io/library/postgres:15.2\n"},
            {"compose.yaml": "services:\n  db:\n    image: docker.io/library/postgres:16.1\n"},
            "Data is in PostgreSQL 16",
        ),
        (
            "Built with Go 1.21",
            {"go.mod": "go 1.21\n", "Dockerfile": "FROM golang:1.21\n"},
            {"go.mod": "go 1.23\n"},
            "Built with Go 1.23",
        ),
    ],
)
def test_a_fix_keeps_the_way_it_was_written(drift, repo, store, notes, files, change, fixed):
    drift(notes, files, change)
    store.review.apply(store.review.plan_fix(store.review.verify()))
    assert (repo.root / "CLAUDE.md").read_text() == fixed + "\n"


@pytest.mark.parametrize(
    ("notes", "change", "statuses"),
    [
        ("Import `src/utils/date`", {}, ["gone"]),
        ("Import `src/utils/date`", {"src/utils/date.ts": "export {}"}, []),
        ("Import `src/utils/date`", {"src/utils/date/index.js": "export {}"}, []),
        ("The route is `utils/date`", {}, []),
        ("Runtime modules have short names, e.g. `src/utils/date.js`", {}, ["unchecked"]),
        ("Use short names, e.g. `src/utils/date.js`", {}, ["unchecked"]),
        ("Use short names (such as `a.js` or\n`src/utils/date.js`)", {}, ["unchecked"]),
        ("For the style see, for example, `src/utils/date.js`", {}, ["gone"]),
        ("Dates, e.g. birthdays, are parsed in `src/utils/date.js`", {}, ["gone"]),
    ],
)
def test_a_deleted_file_is_an_alarm_only_if_the_statement_needs_it(drift, notes, change, statuses):
    found = drift(notes, {"src/utils/date.js": LINES}, {"src/utils/date.js": None} | change)
    assert [finding.status for finding in found] == statuses


@pytest.mark.parametrize(
    ("notes", "files", "change"),
    [
        ("Needs Node 18+", {"Dockerfile": "FROM node:18\n"}, {"Dockerfile": "FROM node:20\n"}),
        (
            "Use Node 18",
            {"Dockerfile": "FROM node:18\n"} | package(packageManager="node@18.1"),
            {"Dockerfile": "FROM node:20\n"},
        ),
        (
            "The cache is Redis 7",
            {"compose.yml": "  image: redis:7\n"} | package(dependencies={"redis": "^4"}),
            {"compose.yml": None},
        ),
        (
            "Use Python 3.11",
            {"Dockerfile": "FROM python:3.11\n"},
            {"Dockerfile": "FROM devcontainers/python:1-3.11\n"},
        ),
        (
            "Use Node 18",
            {"Dockerfile": "FROM node:18\n", "site/Dockerfile": "FROM node:14\n"},
            {"Dockerfile": "ARG NODE=18\nFROM node:${NODE}\n"},
        ),
        (
            "Use Node 18",
            {"Dockerfile": "FROM node:18\n"},
            {"Dockerfile": "FROM node:20\n", ".nvmrc": "18\n"},
        ),
        ("It is built on Alpine", {"Dockerfile": "FROM alpine:3\n"}, {"Dockerfile": None}),
    ],
)
def test_an_image_speaks_only_for_a_version_that_nothing_else_gave(drift, notes, files, change):
    assert drift(notes, files, change) == []


def test_an_image_does_not_stand_in_for_a_script(drift):
    files = package(scripts={"redis": "docker compose up"}) | {"compose.yml": "  image: redis:7\n"}
    assert summary(drift("Run `pnpm redis`", files, package())) == [("pnpm redis", "gone", None)]


def test_two_words_with_a_slash_are_no_import_path(drift):
    moved = {"client/server.py": None, "net/server.py": AUTH}
    assert drift("It is a client/server design", {"client/server.py": AUTH}, moved) == []


LONGER = AUTH.replace("    return", "    log.debug(salt)\n    return")


@pytest.mark.parametrize(
    ("after", "now"),
    [
        (LONGER.replace("hash_password(secret", "digest(secret, rounds=3"), "digest"),
        (LONGER.replace("password(secret", "secret(\n    secret,\n    size,\n"), "hash_secret"),
        (
            LONGER.replace("password(secret", "secret(secret, n").replace("t()", "t(n)"),
            "hash_secret",
        ),
        (LONGER.replace("hash_password(secret", "digest(secret, n").replace("t()", "t(n)"), None),
        ("def hash_file(path):\n    salt = make_salt()\n    return sha(path, salt)\n", None),
        ("".join(LONGER.replace("password(secret", f"{n}(secret, n") for n in "ab"), None),
    ],
)
def test_a_function_renamed_with_a_new_signature_is_known_by_its_body(drift, after, now):
    (finding,) = drift("Call `hash_password`", {"a.py": LONGER}, {"a.py": after})
    expected = ("moved" if now else "gone", now, None)
    assert (finding.status, finding.now, finding.replacement) == expected
