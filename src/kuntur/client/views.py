"""For `kuntur web`, `kuntur q --watch` and `kuntur doctor`. Not part of the public API."""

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


def batches(transport: Transport, *, mine: bool, holding: int | None = None) -> list[Batch]:
    """The first MOST_BATCHES. `holding` is a cluster of the one batch that is wanted."""
    route = f"/batches?limit={MOST_BATCHES}&mine={mine}"
    route += f"&batch={holding}" * (holding is not None)
    return transport.call("GET", route, None, Decoder[BatchList](BatchList)).batches
