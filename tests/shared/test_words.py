"""What an administrator is told, where no pool is needed to find out."""

import errno
import fcntl
import functools
import os
import socket
import subprocess

import pytest

from kuntur.classad import ClassAd
from kuntur.cli.status import _abilities
from kuntur.client import admin
from kuntur.host.home import Home, replace_file
from kuntur.server.access.listening import Listeners
from kuntur.server.startup.welcome import doubt_about, welcome


def test_status_names_machines_that_are_alike_together():
    slots = [ClassAd({"Machine": f"n{n}", "HasDocker": n == 0}) for n in range(100)]

    assert list(_abilities(slots)) == [
        "Containers on n0: Docker",
        "Containers on n1, n2, n3 and 96 more: none",
    ]


def test_saving_the_same_again_needs_no_room_and_a_failure_names_the_file(tmp_path):
    path = tmp_path / "servers"
    replace_file(path, "same", 0o600)
    (tmp_path / "servers.new").symlink_to("/dev/full")

    replace_file(path, "same", 0o600)
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)) as failure:
        replace_file(path, "other", 0o600)

    assert failure.value.filename == str(path)
    assert os.listdir(tmp_path) == ["servers"] and path.read_text() == "same"


def test_down_learns_of_a_service_in_another_home(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.create()
    monkeypatch.setattr(admin, "service_home", lambda role: home)
    assert admin.service_elsewhere() is None

    with home.pid_file("worker").open("w") as file:
        lock = functools.partial(fcntl.lockf, file, fcntl.LOCK_EX)
        with subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, pass_fds=[file.fileno()], preexec_fn=lock
        ):
            assert admin.service_elsewhere() is home


@pytest.mark.parametrize(
    ("bound", "named", "reach", "doubt"),
    [
        ("127.0.0.1", "127.0.0.1", "only this machine reaches", None),
        ("0.0.0.0", "10.0.0.5", "other machines reach", None),
        ("0.0.0.0", "localhost", "other machines reach", "is a loopback address here"),
    ],
)
def test_server_says_if_others_may_not_find_it(tmp_path, bound, named, reach, doubt):
    with socket.socket() as port:
        port.bind((bound, 0))  # it does not listen
        listeners = Listeners(port, [port], address=f"{named}:9618")

        assert reach in welcome(Home(tmp_path), listeners)
        said = doubt_about(listeners)
        assert doubt in said if doubt else said is None
