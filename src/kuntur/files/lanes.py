"""Threads for blocking work on files, kept apart by owner.

One user's hung mount can then use up that user's threads, and nobody else's.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_LINGER_SECONDS = 10.0


class Lane(Executor):
    """Unlike a ThreadPoolExecutor's, its threads end when idle, and never delay an exit."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._tasks: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._threads = self._idle = 0

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            self._tasks.append((future, partial(function, *args, **kwargs)))
            if len(self._tasks) <= self._idle:
                self._changed.notify()
            elif self._threads < self._width:
                threading.Thread(target=self._work, daemon=True).start()
                self._threads += 1
        return future

    def _work(self) -> None:
        while True:
            with self._changed:
                self._idle += 1
                has_task = self._changed.wait_for(lambda: self._tasks, _LINGER_SECONDS)
                self._idle -= 1
                if not has_task:
                    self._threads -= 1
                    return
                task = self._tasks.popleft()
            _run(*task)
            del task


def _run(future: Future[T], function: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


class Lanes(dict[Hashable, Lane]):
    def __init__(self, width: int) -> None:
        self._width = width

    def __missing__(self, owner: Hashable) -> Lane:
        return self.setdefault(owner, Lane(self._width))
