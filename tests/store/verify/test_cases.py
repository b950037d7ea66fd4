"""The smallest inputs on which a verdict must mean what it says."""

import json

import pytest

from aimem.store import Store

UPLOAD = "def upload(file, retries=3):\n    for _ in range(retries):\n        send(file)\n"
SLEEPING = UPLOAD + "        sleep(1)\n"
RESTYLED = (
    "import os\n\n\ndef upload(\n    file,\n    retries=3,\n):\n"
    "    # Once for each try.\n    for _ in range(retries):\n\n        send( file )  # Again.\n"
)
AUTH = "def login(user):\n    return check(user)\n"
MAKEFILE = "build:\n\tcc a.c\nlint:\n\tcheck a.c\n"


@pytest.fixture
def agent(repo):
    with Store.open(repo.root, agent="codex") as opened:
        yield opened


@pytest.fixture(params=["owner", "index"])
def refuse(request, repo, monkeypatch):
    """Makes git refuse the repository, and gives some words of its reason."""

    def refuse():
        if request.param == "owner":
            monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
            return "dubious ownership"
        repo.write({".git/index": b"damaged" * 20})
        return "index"

    return refuse


def test_where_git_refuses_verify_gives_its_reason_and_exits_2(repo, aimem, refuse):
    repo.commit({"src/auth.py": AUTH, "CLAUDE.md": "See `src/auth.py`\n"})
    repo.commit({"src/auth.py": None})
    reason = refuse()
    result = aimem("verify")
    assert (result.code, result.out) == (2, "") and reason in result.err


def test_where_git_refuses_a_read_is_not_ok_and_nothing_of_it_is_kept(repo, aimem, monkeypatch):
    notes = "See `a.py` and `old_login`\n"
    repo.commit({"a.py": "def old_login():\n    pass\n", "CLAUDE.md": notes})
    repo.commit({"a.py": AUTH})
    with monkeypatch.context() as patched:
        patched.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        assert aimem.json("query", "see")[0]["check"]["status"] == "unchecked"
    assert aimem("verify").code == 1


@pytest.mark.parametrize("name", ["main.py", "Makefile", "CMakeLists.txt", "data.json"])
def test_a_file_that_is_not_prose_is_refused_by_name(repo, aimem, name):
    repo.commit({name: "# See `README.md`\n"})
    result = aimem("verify", name)
    assert result.code == 2 and f"{name} is not prose" in result.err


@pytest.mark.parametrize("name", ["notes.TXT", "README", "a.rst", "b/.cursorrules", "c.mdc"])
def test_prose_is_checked_whatever_it_is_called(repo, aimem, name):
    repo.commit({name: "See `src/auth.py`\n", "src/auth.py": AUTH})
    repo.commit({"src/auth.py": None})
    assert aimem("verify", name).code == 1


def test_fixing_one_reference_does_not_hide_another(repo, aimem, tmp_path):
    notes = "See `src/auth.py`, `src/bill.py`.\n"
    repo.commit({"src/auth.py": AUTH, "src/bill.py": "bill()\n", "CLAUDE.md": notes})
    deleting = repo.commit({"src/auth.py": None, "src/bill.py": None, "lib/auth.py": AUTH})
    aimem("verify", "--fix", "--yes")
    repo.commit()
    assert repo.read("CLAUDE.md") == notes.replace("src/auth", "lib/auth")
    with Store.open(repo.root, home=tmp_path / "empty") as empty:
        (memory,) = empty.review.verify().stale
    found = [(f.subject, f.status, f.commit, f.line) for f in memory.check.problems]
    assert found == [("src/bill.py", "gone", deleting, 1)]


def test_an_agents_note_is_changed_with_the_code_that_it_describes(repo, agent):
    repo.commit({"up.py": UPLOAD})
    note = agent.add("`upload` in `up.py` retries without any delay")
    repo.commit({"up.py": RESTYLED})
    assert agent.get(note.id).check.status == "ok"
    commit = repo.commit({"up.py": SLEEPING})
    check = agent.get(note.id).check
    assert (check.status, check.stale) == ("changed", False)
    assert [(f.commit, f.path) for f in check.problems] == [(commit, "up.py")]


