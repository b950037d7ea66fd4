"""What travels between devices that trust each other, and what stays."""

import shutil

import pytest

from aimem.store import InvalidInput, Refused
from aimem.store.sync.remote import Remote
from tests.store.sync.fleet import add_kind, branch_of, git, holders, id_of, served, trust_all
from tests.support import Repo


def test_two_clones_with_their_own_workspace_ids_share_memories(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    made = laptop.add("Use argon2id", tier="decision", rationale="Memory-hard", topics=["auth"])

    assert fleet.sync(laptop).sent == 1
    assert fleet.sync(server).received == 1

    got = server.get(made.id)
    assert got.workspace != made.workspace
    assert (got.text, got.rationale, got.topics) == ("Use argon2id", "Memory-hard", ("auth",))
    assert sorted(fleet.branches()) == sorted([branch_of(laptop), branch_of(server)])


def test_a_snapshot_has_no_parent_and_a_sync_with_no_news_leaves_it(fleet):
    laptop = fleet.device("laptop")
    for text in ("One", "Two"):
        laptop.add(text)
        fleet.sync(laptop)
    history = git(fleet.remote, "rev-list", branch_of(laptop))

    assert "nothing new" in laptop.sync.run().summary
    assert git(fleet.remote, "rev-list", branch_of(laptop)) == history
    assert len(history.split()) == 1


def test_a_small_change_sends_only_its_own_file(fleet):
    laptop = fleet.device("laptop")
    for number in range(20):
        laptop.add(f"Fact {number}")
    fleet.sync(laptop)
    git(fleet.remote, "config", "receive.unpackLimit", "1")

    laptop.add("One more")
    fleet.sync(laptop)

    (index,) = fleet.remote.glob("objects/pack/*.idx")
    sent = git(fleet.remote, "show-index", stdin=index.read_bytes()).splitlines()
    assert len(sent) <= 5  # A commit, a tree and a file, with the bases of their deltas.


def test_concurrent_edits_both_survive_until_one_is_chosen(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    id = laptop.add("Queue is Redis").id
    fleet.sync(laptop, server)
    laptop.edit(id, text="Queue is NATS")
    server.edit(id, text="Queue is Kafka")

    assert fleet.sync(laptop, server, laptop).conflicts == 1
    assert served(laptop) == served(server)
    shown, other = server.sync.rivals(id)
    assert {shown.fields["text"], other.fields["text"]} == {"Queue is NATS", "Queue is Kafka"}
    assert shown.served and [shown.fields["text"]] == served(server)

    assert not server.sync.settle(id, other.event[:8]).conflicted
    assert fleet.sync(server, laptop).conflicts == 0
    assert served(laptop) == [other.fields["text"]]
    with pytest.raises(InvalidInput, match="rival"):
        server.sync.settle(id, other.event)


def test_concurrent_changes_to_different_fields_are_no_conflict(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    id = laptop.add("Queue is Redis").id
    fleet.sync(laptop, server)
    laptop.edit(id, text="Queue is NATS")
    server.pin(id)
    fleet.sync(laptop, server)

    merged = server.get(id)
    assert (merged.text, merged.pinned, merged.conflicted) == ("Queue is NATS", True, False)


def test_raw_captures_and_mirrored_text_stay_local(fleet, repo):
    repo.commit({"CLAUDE.md": "- Deploy only on weekdays\n"})
    laptop = fleet.device("laptop")
    laptop.pin(laptop.search("weekdays")[0].id)
    laptop.edit(add_kind(laptop, "goal", "Fix the flaky login"), text="Fix the flaky logout")
    add_kind(laptop, "lesson", "Start the database first")
    fleet.sync(laptop)

    there = fleet.everything()
    assert b"Start the database" in there
    assert b"flaky" not in there and b"weekdays" not in there


def test_global_memories_travel_only_when_asked_on_both_sides(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    laptop.add("Prefer small commits", is_global=True)
    fleet.sync(laptop)
    assert b"small commits" not in fleet.everything()

    fleet.sync(laptop, include_global=True)
    fleet.sync(server)
    assert served(server) == []
    fleet.sync(server, include_global=True)
    assert server.search()[0].is_global

    laptop.add("Sign nothing", is_global=True)
    fleet.sync(laptop, server)
    assert len(served(server)) == 2


def test_curation_and_links_find_a_statement_that_has_another_id_there(fleet, repo):
    before = "- Deploy the shop only on weekdays\n- Keep the staging database small\n"
    after = before.replace("weekdays", "weekday mornings").replace("small", "very small")
    repo.commit({"CLAUDE.md": before})
    laptop = fleet.device("laptop")
    served(laptop)
    repo.commit({"CLAUDE.md": after})
    Repo(laptop.root).git("pull", "-q")
    server = fleet.device("server")
    (deploy,), (staging,) = laptop.search("deploy"), laptop.search("staging")
    assert staging.id != server.search("staging")[0].id

    laptop.pin(deploy.id)
    note = laptop.add("Backups run nightly")
    laptop.link(note.id, "relates", staging.id)
    fleet.sync(laptop, server)
    assert not server.search("deploy")[0].pinned
    trust_all(server)

    assert server.search("deploy")[0].pinned
    assert server.get(note.id).links[0].to == server.search("staging")[0].id


def test_a_pin_waits_for_its_statement_to_reach_the_other_clone(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    Repo(laptop.root).write({"CLAUDE.md": "- Deploy only on weekdays\n"})
    laptop.pin(laptop.search("weekdays")[0].id)
    fleet.sync(laptop, server)
    assert served(server) == []

    Repo(server.root).write({"CLAUDE.md": "- Deploy only on weekdays\n"})
    assert server.search("weekdays")[0].pinned


def test_another_project_on_the_same_remote_is_left_alone(fleet, tmp_path):
    laptop = fleet.device("laptop")
    other = fleet.device("other", Repo.create(tmp_path / "elsewhere" / "shop").root)
    other.add("The zebraquartz service is old")

    report = fleet.sync(other, laptop)

    assert (report.held, report.untrusted, report.problems) == (0, (), ())
    assert holders(laptop.home.data, "zebraquartz") == []


def test_a_fork_is_kept_apart_until_the_origins_agree(fleet):
    def open_with_origin(name, origin):
        clone = fleet.repo.clone(fleet.folder / name / "shop")
        clone.git("remote", "set-url", "origin", origin)
        return fleet.device(name, clone.root)

    laptop = open_with_origin("laptop", "git@example.com:ada/shop.git")
    server = open_with_origin("server", "git@example.com:fork/shop.git")
    laptop.add("Use argon2id")
    assert "fork" in fleet.sync(laptop, server).problems[0]

    Repo(server.root).git("remote", "set-url", "origin", "https://example.com/ada/shop")
    assert fleet.sync(fleet.device("server", server.root)).held == 1


def test_folders_outside_git_meet_by_name(fleet, tmp_path):
    stores = []
    for name in ("a/notes", "b/notes", "c/drafts"):
        (tmp_path / name).mkdir(parents=True)
        stores.append(fleet.device(name[0], tmp_path / name))
    stores[0].add("Water the plants")

    assert [fleet.sync(store).held for store in stores] == [0, 1, 0]


def test_a_restored_store_gets_its_later_events_back_from_its_own_branch(fleet, tmp_path):
    laptop = fleet.device("laptop")
    laptop.add("Before the backup")
    fleet.sync(laptop)
    backup = laptop.backup(tmp_path / "backup.db")
    laptop.add("After the backup")
    fleet.sync(laptop)
    laptop.close()

    shutil.copy(backup, laptop.home.store)
    restored = fleet.device("laptop", laptop.root)
    fleet.sync(restored)

    assert served(restored) == ["After the backup", "Before the backup"]
    assert b"After the backup" in fleet.everything()


def test_two_copies_of_one_data_folder_share_a_branch_and_lose_nothing(fleet, monkeypatch):
    laptop = fleet.device("laptop")
    fleet.sync(laptop)
    shutil.copytree(laptop.home.data, fleet.folder / "twin" / "aimem")
    twin = fleet.device("twin")
    laptop.add("From the laptop")
    twin.add("From the twin")
    push = Remote.push

    def overtaken(remote, updates):
        monkeypatch.setattr(Remote, "push", push)
        fleet.sync(twin)
        push(remote, updates)

    monkeypatch.setattr(Remote, "push", overtaken)
    fleet.sync(laptop, twin)

    assert served(laptop) == served(twin) == ["From the laptop", "From the twin"]
    assert len(fleet.branches()) == 1


@pytest.mark.parametrize("synced_before", [False, True])
def test_a_store_copied_without_its_key_becomes_a_device_of_its_own(fleet, synced_before):
    laptop = fleet.device("laptop")
    laptop.add("Shared past")
    if synced_before:
        fleet.sync(laptop)
    laptop.backup(fleet.folder / "server" / "aimem" / "aimem.db")
    server = fleet.device("server")
    server.add("Made under the old id")

    assert fleet.sync(laptop, server, laptop).problems == ()
    assert id_of(server) != id_of(laptop)
    assert served(laptop) == ["Shared past"]

    trust_all(laptop)
    assert served(laptop) == ["Made under the old id", "Shared past"]
    fleet.sync(laptop)
    assert b"old id" not in b"".join(fleet.files(branch_of(laptop)).values())


def test_the_remote_is_remembered_and_only_the_user_chooses_it(fleet):
    laptop = fleet.device("laptop")
    agent = laptop.acting_as("codex")
    with pytest.raises(InvalidInput, match="no remote yet"):
        laptop.sync.run()
    with pytest.raises(Refused, match="codex"):
        fleet.sync(agent)

    laptop.sync.run("../../memory.git")

    assert agent.sync.run().remote == laptop.sync.remote() == str(fleet.remote)


def test_a_remote_of_the_repository_can_be_named(fleet):
    laptop = fleet.device("laptop")
    Repo(laptop.root).git("remote", "add", "notes", fleet.remote)

    assert laptop.sync.run("notes").remote == str(fleet.remote)


def test_the_users_git_settings_do_not_get_in_the_way(fleet, home):
    laptop, server = fleet.device("laptop"), fleet.device("server")
    hook = home / "hooks" / "pre-push"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (home / ".gitconfig").write_text(
        f"[core]\nhooksPath = {hook.parent.as_posix()}\n[push]\ngpgSign = true\n"
        '[gpg]\nformat = x509\n[gpg "ssh"]\nprogram = absent\n[user]\nsigningKey = absent\n'
    )
    laptop.add("Use argon2id")

    assert fleet.sync(laptop, server).held == 1


def test_the_branch_of_a_workspace_that_was_merged_away_is_retired(fleet, tmp_path):
    laptop = fleet.device("laptop")
    old = fleet.device("laptop", Repo.create(tmp_path / "old").root)
    old.add("From the old checkout")
    fleet.sync(old, laptop)

    laptop.workspaces.merge("old")
    fleet.sync(laptop)

    assert fleet.branches() == [branch_of(laptop)]
    assert b"old checkout" in fleet.everything()
