"""The columns of `condor_status`'s tables."""

from collections.abc import Callable
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.fields import Source, duration
from kuntur.cli.condor.tables import Column

_ARCHES = {"X86_64": "x64", "INTEL": "x86"}


class AdColumn(NamedTuple):
    column: Column
    cell: Callable[[ClassAd], str]


def platform(ad: ClassAd) -> str:
    arch = ad.string("Arch", "?")
    return f"{_ARCHES.get(arch, arch)}/{ad.string('OpSysAndVer', '?')}"


def _text(heading: str, width: int, text: str = "", absent: str = "[?]") -> AdColumn:
    source = Source(text or heading)
    return AdColumn(Column(heading, width), lambda ad: _string(source, ad) or absent)


def _string(source: Source, ad: ClassAd) -> str:
    return value if isinstance(value := source.value(ad), str) else ""


def _number(heading: str, layout: str, text: str = "", absent: str = "[?]") -> AdColumn:
    source = Source(text or heading)

    def cell(ad: ClassAd) -> str:
        number = source.number(ad)
        return absent if number is None or not abs(number) < 2**63 else layout % number

    return AdColumn(Column(heading, len(layout % 0), right=True), cell)


def _size(heading: str, name: str, width: int) -> AdColumn:
    def cell(ad: ClassAd) -> str:
        if (mebibytes := ad.integer(name, None)) is None:
            return "_"
        return f"{mebibytes / 1024:.1f} GB" if mebibytes > 1024 else f"{mebibytes:.1f} MB"

    return AdColumn(Column(heading, width, right=True), cell)


def _since(heading: str, name: str) -> AdColumn:
    def cell(ad: ClassAd) -> str:
        now = ad.integer("MyCurrentTime", 0)
        then: int = ad.integer(name, now)
        return duration(now - then).removeprefix(" ")

    return AdColumn(Column(heading, 11, right=True), cell)


def _state_code(ad: ClassAd) -> str:
    """Such as `Cb`, with a star for what differs between a slot and those cut from it."""
    letters = ""
    for name, case in (("State", str.upper), ("Activity", str.lower)):
        children = ad.get(f"Child{name}")
        words = {str(word) for word in children} if isinstance(children, list) else set()
        if not words or (ad.integer("Cpus", 0) > 0 and ad.integer("Memory", 0) > 0):
            words.add(ad.string(name, "?"))
        letters += case(min(words)[:1]) if len(words) == 1 else "*"
    return letters


def _own_state_code(ad: ClassAd) -> str:
    return ad.string("State", "?")[:1].upper() + ad.string("Activity", "?")[:1].lower()


_NAME = _text("Name", 17)
_SYSTEM = (_text("OpSys", 11), _text("Arch", 6))
_LOAD = _number("LoadAv", "%6.3f", "CondorLoadAvg")
_ACTIVITY_TIME = _since("ActvtyTime", "EnteredCurrentActivity")
_CODE = AdColumn(Column("ST"), _state_code)

SLOTS = (
    _text("Name", 18),
    _text("OpSys", 10),
    _text("Arch", 6),
    _text("State", 9),
    _text("Activity", 8),
    _LOAD,
    _number("Mem  ", "%4d", "Memory"),
    _ACTIVITY_TIME,
)
COMPACT = (
    _text("Machine", 12),
    AdColumn(Column("Platform", 12), platform),
    _number("Slots", "%4d ", "NumDynamicSlots", "_"),
    _number("Cpus", "%4d", "TotalCpus"),
    _number("Gpus", "%4d", "TotalGpus", ""),
    _number("TotalGb", "%8.2f", "TotalMemory / 1024.0"),
    _number("FreCpu", "%6d", "Cpus"),
    _number("FreeGb ", "%8.2f", "Memory / 1024.0"),
    _number("CpuLoad", "%7.2f", "TotalLoadAvg * 1.0 / TotalCpus"),
    _CODE,
    _number("Jobs/Min", "%8.2f", "RecentJobStarts / 20.0", "_"),
    _number("MaxSlotGb", "%9.2f", "max(ChildMemory) / 1024.0", "*"),
)
CLAIMED = (_NAME, *_SYSTEM, _LOAD, _text("RemoteUser", 20), _text("ClientMachine", 16))
STATES = (
    _NAME,
    _number("Cpu", "%3d", "Cpus"),
    _number("Mem ", "%5d", "Memory"),
    _LOAD,
    AdColumn(Column(" KbdIdle", 11), lambda ad: duration(ad.integer("KeyboardIdle", 0))[1:]),
    _text("State", 10),
    _since("StateTime", "EnteredCurrentState"),
    _text("Activ", 6, "Activity"),
    _ACTIVITY_TIME,
)
SERVERS = (
    _NAME,
    *_SYSTEM,
    _LOAD,
    _number("Memory  ", "%8d", "Memory"),
    _number("Disk     ", "%9d", "Disk"),
    _number("Mips   ", "%7d", "Mips", "[?????]"),
    _number("KFlops   ", "%9d", "KFlops", "[???????]"),
)
GPUS = (
    _NAME,
    AdColumn(Column("ST"), _own_state_code),
    _text("User", 0, "RemoteUser", "_"),
    _number("GPUs", "%4d"),
    _size("GPU-Memory", "GPUs_GlobalMemoryMB", 10),
    _text("GPU-Name", 0, "GPUs_DeviceName", "*"),
)
GPUS_COMPACT = (
    *COMPACT[:3],
    _number("FreGPU", "%6d", "GPUs"),
    _number("TotGPUs", "%7d", "TotalGPUs"),
    _number("Capability", "%.1f", "GPUs_Capability", "*"),
    _size("GPUsMemory", "GPUs_GlobalMemoryMB", 10),
    _text("DeviceNames", 0, "GPUs_DeviceName", "*"),
)
SUBMITTERS = (
    _text("Name", 15),
    _text("Machine", 12),
    _number("RunningJobs", "%11d"),
    _number("IdleJobs", "%10d"),
    _number("HeldJobs", "%10d"),
)
SCHEDDS = (
    *SUBMITTERS[:2],
    _number("RunningJobs", "%11d", "TotalRunningJobs"),
    _number("IdleJobs", "%10d", "TotalIdleJobs"),
    _number("HeldJobs", "%10d", "TotalHeldJobs"),
)
SCHEDDS_RUNNING = (
    SUBMITTERS[0],
    _number("TotalJobs", "%9d", "TotalJobAds"),
    _number("Shadows", "%7d", "ShadowsRunning"),
    _number("ActiveDAGs", "%10d", "TotalSchedulerJobsRunning"),
    _number("IdleDAGs", "%8d", "TotalSchedulerJobsIdle"),
    _number("RcntDone", "%8d", "RecentJobsCompleted", "_"),
    _number("RcntStart", "%9d", "RecentJobsStarted", "_"),
)
COLLECTORS = (
    _text("Name", 18),
    _text("Machine", 18),
    _number("RunningJobs", "%11d"),
    _number("IdleJobs", "%8d"),
    _number("HostsTotal", "%10d"),
)
NEGOTIATORS = (_text("Name", 12), _text("Machine", 0))
MASTERS = (
    _text("Name", 12),
    _text("Version", 14, "split(CondorVersion)[1]"),
    _number("Cpus", "%4d", "DetectedCpus"),
    _size("Memory  ", "DetectedMemory", 10),
    _since("Uptime", "DaemonStartTime"),
)
ANY = (_text("MyType", 18), _text("TargetType", 18, absent="None"), _text("Name", 41))
