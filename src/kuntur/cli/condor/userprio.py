"""`condor_userprio`: the users' priorities, and the flags that change them."""

import math
import time
from collections import defaultdict

from kuntur.classad import ClassAd, is_true
from kuntur.cli.condor import userprio_table
from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.output import OUTPUT_FLAGS, chosen_printer
from kuntur.cli.condor.selection import expression
from kuntur.client import users
from kuntur.client.pool import Pool
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.protocol.users import Adjustment, GroupShare, Shares, UserShare

_CHANGES = (
    Flag("setprio", 7, "USER N", "set the real priority"),
    Flag("setfactor", 5, "USER N", "set the priority factor"),
    Flag("setfloor", 5, "USER N", "let the user go first while below N cores"),
    Flag("setceiling", 4, "USER N", "let the user have N cores at most; -1 for no limit"),
    Flag("resetusage", 6, "USER", "wipe out past usage"),
    Flag("resetall", 6, "", "the same for everybody"),
    Flag("delete", 3, "USER", "forget the user's usage and settings"),
)

SYNTAX = Syntax(
    "condor_userprio",
    "[USER]...",
    "Show the users' priorities and usage, or as an administrator change them.",
    [
        Flag("all", 3, "", "all the columns"),
        Flag("most", 2, "", "the usual columns"),
        Flag("priority", 4, "", "the columns about priority"),
        Flag("usage", 2, "", "the columns about usage"),
        Flag("quotas", 1, "", "the columns about groups' quotas"),
        Flag("surplus", 2, "", "the column that says which groups take surplus"),
        Flag("allusers", 4, "", "also those with no job in the last day"),
        Flag("activefrom", 3, "MONTH DAY YEAR", "those with a job since then"),
        Flag("hierarchical", 2, "", "users under their groups (the default)"),
        Flag("flat", 2, "", "users and groups in one order"),
        Flag("grouporder", 6, "", "groups first, then users"),
        Flag("grouprollup", 6, "", "a group's sums include its subgroups, as they always do"),
        Flag("constraint", 1, "EXPR", "only those for whose ad the expression is true"),
        Flag("modular", 3, "", "an ad for each in -long, as it always is"),
        Flag("getreslist", 3, "USER", "the slots that the user has now"),
        *(flag for flag in OUTPUT_FLAGS if flag.name != "wide"),
        *_CHANGES,
        *POOL_FLAGS,
        Flag("negotiator", 3, "", "the same as without it", aliases=(("collector", 3),)),
    ],
    missing="""setaccum setbegin setlast duration cancelceilinglease cancelfloorlease
        cancelfactorlease legacy sortkey groupid order inputfile debug""",
    examples=["-all -allusers", "-setfactor ana@example.org 500", "-af Name Priority"],
)

_DAY = 86400
_USUAL_FACTOR = 1000


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    changes = [_change(given) for given in arguments.each(*(flag.name for flag in _CHANGES))]
    named = {name.lower() for name in arguments.values(WORD)}
    if named and changes:
        raise SYNTAX.misuse(f"unrecognized argument {arguments.values(WORD)[0]}")
    constraints = [expression(text, "constraint") for text in arguments.values("constraint")]
    printer, since = chosen_printer(arguments), _since(arguments)
    check_pool(arguments)
    transport = Transport.find()
    for request, message in changes:
        _apply(transport, request)
        print(message)
    if given := arguments.last("getreslist"):
        print(*userprio_table.resource_lines(Pool(transport).slots(), given.value), sep="\n")
    if changes or given:
        return 0
    shares = users.shares(transport)
    ads = [ad for ad in _ads(shares) if all(is_true(each.evaluate(ad)) for each in constraints)]
    ads = [ad for ad in ads if not named or _is_named(ad, named)]
    if printer:
        printer.print(ads)
    else:
        now = int(shares.when)
        print(
            *userprio_table.lines(ads, arguments, now, now - _DAY if since is None else since),
            sep="\n",
        )
    return 0


def _is_named(ad: ClassAd, names: set[str]) -> bool:
    name = ad.string("Name", "").lower()
    return name in names or name.partition("@")[0] in names


def _change(given: Given) -> tuple[Adjustment, str]:
    """With no users, the request is for all of them."""
    if given.name == "resetall":
        return Adjustment([], reset_usage=True), "The accumulated usage was reset for all users"
    name = given.value
    if "@" not in name:
        raise SYNTAX.misuse(
            "You must specify the full name of the submittor you wish to update: "
            f"{name}@DOMAIN, as `condor_userprio -allusers` shows it"
        )
    if given.name == "resetusage":
        return Adjustment([name], reset_usage=True), f"The accumulated usage of {name} was reset"
    if given.name == "delete":
        return Adjustment([name], forget=True), f"The accountant record named {name} was deleted"
    value = _number(given)
    if given.name == "setprio":
        request = Adjustment([name], real_priority=value)
        return request, f"The priority of {name} was set to {value:f}"
    if given.name == "setfactor":
        if value < 1:
            raise Failure("Priority factors must be greater than or equal to 1.")
        request = Adjustment([name], factor=value)
        return request, f"The priority factor of {name} was set to {value:f}"
    cores = int(value)
    if given.name == "setfloor":
        request = Adjustment([name], floor=cores or "default")
    else:
        request = Adjustment([name], ceiling="default" if cores == -1 else cores)
    return request, f"The {given.name.removeprefix('set')} of {name} was set to {cores}"


