"""`verify --since`, SARIF and .aimem.toml."""

import shutil

import pytest

from tests.auditing import drift

NOTES = "- Old: `src/old.py`.\n- Auth: `src/auth.py`.\n- Bills: `src/bill.py`.\n"


@pytest.fixture(autouse=True)
def branch(repo):
    """On main, the first line is stale already."""
    names = ("old", "auth", "bill")
    repo.commit({"CLAUDE.md": NOTES, **{f"src/{n}.py": f"{n} = '{n * 9}'\n" for n in names}})
    repo.commit({"src/old.py": None})
    repo.git("switch", "-qc", "work")


def stale(aimem, *options):
    """The commit of each finding, by its subject."""
    result = aimem("verify", *options, "--format", "json")
    found = [f for m in result.json() for f in m["check"]["findings"] if f["status"] != "ok"]
    assert result.code == bool(found)
    return {finding["subject"]: finding["commit"] for finding in found}


def share(aimem, words):
    [memory] = [m for m in aimem.json("query", "--all") if words in m["text"]]
    result = aimem("confirm", memory["context_id"], "--write", "--yes")
    assert result.code == 0, result.err
    return result


def test_since_fails_only_on_what_the_branch_did_and_names_the_commit(aimem, repo):
    passed = aimem("verify", "--since", "main")
    assert (passed.code, passed.out) == (0, "") and "1 more went stale before" in passed.err

    commit = repo.commit({"src/auth.py": None})
    repo.commit({"other.py": "x = 1\n"})
    repo.write({"src/bill.py": None})

    assert stale(aimem, "--since", "main") == {"src/auth.py": commit, "src/bill.py": None}
    assert commit[:7] in aimem("verify", "--since", "main").out


@pytest.mark.parametrize("into", ["work", "main"])
def test_a_merge_is_not_blamed_for_what_either_side_did(aimem, repo, into):
    commit = repo.commit({"src/auth.py": None})
    repo.git("switch", "-q", "main")
    repo.commit({"src/bill.py": None})
    repo.git("switch", "-q", "--detach", into)  # CI checks out the merge into main.
    repo.git("merge", "-q", "-m", "Merge", "main" if into == "work" else "work")

    assert stale(aimem, "--since", "main") == {"src/auth.py": commit}


def test_what_main_restored_and_the_branch_removed_again_is_the_branchs(aimem, repo):
    repo.git("switch", "-q", "main")
    for _ in range(4):
        repo.commit()
    repo.commit({"src/old.py": "back = 1\n"})
    repo.git("switch", "-qc", "again")
    commit = repo.commit({"src/old.py": None})

    assert stale(aimem, "--since", "main") == {"src/old.py": commit}


def test_since_without_the_history_is_an_error(aimem, repo, tmp_path):
    clone = repo.clone(tmp_path / "ci", "--depth", "1")
    result = aimem("-C", clone.root, "verify", "--since", "origin/main")
    assert result.code == 2 and "fetch-depth: 0" in result.err


def test_sarif_has_fingerprints_that_outlast_a_shift_of_lines(aimem, repo):
    repo.commit({"my docs/AGENTS.md": "- See `src/auth.py`.\n- Read `src/auth.py` first.\n"})
    aimem("add", "Auth is in `src/auth.py`")
    repo.commit({"src/auth.py": None})

    def results():
        result = aimem("verify", "--format", "sarif")
        assert result.code == 1 and "Left out 1 result" in result.err
        [run] = result.json()["runs"]
        assert {r["ruleId"] for r in run["results"]} <= {
            rule["id"] for rule in run["tool"]["driver"]["rules"]
        }
        return {
            r["partialFingerprints"]["primaryLocationLineHash"]: (
                place["artifactLocation"]["uri"],
                place["region"]["startLine"],
            )
            for r in run["results"]
            for place in [r["locations"][0]["physicalLocation"]]
        }

    before = results()
    repo.commit({"CLAUDE.md": f"Be kind.\n\n{NOTES}"})

    assert len(before) == 4 and ("my%20docs/AGENTS.md", 2) in before.values()
    assert results() == {k: (p, n + 2 * (p == "CLAUDE.md")) for k, (p, n) in before.items()}


def test_doubts_annotate_a_pull_request_and_never_fail_it(aimem, repo):
    drift(repo)
    annotated = aimem("audit", "--since", "main", "--format", "github")
    assert annotated.code == 0 and annotated.out.startswith("::notice file=CLAUDE.md,line=5,")
    [result] = aimem("audit", "--format", "sarif").json()["runs"][0]["results"]
    assert (result["level"], "upload.py:1" in result["message"]["text"]) == ("note", True)


