"""A small event loop. `asyncio` would double the starter's size, and so the cost of each spawn."""

import contextlib
import functools
import logging
import os
import selectors
import signal
import socket
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Loop:
    """Runs callbacks, all on one thread, for sockets, signals and finished background work."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._ready: deque[Callable[[], None]] = deque()
        self._wake_reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._selector.register(self._wake_reader, selectors.EVENT_READ, self._drain_wakeups)
        signal.set_wakeup_fd(self._wake_writer, warn_on_full_buffer=False)

    def on_signal(self, number: int, callback: Callable[[], None]) -> None:
        signal.signal(number, lambda *_: self._ready.append(callback))

    def watch(
        self, source: socket.socket | int, callback: Callable[[], None], *, writing: bool = False
    ) -> None:
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writing else 0)
        try:
            self._selector.modify(source, events, callback)
        except KeyError:
            self._selector.register(source, events, callback)

    def forget(self, source: socket.socket | int) -> None:
        self._selector.unregister(source)

    def in_background(
        self, threads: ThreadPoolExecutor, work: Callable[[], T], then: Callable[[T], None]
    ) -> None:
        def run() -> None:
            try:
                self._ready.append(functools.partial(then, work()))
            except Exception:
                logging.exception("background work failed")
            with contextlib.suppress(BlockingIOError):
                os.write(self._wake_writer, b"\0")

        threads.submit(run)

    def run_once(self, timeout: float) -> None:
        for key, _ in self._selector.select(0 if self._ready else timeout):
            key.data()
        while self._ready:
            self._ready.popleft()()

    def _drain_wakeups(self) -> None:
        os.read(self._wake_reader, 65536)
