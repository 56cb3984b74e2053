"""`kuntur drain`. Not part of the public API."""

from kuntur.client.transport import Transport
from kuntur.protocol.codec import Decoder
from kuntur.protocol.draining import ROUTE, Drain, Drained


def drain(request: Drain) -> Drained:
    transport = Transport.find()
    transport.keep_pool_running()
    return transport.call("POST", ROUTE, request, Decoder[Drained](Drained))
