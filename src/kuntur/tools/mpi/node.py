"""What a node knows of itself and its job, from its environment and its machine."""

from __future__ import annotations

import array
import contextlib
import fcntl
import glob
import ipaddress
import os
import shutil
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

from .command_line import LaunchError

FOLDER_PREFIX = "kuntur-mpi-"
_SIOCGIFCONF = 0x8912
_LONGEST_BASE = 32  # MPI puts sockets well below it, and a socket's path has at most 107 bytes
_STALE_SECONDS = 60


class Member(NamedTuple):
    address: str
    cores: int
    machine: str


class Node(NamedTuple):
    number: int
    members: list[Member]
    port: int
    secret: bytes
    sandbox: str

    @property
    def own(self) -> Member:
        return self.members[self.number]

    def name(self, number: int) -> str:
        return f"node {number} on {self.members[number].machine}"


def from_environment() -> Node:
    environ = os.environ
    if "KUNTUR_NODEFILE" not in environ:
        raise LaunchError(
            "this is not a node of a parallel job. Submit it with `universe = parallel` and "
            "`machine_count = NUMBER`. On one machine, plain `mpirun` will do.",
            2,
        )
    try:
        with open(environ["KUNTUR_NODEFILE"]) as file:
            rows = [line.split(None, 3) for line in file.read().splitlines()]
        with open(environ["KUNTUR_SECRET_FILE"], "rb") as secret_file:
            secret = secret_file.read().strip()
        members = [Member(row[1], max(int(row[2]), 1), row[3]) for row in rows]
        number = range(len(members))[int(environ["_CONDOR_PROCNO"])]
        port = int(environ["KUNTUR_MAIN_PORT"])
        if not secret:
            raise ValueError("the secret is empty")
    except (OSError, ValueError, LookupError) as error:
        raise LaunchError(
            f"cannot tell where the job's nodes are ({type(error).__name__}: {error}). Leave the "
            "variables KUNTUR_* and _CONDOR_*, and the files that they name, as the job got them."
        ) from None
    return Node(number, members, port, secret, environ.get("_CONDOR_SCRATCH_DIR", ""))


def job_attribute(*names: str) -> str:
    """As the job's ad spells their values."""
    wanted = {name.lower() for name in names}
    path = os.environ.get("_CONDOR_JOB_AD", "")
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        pairs = (line.partition(" = ") for line in file)
        return " ".join(value.strip() for name, _, value in pairs if name.lower() in wanted)
    return ""


def kernel() -> str:
    """Equal for nodes that share processors, whatever their machines are called."""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return socket.gethostname()


def interface_of(address: str) -> str | None:
    try:
        parsed = ipaddress.ip_address(address.partition("%")[0])
        if parsed.is_loopback:
            return "lo"
        return dict(_ipv4() if parsed.version == 4 else _ipv6()).get(parsed.packed)
    except (OSError, ValueError):
        return None


def ipv4_beside(address: str) -> str | None:
    """The address itself, or if it is IPv6, an IPv4 one of the same interface."""
    if ":" not in address:
        return address
    interface = interface_of(address)
    return next((socket.inet_ntoa(each) for each, name in _ipv4() if name == interface), None)


def _ipv4() -> Iterator[tuple[bytes, str]]:
    size = 16 + struct.calcsize("LLHBBB0L")  # of a struct ifreq
    table = array.array("B", bytes(size * 4096))
    with socket.socket() as probe:
        request = struct.pack("iP", len(table), table.buffer_info()[0])
        length, _ = struct.unpack("iP", fcntl.ioctl(probe, _SIOCGIFCONF, request))
    for at in range(0, length, size):
        row = table[at : at + size].tobytes()
        yield row[20:24], os.fsdecode(row[:16].partition(b"\0")[0])


def _ipv6() -> Iterator[tuple[bytes, str]]:
    with open("/proc/net/if_inet6") as file:
        for row in map(str.split, file):
            yield bytes.fromhex(row[0]), row[-1]


@contextlib.contextmanager
def private_folder() -> Iterator[str]:
    """For sockets, MPI's session files and its shared memory, which should not be on a disk."""
    sandbox = os.environ.get("_CONDOR_SCRATCH_DIR", "")
    trouble: OSError | None = None
    for base in ("/dev/shm", "/tmp", *([sandbox] if 0 < len(sandbox) <= _LONGEST_BASE else [])):
        try:
            folder = tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=base)
            break
        except OSError as error:
            trouble = error
    else:
        raise LaunchError(f"cannot make a folder for MPI ({trouble}). Make room in /dev/shm.")
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _sweep(base)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def _sweep(base: str) -> None:
    """A launcher that was killed left its folder, which is then no longer locked."""
    for folder in glob.glob(f"{glob.escape(base)}/{FOLDER_PREFIX}{'?' * 8}"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(lock)
                is_ours = status.st_uid == os.geteuid() and os.path.islink(f"{folder}/rank")
                if is_ours and status.st_mtime < time.time() - _STALE_SECONDS:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(lock)
