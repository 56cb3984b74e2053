"""Start one program. This touches users' paths, which may hang, so it runs beside the loop.

For a job with an account, the thread takes on that account's rights to touch them.
"""

import contextlib
import errno
import functools
import os
import stat
import subprocess
from collections.abc import Mapping

from kuntur.host.sandboxes import make_sandbox
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol.starter import Launch
from kuntur.starter import causes, naming, processes, rights, spares
from kuntur.starter.cgroups.base import BeforeExec, Group, Groups
from kuntur.starter.containers.handle import Keeper
from kuntur.starter.family import Family

_TAIL_BYTES = 2048
_PASSING_FAULTS = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE}
_FULL = {errno.ENOSPC, errno.EDQUOT}


class SpawnFailed(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def furnish(launch: Launch, *, again: bool, is_spare: bool) -> None:
    """Before `spawn`."""
    if launch.account is not None:
        _check_account(launch)
    if is_spare and spares.refill(launch.sandbox, launch.files):
        return
    if not again or launch.secrets:
        _furnish_sandbox(launch, launch.secrets if again else launch.files | launch.secrets)


def spawn(launch: Launch, groups: Groups, *, again: bool) -> Family | Keeper:
    """Return once `exec` has succeeded. The program leads a new session, in the job's group.

    A program in a container is left to a keeper, which says later how that went.
    """
    limit = launch.limits.memory_mib
    if limit is not None:
        limit = max(limit, 1)  # with none at all the spawn would fail, as if by the machine's fault
    try:
        group = groups.make(limit, required=(launch.container or launch.account) is not None)
    except OSError as error:
        raise _group_failure(error) from None
    try:
        return _start(launch, groups, group, again=again)
    except BaseException:
        if group is not None:
            group.close()
        raise


def _start(launch: Launch, groups: Groups, group: Group | None, *, again: bool) -> Family | Keeper:
    opened: list[int] = []
    try:
        with rights.acting_as(launch.account):
            streams = _open_streams(launch, opened, again=again)
            opened.append(folder := _open_folder(launch))
        mark = processes.mark_of(launch.sandbox, launch.account.uid if launch.account else None)
        if launch.container is not None:
            return _keep(launch, streams, mark, groups, group)
        return Family(_execute_in(group, launch, mark, streams, folder), mark, group)
    finally:
        for descriptor in opened:
            os.close(descriptor)


def _open_streams(launch: Launch, opened: list[int], *, again: bool) -> tuple[int, int, int]:
    program = launch.program
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    if not (again or program.append):
        writing |= os.O_TRUNC
    opened.append(_open_stream(launch, program.stdin, "input", os.O_RDONLY))
    opened.append(_open_stream(launch, program.stdout, "output", writing))
    if program.stderr != program.stdout:
        opened.append(_open_stream(launch, program.stderr, "error", writing))
    return opened[0], opened[1], opened[-1]


def _execute_in(
    group: Group | None, launch: Launch, mark: int, streams: tuple[int, int, int], folder: int
) -> int:
    try:
        if launch.account is None:
            with group.entered() if group else contextlib.nullcontext() as join_group:
                return _execute(launch, mark, streams, join_group)
        with (
            naming.lists_with(launch.account, launch.sandbox) as names,
            group.entered() if group else contextlib.nullcontext() as join_group,
        ):
            become = functools.partial(_turn_into_job, launch, folder, mark, names, join_group)
            return _execute(launch, mark, streams, become)
    except OSError as error:
        raise _group_failure(error) from None
    except subprocess.SubprocessError:  # `before_exec` failed, and its errno is lost
        if launch.account is not None:
            how = "or to join its cgroup or folder"
            raise _account_failure(launch, how, Blame.UNCLEAR) from None
        raise _group_failure(OSError(errno.EPERM, "the job could not join it")) from None


def _check_account(launch: Launch) -> None:
    assert launch.account is not None
    if rights.is_privileged(launch.account):
        raise _account_failure(launch, "as no job runs as root or in root's group", Blame.MACHINE)
    try:
        with rights.acting_as(launch.account):
            pass
    except OSError as error:
        raise _account_failure(launch, f"with {_describe(error)}", Blame.MACHINE) from None


def _turn_into_job(
    launch: Launch, folder: int, mark: int, names: Mapping[str, str], join_group: BeforeExec
) -> None:
    """In the child. It takes no lock, since another thread may have held that at the fork."""
    assert launch.account is not None
    if join_group is not None:
        join_group()
    processes.bear(mark)
    with rights.acting_as(launch.account):  # NFS may not let root in
        os.fchdir(folder)
    naming.mount_privately(names)
    rights.become(launch.account, no_setuid=launch.program.no_setuid)


def _keep(
    launch: Launch, streams: tuple[int, int, int], mark: int, groups: Groups, group: Group | None
) -> Keeper:
    assert launch.container is not None
    own_group = None
    try:
        if launch.account is not None and launch.container.runtime.kind == "apptainer":
            own_group = groups.make(None, required=True)
        return Keeper(launch, streams, mark, group, own_group)
    except OSError as error:
        if own_group is not None:
            own_group.close()
        reason = f"Failed to start a process for the job's container: {_describe(error)}"
        raise _machine_failure(reason, "", error.filename, error) from None


def spawn_beside(
    launch: Launch,
    family: Family,
    executable: str,
    arguments: list[str],
    environment: Mapping[str, str],
    streams: tuple[int, int, int],
    prepare: BeforeExec,
) -> int:
    """Add a process, which leads a session, to a running job. Raises OSError too.

    The child joins the cgroup by itself: a thread of ours that did could be frozen with the job.
    """

    def join() -> None:
        for members in lists:
            os.write(members, b"0")
        if launch.program.niceness:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, 0, launch.program.niceness)
        if prepare is not None:
            prepare()

    def before_exec() -> None:
        if launch.account is not None:
            _turn_into_job(launch, folder, family.mark, names, join)
        else:
            join()
            processes.bear(family.mark)
            os.fchdir(folder)

    with contextlib.ExitStack() as stack:
        with rights.acting_as(launch.account):
            stack.callback(os.close, folder := _open_folder(launch))
        names: Mapping[str, str] = {}
        if launch.account is not None:
            names = stack.enter_context(naming.lists_with(launch.account, launch.sandbox))
        lists = [
            stack.enter_context(open(f"{each}/cgroup.procs", "wb", buffering=0)).fileno()
            for each in (family.group.folders if family.group else ())
        ]
        try:
            process = subprocess.Popen(
                arguments,
                executable=executable,
                env=environment,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                start_new_session=True,
                preexec_fn=before_exec,
            )
        except subprocess.SubprocessError:
            raise OSError(errno.EPERM, "it could not take the job's account or cgroup") from None
    process.returncode = 0  # the starter reaps it
    return process.pid


