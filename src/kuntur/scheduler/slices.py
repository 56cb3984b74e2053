"""Long work is a generator. At each `yield` the server may pause it, and the queue may change."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Sliced = Generator[None, None, T]
