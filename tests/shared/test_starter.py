"""A shared worker's starter, spoken to directly: it does not rely on the worker for its safety."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.mounts import fill, small_disk
from support.pools import until
from support.shared_pools import new_folder_in

import kuntur
from kuntur.host.daemon import boot_clock
from kuntur.host.home import Home
from kuntur.model.accounts import Account
from kuntur.model.tickets import Blame, Who
from kuntur.protocol import starter as messages
from kuntur.protocol.codec import Decoder, encode
from kuntur.protocol.containers import Container, Image, Runtime
from kuntur.starter import disk

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another account")

GUEST = Account("guest", 60701, 60701, is_owner=False, is_listed=False)
_decode = Decoder(messages.FromStarter)


class Starter:
    def __init__(self, home, execute, environ=None):
        self.home, self.execute = Home(home), execute
        self.home.create()
        self.home.servers_file.touch()
        command = [sys.executable, "-P", "-m", "kuntur.starter", home, "-"]
        self.process = subprocess.Popen(command, cwd="/", env=os.environ | (environ or {}))
        self._socket = until(self._dial, "the starter to listen")
        self._socket.settimeout(60)
        self._lines = self._socket.makefile("rb")
        self.holdings = self.next(messages.Holdings)

    def _dial(self):
        with contextlib.suppress(OSError):
            return self.home.dial("starter")

    def tell(self, message):
        self._socket.sendall(encode(message) + b"\n")

    def launch(self, key, script, *, lease=600, account=GUEST, no_setuid=False, **options):
        sandbox = f"{self.execute}/{key}"
        program = messages.Program("/bin/sh", ["sh", "-c", script], {}, "/", no_setuid=no_setuid)
        self.tell(messages.Launch(key, sandbox, {}, program, lease, "", account=account, **options))

    def next(self, kind):
        return next(said for said in map(_decode, self._lines) if isinstance(said, kind))

    def close(self):
        self._lines.close()
        self._socket.close()
        self.process.terminate()
        self.process.wait(60)


@pytest.fixture
def place(open_folder):
    return new_folder_in(open_folder)


@pytest.fixture
def starter(place):
    with contextlib.closing(Starter(place / "home", place / "execute")) as starter:
        yield starter


def test_starter_runs_nothing_as_root_whatever_it_is_told(starter, place):
    accounts = [
        None,
        Account("root", 0, 1000),
        Account("wheel", 1000, 0),
        Account("member", 1000, 1000, (0,)),
        Account("unchanged", -1, -1),
        Account("unchanged", 2**32 - 1, 1000),
        Account("wrapped", 2**32, 1000),
    ]
    for number, account in enumerate(accounts):
        starter.launch(f"job-{number}", "true", account=account)
        ended = starter.next(messages.Ended)
        assert (ended.exit, ended.cause.blame) == (None, Blame.MACHINE), account
    assert not (place / "execute").exists()


def test_setuid_programs_can_be_made_powerless(starter):
    for no_setuid in (False, True):
        check = f"grep -q 'NoNewPrivs:.{no_setuid:d}' /proc/self/status"
        starter.launch(f"job-{no_setuid}", check, no_setuid=no_setuid)
        assert starter.next(messages.Ended).exit.code == 0


def test_one_servers_renewals_do_not_extend_anothers_leases(starter):
    for lessor in ("silent", "heard"):
        starter.tell(messages.Renew(boot_clock(), lessor))
        starter.launch(lessor, "exec sleep 600", lessor=lessor)
        starter.next(messages.Started)
    starter.tell(messages.Renew(boot_clock() - 601, "silent"))
    starter.tell(messages.Renew(boot_clock(), "heard"))
    ended = starter.next(messages.Ended)
    assert (ended.key, ended.cause.who) == ("silent", Who.LEASE)
    assert starter.next(messages.Measured).key == "heard"


def test_journal_is_made_whole_once_its_disk_has_room(place):
    with small_disk(place / "disk") as small:
        starter = Starter(small / "home", place / "execute")
        ballast = fill(small)
        keys = [f"job-{number}-{'x' * 200}" for number in range(8)]
        for key in keys:
            starter.launch(key, "exit 3")
            starter.next(messages.Ended)
        ballast.unlink()
        starter.launch("last", "exit 3")
        starter.next(messages.Ended)
        starter.process.kill()
        starter.close()
        with contextlib.closing(Starter(small / "home", place / "execute")) as successor:
            held = {each.key: each.ended.exit.code for each in successor.holdings.attempts}
    assert held == dict.fromkeys([*keys, "last"], 3)


def test_starter_goes_on_when_its_package_is_replaced_on_disk(place):
    copy = shutil.copytree(Path(kuntur.__file__).parent, place / "packages/kuntur")
    environ = {"PYTHONPATH": str(copy.parent)}
    with contextlib.closing(Starter(place / "home", place / "execute", environ)) as starter:
        shutil.rmtree(copy)  # a new keeper is then the checkout's
        starter.launch("plain", f"mkdir -p {starter.execute}/plain/a/b; exit 3")
        assert starter.next(messages.Ended).exit.code == 3
        runtime, image = Runtime("apptainer", "/bin/false"), Image("/missing.sif", "missing.sif")
        container = Container(runtime, f"{starter.execute}/containers/1", image, (), "/")
        starter.launch("contained", "", container=container)
        assert "'missing.sif': No such file" in starter.next(messages.Ended).cause.reason
        starter.tell(messages.Release("plain", f"{starter.execute}/plain"))
        starter.next(messages.Cleaned)
    assert not (place / "execute/plain").exists()


def test_sandbox_is_measured_at_any_depth_and_through_no_link(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/big").write_bytes(b"x" * 2**20)
    (tmp_path / "sandbox").mkdir()
    folder = os.open(tmp_path / "sandbox", os.O_RDONLY)
    for _ in range(40):  # deeper than a path can be long
        os.symlink(tmp_path / "outside", "link", dir_fd=folder)
        for name in ("side", "d" * 200):
            os.mkdir(name, dir_fd=folder)
        with open(os.open("side/file", os.O_WRONLY | os.O_CREAT, dir_fd=folder), "wb") as file:
            file.write(b"x" * 4096)
        folder, left = os.open("d" * 200, os.O_RDONLY, dir_fd=folder), folder
        os.close(left)
    os.close(folder)
    assert 160 <= disk.measure(str(tmp_path / "sandbox")) < 200
