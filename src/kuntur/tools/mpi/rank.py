"""What MPI starts in place of a rank: it runs the node's own program, and reports how that ended.

MPI would give every rank node 0's folder and paths, and keeps to itself which rank died first.
There is one of these for each rank, so it imports little.
"""

from __future__ import annotations

import marshal
import os
import signal
import socket
import sys

from . import FOLDER_VARIABLE

# MPI and the agent signal a rank's whole group, so these reach the program without our help.
_SHARED = {
    *(signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}


def main(arguments: list[str]) -> int:
    if FOLDER_VARIABLE not in os.environ or len(arguments) != 1:
        sys.stderr.write("kuntur-mpi-rank: this is a part of kuntur-mpirun. Run that instead.\n")
        return 2
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    agent = socket.socket(socket.AF_UNIX)
    try:
        agent.connect(f"{os.environ[FOLDER_VARIABLE]}/agent")
        agent.sendall(marshal.dumps((os.getpid(), int(arguments[0]), _environment())))
        path, words, folder, environment = marshal.load(agent.makefile("rb"))
    except (OSError, EOFError):
        return 1  # the node is ending
    signal.pthread_sigmask(signal.SIG_BLOCK, _SHARED)
    child = os.fork()
    if child == 0:
        _become(path, words, folder, environment)
    status = os.waitpid(child, 0)[1]
    ending = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    if ending and not signal.sigpending() & {-ending, signal.SIGTERM}:
        try:
            agent.sendall(marshal.dumps(ending))
            agent.recv(1)  # MPI must not hear of it before node 0 has
        except OSError:
            pass
    return end_by(-ending) if ending < 0 else ending


def _environment() -> dict[str, str]:
    """As it was before Python added a locale to it."""
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = [os.fsdecode(each).partition("=") for each in file.read().split(b"\0")]
    except OSError:
        return dict(os.environ)
    return {name: value for name, _, value in pairs if name}


def _become(path: str, words: list[str], folder: str, environment: dict[str, str]) -> None:
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SHARED)
        os.chdir(folder)
        os.execve(path, words, environment)
    except OSError as error:
        remedy = "Check its #! line, and that it was built for this machine."
        os.write(2, os.fsencode(f"kuntur-mpirun: cannot run {path}: {error.strerror}. {remedy}\n"))
    finally:
        os._exit(126)


def end_by(number: int) -> int:
    """End this process as a signal ended another. Returns a shell's status if it cannot."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the program's
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    return 128 + number
