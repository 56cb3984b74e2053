"""The mode of an output that takes the place of an earlier file."""

import stat


def as_private_as(earlier: int, mode: int) -> int:
    """A job's `mode` knows nothing of who was not to read the file on the submit side."""
    if not earlier & stat.S_IRGRP:
        mode &= ~stat.S_IRWXG
    if not earlier & stat.S_IROTH:
        mode &= ~stat.S_IRWXO
    return mode
