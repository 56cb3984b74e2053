"""The process that sees one container through: pull, start, wait and remove.

Its stdin is a socket to the starter. When that closes, it ends the container and exits.
"""

import os
import signal
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from kuntur.protocol.codec import Decoder, encode
from kuntur.starter import processes
from kuntur.starter.cgroups import base
from kuntur.starter.containers import accounts, faults, images, probe, program
from kuntur.starter.containers.messages import Exited, Failed, Order, Report, Step
from kuntur.starter.containers.remote import Gone, Remote
from kuntur.starter.containers.runtime import Failure, Refused
from kuntur.starter.containers.session import driver_for, running

_START_SECONDS = 1800.0  # a large image may have to be unpacked first


class _Cancelled(BaseException):
    pass


class _Keeper:
    def __init__(self, starter: socket.socket, order: Order) -> None:
        """Gives up root, if the runtime is to run as the job's account."""
        self._starter = starter
        self._order = order
        self._cgroups = _open_cgroups(order.cgroups)
        if order.account is not None and order.container.runtime.kind == "apptainer":
            for folder in order.own_cgroups:
                base.write(f"{folder}/cgroup.procs", 0)
            folder, no_setuid = order.container.folder, order.program.no_setuid
            accounts.turn_into(order.account, folder, order.sandbox, no_setuid=no_setuid)

    def run(self) -> None:
        container = self._order.container
        try:
            self._tell(self._run_container())
        except Failure as failure:
            self._tell(Failed(failure.cause))
        except (Refused, Gone, OSError) as error:
            # Runtimes' words and statuses do not say who is at fault, but an experiment does.
            words = str(error) or "the container was killed as it started"
            if fault := probe.fault_of(container.runtime, container.folder):
                self._tell(Failed(faults.broken_runtime(container, fault)))
            else:
                self._tell(Failed(faults.not_started(container, words)))

    def _run_container(self) -> Exited:
        order = self._order
        with driver_for(order.container) as driver:
            image = images.obtain(driver, order.program.environment, self._show)
            self._show(f"starting a container from the image {order.container.image.name}")
            with running(driver, image, _START_SECONDS) as remote:
                try:
                    executed, child = program.execute(remote, order, image, self._cgroups)
                    self._tell(executed)
                    return self._wait(remote, child)
                finally:
                    _finish_undisturbed()
                    processes.signal_family(order.mark, None, signal.SIGKILL)

    def _wait(self, remote: Remote, child: int) -> Exited:
        try:
            status, rusage = remote.wait_for(child)
        except Gone:
            return Exited(signal.SIGKILL, cause=faults.CONTAINER_KILLED)
        crashed = os.waitstatus_to_exitcode(status) in (-signal.SIGBUS, 128 + signal.SIGBUS)
        if crashed and self._order.container.user is None:  # root reads no user's container
            root = f"/proc/{remote.shim_pid}/root"
            return Exited(status, rusage, faults.damage(self._order.container, root))
        return Exited(status, rusage)

    def _show(self, step: str) -> None:
        self._tell(Step(step))

    def _tell(self, report: Report) -> None:
        with suppress(OSError):
            self._starter.sendall(encode(report) + b"\n")


def _open_cgroups(folders: Sequence[str]) -> list[int]:
    """The kernel judges a move into a group by who opened its file."""
    opened = []
    with suppress(OSError):
        for folder in folders:
            opened.append(os.open(f"{folder}/cgroup.procs", os.O_WRONLY))
    return opened


def _finish_undisturbed() -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)


def _cancel(*_: object) -> NoReturn:
    _finish_undisturbed()
    raise _Cancelled


def _await_hangup(starter: socket.socket, main_thread: int) -> None:
    with suppress(OSError):
        starter.recv(1)
    signal.pthread_kill(main_thread, signal.SIGTERM)


def main() -> None:
    # No child may inherit it.
    starter = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    line = starter.makefile("rb").readline()
    if not line.endswith(b"\n"):
        return
    order = Decoder[Order](Order)(line)
    try:
        keeper = _Keeper(starter, order)
    except OSError as error:
        starter.sendall(encode(Failed(faults.not_prepared(error))) + b"\n")
        return
    with suppress(_Cancelled):
        signal.signal(signal.SIGTERM, _cancel)
        watch = (starter, threading.get_ident())
        threading.Thread(target=_await_hangup, args=watch, daemon=True).start()
        keeper.run()
        _finish_undisturbed()


if __name__ == "__main__":
    main()
    os._exit(0)  # before the starter's hang-up can meet a half-closed interpreter
