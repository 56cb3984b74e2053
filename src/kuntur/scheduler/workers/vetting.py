"""Check what a worker says, before any of it is acted on.

A number or a name that no sound worker would send raises `Breach`. Text is only cut short, since
a user's job may be its source, and must not be able to cost a machine its link.
"""

import re

from msgspec.structs import replace

from kuntur.classad import ClassAd, Expr
from kuntur.classad.scope import Budget, Scope
from kuntur.errors import KunturError
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.model.tickets import Cause, Ticket, Usage
from kuntur.protocol import link
from kuntur.protocol.link import Breach
from kuntur.scheduler.slot_ads import slot_id

_LONGEST_TEXT = 20_000
_MOST_VALUES = 100
_MOST_CORES = 100_000
_MOST_ATTRIBUTES = 5000
_MOST_EXPRESSION_TEXT = 500_000
_STEPS_PER_SLOT = 500
_CUT = re.compile(r"(_\d{1,18})?")
_SLOT = re.compile(r"[A-Za-z0-9]{1,40}")
_RESOURCE = re.compile(r"[A-Za-z_]\w{0,99}(:[^\s,]{1,200})?", re.ASCII)


def check_adverts(adverts: list[link.SlotAdvert], *, is_local: bool) -> None:
    if len({slot_id(advert.name) for advert in adverts}) < len(adverts):
        raise Breach("two of its slots have one name")
    for advert in adverts:
        _check_shape(advert, is_local=is_local)
    if not is_local:  # or it is this machine's own, and so is any mistake in its configuration
        _check_expressions(adverts)


def _check_expressions(adverts: list[link.SlotAdvert]) -> None:
    """All of a worker's together may cost about what one of a job's may."""
    texts = {str(v) for advert in adverts for v in advert.ad.values() if isinstance(v, dict)}
    if sum(map(len, texts)) > _MOST_EXPRESSION_TEXT:
        raise Breach(f"its ads' expressions have over {_MOST_EXPRESSION_TEXT:,} characters")
    budget = Budget(now=0)
    budget.steps += _STEPS_PER_SLOT * len(adverts)
    for advert in adverts:
        try:
            scope = Scope(ClassAd.from_wire(advert.ad), None, ClassAd(), budget)
            for name, stored in scope.ad.items():
                if isinstance(stored, Expr):
                    scope.resolve(name.lower(), stored)
        except (KunturError, RecursionError) as error:
            why = error.cause if isinstance(error, KunturError) else "it is nested too deeply"
            raise Breach(f"the ad of {slot_id(advert.name)} is unusable: {why}") from None


def _check_shape(advert: link.SlotAdvert, *, is_local: bool) -> None:
    slot = slot_id(advert.name)
    if not _SLOT.fullmatch(slot):
        raise Breach(f"{slot[:60]!r} cannot be the name of a slot")
    if not (is_local or advert.kind.is_vanilla):
        raise Breach(f"only the server's own machine runs {advert.kind.lower()} universe jobs")
    _check_resources(advert.capacity)
    needed = {"Cpus", "Memory", "Disk"} if advert.kind.is_vanilla else {"Jobs"}
    whole = {key.partition(":")[0] for key in advert.capacity}
    if not needed | whole <= advert.capacity.keys():
        raise Breach(f"{slot} does not say how much it has of each resource")
    if advert.capacity.get("Cpus", 0) > _MOST_CORES and not is_local:
        raise Breach(f"{slot} has more than {_MOST_CORES:,} cores")
    if advert.closed is not None:
        sound_cause(advert.closed)
    if len(advert.ad) > _MOST_ATTRIBUTES or len(amounts(advert.capacity)) > _MOST_VALUES:
        raise Breach(f"{slot} has too many attributes or resources")


def _check_resources(resources: Resources) -> None:
    for name in resources:
        if not (_RESOURCE.fullmatch(name) and name.isprintable()):
            raise Breach(f"{name[:60]!r} cannot be the name of a resource")


def check_acceptance(accepted: link.Accepted, slot: str) -> None:
    given, offered = slot_id(accepted.slot), slot_id(slot)
    if not (given.startswith(offered) and _CUT.fullmatch(given, len(offered))):
        raise Breach(f"it put a job for {slot} in {accepted.slot}")
    if len(accepted.sandbox) > _LONGEST_TEXT:
        raise Breach("the path of a sandbox is too long")


def check_grant(granted: Resources, kind: SlotKind, capacity: Resources) -> None:
    scarce = "Cpus" if kind.is_vanilla else "Jobs"
    is_complete = granted.get(scarce, 0) > 0 and ("Memory" in granted) == kind.is_vanilla
    if not is_complete or any(n > capacity.get(name, -1) for name, n in granted.items()):
        raise Breach("it granted a job what the slot does not have")


def check_attempt(attempt: AttemptId) -> None:
    if not all(0 <= number < 2**62 for number in attempt if number is not None):
        raise Breach("it named an attempt that cannot be")


def sound_usage(usage: Usage) -> Usage:
    if not (
        0 <= usage.user_seconds < 1e13
        and 0 <= usage.system_seconds < 1e13
        and 0 <= usage.peak_memory_kib < 2**53
        and 0 <= usage.disk_kib < 2**60
    ):
        raise Breach("it reported a usage that cannot be")
    return usage


def sound_text(text: str) -> str:
    return text[:_LONGEST_TEXT]


def sound_cause(cause: Cause) -> Cause:
    evidence = cause.evidence
    errno = (evidence and evidence.errno) or 0
    if not (
        0 <= cause.hold_code < 2**31 and abs(cause.hold_subcode) < 2**63 and 0 <= errno < 2**16
    ):
        raise Breach("it reported a code that cannot be")
    if evidence is not None:
        values = list(evidence.values.items())[:_MOST_VALUES]
        evidence = replace(
            evidence,
            expression=evidence.expression and sound_text(evidence.expression),
            values={name[:1000]: value[:1000] for name, value in values},
            operation=evidence.operation and sound_text(evidence.operation),
            path=evidence.path and sound_text(evidence.path),
            knob=None,  # only the server's own policy has one
        )
    elif len(cause.reason) + len(cause.remedy) <= _LONGEST_TEXT:
        return cause
    reason, remedy = sound_text(cause.reason), sound_text(cause.remedy)
    return replace(cause, reason=reason, remedy=remedy, evidence=evidence)


def sound_ticket(ticket: Ticket) -> Ticket:
    """With only the fields that are the worker's to fill in."""
    if (ending := ticket.exit) and not (
        0 <= (ending.code or 0) <= 255 and 0 <= (ending.signal or 0) <= 255
    ):
        raise Breach("it reported an exit that cannot be")
    cause, usage = sound_cause(ticket.cause), sound_usage(ticket.usage)
    return Ticket(cause, ending, usage, ticket.stderr_tail[-_LONGEST_TEXT:])
