import pytest

from aimem.store import InvalidInput
from aimem.store.base.settings import KEYS, Settings, load_settings


def load(tmp_path, text):
    path = tmp_path / "settings.toml"
    path.write_text(text, encoding="utf-8")
    return load_settings(path)


def test_everything_works_without_a_file(tmp_path):
    assert load_settings(tmp_path / "absent.toml") == Settings()


def test_every_setting_can_be_read_from_the_file():
    assert list(KEYS) == list(Settings._fields)


def test_values_arrive_typed(tmp_path):
    settings = load(
        tmp_path, '\ufeffephemera_ttl = "2h"\nhold_agents = ["codex"]\n[keys]\nmemory.pin = "P"'
    )
    assert (settings.ephemera_ttl, settings.hold_agents) == (7200, ("codex",))
    assert settings.keys == {"memory.pin": "P"}


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("budget = 0", "budget: Expected a whole number"),
        ("budgt = 5", "Did you mean budget"),
        ('decay_window = "soon"', "decay_window: 'soon' is not a duration"),
        ("budget = = 1", "line 1"),
    ],
)
def test_a_bad_setting_names_its_file_and_key(tmp_path, text, told):
    with pytest.raises(InvalidInput, match=f"settings.toml.*{told}"):
        load(tmp_path, text)
