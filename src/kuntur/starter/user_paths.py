"""Open the paths that a job's owner chose: its standard streams, its folder and its program.

Any of them may hang. All but `stderr_tail` need a caller that acts as the job's account.
"""

import errno
import os
import stat

from kuntur.model.jobs import HoldCode
from kuntur.protocol.starter import Launch
from kuntur.starter import rights
from kuntur.starter.causes import describe
from kuntur.starter.spawn_failures import machine_failure, path_failure

_TAIL_BYTES = 2048
_FULL = {errno.ENOSPC, errno.EDQUOT}


def open_streams(launch: Launch, opened: list[int], *, again: bool) -> tuple[int, int, int]:
    program = launch.program
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    if not (again or program.append):
        writing |= os.O_TRUNC
    opened.append(_open_stream(launch, program.stdin, "input", os.O_RDONLY))
    opened.append(_open_stream(launch, program.stdout, "output", writing))
    if program.stderr != program.stdout:
        opened.append(_open_stream(launch, program.stderr, "error", writing))
    return opened[0], opened[1], opened[-1]


def open_folder(launch: Launch) -> int:
    program = launch.program
    # Spawns take turns, so a hung mount should be met here and not in `exec`.
    os.access(program.executable, os.X_OK, effective_ids=launch.account is not None)
    try:
        return _open(launch, f"{program.folder}/.", os.O_PATH | os.O_DIRECTORY)
    except OSError as error:
        reason = f"Cannot access initial working directory {program.folder}: {describe(error)}"
        remedy = f"Check that {program.folder} exists and may be entered, or change `initialdir`."
        code = HoldCode.IwdError
        raise path_failure(launch, reason, remedy, code, "chdir", program.folder, error) from None


def stderr_tail(launch: Launch) -> str:
    """The end of what the program wrote to stderr, if that went to a file."""
    try:
        with rights.acting_as(launch.account):
            tail = read_end(launch, launch.program.stderr, -_TAIL_BYTES)
    except (OSError, ValueError):
        return ""
    return tail.decode(errors="surrogateescape")


def read_end(launch: Launch, path: str, size: int) -> bytes:
    """The first bytes of a plain file, or with a negative size the last."""
    descriptor = _open(launch, path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return b""
        return os.pread(descriptor, abs(size), max(status.st_size + size, 0) if size < 0 else 0)
    finally:
        os.close(descriptor)


def _open_stream(launch: Launch, path: str, role: str, flags: int) -> int:
    try:
        descriptor = _open(launch, path, flags)
    except OSError as error:
        code = HoldCode.UnableToOpenInput if role == "input" else HoldCode.UnableToOpenOutput
        reason = f"Failed to open '{path}' as standard {role}: {describe(error)}"
        need = "exists and is readable" if role == "input" else "is in a folder that is writable"
        remedy = f"Check that {path} {need}, or change `{role}`."
        if error.errno in _FULL:
            remedy = f"Make room for {path}, or change `{role}`."
            if os.path.dirname(path) == launch.sandbox:
                remedy = "The machine's owner should make room in EXECUTE."
                raise machine_failure(reason, remedy, path, error) from None
        raise path_failure(launch, reason, remedy, code, "open", path, error) from None
    os.set_blocking(descriptor, True)
    return descriptor


def _open(launch: Launch, path: str, flags: int) -> int:
    """Opening a FIFO must not wait for its other end."""
    opener = os.open if launch.account is None else rights.open_as_named
    return opener(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
