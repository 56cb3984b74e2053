"""Kuntur, a high-throughput batch system. Start with `connect`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kuntur.client.fetching import Fetched
    from kuntur.client.pool import Pool, Submission, connect
    from kuntur.errors import ConfigError, KunturError, PoolError, SubmitError
    from kuntur.model.ids import JobId
    from kuntur.protocol.api import Outcome, Progress
    from kuntur.protocol.why import Explanation

__version__ = "0.1.0"

__all__ = [
    "ConfigError",
    "Explanation",
    "Fetched",
    "JobId",
    "KunturError",
    "Outcome",
    "Pool",
    "PoolError",
    "Progress",
    "Submission",
    "SubmitError",
    "connect",
]

_PUBLIC_MODULES = (
    "errors",
    "model.ids",
    "protocol.api",
    "client.pool",
    "protocol.why",
    "client.fetching",
)


def __getattr__(name: str) -> object:
    # Loaded on first use, or the starter and every command would pay for the whole client.
    if name in __all__:
        for module in _PUBLIC_MODULES:
            if (
                value := getattr(importlib.import_module(f"kuntur.{module}"), name, None)
            ) is not None:
                return value
    raise AttributeError(f"module 'kuntur' has no attribute {name!r}")
