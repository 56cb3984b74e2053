"""`kuntur users`. Not part of the public API."""

from kuntur.client.transport import Transport
from kuntur.protocol.codec import Decoder
from kuntur.protocol.users import ROUTE, Adjusted, Adjustment, Shares


def shares(transport: Transport) -> Shares:
    transport.keep_pool_running()
    return transport.call("GET", ROUTE, None, Decoder[Shares](Shares))


def adjust(transport: Transport, request: Adjustment) -> Adjusted:
    transport.keep_pool_running()
    return transport.call("POST", ROUTE, request, Decoder[Adjusted](Adjusted))
