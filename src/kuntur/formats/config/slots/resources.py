"""Resources beyond cores, memory and disk, as `MACHINE_RESOURCE_*` or an inventory gives them."""

import re
from collections import Counter
from dataclasses import dataclass, field

from kuntur.classad import ClassAd, parse_ads
from kuntur.errors import KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.macros import values

GPUS = "GPUs"

_RESERVED = ("cpu", "cpus", "disk", "swap", "mem", "memory", "ram", "jobs")
_GPU_VARIABLES = "CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL=/(CUDA|OCL)//"
_NVIDIA_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_VARIABLE = re.compile(r"([A-Za-z_]\w*)(?:=(\W)(.*?)\2(.*?)\2)?,?")


@dataclass
class Resource:
    """Either a bare `count`, or `devices`: the properties of each, by its id."""

    name: str
    count: int = 0
    devices: dict[str, ClassAd] = field(default_factory=dict)
    offline: list[str] = field(default_factory=list)  # ids, or one number
    attributes: ClassAd = field(default_factory=ClassAd)  # whatever else its inventory said
    withholds: bool = False  # the machine may have devices that are not listed

    def online(self) -> list[str]:
        return [device for device in self.devices if device not in self.offline]

    @property
    def amount(self) -> int:
        if self.devices:
            return len(self.online())
        return max(self.count - (_count(" ".join(self.offline)) or 0), 0)


def resource_names(config: Config) -> list[str]:
    """Those that are declared, and GPUs if they are to be discovered."""
    declared = config.members(knobs.MACHINE_RESOURCE_INVENTORY) + [
        name
        for name in config.members(knobs.MACHINE_RESOURCE)
        if name.lower() != "names" and not name.lower().startswith("inventory_")
    ]
    names = {name.lower(): name for name in declared}
    if GPUS.lower() in names or values.as_boolean(_detection(config)) is not False:
        names[GPUS.lower()] = GPUS
    allowed = {name.lower() for name in config[knobs.MACHINE_RESOURCE_NAMES]}
    for key, name in names.items():
        if key in _RESERVED or not name[0].isalpha():
            raise config.unusable(
                _declaring_knob(config, name),
                KunturError(f"cannot name a resource {name}", remedy="Choose another name."),
            )
    return [name for key, name in names.items() if key in allowed or not allowed]


def inventory_command(config: Config, name: str) -> str | None:
    """None if the configuration itself says what there is."""
    if command := config[knobs.MACHINE_RESOURCE_INVENTORY.member(name)]:
        return command
    if config[knobs.MACHINE_RESOURCE.member(name)]:
        return None
    return f"condor_gpu_discovery {_detection(config)}"


def declared_resource(config: Config, name: str) -> Resource:
    knob = knobs.MACHINE_RESOURCE.member(name)
    text = config[knob]
    try:
        is_ad = re.search(rf"^Detected{name}\s*=", text, re.IGNORECASE | re.MULTILINE)
        resource = read_inventory(name, text) if is_ad else _listed(name, text)
    except KunturError as problem:
        raise config.unusable(knob.name, problem) from None
    return with_offline(config, resource)


def with_offline(config: Config, resource: Resource) -> Resource:
    resource.offline += values.split_words(
        config[knobs.OFFLINE_MACHINE_RESOURCE.member(resource.name)].replace('"', "")
    )
    return resource


