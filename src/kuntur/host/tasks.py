"""What the event loops of the server and the worker both keep going in the background."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any


class Background:
    """Keeps tasks from being collected, and lets none of them fail unnoticed."""

    def __init__(self, on_failure: Callable[[BaseException], None]) -> None:
        self._on_failure = on_failure
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_failure(error)


async def next_second() -> None:
    """Sleep until `time()` in expressions changes, which is also when deferred jobs start."""
    await asyncio.sleep(1.001 - time.time() % 1)
