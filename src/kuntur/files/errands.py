"""Work that must run as a job's user, in a process of its own: fetching URLs, running plugins.

Once that process has dropped root it may be unable to import, so all is imported here at the top.
It ends, with all that it started, as soon as the worker closes the connection.
"""

import contextlib
import errno
import json  # noqa: F401  for names that are not UTF-8
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator

from kuntur.files import kernel
from kuntur.files.stream import End, Item, frame
from kuntur.files.web import Web
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.codec import Decoder
from kuntur.protocol.errands import CANNOT_RUN, Begin, Get, Look, Put, Request, Run

_TAIL_BYTES = 8192

_decode = Decoder[Request](Request)
_spawning = threading.Lock()


def serve(connection: socket.socket) -> None:
    """Do what is asked on the connection. The process ends when this returns."""
    with contextlib.suppress(ConnectionError), connection.makefile("rb") as lines:
        if not (first := lines.readline()):
            return
        terms = _decode(first)
        assert isinstance(terms, Begin)
        kernel.adopt_orphans()
        threading.Thread(target=_end_with, args=[connection], daemon=True).start()
        os.environ.clear()
        os.environ.update(terms.environment)
        with contextlib.suppress(OSError):
            os.chdir(terms.folder)
        web = Web(terms)
        for line in lines:
            for item in _answer(_decode(line), terms, web):
                connection.sendall(frame(item))
            connection.sendall(frame(End()))


def start_own() -> socket.socket:
    """`Access.errand` for this process's own user."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return ours


def _answer(request: Request, terms: Begin, web: Web) -> Iterator[Item]:
    match request:
        case Look(url):
            yield from web.look(url)
        case Get(url):
            yield from web.get(url)
        case Put(url, path):
            yield from web.put(url, path)
        case Run(command):
            yield from _run(command, terms.lifetime)


def _run(command: list[str], lifetime: float) -> Iterator[Item]:
    try:
        with _spawning:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
    except (OSError, ValueError) as error:
        yield _failed(CANNOT_RUN, f"cannot be run: {getattr(error, 'strerror', error)}")
        return
    tail = bytearray()

    def keep_tail() -> None:
        assert process.stdout is not None
        with process.stdout as output:
            while data := os.read(output.fileno(), 2**16):
                tail[:] = (tail + data)[-_TAIL_BYTES:]

    reader = threading.Thread(target=keep_tail, daemon=True)
    reader.start()
    try:
        code: int | None = process.wait(lifetime)
    except subprocess.TimeoutExpired:
        code = None
    _kill_descendants()
    reader.join(1)
    yield bytes(tail)
    if code is None:
        limit = f"{lifetime:g} seconds (MAX_FILE_TRANSFER_PLUGIN_LIFETIME)"
        yield _failed(errno.ETIME, f"was killed after {limit}")
    elif code < 0:
        yield _failed(-code, f"was killed by signal {-code}")
    elif code:
        yield _failed(code << 8, f"exited with status {code}")


def _failed(subcode: int, message: str) -> TransferFailure:
    return TransferFailure("run", "", subcode, message, False)


def _end_with(connection: socket.socket) -> None:
    watch = select.poll()
    watch.register(connection, select.POLLRDHUP)
    watch.poll()
    with _spawning:
        _kill_descendants()
        os._exit(0)


def _kill_descendants() -> None:
    """Orphans become children of this process, so that none is missed."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            killed = 0
            for child in _children():
                with contextlib.suppress(OSError):
                    os.kill(child, signal.SIGKILL)
                    killed += 1
            if not killed:
                return
            os.waitpid(-1, 0)


def _children() -> Iterator[int]:
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
