"""Requests to a pool's server. A personal pool's is started if it is not there."""

import contextlib
import copy
import errno
import os
import select
import socket
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from kuntur.client import personal
from kuntur.client.exchange import (
    FORBIDDEN,
    OK,
    UNAUTHORIZED,
    UNAVAILABLE,
    Answer,
    Stream,
    send_request,
)
from kuntur.client.locating import Place, locate
from kuntur.errors import PoolError
from kuntur.host.endpoints import Endpoint, LocalEndpoint, WrongServer
from kuntur.host.home import Home, Role
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse

T = TypeVar("T")

_TRIES = 4
_OF_FILES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)
# How long a shared server may be away. One that has never answered is reported at once.
_RESTART_SECONDS = 20.0
_FIRST_WAIT_SECONDS = 3.0
_WAIT_SECONDS = 3600.0
_DATABASE_SECONDS = 10.0  # for one that is away, or for a standby to take over
_DOUBT_MILLISECONDS = 2000


class Unreachable(PoolError):
    """The server gave no answer, or the link broke. Not a refusal."""


class _Later(Unreachable):
    """The server cannot do it for now."""

    is_undone = True


class Denied(PoolError):
    """The caller lacks a right."""


class _Contact:
    has_answered = False


class Transport:
    """Each request has a connection of its own, so threads and nested searches can share one."""

    def __init__(self, place: Home | Place) -> None:
        """A `Home` means the server in that very home. `find` chooses as a user expects."""
        self._place = place if isinstance(place, Place) else Place(place)
        self.home = self._place.home
        self.remote = self._place.remote
        self.is_remote = self.remote is not None  # is the server reached by a token?
        self._endpoint: Endpoint = self._place.remote or LocalEndpoint(self.home)
        self._contact = _Contact()
        self._waiting_since: float | None = None
        self._deadline = float("inf")

    @classmethod
    def find(
        cls, home: str | os.PathLike[str] | None = None, token: str | None = None
    ) -> "Transport":
        return cls(locate(home, token))

    def for_waiting(self) -> "Transport":
        """It rides out a shared server's restart, and does not undo a `kuntur down`."""
        waiting = copy.copy(self)
        waiting._waiting_since = time.time()
        return waiting

    def until(self, deadline: float) -> "Transport":
        """It waits for an absent server no longer than this time of the monotonic clock."""
        hurried = copy.copy(self)
        hurried._deadline = deadline
        return hurried

    @property
    def is_personal(self) -> bool:
        return not (self.is_remote or self.home.is_shared() or self.home.is_joined())

    @property
    def name(self) -> str:
        if self.is_personal:
            return f"the pool in {self.home.path}"
        return f"the shared pool {'at' if self.is_remote else 'in'} {self._endpoint.name}"

    def start_pool(self) -> list[Role]:
        if not self.is_personal:
            return []
        return personal.start(self.home, self._is_ready, self._waiting_since)

    def keep_pool_running(self) -> None:
        if self.is_personal and not personal.is_running(self.home):
            self.start_pool()

    def call(
        self,
        method: str,
        route: str,
        body: object,
        decode: Callable[[bytes], T],
        *,
        repeatable: bool = True,
    ) -> T:
        """`repeatable` says that the request may be sent again if its answer is lost."""
        data = b"" if body is None else encode(body)
        return decode(self.exchange(method, route, data, repeatable=repeatable))

    def exchange(
        self, method: str, route: str, body: bytes | Stream, *, repeatable: bool = True
    ) -> bytes:
        failures, began = 0, time.monotonic()
        while True:
            try:
                with self._answer(method, route, body) as response:
                    return response.read()
            except _Later as later:
                if not ((repeatable or later.is_undone) and self._may_ask_later(began)):
                    raise
            except OSError as error:
                failures += 1
                if not (repeatable and self._may_try_again(failures)):
                    raise self._lost(error) from None

    def lines(self, route: str, body: object) -> Iterator[bytes]:
        """For a request that changes nothing. It is repeated until a line has come."""
        failures, has_begun, began = 0, False, time.monotonic()
        while True:
            try:
                with self._answer("POST", route, encode(body)) as response:
                    for line in response:
                        has_begun = True
                        yield line
                return
            except _Later:
                if not self._may_ask_later(began):
                    raise
            except OSError as error:
                failures += 1
                if has_begun or not self._may_try_again(failures):
                    raise self._lost(error) from None

    @contextlib.contextmanager
    def answer(self, method: str, route: str, body: bytes | Stream) -> Iterator[Answer]:
        """For an answer that is read piece by piece. The request is sent once."""
        try:
            with self._answer(method, route, body) as response:
                yield response
        except OSError as error:
            if error.filename or error.errno in _OF_FILES:
                raise  # the reader's own trouble
            raise self._lost(error) from None

    @contextlib.contextmanager
    def connected(self) -> "Iterator[HTTPConnection]":
        """For a request that goes on while it is answered."""
        with contextlib.closing(self._endpoint.connection()) as connection:
            try:
                connection.sock = self._connect()
            except OSError as error:
                raise self._lost(error) from None
            yield connection

    @contextlib.contextmanager
    def _answer(self, method: str, route: str, body: bytes | Stream) -> Iterator[Answer]:
        with self._ask(self._connect(), method, route, body) as answer:
            if answer.status != OK:
                raise self.refusal(answer)
            yield answer

    @contextlib.contextmanager
    def _ask(
        self, connection: socket.socket, method: str, route: str, body: bytes | Stream
    ) -> Iterator[Answer]:
        with connection, connection.makefile("rb") as source:
            try:
                send_request(connection, method, api.PREFIX + route, self._endpoint.headers, body)
            except OSError as error:
                # A server that refuses early stops reading, but has still said why.
                if not _is_hang_up(error):
                    raise
            if self._endpoint.has_standby:
                self._await_answer(connection)
            answer = Answer(source)
            if servers := answer.headers.get(api.SERVERS_HEADER.lower()):
                self._endpoint.learn(servers.split())
            yield answer

    def _await_answer(self, connection: socket.socket) -> None:
        """A server that was stopped would keep us waiting, long after another has taken over."""
        watch, deadline = select.poll(), time.monotonic() + (connection.gettimeout() or 0)
        watch.register(connection, select.POLLIN)
        while not watch.poll(_DOUBT_MILLISECONDS) and time.monotonic() < deadline:
            if self._endpoint.has_moved_from(connection.getpeername()):
                raise ConnectionResetError("another server has taken over")

    def _may_ask_later(self, began: float) -> bool:
        patience = _DATABASE_SECONDS if self._waiting_since is None else _WAIT_SECONDS
        if time.monotonic() > min(began + patience, self._deadline):
            return False
        time.sleep(min(0.1 + (time.monotonic() - began) / 10, 1.0))
        return True

    def _connect(self) -> socket.socket:
        began, pause = time.monotonic(), 0.05
        while True:
            try:
                connection = self._endpoint.dial()
                break
            except WrongServer as error:
                raise PoolError(str(error), where=self._origin(), remedy=error.remedy) from None
            except OSError as error:
                if self.is_personal:
                    self.start_pool()
                    connection = self._endpoint.dial()
                    break
                if time.monotonic() + pause > min(began + self._patience(error), self._deadline):
                    raise self._absent(error) from None
            time.sleep(pause)
            pause = min(2 * pause, 1.0)
        self._contact.has_answered = True
        return connection

    def _may_try_again(self, failures: int) -> bool:
        if self.is_personal:
            return failures < _TRIES
        time.sleep(min(0.05 * failures, 1.0))  # a proxy may accept for a server that is away
        most = _TRIES if self._waiting_since is None else _WAIT_SECONDS
        return failures < most and time.monotonic() < self._deadline

    def _patience(self, error: OSError) -> float:
        is_waiting = self._waiting_since is not None
        if self._contact.has_answered:
            return _WAIT_SECONDS if is_waiting else _RESTART_SECONDS
        if self._endpoint.has_standby:
            return _RESTART_SECONDS  # one may be taking over
        if not self.is_remote and self.home.is_shared() and self.home.pid("server"):
            return _RESTART_SECONDS  # it is starting
        # A server that is crowded with new connections drops some in their handshake.
        return _FIRST_WAIT_SECONDS if is_waiting or _is_hang_up(error) else 0.0

    def _is_ready(self) -> bool:
        try:
            with self._ask(self._endpoint.dial(), "GET", "/pool", b"") as answer:
                return Decoder[api.PoolStatus](api.PoolStatus)(answer.read()).workers > 0
        except (OSError, MalformedMessage):
            return False

    def _origin(self) -> str | None:
        return self._place.origin or None

    def _absent(self, error: OSError) -> PoolError:
        why = "it does not answer" if isinstance(error, TimeoutError) else error.strerror or error
        if self.is_remote:
            return Unreachable(
                f"cannot reach the server of {self.name}: {why}",
                remedy="Check that it is running, and that no firewall is in the way. "
                f"The address is that of the token in {self._place.origin}.",
            )
        if not self.home.is_shared():
            return PoolError(
                f"{self.home.path} is the home of a worker, which has no queue",
                remedy="Use the pool on its server's machine, or with a token: `kuntur login`.",
            )
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return Unreachable(
                f"the server of {self.name} is not running",
                remedy="Its administrator starts it with `kuntur server`. "
                "For a personal pool, set KUNTUR_HOME to another folder.",
            )
        return Unreachable(f"cannot reach the server of {self.name}: {why}")

    def _lost(self, error: Exception) -> Unreachable:
        return Unreachable(
            f"lost the connection to {self.name}: {error}",
            remedy="The request may have been carried out: check with `kuntur q`, then try again.",
        )

    def refusal(self, response: "Answer | HTTPResponse") -> PoolError:
        try:
            problem = Decoder[api.Problem](api.Problem)(response.read())
        except MalformedMessage:
            upgraded = (
                "If Kuntur was upgraded, restart the pool with `kuntur down` and `kuntur up`."
            )
            return PoolError(
                f"the pool's server answered {response.status} {response.reason}",
                remedy=upgraded if self.is_personal else "The server's log may say why.",
            )
        if isinstance(response, Answer) and "retry-after" in response.headers:
            later = _Later(problem.cause, remedy=problem.remedy)
            later.is_undone = response.status == UNAVAILABLE
            return later
        where = self._origin() if response.status == UNAUTHORIZED else None
        kind = Denied if response.status == FORBIDDEN else PoolError
        return kind(problem.cause, where=where, remedy=problem.remedy)


def _is_hang_up(error: OSError) -> bool:
    from ssl import SSLEOFError, SSLZeroReturnError

    return isinstance(
        error, ConnectionResetError | BrokenPipeError | SSLEOFError | SSLZeroReturnError
    )
