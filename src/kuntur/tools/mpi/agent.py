"""A node's side: it runs what node 0 asks for as its own children, and watches over its ranks."""

from __future__ import annotations

import contextlib
import marshal
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

from . import FOLDER_VARIABLE, flavours, local
from .channel import Channel, Kind, dial, in_background
from .command_line import CommandLine, LaunchError, Program
from .node import FOLDER_PREFIX, Node, interface_of, job_attribute, kernel
from .patience import Patience, wait_until

_GRACE_SECONDS = 5
_SHARED_NAME = (
    "Open MPI 5 needs a host name for each node, another node has this one's, and user namespaces "
    "are not allowed here. Ask for one node on each machine, or use Open MPI 4 or MPICH."
)
# The worker sets these to the node's cores, which the node's ranks must share.
_THREAD_VARIABLES = """
    CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS
    OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS
    TF_NUM_THREADS
"""


def locate(program: Program) -> str:
    """A program that travelled with the job has lost the folders in its name."""
    name = program.words[0]
    if not os.path.isdir(program.folder):
        raise LaunchError(f"there is no folder {program.folder}. Make it, or change `-wdir`.")
    places = [os.path.join(program.folder, name), name, os.path.basename(name)]
    present = [place for place in places if os.path.isfile(place)]
    found = next((place for place in present if os.access(place, os.X_OK)), None)
    found = found or (None if "/" in name else shutil.which(name))
    if found:
        return os.path.abspath(found)
    if present:
        raise LaunchError(f"{name} is not executable. Run `chmod +x` on it before submitting.", 126)
    raise LaunchError(
        f"there is no program {name} in {os.getcwd()}{'' if '/' in name else ' or on the PATH'}. "
        "List it in `transfer_input_files`, or install it on every machine. If that word is the "
        "value of an option, write `--` before the program.",
        127,
    )


