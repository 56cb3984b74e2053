"""Turn the ads of a listing into the pages of its answer, each a short piece of work."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kuntur.classad import ClassAd, EvaluationLimit, Expr, is_true
from kuntur.classad.shortcuts import own_among
from kuntur.protocol import api
from kuntur.protocol.codec import encode
from kuntur.scheduler.likeness import deciding_names
from kuntur.scheduler.references import reads
from kuntur.server.coordinator import SLICE_SECONDS

_PAGE_SECONDS = SLICE_SECONDS / 4  # which leaves time to encode it


def pages_of(
    jobs: Iterable[tuple[int, ClassAd | None]],
    search: api.Search,
    constraint: Expr | None,
    extra: api.WireAd,
) -> Iterator[api.JobPage]:
    """Each job is its cluster and its ad, which is None if it is to be passed over."""
    test = None if constraint is None else _Test(constraint)
    projection, folder = _Projection(search.attributes, extra), _Folder()
    page, room = api.JobPage({}, []), -1 if search.limit is None else max(search.limit, 0)
    deadline = time.perf_counter() + _PAGE_SECONDS
    for cluster, ad in jobs if room else ():
        try:
            if ad is not None and (test is None or test.is_met(ad)):
                own = projection.cut(page, cluster, ad)
                if not (search.folded and folder.absorbs(page, cluster, own)):
                    page.jobs.append((cluster, own))
                if not (room := room - 1):
                    break
        except EvaluationLimit as error:
            assert ad is not None
            cause = f"cannot evaluate the constraint on {cluster}.{ad['ProcId']}: {error.cause}"
            yield replace(page, problem=api.Problem(cause, error.remedy))
            return
        if time.perf_counter() > deadline:
            yield page
            page, deadline = api.JobPage({}, []), time.perf_counter() + _PAGE_SECONDS
    yield replace(page, end=True)


def array_in_pieces(ads: Iterable[ClassAd]) -> Iterator[bytes]:
    """Together they are one JSON array."""
    parts, deadline = [b"["], time.perf_counter() + _PAGE_SECONDS
    for place, ad in enumerate(ads):
        parts += b"," if place else b"", encode(ad.to_wire())
        if time.perf_counter() > deadline:
            yield b"".join(parts)
            parts, deadline = [], time.perf_counter() + _PAGE_SECONDS
    yield b"".join([*parts, b"]"])


class _Test:
    """A constraint, which is evaluated once for the jobs that leave it to their cluster's ad."""

    def __init__(self, constraint: Expr) -> None:
        self._constraint = constraint
        self._base: ClassAd | None = None
        self._deciding: set[str] | None = None
        self._is_examined = False
        self._answer: bool | None = None

    def is_met(self, ad: ClassAd) -> bool:
        if ad.base is not self._base:
            self._base, self._deciding, self._answer = ad.base, None, None
            self._is_examined = False  # which a cluster of one job is not worth
        elif not self._is_examined and ad.base is not None:
            self._deciding = deciding_names(ad.base, (), [self._constraint])
            self._is_examined = True
        if self._deciding is None or not self._deciding.isdisjoint(ad.own_names()):
            return is_true(self._constraint.evaluate(ad))
        if self._answer is None:
            self._answer = is_true(self._constraint.evaluate(ad))
        return self._answer


class _Projection:
    """Cuts ads down to the wanted attributes and those that they refer to."""

    def __init__(self, attributes: list[str] | None, extra: api.WireAd) -> None:
        self._attributes = attributes
        self._extra = extra
        self._shared: dict[int, set[str] | None] = {}  # for each cluster sent; None: everything

    def cut(self, page: api.JobPage, cluster: int, ad: ClassAd) -> api.WireAd:
        """What the job has of its own. Its cluster's ad goes into the page, unless it was sent."""
        if cluster not in self._shared:
            assert ad.base is not None
            names = self._shared[cluster] = self._needed(ad.base)
            page.clusters[cluster] = _only(ad.base, names) | _among(self._extra, names)
        shared = self._shared[cluster]
        if shared is None:
            return ad.to_wire(own=True)
        own = own_among(ad, shared)
        if dict in map(type, own.values()):  # an expression, perhaps
            return _only(ad, self._needed(ad))
        return own

    def _needed(self, ad: ClassAd) -> set[str] | None:
        if self._attributes is None:
            return None
        found = reads(ad, names=self._attributes)
        return None if found.dynamic else found.my


class _Folder:
    """Counts a job that continues the page's last run, in place of listing it."""

    def __init__(self) -> None:
        self._expected: api.WireAd = {}

    def absorbs(self, page: api.JobPage, cluster: int, own: api.WireAd) -> bool:
        is_next = own == self._expected and bool(page.jobs) and page.jobs[-1][0] == cluster
        if is_next:
            place = len(page.jobs) - 1
            page.repeats[place] = page.repeats.get(place, 0) + 1
        else:
            self._expected = dict(own)
        if type(proc := own.get("ProcId")) is int:
            self._expected["ProcId"] = proc + 1
        return is_next


def _only(ad: ClassAd, names: set[str] | None) -> api.WireAd:
    if names is None:
        return ad.to_wire()
    return own_among(ad, names) if ad.base is None else _only(ad.base, names) | own_among(ad, names)


def _among(ad: api.WireAd, names: set[str] | None) -> api.WireAd:
    return ad if names is None else {name: ad[name] for name in ad if name.lower() in names}
