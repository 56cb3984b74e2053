"""Facts about this machine and process. Each is found when it is first asked for, with no DNS."""

import math
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from kuntur.formats.own_account import own_name
from kuntur.formats.text import MIB

_ARCHITECTURES = {"x86_64": "X86_64", "i386": "INTEL", "i686": "INTEL"}
_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "opensuse-tumbleweed": "openSUSE",
    "rhel": "RedHat",
    "scientific": "SL",
    "sles": "SLES",
}


class Host:
    """Reads /proc, /sys and /etc under `root`."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def threads(self) -> int:
        return min(len(os.sched_getaffinity(0)), *self._cpu_quotas(), 1 << 30)

    def cores(self) -> int:
        siblings = {
            self._read(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
            for cpu in os.sched_getaffinity(0)
        }
        return min(len(siblings), self.threads())

    def memory(self) -> int:
        sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        for group in self._cgroups("memory"):
            limit = self._read(group / "memory.max") or self._read(group / "memory.limit_in_bytes")
            if limit.isdigit():
                sizes.append(int(limit))
        return min(sizes) // MIB

    def distribution(self) -> str:
        name = self._release("ID")
        return _DISTRIBUTIONS.get(name) or re.sub(r"\W", "", name).capitalize() or "LINUX"

    def description(self) -> str:
        name = self._release("PRETTY_NAME") or "Linux"
        return name.partition(" (")[0] if self._release("ID") == "debian" else name

    def version(self) -> int:
        major, minor, *_ = [*re.findall(r"\d+", self._release("VERSION_ID")), "0", "0"]
        return 100 * int(major) + min(int(minor), 99)

    def _release(self, key: str) -> str:
        release = self._read("etc/os-release") or self._read("usr/lib/os-release")
        found = re.search(rf"^{key}=(.*)", release, re.MULTILINE)
        return found[1].strip("\"'") if found else ""

    def _cpu_quotas(self) -> Iterator[int]:
        for group in self._cgroups("cpu"):
            quota, period = self._read(group / "cpu.max").split() or (
                self._read(group / "cpu.cfs_quota_us"),
                self._read(group / "cpu.cfs_period_us"),
            )
            if quota.isdigit() and period.isdigit():
                yield math.ceil(int(quota) / int(period))

    def _cgroups(self, controller: str) -> Iterator[Path]:
        """Our control group and those above it, in version 2 or 1: any of them may limit us."""
        for line in self._read("proc/self/cgroup").splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(own.lstrip("/"))
                for level in (group, *group.parents):
                    yield Path("sys/fs/cgroup", controllers, level)

    def _read(self, name: str | Path) -> str:
        try:
            return (self._root / name).read_text("utf-8", "replace").strip()
        except OSError:
            return ""


def _open_mpi() -> str:
    """Distributions keep it off the PATH, or let another MPI have the name `mpirun`."""
    folders = [*os.get_exec_path(), "/usr/bin", "/usr/local/bin", "/usr/lib64/openmpi/bin"]
    for folder in map(Path, map(os.path.realpath, folders)):  # Open MPI refuses / as its prefix
        if all(os.path.exists(folder / name) for name in ("mpirun", "ompi_info")):
            return str(folder.parent)
    return "/usr"


_HOST = Host()
_MACHINE: dict[str, Callable[[], str | int]] = {
    "detected_arch": lambda: _ARCHITECTURES.get(os.uname().machine, os.uname().machine),
    "detected_cores": _HOST.threads,  # HTCondor's "cores" include hardware threads
    "detected_physical_cpus": _HOST.cores,
    "detected_memory": _HOST.memory,
    "detected_openmpi": _open_mpi,
    "detected_opsys": lambda: os.uname().sysname.upper(),
    "detected_opsysname": _HOST.distribution,
    "detected_opsysandver": lambda: f"{_HOST.distribution()}{_HOST.version() // 100}",
    "detected_opsyslongname": _HOST.description,
    "detected_opsysmajorver": lambda: _HOST.version() // 100,
    "detected_opsysver": _HOST.version,
    "uname_arch": lambda: os.uname().machine,
    "uname_opsys": lambda: os.uname().sysname,
    "utsname_machine": lambda: os.uname().machine,
    "utsname_nodename": lambda: os.uname().nodename,
    "utsname_release": lambda: os.uname().release,
    "utsname_sysname": lambda: os.uname().sysname,
    "utsname_version": lambda: os.uname().version,
}
_PROCESS: dict[str, Callable[[], str | int]] = {
    "pid": os.getpid,
    "ppid": os.getppid,
    "real_gid": os.getgid,
    "real_uid": os.getuid,
    "username": own_name,
    "condorisadmin": lambda: str(os.getuid() == 0).lower(),
}


def detect(key: str) -> str | None:
    """The fact with this lower-case name, if it is one."""
    if key in _PROCESS:
        return str(_PROCESS[key]())
    return _machine_fact(key) if key in _MACHINE else None


@cache
def _machine_fact(key: str) -> str:
    return str(_MACHINE[key]())
