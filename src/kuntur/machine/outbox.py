"""What the worker has decided to do, for its I/O to carry out."""

from dataclasses import dataclass, field

from kuntur.machine.claims import Cancel, Fetch, Send
from kuntur.protocol.link import Drain, FromWorker
from kuntur.protocol.starter import ToStarter


@dataclass(slots=True)
class Outbox:
    """Servers go by their keys. What is for one should reach it in one frame, where it fits."""

    to_server: dict[str, list[FromWorker]] = field(default_factory=dict)
    to_starter: list[ToStarter] = field(default_factory=list)
    transfers: list[Fetch | Send | Cancel] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)  # servers whose links must be closed
    drains: dict[str, Drain] | None = None  # if they changed: to be kept for the next worker
    notices: list[tuple[bool, str]] = field(default_factory=list)  # for the log; True: a warning

    def tell(self, server: str, message: FromWorker) -> None:
        self.to_server.setdefault(server, []).append(message)
