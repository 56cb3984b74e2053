"""Ask `nvidia-smi` which GPUs there are, and describe them in HTCondor's terms."""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from kuntur.classad import ClassAd, Value
from kuntur.errors import KunturError
from kuntur.worker.programs import output_of

_SECONDS = 15.0
# The name is last, since it alone might hold a comma.
_FIELDS = (
    "index",
    "uuid",
    "pci.bus_id",
    "memory.total",
    "memory.reserved",
    "compute_cap",
    "driver_version",
    "ecc.mode.current",
    "clocks.max.sm",
    "mig.mode.current",
    "name",
)
_PROPERTIES: dict[str, tuple[str, Callable[[str], Value]]] = {
    "name": ("DeviceName", str),
    "pci.bus_id": ("DevicePciBusId", lambda text: text[-12:]),  # a domain has 4 digits in CUDA
    "compute_cap": ("Capability", float),
    "driver_version": ("NvidiaDriver", str),
    "ecc.mode.current": ("ECCEnabled", lambda text: text == "Enabled"),
    "clocks.max.sm": ("ClockMhz", float),
}
_LISTED = re.compile(
    r"^GPU \d+:.*\(UUID: (?P<gpu>\S+)\)"
    r"|^\s+MIG (?P<profile>\S+)\s+Device\s+(?P<index>\d+): \(UUID: (?P<instance>\S+)\)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one MIG instance of it."""

    index: str
    uuid: str
    properties: ClassAd

    @property
    def is_instance(self) -> bool:
        return self.uuid.startswith("MIG-")

    def answers_to(self, name: str) -> bool:
        """CUDA takes an index, or the beginning of a UUID."""
        return name == self.index or abbreviates(name, self.uuid)


def abbreviates(name: str, uuid: str) -> bool:
    return len(name) > len("GPU-") and uuid.lower().startswith(name.lower())


def find_gpus() -> list[Gpu]:
    if (program := shutil.which("nvidia-smi")) is None:
        return []
    try:
        rows = _query(program)
        driver = _cuda_version(program) if rows else {}
        return [gpu for row in rows for gpu in _described(program, row, driver)]
    except KunturError as problem:
        # The tool is often installed where there is no GPU or driver, which is nobody's fault.
        has_driver = os.path.exists("/dev/nvidiactl")
        level = logging.WARNING if has_driver else logging.INFO
        logging.log(level, "offering no GPUs, since %s %s", program, problem.cause)
        return []


def _query(program: str) -> list[dict[str, str]]:
    """A row for each GPU, without the fields that this driver or that GPU lacks."""
    fields = list(_FIELDS)
    while True:
        query = [program, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
        try:
            lines = output_of(query, _SECONDS).splitlines()
            break
        except KunturError as problem:
            unknown = re.search(r'Field "(.+?)" is not a valid field', problem.cause)
            if not unknown or unknown[1] not in fields:
                raise
            fields.remove(unknown[1])
    rows = (
        {
            field: cell
            for field, cell in zip(fields, map(str.strip, cells), strict=True)
            if cell not in ("", "N/A") and not cell.startswith("[")
        }
        for line in lines
        if len(cells := line.split(",", len(fields) - 1)) == len(fields)
    )
    return [row for row in rows if row.get("uuid", "").startswith("GPU-")]


def _cuda_version(program: str) -> dict[str, Value]:
    """HTCondor's DriverVersion is the newest CUDA that the driver supports."""
    with contextlib.suppress(KunturError):
        report = output_of([program, "-q", "-d", "COMPUTE"], _SECONDS)
        if version := re.search(r"CUDA (?:UMD )?Version\s*:\s*((\d+)\.(\d+))", report):
            return {
                "DriverVersion": float(version[1]),
                "MaxSupportedVersion": 1000 * int(version[2]) + 10 * int(version[3]),
            }
    return {}


def _described(program: str, row: dict[str, str], driver: dict[str, Value]) -> list[Gpu]:
    properties = ClassAd({"DeviceUuid": row["uuid"].removeprefix("GPU-"), "ECCEnabled": False})
    properties.update(driver)
    for field, (name, convert) in _PROPERTIES.items():
        with contextlib.suppress(KeyError, ValueError):
            properties[name] = convert(row[field])
    with contextlib.suppress(KeyError, ValueError):
        # CUDA, and so HTCondor, leaves out what the driver keeps for itself.
        properties["GlobalMemoryMb"] = int(row["memory.total"]) - int(row.get("memory.reserved", 0))
    gpu = Gpu(row.get("index", ""), row["uuid"], properties)
    return _instances(program, gpu) if row.get("mig.mode.current") == "Enabled" else [gpu]


def _instances(program: str, gpu: Gpu) -> list[Gpu]:
    """A GPU in MIG mode runs nothing itself."""
    memory = _instance_memory(program, gpu)
    instances, parent = [], None
    for line in _LISTED.finditer(output_of([program, "-L"], _SECONDS)):
        parent = line["gpu"] or parent
        if line["instance"] and parent == gpu.uuid:
            properties = gpu.properties.copy()
            properties["DeviceUuid"] = line["instance"]
            properties["DeviceName"] = f"{properties.get('DeviceName', '')} MIG {line['profile']}"
            properties.pop("GlobalMemoryMb", None)
            if line["index"] in memory:
                properties["GlobalMemoryMb"] = memory[line["index"]]
            instances.append(Gpu(gpu.index, line["instance"], properties))
    return instances


def _instance_memory(program: str, gpu: Gpu) -> dict[str, int]:
    """MiB by the instance's index. A profile's name has only a rounded figure."""
    from xml.etree import ElementTree

    with contextlib.suppress(KunturError, ElementTree.ParseError):
        report = ElementTree.fromstring(output_of([program, "-q", "-x", "-i", gpu.uuid], _SECONDS))
        return {
            device.findtext("index", ""): int(total[0])
            for device in report.iter("mig_device")
            if (total := re.match(r"\d+", device.findtext("fb_memory_usage/total", "")))
        }
    return {}


def visible(gpus: list[Gpu]) -> list[Gpu]:
    """Those that this process may use. As in CUDA, the list ends at an entry that names none."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return gpus
    chosen: dict[str, Gpu] = {}
    for name in listed.split(","):
        named = {gpu.uuid: gpu for gpu in gpus if gpu.answers_to(name.strip())}
        if not named:
            break
        chosen |= named
    return list(chosen.values())
