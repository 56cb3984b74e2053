"""The requests of `kuntur status` and `kuntur drain`. Not part of the public API."""

from typing import TYPE_CHECKING

from kuntur.client.transport import Transport
from kuntur.protocol import absence
from kuntur.protocol.absence import Absence
from kuntur.protocol.codec import Decoder

if TYPE_CHECKING:
    from kuntur.protocol.draining import Drain, Drained


def absent_machines(transport: Transport) -> list[Absence]:
    return transport.call("GET", absence.ROUTE, None, Decoder[list[Absence]](list[Absence]))


def drain(request: "Drain") -> "Drained":
    from kuntur.protocol.draining import ROUTE, Drained  # which loads all the workers' messages

    transport = Transport.find()
    transport.keep_pool_running()
    return transport.call("POST", ROUTE, request, Decoder[Drained](Drained))
