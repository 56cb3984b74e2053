"""`kuntur-mpirun` with its nodes started by hand, and the connections between them."""

import contextlib
import os
import queue
import shutil
import signal
import socket
import subprocess
import time

import pytest
from support.pools import program, until
from support.probes import is_alive
from support.shared_pools import free_port

from kuntur.host.libexec import write_tools
from kuntur.tools.mpi import channel, flavours, patience

SECRET = b"the attempt's secret"


class Nodes:
    def __init__(self, folder):
        self.folder, self.port, self.started = folder, free_port(), []
        write_tools(folder / "libexec")
        self.launcher = folder / "libexec/kuntur-mpirun"
        (folder / "nodes").write_text("0 127.0.0.1 1 first\n1 127.0.0.1 1 second\n")

    def start(self, number, *arguments, secret=SECRET, **options):
        sandbox = self.folder / f"node{number}"
        sandbox.mkdir(exist_ok=True)
        secret_file = sandbox / f"secret{len(self.started)}"
        secret_file.write_bytes(secret)
        environ = {
            "PATH": os.defpath,
            "_CONDOR_PROCNO": str(number),
            "KUNTUR_NODEFILE": str(self.folder / "nodes"),
            "KUNTUR_SECRET_FILE": str(secret_file),
            "KUNTUR_MAIN_PORT": str(self.port),
        }
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        command = [self.launcher, *arguments]
        self.started.append(subprocess.Popen(command, env=environ, cwd=sandbox, text=True, **pipes))
        return self.started[-1]

    def connect(self):
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", self.port))

    def mpirun(self, script):
        """The options for an mpirun of the test's own, which finds the remote shell in $shell."""
        start = '[ "$1" = --version ] && exec echo HYDRA\nshell=$6\n'
        return "--mpi", str(program(self.folder / "mpirun", start + script)), "true"


@pytest.fixture
def nodes(tmp_path):
    nodes = Nodes(tmp_path)
    yield nodes
    for process in nodes.started:
        process.terminate()
        process.wait()


def test_remote_shell_serves_the_job_and_no_stranger(nodes):
    arguments = nodes.mpirun(
        'stat -c %a "${shell%/*}"\n'
        "$shell 1 'cat; pwd; echo oops >&2; exit 3'; echo status $?\n"
        "head -c 3000000 /dev/zero | $shell 1 cat | wc -c\n"
        "echo '[h:1] WARNING: local probe returned unhandled shell:unknown assuming bash' >&2\n"
        "$shell 7 true; echo status $?\nexit 5"
    )
    first = nodes.start(0, *arguments)
    with contextlib.ExitStack() as strangers:
        stalling = [strangers.enter_context(until(nodes.connect)) for _ in range(80)]
        junk = strangers.enter_context(nodes.connect())
        junk.sendall(b"x" * 64)
        assert len(junk.makefile("rb").read()) == 32  # the challenge, and no proof
        assert len(stalling[0].makefile("rb").read()) <= 32  # dropped, to make room
        impostor = nodes.start(1, "--wait", "1", "true", secret=b"another job's secret")
        assert "node 0 on first did not answer" in impostor.communicate()[1]

        second = nodes.start(1, *arguments)
        out, errors = first.communicate("from node 0\n")
    folder = str(nodes.folder / "node1")
    assert out.splitlines() == ["700", "from node 0", folder, "status 3", "3000000", "status 255"]
    assert errors.splitlines() == ["oops", "kuntur-mpirun: 7 is not a node of this job."]
    assert (first.returncode, second.wait(), impostor.returncode) == (5, 0, 1)


def test_node_that_is_told_to_stop_ends_its_ranks_and_then_the_job(nodes):
    options = nodes.mpirun("exec $shell 1 '$KUNTUR_MPI_FOLDER/rank 0'")[:2]
    first, second = (
        nodes.start(n, *options, "sh", "-c", "echo $$; exec sleep 600") for n in (0, 1)
    )
    rank = int(first.stdout.readline())
    second.terminate()
    assert second.wait() == -signal.SIGTERM
    assert not is_alive(rank)
    assert "node 1 on second got signal 15 (SIGTERM)" in first.communicate()[1]
    assert first.returncode > 0


def test_killed_node_is_named_and_mpirun_is_stopped(nodes):
    arguments = nodes.mpirun("$shell 1 'echo $KUNTUR_MPI_FOLDER'; exec sleep 600")
    first, second = (nodes.start(number, *arguments) for number in (0, 1))
    left_behind = first.stdout.readline().strip()
    second.kill()
    shutil.rmtree(left_behind)
    assert "node 1 on second is gone" in first.communicate()[1]
    assert first.returncode == 1


def test_launcher_says_what_is_missing(nodes):
    outside = subprocess.run([nodes.launcher, "true"], env={}, capture_output=True, text=True)
    assert (outside.returncode, "universe = parallel" in outside.stderr) == (2, True)

    alone = nodes.start(0, "--wait", "1", "true")
    assert "node 1 on second did not arrive within 1 s" in alone.communicate()[1]

    program(nodes.folder / "node0/prog", "true")
    for arguments, words, status in (
        (["./prog"], "node 1 on second: there is no program ./prog", 127),
        (["--mpi", "true", "true"], "is not the mpirun of Open MPI or MPICH", 2),
    ):
        both = [nodes.start(number, *arguments) for number in (0, 1)]
        assert words in both[0].communicate()[1]
        assert [each.wait() for each in both] == [status, status]


@pytest.mark.parametrize("meddling", ["alter", "replay", "reflect"])
def test_frame_that_was_meddled_with_is_not_taken(meddling):
    arrivals = queue.SimpleQueue()
    listener = channel.Listener("127.0.0.1", 0, SECRET, 1, arrivals.put)
    caller, served = channel.dial("127.0.0.1", listener.port, SECRET), arrivals.get()
    listener.close()
    served.tell(run="true")
    frame = caller.connection.recv(1000, socket.MSG_PEEK)
    if meddling == "alter":
        caller.connection.recv(1000)
        served.connection.sendall(frame.replace(b"true", b"evil"))
    elif meddling == "replay":
        assert caller.hear() == {"run": "true"}
        served.connection.sendall(frame)
    else:
        caller.connection.sendall(frame)
    with pytest.raises(ConnectionError, match="altered"):
        (served if meddling == "reflect" else caller).hear()
    caller.close()
    served.close()


def test_an_hour_of_suspension_uses_up_no_patience(monkeypatch):
    waiting, later = patience.Patience(), time.monotonic() + 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: later)
        assert waiting.spent() < 1


def test_each_daemon_is_told_its_own_machines_interface():
    command = 'orted -mca oob_tcp_if_include "eth0" -mca a "eth0"'
    assert flavours.for_node(command, "eth0", "ens3") == command.replace("eth0", "ens3", 1)
    assert flavours.for_node(command, "eth0", None) == 'orted  -mca a "eth0"'
