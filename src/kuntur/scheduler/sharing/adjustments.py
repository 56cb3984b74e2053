"""What an administrator sets for a submitter."""

import re

from msgspec.structs import replace

from kuntur.errors import PoolError
from kuntur.protocol.users import Adjusted, Adjustment
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.affiliation import affiliation
from kuntur.scheduler.sharing.submitters import LEAST_PRIORITY, Submitter

_NAME = re.compile(r"[^\s@]{1,255}(@[^\s@]{1,255})?")
_MOST_NAMES = 10_000
_LARGEST = 1e18


def adjust(scheduler: Scheduler, request: Adjustment) -> Adjusted:
    """Changes nothing unless all of it can be done."""
    shares, usage = scheduler.shares, scheduler.shares.usage
    _check(request)
    names = list(dict.fromkeys(_full_name(scheduler, name) for name in request.users))
    unknown = [name for name in names if not _has_had_jobs(scheduler, usage.submitters.get(name))]
    for name in names:
        known = usage.submitters.get(name)
        if known is None and (request.forget or request.reset_usage):
            raise PoolError(f"there is no user {name}", remedy="`kuntur users --all` lists them.")
        if request.forget and known and _is_active(scheduler, known):
            raise PoolError(
                f"{name} cannot be forgotten while it has jobs in the queue",
                remedy="Reset its usage instead, or wait until they have left.",
            )
    for name in names:
        if request.forget:
            usage.forget(usage.submitters[name])
            continue
        claim, _, domain = name.rpartition("@")
        group = affiliation(shares.rules, name, claim, domain, trusts_all=True).group
        submitter = usage.submitters.get(name) or usage.submitter(
            name, group if "." in claim else ""
        )
        usage.settle([submitter])
        _apply(request, submitter, shares.now)
        usage.save(submitter)
    shares.recount()
    return Adjusted(names, unknown)


def _check(request: Adjustment) -> None:
    if not 0 < len(request.users) <= _MOST_NAMES:
        raise PoolError(f"name from 1 to {_MOST_NAMES:,} users")
    bounds = (
        ("factor", request.factor, 1),
        ("floor", request.floor, 0),
        ("ceiling", request.ceiling, 0),
        ("real priority", request.real_priority, LEAST_PRIORITY),
    )
    for what, value, least in bounds:
        if isinstance(value, int | float) and not least <= value <= _LARGEST:
            raise PoolError(
                f"a {what} cannot be {value:g}", remedy=f"Give one from {least} to {_LARGEST:g}."
            )


def _full_name(scheduler: Scheduler, name: str) -> str:
    shares = scheduler.shares
    if not (_NAME.fullmatch(name) and name.isprintable()):
        remedy = "Write NAME, NAME@DOMAIN or GROUP.NAME, as `kuntur users` shows it."
        raise PoolError(f"{name[:100]!r} is not a user's name", remedy=remedy)
    full = name if "@" in name else f"{name}@{scheduler.identity.uid_domain}"
    if full in shares.usage.submitters:
        return full
    claim, _, domain = full.rpartition("@")
    if claim.lower() in shares.rules.groups:
        raise PoolError(
            f"{claim} is a group, not a user",
            remedy=f"Name {claim}.USER, or set GROUP_PRIO_FACTOR_{claim} or GROUP_QUOTA_{claim}.",
        )
    return affiliation(shares.rules, full, claim, domain, trusts_all=True).submitter


def _is_active(scheduler: Scheduler, submitter: Submitter) -> bool:
    return submitter in scheduler.queue.idle.of_submitter or submitter.running > 0


def _has_had_jobs(scheduler: Scheduler, submitter: Submitter | None) -> bool:
    return bool(submitter and (submitter.record.last_used or _is_active(scheduler, submitter)))


def _apply(request: Adjustment, submitter: Submitter, now: float) -> None:
    changes: dict[str, float | None] = {}
    if request.reset_usage:
        changes |= {"priority": LEAST_PRIORITY, "accumulated": 0.0, "first_used": now}
    if request.real_priority is not None:
        changes["priority"] = request.real_priority
    settings = {"factor": request.factor, "floor": request.floor, "ceiling": request.ceiling}
    for name, value in settings.items():
        if value is not None:
            changes[name] = None if isinstance(value, str) else value
    submitter.record = replace(submitter.record, **changes)
