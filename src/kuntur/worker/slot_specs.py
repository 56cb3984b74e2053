"""Make each slot's ad, capacity and policy from the layout that the configuration asks for."""

from collections.abc import Sequence

from kuntur.classad import ClassAd, Expr, all_of, is_true, parse
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs
from kuntur.formats.config.slots.layout import Slot, lay_out
from kuntur.formats.config.slots.overrides import SlotConfig
from kuntur.formats.config.slots.resources import GPUS, Resource
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Resources, SlotKind, device_attribute, device_key

DEFAULT_VACATE_SECONDS = 600

# What the machine does where `SlotSpec.policy` says nothing.
_DEFAULTS = {
    "IS_OWNER": False,
    "WANT_SUSPEND": False,
    "SUSPEND": False,
    "CONTINUE": True,
    "PREEMPT": False,
    "WANT_VACATE": True,
    "KILL": False,
    "WANT_HOLD": False,
    "MaxJobRetirementTime": 0,
    "MachineMaxVacateTime": DEFAULT_VACATE_SECONDS,
}
_ADVERTISED = (knobs.MAX_JOB_RETIREMENT_TIME.name, knobs.MACHINE_MAX_VACATE_TIME.name)


def vanilla_slots(
    config: Config,
    common: ClassAd,
    standard: Resources,
    resources: Sequence[Resource],
    requirements: Sequence[Expr],
) -> list[SlotSpec]:
    """`common` is what every slot's ad starts from, and `requirements` go after START."""
    slots = lay_out(config, standard | {resource.name: resource.amount for resource in resources})
    assigned = {resource.name: _assign_devices(config, slots, resource) for resource in resources}
    specs = []
    for slot in slots:
        own = SlotConfig(config, slot)
        kind = SlotKind.PARTITIONABLE if slot.type.partitionable else SlotKind.STATIC
        name = f"slot{slot.number}@{common['Machine']}"
        ad = common.copy()
        ad.update(own.attributes())
        ad.update(Name=name, SlotType=kind.value, SlotID=slot.number, SlotTypeID=slot.type.number)
        ad.update(slot.amounts, TotalSlots=len(slots))
        ad.update({f"TotalSlot{resource}": amount for resource, amount in slot.amounts.items()})
        of_memory = slot.amounts["Memory"] / max(standard["Memory"], 1)
        ad["VirtualMemory"] = int(common.integer("TotalVirtualMemory", 0) * of_memory)
        capacity = {key: amount for key, amount in slot.amounts.items() if amount or key != GPUS}
        for resource in resources:
            devices = assigned[resource.name][slot.number]
            capacity.update({device_key(resource.name, device): 1 for device in devices})
            _describe_devices(ad, resource, devices)
        if slot.type.partitionable:
            ad["PartitionableSlot"] = True
            ad["ConsumptionCpus"] = own[knobs.MODIFY_REQUEST_EXPR_REQUESTCPUS]
            ad["ConsumptionMemory"] = own[knobs.MODIFY_REQUEST_EXPR_REQUESTMEMORY]
            ad["ConsumptionDisk"] = own[knobs.MODIFY_REQUEST_EXPR_REQUESTDISK]
        _add_matching(ad, own, requirements)
        specs.append(SlotSpec(name, kind, ad, capacity, _policy(ad, own)))
    return specs


def _add_matching(ad: ClassAd, own: SlotConfig, requirements: Sequence[Expr]) -> None:
    # START's own clauses, and not its name, so that a refusal quotes the one that failed.
    start = ad["Start"] = own[knobs.START]
    is_open = start == parse("true")
    clauses = [*([] if is_open and requirements else [start]), *requirements]
    ad["Requirements"] = all_of(*clauses)
    if (rank := own[knobs.RANK]) is not None:
        ad["Rank"] = rank


def _policy(ad: ClassAd, own: SlotConfig) -> ClassAd:
    """Those that jobs may test, or that other expressions name, also go into the ad."""
    everything = ClassAd(
        {knob.name: _folded(own[knob]) for knob in knobs.WORKER_POLICY if own[knob] is not None},
        base=ad,
    )
    expressions = [value for value in everything.values() if isinstance(value, Expr)]
    named = {name for expr in expressions for name in expr.references.bare | expr.references.my}
    policy = ClassAd()
    for name, value in everything.own_items():
        if name in _ADVERTISED or name.lower() in named:
            ad[name] = value
        if isinstance(value, Expr) or value != _DEFAULTS.get(name):
            policy[name] = value
    return policy


def _folded(expr: Expr) -> Expr | int | float:
    """`10 * 60` is 600, so that a default is known however it is written."""
    names = expr.references
    if names.bare or names.my or names.target or names.volatile or names.dynamic:
        return expr
    value = expr.evaluate()
    return value if isinstance(value, int | float) else expr


def _assign_devices(config: Config, slots: list[Slot], resource: Resource) -> dict[int, list[str]]:
    """The ids for each slot number. Slots with a constraint choose first."""
    free = resource.online()
    assigned: dict[int, list[str]] = {}
    for slot in sorted(slots, key=lambda slot: slot.type.shares[resource.name].constraint is None):
        share, amount = slot.type.shares[resource.name], slot.amounts[resource.name]
        chosen = [
            device
            for device in free
            if share.constraint is None
            or is_true(share.constraint.evaluate(resource.devices[device]))
        ][:amount]
        if share.constraint is not None and len(chosen) < amount:
            if share.amount:
                raise config.unusable(
                    slot.type.knob,
                    KunturError(
                        f"leaves slot{slot.number} with {len(chosen)} of its {amount} "
                        f"{resource.name}: no other meets {share.constraint}",
                        remedy="Ask for fewer, or loosen the constraint.",
                    ),
                )
            slot.amounts[resource.name] = len(chosen)
        assigned[slot.number] = chosen
        free = [device for device in free if device not in chosen]
    return assigned


def _describe_devices(ad: ClassAd, resource: Resource, devices: list[str]) -> None:
    """A nested ad for each, and what they all have in common as `GPUs_Capability` and the like."""
    described = [resource.devices[device] for device in devices]
    for device, properties in zip(devices, described, strict=True):
        ad[device_attribute(resource.name, device)] = properties.copy()
    prefixes = [f"{resource.name}_", *(["CUDA"] if resource.name == GPUS else [])]
    for name, value in described[0].items() if described else ():
        if name != "Id" and all(properties.get(name) == value for properties in described):
            for prefix in prefixes:
                ad.setdefault(prefix + name, value)
