"""Kuntur on what a large site runs: PostgreSQL and Slurm."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from systems import Kuntur, SharedKuntur, System

import kuntur

_POSTGRESQL = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class OnSqlite(Kuntur):
    name = "kuntur-sqlite"


class OnPostgreSQL(Kuntur):
    """Debian's, with its default settings, on a Unix socket and on the same cores."""

    @classmethod
    def obstacle(cls) -> str | None:
        return None if _POSTGRESQL else "Debian's postgresql is not installed"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._database() as url:
            self.knobs.append(shlex.quote(f"DATABASE_URL={url}"))
            with super().running():
                yield

    @contextlib.contextmanager
    def _database(self) -> Iterator[str]:
        account = "setpriv --reuid postgres --regid postgres --clear-groups" * (os.geteuid() == 0)
        control = f"{account} {_POSTGRESQL}/pg_ctl -s -D db"
        options = shlex.quote(f"-k {self.folder} -c listen_addresses=''")
        self.shell(f"{control} init -o '-A trust -U kuntur'", self.folder)
        self.shell(f"{control} start -l db/log -o {options}", self.folder)
        try:
            yield f"postgresql://kuntur@/postgres?host={self.folder}"
        finally:
            self.shell(f"{control} stop -m fast", self.folder)


class WithStandby(OnPostgreSQL, SharedKuntur):
    """No server runs until `server` is used."""

    wants_warm_up = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._database() as url:
            self.knobs = [f"DATABASE_URL={url}", f"SPOOL={self.folder / 'spool'}"]
            yield

    @contextlib.contextmanager
    def server(self, home: str) -> Iterator[tuple[subprocess.Popen[bytes], kuntur.Pool]]:
        with self._service(home, "server", "--listen", "127.0.0.1:0", *self.knobs) as process:
            try:
                self._await(process, lambda: self._is_listening(home))
                (api := kuntur.connect(self.folder / home)).slots()
                yield process, api
            finally:
                process.kill()  # as it may be stopped


class Slurm(System):
    """One node, with Slurm's default timers."""

    name = "slurm"
    tuning = ""
    _SCRIPT = Path(__file__).resolve().with_name("slurm")

    @classmethod
    def obstacle(cls) -> str | None:
        if os.geteuid() != 0:
            return "it needs root, for Slurm's namespaces"
        return None if shutil.which("slurmd", path="/usr/sbin") else "Slurm is not installed"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            self._control(f"up cluster {self.slots} {self.tuning}")
            yield
        finally:
            self._control("down cluster")

    def shell(self, script: str, cwd: Path) -> str:
        path = f"{self.folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        words = [self._SCRIPT, "run", self.folder / "cluster", "env", f"PATH={path}"]
        words += [f"KUNTUR_HOME={self.folder / 'home'}", "bash", "-euc", script]
        return super().shell(shlex.join(map(str, words)), cwd)

    def version(self) -> str:
        return self.shell("sinfo --version", self.folder).split()[1]

    def _control(self, arguments: str) -> None:
        super().shell(f"{shlex.quote(str(self._SCRIPT))} {arguments}", self.folder)


class TunedSlurm(Slurm):
    """Scheduling as often as it can."""

    name = "slurm-tuned"
    tuning = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0"


class OnPilots(Slurm):
    """A personal pool that offers no cores, and may have one pilot as large as the node."""

    name = Kuntur.name

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        pilots = f"kuntur pilots add slurm --cpus {self.slots} --memory {self.slots}G"
        with super().running():
            try:
                self.shell(f"kuntur shims bin; kuntur up NUM_CPUS=0; {pilots}", self.folder)
                yield
            finally:
                self.shell("kuntur down", self.folder)

    def version(self) -> str:
        return kuntur.__version__
