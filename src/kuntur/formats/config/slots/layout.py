"""Divide a machine's resources among the slots that the configuration asks for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.config.slots.resources import GPUS
from kuntur.formats.config.slots.shares import Shares, parse_shares
from kuntur.model.slots import Resources

MAX_SLOTS = 4096

_LEAST = {"Cpus": 1, "Memory": 1, "Disk": 1}
_NOUNS = {"Cpus": "cores", "Memory": "MiB of memory", "Disk": "KiB of disk"}
_SOURCES = {"Cpus": "NUM_CPUS", "Memory": "MEMORY", "Disk": "DISK"}


@dataclass(frozen=True)
class SlotType:
    number: int  # 0 for the equal slots of NUM_SLOTS
    count: int
    shares: Shares
    partitionable: bool

    @property
    def knob(self) -> str:
        return knobs.SLOT_TYPE.member(self.number).name

    @property
    def count_knob(self) -> str:
        return (knobs.NUM_SLOTS_TYPE.member(self.number) if self.number else knobs.NUM_SLOTS).name


@dataclass(frozen=True)
class Slot:
    number: int
    type: SlotType
    amounts: Resources = field(default_factory=dict)


def standard_totals(config: Config, free_disk_kib: int | None) -> Resources:
    """The cores, memory and disk to offer. Disk is left out if it is neither set nor measured."""
    totals = {
        "Cpus": config[knobs.NUM_CPUS],
        "Memory": max(config[knobs.MEMORY] - config[knobs.RESERVED_MEMORY], 0),
    }
    if (disk := config[knobs.DISK] or free_disk_kib) is not None:
        totals["Disk"] = max(disk - 1024 * config[knobs.RESERVED_DISK], 0)
    return totals


def lay_out(config: Config, totals: Resources, unmeasured: Collection[str] = ()) -> list[Slot]:
    """Raises a ConfigError if they do not fit. `unmeasured` resources exist, in unknown amounts."""
    known = {name.lower() for name in (*totals, *unmeasured)}
    types = _slot_types(config, known)
    if sum(slot_type.count for slot_type in types) > MAX_SLOTS:
        raise config.unusable(
            max(types, key=lambda slot_type: slot_type.count).count_knob,
            KunturError(f"makes more than {MAX_SLOTS} slots", remedy="Use a partitionable slot."),
        )
    each = [slot_type for slot_type in types for _ in range(slot_type.count)]
    slots = [Slot(number, slot_type) for number, slot_type in enumerate(each, 1)]
    for resource, total in totals.items():
        _divide(config, slots, resource, total)
    return slots


def _slot_types(config: Config, known: set[str]) -> list[SlotType]:
    counts = {
        number: config[knobs.NUM_SLOTS_TYPE.member(number)]
        for number in sorted(map(int, config.members(knobs.NUM_SLOTS_TYPE)))
    }
    for family in (knobs.NUM_SLOTS_TYPE, knobs.SLOT_TYPE):
        if config.text(name := family.member(0).name):
            problem = KunturError("is for a type that cannot be set", remedy="Number them from 1.")
            raise config.unusable(name, problem)
    types = [
        SlotType(
            number,
            count,
            _shares(config, number, known),
            bool(config[knobs.SLOT_TYPE_PARTITIONABLE.member(number)]),
        )
        for number, count in counts.items()
        if count
    ]
    if types:
        return types
    partitionable = config[knobs.SLOT_TYPE_PARTITIONABLE.member(0)] is not False
    if (count := config[knobs.NUM_SLOTS]) is None:
        count = 1 if partitionable else config[knobs.NUM_CPUS]
    return [SlotType(0, count, Shares(), partitionable)]


def _shares(config: Config, number: int, known: set[str]) -> Shares:
    knob = knobs.SLOT_TYPE.member(number)
    text = config[knob]
    try:
        shares = parse_shares(text, known)
        # A share of what is not there is nothing, so that one file can serve unlike machines.
        for name, share in shares.named.items():
            if share.amount and name not in known and name != "swap":
                raise KunturError(
                    f"asks for {name}, which this machine does not have",
                    remedy=f"Correct the name, or declare MACHINE_RESOURCE_{name}.",
                )
    except KunturError as problem:
        raise config.unusable(knob.name, problem) from None
    return shares


def _divide(config: Config, slots: list[Slot], resource: str, total: int) -> None:
    least = _LEAST.get(resource, 0)
    left, sharing = total, []
    for slot in slots:
        amount = slot.type.shares[resource].of(total)
        if amount is None:
            sharing.append(slot)
        else:
            slot.amounts[resource] = max(amount, least)
            left -= slot.amounts[resource]
    # NUM_CPUS = 0 with no slot types is a way to run no vanilla job, and not a mistake.
    is_whole_machine = len(slots) == 1 and slots[0].type.number == 0
    if left < least * len(sharing) and not is_whole_machine:
        needs = {slot.number: slot.amounts.get(resource, least) for slot in slots}
        raise _too_little(config, slots, resource, total, needs)
    for place, slot in enumerate(sharing):
        each, odd = divmod(left, len(sharing))
        # Slots of a type get equal cores and memory. A few GPUs go to the first ones.
        slot.amounts[resource] = each + (place < odd and resource not in _LEAST)


def _too_little(
    config: Config, slots: list[Slot], resource: str, total: int, needs: Mapping[int, int]
) -> ConfigError:
    """Blames the type of the first slot that does not fit."""
    left = total
    for slot in slots:
        if (left := left - needs[slot.number]) < 0:
            break
    names = [slot.type.knob, slot.type.count_knob]
    settings = [f"{name} = {text}" for name in names if (text := config.text(name))]
    where = next((config.origin(name) for name in names if config.text(name)), None)
    source = _SOURCES.get(resource, f"MACHINE_RESOURCE_{resource}")
    more = "see what `nvidia-smi` finds" if resource == GPUS else f"set {source} to offer more"
    return ConfigError(
        f"slot{slot.number} does not fit ({'; '.join(settings)}): the slots need "
        f"{sum(needs.values())} {_NOUNS.get(resource, resource)}, and the machine has {total}",
        where=where,
        remedy=f"Ask for fewer or smaller slots, or {more}.",
    )
