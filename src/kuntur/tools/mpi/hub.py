"""Node 0's side: gather the nodes, run mpirun, and give each node the ending that it is to have."""

from __future__ import annotations

import array
import contextlib
import itertools
import json
import marshal
import os
import queue
import re
import resource
import select
import signal
import socket
import subprocess
from collections import Counter
from typing import Any, NamedTuple

from . import flavours, local
from .channel import Channel, Kind, Listener, in_background
from .command_line import NAME, CommandLine, LaunchError
from .node import Node, interface_of
from .patience import wait_until
from .shell import FAILED

_NOTICE_SECONDS = 30
_MPIRUN_SECONDS = 10
_PARTING_SECONDS = 30
_DESCRIPTORS_PER_NODE = 16
# Open MPI says the first when the remote shell was the quicker to make the same call, and the
# second when the account has no login shell, of which ours makes no use.
_HARMLESS = re.compile(
    rb"\[\S+\] (plm:[rs]sh: Warning: setpgid\S+ failed in parent .*\(13\)"
    rb"|WARNING: local probe returned unhandled shell:.* assuming bash)\n"
)


class Casualty(NamedTuple):
    node: int
    who: str
    ending: int
    """An exit code, or a signal as a negative number."""


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"{NAME}: {text}\n"))


def signal_name(number: int) -> str:
    with contextlib.suppress(ValueError):
        return f"signal {number} ({signal.Signals(number).name})"
    return f"signal {number}"


