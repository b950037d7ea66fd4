from tests.support import Repo


def test_an_export_piped_into_another_workspace_arrives(aimem, tmp_path):
    aimem("add", "Port is 8443", "--topic", "staging")
    there = ("-C", Repo.create(tmp_path / "other").root)
    exported = aimem("export").out
    assert "Would add 1 memory" in aimem("import", "-", "--dry-run", *there, stdin=exported).err
    assert aimem.json("query", *there) == []
    assert "Added 1 memory from aimem JSON" in aimem("import", "-", *there, stdin=exported).out
    assert aimem.json("query", *there) == aimem.json("query")


def test_export_writes_a_file_or_a_folder_and_refuses_to_mix_them_up(aimem, tmp_path):
    aimem("add", "Port is 8443")
    assert aimem("export", tmp_path / "all.json").code == 0
    assert aimem("export", tmp_path / "notes", "--format", "markdown").code == 0
    assert aimem.json("import", tmp_path / "all.json", tmp_path / "notes") == []
    assert aimem("export", tmp_path / "notes").code == 2
    assert aimem("export", tmp_path / "all.json", "--format", "markdown").code == 2


def test_workspaces_are_listed_and_merged_only_when_agreed(aimem, tmp_path):
    aimem("add", "Theirs", "-C", Repo.create(tmp_path / "other").root)
    assert [each["name"] for each in aimem.json("workspace", "merge", "other")] == ["shop", "other"]
    (merged,) = aimem.json("workspace", "merge", "../other", "--yes")
    assert (merged["memories"], len(merged["checkouts"])) == (1, 2)
