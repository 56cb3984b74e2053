"""The table of `condor_userprio`, laid out as HTCondor's, from accounting ads."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.fields import date, duration
from kuntur.cli.condor.flags import Arguments

NO_GROUP = "<none>"


class _Column(NamedTuple):
    key: str  # an attribute, or a name for what is worked out from them
    width: int
    above: str
    below: str
    flags: str  # those that show it, besides -all


_QUOTAS = (
    _Column("EffectiveQuota", 9, "Effective", "Quota", "quotas"),
    _Column("ConfigQuota", 9, "Config", "Quota", "quotas most"),
    _Column("SurplusPolicy", 7, "Use", "Surplus", "quotas most surplus"),
    _Column("SubtreeQuota", 9, "Subtree", "Quota", "quotas"),
)
_REQUESTED = _Column("Requested", 10, "Weighted", "Requested", "quotas most")
_OF_GROUPS = {*_QUOTAS, _REQUESTED}
_COLUMNS = (
    *_QUOTAS,
    _Column("Priority", 12, "Effective", "Priority", "priority most"),
    _Column("real", 8, "Real", "Priority", "priority"),
    _Column("PriorityFactor", 9, "Priority", "Factor", "priority most"),
    _Column("WeightedResourcesUsed", 6, "Wghted", "In Use", "usage most"),
    _Column("WeightedAccumulatedUsage", 12, "Total Usage", "(wghted-hrs)", "usage most"),
    _Column("BeginUsageTime", 16, "Usage", "Start Time", "usage"),
    _Column("LastUsageTime", 16, "Last", "Usage Time", "usage"),
    _Column("rest", 10, "Time Since", "Last Usage", "most"),
    _REQUESTED,
    _Column("Floor", 9, "Submitter", "Floor", "most"),
    _Column("Ceiling", 9, "Submitter", "Ceiling", "most"),
)
_SURPLUS = {"byquota": "ByQuota", "regroup": "Regroup", "no": "no"}


def lines(ads: list[ClassAd], arguments: Arguments, now: int, since: int) -> Iterator[str]:
    ads = [ad for ad in ads if ad.integer("LastUsageTime", 0) >= since]
    people = [ad for ad in ads if not ad["IsAccountingGroup"]]
    has_groups = any(ad["AccountingGroup"] != NO_GROUP for ad in ads)
    layout = given.name if (given := arguments.last("hierarchical", "flat", "grouporder")) else ""
    is_tree = has_groups and layout in ("", "hierarchical")
    columns = _chosen_columns(arguments, has_groups)
    groups_only = _OF_GROUPS.issuperset(columns)
    shown = [
        ad
        for ad in _in_order(ads, columns, is_tree, groups_first=layout == "grouporder")
        if (has_groups if ad["IsAccountingGroup"] else not groups_only)
    ]
    names = [_name(ad, is_tree) for ad in shown]
    footer = f"Number of users: {len(people)}"
    width = max(map(len, [footer, *names])) + 2 * is_tree

    def line(name: str, cells: list[str]) -> str:
        return " ".join([name.ljust(width), *cells])

    title = ("Name" if is_tree else "Group Name") if groups_only else "  " * is_tree + "User Name"
    rule = line("-" * width, ["-" * column.width for column in columns])
    yield f"Last Priority Update: {date(now)}"
    yield line("Group" * is_tree, [f"{column.above:^{column.width}}" for column in columns])
    yield line(title, [f"{column.below:^{column.width}}" for column in columns])
    yield rule
    for name, ad in zip(names, shown, strict=True):
        yield line(name, [_cell(ad, column, now) for column in columns])
    yield rule
    totals = ClassAd({"LastUsageTime": since, "SurplusPolicy": "byquota"})
    for key in ("WeightedResourcesUsed", "WeightedAccumulatedUsage"):
        totals[key] = sum(ad.real(key, 0.0) for ad in people)
    yield line(footer, [_cell(totals, column, now) for column in columns])


def resource_lines(slots: list[ClassAd], user: str) -> Iterator[str]:
    """A slot is charged to its job's accounting group, if it has one."""
    now = int(time.time())
    own = [ad for ad in slots if ad.string("AccountingGroup", ad.string("RemoteUser", "")) == user]
    line = "{:<30} {:>12} {:>12}".format
    yield line("Resource Name", "Start Time", "Match Time")
    yield line("-" * 13, "-" * 10, "-" * 10)
    for ad in own:
        since = ad.integer("EnteredCurrentState", now)
        yield line(ad.string("Name", ""), date(since), duration(now - since))
    yield line("-" * 13, " " + "-" * 12, " " + "-" * 12)
    yield f"Number of Resources Used: {len(own)}"


