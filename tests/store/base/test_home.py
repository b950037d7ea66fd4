import pytest
from platformdirs.macos import MacOS
from platformdirs.unix import Unix

from aimem.store.base.settings import Home


@pytest.mark.parametrize(("platform", "dirs"), [("linux", Unix), ("darwin", MacOS)])
def test_the_usual_folders_are_those_of_platformdirs(platform, dirs, monkeypatch):
    monkeypatch.delenv("AIMEM_HOME")
    monkeypatch.setattr("sys.platform", platform)
    folders = dirs("aimem", appauthor=False)
    assert Home.find() == (folders.user_data_path, folders.user_config_path)


def test_xdg_variables_move_them(tmp_path, monkeypatch):
    monkeypatch.delenv("AIMEM_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Home.find().data == tmp_path / "aimem"