class Agent:
    def __init__(self, node: Node, line: CommandLine, folder: str) -> None:
        self._node, self._line, self._folder = node, line, folder
        self._interface = interface_of(node.own.address)
        self._hub: Channel | None = None
        self._plan: dict[str, Any] = {}
        self._ranks: set[int] = set()
        self._commands: set[int] = set()
        self._is_stopping = False
        self._is_heard = threading.Event()
        self._chosen = " ".join(["", job_attribute("Environment", "Env"), *line.options, ""])
        self.problem: LaunchError | None = None
        self.paths: list[str] = []
        try:
            self.paths = [locate(program) for program in line.programs]
        except LaunchError as error:
            self.problem = error

    def join(self, seconds: float) -> None:
        """Returns once node 0 has us."""
        node, patience = self._node, Patience(longest_step=1)
        while self._hub is None:
            try:
                self._hub = dial(node.members[0].address, node.port, node.secret)
            except OSError as error:
                if patience.spent() >= seconds:
                    raise LaunchError(
                        f"{node.name(0)} did not answer at {node.members[0].address} port "
                        f"{node.port} within {seconds:g} s ({error.strerror or error}). Every node "
                        "must run kuntur-mpirun, and no firewall may part them. If node 0 needs "
                        "longer, raise `--wait`."
                    ) from None
                time.sleep(min(0.02 + patience.spent() / 10, 0.5))
        local.serve(f"{self._folder}/agent", self._attend_rank)
        self._hub.tell(
            node=node.number,
            slots=self._line.ranks_per_node or node.own.cores,
            programs=len(self._line.programs),
            problem=self.problem and [str(self.problem), self.problem.status],
            host=_host(),
            kernel=kernel(),
            processors=len(os.sched_getaffinity(0)),
            account=os.geteuid(),
        )

    def serve(self) -> int | None:
        """Returns how node 0 wants this node to end, a signal being negative; None if it left."""
        assert self._hub is not None
        while True:
            try:
                message = self._hub.hear()
            except OSError:
                self._is_heard.set()
                return None
            if "plan" in message:
                self._plan = message["plan"]
            elif "run" in message:
                in_background(self._run, message["run"], message["ticket"])
            elif "heard" in message:
                self._is_heard.set()
            elif "end" in message:
                ending: int = message["end"]
                return ending

    def signal_ranks(self, number: int) -> None:
        _signal_groups(self._ranks, number)

    def announce(self, number: int) -> None:
        """This node got a signal, by which it is about to end."""
        if self._hub is not None:
            self._hub.tell(leaving=number)

    def stop(self, number: int = signal.SIGTERM) -> None:
        self._is_stopping = True
        self._is_heard.set()
        self.signal_ranks(number)
        wait_until(lambda: not self._ranks, _GRACE_SECONDS)
        self.signal_ranks(signal.SIGKILL)
        _signal_groups(self._commands, signal.SIGKILL)
        wait_until(lambda: not self._ranks and not self._commands, 1)

    def _run(self, command: str, ticket: int) -> None:
        node, plan = self._node, self._plan
        streams = None
        while streams is None:
            try:
                streams = dial(node.members[0].address, plan["port"], node.secret)
            except OSError:
                time.sleep(0.1)
        streams.tell(ticket=ticket)
        # Open MPI's daemon refuses to start unless the remote shell that it is told of exists.
        command = command.replace(f"{plan['folder']}/", f"{self._folder}/")
        if plan["sandbox"] and node.sandbox:  # MPI itself may have travelled with the job
            command = command.replace(f"{plan['sandbox']}/", f"{node.sandbox}/")
        command = flavours.for_node(command, plan["interface"], self._interface)
        pipe = subprocess.PIPE
        try:
            child = subprocess.Popen(
                ["/bin/sh", "-c", command],
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env={**os.environ, "TMPDIR": self._folder, FOLDER_VARIABLE: self._folder},
                start_new_session=True,
                preexec_fn=self._renaming(),
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            why = _SHARED_NAME if isinstance(error, subprocess.SubprocessError) else error
            text = f"kuntur-mpirun: {node.name(node.number)} cannot start MPI: {why}\n"
            with contextlib.suppress(OSError):
                streams.send(Kind.STDERR, os.fsencode(text))
            streams.tell(status=126)
            return
        assert child.stdout and child.stderr
        self._commands.add(child.pid)
        in_background(_feed, streams, child)
        pumps = [
            in_background(streams.send_all, Kind.STDOUT, child.stdout.fileno()),
            in_background(streams.send_all, Kind.STDERR, child.stderr.fileno()),
        ]
        status = child.wait()
        self._commands.discard(child.pid)
        if status in (-signal.SIGKILL, 128 + signal.SIGKILL):  # the shell may have outlived it
            self._report("MPI's daemon", -signal.SIGKILL)
        for pump in pumps:
            pump.join()
        streams.tell(status=status if status >= 0 else 128 - status)

    def _renaming(self) -> Callable[[], None] | None:
        if self._node.number not in self._plan["namesakes"]:
            return None
        from .alias import renaming  # few jobs need ctypes

        return renaming(f"{_host()[:50]}-node{self._node.number}")

    def _attend_rank(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as reader:
            group, index, environment = marshal.load(reader)
            self._ranks.add(group)
            try:
                if self._is_stopping:
                    return
                program = self._line.programs[index]
                folder = os.path.abspath(program.folder)
                words = [self.paths[index], *program.words[1:]]
                start = self.paths[index], words, folder, self._for_rank(environment, folder)
                connection.sendall(marshal.dumps(start))
                ending = marshal.load(reader)
                rank = environment.get("OMPI_COMM_WORLD_RANK") or environment.get("PMI_RANK")
                self._report(f"rank {rank}", ending)
            finally:
                self._ranks.discard(group)

    def _report(self, who: str, ending: int) -> None:
        if self._hub is not None and not self._is_stopping:
            self._hub.tell(casualty=who, ending=ending)
            self._is_heard.wait()

    def _for_rank(self, given: dict[str, str], folder: str) -> dict[str, str]:
        node, own = self._node, self._node.own
        mixed = self._plan["has_mixed_accounts"]
        defaults = flavours.rank_defaults(self._line, self._interface, self._folder, mixed)
        environment = {**defaults, **given, "PWD": folder}
        if FOLDER_PREFIX in given.get("TMPDIR", ""):
            environment["TMPDIR"] = os.environ.get("TMPDIR", "/tmp")
        if (given.get("RANK"), given.get("WORLD_SIZE")) == (
            str(node.number),
            str(len(node.members)),
        ):
            # They number the nodes, and a library that found them would take them for the ranks.
            del environment["RANK"], environment["WORLD_SIZE"]
        for name in ("MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "MPICH_INTERFACE_HOSTNAME"):
            if name in given and name not in os.environ:
                environment[name] = own.address
        ranks = given.get("OMPI_COMM_WORLD_LOCAL_SIZE") or given.get("MPI_LOCALNRANKS") or 1
        for name in _THREAD_VARIABLES.split():
            if given.get(name) == str(own.cores) and not re.search(rf"\b{name}\b", self._chosen):
                environment[name] = str(max(own.cores // int(ranks), 1))
        return environment


def _host() -> str:
    return socket.gethostname().partition(".")[0]


def _feed(streams: Channel, child: subprocess.Popen[bytes]) -> None:
    assert child.stdin is not None
    with contextlib.suppress(OSError), child.stdin:
        for _, piece in iter(streams.receive, (Kind.STDIN, b"")):
            while piece:
                piece = piece[child.stdin.write(piece) :]


def _signal_groups(groups: set[int], number: int) -> None:
    for group in list(groups):
        with contextlib.suppress(OSError):
            os.killpg(group, number)
