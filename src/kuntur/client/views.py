"""For `kuntur web`, `kuntur q --watch` and `kuntur doctor`. Not part of the public API."""

from collections.abc import Iterator

from kuntur.client.transport import Transport
from kuntur.protocol.codec import Decoder
from kuntur.protocol.views import Batch, BatchList, Overview, Visit


def page_address(transport: Transport) -> str:
    """A user who has a token opens the page with that."""
    if (remote := transport.remote) is not None:
        overview(transport)  # which tells of a bad token, and finds the active server
        return f"https://{remote.addresses[0]}/#token={remote.token.text()}"
    transport.keep_pool_running()
    return transport.call("POST", "/page", None, Decoder[Visit](Visit)).url


def overview(transport: Transport) -> Overview:
    return transport.call("GET", "/overview?seconds=1", None, Decoder[Overview](Overview))


def batches(transport: Transport, *, mine: bool, holding: int | None = None) -> Iterator[Batch]:
    """`holding` is a cluster of the one batch that is wanted."""
    route = f"/batches?limit=1000&mine={mine}" + f"&batch={holding}" * (holding is not None)
    after: str | None = ""
    while after is not None:
        page = transport.call("GET", f"{route}&after={after}", None, Decoder[BatchList](BatchList))
        yield from page.batches
        after = page.next
