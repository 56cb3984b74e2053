"""Describe this machine, from its hardware and its configuration."""

import contextlib
import os
import pwd
import shutil
import time
from pathlib import Path

from kuntur.classad import ClassAd, Expr, parse
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, knobs
from kuntur.formats.environment import parse_environment
from kuntur.formats.version import CONDOR_VERSION, condor_platform
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.slots import SlotKind
from kuntur.protocol.link import LOCAL_ADDRESS

_ADVERTISED_FLAGS = (
    "ssse3",
    "sse4_1",
    "sse4_2",
    "avx",
    "avx2",
    "avx512f",
    "avx512dq",
    "avx512_vnni",
)
_X86_LEVELS = (
    {"cx16", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
)
_NOTABLE_DISK_CHANGE = 0.05


class Hardware:
    def __init__(self, execute: Path) -> None:
        try:
            execute.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot make the folder for sandboxes, {execute}: {error.strerror}",
                remedy="Set EXECUTE to a folder that you can write to.",
            ) from None
        # A job that compares its `pwd` with its sandbox's name should find them equal.
        self.execute = execute.resolve()
        self.disk_kib = shutil.disk_usage(execute).free // 1024
        self.flags = _processor_flags()
        self.found_at = int(time.time())

    def disk_has_changed(self) -> bool:
        """Measure again. Only meaningful while there is no sandbox."""
        with contextlib.suppress(OSError):
            free = shutil.disk_usage(self.execute).free // 1024
            if abs(free - self.disk_kib) > self.disk_kib * _NOTABLE_DISK_CHANGE:
                self.disk_kib = free
                return True
        return False


def describe_machine(live: LiveConfig, hardware: Hardware, home: Home) -> Settings:
    config, host = live.current, live.at_start[knobs.FULL_HOSTNAME]
    capacity = {
        "Cpus": config[knobs.NUM_CPUS],
        "Memory": max(config[knobs.MEMORY] - config[knobs.RESERVED_MEMORY], 0),
        "Disk": max(
            (config[knobs.DISK] or hardware.disk_kib) - 1024 * config[knobs.RESERVED_DISK], 0
        ),
    }
    common = _common_ad(config, hardware, host)
    common.update(capacity)
    common.update(
        {f"Total{kind}{name}": amount for name, amount in capacity.items() for kind in ("", "Slot")}
    )
    common["UidDomain"] = live.at_start[knobs.UID_DOMAIN]

    def slot(
        name: str, kind: SlotKind, resources: dict[str, int], **attributes: Expr | bool
    ) -> SlotSpec:
        ad = common.copy()
        ad.update(attributes, Name=f"{name}@{host}", SlotType=kind.value)
        return SlotSpec(f"{name}@{host}", kind, ad, resources)

    slots = (
        slot(
            "slot1",
            SlotKind.PARTITIONABLE,
            capacity,
            PartitionableSlot=True,
            Start=config[knobs.START],
            # There is no container runtime, and a job that asks for one must not run without.
            Requirements=parse("Start && TARGET.SingularityImage =?= undefined"),
            ConsumptionCpus=config[knobs.MODIFY_REQUEST_EXPR_REQUESTCPUS],
            ConsumptionMemory=config[knobs.MODIFY_REQUEST_EXPR_REQUESTMEMORY],
            ConsumptionDisk=config[knobs.MODIFY_REQUEST_EXPR_REQUESTDISK],
        ),
        slot(
            "local",
            SlotKind.LOCAL,
            {"Jobs": config[knobs.MAX_RUNNING_LOCAL_JOBS]},
            Requirements=True,
        ),
        slot(
            "scheduler",
            SlotKind.SCHEDULER,
            {"Jobs": config[knobs.MAX_RUNNING_SCHEDULER_JOBS]},
            Requirements=True,
        ),
    )
    return Settings(
        name=host,
        address=LOCAL_ADDRESS,
        slots=slots,
        execute=str(hardware.execute),
        max_vacate_seconds=config[knobs.MACHINE_MAX_VACATE_TIME],
        environment=_job_environment(config, home),
        thread_variables=config[knobs.STARTER_NUM_THREADS_ENV_VARS],
    )


