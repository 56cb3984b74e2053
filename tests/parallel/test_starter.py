"""The starter notices a node's process that is killed while it is paused, however it pauses."""

import os
import signal
import stat

import pytest
from support.pools import until

from kuntur.host.daemon import boot_clock
from kuntur.host.home import Home
from kuntur.host.spawning import spawn, start_lock
from kuntur.protocol import starter
from kuntur.protocol.codec import Decoder, encode

decode = Decoder(starter.FromStarter)
FAMILY = "(sleep 300 & echo $! > orphan); sleep 300 & echo $! > child; echo $$ > main; wait"


class Starter:
    def __init__(self, home):
        self.home = home
        self.connect()

    def connect(self):
        self.socket = self.home.dial("starter")
        self.socket.settimeout(30)
        self.lines = self.socket.makefile("rb")
        return self.expect(starter.Holdings)

    def close(self):
        self.lines.close()
        self.socket.close()

    def tell(self, *messages):
        self.socket.sendall(b"".join(encode(message) + b"\n" for message in messages))

    def expect(self, kind):
        return next(m for m in map(decode, self.lines) if isinstance(m, kind))


@pytest.fixture(params=["", "off"], ids=["best", "tracking"])
def running(request, tmp_path, monkeypatch):
    monkeypatch.setenv("KUNTUR_CGROUPS", request.param)
    home = Home(tmp_path / "home")
    home.create()
    with start_lock(home) as lock:
        spawn(home, "starter", lock)
    until(lambda: home.pid("starter") and list(home.run.glob("starter*sock*")), "the starter")
    running = Starter(home)
    yield running
    running.tell(starter.Quit())
    until(lambda: not home.pid("starter"), "the starter to end")
    running.close()


def test_process_killed_in_a_paused_node_ends_it(running, tmp_path):
    victims = {"main": signal.SIGKILL, "child": signal.SIGKILL, "orphan": signal.SIGKILL}
    running.tell(starter.Renew(boot_clock()))
    for key in (*victims, "spared"):
        sandbox = str(tmp_path / key)
        program = starter.Program("/bin/sh", ["sh", "-c", FAMILY], {}, sandbox)
        launch = starter.Launch(
            key, sandbox, {}, program, 600, "", secrets={"secret": "s"}, needs_all_processes=True
        )
        running.tell(launch)
        until(lambda key=key: (path := tmp_path / key / "main").exists() and path.read_text())
        running.tell(starter.Pause(key, True, "why"))
    assert stat.S_IMODE((tmp_path / "main/secret").stat().st_mode) == 0o600
    running.socket.shutdown(1)
    running.lines.read()
    running.close()
    assert {(h.paused, h.pause_note) for h in running.connect().attempts} == {(True, "why")}

    pids = {key: int((tmp_path / key / key).read_text()) for key in victims}
    for key, number in victims.items():
        os.kill(pids[key], number)
    endings = {ended.key: ended for ended in (running.expect(starter.Ended) for _ in victims)}

    assert (endings["main"].cause, endings["main"].exit.signal) == (None, 9)
    assert f"process {pids['child']} (" in endings["child"].cause.reason
    assert f"process {pids['orphan']} " in endings["orphan"].cause.reason
    assert "signal 9 while the job was suspended" in endings["child"].cause.reason
    assert [path.parent.name for path in tmp_path.glob("*/secret")] == ["spared"]
