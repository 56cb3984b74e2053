"""The systems that can be measured. To add a peer, write a class and enter it in `work.WORK`."""

import contextlib
import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

import kuntur
from kuntur.host.home import ROLES, Home

_COMMAND_SECONDS = 900
_START_SECONDS = 120


class BenchmarkError(Exception):
    """A run went wrong, so its time means nothing."""


class System(ABC):
    """Something that works on `slots` cores, and keeps all of its state under `folder`."""

    name: str
    wants_warm_up = False

    def __init__(self, folder: Path, slots: int) -> None:
        self.folder, self.slots = folder, slots

    @classmethod
    def obstacle(cls) -> str | None:
        """Why it cannot run here, if it cannot."""
        return None

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Start it, and stop it afterwards."""
        return contextlib.nullcontext()

    def shell(self, script: str, cwd: Path) -> str:
        """Run bash with the system's commands on its PATH, and return what it printed."""
        return _run(["bash", "-euc", script], cwd, {"PATH": os.environ["PATH"]})

    def timed(self, script: str, cwd: Path, times: int = 1) -> list[float]:
        """Timed by the shell that runs it, so that entering a peer's chroot costs it nothing."""
        clock = "echo $EPOCHREALTIME"
        loop = f"for ((i = 0; i < {times}; i++)); do {clock}; {{ {script}; }} >&2; {clock}; done"
        clocks = [float(word) for word in self.shell(loop, cwd).split()]
        return [end - start for start, end in zip(clocks[::2], clocks[1::2], strict=True)]

    @abstractmethod
    def version(self) -> str: ...


class Pool(System):
    """One machine that takes HTCondor's commands."""

    wants_warm_up = True

    def __init__(self, folder: Path, slots: int) -> None:
        super().__init__(folder, slots)
        # Memory is set so that it never limits a small machine to fewer jobs than it has slots.
        self.knobs = [f"NUM_CPUS={slots}", f"MEMORY={slots * 1024}"]

    def processes(self) -> set[psutil.Process]:
        """Its daemons and all that descends from them, which includes the jobs."""
        roots = [psutil.Process(pid) for pid in self._roots()]
        return {each for root in roots for each in (root, *root.children(recursive=True))}

    @abstractmethod
    def _roots(self) -> list[int]: ...


