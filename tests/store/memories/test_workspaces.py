import shutil

import pytest

from aimem.store import InvalidInput, Refused, Store
from aimem.store.memories.workspaces import network_origin
from tests.support import Repo


def add(directory, text="Tax is rounded per line"):
    with Store.open(directory) as store:
        return store.add(text)


def texts(directory):
    with Store.open(directory) as store:
        return {memory.text for memory in store.search(limit=0)}


def test_subfolders_and_worktrees_share_a_workspace_and_namesakes_do_not(tmp_path):
    a = Repo.create(tmp_path / "a" / "api", {"lib/tax.py": ""})
    b = Repo.create(tmp_path / "b" / "api")
    add(a.root / "lib")
    assert texts(a.worktree(tmp_path / "tree", "topic").root)
    assert not texts(b.root)


def test_a_clone_and_a_moved_folder_share_it(repo, tmp_path):
    add(repo.root)
    assert texts(repo.clone(tmp_path / "clone").root)
    assert texts(repo.root.rename(tmp_path / "renamed"))


def test_forks_with_different_origins_do_not(repo, tmp_path):
    ours, theirs = repo.clone(tmp_path / "ours"), repo.clone(tmp_path / "theirs")
    ours.git("remote", "set-url", "origin", "git@example.com:us/shop.git")
    theirs.git("remote", "set-url", "origin", "https://example.com/them/shop")
    add(ours.root)
    assert texts(repo.root)
    assert not texts(theirs.root)


def test_a_shallow_clone_is_placed_by_its_origin(repo, tmp_path):
    repo.commit()
    shallow = repo.clone(tmp_path / "shallow", "--depth", "1")
    repo.git("remote", "add", "origin", "git@example.com:us/shop.git")
    shallow.git("remote", "set-url", "origin", "https://token@example.com/us/shop/")
    add(repo.root)
    assert texts(shallow.root)


def test_a_directory_keeps_its_memories_as_it_becomes_a_repository(tmp_path):
    folder = tmp_path / "new"
    folder.mkdir()
    add(folder)
    repo = Repo.create(folder)
    assert texts(folder)
    assert texts(repo.clone(tmp_path / "clone").root)


def test_a_store_that_stays_open_learns_that_its_directory_became_a_repository(tmp_path):
    (tmp_path / "new").mkdir()
    with Store.open(tmp_path / "new") as open_throughout:
        Repo.create(tmp_path / "new").git("switch", "-q", "-c", "topic")
        add(tmp_path / "new")
        assert open_throughout.tasks.current() == "topic"


def test_amending_the_first_commit_keeps_the_workspace(repo):
    add(repo.root)
    repo.git("commit", "--amend", "-qm", "Reworded")
    repo.git("config", "core.abbrev", "9")
    assert texts(repo.root)


def test_another_repository_in_the_same_folder_starts_afresh(repo):
    repo.write({"CLAUDE.md": "- Of the old repository\n"})
    add(repo.root)
    shutil.rmtree(repo.root)
    assert not texts(Repo.create(repo.root, {"other.txt": ""}).root)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("ssh://git@Example.com:22/us/shop.git", "example.com/us/shop"),
        ("https://user:secret@example.com/us/shop", "example.com/us/shop"),
        ("/srv/shop.git", None),
        ("file:///srv/shop.git", None),
        ("C:/repos/shop", None),
    ],
)
def test_only_network_origins_count(url, origin):
    assert network_origin(url) == origin


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="absent is not a directory"):
        Store.open(tmp_path / "absent")


def test_merging_joins_memories_and_checkouts(store, tmp_path):
    other = Repo.create(tmp_path / "other", {"CLAUDE.md": "- Only in its own files\n"})
    store.add("Ours")
    with Store.open(other.root) as open_meanwhile:
        theirs = open_meanwhile.add("Theirs")
        store.workspaces.merge("other")
        open_meanwhile.add("Added afterwards")
    assert texts(store.root) == {"Ours", "Theirs", "Added afterwards"}
    assert texts(other.root) == texts(store.root) | {"Only in its own files"}
    assert store.search("theirs")[0].id == theirs.id
    assert [len(workspace.checkouts) for workspace in store.workspaces.list()] == [2]


def test_splitting_takes_the_named_memories_and_the_files_pins(store, repo, tmp_path):
    repo.commit({"CLAUDE.md": "- From the template\n"})
    clone = repo.clone(tmp_path / "clone")
    store.add("Stays")
    with Store.open(clone.root) as leaving:
        leaving.pin(leaving.search("template")[0].id)
        leaving.workspaces.split([leaving.add("Goes").id])
        assert leaving.search("template")[0].pinned
        with pytest.raises(Refused, match="nothing to split"):
            leaving.workspaces.split()
    clone.git("config", "core.abbrev", "9")
    assert texts(clone.root) == {"From the template", "Goes"}
    assert texts(repo.root) == {"From the template", "Stays"}
