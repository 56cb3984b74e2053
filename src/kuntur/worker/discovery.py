"""Describe this machine, from its hardware and its configuration."""

import contextlib
import itertools
import os
import pwd
import re
import shutil
import time
from pathlib import Path

from kuntur.classad import ClassAd
from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import Config, knobs
from kuntur.formats.config.slots.layout import standard_totals
from kuntur.formats.config.slots.resources import GPUS, Resource, device_variables
from kuntur.formats.environment import parse_environment
from kuntur.formats.version import CONDOR_VERSION, condor_platform
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.slots import Resources, SlotKind
from kuntur.protocol.link import LOCAL_ADDRESS
from kuntur.worker.accounts import AccountBook
from kuntur.worker.inventory import Inventory
from kuntur.worker.posts import Duty, Post
from kuntur.worker.runtimes import find_runtimes, runtime_attributes, runtime_requirements
from kuntur.worker.slot_specs import DEFAULT_VACATE_SECONDS, vanilla_slots
from kuntur.worker.toolbox import tools_folder
from kuntur.worker.transfers.cache import room_for_sandboxes
from kuntur.worker.transfers.plugins import transfer_attributes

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
_PROCESSOR = {"CpuFamily": "cpu family", "CpuModelNumber": "model", "CpuCacheSize": "cache size"}
_VIRTUAL_MEMORY = ("MemTotal:", "SwapTotal:")
_NOTABLE_DISK_CHANGE = 0.05
# Variables that hold the worker's token, its configuration or its login. No stranger inherits them.
_WORKERS_OWN = re.compile(
    r"(KUNTUR|_KUNTUR|_CONDOR|XDG|SSH|SUDO|DBUS)_.*|HOME|USER|LOGNAME|MAIL|KRB5CCNAME"
    r"|CREDENTIALS_DIRECTORY|NOTIFY_SOCKET",
    re.IGNORECASE,
)


class Hardware:
    """What the worker has found out about the machine, kept between configurations."""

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
        self.processor = _first_processor()
        self.flags = set(self.processor.get("flags", "").split())
        self.virtual_memory_kib = _virtual_memory_kib()
        self.inventory = Inventory()
        self.accounts = AccountBook()
        self.found_at = int(time.time())
        self._latest: tuple[Config, float] | None = None

    def first_saw(self, config: Config) -> float:
        """When this reading of the configuration was first applied."""
        if self._latest is None or self._latest[0] is not config:
            self._latest = config, time.time()
        return self._latest[1]

    def disk_has_changed(self) -> bool:
        """Measure again. Only meaningful while there is no sandbox."""
        with contextlib.suppress(OSError):
            free = shutil.disk_usage(self.execute).free // 1024
            if abs(free - self.disk_kib) > self.disk_kib * _NOTABLE_DISK_CHANGE:
                self.disk_kib = free
                return True
        return False


def describe_machine(live: LiveConfig, hardware: Hardware, home: Home, post: Post) -> Settings:
    """Raises a ConfigError if the configuration asks for what the machine does not have."""
    config, host = live.current, live.at_start[knobs.FULL_HOSTNAME]
    identities = hardware.accounts.identities(live, post)
    disk_kib = hardware.disk_kib
    if post.duty.has_tokens:
        disk_kib = max(disk_kib - _kib_for_cache(config, hardware.execute), 0)
    standard = standard_totals(config, disk_kib)
    resources = hardware.inventory.resources(config)
    runtimes = find_runtimes(
        config,
        home,
        configured_at=hardware.first_saw(config)
        if identities or config is not live.at_start
        else 0,
        accounts_in=hardware.execute if identities and identities.sole_name is None else None,
    )
    common = _common_ad(config, hardware, host)
    if identities is not None:
        common["HasJobAccounts"] = identities.sole_name is None
    common.update(_totals(standard, resources))
    common.update(transfer_attributes(config))
    common.update(runtime_attributes(runtimes), UidDomain=live.at_start[knobs.UID_DOMAIN])
    slots = vanilla_slots(config, common, standard, resources, runtime_requirements(runtimes))

    common.update(standard)
    for attribute, _ in config.listed(knobs.STARTD_ATTRS.name):
        if (value := config.expression(attribute)) is not None:
            common[attribute] = value
    slots.append(_counting_slot(common, SlotKind.LOCAL, config[knobs.MAX_RUNNING_LOCAL_JOBS]))
    slots.append(
        _counting_slot(common, SlotKind.SCHEDULER, config[knobs.MAX_RUNNING_SCHEDULER_JOBS])
    )

    if post.duty is not Duty.PERSONAL:
        slots = [slot for slot in slots if slot.kind.is_vanilla == post.duty.has_tokens]

    # GPUs that a site has withheld must be hidden from jobs, even if none is left to offer.
    variables = {
        resource.name: device_variables(config, resource)
        for resource in resources
        if resource.devices or resource.withholds
    }
    vacate_seconds = config[knobs.MACHINE_MAX_VACATE_TIME].evaluate(common)
    return Settings(
        name=host,
        address=LOCAL_ADDRESS,
        slots=tuple(slots),
        execute=str(hardware.execute),
        max_vacate_seconds=(
            max(vacate_seconds, 0)
            if isinstance(vacate_seconds, int | float)
            else DEFAULT_VACATE_SECONDS
        ),
        environment=_job_environment(config, post),
        thread_variables=config[knobs.STARTER_NUM_THREADS_ENV_VARS],
        polling_seconds=config[knobs.POLLING_INTERVAL],
        device_variables={name: tuple(spellings) for name, spellings in variables.items()},
        device_spellings={name: ids for each in variables.values() for name, ids in each.items()},
        runtimes=runtimes,
        identities=identities,
        is_a_pilot=post.duty is Duty.PILOT,
        no_setuid=config[knobs.DISABLE_SETUID],
        has_chirp=config[knobs.ENABLE_CHIRP],
        libexec=str(tools_folder(live.at_start, post, hardware.execute)),
    )


