"""What Apptainer and the engines have in common: commands, and how they fail."""

import csv
import ctypes
import io
import os
import re
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kuntur.model.tickets import Cause
from kuntur.protocol.containers import Container, Mount

COMMAND_SECONDS = 60.0
HYBRID_CGROUP_V2 = "/sys/fs/cgroup/unified"
_CLONE_NEWNS, _MS_REC, _MS_SLAVE, _MNT_DETACH = 0x20000, 0x4000, 0x80000, 2
_MAX_WORDS = 600
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?/")
_NOISE = re.compile(r"INFO|WARNING|Trying to pull|Getting image|Copying |See '|Run '|.*level=warn")


class Failure(Exception):
    """The program will not start, and it is known why."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


class Refused(Exception):
    """A runtime's command failed, in these words. Whose fault that is has yet to be found out."""


@dataclass(frozen=True)
class Prepared:
    """An image that is on this machine."""

    reference: str
    entry_point: Sequence[str] = ()
    default_arguments: Sequence[str] = ()


class Driver(ABC):
    """One runtime's commands for one container. `folder` is its own, and named as it is."""

    def __init__(self, container: Container, folder: str) -> None:
        self.container = container
        self.runtime = container.runtime
        self.folder = folder
        self.environment = dict(os.environ)

    @abstractmethod
    def find(self) -> Prepared | None:
        """The image, unless it has to be pulled."""

    @abstractmethod
    def pull(self, job_environment: Mapping[str, str]) -> None: ...

    @abstractmethod
    def run_arguments(self, image: Prepared, mounts: Sequence[Mount]) -> list[str]:
        """For a command that runs the shim, and lasts as long."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """See to it that no container of this name is left."""

    @contextmanager
    def process(
        self, arguments: Sequence[str], stdout: int, stderr: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        try:
            process = subprocess.Popen(
                [self.runtime.program, *self.runtime.global_options, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd="/",
                env=self.environment,
                start_new_session=True,
                preexec_fn=_hide_cgroup_v2 if self.runtime.hide_cgroup_v2 else None,
            )
        except OSError as error:
            raise Refused(f"cannot run {self.runtime.program}: {error.strerror}") from None
        try:
            yield process
        finally:
            # Asked first, so that it can give up its locks and temporary files.
            for number in (signal.SIGTERM, signal.SIGKILL):
                if process.poll() is None:
                    with suppress(OSError, subprocess.TimeoutExpired):
                        os.killpg(process.pid, number)
                        process.wait(3)

    def command(self, *arguments: str, timeout: float | None = COMMAND_SECONDS) -> str:
        """Run one to its end, and return its output."""
        with self.process(arguments, subprocess.PIPE, subprocess.PIPE) as process:
            try:
                output, complaint = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise Refused(f"`{arguments[0]}` gave no answer in {timeout:.0f} s") from None
        if process.returncode:
            raise Refused(last_words(complaint, process.returncode))
        return output.decode(errors="replace").strip()


def _hide_cgroup_v2() -> None:
    """From this process alone, in a mount namespace of its own. Only root can."""
    libc = ctypes.CDLL(None)
    if not libc.unshare(_CLONE_NEWNS) and not libc.mount(None, b"/", None, _MS_REC | _MS_SLAVE, 0):
        libc.umount2(HYBRID_CGROUP_V2.encode(), _MNT_DETACH)


def last_words(output: bytes, code: int | None) -> str:
    """The gist of what a failed command printed, on one line."""
    text = re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace"))
    lines = [line for line in text.splitlines() if line.strip() and not _NOISE.match(line)]
    words = " ".join(re.sub(r"^(FATAL|ERROR|Error) *:", "", line) for line in lines[-4:])
    words = " ".join(words.split())
    if len(words) > _MAX_WORDS:
        words = f"{words[: _MAX_WORDS // 2]} ... {words[-_MAX_WORDS // 2 :]}"
    return words or f"it ended with status {code} and printed nothing"


def mount_option(mount: Mount) -> str:
    """`--mount` takes CSV, and so any path. `--bind` and `--volume` would split at a colon."""
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    line = io.StringIO()
    csv.writer(line).writerow(fields + ["readonly"] * mount.read_only)
    return "--mount=" + line.getvalue().removesuffix("\r\n")


def is_on_loopback(image: str) -> bool:
    """As with Docker, a registry on this very machine needs no TLS."""
    return _LOOPBACK.match(image.rpartition("://")[2]) is not None
