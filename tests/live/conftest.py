"""Claude Code and Codex always run; the other clients only with --all-agents."""

import pytest

from tests.live.clients import CLIENTS
from tests.live.model import Model
from tests.support import run_script

_ALWAYS = ("claude", "codex")


def pytest_addoption(parser):
    parser.addoption("--all-agents", action="store_true", help="the other four clients too")


def pytest_generate_tests(metafunc):
    if "agent" in metafunc.fixturenames:
        metafunc.parametrize("agent", CLIENTS if metafunc.config.option.all_agents else _ALWAYS)


def pytest_collection_modifyitems(config, items):
    """A test that lists its own agents calls them `tried`."""
    if not config.getoption("all_agents", False):
        tried = {item: getattr(item, "callspec", None) for item in items}
        items[:] = [
            i for i in items if not tried[i] or tried[i].params.get("tried", "claude") in _ALWAYS
        ]


@pytest.fixture
def model():
    with Model() as serving:
        yield serving
        serving.shutdown()


@pytest.fixture
def client(model, repo):
    """Gives the named client, aimed at the mock and, unless told, wired up."""

    def make(agent, wired=True):
        made = CLIENTS[agent](model, repo.root)
        if wired:
            result = run_script("aimem", "install", agent, "--yes", cwd=repo.root)
            assert result.code == 0, result.err
        return made

    return make
