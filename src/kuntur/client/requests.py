"""What the commands and the gateway ask of a `Pool` beyond the public API."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from kuntur.classad import ClassAd
from kuntur.client.pool import Jobs, Pool, ids_of, pages_of
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder

if TYPE_CHECKING:
    from kuntur.protocol.tokens import Identity


class Run(ClassAd):
    """The first of some jobs that differ in nothing that was asked for but their ProcIds, which
    follow each other."""

    __slots__ = ("length",)
    length: int


def runs_in(
    pool: Pool,
    jobs: Jobs | None = None,
    *,
    constraint: str | None = None,
    attributes: Sequence[str],
    limit: int | None = None,
    mine: bool = False,
) -> Iterator[Run]:
    """For counting jobs: `query`, with one ad for each run."""
    if (ids := ids_of(jobs)) is None:
        return
    request = api.Search(ids, constraint, list(attributes), limit, mine, folded=True)
    for page, clusters in pages_of(pool._transport, "/jobs/search", request):
        for place, (cluster, ad) in enumerate(page.jobs):
            run = Run.from_wire(ad, base=clusters[cluster])
            run.length = 1 + page.repeats.get(place, 0)
            yield run


def totals_of(pool: Pool) -> api.Totals:
    """It costs the same however many jobs a cluster has."""
    return pool._transport.call("GET", "/jobs/totals", None, Decoder[api.Totals](api.Totals))


def itemized_act(pool: Pool, request: api.Act) -> dict[str, api.Result]:
    """`act`, with what became of each job that it chose."""
    decode = Decoder[dict[str, api.Result]](dict[str, api.Result])
    return pool._transport.call("POST", "/jobs/act?itemize", request, decode, repeatable=False)


def caller_in(pool: Pool) -> "Identity | None":
    """Who a shared pool takes the user for. None in a personal pool."""
    if pool._transport.is_personal:
        return None
    from kuntur.client.tokens import identity

    return identity(pool._transport)
