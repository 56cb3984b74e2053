"""Brief pieces of blocking work, done in a row on one thread.

With a thread each, they would hand the interpreter back and forth at every system call, which costs
more than the work. But what has waited for a moment does get a thread of its own, so a slow disk is
used in parallel, and a piece that hangs keeps no other waiting.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Work that goes to the end of the row at each `yield`, so that the others can catch up."""

_Piece = tuple[float, Steps[Any], Callable[[Any], None], Callable[[Exception], None]]

_PATIENCE_SECONDS = 0.01


class Convoy:
    """For the event loop, on which it also makes the calls back."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._row: deque[_Piece] = deque()
        self._done: deque[Callable[[], None]] = deque()
        self._unstarted: deque[None] = deque()  # one for each thread that was asked for
        self._is_served = self._is_watched = False

    def add(
        self, steps: Steps[T], then: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        self._row.append((time.monotonic(), steps, then, failed))
        self._serve_soon()

    def send_alone(
        self, work: Callable[[], T], then: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        """For work that is known to wait."""

        def run() -> None:
            try:
                self._loop.call_soon_threadsafe(then, work())
            except Exception as error:
                self._loop.call_soon_threadsafe(failed, error)

        self._threads.submit(run)

    def _serve_soon(self) -> None:
        if not self._is_served:
            self._is_served = True
            self._loop.call_soon(self._ask_for_thread)  # for all that this round brings
        if not self._is_watched:
            self._is_watched = True
            self._loop.call_later(_PATIENCE_SECONDS, self._look)

    def _ask_for_thread(self) -> None:
        self._unstarted.append(None)
        self._threads.submit(self._work)

    def _work(self) -> None:
        self._unstarted.pop()
        while True:
            try:
                piece = _, steps, then, failed = self._row.popleft()
            except IndexError:
                break
            try:
                next(steps)
                self._row.append(piece)
            except StopIteration as end:
                self._done.append(partial(then, end.value))
            except Exception as error:
                self._done.append(partial(failed, error))
        self._loop.call_soon_threadsafe(self._thread_has_left)

    def _thread_has_left(self) -> None:
        self._is_served = False
        if self._row:
            self._serve_soon()
        self._call_back()

    def _look(self) -> None:
        waiting = self._row.copy()
        if waiting and time.monotonic() - waiting[0][0] >= _PATIENCE_SECONDS:
            for _ in range(len(waiting) - len(self._unstarted)):
                self._ask_for_thread()
        # A thread reports once the row is empty, unless it is held up by what it took from there.
        self._is_watched = bool(waiting)
        if waiting:
            self._loop.call_later(_PATIENCE_SECONDS, self._look)
        self._call_back()

    def _call_back(self) -> None:
        while self._done:
            self._done.popleft()()


def at_once(work: Callable[[], T]) -> Steps[T]:
    yield from ()
    return work()


def run_through(steps: Steps[T]) -> T:
    """For a thread that has nothing else to do."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: T = end.value
        return result
