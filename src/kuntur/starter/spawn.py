"""Start one program. This touches users' paths, which may hang, so it runs on a thread."""

import contextlib
import errno
import os
import stat
import subprocess
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol.starter import Launch, Program
from kuntur.starter.cgroups.base import BeforeExec, Group, Groups
from kuntur.starter.family import Family
from kuntur.starter.processes import mark_of, marking

if TYPE_CHECKING:
    from kuntur.starter.containers.handle import Keeper

_TAIL_BYTES = 2048
_PASSING_FAULTS = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE}


class SpawnFailed(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def spawn(launch: Launch, groups: Groups, *, again: bool) -> "Family | Keeper":
    """Return once `exec` has succeeded. The program leads a new session, in the job's group.

    A program in a container is left to a keeper, which says later how that went.
    """
    if not again:
        _furnish_sandbox(launch)
    limit = launch.limits.memory_mib
    if limit is not None:
        limit = max(limit, 1)  # with none at all the spawn would fail, as if by the machine's fault
    try:
        group = groups.make(limit, required=launch.container is not None)
    except OSError as error:
        raise _group_failure(error) from None
    try:
        return _start(launch, group, again=again)
    except BaseException:
        if group is not None:
            group.close()
        raise


def _start(launch: Launch, group: Group | None, *, again: bool) -> "Family | Keeper":
    program = launch.program
    with contextlib.ExitStack() as stack:
        writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        if not (again or program.append):
            writing |= os.O_TRUNC
        stdin = stack.enter_context(_stream(program.stdin, "input", os.O_RDONLY))
        stdout = stack.enter_context(_stream(program.stdout, "output", writing))
        stderr = stdout
        if program.stderr != program.stdout:
            stderr = stack.enter_context(_stream(program.stderr, "error", writing))
        _check_paths(program)
        streams, mark = (stdin, stdout, stderr), mark_of(launch.sandbox)
        if launch.container is not None:
            return _keep(launch, streams, group)
        try:
            before_exec = stack.enter_context(group.entered()) if group else None
            return Family(_execute(program, mark, streams, before_exec), mark, group)
        except OSError as error:
            raise _group_failure(error) from None
        except subprocess.SubprocessError:  # `before_exec` failed, and its errno is lost
            raise _group_failure(OSError(errno.EPERM, "the job could not join it")) from None


def _keep(launch: Launch, streams: tuple[int, int, int], group: Group | None) -> "Keeper":
    from kuntur.starter.containers.handle import Keeper

    try:
        return Keeper(launch, streams, group)
    except OSError as error:
        reason = f"Failed to start a process for the job's container: {_describe(error)}"
        raise _machine_failure(reason, "", error.filename, error) from None


def stderr_tail(program: Program) -> str:
    """The end of what the program wrote to stderr, if that went to a file."""
    try:
        with open(os.open(program.stderr, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return ""
            file.seek(max(status.st_size - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES).decode(errors="surrogateescape")
    except OSError:
        return ""


def _furnish_sandbox(launch: Launch) -> None:
    path = launch.sandbox
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        for name, text in launch.files.items():
            path = f"{launch.sandbox}/{name}"
            with open(path, "wb") as file:
                file.write(text.encode(errors="surrogateescape"))
    except OSError as error:
        reason = f"Failed to set up the sandbox: cannot create '{path}': {_describe(error)}"
        remedy = "The machine's owner should check that EXECUTE is writable and has room."
        raise _machine_failure(reason, remedy, path, error) from None


@contextlib.contextmanager
def _stream(path: str, role: str, flags: int) -> Iterator[int]:
    try:
        # Opening a FIFO must not wait for its other end.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except OSError as error:
        code = HoldCode.UnableToOpenInput if role == "input" else HoldCode.UnableToOpenOutput
        reason = f"Failed to open '{path}' as standard {role}: {_describe(error)}"
        need = "exists and is readable" if role == "input" else "is in a folder that is writable"
        remedy = f"Check that {path} {need}, or change `{role}`."
        raise _failure(reason, remedy, code, "open", path, error) from None
    try:
        os.set_blocking(descriptor, True)
        yield descriptor
    finally:
        os.close(descriptor)


def _check_paths(program: Program) -> None:
    # Spawns take turns, so a hung mount should be met here and not in `exec`.
    os.access(program.executable, os.X_OK)
    try:
        os.stat(f"{program.folder}/.")
    except OSError as error:
        reason = f"Cannot access initial working directory {program.folder}: {_describe(error)}"
        remedy = f"Check that {program.folder} exists and may be entered, or change `initialdir`."
        raise _failure(reason, remedy, HoldCode.IwdError, "chdir", program.folder, error) from None


def _execute(
    program: Program, mark: int, streams: tuple[int, int, int], before_exec: BeforeExec
) -> int:
    stdin, stdout, stderr = streams
    try:
        with marking(mark):
            process = subprocess.Popen(
                program.arguments,
                executable=program.executable,
                env=program.environment,
                cwd=program.folder,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=before_exec,  # None keeps vfork
            )
    except OSError as error:
        path = program.executable
        advice = _exec_advice(path, error)
        reason = f"Failed to execute '{path}': {_describe(error)}{advice and '. '}{advice}"
        remedy = f"{advice or 'Check that `executable` names a program on this machine'}."
        code = HoldCode.FailedToCreateProcess
        raise _failure(reason, remedy, code, "exec", path, error) from None
    process.returncode = 0  # the starter reaps it; keep `subprocess` from trying to
    if program.niceness:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, program.niceness)
    return process.pid


def _exec_advice(path: str, error: OSError) -> str:
    """The kernel's errno alone misleads: a script that exists can give "No such file"."""
    if error.errno == errno.ENOEXEC:
        return "A script needs a first line such as #!/bin/sh; a binary must suit this machine"
    if error.errno == errno.E2BIG:
        return "Its arguments and environment are too long; pass them in a file"
    if not os.path.isfile(path):
        return ""
    if error.errno == errno.EACCES and not os.access(path, os.X_OK):
        return "Make it executable with chmod +x"
    if error.errno != errno.ENOENT:
        return ""
    try:
        with open(path, "rb") as file:
            first_line = file.readline(256)
    except OSError:
        return ""
    if not first_line.startswith(b"#!"):
        return "The file exists, but the loader that it was built for does not"
    if first_line.endswith(b"\r\n"):
        return "The script has Windows line endings; convert it with dos2unix"
    interpreter = os.fsdecode(b"".join(first_line[2:].split()[:1]))
    return f"The file exists, but its interpreter, {interpreter}, does not"


def _describe(error: OSError) -> str:
    return f"{error.strerror} (errno {error.errno})"


def _failure(
    reason: str, remedy: str, code: HoldCode, operation: str, path: str, error: OSError
) -> SpawnFailed:
    """A fault on a user's own path, which never counts against the machine."""
    blame = Blame.JOB
    if error.errno in _PASSING_FAULTS:
        blame, remedy = Blame.UNCLEAR, ""
    evidence = Evidence(operation=operation, path=path, errno=error.errno)
    return SpawnFailed(Cause(Who.SETUP, reason, blame, code, error.errno or 0, evidence, remedy))


def _machine_failure(reason: str, remedy: str, path: str | None, error: OSError) -> SpawnFailed:
    evidence = Evidence(operation="create", path=path, errno=error.errno)
    code, subcode = HoldCode.FailedToCreateProcess, error.errno or 0
    return SpawnFailed(Cause(Who.SETUP, reason, Blame.MACHINE, code, subcode, evidence, remedy))


def _group_failure(error: OSError) -> SpawnFailed:
    place = f" at '{error.filename}'" if error.filename else ""
    reason = f"Failed to set up the job's cgroup{place}: {_describe(error)}"
    remedy = "The machine's owner should restart the pool, with KUNTUR_CGROUPS=off if need be."
    return _machine_failure(reason, remedy, error.filename, error)