def _common_ad(config: Config, hardware: Hardware, host: str) -> ClassAd:
    system = os.uname()
    ad = ClassAd(
        {
            "MyType": "Machine",
            "TargetType": "Job",
            "Machine": host,
            "MyAddress": LOCAL_ADDRESS,
            "CondorVersion": CONDOR_VERSION,
            "CondorPlatform": condor_platform(config[knobs.ARCH]),
            "Arch": config[knobs.ARCH],
            "OpSys": config[knobs.OPSYS],
            "OpSysLegacy": config[knobs.OPSYS],
            "OpSysAndVer": config[knobs.OPSYSANDVER],
            "OpSysName": config[knobs.OPSYSNAME],
            "OpSysShortName": config[knobs.OPSYSSHORTNAME],
            "OpSysLongName": config[knobs.OPSYSLONGNAME],
            "OpSysMajorVer": config[knobs.OPSYSMAJORVER],
            "OpSysVer": config[knobs.OPSYSVER],
            "UtsnameMachine": system.machine,
            "UtsnameRelease": system.release,
            "UtsnameSysname": system.sysname,
            "DetectedCpus": int(config.text("DETECTED_CPUS") or 0),
            "DetectedMemory": int(config.text("DETECTED_MEMORY") or 0),
            "FileSystemDomain": config[knobs.FILESYSTEM_DOMAIN],
            "MachineResources": "Cpus Memory Disk",
            "GPUs": 0,
            "TotalGPUs": 0,
            "SlotID": 1,
            "SlotWeight": parse("Cpus"),
            "State": "Unclaimed",
            "Activity": "Idle",
            "EnteredCurrentState": hardware.found_at,
            "EnteredCurrentActivity": hardware.found_at,
            "MachineMaxVacateTime": config[knobs.MACHINE_MAX_VACATE_TIME],
            "HasFileTransfer": True,
            "HasFileTransferPluginMethods": "",
            "HasJobDeferral": True,
            "HasSelfCheckpointTransfers": True,
            # A deferred job's Requirements add this to the time, to be matched early enough.
            "ScheddInterval": 1,
        }
    )
    ad.update({f"has_{flag}": True for flag in _ADVERTISED_FLAGS if flag in hardware.flags})
    if system.machine == "x86_64":
        unmet = (
            level for level, needed in enumerate(_X86_LEVELS, 1) if not needed <= hardware.flags
        )
        ad["Microarch"] = f"x86_64-v{next(unmet, len(_X86_LEVELS) + 1)}"
    for name, text in config.listed(knobs.STARTD_ATTRS.name):
        if text:
            ad[name] = parse(text, old=True)
    return ad


def _job_environment(config: Config, home: Home) -> dict[str, str]:
    environment = dict(os.environ) if config[knobs.JOB_INHERITS_STARTER_ENVIRONMENT] else {}
    with contextlib.suppress(KeyError):
        environment.setdefault("HOME", pwd.getpwuid(os.geteuid()).pw_dir)
    environment["KUNTUR_HOME"] = str(home.path)  # for jobs that submit or query jobs
    try:
        configured = parse_environment(config[knobs.STARTER_JOB_ENVIRONMENT])
    except KunturError as error:
        where = config.origin(knobs.STARTER_JOB_ENVIRONMENT.name)
        raise ConfigError(
            f"STARTER_JOB_ENVIRONMENT: {error.cause}", where=where, remedy=error.remedy
        ) from None
    return environment | {name: value for name, value in configured.items() if value is not None}


def _processor_flags() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as description:
        for line in description:
            if line.startswith("flags"):
                return set(line.partition(":")[2].split())
    return set()
