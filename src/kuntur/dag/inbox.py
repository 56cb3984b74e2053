"""The one place where the runner waits: for the pool's events, scripts' ends and signals."""

import contextlib
import queue
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from kuntur.dag.scripts import Ended
    from kuntur.model.events import JobEvent

News: TypeAlias = "list[JobEvent] | Ended | BaseException | None"
_TO_LEAVE = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


class Leave(BaseException):
    """The runner's job is held or evicted. It will start again from its journal."""


class Inbox:
    def __init__(self) -> None:
        self.is_removed = self.must_leave = False
        self._queue: queue.SimpleQueue[News] = queue.SimpleQueue()  # a handler may use it
        self._is_interruptible = False

    def catch_signals(self) -> None:
        for number in (signal.SIGUSR1, signal.SIGHUP, *_TO_LEAVE):
            signal.signal(number, self._on_signal)

    def put(self, news: News) -> None:
        self._queue.put(news)

    def take(self, seconds: float) -> Iterator[News]:
        """All that has come, after waiting for the first."""
        with contextlib.suppress(queue.Empty):
            yield self._queue.get(timeout=max(seconds, 0))
            for _ in range(self._queue.qsize()):
                yield self._queue.get_nowait()

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For a request to the pool, which may be the very thing that is being stopped."""
        self._is_interruptible = True
        try:
            if self.must_leave:
                raise Leave
            yield
        finally:
            self._is_interruptible = False

    def _on_signal(self, number: int, frame: object) -> None:
        self.is_removed |= number == signal.SIGUSR1
        self.must_leave |= number in _TO_LEAVE
        self._queue.put(None)
        if self.must_leave and self._is_interruptible:
            raise Leave
