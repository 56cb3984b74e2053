"""Start one program. This touches users' paths, which may hang, so it runs beside the loop.

For a job with an account, the thread takes on that account's rights to touch them.
"""

import contextlib
import errno
import functools
import os
import subprocess
from collections.abc import Mapping

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame
from kuntur.protocol.starter import Launch
from kuntur.starter import exec_advice, guest_names, processes, rights
from kuntur.starter.causes import describe
from kuntur.starter.cgroups.base import BeforeExec, Group, Groups
from kuntur.starter.containers.handle import Keeper
from kuntur.starter.family import Family
from kuntur.starter.spawn_failures import (
    account_failure,
    group_failure,
    machine_failure,
    path_failure,
)
from kuntur.starter.user_paths import open_folder, open_streams, read_end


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
        raise group_failure(error) from None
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
            streams = open_streams(launch, opened, again=again)
            opened.append(folder := open_folder(launch))
        mark = processes.mark_of(launch.sandbox, launch.account.uid if launch.account else None)
        if launch.container is not None:
            return _keep(launch, streams, mark, groups, group)
        return Family(_execute_in(group, launch, mark, streams, folder), mark, group)
    finally:
        for descriptor in opened:
            os.close(descriptor)


def _execute_in(
    group: Group | None, launch: Launch, mark: int, streams: tuple[int, int, int], folder: int
) -> int:
    try:
        if launch.account is None:
            with group.entered() if group else contextlib.nullcontext() as join_group:
                return _execute(launch, mark, streams, join_group)
        with (
            guest_names.lists_with(launch.account, launch.sandbox) as names,
            group.entered() if group else contextlib.nullcontext() as join_group,
        ):
            become = functools.partial(_turn_into_job, launch, folder, mark, names, join_group)
            return _execute(launch, mark, streams, become)
    except OSError as error:
        raise group_failure(error) from None
    except subprocess.SubprocessError:  # `before_exec` failed, and its errno is lost
        if launch.account is not None:
            how = "or to join its cgroup or folder"
            raise account_failure(launch, how, Blame.UNCLEAR) from None
        raise group_failure(OSError(errno.EPERM, "the job could not join it")) from None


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
    guest_names.mount_privately(names)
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
        reason = f"Failed to start a process for the job's container: {describe(error)}"
        raise machine_failure(reason, "", error.filename, error) from None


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
            stack.callback(os.close, folder := open_folder(launch))
        names: Mapping[str, str] = {}
        if launch.account is not None:
            names = stack.enter_context(guest_names.lists_with(launch.account, launch.sandbox))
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
            advice = _advice(launch, error)
        reason = f"Failed to execute '{path}': {describe(error)}{advice and '. '}{advice}"
        remedy = f"{advice or 'Check that `executable` names a program on this machine'}."
        code = HoldCode.FailedToCreateProcess
        raise path_failure(launch, reason, remedy, code, "exec", path, error) from None
    process.returncode = 0  # the starter reaps it; keep `subprocess` from trying to
    if program.niceness:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, program.niceness)
    return process.pid


def _advice(launch: Launch, error: OSError) -> str:
    path = launch.program.executable
    if error.errno == errno.ENOEXEC:
        return "A script needs a first line such as #!/bin/sh; a binary must suit this machine"
    if error.errno == errno.E2BIG:
        return exec_advice.TOO_LONG
    if not os.path.isfile(path):
        return ""
    if error.errno == errno.EACCES and not os.access(path, os.X_OK, effective_ids=True):
        return exec_advice.NOT_EXECUTABLE
    if error.errno != errno.ENOENT:
        return ""
    try:
        head = read_end(launch, path, exec_advice.HEAD_BYTES)
    except OSError:
        return ""
    return exec_advice.what_is_missing(
        head,
        no_loader="The file exists, but the loader that it was built for does not",
        no_interpreter="The file exists, but its interpreter, {}, does not",
    )
