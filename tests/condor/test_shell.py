"""`kuntur shell` and `condor_ssh_to_job`, with real jobs, terminals and accounts."""

import fcntl
import os
import random
import signal
import struct
import subprocess
import termios
from collections import deque
from pathlib import Path

import pytest
from support.pools import until
from support.probes import is_alive
from support.terminal import Terminal

from kuntur.cli.condor import ssh_to_job
from kuntur.errors import KunturError
from kuntur.host.endpoints import LocalEndpoint
from kuntur.host.shell_channel import Channel, begin
from kuntur.model.ids import JobId
from kuntur.protocol import shell

WAITS = """
executable = /bin/sh
arguments = "-c 'until [ -e stop ]; do sleep 0.1; done; exit 7'"
transfer_executable = false
should_transfer_files = YES
request_memory = 100
environment = COLOUR=teal
"""


def running(pool, job):
    until(lambda: pool.ad(job)["JobStatus"] == 2, "the job to run")
    return job


def lingering(environ, job, line="echo $$; exec sleep 600"):
    """A client whose command stays, and that command's pid."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    client = subprocess.Popen(["kuntur", "shell", str(job), line], env=environ, text=True, **pipes)
    line = client.stdout.readline()
    assert line, client.communicate()
    return client, int(line)


def last_words(client):
    client.wait(60)
    return client.returncode, client.communicate()[1]


@pytest.mark.parametrize(
    ("words", "job", "node", "line"),
    [
        ("12", (12, 0), shell.SOLE_NODE, None),
        ("-auto 12.3 ls -l -x", (12, 3), shell.SOLE_NODE, "ls -l -x"),
        ("12.0.2 -t top -b", (12, 0), 2, "top -b"),
        ("-- 12.1 rsync --server", (12, 1), shell.SOLE_NODE, "rsync --server"),
        ("12.1 -- -odd", (12, 1), shell.SOLE_NODE, "-odd"),
    ],
)
def test_flags_end_where_the_command_begins(words, job, node, line):
    assert ssh_to_job._parse(deque(words.split()))[1:] == (JobId(*job), node, line)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("-x", "You must specify a job"),
        ("12.x", "Invalid job id: 12.x"),
        ("-ssh sftp 12", "-ssh is not supported"),
        ("-X 12", "-X is not supported"),
    ],
)
def test_a_bad_command_line_is_refused_by_name(words, complaint):
    with pytest.raises(KunturError, match=complaint):
        ssh_to_job._parse(deque(words.split()))


def test_a_command_runs_as_part_of_the_job_and_ends_with_it(pool):
    job = pool.submit(f"{WAITS}hold = true\nqueue")
    held = pool.run("condor_ssh_to_job", "-auto-retry", job, "true", check=False)
    assert (held.returncode, held.stderr[:20]) == (1, "The job is on hold: ")
    pool.api.act("release", job)

    look = "echo $COLOUR; pwd; echo $_CONDOR_JOB_PIDS; cat /proc/self/cgroup; echo oops >&2; exit 3"
    seen = pool.run("condor_ssh_to_job", "-auto-retry", job, *look.split(), check=False, input="")
    colour, sandbox, pid, *cgroups = seen.stdout.splitlines()
    assert (seen.returncode, colour, seen.stderr[-5:]) == (3, "teal", "oops\n")
    assert sandbox == os.readlink(f"/proc/{pid}/cwd")
    assert cgroups == Path(f"/proc/{pid}/cgroup").read_text().splitlines()

    data = random.Random(1).randbytes(3 * shell.WINDOW_BYTES)
    echoed = pool.run("kuntur", "shell", job, "tee", "/dev/stderr", input=data, text=False)
    assert echoed.stdout == data == echoed.stderr

    # Its input is stuck and it ignores the hang-up, and still it goes with its client.
    client, deaf = lingering(pool.environ, job, "trap '' HUP; echo $$; exec sleep 600")
    client.stdin.write("x" * shell.WINDOW_BYTES)
    client.kill()
    last_words(client)
    client, child = lingering(pool.environ, job, "setsid sleep 600 & echo $!; wait")
    until(lambda: not is_alive(deaf), "the command to be hung up")

    pool.api.act("suspend", job)
    until(lambda: pool.ad(job)["JobStatus"] == 7)
    refused = pool.run("kuntur", "shell", job, "true", check=False)
    assert (refused.returncode, "is suspended" in refused.stderr) == (255, True)
    pool.api.act("continue", job)

    Path(sandbox, "stop").touch()
    status, words = last_words(client)
    assert (status, "the job has ended" in words) == (255, True), words
    assert pool.finish(job)["ExitCode"] == 7
    until(lambda: not is_alive(child) and not Path(sandbox).exists())


def test_a_shell_has_a_real_terminal_which_is_left_as_it_was(pool):
    job = running(pool, pool.submit(f"{WAITS}queue"))
    terminal = Terminal(["kuntur", "shell", job], pool.environ | {"SHELL": "/bin/sh"}, columns=91)
    master = terminal.master
    before = termios.tcgetattr(master)
    os.write(master, b"stty size; echo $TERM$COLOUR\n")
    terminal.expect("24 91\nxtermteal")
    assert termios.tcgetattr(master) != before

    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 100, 0, 0))
    terminal.process.send_signal(signal.SIGWINCH)
    os.write(master, b"until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done\n")
    os.write(master, b"sh -c 'echo $((6*7))nd; exec sleep 600'\n")
    terminal.expect("42nd")
    os.write(master, b"\x03")
    terminal.expect("^C")
    os.write(master, b"echo status$?\n")
    terminal.expect("status130")
    terminal.process.terminate()
    assert terminal.process.wait(60) == 130
    assert termios.tcgetattr(master) == before
    terminal.finish()

    pool.run("kuntur", "shims", pool.shims)
    terminal = Terminal(["condor_ssh_to_job", "-shells", "/no/sh,/bin/sh", job], pool.environ)
    terminal.expect("Your condor job is running with pid(s) ")
    os.write(terminal.master, b"kill $_CONDOR_JOB_PIDS; exit 5\n")
    assert terminal.finish() == 5
    assert "Connection to condor-job." in terminal.text


def test_a_job_has_room_for_only_so_many_shells(pool):
    job = running(pool, pool.submit(f"{WAITS}queue"))
    connections = []

    def ask():
        connections.append(connection := LocalEndpoint(pool.home).connection())
        with begin(connection, f"/api/v1{shell.ROUTE}?job={job}", {}) as response:
            return response.status

    try:
        assert [ask() for _ in range(shell.MAX_PER_JOB + 1)] == [200] * shell.MAX_PER_JOB + [429]
        channel = Channel(connections[0])
        channel.send(shell.Kind.OPEN, b"nonsense")
        with pytest.raises(ConnectionError):
            until(lambda: channel.wait({}) and channel.receive(), "it to be cut off")
        until(lambda: ask() == 200, "its place to be free")
    finally:
        for connection in connections:
            connection.close()


def test_only_the_owner_enters_a_job_on_a_joined_worker(new_shared_pool, two_users):
    owner, other = two_users
    pool = new_shared_pool()
    join_token = pool.join_token()
    worker = pool.add_worker("ENABLE_SSH_TO_JOB = TARGET.Closed =!= true", tokens=[join_token])
    gang = f"{WAITS}universe = parallel\nmachine_count = 1\n+Closed = $(Process) == 0\nqueue\nqueue"
    pool.run_as(owner, "kuntur", "submit", "-", input=gang)
    running(pool, "1.1")

    look = "id -u; stat -c %u /proc/$_CONDOR_JOB_PIDS; echo $_CONDOR_PROCNO > /dev/stdout"
    uid, jobs_uid, node = pool.run_as(owner, "kuntur", "shell", 1, "--node", 1, look).stdout.split()
    assert (uid, node) == (jobs_uid, "1")
    assert uid != "0"

    by_token = pool.environ | {"KUNTUR_TOKEN": pool.token(owner.name)}
    enter = ("kuntur", "shell", "1.1", "true")
    refusals = {
        f"it belongs to {owner.name}@": pool.run_as(other, *enter, check=False),
        "not even an administrator": pool.run(*enter, check=False),
        "needs the right WRITE": pool.run(
            *enter, check=False, env=by_token | {"KUNTUR_TOKEN": join_token}
        ),
        "ENABLE_SSH_TO_JOB": pool.run("kuntur", "shell", "1.0", "true", check=False, env=by_token),
    }
    for reason, result in refusals.items():
        assert (result.returncode, reason in result.stderr) == (255, True), result.stderr

    data = random.Random(2).randbytes(3 * shell.WINDOW_BYTES)
    assert pool.run(*enter[:-1], "cat", env=by_token, input=data, text=False).stdout == data

    for service in (worker, pool.server):
        client, pid = lingering(by_token, "1.1")
        service.kill()
        status, words = last_words(client)
        assert (status, "has stopped" in words) == (255, True), words
        until(lambda pid=pid: not is_alive(pid), "the command to be hung up")
        service.start()
    until(pool.answers)
    assert (pool.ad("1.1")["JobStatus"], pool.ad("1.1")["NumJobStarts"]) == (2, 1)
    assert pool.complaints() == []
