"""Keep a worker beside a shared server while it has local or scheduler universe jobs."""

import contextlib
import logging
import os
import subprocess
import sys
import time

from kuntur.host.home import Home
from kuntur.model.slots import SlotKind
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.matching.classes import kind_of
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part

_RETRY_SECONDS = 3.0
_TRIES_BEFORE_WARNING = 5
_KINDS = (SlotKind.LOCAL, SlotKind.SCHEDULER)


class Minder:
    """The server's end of `host.minder`. Make it before giving up root."""

    def __init__(self, home: Home) -> None:
        self.companion = home.companion()
        orders, self._orders = os.pipe()
        os.set_blocking(self._orders, False)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kuntur.host.minder", home.path],
            stdin=orders,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # it ends when the pipe closes, not at the terminal's Ctrl-C
        )
        os.close(orders)

    def start_companion(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._orders, b"!")


class Companion(Part):
    def __init__(self, coordinator: Coordinator, minder: Minder) -> None:
        super().__init__(coordinator)
        self._minder = minder
        self._tries = 0
        self._next_try = 0.0
        # Once wanted it stays so, which spares looking through the queue again.
        jobs = coordinator.scheduler.queue.select([])
        self._is_wanted = any(job.attempt and "Jobs" in job.attempt.granted for job in jobs)
        coordinator.observers.append(self._observe)

    def tick(self) -> None:
        scheduler = self._coordinator.scheduler
        if scheduler.roster.slots[SlotKind.LOCAL]:
            self._tries, self._is_wanted = 0, True
        elif time.monotonic() >= self._next_try:
            classes = scheduler.queue.idle.classes.values()
            self._is_wanted = self._is_wanted or any(each.kind in _KINDS for each in classes)
            if self._is_wanted:
                self._ask()

    def _observe(self, changes: Changes) -> None:
        """The first such job need not wait for a tick."""
        if not self._is_wanted and any(kind_of(new.ad) in _KINDS for new in changes.new_clusters):
            self._is_wanted = True
            self.tick()

    def _ask(self) -> None:
        self._tries += 1
        self._next_try = time.monotonic() + _RETRY_SECONDS * min(self._tries, 20)
        if self._tries == _TRIES_BEFORE_WARNING:
            logging.warning(
                "the worker for local and scheduler universe jobs does not start; see %s",
                self._minder.companion.stderr_file("worker"),
            )
        self._minder.start_companion()
