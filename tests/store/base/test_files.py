import os

from aimem.store.base import files
from aimem.store.base.files import replace_file


def test_a_file_that_is_briefly_held_open_on_windows_is_replaced(tmp_path, monkeypatch):
    replace = os.replace

    def held_once(*paths):
        monkeypatch.setattr(os, "replace", replace)
        raise PermissionError

    monkeypatch.setattr(os, "replace", held_once)
    monkeypatch.setattr(files, "_PAUSES", (0,))
    replace_file(tmp_path / "notes.md", b"new")
    assert (tmp_path / "notes.md").read_bytes() == b"new"
