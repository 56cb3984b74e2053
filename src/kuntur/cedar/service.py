"""The gateway's process. The server starts it with its sockets, and it ends with the server."""

import contextlib
import os
import select
import socket
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from functools import partial

from kuntur.cedar import commands, handshake
from kuntur.cedar.ads import one_line
from kuntur.cedar.visit import Visit, VouchedTransport
from kuntur.cedar.wire import Channel, Malformed
from kuntur.client.pool import Pool
from kuntur.client.tokens import identity
from kuntur.errors import KunturError, PoolError
from kuntur.formats.config import knobs, load_config
from kuntur.host.home import Home
from kuntur.protocol import api, bindings
from kuntur.protocol.codec import encode

_PATIENCE_SECONDS = 300.0  # for a known client's next message, or for it to read ours


def main() -> None:
    home, control, listener = sys.argv[1:]
    sockets = (socket.socket(fileno=int(each)) for each in (control, listener))
    with contextlib.suppress(ConnectionError):
        _Gateway(Home(home), *sockets).run()
    os._exit(0)  # its threads may be waiting for clients


class _Gateway:
    def __init__(self, home: Home, control: socket.socket, listener: socket.socket) -> None:
        self._home, self._control, self._listener = home, control, listener
        self._config = load_config(home.path, subsystem="SCHEDD")
        self._is_shared = home.is_shared()
        self._address = bindings.address_of(listener.getsockname()[1])
        self._lock = threading.Lock()
        self._strangers: dict[socket.socket, None] = {}  # the oldest first
        self._connections: Counter[int] = Counter()  # by uid
        self._bytes: Counter[int] = Counter()

    def run(self) -> None:
        self._listener.setblocking(False)
        while True:
            readable, _, _ = select.select([self._control, self._listener], [], [])
            if self._control in readable:
                if not self._control.recv(16):
                    return
                with contextlib.suppress(KunturError):  # the server has said what is wrong
                    self._config = load_config(self._home.path, subsystem="SCHEDD")
            else:
                self._accept()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError:
            return
        except OSError:  # out of descriptors, which a stranger can give back
            self._make_way(0)
            select.select([self._control], [], [], 0.1)
            return
        self._make_way(self._config[knobs.MAX_ANONYMOUS_CONNECTIONS] - 1)
        with self._lock:
            self._strangers[connection] = None
        try:
            threading.Thread(target=self._attend, args=[connection], daemon=True).start()
        except RuntimeError:  # out of threads
            self._forget_stranger(connection)
            connection.close()

    def _make_way(self, most: int) -> None:
        """So that those who only hold connections open lock nobody out."""
        with self._lock:
            if len(self._strangers) > most:
                del self._strangers[oldest := next(iter(self._strangers))]
                with contextlib.suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)

    def _forget_stranger(self, connection: socket.socket) -> None:
        with self._lock:
            self._strangers.pop(connection, None)

    def _attend(self, connection: socket.socket) -> None:
        patience = self._config[knobs.SEC_DEFAULT_AUTHENTICATION_TIMEOUT]
        channel = Channel(connection, patience, handshake.MOST_BYTES)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(channel, connection)
        except Malformed as error:
            self._tell(bindings.Note(f"closed a connection: {error}"))
        except KunturError as error:
            self._tell(bindings.Note(f"a client's request failed: {one_line(error)}"))
        except OSError:
            pass
        except Exception:
            self._tell(bindings.Note(traceback.format_exc(), is_fault=True))
        finally:
            self._forget_stranger(connection)
            with connection, contextlib.suppress(OSError):
                channel.flush()

    def _serve(self, channel: Channel, connection: socket.socket) -> None:
        with contextlib.ExitStack() as stack:
            user = ""
            try:
                greeting = handshake.greet(channel, connection)
                stack.enter_context(self._counted(uid := greeting.uid))
                self._forget_stranger(connection)
                transport = VouchedTransport(self._home, partial(self._dial, uid))
                user = (known := identity(transport)).user
                serve = commands.server_of(greeting, known)
            except KunturError as error:
                handshake.refuse(channel, error, user)
                raise
            handshake.admit(channel, greeting, user)
            channel.patience, channel.most_bytes = _PATIENCE_SECONDS, api.MAX_REQUEST_BYTES
            spend = partial(self._spend, uid)
            serve(Visit(channel, Pool(transport), known, self._config, self._address, spend))

    @contextlib.contextmanager
    def _counted(self, uid: int) -> Iterator[None]:
        most = self._config[knobs.MAX_CONNECTIONS_PER_USER]
        with self._lock:
            if self._is_shared and self._connections[uid] >= most:
                raise PoolError(
                    f"you have {most} connections, which is the limit (MAX_CONNECTIONS_PER_USER)",
                    remedy="Run fewer clients at once.",
                )
            self._connections[uid] += 1
        try:
            yield
        finally:
            with self._lock:
                self._connections[uid] -= 1

    def _spend(self, uid: int, size: int) -> None:
        with self._lock:
            total = self._bytes[uid] = self._bytes[uid] + size
        if self._is_shared and size > 0 and total > (most := self._most_mib()) * 2**20:
            raise PoolError(
                f"the ads that you are submitting pass the limit of {most:,} MiB "
                "(MAX_SUBMISSION_MB)",
                remedy="Submit in parts, and keep bulky data in files, not in arguments.",
            )

    def _most_mib(self) -> int:
        return self._config[knobs.MAX_SUBMISSION_MB]

    def _dial(self, uid: int) -> socket.socket:
        """A connection to the server, which takes our word for who is at this end."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control, [encode(bindings.Vouch(uid))], [theirs.fileno()])
            except OSError:
                ours.close()
                raise
        return ours

    def _tell(self, note: bindings.Note) -> None:
        with contextlib.suppress(OSError):
            self._control.send(
                encode(bindings.Note(note.text[-bindings.LONGEST_NOTE :], note.is_fault))
            )
