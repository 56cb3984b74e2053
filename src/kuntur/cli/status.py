"""`kuntur status`."""

from collections import Counter
from collections.abc import Callable

import click
from msgspec import structs

from kuntur.classad import ClassAd, is_true, parse
from kuntur.cli import listing, options, output, progress, words
from kuntur.cli.tables import Column, print_table
from kuntur.client.pool import connect
from kuntur.host.home import Home

_COLUMNS = (
    Column("SLOT", elastic=True),
    Column("JOBS", right=True),
    Column("CPUS IN USE", right=True),
    Column("MEMORY IN USE", right=True),
    Column("DISK IN USE", right=True),
)


@click.command("status")
@options.constraint
@options.attributes
@options.limit
@options.as_json
def command(
    constraint: str | None, attributes: list[str] | None, limit: int | None, as_json: bool
) -> None:
    """Show the pool's machines, and how much of them jobs have taken.

    Each machine has one slot, from which a slot is cut for each job. The table shows those only
    if a constraint asks for them. --json prints the whole ads of both kinds.

    \b
    Examples:
      kuntur status
      kuntur status -a Name,Cpus,Memory
      kuntur status -c 'SlotType == "Dynamic"' --json
    """
    pool = connect()
    slots = pool.slots()
    chosen = slots
    if constraint is not None:
        chosen = [slot for slot in slots if is_true(parse(constraint).evaluate(slot))]
    if as_json or attributes:
        listing.print_ads(chosen[:limit], attributes, as_json=as_json)
        return
    if constraint is None:
        chosen = [slot for slot in slots if not _is_dynamic(slot)]
    busy = Counter(slot.string("Machine", "") for slot in slots if _is_dynamic(slot))
    if not print_table(_COLUMNS, (_row(slot, busy) for slot in chosen[:limit])):
        output.say("No slot meets the constraint." if slots else "No machine is connected.")
    unfinished = structs.replace(pool.wait(timeout=0), succeeded=0, failed=0, removed=0)
    output.say(f"\nPool: {Home().path}")
    output.say(f"Jobs: {progress.counts(unfinished) or 'none'}")


def _is_dynamic(slot: ClassAd) -> bool:
    return slot.boolean("DynamicSlot", False)


def _row(slot: ClassAd, busy: Counter[str]) -> list[str]:
    def in_use(resource: str, show: Callable[[float], str]) -> str:
        own = slot.real(resource, 0.0)  # what a machine's slot has left, or a job's slot was given
        if _is_dynamic(slot):
            return show(own)
        total = slot.real(f"TotalSlot{resource}", own)
        return f"{show(total - own) if total > own else 0} of {show(total)}"

    return [
        slot.string("Name", ""),
        str(1 if _is_dynamic(slot) else busy[slot.string("Machine", "")]),
        in_use("Cpus", "{:g}".format),
        in_use("Memory", words.size),
        in_use("Disk", lambda kibibytes: words.size(kibibytes / 1024)),
    ]
