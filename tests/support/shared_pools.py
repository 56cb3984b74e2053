"""Real shared pools for tests: `kuntur server`, and workers that join it over TLS."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.pools import KNOBS, PersonalPool, until

from kuntur.errors import KunturError
from kuntur.host.home import Home


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def new_folder_in(open_folder):
    """One that every account can enter."""
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    folder.chmod(0o755)
    return folder


class Service:
    """`kuntur server` or `kuntur worker`, run in the foreground as a service manager would.

    `prefix` goes before the command, as `ip netns exec NAME` does.
    """

    def __init__(self, home, environ, arguments, *, prefix=(), user=None):
        self.home = home
        self.arguments = arguments
        self.process = None
        self.output = home.path.with_name(f"{home.path.name}.{arguments[0]}.out")
        self._environ = environ | {"KUNTUR_HOME": str(home.path)}
        self._prefix, self._user = prefix, user
        (home.path / "config.d").mkdir(parents=True, exist_ok=True)
        if user:
            os.chown(home.path, user.uid, user.gid)

    def configure(self, *knobs):
        """Add `KNOB=VALUE` lines. A running service takes them up at `kuntur reconfig`."""
        with (self.home.path / "config.d/test.conf").open("a") as file:
            file.writelines(f"{knob}\n" for knob in knobs)

    def start(self):
        program = self._user.bin / "kuntur" if self._user else "kuntur"
        with self.output.open("a") as output:
            self.process = subprocess.Popen(
                [*self._prefix, program, *self.arguments],
                env=self._environ,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **(self._user.popen_options() if self._user else {}),
            )

    def check_alive(self):
        assert self.process.poll() is None, self.output.read_text()

    def stop(self, number=signal.SIGQUIT):
        if self.process is not None and self.process.poll() is None:
            os.kill(self.home.pid(self.arguments[0]) or self.process.pid, number)
            self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        """End it, and the starter and the like that outlive it."""
        self.stop()
        for home in (self.home.companion(), self.home):
            for role, number in (("worker", signal.SIGQUIT), ("starter", signal.SIGTERM)):
                if pid := home.pid(role):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, number)
                    until(lambda home=home, role=role: not home.pid(role), f"the {role} to end")

    def complaints(self):
        """The lines above INFO in its logs."""
        logs = [*self.home.path.glob("log/*.log"), *self.home.path.glob("local/log/*.log")]
        lines = [line for log in logs for line in log.read_text().splitlines()]
        return [line for line in lines if line.split(" ")[2:3] != ["INFO"]]


class SharedPool(PersonalPool):
    """`api` and `run` act as whoever runs the tests, through the server's socket."""

    def __init__(self, folder, *knobs, host="127.0.0.1", **options):
        super().__init__(folder)
        self.folder = folder
        self.address = f"{host}:{free_port()}"
        self.workers = []
        arguments = ["server", "--listen", self.address]
        self.server = Service(self.home, self.environ, arguments, **options)
        self.server.configure("PERIODIC_EXPR_INTERVAL=1", *knobs)

    def start_server(self):
        self.server.start()
        until(self.answers, "the server to answer")

    def token(self, user, *options):
        return self.run("kuntur", "token", "create", user, *options).stdout.strip()

    def join_token(self, *options):
        return self.run("kuntur", "token", "join", *options).stdout.strip()

    def new_worker(self, *knobs, name=None, tokens=None, **options):
        """With a home and a name of its own, and so no file system in common. Not yet started."""
        name = name or f"worker{len(self.workers)}"
        joins = [word for token in tokens or [self.join_token()] for word in ("--join", token)]
        worker = Service(Home(self.folder / name), self.environ, ["worker", *joins], **options)
        worker.name = name
        worker.configure(*KNOBS, f"FULL_HOSTNAME={name}", *knobs)
        self.workers.append(worker)
        return worker

    def add_worker(self, *knobs, **options):
        worker = self.new_worker(*knobs, **options)
        worker.start()
        self.wait_for(worker)
        return worker

    def wait_for(self, worker):
        def has_joined():
            worker.check_alive()
            return worker.name in {slot["Machine"] for slot in self.api.slots()}

        until(has_joined, f"{worker.name} to join")

    def run_as(self, user, *command, **options):
        """Run a command as one of `two_users`, by default in that user's home."""
        path = f"{user.bin}:{os.defpath}"
        environ = self.environ | {"PATH": path, "HOME": str(user.home), "USER": user.name}
        defaults = {"env": environ | options.pop("env", {}), "cwd": user.home}
        return self.run(*command, **(defaults | user.popen_options() | options))

    def close(self):
        for service in (*self.workers, self.server):
            service.close()

    def complaints(self):
        return [line for each in (self.server, *self.workers) for line in each.complaints()]

    def answers(self):
        self.server.check_alive()
        with contextlib.suppress(OSError, KunturError), self.home.dial("server"):
            return self.home.is_shared() and self.api.slots() is not None


@contextlib.contextmanager
def shared_pool(open_folder, *knobs, **options):
    """A running server with no worker yet. For fixtures of a wider scope than `new_shared_pool`."""
    pool = SharedPool(new_folder_in(open_folder), *knobs, **options)
    try:
        pool.start_server()
        yield pool
    finally:
        pool.close()


@pytest.fixture
def new_shared_pool(open_folder, folder):
    """Call it with knobs, once for each server that the test needs."""
    with contextlib.ExitStack() as pools:
        yield lambda *knobs, **options: pools.enter_context(
            shared_pool(open_folder, *knobs, **options)
        )
