"""A helper has its account's rights and no more, whatever becomes of it."""

import errno
import os
import signal
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.mounts import hung_mount
from support.pools import until
from support.probes import is_alive

from kuntur.files import kernel
from kuntur.files.broker import Broker
from kuntur.files.spool import Spool
from kuntur.model.accounts import Account
from kuntur.server.user_files import UserFiles

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a broker is root's")

TEAM = 60701
OWNER = Account("owner", 60702, 60702, (TEAM,))
STRANGER = Account("stranger", 60703, 60703)


@pytest.fixture(scope="module")
def broker():
    broker = Broker()
    yield broker
    broker.close()


@pytest.fixture
def place(open_folder):
    path = Path(tempfile.mkdtemp(dir=open_folder))
    path.chmod(0o1777)
    return path


def helpers(broker, account):
    children = psutil.Process(broker.pid).children()
    return [each for each in children if is_alive(each.pid) and each.uids().real == account.uid]


def test_every_operation_is_done_as_the_account(broker, place):
    access, odd = broker.access(OWNER), os.fsdecode(b"caf\xe9\n")

    with open(access.create(f"{place}/a/b/{odd}", 0o4750), "wb") as file:
        file.write(b"data")
    access.replace(f"{place}/a/b/{odd}", f"{place}/a/{odd}")
    access.makedirs(f"{place}/a/c/d", 0o700)
    access.symlink(odd, f"{place}/a/link")

    assert sorted(access.listdir(f"{place}/a")) == ["b", "c", odd, "link"]
    assert access.realpath(f"{place}/a/link") == f"{place}/a/{odd}"
    assert stat.S_ISLNK(access.stat(f"{place}/a/link", follow=False).st_mode)
    status = access.stat(f"{place}/a/link")
    assert (status, status.st_mtime_ns) == (
        os.stat(place / "a" / odd),
        (place / "a" / odd).stat().st_mtime_ns,
    )
    assert stat.S_IMODE(status.st_mode) == 0o750
    assert {path.lstat().st_uid for path in place.rglob("*")} == {OWNER.uid}
    with open(access.open(f"{place}/a/link", os.O_RDONLY), "rb") as file:
        assert not os.get_inheritable(file.fileno())
        assert file.read() == b"data"
    access.unlink(f"{place}/a/link")
    assert not os.path.lexists(place / "a/link")


def test_an_account_has_its_own_groups_and_none_of_roots(broker, place):
    for name, group in (("teams", TEAM), ("roots", 0)):
        (place / name).touch(0o640)
        os.chown(place / name, 0, group)

    os.close(broker.access(OWNER).open(f"{place}/teams", os.O_RDONLY))
    for account, name in ((STRANGER, "teams"), (OWNER, "roots")):
        with pytest.raises(PermissionError) as refusal:
            broker.access(account).open(f"{place}/{name}", os.O_RDONLY)
        assert refusal.value.filename == f"{place}/{name}"


@pytest.mark.parametrize(
    "path",
    [
        "/dev/stdout",
        "/dev/fd/3",
        "/proc/self/exe",
        "/proc/self/mem",
        "/proc/self/environ",
        "/proc/self/status",
        "/proc/{broker}/environ",
        "/proc/{daemon}/fd/1",
        "/proc/{daemon}/root/etc/passwd",
        "/sys/kernel",
        "/dev/ptmx",
    ],
)
def test_no_path_leads_to_a_process_or_a_device(broker, path):
    path = path.format(broker=broker.pid, daemon=os.getpid())

    with pytest.raises(OSError, match=r"Permission denied|No such file"):
        broker.access(OWNER).open(path, os.O_RDONLY)


def test_a_helper_holds_nothing_of_the_daemons_and_cannot_be_looked_into(broker):
    os.close(broker.access(OWNER).open("/dev/null", os.O_WRONLY))
    (helper,) = helpers(broker, OWNER)

    assert set(helper.environ()) <= {"LD_LIBRARY_PATH", "PYTHONHOME"}
    held = {
        os.readlink(path).partition(":")[0] for path in Path(f"/proc/{helper.pid}/fd").iterdir()
    }
    assert held == {"/dev/null", "socket"}
    assert set(helper.uids()) == {OWNER.uid}
    assert "CapPrm:\t0000000000000000" in Path(f"/proc/{helper.pid}/status").read_text()
    as_owner = {"user": OWNER.uid, "group": OWNER.gid, "extra_groups": [], "cwd": "/"}
    look = subprocess.run(["cat", f"/proc/{helper.pid}/environ"], capture_output=True, **as_owner)
    assert b"Permission denied" in look.stderr


