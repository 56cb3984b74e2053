"""The command `kuntur-mpirun`, and how each node's ends.

The job's cause is read off the nodes' endings. So the node where a signal struck ends by that
signal, and before any node that only suffers from it.
"""

from __future__ import annotations

import math
import os
import signal
import sys
from types import FrameType

from . import command_line
from .agent import Agent
from .channel import in_background
from .command_line import CommandLine, LaunchError
from .hub import Hub, say, signal_name
from .node import Node, from_environment, job_attribute, private_folder
from .patience import wait_until
from .rank import end_by

_WAIT_SECONDS = 600
_HEAD_START_SECONDS = 2
_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        sys.stdout.write(command_line.HELP)
        return 0
    try:
        line = command_line.read(arguments)
        node = from_environment()
        os.environ.setdefault("HOME", node.sandbox or "/")  # Open MPI 5 does not start without
        for number in _STOPPING:
            signal.signal(number, _interrupt)
        with private_folder() as folder:
            ending = _take_part(node, line, folder)
    except _Signalled as signalled:
        ending = -signalled.number
    except LaunchError as error:
        say(str(error))
        ending = error.status
    except OSError as error:
        say(f"cannot start MPI: {error}")
        ending = 1
    return end_by(-ending) if ending < 0 else ending


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in _STOPPING:
        signal.signal(each, signal.SIG_IGN)
    raise _Signalled(number)


def _take_part(node: Node, line: CommandLine, folder: str) -> int:
    """Returns an exit code, or a signal as a negative number."""
    libexec = os.path.dirname(os.path.abspath(sys.argv[0]))
    for part in ("rank", "shell"):
        os.symlink(f"{libexec}/kuntur-mpi-{part}", f"{folder}/{part}")
    agent = Agent(node, line, folder)
    for number in _PASSED_ON:
        signal.signal(number, lambda number, _: agent.signal_ranks(number))
    hub = Hub(node, line, folder) if node.number == 0 else None
    try:
        return _follow(node, line, agent) if hub is None else _lead(node, line, agent, hub)
    except _Signalled as signalled:
        agent.announce(signalled.number)
        agent.stop(signalled.number)
        if hub is not None:
            hub.stop_mpirun(seconds=1)
        raise


def _follow(node: Node, line: CommandLine, agent: Agent) -> int:
    # Node 0 may have long work of its own to do first. If it ends instead, so does the job.
    outlives = "WAIT_FOR_ALL" in job_attribute("ParallelShutdownPolicy").upper()
    agent.join(line.wait or (_WAIT_SECONDS if outlives else math.inf))
    ending = agent.serve()
    agent.stop()
    if ending is None:
        say(f"{node.name(0)} is gone, so the ranks are stopped.")
        _give_head_start()
        return 1
    if agent.problem:
        say(str(agent.problem))
    return ending


def _lead(node: Node, line: CommandLine, agent: Agent, hub: Hub) -> int:
    agent.join(_WAIT_SECONDS)
    in_background(agent.serve)
    try:
        hub.gather(line.wait or _WAIT_SECONDS)
        status = hub.run(agent.paths[0] if agent.paths else "")
    except LaunchError as error:
        say(str(error))
        hub.dismiss({}, otherwise=error.status)
        return error.status
    culprit = hub.culprit() if status or hub.lost is not None else None
    if culprit:
        how = signal_name(-culprit.ending)
        say(f"{culprit.who} in {node.name(culprit.node)} was killed by {how}.")
    agent.stop()
    hub.dismiss({culprit.node: culprit.ending} if culprit else {}, otherwise=0)
    if culprit and culprit.node == 0:
        return culprit.ending
    if culprit or hub.lost is not None:
        _give_head_start()
        return status if status > 0 else 1
    return status


def _give_head_start() -> None:
    """For the server to hear from the node that is to blame."""
    wait_until(lambda: False, _HEAD_START_SECONDS)
