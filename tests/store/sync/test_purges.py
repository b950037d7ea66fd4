"""A purge on its way to the other devices."""

import pytest

from aimem.store import UnknownMemory
from tests.store.sync.fleet import add_kind, holders, id_of, served


def test_a_purge_reaches_every_file_of_the_other_device(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    id = server.add("The code word is zebraquartz").id
    fleet.sync(server, laptop)
    server.edit(id, text="The code word is still zebraquartz")
    add_kind(server, "summary", "Learned: The code word is zebraquartz")
    fleet.sync(server)

    laptop.purge(id)
    fleet.sync(laptop)  # The server's branch still holds the text.
    assert holders(laptop.home.data, "code word") != []  # In its summary, not yet purged.
    assert fleet.sync(server).purged == 1
    fleet.sync(laptop)

    assert b"zebraquartz" not in fleet.everything()
    for store in (laptop, server):
        assert holders(store.home.data, "zebraquartz") == []
        with pytest.raises(UnknownMemory):
            store.get(id)


def test_a_device_that_has_not_heard_of_a_purge_does_not_bring_the_text_back(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    id = server.add("The code word is zebraquartz").id
    fleet.sync(server, laptop)
    laptop.purge(id)

    for text in ("Unrelated news", "More news"):
        server.add(text)
        server.sync.revoke(id_of(laptop))
        fleet.sync(server, laptop)
        assert text in served(laptop)
        assert holders(laptop.home.data, "zebraquartz") == []


def test_a_purge_of_what_never_came_here_is_not_counted(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    laptop.purge(add_kind(laptop, "goal", "Fix the flaky login"))

    assert fleet.sync(laptop, server).purged == 0


def test_text_added_again_after_a_purge_survives_that_purge_elsewhere(fleet):
    laptop, server = fleet.trusting("laptop", "server")
    id = laptop.add("Staging runs on port 8443").id
    fleet.sync(laptop, server)
    laptop.purge(id)
    laptop.add("Staging runs on port 8443")
    fleet.sync(laptop, server, laptop)

    assert served(laptop) == served(server) == ["Staging runs on port 8443"]
