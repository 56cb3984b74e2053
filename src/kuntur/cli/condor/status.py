"""`condor_status`."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, Expr, all_of, is_true, parse
from kuntur.cli.condor import status_columns as columns
from kuntur.cli.condor import status_totals as totals
from kuntur.cli.condor.addressing import ONLY_POOL, check_pool
from kuntur.cli.condor.fields import Source
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.output import OUTPUT_FLAGS, chosen_printer, print_table
from kuntur.cli.condor.selection import expression
from kuntur.client import daemon_ads as ads_of
from kuntur.client.pool import Pool, connect

SYNTAX = Syntax(
    "condor_status",
    "[MACHINE | SLOT]...",
    "List the pool's slots, or its submitters or server.",
    [
        Flag("constraint", 3, "EXPR", "only ads for which the expression is true"),
        Flag("limit", 2, "N", "at most N ads"),
        Flag("sort", 2, "EXPR", "in order of this value; may be repeated"),
        Flag("startd", 4, "", "the slots (the default)", aliases=(("slots", 2),)),
        Flag("avail", 2, "", "only slots that have room for a job"),
        Flag("claimed", 2, "", "only claimed slots, and by whom"),
        Flag("run", 1, "", "the server's running jobs; after -startd, the same as -claimed"),
        Flag("state", 4, "", "each slot's state and activity, and since when"),
        Flag("server", 2, "", "each slot's memory and disk"),
        Flag("gpus", 3, "", "only slots that have GPUs"),
        Flag("compact", 3, "", "a line for each machine"),
        Flag("nocompact", 5, "", "a line for each slot (the default)"),
        Flag("submitters", 4, "", "each user's counts of jobs"),
        Flag("schedd", 2, "", "the server's counts of jobs"),
        Flag("collector", 3, "", "the server's counts of jobs and slots"),
        Flag("negotiator", 1, "", "the server's name"),
        Flag("master", 1, "", "the machines that have a worker"),
        Flag("any", 2, "", "all of these kinds of ad"),
        Flag("totals", 1, "", "only the totals"),
        Flag("ads", 2, "FILE", "list the ads in FILE, or -, and not the pool's", "FORM"),
        *(flag._replace(shortest=1) if flag.name == "xml" else flag for flag in OUTPUT_FLAGS),
        ONLY_POOL,
    ],
    missing="""absent annex-name annex-slots broken ckptsrvr cod data debug defrag diagnose direct
        expert generic grid group-by healthy java license lvm merge multiple natural offline
        print-format aaf snapshot statistics storage subsystem target vm world""",
    examples=["-compact", "-avail -af Name Cpus Memory", "-constraint 'GPUs > 0' -long"],
)


class _View(NamedTuple):
    ads: Callable[[Pool], list[ClassAd]]
    layout: Sequence[columns.AdColumn]
    summary: totals.Totals | None = None
    constraint: str = "true"


_VIEWS = {
    "startd": _View(ads_of.slots, columns.SLOTS, totals.SLOTS),
    "avail": _View(
        ads_of.slots, columns.SLOTS, totals.SLOTS, 'State == "Unclaimed" && Cpus > 0 && Memory > 0'
    ),
    "claimed": _View(ads_of.slots, columns.CLAIMED, totals.CLAIMED, 'State == "Claimed"'),
    "state": _View(ads_of.slots, columns.STATES, totals.STATES),
    "server": _View(ads_of.slots, columns.SERVERS, totals.SERVERS),
    "gpus": _View(ads_of.slots, columns.GPUS, totals.SLOTS, "GPUs > 0 || TotalSlotGPUs > 0"),
    "submitters": _View(ads_of.submitters, columns.SUBMITTERS, totals.SUBMITTERS),
    "schedd": _View(ads_of.schedd, columns.SCHEDDS, totals.SCHEDDS),
    "run": _View(ads_of.schedd, columns.SCHEDDS_RUNNING),
    "collector": _View(ads_of.collector, columns.COLLECTORS),
    "negotiator": _View(ads_of.negotiator, columns.NEGOTIATORS),
    "master": _View(ads_of.masters, columns.MASTERS),
    "any": _View(ads_of.everything, columns.ANY),
}


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    mode = _mode(arguments)
    view = _VIEWS[mode]
    shape = arguments.last("compact", "nocompact")
    is_compact = view.ads is ads_of.slots and shape is not None and shape.name == "compact"
    if is_compact:
        view = _compact(view, mode)
    constraints = [expression(text, "constraint") for text in arguments.values("constraint")]
    constraint = all_of(parse(view.constraint), *constraints)
    order = [Source(text) for text in arguments.values("sort")]
    custom = chosen_printer(arguments, of_jobs=False)
    limit = arguments.integer("limit")
    if limit is not None and limit < 1:
        raise SYNTAX.misuse("-limit must be 1 or more")

    ads = [ad for ad in _named(arguments, view, mode) if _meets(ad, constraint)]
    ads.sort(key=lambda ad: ([_rank(key, ad) for key in order], _natural_place(ad)))
    ads = ads[:limit]
    if custom:
        custom.print(ads)
    elif ads:
        if "totals" not in arguments:
            shown = _by_machine(ads) if is_compact else ads
            rows = ([entry.cell(ad) for entry in view.layout] for ad in shown)
            print_table([entry.column for entry in view.layout], rows, arguments, gap=True)
        if view.summary:
            view.summary.print(_with_children(ads) if is_compact else ads)
    return 0


def _mode(arguments: Arguments) -> str:
    modes = {given.name for given in arguments.each(*_VIEWS)}
    if "run" in modes and modes & {"startd", "claimed"}:
        modes = modes - {"run"} | {"claimed"}
    if "run" in modes:
        modes.discard("schedd")
    if any(_VIEWS[mode].ads is ads_of.slots for mode in modes - {"startd"}):
        modes.discard("startd")
    if len(modes) > 1:
        raise SYNTAX.misuse("-{} cannot be used with -{}".format(*sorted(modes)))
    return modes.pop() if modes else "startd"


def _compact(view: _View, mode: str) -> _View:
    own = 'State == "Claimed" || NumDynamicSlots > 0' if mode == "claimed" else view.constraint
    layout = columns.GPUS_COMPACT if mode == "gpus" else columns.COMPACT
    return _View(view.ads, layout, totals.COMPACT, f"DynamicSlot =!= true && ({own})")


def _named(arguments: Arguments, view: _View, mode: str) -> list[ClassAd]:
    """With no names, all. Since no name is looked up, a host that has no ad is unknown."""
    hosts = set()
    names = [name.lower() for name in arguments.values(WORD)]
    if file := arguments.last("ads"):
        from kuntur.cli.condor.ad_files import read_ads

        ads = read_ads(file)
    else:
        check_pool(arguments)
        pool = connect()
        ads = view.ads(pool)
        if names:
            hosts = _spellings(ads_of.server_of(pool).host) | {"localhost"}
    if not names:
        return ads
    hosts.update(host for ad in ads for host in _spellings(ad.string("Machine", "")))
    for name in names:
        if "@" not in name and name not in hosts:
            raise Failure(f"condor_status: unknown host {name}")

    def is_named(ad: ClassAd) -> bool:
        own = _spellings(ad.string("Name", "")) | _spellings(ad.string("Machine", ""))
        if mode == "claimed":
            own.add(ad.string("RemoteUser", "").lower())
        return not own.isdisjoint(names)

    return list(filter(is_named, ads))


def _spellings(name: str) -> set[str]:
    """With its domain and without."""
    before, at, host = name.lower().rpartition("@")
    return {name.lower(), before + at + host.partition(".")[0]}


def _meets(ad: ClassAd, constraint: Expr) -> bool:
    try:
        return is_true(constraint.evaluate(ad))
    except EvaluationLimit as error:
        error.where = ad.string("Name", "")
        raise


def _rank(key: Source, ad: ClassAd) -> tuple[int, float, list[str | int]]:
    """What has no value comes first, then numbers, then strings."""
    value = key.value(ad)
    if isinstance(value, int | float) and not math.isnan(value):
        return 1, value, []
    return (2, 0, _natural(value)) if isinstance(value, str) else (0, 0, [])


def _natural_place(ad: ClassAd) -> tuple[list[str | int], str, list[str | int]]:
    slot = ad.string("Name", "").replace("@", " ")  # so that slot1 comes before slot1_1
    return _natural(ad.string("Machine", "")), ad.string("MyType", ""), _natural(slot)


def _natural(text: str) -> list[str | int]:
    """So that node2 comes before node10."""
    parts = re.split(r"([0-9]{1,18})", text.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _by_machine(slots: Sequence[ClassAd]) -> list[ClassAd]:
    """A machine's slots as one partitionable slot, of which each static one counts as a part."""
    machines: dict[str, list[ClassAd]] = {}
    for slot in slots:
        machines.setdefault(ads_of.worker_of(slot), []).append(slot)
    return [_folded(own) for own in machines.values()]


