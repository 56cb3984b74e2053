"""A real shared server with its default settings, and a process of stand-in workers."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from systems import BenchmarkError, Kuntur

import kuntur
from kuntur.classad import ClassAd
from kuntur.client.transport import Transport
from kuntur.host.home import Home
from kuntur.protocol import tokens
from kuntur.protocol.codec import Decoder

KUNTUR = str(Path(sys.executable).with_name("kuntur"))
_PATIENCE_SECONDS = 900


class Fleet(contextlib.ExitStack):
    """Leaving it ends all of its processes."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.home = Home(folder / "server")
        self.environ = {"KUNTUR_HOME": str(self.home.path), "PATH": os.environ["PATH"]}
        self.api = kuntur.connect(self.home.path)
        self._output = self.enter_context((folder / "fleet.out").open("a"))
        self._server: subprocess.Popen[str] | None = None
        self._workers: subprocess.Popen[str] | None = None

    def start_server(self) -> None:
        """A second one has the first one's port."""
        listen = [] if self.home.is_shared() else ["--listen", "127.0.0.1:0"]
        self._server = self._spawn([KUNTUR, "server", *listen], self._output.fileno())
        self.until(self._answers, "the server to answer")

    def kill_server(self) -> None:
        self.server().kill()
        assert self._server is not None
        self._server.wait()

    def server(self) -> psutil.Process:
        return psutil.Process(self.home.pid("server"))

    def start_workers(self, count: int, model: ClassAd) -> None:
        settings = self.folder / "workers.json"
        token = self.run("token", "join").strip()
        settings.write_text(json.dumps({"count": count, "ad": model.to_wire(), "token": token}))
        script = Path(__file__).with_name("fleet_workers.py")
        self._workers = self._spawn([sys.executable, str(script), str(settings)], subprocess.PIPE)

    def counts(self) -> dict[str, int]:
        """The stand-ins' own: `linked`, `links_lost`, `starts` and `faults`."""
        assert self._workers and self._workers.stdin and self._workers.stdout
        with contextlib.suppress(BrokenPipeError):
            print(file=self._workers.stdin, flush=True)
        if not (line := self._workers.stdout.readline()):
            raise self._failure("the stand-in workers have ended")
        counts: dict[str, int] = json.loads(line)
        return counts

    def token_for(self, user: str) -> str:
        decode = Decoder[tokens.IssuedToken](tokens.IssuedToken)
        transport = Transport.find(self.home.path, None)
        return transport.call("POST", "/tokens", tokens.NewToken(user=user), decode).token

    def run(self, *arguments: str) -> str:
        done = subprocess.run(
            [KUNTUR, *arguments], env=self.environ, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchmarkError(f"`kuntur {' '.join(arguments)}` failed:\n{done.stderr}")
        return done.stdout

    def until(self, is_done: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_done():
            if self._server and self._server.poll() is not None:
                raise self._failure("the server has ended")
            if time.monotonic() > deadline:
                raise self._failure(f"waited in vain for {what}")
            time.sleep(0.05)

    def _answers(self) -> bool:
        with contextlib.suppress(OSError, kuntur.KunturError), self.home.dial("server"):
            return self.home.is_shared() and list(self.api.query(1, limit=1)) is not None
        return False

    def _spawn(self, command: list[str], stdout: int) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command,
            env=self.environ,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=self._output,
            text=True,
        )
        self.callback(process.communicate)
        self.callback(process.kill)
        return process

    def _failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{what}:\n{(self.folder / 'fleet.out').read_text()[-3000:]}")


def real_slot_ad(folder: Path) -> ClassAd:
    """This machine's, as a worker advertises it."""
    pool = Kuntur(folder, slots=1)
    with pool.running():
        slot = next(slot for slot in pool.connect().slots() if slot.get("PartitionableSlot"))
    return ClassAd({name: value for name, value in slot.items() if not name.startswith("Child")})
