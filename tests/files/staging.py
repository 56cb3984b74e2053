"""Stage outputs as the server does, without a server."""

import contextlib

from kuntur.files.receiving import Receiver


def stage(items, staging):
    """Returns the first failure, if there was one."""
    with contextlib.closing(Receiver(staging)) as receiver:
        for item in items:
            receiver.take(item)
    return receiver.failure
