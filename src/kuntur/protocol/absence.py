"""The machines that have jobs but no link, for `kuntur status`."""

from msgspec import Struct

ROUTE = "/machines/absent"


class Absence(Struct, frozen=True):
    """In seconds from now, so that the asker's clock does not matter."""

    machine: str
    jobs: int
    lost_for: float
    first_lease_left: float
