"""Spare a command Python's garbage collector, which would take a fifth of a short one's time."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # more than a command's imports make


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or every module is taken apart just before the process ends
