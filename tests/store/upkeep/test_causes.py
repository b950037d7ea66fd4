import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimem.store.upkeep.causes import find_cause, is_no_failure, redoes


def signature(output, command="make build"):
    return find_cause(command, output, 2).signature


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Error: cannot open /tmp/a1/x.db for writing", "Error: cannot open ./y.db for writing"),
        (r"Error: cannot open 'C:\My Files\x' now", "Error: cannot open '/srv/y' now"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "Error: connect ECONNREFUSED 10.0.0.2:81"),
        ("12:00:01 error: timed out after 30s", "2031-03-09T14:00:00Z error: timed out after 5ms"),
        ("error: expired on Mon Mar 9 2031", "error: expired on Tue Apr 22 2030"),
        ("\x1b[31merror:\x1b[0m disk is full", "error: disk is full"),
        ("a.c:3:1: error: ‘n’ undeclared here", "lib/b.c:70:12: error: 'n' undeclared here"),
        ("CONFLICT (content): conflict in a.py", "CONFLICT (content): conflict in lib/b.py"),
        (
            "fatal: The current branch a has no upstream",
            "fatal: The current branch b has no upstream",
        ),
        ("ValueError: invalid literal for int: 'a'", "ValueError: invalid literal for int: 'b c'"),
        ("error: the branch 'a' is not merged", "error: the branch 'b' is not merged"),
        ("FAILED t.py::test_a - KeyError: 'TOKEN'\n1 failed in 2s", "E   KeyError: 'TOKEN'"),
        (
            "E   KeyError: 'k'\nDuring handling of the above exception\nE   OSError: disk is full",
            "OSError: disk is full",
        ),
        ("OSError: [Errno 17] File exists: 'a'", "OSError: [Errno 17] File exists: 'b'"),
        ("ERROR: a.whl is not supported", "ERROR: b.whl is not supported"),
        ("cc1: fatal error: x/a.c: No such file", "cc1: fatal error: y/b.c: No such file"),
        ("fatal: bad object 3f2a1c9d", "fatal: bad object 77be0a12"),
        ("bash: line 1: jq: command not found", "/bin/bash: jq: command not found"),
    ],
)
def test_paths_numbers_times_and_colours_make_no_difference(one, other):
    assert signature(one) == signature(other) is not None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ImportError: No module named 'psycopg2'", "ImportError: No module named 'psycopg'"),
        ("Error: Cannot find module '@a/log'", "Error: Cannot find module '@a/db'"),
        ("a.c:1:1: fatal error: x/a.h: No such file", "a.c:1:1: fatal error: y/b.h: No such file"),
        ("a.c:1:1: fatal error: a.h: No such file", "a.c:1:1: fatal error: b.h: No such file"),
        (
            "ERROR: usage: t\n__main__.py: error: no flag --cov\nend",
            "ERROR: usage: t\n__main__.py: error: no flag -n\nend",
        ),
        ("tool: error: invalid choice: 'up'", "tool: error: invalid choice: 'down'"),
        ("Error: cannot import 'parse' from 'a'", "Error: cannot import 'parse' from 'b'"),
        ("curl: URL returned error: 404", "curl: URL returned error: 500"),
        ("a.ts(1,2): error TS2304: bad name", "a.ts(1,2): error TS2551: bad name"),
        ("fatal: cannot reach https://a.test/x", "fatal: cannot reach https://b.test/x"),
    ],
)
def test_causes_that_look_alike_stay_apart(one, other):
    assert signature(one) != signature(other)


def test_the_cause_is_found_behind_the_tools_that_only_pass_it_on():
    output = "cc a.c\na.c:2:1: warning: error-prone\na.c:9:1: error: no type\nmake: *** [a] Error 1"
    assert find_cause("make", output).line == "error: no type"


def test_a_chain_of_exceptions_is_known_by_its_last():
    output = (
        "Traceback (most recent call last):\n  File \"a.py\", line 1\n    x\nKeyError: 'k'\n"
        'Traceback (most recent call last):\n  File "a.py", line 3\n    y\napp.Unset: set TOKEN'
    )
    assert find_cause("python a.py", output).line == "app.Unset: set TOKEN"


def test_a_sentence_that_names_no_error_is_one_cause_whatever_the_operands():
    output = "nothing to commit, working tree clean"
    assert signature(output, "git commit -m one") == signature(output, "git commit -m two")


def test_one_cause_is_the_same_under_any_command_but_silence_is_not():
    missing = "ModuleNotFoundError: No module named 'yaml'"
    assert signature(missing, "pytest") == signature(missing, "python app.py")
    assert signature("", "make lint") != signature("", "make docs")


@pytest.mark.parametrize(
    "output",
    [
        "> assert total == 3\nE       assert 2 == 3\nFAILED tests/t.py::test_a - assert 2 == 3",
        "AssertionError [ERR_ASSERTION]: Expected values to be strictly equal",
        "Error: expect(received).toBe(expected)\nTests: 1 failed, 3 total",
        "FAILED tests/t.py::test_a\n==== 2 failed, 3 passed in 0.1s ====",
        "--- FAIL: TestSum (0.00s)\n    sum_test.go:9: error: got 2\nFAIL",
        "thread 'sum' panicked at src/lib.rs:4:5:\nassertion `left == right` failed",
    ],
)
def test_a_failing_assertion_has_no_signature(output):
    assert signature(output) is None


def test_a_missing_module_counts_even_beside_a_failing_assertion():
    missing = "E   ModuleNotFoundError: No module named 'yaml'"
    assert signature(f"E   assert 1 == 2\n{missing}") == signature(missing) is not None


@pytest.mark.parametrize(
    ("command", "output", "code", "expected"),
    [
        ("grep -r todo src", "", 1, True),
        ("cd api && git diff --exit-code", "-error: old", 1, True),
        ("bash -lc 'ps ax | grep vite'", "", 1, True),
        ("test -f .env && echo yes", "", 1, True),
        ("diff a b", "< error", None, True),
        ("npm run dev", "", 130, True),
        ("python serve.py", "Traceback\nKeyboardInterrupt", 1, True),
        ("grep todo absent", "grep: absent: No such file or directory", 2, False),
        ("grep todo absent", "grep: absent: No such file or directory", None, False),
        ("grep -q x a && make", "error: no type", 1, False),
        ("npm test", "error: no type", 1, False),
    ],
)
def test_interrupts_and_answers_are_no_failures(command, output, code, expected):
    assert is_no_failure(command, output, code) is expected


@pytest.mark.parametrize(
    ("success", "failure", "expected"),
    [
        ("cd api && CI=1 uv run pytest -q 2>&1", "python3 -m pytest", True),
        ("pytest", "pytest tests/a.py", True),
        ("npm ci && npm test", "npm test", True),
        ("pytest tests/b.py", "pytest tests/a.py", False),
        ("pytest --version", "pytest", False),
        ("pytest | tail", "pytest", False),
        ("make", "make deploy", False),
    ],
)
def test_a_success_redoes_only_the_same_job(success, failure, expected):
    assert redoes(success, failure) is expected


@given(st.text(), st.text())
def test_any_command_and_output_has_a_cause_on_one_line(command, output):
    assert "\n" not in find_cause(command, output).line


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a:", "/", "1", "'", " ", "error: ", "sudo ", "sh -c "]
)
def test_hostile_repetition_is_read_to_the_end(unit):
    line = unit * (64_000 // len(unit))
    assert find_cause(line, "\n".join([line[:400]] * 160)).signature
    assert find_cause(line, line).signature
