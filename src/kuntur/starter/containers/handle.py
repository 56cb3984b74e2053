"""The starter's end of a keeper."""

import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kuntur.model.tickets import Cause
from kuntur.protocol.codec import Decoder, encode
from kuntur.protocol.starter import Launch
from kuntur.starter import processes
from kuntur.starter.cgroups.base import Group
from kuntur.starter.children import Reaped, exit_of
from kuntur.starter.containers.faults import KEEPER_DIED
from kuntur.starter.containers.messages import Executed, Exited, Failed, Order, Report, Step
from kuntur.starter.family import Family
from kuntur.starter.loop import Loop

_DYING_SECONDS = 5.0

_decode = Decoder[Report](Report)


class Keeper:
    def __init__(
        self,
        launch: Launch,
        streams: tuple[int, int, int],
        mark: int,
        group: Group | None,
        own_group: Group | None,
    ) -> None:
        """Start one, on a thread. It is in no job's group, so pulling counts against no limit."""
        assert launch.container is not None
        self._mark, self._group = mark, group
        self._own_group = own_group
        self._family: Family | None = None
        self._unread = b""
        self._socket, theirs = socket.socketpair()
        with theirs, processes.marking(None):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kuntur.starter.containers.keeper"],
                stdin=theirs.fileno(),
                pass_fds=streams,
                start_new_session=True,
            )
        process.returncode = 0  # the starter reaps it
        self._pid = process.pid
        order = Order(
            launch.container,
            launch.program,
            streams,
            self._mark,
            group.folders if group else [],
            launch.account,
            launch.sandbox,
            own_group.folders if own_group else [],
        )
        with suppress(ConnectionError):
            self._socket.sendall(encode(order) + b"\n")

    def follow(
        self,
        loop: Loop,
        *,
        on_step: Callable[[str], None],
        on_failure: Callable[[Cause], None],
        on_start: Callable[[Family], None],
        on_exit: Callable[[Reaped, Cause | None], None],
    ) -> None:
        """After any number of steps comes either a failure, or a start and then an exit."""

        def read() -> None:
            for report in self._receive():
                if isinstance(report, Step):
                    on_step(report.text)
                elif isinstance(report, Executed):
                    if not report.in_cgroups:
                        self._give_up_group()
                    self._family = Family(report.pid, self._mark, self._group)
                    on_start(self._family)
                else:
                    loop.forget(self._socket)
                    self._socket.close()
                    conclude(report)
                    return

        def conclude(last: Exited | Failed) -> None:
            _clear(self._own_group)
            if self._family is None:
                self._give_up_group()
                on_failure(last.cause or KEEPER_DIED)
                return
            if isinstance(last, Failed):
                last = Exited(signal.SIGKILL, cause=last.cause)
            used = resource.struct_rusage(last.rusage or [0] * 16)
            on_exit(Reaped(self._family.leader, 0, exit_of(last.status), used), last.cause)

        loop.watch(self._socket, read)

    def cancel(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def discard(self) -> None:
        """Instead of `follow`."""
        self._socket.close()
        self._give_up_group()
        _clear(self._own_group)

    def kill(self) -> None:
        """For one that does not heed `cancel`, as when the image is on a hung mount."""
        processes.send_signal(self._pid, signal.SIGKILL)

    def _receive(self) -> list[Report]:
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(65536)
        if not data:
            processes.signal_family(self._mark, None, signal.SIGKILL)
            return [Failed(KEEPER_DIED)]
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [_decode(line) for line in lines]

    def _give_up_group(self) -> None:
        _clear(self._group)
        self._group = None


def _clear(group: Group | None) -> None:
    """An image's own start-up scripts can leave processes, and so can a keeper that was killed."""

    def kill_and_close(group: Group) -> None:
        deadline = time.monotonic() + _DYING_SECONDS
        while group.is_populated() and time.monotonic() < deadline:
            group.kill()
            time.sleep(0.01)
        group.close()

    if group is not None and group.is_populated():
        threading.Thread(target=kill_and_close, args=(group,), daemon=True).start()
    elif group is not None:
        group.close()