def _kib_for_cache(config: Config, execute: Path) -> int:
    """What the cache of inputs may yet take of the sandboxes' disk."""
    with contextlib.suppress(OSError):
        return max(shutil.disk_usage(execute).free - room_for_sandboxes(config, execute), 0) // 1024
    return 0


def _counting_slot(common: ClassAd, kind: SlotKind, jobs: int) -> SlotSpec:
    name = f"{kind.lower()}@{common['Machine']}"
    ad = common.copy()
    ad.update(Name=name, SlotType=kind.value, Requirements=True)
    return SlotSpec(name, kind, ad, {"Jobs": jobs})


def _totals(standard: Resources, resources: list[Resource]) -> ClassAd:
    ad = ClassAd({GPUS: 0, f"Total{GPUS}": 0})
    ad.update({f"Total{name}": amount for name, amount in standard.items()})
    ad["TotalCpus"] = float(standard["Cpus"])  # a real in HTCondor, so policy divides it as one
    ad["MachineResources"] = " ".join([*standard, *(resource.name for resource in resources)])
    for resource in resources:
        ad[f"Detected{resource.name}"] = len(resource.devices) or resource.count
        ad.update(resource.attributes)
        ad[f"Total{resource.name}"] = resource.amount
        if offline := [device for device in resource.devices if device in resource.offline]:
            ad[f"Offline{resource.name}"] = ",".join(offline)
    return ad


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
            "UtsnameNodename": system.nodename,
            "UtsnameVersion": system.version,
            "UtsnameRelease": system.release,
            "UtsnameSysname": system.sysname,
            "DetectedCpus": int(config.text("DETECTED_CPUS") or 0),
            "DetectedMemory": int(config.text("DETECTED_MEMORY") or 0),
            "TotalVirtualMemory": hardware.virtual_memory_kib,
            "FileSystemDomain": config[knobs.FILESYSTEM_DOMAIN],
            "SlotID": 1,
            "SlotWeight": config[knobs.SLOT_WEIGHT],
            "State": "Unclaimed",
            "Activity": "Idle",
            "EnteredCurrentState": hardware.found_at,
            "EnteredCurrentActivity": hardware.found_at,
            "DaemonStartTime": hardware.found_at,
            "HasFileTransfer": True,
            "HasIOProxy": config[knobs.ENABLE_CHIRP],
            "HasMPI": True,
            "HasReconnect": True,
            "HasVM": False,
            "HasJobDeferral": True,
            "HasSelfCheckpointTransfers": True,
            # A deferred job's Requirements add this to the time, to be matched early enough.
            "ScheddInterval": 1,
        }
    )
    ad.update({f"has_{flag}": True for flag in _ADVERTISED_FLAGS if flag in hardware.flags})
    for name, label in _PROCESSOR.items():
        if (digits := hardware.processor.get(label, "").removesuffix(" KB")).isdecimal():
            ad[name] = int(digits)
    if system.machine == "x86_64":
        unmet = (
            level for level, needed in enumerate(_X86_LEVELS, 1) if not needed <= hardware.flags
        )
        ad["Microarch"] = f"x86_64-v{next(unmet, len(_X86_LEVELS) + 1)}"
    return ad


def _job_environment(config: Config, post: Post) -> dict[str, str]:
    environment = dict(os.environ) if config[knobs.JOB_INHERITS_STARTER_ENVIRONMENT] else {}
    if post.duty is not Duty.PERSONAL:
        environment = {n: v for n, v in environment.items() if not _WORKERS_OWN.fullmatch(n)}
    if post.duty.is_one_users or (post.duty is Duty.COMPANION and os.geteuid() != 0):
        with contextlib.suppress(KeyError):
            environment.setdefault("HOME", pwd.getpwuid(os.geteuid()).pw_dir)
    if not post.duty.has_tokens or post.pool_home.is_shared():
        environment["KUNTUR_HOME"] = str(post.pool_home.path)  # for jobs that submit or query jobs
    try:
        configured = parse_environment(config[knobs.STARTER_JOB_ENVIRONMENT])
    except KunturError as error:
        where = config.origin(knobs.STARTER_JOB_ENVIRONMENT.name)
        raise ConfigError(
            f"STARTER_JOB_ENVIRONMENT: {error.cause}", where=where, remedy=error.remedy
        ) from None
    return environment | {name: value for name, value in configured.items() if value is not None}


def _virtual_memory_kib() -> int:
    with contextlib.suppress(OSError), open("/proc/meminfo") as lines:
        return sum(int(line.split()[1]) for line in lines if line.startswith(_VIRTUAL_MEMORY))
    return 0


def _first_processor() -> dict[str, str]:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as description:
        lines = (line.partition(":") for line in itertools.takewhile(str.strip, description))
        return {label.strip(): text.strip() for label, _, text in lines}
    return {}
