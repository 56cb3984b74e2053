"""What the server, the worker and the starter each do to become the only one of their kind."""

import contextlib
import fcntl
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from kuntur.errors import KunturError, PoolError
from kuntur.host import logs
from kuntur.host.home import Home, Role


def boot_clock() -> float:
    """Seconds that never jump, go on during sleep, and are the same in every process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Daemon:
    """Holds the role's pid file, locked, for the life of the process."""

    def __init__(self, home: Home, role: Role, *, in_foreground: bool = False) -> None:
        self.in_foreground = in_foreground
        self.home = home
        self.role = role
        self._has_log = False
        self._service_manager = os.environ.pop("NOTIFY_SOCKET", None)
        _shed_inheritance()
        if in_foreground:
            signal.signal(signal.SIGHUP, lambda *_: None)  # until it can reconfigure
        home.create()
        self._pid_file = os.open(home.pid_file(role), os.O_RDWR | os.O_CREAT, 0o644)
        try:
            fcntl.lockf(self._pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise PoolError(
                f"cannot lock {home.pid_file(role)}: {error.strerror}",
                remedy=f"Is another {role} running there? Each pool needs its own KUNTUR_HOME.",
            ) from None
        with contextlib.suppress(OSError):  # on a full disk; the lock is what counts
            os.ftruncate(self._pid_file, 0)
            os.write(self._pid_file, f"{os.getpid()}\n".encode())

    def log_to(self, folder: Path) -> None:
        """Until the configuration is known."""
        self.configure_logging(folder, logging.INFO, logs.DEFAULT_MAX_BYTES, 1)

    def configure_logging(
        self, folder: str | Path, level: int, max_bytes: int, backups: int
    ) -> None:
        """May be called again at any time. If it raises OSError, the earlier log stays in use."""
        path = Path(folder, f"{self.role}.log")
        logs.direct_to(path, level, max_bytes, backups, echo=self.in_foreground)
        if not self._has_log:
            self._has_log = True
            logging.info("%s started as process %d", self.role, os.getpid())

    def announce(self, news: str) -> None:
        """Log what whoever runs the process in the foreground is waiting to hear."""
        logging.info(news.splitlines())
        if self.in_foreground:
            with contextlib.suppress(OSError):
                print(news, flush=True)

    def report_ready(self) -> None:
        if self._service_manager:
            from kuntur.host.systemd import notify_ready

            notify_ready(self._service_manager)

    def is_abandoned(self) -> bool:
        """Was the home deleted? No command could reach or stop this process any more."""
        return os.fstat(self._pid_file).st_nlink == 0

    def retire(self) -> None:
        if not self.is_abandoned():
            with contextlib.suppress(OSError):  # as after giving up root; the lock is what counts
                self.home.pid_file(self.role).unlink()
        logging.info("%s stopped", self.role)


def _shed_inheritance() -> None:
    """Jobs should not depend on the shell that happened to start the pool."""
    os.umask(os.umask(0) | 0o022)  # HTCondor's, unless the owner's is stricter
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def run_daemon(role: Role, serve: Callable[..., None]) -> None:
    """The `main` of a pool's process. Its arguments are its home, the start lock and `serve`'s own.

    Whoever passes a start lock shows the user what the process wrote to stderr. With `-` instead,
    the process is in the foreground.
    """
    home, start_lock, *options = sys.argv[1:]
    try:
        daemon = Daemon(Home(home), role, in_foreground=start_lock == "-")
        if start_lock != "-":
            os.close(int(start_lock))
        if role == "starter":
            daemon.report_ready()  # with its pid file held, the worker starts no other
        serve(daemon, *options)
    except (KunturError, OSError) as error:
        with contextlib.suppress(OSError):
            print(f"ERROR: {error}" if start_lock == "-" else error, file=sys.stderr, flush=True)
        _exit(1)
    daemon.retire()
    _exit(0)


def _exit(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)  # a thread that is stuck on a hung mount must not keep the process alive
