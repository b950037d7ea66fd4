import os
import shutil
import signal
import subprocess
import sys

import pytest

from aimem.headless.commands import NAMES
from tests.support import SCRIPTS, run_script


def test_common_options_work_before_and_after_the_command(aimem, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = tmp_path / "elsewhere"
    aimem("-C", repo.root, "--home", home, "--agent", "hermes-agent", "add", "Port is 8443")
    found = aimem("--format", "json", "query", "port", "-C", repo.root, "is", "--home", home)
    assert [memory["updated_by"] for memory in found.json()] == ["hermes-agent"]
    assert aimem.json("-C", repo.root, "query") == []


def test_text_after_two_dashes_is_text(aimem):
    assert aimem("add", "--format", "json", "--", "--help").json()[0]["text"] == "--help"


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help_with_an_example(aimem, name):
    shown = aimem(name, "--help")
    assert shown.code == 0
    assert f"aimem {name}" in shown.out.partition("example:")[2]
    assert f"    {name} " in aimem("--help").out


def test_a_mistyped_command_gets_a_suggestion(aimem):
    result = aimem("qurey", "auth")
    assert (result.code, result.out) == (2, "")
    assert "Did you mean `aimem query`?" in result.err


@pytest.mark.parametrize("program", ["aimem", "aimem-tui"])
def test_the_version_is_printed(aimem, program):
    assert aimem("--version", program=program).out.startswith("aimem-tui 0.")


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["show", "ctx_nothing"], "aimem query --all"),
        (["add", "x", "--tier", "banana"], "fact, decision, ephemera"),
        (["add", "x", "--ttl", "soon"], "s, m, h, d or w"),
        (["add"], "aimem add --help"),
        (["query", "--limit", "-1"], "--limit"),
        (["query", "x" * 5000], "4 kB"),
        (["import", "absent.json"], "absent.json"),
        (["query", "-C", "absent"], "not a directory"),
        (["rollback", "--since", "lately"], "such as 2h"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_exits_2_in_a_line_or_two_and_changes_nothing(aimem, args, told):
    result = aimem(*args)
    assert (result.code, result.out) == (2, "")
    assert told in result.err and len(result.err.splitlines()) <= 2
    assert aimem.json("log") == []


def test_no_match_is_not_an_error_and_a_garbage_store_is(aimem, tmp_path):
    assert aimem.json("query", "zz_no_match") == []
    (tmp_path / "aimem" / "aimem.db").write_bytes(b"garbage " * 1000)
    result = aimem("query", "zz_no_match", "--format", "json")
    assert (result.code, result.out) == (2, "")
    assert "damaged" in result.err and "doctor --repair" in result.err


def test_a_bad_setting_names_its_file_and_key(aimem, tmp_path):
    (tmp_path / "aimem").mkdir()
    (tmp_path / "aimem" / "settings.toml").write_text('budget = "lots"')
    assert "settings.toml: budget:" in aimem("query").err


@pytest.mark.parametrize("format", ["text", "markdown", "json"])
def test_memory_text_never_reaches_a_terminal_as_an_escape(aimem, format):
    hostile = "copy \x1b]52;c;aGk=\x07 \x9b2J \u202e [/] [@click=app.quit]"
    (added,) = aimem.json("add", hostile, "--why", hostile, "--topic", hostile, "--agent", hostile)
    assert added["text"] == hostile
    for args in (["query"], ["show", added["context_id"]], ["log"], ["--print"]):
        result = aimem(*args, "--format", format)
        assert "[@click=app.quit]" in result.out
        assert not set("\x1b\x07\x9b\u202e") & set(result.out + result.err)


def test_locate_names_the_folders(aimem, tmp_path):
    assert aimem("locate", "settings").out == f"{tmp_path / 'aimem' / 'settings.toml'}\n"
    assert aimem.json("locate").keys() >= {"data", "settings", "themes"}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_name_the_commands_and_parse_in_their_shell(aimem, shell):
    script = aimem("completions", shell).out
    assert all(name in script for name in NAMES)
    if shutil.which(shell):
        subprocess.run([shell, "-n"], input=script, text=True, check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes and signals")
class TestAsAProcess:
    def start(self, repo, *args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [SCRIPTS / "aimem", *args],
            cwd=repo.root,
            # A test run that a script put in the background passes on that it ignores Ctrl+C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes,
        )

    def test_a_closed_pipe_is_met_with_silence(self, repo, store):
        store.add("word " * 10_000)
        with self.start(repo, "query") as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)

    def test_an_interrupt_exits_130(self, repo):
        with self.start(repo, "import", "-") as process:
            process.stdin.write(b" " * 2**19)  # More than a pipe holds, so it is being read.
            process.stdin.flush()
            process.send_signal(signal.SIGINT)
            process.stdin.close()
            assert (process.stderr.read(), process.wait()) == (b"", 130)

    def test_a_store_py_of_the_users_does_not_shadow_ours(self, repo):
        repo.write({"store.py": "raise SystemExit('shadowed')", "CLAUDE.md": "- Use tabs\n"})
        assert "Use tabs" in run_script("aimem-tui", cwd=repo.root).out


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("search tabs", "Did you mean `aimem query`?"),
        ("query --limt 3", "Did you mean --limit?"),
        ("query -race", "Put `--` before text"),
        ("add two words", "Quote text that has spaces"),
        ("query --limit -1", "not a whole number"),
    ],
)
def test_a_slip_is_answered_with_the_way_out(aimem, words, advice):
    result = aimem(*words.split())
    assert result.code == 2 and advice in result.err


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_standard_input_is_read_in_the_encoding_that_a_shell_gives_it(repo, encoding):
    result = run_script(
        "aimem",
        "add",
        "-",
        cwd=repo.root,
        stdin="Café".encode(encoding).decode("latin-1"),
        encoding="latin-1",
    )
    assert result.out.encode("latin-1").decode().endswith("\tCafé\n")


@pytest.mark.skipif(os.name == "nt", reason="Needs a POSIX shell.")
def test_closed_streams_are_no_error(repo):
    assert subprocess.run("aimem add Tabs <&- >&- 2>&-", shell=True, cwd=repo.root).returncode == 0
