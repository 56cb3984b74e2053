"""The answer to a request for events. Apart from `api`, which every command imports."""

from msgspec import Struct

from kuntur.model.events import JobEvent


class EventPage(Struct, frozen=True):
    """Ask again with `after=cursor` for more. `settled` is as in `Progress`."""

    events: list[JobEvent]
    cursor: int
    caught_up: bool
    settled: bool