def test_bad_accounts_and_paths_get_clear_errors(broker):
    with pytest.raises(OSError, match="no account named 'no-such-account'"):
        broker.access("no-such-account").stat("/")
    with pytest.raises(OSError, match="never root"):
        broker.access(Account("root", 0, 0)).stat("/")
    with pytest.raises(ValueError, match="null byte"):
        broker.access(OWNER).open("/tmp/a\0b", os.O_RDONLY)
    with pytest.raises(OSError, match=os.strerror(errno.ENAMETOOLONG)):
        broker.access(OWNER).stat("/a" * 10**6)


def test_a_server_without_a_broker_lends_its_rights_to_nobody(tmp_path):
    files = UserFiles(None, Spool(tmp_path / "spool"), is_shared=True)

    with pytest.raises(PermissionError, match="cannot act as stranger"):
        files.of("stranger").create(f"{tmp_path}/file", 0o644)
    assert not (tmp_path / "file").exists()
    os.close(files.of("root").create(f"{tmp_path}/file", 0o644))


def test_root_writes_to_a_users_file_without_its_own_privileges(broker, place):
    def rights():
        status = Path("/proc/thread-self/status").read_text().splitlines()
        return [line for line in status if line.startswith(("Uid", "Cap"))]

    before = rights()
    with open(broker.access(OWNER).create(f"{place}/file", 0o755), "wb", buffering=0) as file:
        (place / "file").chmod(0o4755)
        with kernel.writing_for_owner(file.fileno()):
            file.write(b"data")
            assert {f"Uid:\t0\t0\t0\t{OWNER.uid}", f"CapEff:\t{0:016}"} <= set(rights())

    assert stat.S_IMODE((place / "file").stat().st_mode) == 0o755
    assert rights() == before


def test_a_hung_call_keeps_no_other_waiting(broker, place):
    access = broker.access(OWNER)
    os.mkfifo(place / "pipe")

    with ThreadPoolExecutor(20) as threads:
        with hung_mount(place / "hung") as hung:
            stuck = [threads.submit(access.stat, f"{hung}/file") for _ in range(8)]
            until(lambda: sum(each.num_threads() for each in helpers(broker, OWNER)) > 8)

            os.close(access.open(f"{place}/pipe", os.O_RDONLY))
            names = [f"{place}/{number}" for number in range(200)]
            list(threads.map(lambda name: os.close(access.create(name, 0o600)), names))
            assert broker.access(STRANGER).stat(names[-1]).st_uid == OWNER.uid
            assert not any(call.done() for call in stuck)
        assert all(isinstance(call.exception(), OSError) for call in stuck)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_helper_that_is_killed_or_stopped_is_replaced(broker, place, number):
    access = broker.access(OWNER)
    os.close(access.create(f"{place}/staged", 0o600))
    (helper,) = helpers(broker, OWNER)

    helper.send_signal(number)
    until(lambda: not is_alive(helper.pid))
    access.replace(f"{place}/staged", f"{place}/final")

    assert os.listdir(place) == ["final"]


def test_an_idle_helper_exits_and_a_call_that_hangs_times_out(place):
    broker = Broker(idle_seconds=0.2)
    access = broker.access(OWNER)
    access.stat("/")
    until(lambda: not helpers(broker, OWNER), "the helper to exit")

    access.symlink("there", f"{place}/link")
    assert os.readlink(place / "link") == "there"
    broker.patience = 0.5
    with hung_mount(place / "hung") as hung, pytest.raises(TimeoutError, match="No answer in"):
        broker.access(STRANGER).stat(f"{hung}/file")
    broker.close()
    with pytest.raises(OSError, match="broker of users' files has ended"):
        access.stat("/")


def test_broker_and_helpers_end_with_a_daemon_that_is_killed():
    script = (
        "from kuntur.files.broker import Broker; broker = Broker(); "
        "broker.access('root').stat('/'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as daemon:
        daemon.stdout.readline()
        family = psutil.Process(daemon.pid).children(recursive=True)
        daemon.kill()

    assert len(family) == 2
    until(lambda: not any(is_alive(each.pid) for each in family), "them to end")