class Kuntur(Pool):
    """A personal pool."""

    name = "kuntur"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            self.shell(f"kuntur shims bin && kuntur up {' '.join(self.knobs)}", self.folder)
            yield
        finally:
            self.shell("kuntur down", self.folder)

    def shell(self, script: str, cwd: Path) -> str:
        return _run(["bash", "-euc", script], cwd, self._environ("home"))

    def connect(self) -> kuntur.Pool:
        return kuntur.connect(self.folder / "home")

    def version(self) -> str:
        return kuntur.__version__

    def _environ(self, home: str) -> dict[str, str]:
        return {
            "KUNTUR_HOME": str(self.folder / home),
            "PATH": f"{self.folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def _roots(self) -> list[int]:
        homes = [Home(self.folder / name) for name in ("home", "worker")]
        return [pid for home in homes for role in ROLES if (pid := home.pid(role))]


class SharedKuntur(Kuntur):
    """A server, and a worker that joins it with TLS over loopback."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.shell("kuntur shims bin", self.folder)
        with self._service("home", "server", "--listen", "127.0.0.1:0") as server:
            self._await(server, lambda: self._is_listening("home"))
            token = self.shell("kuntur token join --address 127.0.0.1", self.folder).strip()
            with self._service("worker", "worker", "--join", token, *self.knobs) as worker:
                self._await(worker, lambda: bool(self.connect().slots()))
                yield

    @contextlib.contextmanager
    def _service(self, home: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        with (self.folder / "services.out").open("a") as output:
            process = subprocess.Popen(
                ["kuntur", *arguments], env=self._environ(home), stdout=output, stderr=output
            )
        with process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGTERM)

    def _is_listening(self, home: str) -> bool:
        with contextlib.suppress(OSError), Home(self.folder / home).dial("server"):
            return True
        return False

    def _await(self, service: subprocess.Popen[bytes], is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            if service.poll() is not None or time.monotonic() > deadline:
                said = (self.folder / "services.out").read_text()
                raise BenchmarkError(f"the shared pool did not start:\n{said}")
            time.sleep(0.05)


class HTCondor(Pool):
    """Debian's package, with its default timers."""

    name = "htcondor"
    wants_warm_up = False  # it would make the next jobs wait for 20 s
    tuning: tuple[str, ...] = ()
    _SCRIPT = str(Path(__file__).resolve().with_name("htcondor"))

    @classmethod
    def obstacle(cls) -> str | None:
        root = Path(os.environ.get("HTCONDOR_PEER_ROOT", "/var/tmp/htcondor-peer"))
        if os.geteuid() != 0:
            return "it needs root, for its chroot"
        if not (root / "usr/sbin/condor_master").exists():
            return "it is not installed; run `benchmarks/htcondor install`"
        return None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        pool = self.folder / "pool"
        knobs = [*self.knobs, *self.tuning, "DAGMAN_USE_STRICT=0"]  # or it refuses logs in /tmp
        try:
            _run([self._SCRIPT, "up", str(pool), *knobs], self.folder)
            yield
        finally:
            if (pool / "pid").exists():
                _run([self._SCRIPT, "down", str(pool)], self.folder)

    def shell(self, script: str, cwd: Path) -> str:
        return _run([self._SCRIPT, "run", str(self.folder / "pool"), "bash", "-euc", script], cwd)

    def version(self) -> str:
        return self.shell("condor_version", self.folder).split()[1]

    def _roots(self) -> list[int]:
        return [int((self.folder / "pool/pid").read_text())]


class TunedHTCondor(HTCondor):
    """Negotiating and reading a DAG's log as often as it can, with room for a deep queue."""

    name = "htcondor-tuned"
    wants_warm_up = True
    tuning = (
        "NEGOTIATOR_INTERVAL=1",
        "NEGOTIATOR_CYCLE_DELAY=1",
        "NEGOTIATOR_MIN_INTERVAL=1",
        "SCHEDD_MIN_INTERVAL=1",
        "DAGMAN_USER_LOG_SCAN_INTERVAL=1",
        "MAX_JOBS_PER_SUBMISSION=10000000",
        "MAX_JOBS_PER_OWNER=10000000",
    )


class _Program(System):
    """A peer that is one program on the PATH, with the peer's name."""

    @classmethod
    def obstacle(cls) -> str | None:
        return None if shutil.which(cls.name) else "it is not on the PATH"

    def version(self) -> str:
        words = self.shell(f"{self.name} --version", self.folder).split()
        return next(word for word in words if word[0].isdigit())


class Xargs(_Program):
    name = "xargs"


class Curl(_Program):
    name = "curl"


class _Package(System):
    """A peer that comes as a Python package."""

    package: str

    @classmethod
    def obstacle(cls) -> str | None:
        try:
            importlib.metadata.version(cls.package)
        except importlib.metadata.PackageNotFoundError:
            return f"the package {cls.package} is not installed; `make benchmark` installs it"
        return None

    def version(self) -> str:
        return importlib.metadata.version(self.package)


class ClassAd2(_Package):
    name = "classad2"
    package = "htcondor"


class HyperQueue(_Package):
    name = package = "hyperqueue"
    # Its cluster listens on every interface, so it gets a network that has only loopback.
    CONFINED = "unshare -r --net --uts sh -ec 'hostname localhost; ip link set lo up; \"$@\"' -"

    @classmethod
    def obstacle(cls) -> str | None:
        if subprocess.run(f"{cls.CONFINED} true", shell=True, capture_output=True).returncode:
            return "it needs `ip`, and the right to make a network namespace with `unshare`"
        return super().obstacle()


def _run(command: list[str], cwd: Path, environ: dict[str, str] | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            cwd=cwd,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"`{command[-1]}` did not end in {_COMMAND_SECONDS} s") from None
    if result.returncode:
        raise BenchmarkError(f"`{command[-1]}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout
