"""Start the commands of `kuntur shell` among a job's processes, and hang them up.

The worker asks at `run/shell.sock`, once for each, and is given the command's terminal or pipes.
So none of their bytes pass through the starter.
"""

import contextlib
import errno
import fcntl
import math
import os
import signal
import socket
import termios
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur.host.daemon import boot_clock
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.shell import Command, End, Entry, Opened
from kuntur.protocol.starter import Launch
from kuntur.starter import processes, rights
from kuntur.starter.cgroups import base
from kuntur.starter.children import Reaped
from kuntur.starter.containers.entering import way_into
from kuntur.starter.family import Family
from kuntur.starter.loop import Loop, receive
from kuntur.starter.runs import Run
from kuntur.starter.spawn import spawn_beside
from kuntur.starter.spawn_failures import SpawnFailed

_GRACE_SECONDS = 3.0  # between the hang-up and the kill
_PARTING_SECONDS = 0.5  # for a command that has just made its job end

_decode = Decoder[Entry](Entry)


@dataclass(slots=True, eq=False)
class _Shell:
    worker: socket.socket | None  # None once it has hung up, or has been told the end
    received: bytearray = field(default_factory=bytearray)
    run: Run | None = None
    family: Family | None = None  # until the job's program ends
    pid: int | None = None
    terminal: int | None = None  # kept, so that the kernel hangs up only when we do
    kill_at: float = math.inf


class _Call(NamedTuple):
    executable: str
    arguments: list[str]
    environment: dict[str, str]


class Shells:
    def __init__(
        self, loop: Loop, threads: ThreadPoolExecutor, find: Callable[[str], Run | None]
    ) -> None:
        self._loop, self._threads, self._find = loop, threads, find
        self._spawning: set[_Shell] = set()
        self._running: dict[int, _Shell] = {}
        self._early_exits: dict[int, Reaped] = {}

    def listen(self, door: socket.socket) -> None:
        def accept() -> None:
            with contextlib.suppress(OSError):
                worker, _ = door.accept()
                worker.setblocking(False)
                shell = _Shell(worker)
                self._loop.watch(worker, lambda: self._hear(shell))

        self._loop.watch(door, accept)

    def reaped(self, child: Reaped) -> None:
        if shell := self._running.pop(child.pid, None):
            assert shell.run is not None
            is_over = shell.family is None or shell.run.stop is not None
            if is_over and child.exit.signal == signal.SIGKILL:
                self._end(shell, _job_end(shell.run))
            self._end(shell, End(child.exit.code, child.exit.signal))
            _drop_terminal(shell)
        elif self._spawning:
            self._early_exits[child.pid] = child

    def part_from(self, family: Family) -> list[int]:
        """The job's program has ended. Returns its shells' pids, for `see_off`."""
        shells = [s for s in (*self._spawning, *self._running.values()) if s.family is family]
        for shell in shells:
            shell.family, shell.kill_at = None, boot_clock() + _GRACE_SECONDS
        return [shell.pid for shell in shells if shell.pid is not None]

    def tick(self) -> None:
        """A paused job's are left until it goes on: a death among them would count as its own."""
        for shell in (*self._spawning, *self._running.values()):
            if shell.run is not None and shell.family is None and boot_clock() >= shell.kill_at:
                self._end(shell, _job_end(shell.run))  # it is stuck on a hung mount
        for pid, shell in self._running.items():
            if shell.worker is not None or shell.family is None or shell.family.is_paused:
                continue
            if shell.kill_at == math.inf:
                shell.kill_at = boot_clock() + _GRACE_SECONDS
                _drop_terminal(shell)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGHUP)
            elif boot_clock() >= shell.kill_at:
                processes.kill_group(pid)

    def _hear(self, shell: _Shell) -> None:
        if (data := receive(shell.worker)) is None:
            return
        shell.received += data
        if not data or shell.family is not None:
            self._end(shell, End(problem="the worker has hung up"))
        elif data.endswith(b"\n"):
            try:
                self._enter(shell, _decode(bytes(shell.received)))
            except MalformedMessage as error:
                self._end(shell, End(problem=f"the starter cannot read the request: {error}"))

    def _enter(self, shell: _Shell, entry: Entry) -> None:
        run = self._find(entry.key)
        if refusal := _refusal(run):
            self._end(shell, refusal)
            return
        assert run is not None
        launch, family = run.launch, run.family
        assert launch is not None
        assert family is not None
        shell.run, shell.family = run, family
        self._spawning.add(shell)
        self._loop.in_background(
            self._threads,
            lambda: _try_start(launch, family, entry.command),
            lambda result: self._spawned(shell, family, result),
        )

    def _spawned(self, shell: _Shell, family: Family, result: tuple[int, list[int]] | End) -> None:
        self._spawning.remove(shell)
        if isinstance(result, End):
            self._end(shell, result)
        else:
            self._started(shell, family, *result)
        if shell.family is None and (group := family.group) is not None:
            # The job ended meanwhile, and we may have kept its group from being removed.
            self._threads.submit(_clear, group.folders)
        if not self._spawning:
            self._early_exits.clear()

    def _started(self, shell: _Shell, family: Family, pid: int, ours: list[int]) -> None:
        shell.pid, self._running[pid] = pid, shell
        if shell.worker is not None:
            with contextlib.suppress(OSError):
                socket.send_fds(shell.worker, [encode(Opened(family.leader)) + b"\n"], ours)
        if len(ours) == 1:
            shell.terminal = ours.pop()
        for descriptor in ours:
            os.close(descriptor)
        if shell.family is None:
            processes.kill_group(pid)
        if pid in self._early_exits:
            self.reaped(self._early_exits.pop(pid))

    def _end(self, shell: _Shell, end: End) -> None:
        worker, shell.worker = shell.worker, None
        if worker is not None:
            self._loop.forget(worker)
            with worker, contextlib.suppress(OSError):
                worker.send(encode(end) + b"\n")


