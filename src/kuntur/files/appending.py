"""Append to users' event logs, exactly once even across a crash."""

import contextlib
import mmap
import os
from collections.abc import Sequence


def append(path: str, data: bytearray) -> None:
    """Removes from `data` what was written, so after a failure it holds just what is missing."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
    descriptor = os.open(path, flags, 0o666)
    try:
        while data:
            del data[: os.write(descriptor, data)]
    finally:
        os.close(descriptor)


def still_missing(path: str, written: Sequence[bytes], doubtful: Sequence[bytes]) -> bytes:
    """What is left to append of `doubtful`, entries that a crashed server may have written.

    They were written in order, so those in the file are a prefix, and the last may be torn. Two
    entries of the same second can be the same text, so `written` gives those just before.
    """
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            log = stack.enter_context(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        except (OSError, ValueError):  # absent, empty or not a file
            return b"".join(doubtful)
        position = 0
        for entry in written:
            if (found := log.find(entry, position)) >= 0:
                position = found + len(entry)
        for index, entry in enumerate(doubtful):
            if (found := log.find(entry, position)) < 0:
                tail = log[max(position, len(log) - len(entry)) :]
                torn = next(n for n in range(len(tail), -1, -1) if tail.endswith(entry[:n]))
                return b"".join(doubtful[index:])[torn:]
            position = found + len(entry)
        return b""
