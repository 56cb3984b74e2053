"""`kuntur status`."""

import sys
import time
from collections.abc import Iterator, Sequence

import click
from msgspec import structs

from kuntur.classad import ClassAd, is_true, parse
from kuntur.cli import listing, options, output, progress, words
from kuntur.cli.tables import Column, print_table
from kuntur.client.locating import service_home
from kuntur.client.machines import absent_machines
from kuntur.client.pool import connect
from kuntur.protocol.absence import Absence

_STANDARD = ("Cpus", "Memory", "Disk")
_PER_MEBIBYTE = {"Memory": 1, "Disk": 1024}
_EVERYDAY = ("Unclaimed/Idle", "Claimed/Idle", "Claimed/Busy")
_STYLES: dict[str, output.Style] = {
    "Claimed/Busy": "green",
    "Claimed/Suspended": "yellow",
    "Owner/Idle": "yellow",
    "Drained/Idle": "yellow",
    "Drained/Retiring": "yellow",
    "set": "red",
}
_RUNTIMES = {"HasSingularity": "SingularityVersion", "HasDocker": "DockerVersion"}
_NAMES_SHOWN = 3


@click.command("status")
@options.constraint
@options.attributes
@options.limit
@options.as_json
def command(
    constraint: str | None, attributes: list[str] | None, limit: int | None, as_json: bool
) -> None:
    """Show the machines' slots, what each is doing, and why.

    By default a machine has one slot, from which a slot is cut for each job, and its row says how
    much jobs have taken of it. Beneath the table is why any slot takes no jobs, what other servers'
    jobs hold, which machines are out of contact, what enforces jobs' limits, and which container
    runtimes work. --json prints the whole ads.

    \b
    Examples:
      kuntur status
      kuntur status -c PartitionableSlot    leave out the jobs' own slots
      kuntur status -a Name,Cpus,Memory
      kuntur status -c 'SlotType == "Dynamic"' --json
    """
    pool = connect()
    # First, since it starts a worker that has gone, whose slots then belong in the table.
    jobs = None if as_json or attributes else pool.wait(timeout=0)
    slots = pool.slots()
    chosen = slots
    if constraint is not None:
        chosen = [slot for slot in slots if is_true(parse(constraint).evaluate(slot))]
    chosen = chosen[:limit]
    if jobs is None:
        listing.print_ads(chosen, attributes, as_json=as_json)
        return
    if chosen:
        _print_slots(chosen)
        _print_reasons(chosen)
    else:
        output.say("No slot meets the constraint." if slots else "No machine is connected.")
    transport = pool._transport
    _print_absent(absent_machines(transport))
    unfinished = structs.replace(jobs, succeeded=0, failed=0, removed=0)
    output.say(f"\nPool: {transport.home.path if transport.is_personal else transport.name}")
    output.say(f"Jobs: {progress.counts(unfinished) or 'none'}")
    if transport.is_personal and service_home("worker").is_joined():
        output.say("This is your own pool, not the worker's. `kuntur login` leads to that one.")
    for line in _abilities(chosen):
        output.say(output.wrapped(sys.stdout, output.printable(line), ""))


def _print_slots(slots: Sequence[ClassAd]) -> None:
    resources = list(dict.fromkeys([*_STANDARD, *(r for slot in slots for r in _resources(slot))]))
    columns = [
        Column("SLOT", elastic=True),
        Column("STATE", styles=_STYLES),
        Column("JOB", optional=True),
        *(Column(resource.upper(), right=True, optional=True) for resource in resources),
    ]
    rows = (
        [
            slot.string("Name", ""),
            "set aside" if _is_set_aside(slot) else _state(slot),
            _occupant(slot),
            *(_amount(slot, resource) for resource in resources),
        ]
        for slot in slots
    )
    print_table(columns, rows)
    has_shares = any(slot.boolean("PartitionableSlot", False) for slot in slots)
    if has_shares and output.is_terminal(sys.stdout):
        output.say("(A/B: jobs have taken A of B.)", "dim")


def _print_absent(machines: Sequence[Absence]) -> None:
    for machine, jobs, lost_for, left in map(structs.astuple, machines):
        name, since = output.printable(machine), words.duration(lost_for)
        output.say(f"\n{name} has been out of contact for {since}:", "yellow")
        lease = "Its lease" if jobs == 1 else "The first of their leases"
        fate = f"{lease} ends in {words.duration(left)}; then the job is tried again."
        text = f"{words.count(jobs)} may still be running there. {fate}"
        output.say(output.wrapped(sys.stdout, text, "  "))


def _resources(slot: ClassAd) -> list[str]:
    return [name for name in slot.string("MachineResources", "").split() if name != "Swap"]


def _state(slot: ClassAd) -> str:
    return f"{slot.string('State', '')}/{slot.string('Activity', '')}"