class Hub:
    def __init__(self, node: Node, line: CommandLine, folder: str) -> None:
        self._node, self._line, self._folder = node, line, folder
        self._agents: dict[int, Channel] = {}
        self._hellos: dict[int, dict[str, Any]] = {}
        self._gone: set[int] = set()
        self._tickets = itertools.count()
        self._awaited: dict[int, queue.SimpleQueue[Channel]] = {}
        self._mpirun: subprocess.Popen[bytes] | None = None
        self._shells: set[int] = set()
        self._is_ending = self._was_lost_first = False
        self._casualty: Casualty | None = None
        self.lost: int | None = None
        """The first node whose launcher or daemon ended unbidden."""
        _allow_descriptors(1024 + _DESCRIPTORS_PER_NODE * len(node.members))
        self._door = self._listen(node.port)

    def _listen(self, port: int) -> Listener:
        node = self._node
        opened: list[Listener] = []
        errors: list[OSError] = []

        def try_to_open() -> bool:
            try:
                address, count = node.own.address, len(node.members)
                opened.append(Listener(address, port, node.secret, count, self._admit))
            except OSError as error:
                errors.append(error)
            return bool(opened)

        if not wait_until(try_to_open, 5):
            raise LaunchError(
                f"cannot listen on {node.own.address} port {port}: {errors[-1].strerror}. Only "
                "one kuntur-mpirun may start at a time, and nothing else may hold KUNTUR_MAIN_PORT."
            )
        return opened[0]

    def gather(self, seconds: float) -> None:
        count = len(self._node.members)

        def is_complete() -> bool:
            return len(self._hellos) == count or self.lost is not None

        if not wait_until(is_complete, min(seconds, _NOTICE_SECONDS)) and seconds > _NOTICE_SECONDS:
            say(f"still waiting for {self._absent()} to run {NAME}.")
            wait_until(is_complete, seconds - _NOTICE_SECONDS)
        # The port is now free for the program, and no node's next launcher can find this one.
        self._door.close()
        if not is_complete():
            raise LaunchError(
                f"{self._absent()} did not arrive within {seconds:g} s. Every node must run "
                f"{NAME}, and reach {self._node.own.address} port {self._node.port}. If they "
                "need longer, raise `--wait`."
            )
        for number, hello in sorted(self._hellos.items()):
            if hello["problem"]:
                text, status = hello["problem"]
                raise LaunchError(f"{self._node.name(number)}: {text}", status)
            if hello["programs"] != len(self._line.programs):
                raise LaunchError(
                    f"{self._node.name(number)} names another number of programs than node 0. "
                    "Give every node the same number of `:`.",
                    2,
                )

    def _absent(self) -> str:
        absent = [each for each in range(len(self._node.members)) if each not in self._hellos]
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        return ", ".join(map(self._node.name, absent[:5])) + more

    def run(self, program: str) -> int:
        """Returns mpirun's status, a signal being negative."""
        if self.lost is not None:
            return 1
        mpi, cast = flavours.find(self._line.mpi, program), self._cast()
        plan = {
            "port": self._listen(0).port,
            "folder": self._folder,
            "sandbox": self._node.sandbox,
            "interface": cast.interface,
            "namesakes": self._namesakes() if mpi.has_prte else [],
            "has_mixed_accounts": cast.has_mixed_accounts,
        }
        for agent in self._agents.values():
            agent.tell(plan=plan)
        local.serve(f"{self._folder}/hub", self._attend_shell)
        words, environment = flavours.command(mpi, self._line, cast, self._folder)
        self._mpirun = subprocess.Popen(words, env=environment, stderr=subprocess.PIPE)
        assert self._mpirun.stderr is not None
        errors = in_background(_pass_errors, self._mpirun.stderr.fileno())
        if self.lost is not None:
            in_background(self.stop_mpirun)
        status = self._mpirun.wait()
        wait_until(
            lambda: not self._shells and not errors.is_alive(), 1
        )  # for the daemons' last words
        return status

    def _cast(self) -> flavours.Cast:
        hellos = [hello for _, hello in sorted(self._hellos.items())]
        ranks: Counter[str] = Counter()
        for hello in hellos:
            ranks[hello["kernel"]] += hello["slots"]
        return flavours.Cast(
            [hello["slots"] for hello in hellos],
            self._node.own.address,
            interface_of(self._node.own.address),
            any(ranks[hello["kernel"]] > hello["processors"] for hello in hellos),
            len({(hello["kernel"], hello["account"]) for hello in hellos}) > len(ranks),
        )

    def _namesakes(self) -> list[int]:
        """The nodes whose host name an earlier node has too."""
        hellos = sorted(self._hellos.items(), reverse=True)
        firsts = {hello["host"]: number for number, hello in hellos}
        return sorted(set(self._hellos) - set(firsts.values()))

    def stop_mpirun(self, seconds: float = _MPIRUN_SECONDS) -> None:
        mpirun = self._mpirun
        if mpirun is not None:
            mpirun.terminate()
            if not wait_until(lambda: mpirun.poll() is not None, seconds):
                mpirun.kill()

    def culprit(self) -> Casualty | None:
        """What a signal ended, if that is why MPI failed."""
        casualty = self._casualty
        is_killed = casualty is not None and casualty.ending < 0
        return casualty if is_killed and not self._was_lost_first else None

    def dismiss(self, endings: dict[int, int], otherwise: int) -> None:
        """Returns when the other nodes have ended, so that the job's end cuts none short."""
        self._is_ending = True
        self._door.close()
        agents = dict(self._agents)
        for number, agent in agents.items():
            agent.tell(end=endings.get(number, otherwise))
        wait_until(lambda: self._gone >= set(agents) - {0}, _PARTING_SECONDS)

    def _admit(self, channel: Channel) -> None:
        hello = channel.hear()
        if "ticket" in hello:
            self._awaited.pop(hello["ticket"]).put(channel)
            return
        number = hello["node"]
        if self._agents.setdefault(number, channel) is not channel:
            say(f"{self._node.name(number)} ran {NAME} twice at once. Run one after the other.")
            channel.tell(end=1)
            return
        self._hellos[number] = hello
        try:
            while True:
                message = channel.hear()
                if "leaving" in message:
                    self._lose(number, f"got {signal_name(message['leaving'])}")
                else:
                    self._note(Casualty(number, message["casualty"], message["ending"]))
                    channel.tell(heard=True)
        except OSError as error:
            self._gone.add(number)
            if self._lose(number, f"is gone ({error.strerror or error})"):
                self.stop_mpirun()

    def _lose(self, number: int, how: str) -> bool:
        if self.lost is None and not self._is_ending:
            self.lost, self._was_lost_first = number, self._casualty is None
            say(f"{self._node.name(number)} {how}, so the ranks are stopped.")
        return not self._is_ending

    def _note(self, casualty: Casualty) -> None:
        # One rank's death may make others fail or crash, but it never sends them SIGKILL.
        first = self._casualty
        if first is None or casualty.ending == -signal.SIGKILL != first.ending:
            self._casualty = casualty

    def _attend_shell(self, connection: socket.socket) -> None:
        streams = array.array("i")
        _, passed, _, _ = connection.recvmsg(
            1, socket.CMSG_SPACE(3 * streams.itemsize), socket.MSG_CMSG_CLOEXEC
        )
        for _, _, content in passed:
            streams.frombytes(content)
        ticket = next(self._tickets)
        self._shells.add(ticket)
        try:
            with connection.makefile("rb") as reader:
                host, command = marshal.load(reader)
            status = self._relay(ticket, host, command, *streams)
            connection.sendall(bytes([status]))
        finally:
            self._shells.discard(ticket)
            for stream in streams[1:]:
                os.close(stream)
        if status:
            in_background(self._end_unless_ended, host, status)

    def _end_unless_ended(self, host: str, status: int) -> None:
        """Hydra waits for ever for a daemon that could not start."""
        mpirun, number = self._mpirun, flavours.node_of(host)
        if mpirun is None or number is None or number not in self._agents:
            return
        if not wait_until(lambda: mpirun.returncode is not None, _MPIRUN_SECONDS):
            self._lose(number, f"could not run MPI's daemon (exit code {status})")
            self.stop_mpirun()

    def _relay(self, ticket: int, host: str, command: str, *streams: int) -> int:
        stdin, stdout, stderr = streams
        number = flavours.node_of(host)
        if number not in self._agents:
            _write(stderr, os.fsencode(f"{NAME}: {host} is not a node of this job.\n"))
            os.close(stdin)
            return FAILED
        arrival = self._awaited[ticket] = queue.SimpleQueue()
        self._agents[number].tell(run=command, ticket=ticket)
        channel = arrival.get()
        in_background(_forward, stdin, channel)
        try:
            while True:
                kind, content = channel.receive()
                if kind == Kind.MESSAGE:
                    status: int = json.loads(content)["status"]
                    return status
                _write(stdout if kind == Kind.STDOUT else stderr, content)
        finally:
            channel.close()


def _pass_errors(descriptor: int) -> None:
    for piece in iter(lambda: os.read(descriptor, 65536), b""):
        _write(2, _HARMLESS.sub(b"", piece))


def _forward(stdin: int, channel: Channel) -> None:
    channel.send_all(Kind.STDIN, stdin)
    os.close(stdin)


def _write(descriptor: int, content: bytes) -> None:
    with contextlib.suppress(OSError):
        while content:
            try:
                content = content[os.write(descriptor, content) :]
            except BlockingIOError:
                writable = select.poll()
                writable.register(descriptor, select.POLLOUT)
                writable.poll()


def _allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))
