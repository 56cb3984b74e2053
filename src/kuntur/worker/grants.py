"""What the batch system that runs a pilot has granted it."""

import contextlib
import os
import re
import subprocess
import time
from typing import NamedTuple

from kuntur.classad import ClassAd, parse_ads
from kuntur.errors import KunturError
from kuntur.formats.config.detected import Host
from kuntur.protocol.pilots import Recipe

_TIME_LEFT = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")


class Grant(NamedTuple):
    cpus: int
    memory: int  # MiB
    has_gpus: bool  # those in CUDA_VISIBLE_DEVICES
    disk: int | None = None  # KiB
    seconds: float = float("inf")


def granted(recipe: Recipe) -> Grant:
    return _by_slurm(recipe) if recipe.system == "slurm" else _by_htcondor(recipe)


def _by_slurm(recipe: Recipe) -> Grant:
    cpus = _number("SLURM_CPUS_ON_NODE") or recipe.cpus
    memory = _number("SLURM_MEM_PER_NODE") or _number("SLURM_MEM_PER_CPU") * cpus
    has_gpus = bool(os.environ.get("SLURM_JOB_GPUS") or _number("SLURM_GPUS_ON_NODE"))
    return Grant(cpus, memory or _share_of_memory(cpus), has_gpus, None, _slurm_time_left(recipe))


def _slurm_time_left(recipe: Recipe) -> float:
    """A partition may allow less than was asked for."""
    if end := _number("SLURM_JOB_END_TIME"):
        return end - time.time()
    command = [f"{recipe.programs}/squeue", "-h", "-o%L", f"-j{os.environ.get('SLURM_JOB_ID')}"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
        if found := _TIME_LEFT.fullmatch(said.strip()):
            days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return float("inf")


def _by_htcondor(recipe: Recipe) -> Grant:
    slot = ClassAd()
    with (
        contextlib.suppress(OSError, KunturError),
        open(os.environ.get("_CONDOR_MACHINE_AD", ""), errors="replace") as file,
    ):
        slot = next(iter(parse_ads(file.read())), slot)
    cpus = slot.integer("Cpus", recipe.cpus)
    memory = slot.integer("Memory", recipe.memory or _share_of_memory(cpus))
    return Grant(cpus, memory, slot.integer("GPUs", 0) > 0, slot.integer("Disk", None))


def _share_of_memory(cpus: int) -> int:
    """Where the system does not count memory, the part that goes with its cores."""
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
    return min(Host().memory(), whole * cpus // max(os.cpu_count() or 1, cpus))


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0
