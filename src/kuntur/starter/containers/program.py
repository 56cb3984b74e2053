"""Turn a child of the shim into the job's program, as it would be outside a container."""

import errno
import os
import resource
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress

from kuntur.starter import exec_advice, processes
from kuntur.starter.containers import faults
from kuntur.starter.containers.messages import Executed, Order
from kuntur.starter.containers.remote import Remote
from kuntur.starter.containers.runtime import Failure, Prepared

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MAX_ENVIRONMENT = 2**21


def execute(
    remote: Remote, order: Order, image: Prepared, cgroups: Sequence[int]
) -> tuple[Executed, int]:
    """Also gives the program's pid in the container. Raises Failure."""
    container = order.container
    environment = _image_environment(remote) | order.program.environment
    environment.setdefault("PATH", _DEFAULT_PATH)
    if (tools := environment.get("_CONDOR_LIBEXEC")) and tools not in environment["PATH"]:
        environment["PATH"] = f"{tools}:{environment['PATH']}"
    variables = [f"{name}={value}" for name, value in environment.items()]
    streams = remote.lend(order.streams)
    remote.call("chdir", remote.put(os.fsencode(container.working_folder)))
    words = _command(remote, order, image, environment["PATH"])
    path = _find(remote, words[:1], environment["PATH"]) or words[0]

    remote.fork()
    executed = Executed(remote.pid, _join(cgroups, remote.pid))
    remote.call("setsid")
    for number, stream in enumerate(streams):
        remote.call("dup3", stream, number, 0)
    remote.call("umask", os.umask(0o022))
    with suppress(OSError):
        limit = remote.put(
            struct.pack("Qq", processes.limit_for(order.mark), resource.RLIM_INFINITY)
        )
        remote.call("prlimit64", 0, processes.RLIMIT_LOCKS, limit, 0)
    if order.program.niceness:
        with suppress(OSError):
            remote.call("setpriority", os.PRIO_PROCESS, 0, order.program.niceness)
    try:
        return executed, remote.execute(path, words, variables)
    except OSError as error:
        advice = _advice(remote, path, error)
        raise Failure(faults.not_executed(container, path, error, advice)) from None


def _image_environment(remote: Remote) -> dict[str, str]:
    """What the image and the runtime set. The job's own variables never pass through either."""
    entries = os.fsdecode(remote.read_file("/proc/self/environ", _MAX_ENVIRONMENT)).split("\0")
    environment = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    environment.pop("PWD", None)
    return environment


def _command(remote: Remote, order: Order, image: Prepared, search_path: str) -> list[str]:
    container = order.container
    words = order.program.arguments[1:]
    if container.executables:
        found = _find(remote, container.executables, search_path)
        words = [found or container.executables[-1], *words]
    if container.use_entry_point:
        entry_point = image.entry_point
        if container.runtime.kind == "apptainer" and not remote.allows(entry_point[0], os.F_OK):
            entry_point = ()
        words = [*entry_point, *(words or image.default_arguments)]
    if not words:
        raise Failure(faults.nothing_to_run(container))
    return words


def _find(remote: Remote, names: Sequence[str], search_path: str) -> str | None:
    for name in names:
        if "/" in name:
            if remote.allows(name, os.F_OK):
                return name
            continue
        for folder in search_path.split(":"):
            if remote.allows(path := os.path.join(folder, name), os.X_OK):
                return path
    return None


def _join(cgroups: Sequence[int], pid: int) -> bool:
    for number, members in enumerate(cgroups):
        try:
            os.write(members, b"%d" % pid)
        except OSError:
            return number > 0
    return bool(cgroups)


def _advice(remote: Remote, path: str, error: OSError) -> str:
    advice: Mapping[int | None, str] = {
        errno.ENOEXEC: "A script needs a #! line, and a binary must suit this machine",
        errno.E2BIG: exec_advice.TOO_LONG,
        errno.EACCES: exec_advice.NOT_EXECUTABLE,
        errno.EIO: "The image is damaged; build or copy it again",
    }
    if error.errno != errno.ENOENT:
        return advice.get(error.errno, "")
    try:
        head = remote.read_file(path, exec_advice.HEAD_BYTES)
    except OSError:
        return ""
    return exec_advice.what_is_missing(
        head,
        no_loader="The file exists, but the image lacks the loader that it was built for. To run "
        "the image's own copy of a program, set `transfer_executable = false`",
        no_interpreter="The file exists, but the image lacks its interpreter, {}",
    )