def _folded(slots: Sequence[ClassAd]) -> ClassAd:
    whole = [slot for slot in slots if slot.get("PartitionableSlot") is True]
    parts = [each for each in _with_children(slots) if each.get("PartitionableSlot") is not True]
    free = whole + [part for part in parts if part.get("State") == "Unclaimed"]
    ad = slots[0].copy()
    ad.update({n: sum(slot.integer(n, 0) for slot in free) for n in ("Cpus", "Memory", "GPUs")})
    ad["NumDynamicSlots"] = len(parts)
    for name in ("State", "Activity"):
        ad[f"Child{name}"] = [part.string(name, "?") for part in parts]
    ad["ChildMemory"] = [part.integer("Memory", 0) for part in parts]
    return ad


def _with_children(slots: Sequence[ClassAd]) -> list[ClassAd]:
    """The slots, and as much of their dynamic slots as they tell."""
    found = list(slots)
    for slot in slots:
        names = ("State", "Activity", "Memory")
        lists = [each for name in names if isinstance(each := slot.get(f"Child{name}"), list)]
        for values in zip(*lists, strict=False) if len(lists) == len(names) else ():
            child = ClassAd(dict(zip(names, values, strict=True)), base=slot)
            child["PartitionableSlot"] = False
            found.append(child)
    return found
