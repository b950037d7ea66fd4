"""Every test runs in a scratch home, with no variable of the machine's agents."""

import os

import pytest
from hypothesis import HealthCheck, settings

from aimem.store import Store
from tests.support import Cli, Clock, Repo, clean_environment

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's scratch home folder. AIMEM_HOME is `tmp_path / "aimem"`."""
    environment = clean_environment(tmp_path)
    for name in os.environ.keys() - environment.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return tmp_path / "home"


@pytest.fixture
def repo(tmp_path, home):
    """A git repository named shop, with one commit."""
    return Repo.create(tmp_path / "shop")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(repo, clock):
    with Store.open(repo.root, clock=clock) as opened:
        yield opened


@pytest.fixture
def aimem(repo, capsys, monkeypatch):
    """Runs `aimem` in this process, in `repo`."""
    monkeypatch.chdir(repo.root)
    return Cli(capsys, monkeypatch)