def test_a_shared_confirmation_needs_no_store_and_lapses_with_its_finding(aimem, repo, tmp_path):
    code = repo.read("src/auth.py")
    repo.commit({"src/auth.py": None, "src/login.py": code})
    aimem("confirm", aimem("verify", "--format", "json").json()[0]["context_id"])
    assert "+++ b/.aimem.toml" in share(aimem, "Old").out
    share(aimem, "Auth")
    repo.commit()
    shutil.rmtree(tmp_path / "aimem")
    assert stale(aimem) == {}

    repo.commit({"src/login.py": None})
    assert list(stale(aimem)) == ["src/auth.py"]


def test_whatever_verify_reports_can_be_confirmed_by_its_place_or_id(aimem, repo):
    hook = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "bin/stop.sh"}]}]}}'
    rule = '---\npaths: ["bin/*.sh"]\n---\n- Be tidy.\n'
    repo.commit({".claude/settings.json": hook, ".claude/rules/sh.md": rule, "bin/stop.sh": ":\n"})
    repo.commit({"docs/notes.md": "See `src/auth.py`.\n"})
    repo.commit({"bin/stop.sh": None, "src/auth.py": None})
    ids = {m["text"]: m["context_id"] for m in aimem("verify", "--format", "json").json()}
    assert stale(aimem, "docs/notes.md") and "bin/*.sh" in stale(aimem)

    places = ["CLAUDE.md:2", ".claude/rules/sh.md:2", "docs/notes.md:1", ids["bin/stop.sh"]]
    assert aimem("-C", repo.root / "src", "confirm", *places, "--write", "--yes").code == 0

    assert list(stale(aimem)) == ["src/old.py"] and not stale(aimem, "docs/notes.md")
    aimem("undo")
    assert len(stale(aimem)) == 4
    assert "No statement stands at" in aimem("confirm", "CLAUDE.md:9", "--write").err


def test_a_sarif_message_makes_no_link_or_placeholder(aimem, repo):
    repo.commit({"CLAUDE.md": "- Uploads are retried {0} [times](1).\n", "a.py": "upload(retry)\n"})
    repo.commit({"a.py": "pass\n"})
    [result] = aimem("audit", "--format", "sarif").json()["runs"][0]["results"]
    assert r"{{0}} \[times\](1)" in result["message"]["text"]


def test_writing_asks_keeps_what_the_team_wrote_and_is_undone(aimem, repo):
    written = '# Ours.\r\nexclude = ["docs"]  # Old.\r\n'
    repo.commit({".aimem.toml": written})
    id = aimem("verify", "--format", "json").json()[0]["context_id"]
    aimem("confirm", id, "--write")
    assert aimem("confirm", id, "--write", "--yes", "--agent", "codex").code == 2
    assert repo.read(".aimem.toml") == written

    share(aimem, "Old")
    text = repo.read(".aimem.toml")
    assert text.startswith(written) and text.count("\n") == text.count("\r\n")

    aimem("undo")
    assert repo.read(".aimem.toml") == written and list(stale(aimem)) == ["src/old.py"]


def test_two_branches_that_each_start_the_file_merge(aimem, repo, tmp_path):
    for name, words in (("auth", "Auth"), ("bill", "Bills")):
        repo.git("switch", "-qc", name, "main")
        repo.commit({f"src/{name}.py": None})
        share(aimem, words)
        repo.commit()

    repo.git("merge", "-q", "-m", "Merge", "auth")

    shutil.rmtree(tmp_path / "aimem")
    assert list(stale(aimem)) == ["src/old.py"]


@pytest.mark.parametrize("pattern", ["legacy", "legacy/", "/legacy/**", "leg*/AGENTS.md"])
def test_excluded_files_are_left_out_even_when_named(aimem, repo, pattern):
    repo.commit({"legacy/AGENTS.md": "- See `src/auth.py`.\n", "CLAUDE.md": None})
    repo.commit({"src/auth.py": None})
    assert stale(aimem)

    repo.write({".aimem.toml": f'exclude = ["{pattern}"]\n'.encode("utf-8-sig")})

    assert stale(aimem) == stale(aimem, "legacy/AGENTS.md") == {}
    assert aimem.json("query", "is:stale") == []


def test_a_malformed_file_is_an_error_with_its_line(aimem, repo):
    good = '{file = "a", subject = "b", finding = "c", statement = "d"}'
    for text, line in [
        ('# Ours.\nexclude = ["a" "b"]\n', 2),
        ('\n\nexclde = ["a"]\n', 3),
        ('\nexclude = "docs"\n', 2),
        (f'confirmed = [\n  {good},\n  {{file = "a"}},\n]\n', 3),
        (f"confirmed = [\n<<<<<<< HEAD\n  {good},\n=======\n>>>>>>> work\n]\n", 2),
    ]:
        repo.write({".aimem.toml": text})
        for command in ("verify", "audit"):
            result = aimem(command)
            assert (result.code, result.err.split()[1]) == (2, f".aimem.toml:{line}:")
    assert "src/auth.py" in aimem.print("auth")