def remove_secrets(launch: Launch) -> None:
    """Before outputs are sent, which may be the whole sandbox."""
    for name in launch.secrets:
        with contextlib.suppress(OSError), rights.acting_as(launch.account):
            os.unlink(f"{launch.sandbox}/{name}")


def stderr_tail(launch: Launch) -> str:
    """The end of what the program wrote to stderr, if that went to a file."""
    try:
        with rights.acting_as(launch.account):
            tail = _read_end(launch, launch.program.stderr, -_TAIL_BYTES)
    except (OSError, ValueError):
        return ""
    return tail.decode(errors="surrogateescape")


def _read_end(launch: Launch, path: str, size: int) -> bytes:
    """The first bytes of a plain file, or with a negative size the last."""
    descriptor = _open(launch, path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return b""
        return os.pread(descriptor, abs(size), max(status.st_size + size, 0) if size < 0 else 0)
    finally:
        os.close(descriptor)


def _open(launch: Launch, path: str, flags: int) -> int:
    """Opening a FIFO must not wait for its other end."""
    opener = os.open if launch.account is None else rights.open_as_named
    return opener(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)


def _furnish_sandbox(launch: Launch, files: Mapping[str, str]) -> None:
    path = launch.sandbox
    try:
        make_sandbox(path, launch.account)
        with rights.acting_as(launch.account):
            for name, text in files.items():
                path = f"{launch.sandbox}/{name}"
                with open(_create(path, 0o600 if name in launch.secrets else 0o666), "wb") as file:
                    file.write(text.encode(errors="surrogateescape"))
    except OSError as error:
        reason = f"Failed to set up the sandbox: cannot create '{path}': {_describe(error)}"
        remedy = "The machine's owner should check that EXECUTE is writable and has room."
        if error.errno in (errno.EISDIR, errno.EEXIST) and path != launch.sandbox:
            remedy = f"Give no input the name {os.path.basename(path)}."
            code = HoldCode.FailedToCreateProcess
            raise _failure(launch, reason, remedy, code, "create", path, error) from None
        raise _machine_failure(reason, remedy, path, error) from None


def _create(path: str, mode: int) -> int:
    """In place of an input of the same name, which may be a link."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, mode)
    except FileExistsError:
        os.unlink(path)
        return os.open(path, flags, mode)


def _open_stream(launch: Launch, path: str, role: str, flags: int) -> int:
    try:
        descriptor = _open(launch, path, flags)
    except OSError as error:
        code = HoldCode.UnableToOpenInput if role == "input" else HoldCode.UnableToOpenOutput
        reason = f"Failed to open '{path}' as standard {role}: {_describe(error)}"
        need = "exists and is readable" if role == "input" else "is in a folder that is writable"
        remedy = f"Check that {path} {need}, or change `{role}`."
        if error.errno in _FULL:
            remedy = f"Make room for {path}, or change `{role}`."
            if os.path.dirname(path) == launch.sandbox:
                remedy = "The machine's owner should make room in EXECUTE."
                raise _machine_failure(reason, remedy, path, error) from None
        raise _failure(launch, reason, remedy, code, "open", path, error) from None
    os.set_blocking(descriptor, True)
    return descriptor


def _open_folder(launch: Launch) -> int:
    program = launch.program
    # Spawns take turns, so a hung mount should be met here and not in `exec`.
    os.access(program.executable, os.X_OK, effective_ids=launch.account is not None)
    try:
        return _open(launch, f"{program.folder}/.", os.O_PATH | os.O_DIRECTORY)
    except OSError as error:
        reason = f"Cannot access initial working directory {program.folder}: {_describe(error)}"
        remedy = f"Check that {program.folder} exists and may be entered, or change `initialdir`."
        code = HoldCode.IwdError
        raise _failure(launch, reason, remedy, code, "chdir", program.folder, error) from None


def _execute(
    launch: Launch, mark: int, streams: tuple[int, int, int], before_exec: BeforeExec
) -> int:
    """An account's child marks itself, so it takes no turn that its user could drag out."""
    program, is_ours = launch.program, launch.account is None
    stdin, stdout, stderr = streams
    try:
        with processes.marking(mark) if is_ours else contextlib.nullcontext():
            process = subprocess.Popen(
                program.arguments,
                executable=program.executable,
                env=program.environment,
                cwd=program.folder if is_ours else None,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=before_exec,  # None keeps vfork
            )
    except OSError as error:
        path = program.executable
        with rights.acting_as(launch.account):
            advice = _exec_advice(launch, error)
        reason = f"Failed to execute '{path}': {_describe(error)}{advice and '. '}{advice}"
        remedy = f"{advice or 'Check that `executable` names a program on this machine'}."
        code = HoldCode.FailedToCreateProcess
        raise _failure(launch, reason, remedy, code, "exec", path, error) from None
    process.returncode = 0  # the starter reaps it; keep `subprocess` from trying to
    if program.niceness:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, program.niceness)
    return process.pid