def _chosen_columns(arguments: Arguments, has_groups: bool) -> list[_Column]:
    flags = {
        g.name for g in arguments.each("all", "most", "priority", "usage", "quotas", "surplus")
    }
    with_quotas = has_groups or bool(flags & {"quotas", "surplus"})
    return [
        column
        for column in _COLUMNS
        if ("all" in flags or (flags or {"most"}) & set(column.flags.split()))
        and (with_quotas or column not in _OF_GROUPS)
    ]


def _in_order(
    ads: list[ClassAd], columns: list[_Column], is_tree: bool, *, groups_first: bool
) -> list[ClassAd]:
    by_priority = any(column.key == "Priority" for column in columns)
    key = "Priority" if by_priority else "WeightedAccumulatedUsage"
    ads = sorted(
        ads, key=lambda ad: (groups_first and not ad["IsAccountingGroup"], ad.real(key, 0.0))
    )
    if not is_tree:
        return ads
    groups = [ad["Name"] for ad in ads if ad["IsAccountingGroup"] and ad["Name"] != NO_GROUP]
    turns = {name: turn for turn, name in enumerate(groups)}
    return sorted(
        ads,
        key=lambda ad: (turns.get(ad["AccountingGroup"], len(turns)), not ad["IsAccountingGroup"]),
    )


def _name(ad: ClassAd, is_tree: bool) -> str:
    name = ad.string("Name", "")
    if not is_tree or ad["IsAccountingGroup"]:
        return name
    return "  " + name.removeprefix(f"{ad['AccountingGroup']}.")


def _cell(ad: ClassAd, column: _Column, now: int) -> str:
    key, width = column.key, column.width
    if key == "SurplusPolicy":
        text = "yes" if ad.get("Name") == NO_GROUP else _SURPLUS.get(ad.string(key, ""), "")
        return text.ljust(width)
    if key in ("BeginUsageTime", "LastUsageTime"):
        return (_full_date(when) if (when := ad.integer(key, 0)) > 0 else "").rjust(width)
    if key == "rest":
        last = ad.integer("LastUsageTime", 0)
        return ("" if last <= 0 else _duration(now - last)).rjust(width)
    if key == "real" and "Priority" in ad:
        return _fixed(ad.real("Priority", 0.0) / (ad.real("PriorityFactor", 0.0) or 1), width, 2)
    if key not in ad or (key, ad[key]) in (("Floor", 0), ("Ceiling", -1)):
        return " " * width
    value = ad.real(key, 0.0) / (3600 if key == "WeightedAccumulatedUsage" else 1)
    return _fixed(value, width, 0 if key in ("WeightedResourcesUsed", "Requested") else 2)


def _fixed(value: float, width: int, decimals: int) -> str:
    text = f"{value:{width}.{decimals}f}"
    return text if len(text) <= width else f"{value:{width}.{max(width - 6, 1)}g}"


def _full_date(when: int) -> str:
    local = time.localtime(when)
    return f"{local.tm_mon:2d}/{time.strftime('%d/%Y %H:%M', local)}"


def _duration(seconds: int) -> str:
    if seconds <= 0:
        return "<now>"
    return f"{seconds // 86400}+{seconds % 86400 // 3600:02d}:{seconds % 3600 // 60:02d}"
