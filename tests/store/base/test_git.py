import os

from aimem.store.base.git import Repository
from tests.support import Repo


def test_head_and_branch_are_read_from_loose_and_packed_refs(repo):
    head = repo.git("rev-parse", "HEAD")
    repository = Repository.holding(repo.root)
    assert (repository.head(), repository.branch()) == (head, "main")
    repo.git("pack-refs", "--all")
    assert (repository.head(), repository.default_branch()) == (head, "main")


def test_a_detached_head_has_no_branch(repo):
    repo.git("checkout", "-q", "--detach")
    repository = Repository.holding(repo.root)
    assert (repository.head(), repository.branch()) == (repo.git("rev-parse", "HEAD"), None)


def test_a_worktree_has_its_own_branch_and_the_common_directory(repo, tmp_path):
    other = Repository.holding(repo.worktree(tmp_path / "other", "fix/tax").root)
    assert (other.branch(), other.common_dir) == ("fix/tax", repo.root / ".git")


def test_the_remote_says_which_branch_is_the_default(repo, tmp_path):
    repo.git("branch", "-m", "develop")
    clone = repo.clone(tmp_path / "clone")
    clone.git("checkout", "-q", "-b", "main")
    assert Repository.holding(clone.root).default_branch() == "develop"


def test_there_is_no_head_before_the_first_commit(tmp_path):
    Repo(tmp_path).git("init", "-q", "empty")
    assert Repository.holding(tmp_path / "empty").head() is None


def test_variables_of_a_git_hook_do_not_redirect_us(repo, tmp_path, monkeypatch):
    repository = Repository.holding(repo.root)
    repo.write({"README.md": "changed"})
    dirty = repository.uncommitted_hash()
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "nowhere"))
    assert repository.uncommitted_hash() == dirty is not None


def test_a_write_leaves_the_index_alone(repo, store):
    os.utime(repo.root / "README.md", (1, 1))
    index = (repo.root / ".git" / "index").read_bytes()
    store.add("Use tabs")
    assert (repo.root / ".git" / "index").read_bytes() == index
