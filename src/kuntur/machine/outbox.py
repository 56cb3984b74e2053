"""What the worker has decided to do, for its I/O to carry out."""

from dataclasses import dataclass, field

from kuntur.machine.claims import Cancel, Fetch, Send
from kuntur.protocol.link import FromWorker
from kuntur.protocol.starter import ToStarter


@dataclass(slots=True)
class Outbox:
    """A message for a link that is down may be dropped: connecting again makes up for it."""

    to_server: list[FromWorker] = field(default_factory=list)
    to_starter: list[ToStarter] = field(default_factory=list)
    transfers: list[Fetch | Send | Cancel] = field(default_factory=list)
    notices: list[tuple[bool, str]] = field(default_factory=list)  # for the log; True: a warning