def see_off(pids: list[int]) -> None:
    """On a thread, once their job's program has ended."""
    deadline = time.monotonic() + _PARTING_SECONDS
    while (pids := list(filter(processes.read, pids))) and time.monotonic() < deadline:
        time.sleep(0.01)
    for pid in pids:
        processes.kill_group(pid)


def _job_end(run: Run) -> End:
    if run.stop is None:
        return End(problem="the job has ended")
    return End(problem=f"the job has ended: {run.stop.cause.reason[:1000]}")


def _refusal(run: Run | None) -> End | None:
    if run is None or run.family is None:
        return End(problem="the job's program is not running", may_pass=True)
    if run.paused:
        return End(problem="the job is suspended", may_pass=True)
    return None


def _drop_terminal(shell: _Shell) -> None:
    terminal, shell.terminal = shell.terminal, None
    if terminal is not None:
        os.close(terminal)


def _clear(folders: list[str]) -> None:
    for _ in range(100):
        base.kill_members(folders)
        base.remove(folders)
        if not any(map(os.path.exists, folders)):
            return
        time.sleep(0.05)


def _try_start(launch: Launch, family: Family, command: Command) -> tuple[int, list[int]] | End:
    try:
        return _start(launch, family, command)
    except SpawnFailed as failure:
        return End(problem=failure.cause.reason)
    except (OSError, ValueError) as error:  # such as a NUL byte in the command
        return End(problem=getattr(error, "strerror", None) or str(error))


def _start(launch: Launch, family: Family, command: Command) -> tuple[int, list[int]]:
    """On a thread. Returns the pid, and our ends of its terminal or of its three pipes."""
    with rights.acting_as(launch.account):
        call = (_call_outside if launch.container is None else _call_inside)(
            launch, family, command
        )
    if command.line is not None:
        call.arguments.extend(["-c", command.line])
    if command.window and command.term:
        call.environment["TERM"] = command.term
    ours: list[int] = []
    theirs: list[int] = []
    try:
        for number in range(1 if command.window else 3):
            one, other = os.openpty() if command.window else os.pipe()
            is_input = number == 0 and not command.window
            ours.append(other if is_input else one)
            theirs.append(one if is_input else other)
            if launch.account is not None:  # or it could not open /dev/stderr
                with contextlib.suppress(OSError):
                    os.fchown(theirs[-1], launch.account.uid, -1)
        if command.window:
            fcntl.ioctl(ours[0], termios.TIOCSWINSZ, command.window.packed())
        stdin, stdout, stderr = theirs * 3 if command.window else theirs
        take_terminal = _take_terminal if command.window else None
        streams = stdin, stdout, stderr
        pid = spawn_beside(launch, family, *call, streams, take_terminal)
    except BaseException:
        theirs += ours
        raise
    finally:
        for descriptor in theirs:
            os.close(descriptor)
    return pid, ours


def _can_run(path: str) -> bool:
    is_file = path.startswith("/") and os.path.isfile(path)
    return is_file and os.access(path, os.X_OK, effective_ids=True)


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _call_outside(launch: Launch, family: Family, command: Command) -> _Call:
    shell = next(filter(_can_run, command.shells), "/bin/sh")
    name = "-" * command.is_login + os.path.basename(shell)
    return _Call(shell, [name], _environment(launch.program.environment, shell, family.leader))


def _call_inside(launch: Launch, family: Family, command: Command) -> _Call:
    assert launch.container is not None
    try:
        way = way_into(family.leader)
        shells = (each for each in (*command.shells, "/bin/sh") if each.startswith("/"))
        if not (shell := next((s for s in shells if os.path.lexists(way.root + s)), None)):
            raise OSError(errno.ENOENT, "it has no /bin/sh")
    except OSError as error:
        kind, image = launch.container.runtime.kind, launch.container.image.name[:200]
        error.strerror = (
            f"its container ({kind}, image {image}) cannot be entered: {error.strerror}"
        )
        raise
    return _Call(way.prefix[0], [*way.prefix, shell], _environment(way.environment, shell, way.pid))


def _environment(jobs: dict[str, str], shell: str, pid: int) -> dict[str, str]:
    environment = {"SHELL": shell} | jobs | {"_CONDOR_JOB_PIDS": str(pid)}
    path = environment.get("PATH")  # without one, the shell has a default of its own
    if path and not {"/bin", "/usr/bin"} & set(path.split(":")):
        environment["PATH"] = f"{path}:/bin:/usr/bin"
    return environment
