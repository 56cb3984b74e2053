"""The batch systems that can be measured. To add a peer, write a class and list it in `PEERS`."""

import contextlib
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

_COMMAND_SECONDS = 3600


class BenchmarkError(Exception):
    """A run went wrong, so its time means nothing."""


class System(ABC):
    """A pool of `slots` cores on this machine, which keeps all of its state under `folder`."""

    name: str

    def __init__(self, folder: Path, slots: int) -> None:
        self.folder = folder
        # Memory is set so that it never limits a small machine to fewer jobs than it has slots.
        self.knobs = [f"NUM_CPUS={slots}", f"MEMORY={slots * 1024}"]

    @classmethod
    def obstacle(cls) -> str | None:
        """Why it cannot run here, if it cannot."""
        return None

    @abstractmethod
    def running(self) -> contextlib.AbstractContextManager[None]:
        """Start the pool, and stop it afterwards."""

    @abstractmethod
    def shell(self, script: str, cwd: Path) -> str:
        """Run bash with the system's commands on its PATH, and return what it printed."""

    @abstractmethod
    def version(self) -> str: ...


class Kuntur(System):
    name = "kuntur"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.shell(f"kuntur shims bin && kuntur up {' '.join(self.knobs)}", self.folder)
        try:
            yield
        finally:
            self.shell("kuntur down", self.folder)

    def shell(self, script: str, cwd: Path) -> str:
        environ = {
            "KUNTUR_HOME": str(self.folder / "home"),
            "PATH": f"{self.folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        return _run(["bash", "-euc", script], cwd, environ)

    def version(self) -> str:
        import kuntur

        return kuntur.__version__


class HTCondor(System):
    """Debian's package, with its default timers."""

    name = "htcondor"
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
        try:
            _run([self._SCRIPT, "up", str(pool), *self.knobs, *self.tuning], self.folder)
            yield
        finally:
            if (pool / "pid").exists():
                _run([self._SCRIPT, "down", str(pool)], self.folder)

    def shell(self, script: str, cwd: Path) -> str:
        return _run([self._SCRIPT, "run", str(self.folder / "pool"), "bash", "-euc", script], cwd)

    def version(self) -> str:
        return self.shell("condor_version", self.folder).split()[1]


class TunedHTCondor(HTCondor):
    """The same, negotiating as often as it can."""

    name = "htcondor-tuned"
    tuning = (
        "NEGOTIATOR_INTERVAL=1",
        "NEGOTIATOR_CYCLE_DELAY=1",
        "NEGOTIATOR_MIN_INTERVAL=1",
        "SCHEDD_MIN_INTERVAL=1",
    )


PEERS: dict[str, type[System]] = {peer.name: peer for peer in (TunedHTCondor, HTCondor)}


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
