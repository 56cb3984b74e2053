"""What an attempt counts against while it has its slot."""

from msgspec import Struct


class Charge(Struct, frozen=True, omit_defaults=True):
    """Stored with the attempt, so that an edit of the job cannot unbalance the sums."""
