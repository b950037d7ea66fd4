import pytest


def test_a_task_is_started_listed_and_finished(aimem):
    assert aimem("task", "start", "auth").out == "Started auth.\n"
    aimem("add", "Use argon2id", "--tier", "decision")
    aimem("add", "Scratch", "--tier", "ephemera")
    (task,) = aimem.json("task", "list")
    assert (task["name"], task["current"], task["decisions"], task["ephemera"]) == (
        ("auth", True, 1, 1)
    )
    left = aimem.json("task", "done", "--outcome", "Logins are migrated")
    assert [memory["text"] for memory in left] == ["Logins are migrated", "Use argon2id"]
    assert aimem("task", "list").out.startswith("auth\tdone\t1 decision\t0 ephemera")
    assert "| auth | done |" in aimem("task", "list", "--format", "markdown").out


@pytest.mark.parametrize(
    "args", [("start",), ("done",), ("stop",), ("list", "x"), ("start", "x", "--outcome", "y")]
)
def test_a_misuse_is_an_error_with_a_way_out(aimem, args):
    result = aimem("task", *args)
    assert result.code == 2 and "aimem " in result.err
