"""Start a container, meet its shim, and leave nothing of either behind."""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from kuntur.model.accounts import Account
from kuntur.protocol.containers import Container, Mount
from kuntur.starter.containers import accounts, shim
from kuntur.starter.containers.apptainer import Apptainer
from kuntur.starter.containers.engines import Engine
from kuntur.starter.containers.remote import Gone, Remote
from kuntur.starter.containers.runtime import COMMAND_SECONDS, Driver, Prepared, Refused, last_words

_POLL_SECONDS = 0.05
_ABANDONED_SECONDS = 10.0  # for the runtime to notice a killed shim, before it is stopped too


@contextmanager
def driver_for(container: Container) -> Iterator[Driver]:
    """With a folder of its own, named after this process so that a stale one can be told."""
    parent = f"{container.folder}/{container.runtime.kind}"
    folder = f"{parent}/kuntur-{os.getpid()}-{os.urandom(6).hex()}"
    os.makedirs(folder, 0o700)
    try:
        driver = (Apptainer if container.runtime.kind == "apptainer" else Engine)(container, folder)
        for name in os.listdir(parent):
            if name.startswith("kuntur-") and not os.path.exists(f"/proc/{name.split('-')[1]}"):
                driver.remove(name)
                _delete(f"{parent}/{name}")
        yield driver
    finally:
        _delete(folder)


@contextmanager
def running(driver: Driver, image: Prepared, timeout: float) -> Iterator[Remote]:
    """Raises Refused, with the runtime's words, if no shim answers."""
    shared = f"{driver.folder}/shared"
    os.mkdir(shared)
    os.chmod(shared, 0o755)  # only the folder around it is private
    shim.write(f"{shared}/shim")
    mounts = [m for m in driver.container.mounts if not m.optional or os.path.exists(m.source)]
    # Outer ones first, or they would hide those within them.
    mounts = sorted({m.target: m for m in mounts}.values(), key=lambda m: m.target.count("/"))
    arguments = driver.run_arguments(image, [*mounts, Mount(shared, shim.FOLDER, read_only=True)])
    ended_well = False
    try:
        with ExitStack() as stack:
            log = stack.enter_context(open(f"{driver.folder}/log", "w+b"))
            listener = stack.enter_context(_listen(shared, driver.container.user))
            process = stack.enter_context(driver.process(arguments, log.fileno(), log.fileno()))
            stack.callback(listener.close)  # first, so that a shim that is on its way gives up
            if not _is_dialled(listener, process, timeout):
                if process.returncode is None:
                    raise Refused(f"the container had not started after {timeout:.0f} s")
                log.seek(0)
                raise Refused(last_words(log.read(), process.returncode))
            patience = _ABANDONED_SECONDS
            try:
                with listener.accept()[0] as connection:
                    listener.close()  # nothing else in the container may speak for the shim
                    yield from _converse(connection, driver.container.user)
                patience = COMMAND_SECONDS
            finally:
                with suppress(subprocess.TimeoutExpired):
                    ended_well = process.wait(patience) == shim.EXIT_CODE
    finally:
        if not ended_well:
            driver.remove(os.path.basename(driver.folder))


def _converse(connection: socket.socket, user: Account | None) -> Iterator[Remote]:
    try:
        remote = Remote(connection, shim.native())
    except Gone:
        raise Refused("the container was killed as it started") from None
    if remote.uid != (user.uid if user else os.geteuid()) or remote.pid == 0:
        raise Refused("its containers run as another user, or out of this machine's sight")
    if user is not None and not accounts.has_only_rights_of(user, remote.pid):
        raise Refused(f"the container has groups that {user.name} is not in")
    try:
        yield remote
    except BaseException:
        # It may be waiting for the program, and so would not see the connection close.
        with suppress(OSError):
            os.kill(remote.shim_pid, signal.SIGKILL)
        raise


def _listen(folder: str, user: Account | None) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    handle = os.open(folder, os.O_PATH)  # for a path that is short enough
    try:
        listener.bind(f"/proc/self/fd/{handle}/{os.path.basename(shim.SOCKET)}")
    finally:
        os.close(handle)
    if user is not None:
        os.chown(f"{folder}/{os.path.basename(shim.SOCKET)}", user.uid, user.gid)
    listener.listen(1)
    return listener


def _is_dialled(listener: socket.socket, process: subprocess.Popen[bytes], timeout: float) -> bool:
    for _ in range(int(timeout / _POLL_SECONDS)):
        if select.select([listener], [], [], _POLL_SECONDS)[0]:
            return True
        if process.poll() is not None:
            break
    return False


def _delete(folder: str) -> None:
    """An unpacked image may have folders that cannot be written to."""
    remove = ["rm", "-rf", "--one-file-system", "--", folder]
    for command in (remove, ["chmod", "-R", "u+rwX", "--", folder], remove):
        if os.path.lexists(folder):
            subprocess.run(
                command,
                capture_output=True,
                env={"PATH": os.environ.get("PATH", "") + f":{os.defpath}"},
            )
