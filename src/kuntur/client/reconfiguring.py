"""`kuntur reconfig`. Not part of the public API."""

import contextlib
import os
import signal
import time
from collections.abc import Sequence

from msgspec import Struct

from kuntur.client import personal
from kuntur.client.locating import service_home
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.host.home import Home
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder

_WORKER_SECONDS = 120  # trying a container runtime can take that long


class Report(Struct):
    is_shared: bool = True
    told: list[str] = []  # the processes that were running
    applied: list[str] = []
    need_restart: list[str] = []
    problems: list[str] = []
    warnings: list[str] = []


def reconfigure(settings: Sequence[str]) -> Report:
    """Save the settings on this machine, and have its server or worker read its files again."""
    transport, worker_home = Transport.find(), service_home("worker")
    is_server = transport.home.is_shared() and not transport.is_remote
    if worker_home.is_joined() and not is_server:
        report = _save(worker_home, settings)
        _tell_worker(worker_home, report)
    elif transport.is_remote:
        if settings:
            raise PoolError(
                f"settings cannot be saved in {transport.name} from here",
                remedy="Run this on its server's machine.",
            )
        _tell_server(transport, report := Report())
    elif not transport.home.is_ours() and not settings:  # an administrator, if the server agrees
        _tell_server(transport, report := Report())
    else:
        report = _save(transport.home, settings)
        if transport.home.is_joined():
            _tell_worker(transport.home, report)
        if transport.home.pid("server") is not None:
            _tell_server(transport, report)
    return report


def reconfigure_server(transport: Transport) -> api.Reconfigured:
    decode = Decoder[api.Reconfigured](api.Reconfigured)
    return transport.call("POST", "/pool/reconfigure", None, decode)


def _save(home: Home, settings: Sequence[str]) -> Report:
    if not home.is_ours():
        raise PoolError(
            f"the settings in {home.path} belong to the account that runs the pool",
            remedy="Run this as that account, which is usually root.",
        )
    if is_shared := home.is_shared() or home.is_joined():
        os.umask(0o022)  # the server's account and users' commands read them
    return Report(is_shared, warnings=personal.save_and_check(home, settings))


def _tell_server(transport: Transport, report: Report) -> None:
    answer = reconfigure_server(transport)
    report.told.append("server")
    report.applied += answer.applied
    report.need_restart += answer.need_restart
    report.problems += answer.problems


def _tell_worker(home: Home, report: Report) -> None:
    from kuntur.protocol import link

    if (pid := home.pid("worker")) is None:
        return
    home.reconfigured_file.unlink(missing_ok=True)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGHUP)
    deadline = time.monotonic() + _WORKER_SECONDS
    while not home.reconfigured_file.exists():
        if home.pid("worker") != pid or time.monotonic() > deadline:
            raise PoolError(f"the worker in {home.path} did not answer", remedy="Read its log.")
        time.sleep(0.02)
    answer = Decoder[link.Reconfigured](link.Reconfigured)(home.reconfigured_file.read_bytes())
    report.told.append("worker")
    report.applied += answer.applied
    report.need_restart += answer.need_restart
    report.problems += filter(None, [answer.problem])
