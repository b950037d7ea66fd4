import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from aimem.store import InvalidInput, Store
from aimem.store.db import schema
from aimem.store.db import schema as migrations
from aimem.store.db.schema import MIGRATIONS
from aimem.store.recovery.backups import exclusively
from aimem.store.recovery.doctor import Doctor


def restored(backup, repo, home):
    home.mkdir()
    shutil.copy(backup, home / "aimem.db")
    assert all(found.status == "ok" for found in Doctor(repo.root, home=home).examine())
    with Store.open(repo.root, home=home) as store:
        return {memory.text for memory in store.search(limit=0)}


def names(store):
    return sorted(path.name for path in store.home.backups.iterdir())


def test_a_backup_made_during_writes_is_sound_and_holds_all_before_it(store, repo, tmp_path):
    store.add("Before")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [store.add(f"During {n}") for n in range(15)])
        backups = [store.backup(tmp_path / f"{n}.db") for n in range(3)]
        writing.result()

    for n, backup in enumerate(backups):
        assert "Before" in restored(backup, repo, tmp_path / f"home-{n}")
    assert sys.platform == "win32" or stat.S_IMODE(backups[0].stat().st_mode) == 0o600


def test_only_an_earlier_backup_is_overwritten(store, repo, aimem, tmp_path):
    path = aimem.json("backup", tmp_path)["path"]
    assert aimem("backup", path).code == 0

    for precious in (repo.root / "README.md", store.home.store):
        with pytest.raises(InvalidInput):
            store.backup(precious)
    assert repo.read("README.md") == "# Shop\n"


def test_one_backup_a_day_is_made_and_a_few_are_kept(store, clock):
    clock.time = 1_800_000_000
    store.home.backups.mkdir()
    (store.home.backups / "mine.db").touch()
    for _ in range(5):
        store.back_up_if_due()
        store.back_up_if_due()
        clock.advance("1d")

    assert names(store) == [*(f"daily-2027-01-{day}.db" for day in (17, 18, 19)), "mine.db"]


def test_the_daily_backup_gives_way_to_a_sync_or_purge(store):
    with exclusively(store.home):
        store.back_up_if_due()

    assert not store.home.backups.exists()


def test_a_store_is_backed_up_before_it_is_migrated(store, repo, tmp_path, monkeypatch):
    store.add("Use argon2id")
    with monkeypatch.context() as future:
        steps = (*MIGRATIONS, lambda db: db.run("CREATE TABLE later (x)"))
        future.setattr(migrations, "MIGRATIONS", steps)
        future.setattr(schema, "FORMAT", len(steps))
        Store.open(repo.root).close()

    (backup,) = store.home.backups.iterdir()
    assert restored(backup, repo, tmp_path / "older") == {"Use argon2id"}


def test_a_store_that_is_in_use_elsewhere_is_not_taken_for_an_earlier_backup(store, repo, tmp_path):
    with Store.open(repo.root, home=tmp_path / "other") as other:
        id = other.add("Use argon2id").id
        other.back_up_if_due()

        with pytest.raises(InvalidInput, match="live store"):
            store.backup(other.home.store)

        assert other.get(id)
