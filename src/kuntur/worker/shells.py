"""Carry the streams of `kuntur shell` between a server and a command that the starter runs.

A worker has no port, so it dials the server for each. Each has a thread, which ends with it.
"""

import contextlib
import fcntl
import http.client
import logging
import os
import select
import socket
import termios
import threading
from collections import defaultdict

from kuntur.classad import ClassAd, EvaluationLimit, is_true
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs
from kuntur.host.home import Home
from kuntur.host.shell_channel import PIECE_BYTES, Channel, begin
from kuntur.machine.claims import Claim
from kuntur.protocol import link, shell
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.shell import Command, End, Entry, Kind, Opened, Window
from kuntur.worker.doors import Door

_MOST_FOR_A_SERVER = 256
_LAST_BYTES = 2**20  # more than a pipe or a terminal holds; the rest is a survivor's

_decode_command = Decoder[Command](Command)
_decode_window = Decoder[Window](Window)
_decode_news = Decoder[Opened | End](Opened | End)


class Shells:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._room: dict[str, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(_MOST_FOR_A_SERVER)
        )

    def open(self, order: link.OpenShell, claim: Claim | None, door: Door, config: Config) -> None:
        room = self._room[door.server.key]
        refusal = _refusal(claim, config)

        def serve() -> None:
            try:
                with contextlib.closing(door.server.connection()) as connection:
                    route = f"{shell.WORKER_ROUTE}/{order.request}"
                    with begin(connection, route, door.headers) as response:
                        if response.status == http.client.OK:
                            _converse(Channel(connection), self._home, claim, refusal)
            except (OSError, http.client.HTTPException, KunturError, MalformedMessage) as error:
                logging.debug("job %s: a shell's stream has ended: %s", order.attempt, error)
            finally:
                room.release()

        if room.acquire(blocking=False):
            try:
                threading.Thread(target=serve, daemon=True).start()
            except RuntimeError:  # the server says that we did not answer
                room.release()


def _refusal(claim: Claim | None, config: Config) -> End | None:
    if claim is None:
        return End(problem="its machine no longer has the job", may_pass=True)
    name = knobs.ENABLE_SSH_TO_JOB.name
    with contextlib.suppress(EvaluationLimit, KunturError):
        rule = config.expression(name)
        if rule is None or is_true(ClassAd({name: rule}).evaluate(name, claim.job)):
            return None
    return End(problem=f"its machine does not allow that, as {name} is not true there")


def _converse(channel: Channel, home: Home, claim: Claim | None, refusal: End | None) -> None:
    if refusal is None:
        assert claim is not None
        with contextlib.closing(_Session(channel, home, claim)) as session:
            refusal = session.run()
    channel.send(Kind.END, encode(refusal))
    while True:  # until the client hangs up, since to close first could lose the last words
        channel.wait({})
        channel.receive()


class _Session:
    def __init__(self, channel: Channel, home: Home, claim: Claim) -> None:
        self._channel, self._home = channel, home
        self._key, self._slot = claim.key, claim.terms.dynamic_slot
        self._starter: socket.socket | None = None
        self._heard = b""
        self._end: End | None = None
        self._is_terminal = False
        self._input: int | None = None
        self._outputs: dict[int, Kind] = {}
        self._unwritten = bytearray()
        self._input_is_over = False
        self._window: Window | None = None

    def run(self) -> End:
        """As with ssh, pipes are read to their end, and a terminal until its command's."""
        while self._end is None or (self._outputs and not (self._is_terminal or self._end.problem)):
            wanted = {}
            if not self._channel.is_congested:
                wanted = dict.fromkeys(self._outputs, select.POLLIN)
            if self._starter is not None and self._end is None:
                wanted[self._starter.fileno()] = select.POLLIN
            if self._input is not None and self._unwritten:
                wanted[self._input] = select.POLLOUT
            ready = self._channel.wait(wanted)
            if self._starter is not None and self._starter.fileno() in ready:
                self._hear_starter(self._starter)
            for kind, data in self._channel.receive():
                self._hear_client(kind, data)
            self._write()
            for descriptor in ready & self._outputs.keys():
                self._read(descriptor)
        for descriptor in list(self._outputs):
            left = _LAST_BYTES
            while left > 0 and (count := self._read(descriptor)):
                left -= count
        return self._end

    def close(self) -> None:
        if self._starter is not None:
            self._starter.close()
        for descriptor in (self._input, *self._outputs):
            if descriptor is not None:
                os.close(descriptor)

    def _hear_client(self, kind: int, data: bytes) -> None:
        if kind == Kind.OPEN and self._starter is None and self._end is None:
            command = _decode_command(data)
            self._is_terminal = command.window is not None
            try:
                self._starter = self._home.dial("shell")
                self._starter.sendall(encode(Entry(self._key, command)) + b"\n")
            except OSError as error:
                self._end = End(problem=f"its machine's starter cannot be asked: {error.strerror}")
        elif kind == Kind.RESIZE:
            self._window = _decode_window(data)
        elif kind == Kind.STDIN and len(self._unwritten) + len(data) <= shell.WINDOW_BYTES:
            self._unwritten += data
            self._input_is_over |= not data
        else:
            raise MalformedMessage(f"a frame of kind {kind} is out of turn")

    def _hear_starter(self, starter: socket.socket) -> None:
        data, descriptors = b"", list[int]()
        with contextlib.suppress(ConnectionError):
            data, descriptors, _, _ = socket.recv_fds(starter, PIECE_BYTES, 3)
        if descriptors and self._is_terminal:
            descriptors.append(os.dup(descriptors[0]))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            os.set_blocking(descriptor, False)
        if descriptors:
            self._input, *outputs = descriptors
            self._outputs = dict(zip(outputs, (Kind.STDOUT, Kind.STDERR), strict=False))
        if not data:
            self._end = End(problem="its machine's starter has stopped")
        *lines, self._heard = (self._heard + data).split(b"\n")
        for news in map(_decode_news, lines):
            if isinstance(news, End):
                self._end = news
            elif len(self._outputs) < (1 if self._is_terminal else 2):
                self._end = End(problem="its machine's worker has too many open files")
            else:
                self._channel.send(Kind.OPENED, encode(Opened(news.pid, self._slot)))

    def _write(self) -> None:
        if self._input is None:  # then the client, which gets no more room, stops reading
            return
        try:
            if self._window is not None and self._is_terminal:
                fcntl.ioctl(self._input, termios.TIOCSWINSZ, self._window.packed())
                self._window = None
            if self._unwritten:
                count = os.write(self._input, self._unwritten[:PIECE_BYTES])
                del self._unwritten[:count]
                self._channel.send(Kind.TAKEN, b"%d" % count)
            if self._unwritten or not self._input_is_over:
                return
            if self._is_terminal:
                os.write(self._input, b"\x04")
        except BlockingIOError:
            return
        except OSError:
            pass  # the command has closed its input
        os.close(self._input)
        self._input = None

    def _read(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, PIECE_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # how a terminal says that its other end is closed
            data = b""
        if data:
            self._channel.send(self._outputs[descriptor], data)
        else:
            del self._outputs[descriptor]
            os.close(descriptor)
            if self._is_terminal and self._input is not None:  # or it would be ready for ever
                os.close(self._input)
                self._input = None
        return len(data)
