"""For `kuntur status`. Not part of the public API."""

from kuntur.client.transport import Transport
from kuntur.protocol.absence import ROUTE, Absence
from kuntur.protocol.codec import Decoder


def absent_machines(transport: Transport) -> list[Absence]:
    return transport.call("GET", ROUTE, None, Decoder[list[Absence]](list[Absence]))
