"""Queries of the collector. The answer is one message: 1 and an ad for each that fits, then 0."""

from collections.abc import Callable, Iterator
from itertools import islice

from kuntur.cedar import wire
from kuntur.cedar.ads import narrowed, packed, projection_in, read_ad
from kuntur.cedar.visit import Visit
from kuntur.classad import ClassAd, is_true
from kuntur.client import daemon_ads
from kuntur.client.pool import Pool
from kuntur.formats.config import knobs
from kuntur.formats.version import condor_platform

KINDS_BY_COMMAND = {
    5: "Machine",
    6: "Scheduler",
    7: "DaemonMaster",
    12: "Submitter",
    20: "Collector",
    50: "Negotiator",
    # The request names the kinds. There are no ads of the other daemons that these ask for.
    **dict.fromkeys((9, 43, 46, 48, 53, 56, 71, 74, 78), ""),
}
"""Each command, and the `MyType` that it asks for."""

_SOURCES: dict[str, Callable[[Pool], list[ClassAd]]] = {
    "machine": daemon_ads.slots,
    "slot": daemon_ads.slots,
    "startd": daemon_ads.start_daemons,
    "startdaemon": daemon_ads.start_daemons,
    "scheduler": daemon_ads.schedd,
    "daemonmaster": daemon_ads.masters,
    "submitter": daemon_ads.submitters,
    "collector": daemon_ads.collector,
    "negotiator": daemon_ads.negotiator,
    "any": daemon_ads.everything,
}
_SERVED_HERE = ("Scheduler", "Collector", "Negotiator", "Submitter")
_ADDRESSES = ("MyAddress", "ScheddIpAddr", "CollectorIpAddr")


def query(visit: Visit, kind: str) -> None:
    """Raises KunturError, for which the protocol has no words: the client sees a broken link."""
    request = read_ad(visit.channel.receive())
    named = request.string("TargetType", "").replace(",", " ").split()
    kinds = {each.lower(): None for each in named or [kind or "Any"]}
    for each in kinds:
        for ad in _fitting(visit, request, each):
            visit.channel.write(wire.integer(1), packed(ad))
    visit.channel.send(wire.integer(0))


def _fitting(visit: Visit, request: ClassAd, kind: str) -> Iterator[ClassAd]:
    """In a query for several kinds, each may have a constraint, projection and limit of its own."""
    requirements, projection, limit = (
        kind + name if kind + name in request else name
        for name in ("Requirements", "Projection", "LimitResults")
    )
    ads = [_addressed(visit, ad) for ad in _SOURCES[kind](visit.pool)] if kind in _SOURCES else []
    if requirements in request:
        ads = [ad for ad in ads if is_true(request.evaluate(requirements, target=ad))]
    names, most = projection_in(request, projection), request.integer(limit, 0)
    names = names and [*names, "MyType", "TargetType"]
    return (narrowed(ad, names) for ad in islice(ads, most if most > 0 else None))


def _addressed(visit: Visit, ad: ClassAd) -> ClassAd:
    if ad.get("MyType") in _SERVED_HERE:
        ad.update({name: visit.address for name in _ADDRESSES if name in ad})
        ad["CondorPlatform"] = condor_platform(visit.config[knobs.ARCH])
    return ad
