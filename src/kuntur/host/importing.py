"""A daemon's imports make objects that last, and collecting among them delays its start."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