def read_inventory(name: str, text: str) -> Resource:
    """Read an ad in the form that `condor_gpu_discovery -properties` prints, nested or not."""
    remedy = f'It needs a line such as Detected{name} = "a, b" or Detected{name} = 2.'
    ad = ClassAd()
    try:
        for part in parse_ads(text):
            ad.update(part)
    except KunturError as problem:
        raise KunturError(f"does not give an ad: {problem.cause}", remedy=remedy) from None
    detected = ad.evaluate(f"Detected{name}")
    if not isinstance(detected, str | int | float):
        raise KunturError(f"does not give Detected{name}", remedy=remedy)
    resource = _listed(name, str(detected))
    resource.offline = values.split_words(ad.string(f"Offline{name}", "") or "")
    for spent in (name, f"Offline{name}"):
        ad.pop(spent, None)
    nested = {key: value for key, value in ad.items() if isinstance(value, ClassAd)}
    resource.attributes = ClassAd({key: ad[key] for key in ad if key not in nested})
    for device, properties in resource.devices.items():
        spelled = re.sub(r"\W", "_", device)
        properties.update(_with_prefix(resource.attributes, "CUDA" if name == GPUS else name))
        properties.update(_with_prefix(resource.attributes, spelled))
        for wanted in ("common", spelled.lower()):
            for key, part in nested.items():
                if key.lower() == wanted or (wanted != "common" and part.get("id") == device):
                    properties.update(part)
    return resource


def gpu_uuid(properties: ClassAd) -> str:
    """As NVIDIA's software spells it, or empty if it is not known."""
    uuid = properties.string("DeviceUuid", "")
    if _UUID.fullmatch(uuid):
        return f"GPU-{uuid}"
    return uuid if uuid.startswith("MIG-") else ""


def device_variables(config: Config, resource: Resource) -> dict[str, dict[str, str]]:
    """The variables that list a job's devices, and how each variable spells each id."""
    knob = knobs.ENVIRONMENT_FOR_ASSIGNED.member(resource.name)
    words = config[knob].split()
    if resource.name == GPUS:
        words = [*_GPU_VARIABLES.split(), *words]
    try:
        return dict(_variable(word, resource.devices) for word in words)
    except KunturError as problem:
        raise config.unusable(knob.name, problem) from None


def _variable(word: str, devices: dict[str, ClassAd]) -> tuple[str, dict[str, str]]:
    remedy = "Write each variable as NAME or NAME=/pattern/replacement/, with spaces between them."
    if (match := _VARIABLE.fullmatch(word)) is None:
        raise KunturError(f"cannot be read at `{word}`", remedy=remedy)
    variable, _, pattern, replacement = match.groups("")
    if variable in _NVIDIA_VARIABLES and not match[2]:
        # CUDA counts the fastest GPU first and nvidia-smi does not, so an index is a last resort.
        return variable, {
            device: gpu_uuid(properties) or re.sub(r"^CUDA(?=\d)", "", device)
            for device, properties in devices.items()
        }
    try:
        rewrite = re.compile(pattern)
        return variable, {device: rewrite.sub(replacement, device, count=1) for device in devices}
    except re.error as problem:
        raise KunturError(f"has a bad pattern in `{word}`: {problem}", remedy=remedy) from None


def _detection(config: Config) -> str:
    return config[knobs.STARTD_DETECT_GPUS] or "false"


def _declaring_knob(config: Config, name: str) -> str:
    inventory = knobs.MACHINE_RESOURCE_INVENTORY.member(name)
    return (inventory if config[inventory] else knobs.MACHINE_RESOURCE.member(name)).name


def _count(text: str) -> int | None:
    """`4` and `2 * 8` are amounts. `0 1` and `0000:3b` are ids."""
    is_arithmetic = values.is_number(text) or re.fullmatch(r"[-+*/().\d\s]+", text)
    return values.as_integer(text) if is_arithmetic else None


def _listed(name: str, text: str) -> Resource:
    if (count := _count(text)) is not None:
        if count < 0:
            raise KunturError("is negative", remedy="Give an amount, or a list of ids.")
        return Resource(name, count)
    ids = values.split_words(text.replace('"', " "))
    if repeated := [device for device, times in Counter(ids).items() if times > 1]:
        raise KunturError(
            f"lists {repeated[0]} twice", remedy="List each device once: jobs never share one."
        )
    return Resource(name, devices={device: ClassAd() for device in ids})


def _with_prefix(ad: ClassAd, prefix: str) -> ClassAd:
    """`CUDA0Capability` has the prefix CUDA0, and not CUDA."""
    pattern = re.compile(rf"{re.escape(prefix)}([A-Za-z]\w*)")
    return ClassAd({match[1]: ad[key] for key in ad if (match := pattern.fullmatch(key))})
