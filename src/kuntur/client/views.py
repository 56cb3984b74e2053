"""For `kuntur web`, `kuntur q` and `kuntur doctor`. Not part of the public API."""

from kuntur.client.transport import Transport
from kuntur.protocol.codec import Decoder
from kuntur.protocol.views import Batch, BatchList, Overview, Visit

MOST_BATCHES = 1000


def page_address(transport: Transport) -> str:
    """A user who has a token opens the page with that."""
    if (remote := transport.remote) is not None:
        overview(transport)  # which tells of a bad token, and finds the active server
        return f"https://{remote.addresses[0]}/#token={remote.token.text()}"
    transport.keep_pool_running()
    return transport.call("POST", "/page", None, Decoder[Visit](Visit)).url


def overview(transport: Transport) -> Overview:
    return transport.call("GET", "/overview?seconds=1", None, Decoder[Overview](Overview))


def batches(transport: Transport, *, mine: bool, limit: int | None = MOST_BATCHES) -> BatchList:
    """The first `limit`, or with None all."""
    found: list[Batch] = []
    after = ""
    while True:
        room = MOST_BATCHES if limit is None else min(max(limit - len(found), 1), MOST_BATCHES)
        page = _batches(transport, f"limit={room}&mine={mine}&after={after}")
        found += page.batches
        if page.next is None or (limit is not None and len(found) >= limit):
            return BatchList(found[:limit], page.next, page.queued)
        after = page.next


def ended_batches(transport: Transport, *, mine: bool, limit: int) -> list[Batch]:
    """The latest first."""
    return _batches(transport, f"ended=true&mine={mine}&limit={limit}").batches


def batch(transport: Transport, number: int) -> Batch | None:
    """By one of its queued clusters, or by its id, which also finds one that ended lately."""
    return next(iter(_batches(transport, f"batch={number}").batches), None)


def _batches(transport: Transport, query: str) -> BatchList:
    return transport.call("GET", f"/batches?{query}", None, Decoder[BatchList](BatchList))
