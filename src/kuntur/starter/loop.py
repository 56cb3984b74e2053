"""A small event loop. `asyncio` would double the starter's size, and so the cost of each spawn.

Handing a spawn to another thread costs more than the spawn. So the loop's own thread does work that
is nearly always quick, and if that hangs after all, another thread takes the loop over. The
process's first thread only watches for that.
"""

import contextlib
import functools
import logging
import os
import selectors
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_THREADS = 1024  # made on demand; there are many only while users' mounts hang
_IN_A_ROW = 3  # spawns; the loop then looks for what has ended
_PATIENCE_SECONDS = 0.05
_WARY_SECONDS = 10.0  # after a hang, for which all such work goes to other threads


class _Relieved(Exception):
    """Another thread has the loop now."""


class Loop:
    """Runs callbacks, one at a time, for sockets, signals and finished work."""

    def __init__(self) -> None:
        # They never end, since a program may have asked to die with the thread that spawned it.
        self.threads = ThreadPoolExecutor(_MOST_THREADS)
        self._selector = selectors.DefaultSelector()
        self._ready: deque[Callable[[], None]] = deque()
        self._on_signal: dict[int, Callable[[], None]] = {}
        self._risky: deque[tuple[Callable[[], Any], Callable[[Any], None]]] = deque()
        self._at_risk: set[int] = set()  # whoever takes the number out of it has the loop
        self._risks = 0
        self._wary_until = 0.0
        self._needs_watching = threading.Event()
        self._wake_reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._selector.register(self._wake_reader, selectors.EVENT_READ, self._hear_signals)
        signal.set_wakeup_fd(self._wake_writer, warn_on_full_buffer=False)

    def on_signal(self, number: int, callback: Callable[[], None]) -> None:
        self._on_signal[number] = callback
        signal.signal(number, lambda *_: None)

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
            signal.pthread_sigmask(signal.SIG_SETMASK, ())  # jobs inherit it
            self._post(_outcome(work, then))
            _leave_children_to_the_loop()

        threads.submit(run)

    def soon(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """For work that is quick unless a mount hangs. It may run beside the loop."""
        self._risky.append((work, then))

    def run(self, drive: Callable[[], None]) -> None:
        """On the first thread. `drive` calls `run_once` until it is done, and may be restarted."""
        _leave_children_to_the_loop()
        driver = self._start(drive)
        while not driver.done():
            risks = self._risks
            time.sleep(_PATIENCE_SECONDS)
            if self._claim(risks):
                self._wary_until = time.monotonic() + _WARY_SECONDS
                driver = self._start(drive)
            elif risks == self._risks:
                self._needs_watching.clear()
                if risks == self._risks and not driver.done():
                    self._needs_watching.wait()
        driver.result()

    def run_once(self, timeout: float) -> None:
        for key, _ in self._selector.select(0 if self._ready or self._risky else timeout):
            key.data()
        while self._ready:
            self._ready.popleft()()
        for _ in range(min(len(self._risky), _IN_A_ROW)):
            self._take_risk(*self._risky.popleft())

    def _start(self, drive: Callable[[], None]) -> Future[None]:
        def run() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())  # jobs inherit it
            with contextlib.suppress(_Relieved):
                drive()

        driver = self.threads.submit(run)
        driver.add_done_callback(lambda _: self._needs_watching.set())
        return driver

    def _take_risk(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        if time.monotonic() < self._wary_until:
            self.in_background(self.threads, work, then)
            return
        self._at_risk.add(risk := self._risks + 1)
        self._risks = risk
        if not self._needs_watching.is_set():
            self._needs_watching.set()
        sequel = _outcome(work, then)
        if not self._claim(risk):
            self._post(sequel)
            raise _Relieved
        sequel()

    def _claim(self, risk: int) -> bool:
        try:
            self._at_risk.remove(risk)
        except KeyError:
            return False
        return True

    def _post(self, callback: Callable[[], None]) -> None:
        self._ready.append(callback)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake_writer, b"\0")

    def _hear_signals(self) -> None:
        for number in set(os.read(self._wake_reader, 4096)):
            if number in self._on_signal:
                self._ready.append(self._on_signal[number])


def receive(connection: socket.socket | None) -> bytes | None:
    """From a socket that does not block. None if nothing has come, and empty once it is closed."""
    try:
        return connection.recv(2**18) if connection else b""
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _leave_children_to_the_loop() -> None:
    """Or the kernel would wake this thread for each that ends while the loop's is spawning."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])


def _outcome(work: Callable[[], T], then: Callable[[T], None]) -> Callable[[], None]:
    try:
        return functools.partial(then, work())
    except Exception:
        logging.exception("background work failed")
        return lambda: None
