"""Syncing through a real sshd, which these tests start on loopback with keys of their own."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from aimem.store import AimemError
from aimem.store.sync import remote
from aimem.store.sync.devices import make_key, public_key
from tests.store.sync.fleet import served, trust_all
from tests.support import Repo, run_script

SSHD = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
# Read at import, before the environment is cleaned. In CI a missing sshd is a failure.
pytestmark = pytest.mark.skipif(not SSHD and not os.environ.get("CI"), reason="sshd is absent")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def ssh(tmp_path, monkeypatch, request):
    """The folder with the keys and settings by which `ssh box` reaches the server."""
    assert SSHD, "CI must install sshd."
    folder, port = tmp_path / "ssh", free_port()
    for name in ("host", "user"):
        make_key(folder / name)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {public_key(folder / 'host')}\n")
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
        f"AuthenticationMethods {getattr(request, 'param', 'publickey')}\nSetEnv HOME={folder}\n"
    )
    (folder / "client").write_text(
        f"Host box\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile none\n"
    )
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F {folder}/client")
    if os.getuid() == 0:  # Run by root, sshd wants the folder that its service would have made.
        with suppress(OSError):
            os.makedirs("/run/sshd", exist_ok=True)
    with subprocess.Popen([SSHD, "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        while True:
            assert server.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.02)
        yield folder
        server.terminate()


def test_a_handoff_made_on_one_machine_reaches_the_others_brief(fleet, ssh):
    laptop, server, url = fleet.device("laptop"), fleet.device("server"), f"ssh://box{fleet.remote}"

    def run(store, *args, program="aimem"):
        result = run_script(program, *args, "--home", store.home.data, cwd=store.root)
        assert result.code == 0, result.err
        return result

    run(laptop, "handoff", "--note", "Finish the token rotation next", "--yes")
    device = run(laptop, "sync", url, "--format", "json").json()["device"]
    run(server, "sync", url)
    assert "token rotation" not in run(server, "--print", program="aimem-tui").out

    run(server, "trust", device)
    assert "token rotation" in run(server, "--print", program="aimem-tui").out


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        ("unreachable", "Connection refused"),
        ("unknown host key", "accept the host's key"),
        ("passphrase", "ssh-agent"),
        ("no repository", "git init --bare"),
    ],
)
def test_a_failed_connection_is_explained_and_changes_nothing(fleet, ssh, trouble, advice):
    laptop, url = fleet.device("laptop"), f"box:{fleet.remote}"
    if trouble == "unreachable":
        url = f"ssh://box:{free_port()}{fleet.remote}"
    elif trouble == "unknown host key":
        (ssh / "known").write_text("")
    elif trouble == "passphrase":
        subprocess.run(["ssh-keygen", "-qp", "-P", "", "-N", "secret", "-f", ssh / "user"])
    else:
        url += "-absent"

    with pytest.raises(AimemError, match=advice):
        laptop.sync.run(url)

    assert (laptop.sync.remote(), laptop.sync.devices(), fleet.branches()) == (None, [], [])


def test_a_connection_cut_while_sending_changes_neither_side(fleet, ssh):
    laptop, server, url = fleet.device("laptop"), fleet.device("server"), f"box:{fleet.remote}"
    server.add("From the server")
    laptop.add("From the laptop")
    fleet.sync(server)
    before, hook = fleet.everything(), fleet.remote / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nkill -9 $PPID\n")  # The receiving git.
    hook.chmod(0o755)

    with pytest.raises(AimemError, match="Cannot push to"):
        laptop.sync.run(url)
    assert fleet.everything() == before and len(laptop.search(everything=True)) == 1

    hook.unlink()
    laptop.sync.run(url)
    trust_all(laptop)
    assert served(laptop) == ["From the laptop", "From the server"]


def test_an_ssh_command_that_is_set_for_this_repository_alone_is_used(fleet, ssh, monkeypatch):
    laptop = fleet.device("laptop")
    Repo(laptop.root).git("config", "core.sshCommand", os.environ["GIT_SSH_COMMAND"])
    monkeypatch.delenv("GIT_SSH_COMMAND")
    monkeypatch.setenv("GIT_SSH", "false")  # Should this fail, the machine's own ssh must not run.

    laptop.sync.run(f"box:{fleet.remote}")

    assert len(fleet.branches()) == 1


def test_a_host_that_falls_silent_is_given_up(fleet, ssh, monkeypatch):
    monkeypatch.setattr(remote, "SILENCE", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(AimemError, match="answer"):
        fleet.device("laptop").sync.run(f"ssh://box:{mute.getsockname()[1]}/memory.git")


@pytest.mark.parametrize("ssh", ["password"], indirect=True)
def test_no_password_is_tried_when_there_is_no_terminal_to_ask_on(fleet, ssh):
    """Left to itself ssh sends three empty ones, which can get the user locked out."""
    with pytest.raises(AimemError, match="in a terminal"):
        fleet.device("laptop").sync.run(f"nobody-here@box:{fleet.remote}")

    assert "Failed" not in (ssh / "log").read_text()