def _exec_advice(launch: Launch, error: OSError) -> str:
    """The kernel's errno alone misleads: a script that exists can give "No such file"."""
    path = launch.program.executable
    if error.errno == errno.ENOEXEC:
        return "A script needs a first line such as #!/bin/sh; a binary must suit this machine"
    if error.errno == errno.E2BIG:
        return "Its arguments and environment are too long; pass them in a file"
    if not os.path.isfile(path):
        return ""
    if error.errno == errno.EACCES and not os.access(path, os.X_OK, effective_ids=True):
        return "Make it executable with chmod +x"
    if error.errno != errno.ENOENT:
        return ""
    try:
        first_line = _read_end(launch, path, 256).partition(b"\n")[0]
    except OSError:
        return ""
    if not first_line.startswith(b"#!"):
        return "The file exists, but the loader that it was built for does not"
    if first_line.endswith(b"\r"):
        return "The script has Windows line endings; convert it with dos2unix"
    interpreter = os.fsdecode(b"".join(first_line[2:].split()[:1]))
    return f"The file exists, but its interpreter, {interpreter}, does not"


def _describe(error: OSError) -> str:
    return f"{error.strerror} (errno {error.errno})"


def _failure(
    launch: Launch,
    reason: str,
    remedy: str,
    code: HoldCode,
    operation: str,
    path: str,
    error: OSError,
) -> SpawnFailed:
    """A fault on a user's own path, which never counts against the machine."""
    blame = Blame.JOB
    if error.errno in _PASSING_FAULTS:
        blame, remedy = Blame.UNCLEAR, ""
    elif error.errno == errno.EACCES and not path.startswith(f"{launch.sandbox}/"):
        reason += causes.as_whom(launch.account, launch.why_not_owner)
        if launch.why_not_owner:
            remedy = (
                "Submit again so that its files are transferred: with `should_transfer_files = "
                "YES`, or in any universe by `kuntur submit --spool`. Or let that account use "
                f"{path} and the folders above it."
            )
    evidence = Evidence(operation=operation, path=path, errno=error.errno)
    return SpawnFailed(Cause(Who.SETUP, reason, blame, code, error.errno or 0, evidence, remedy))


def _machine_failure(reason: str, remedy: str, path: str | None, error: OSError) -> SpawnFailed:
    evidence = Evidence(operation="create", path=path, errno=error.errno)
    code, subcode = HoldCode.FailedToCreateProcess, error.errno or 0
    return SpawnFailed(Cause(Who.SETUP, reason, Blame.MACHINE, code, subcode, evidence, remedy))


def _account_failure(launch: Launch, how: str, blame: Blame) -> SpawnFailed:
    assert launch.account is not None
    name, uid = launch.account.name, launch.account.uid
    reason = f"The job's process failed to become {name} (uid {uid}), {how}"
    remedy = "The machine's owner should check that the worker has all of root's capabilities."
    code = HoldCode.FailedToCreateProcess
    return SpawnFailed(Cause(Who.SETUP, reason, blame, code, remedy=remedy))


def _group_failure(error: OSError) -> SpawnFailed:
    place = f" at '{error.filename}'" if error.filename else ""
    reason = f"Failed to set up the job's cgroup{place}: {_describe(error)}"
    remedy = "The machine's owner should restart the pool, with KUNTUR_CGROUPS=off if need be."
    return _machine_failure(reason, remedy, error.filename, error)