def test_a_teams_line_outlives_an_edit_of_the_code(drift):
    assert drift("`upload` in `up.py` sends a file", {"up.py": UPLOAD}, {"up.py": SLEEPING}) == []


def test_a_default_that_is_said_in_prose_follows_the_parameter(repo, store):
    repo.commit({"up.py": UPLOAD})
    note = store.add("`upload()` makes 3 retries by default")
    repo.commit({"up.py": UPLOAD.replace("=3", "=5")})
    (finding,) = store.get(note.id).check.problems
    assert (finding.status, finding.was, finding.now) == ("moved", "3", "5")
    (fixed,) = store.review.apply(store.review.plan_fix([note.id]))
    assert fixed.text == "`upload()` makes 5 retries by default"


def test_one_dead_command_does_not_withhold_its_block(repo, aimem, drift):
    block = "```sh\nmake build\nmake lint\nmake docs\n```"
    found = drift(block, {"Makefile": MAKEFILE + "docs:\n\tsphinx\n"}, {"Makefile": MAKEFILE})
    assert [(f.subject, f.status, f.line) for f in found] == [("make docs", "gone", 4)]
    served = aimem.print()
    assert "make build\n" in served and "make lint\n" in served and "make docs  [gone]" in served


def test_a_block_that_is_all_dead_is_withheld(aimem, drift):
    drift("```sh\nmake build\nmake lint\n```", {"Makefile": MAKEFILE}, {"Makefile": "all:\n"})
    assert "make build" not in aimem.print()


def test_a_script_that_never_existed_is_a_hint(aimem, drift):
    files = {"package.json": json.dumps({"scripts": {"build": "tsc"}})}
    (finding,) = drift("Check with `npm run typecheck`", files)
    assert (finding.subject, finding.status) == ("npm run typecheck", "unfound")
    assert aimem("verify").code == 0


def test_a_list_of_a_folder_is_stale_with_what_is_there_now(drift):
    files = {f"packages/{name}/index.js": name for name in ("api", "web", "cli")}
    change = {"packages/cli/index.js": None, "packages/db/a.js": "a", "packages/ui/b.js": "b"}
    found = drift("There are three packages under `packages/`: api, web and cli", files, change)
    assert [(f.status, f.now) for f in found] == [("moved", "api, web, db, ui")]


def test_the_three_degrees_of_knowing_are_kept_apart(repo, aimem, store, agent):
    head = repo.commit({"up.py": UPLOAD})
    vague, named = store.add("Uploads are slow"), store.add("Never wrap `upload()` in a loop")
    assert (vague.check.status, vague.check.read_by) == ("unchecked", None)
    assert (named.check.status, named.check.read_by) == ("ok", None)
    assert "(names exist) Never wrap" in aimem.print()
    assert f"[{vague.id}] Uploads" in aimem.print()

    store.confirm(named.id)
    (shown,) = aimem.json("show", named.id)
    assert shown["check"]["read_by"] == {"author": "user", "commit": head}
    assert f"(read by user at {head[:7]}) Never wrap" in aimem.print()
    repo.commit({"up.py": RESTYLED})
    assert store.get(named.id).check.read_by == ("user", head)
    repo.commit({"up.py": SLEEPING})
    assert store.get(named.id).check.read_by is None


@pytest.mark.parametrize(
    "code", ["KEY = '{}'", "KEYS = ['a', '{}']", "def send(key='{}'): ...", "KEYS = {{'{}': 1}}"]
)
def test_a_secret_in_a_parsed_file_does_not_reach_the_cache(store, drift, code):
    token = "ghp_" + "Zq81kLmnB72x" * 3
    files = {"up.py": f"MAX_TRIES = 3\n{code.format(token)}\n", "net.py": "MAX_WAIT = 4\nx_y = 1\n"}
    drift("- `MAX_TRIES` is 3\n- `MAX_WAIT` is 4", files)
    kept = b"".join(path.read_bytes() for path in store.home.cache.parent.glob("cache*"))
    assert b"x_y" in kept and token.encode() not in kept


def test_a_secret_in_a_checked_line_does_not_reach_the_cache(store, drift):
    token = "ghp_" + "Zq81kLmnB72x" * 3
    drift(f"- `up.py` uploads with {token}", {"up.py": UPLOAD})
    assert token.encode() not in store.home.cache.read_bytes()