def _is_set_aside(slot: ClassAd) -> bool:
    return "SetAsideReason" in slot and not slot.string("JobId", "")


def _occupant(slot: ClassAd) -> str:
    if not slot.boolean("PartitionableSlot", False):
        job = slot.string("JobId", "other server" if slot.get("OtherServersCpus") else "")
        return f"{job} node {slot.integer('JobNode', 0)}" if "JobNode" in slot else job
    nodes = slot.integer("NumJobNodes", 0)
    counts = {"job": slot.integer("NumDynamicSlots", 0) - nodes, "node": nodes}
    return ", ".join(words.count(number, noun) for noun, number in counts.items() if number)


def _amount(slot: ClassAd, resource: str) -> str:
    """For a partitionable slot, what jobs have taken and the whole; for another, what it has."""
    own = slot.real(resource, 0.0)
    is_shared = slot.boolean("PartitionableSlot", False)
    total = slot.real(f"TotalSlot{resource}", own) if is_shared else own
    if not total:
        return ""
    taken = max(total - own - slot.real(f"KeptForOthers{resource}", 0.0), 0)
    if (per_mebibyte := _PER_MEBIBYTE.get(resource)) is None:
        return f"{taken:,.0f}/{total:,.0f}" if is_shared else f"{total:,.0f}"
    size = total / per_mebibyte
    return words.share(taken / per_mebibyte, size) if is_shared else words.size(size)


def _print_reasons(slots: Sequence[ClassAd]) -> None:
    """Once for all the slots that share one."""
    named: dict[tuple[str, str], list[str]] = {}
    for slot in slots:
        for why in _reasons(slot):
            named.setdefault(why, []).append(slot.string("Name", ""))
    for (what, reason), names in named.items():
        subject = output.printable(_some(names))
        output.say(f"\n{subject} {words.agree(len(names), 'is', 'are')} {what}:", "yellow")
        for line in reason.split("\n"):
            output.say(output.wrapped(sys.stdout, line, "  "))


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _NAMES_SHOWN:,} more"] if len(names) > _NAMES_SHOWN else []
    return words.series(names[:_NAMES_SHOWN] + more)


def _reasons(slot: ClassAd) -> Iterator[tuple[str, str]]:
    if _is_set_aside(slot):
        left = words.duration(slot.real("SetAsideUntil", 0.0) - _now(slot) + 1)
        reason = output.printable(slot.string("SetAsideReason", ""))
        yield f"set aside for another {left}", f"{reason}\nOnce that is fixed:  kuntur reconfig"
    if slot.boolean("PartitionableSlot", False) and (held := _room(slot, "OtherServers")):
        yield "shared with other servers", f"Their jobs hold {held}."
    if kept := _room(slot, "KeptForOthers"):
        yield "keeping room for another server", f"It has the next turn, and {kept} wait for it."
    if _state(slot) not in _EVERYDAY and (reason := slot.string("StateReason", "")):
        is_drained = slot.string("State", "") == "Drained"
        remedy = "\nTo take jobs again:  kuntur drain --cancel" if is_drained else ""
        yield _state(slot), output.printable(reason) + remedy


def _now(slot: ClassAd) -> float:
    """On the server's clock."""
    return slot.real("MyCurrentTime", time.time())


def _room(slot: ClassAd, prefix: str) -> str:
    parts = []
    for resource in dict.fromkeys([*_STANDARD, *_resources(slot)]):
        if not (amount := slot.integer(f"{prefix}{resource}", 0)):
            continue
        if per_mebibyte := _PER_MEBIBYTE.get(resource):
            parts.append(f"{words.size(amount / per_mebibyte)} of {resource.lower()}")
        else:
            parts.append(
                words.count(amount, "core") if resource == "Cpus" else f"{amount} {resource}"
            )
    return output.printable(words.series(parts))


def _abilities(slots: Sequence[ClassAd]) -> Iterator[str]:
    """Once for all the machines that have the same."""
    machines = {slot.string("Machine", ""): slot for slot in slots}
    alike: dict[tuple[str, str, str], list[str]] = {}
    for name, slot in machines.items():
        found = [
            slot.string(version, has.removeprefix("Has"))
            for has, version in _RUNTIMES.items()
            if slot.boolean(has, False)
        ]
        mechanism, problem = (slot.string(n, "") for n in ("LimitsEnforcedBy", "ContainerProblem"))
        alike.setdefault((mechanism, words.series(found), problem), []).append(name)
    for (mechanism, runtimes, problem), names in alike.items():
        where = f" on {_some(names)}" if len(alike) > 1 else ""
        if mechanism:
            yield f"Limits{where}: enforced by {mechanism}"
        yield f"Containers{where}: {runtimes or 'none'}"
        if problem:
            yield f"  Not usable: {problem}"