def _number(given: Given) -> float:
    try:
        if math.isfinite(number := float(given.values[1])):
            return number
    except ValueError:
        pass
    raise SYNTAX.misuse(f"-{given.name} needs a number, not {given.values[1]!r}")


def _apply(transport: Transport, request: Adjustment) -> None:
    if not request.users:
        names = [user.name for user in users.shares(transport).users]
        for start in range(0, len(names), 100):
            users.adjust(transport, Adjustment(names[start : start + 100], reset_usage=True))
        return
    try:
        users.adjust(transport, request)
    except PoolError as error:
        if not error.cause.startswith("there is no user"):  # who has nothing to wipe out
            raise


def _since(arguments: Arguments) -> int | None:
    if (given := arguments.last("allusers", "activefrom")) is None:
        return None
    if given.name == "allusers":
        return -1
    try:
        return int(time.mktime(time.strptime(" ".join(given.values), "%m %d %Y")))
    except (ValueError, OverflowError):
        raise SYNTAX.misuse("-activefrom needs a date, such as 12 31 2026") from None


def _ads(shares: Shares) -> list[ClassAd]:
    """HTCondor's accounting ads. It has the group `<none>` even where there is no other."""
    now = int(shares.when)
    people = [_user_ad(user, now) for user in shares.users]
    _add_fractions(shares.users, people)
    groups = [_group_ad(group, people) for group in shares.groups or [_no_group(shares)]]
    for ad in (ads := [*groups, *people]):
        ad.update({"MyType": "Accounting", "LastUpdate": now})
    return ads


def _add_fractions(shares: list[UserShare], people: list[ClassAd]) -> None:
    """What their priorities give those who have jobs, as a part of their group's machines."""
    pulls = [bool(user.running or user.idle) / user.effective_priority for user in shares]
    totals: dict[str, float] = defaultdict(float)
    for user, pull in zip(shares, pulls, strict=True):
        totals[user.group] += pull
    for user, pull, ad in zip(shares, pulls, people, strict=True):
        ad["SubmitterShare"] = pull and pull / totals[user.group]


def _usage(share: UserShare | GroupShare) -> ClassAd:
    return ClassAd(
        {
            "Name": share.name,
            "Priority": float(share.effective_priority),
            "PriorityFactor": float(share.factor),
            "ResourcesUsed": share.running,
            "WeightedResourcesUsed": float(share.in_use),
            "WeightedAccumulatedUsage": float(share.accumulated),
        }
    )


def _user_ad(user: UserShare, now: int) -> ClassAd:
    ad = _usage(user)
    ad.update(
        {
            "IsAccountingGroup": False,
            "AccountingGroup": user.group or userprio_table.NO_GROUP,
            "BeginUsageTime": int(user.first_used or 0),
            "LastUsageTime": now if user.running else int(user.last_used or 0),
            "Floor": int(user.floor or 0),
            "Ceiling": -1 if user.ceiling is None else int(user.ceiling),
            "SubmitterLimit": float(user.share),
        }
    )
    return ad


def _group_ad(group: GroupShare, people: list[ClassAd]) -> ClassAd:
    prefix = f"{group.name.lower()}."
    members = [ad for ad in people if f"{ad['AccountingGroup']}.".lower().startswith(prefix)]
    starts = filter(None, (ad.integer("BeginUsageTime", 0) for ad in members))
    surplus = "regroup" if group.regroups else "byquota" if group.accepts_surplus else "no"
    ad = _usage(group)
    ad.update(
        {
            "IsAccountingGroup": True,
            "AccountingGroup": group.name,
            "BeginUsageTime": min(starts, default=0),
            "LastUsageTime": max((ad.integer("LastUsageTime", 0) for ad in members), default=0),
            "ConfigQuota": float(group.configured_quota),
            "EffectiveQuota": float(group.own_quota),
            "SubtreeQuota": float(group.quota),
            "Requested": float(group.requested),
            "SurplusPolicy": surplus,
        }
    )
    return ad


def _no_group(shares: Shares) -> GroupShare:
    def total(field: str) -> float:
        return sum(getattr(user, field) for user in shares.users)

    real = max(total("real_priority"), 0.5)
    return GroupShare(
        name=userprio_table.NO_GROUP,
        configured_quota=0,
        is_dynamic=False,
        quota=0,
        own_quota=0,
        accepts_surplus=True,
        regroups=False,
        effective_priority=real * _USUAL_FACTOR,
        real_priority=real,
        factor=_USUAL_FACTOR,
        in_use=total("in_use"),
        share=total("share"),
        requested=0,
        running=int(total("running")),
        idle=int(total("idle")),
        accumulated=total("accumulated"),
    )
