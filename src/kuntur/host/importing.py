"""Spare a daemon's start what its imports do not need."""

import contextlib
import gc
import os
from collections.abc import Iterator

_AUTHORITIES = "SSL_CERT_FILE"


@contextlib.contextmanager
def lean_imports() -> Iterator[None]:
    """Their objects last, so collecting among them is wasted. And aiohttp would load the system's
    certificate authorities, though every server that it dials here is pinned."""
    given = os.environ.get(_AUTHORITIES)
    os.environ[_AUTHORITIES] = os.devnull
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    del os.environ[_AUTHORITIES]
    os.environ.update({} if given is None else {_AUTHORITIES: given})
