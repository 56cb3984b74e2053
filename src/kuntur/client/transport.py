"""Requests to a personal pool's server, which is started if it is not there."""

import contextlib
import http.client
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

from kuntur.client import personal
from kuntur.errors import PoolError
from kuntur.host.endpoints import LocalEndpoint
from kuntur.host.home import Home, Role
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

T = TypeVar("T")

_TRIES = 4
_BROKEN = (OSError, http.client.HTTPException)


class Transport:
    """Each request has a connection of its own, so threads and nested searches can share one."""

    def __init__(self, home: Home, *, unless_down_since: float | None = None) -> None:
        self.home = home
        self.is_remote = False  # is the server reached by a token?
        self._unless_down_since = unless_down_since

    def start_pool(self) -> list[Role]:
        return personal.start(self.home, self._is_ready, self._unless_down_since)

    def keep_pool_running(self) -> None:
        if not personal.is_running(self.home):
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
        self, method: str, route: str, body: bytes | IO[bytes], *, repeatable: bool = True
    ) -> bytes:
        tries_left = _TRIES if repeatable else 1
        while True:
            try:
                with self._answer(method, route, body) as response:
                    return response.read()
            except _BROKEN as error:
                tries_left -= 1
                if not tries_left:
                    raise self._lost(error) from None

    def lines(self, route: str, body: object) -> Iterator[bytes]:
        try:
            with self._answer("POST", route, encode(body)) as response:
                yield from response
        except _BROKEN as error:
            raise self._lost(error) from None

    @contextlib.contextmanager
    def _answer(
        self, method: str, route: str, body: bytes | IO[bytes]
    ) -> Iterator[http.client.HTTPResponse]:
        with contextlib.closing(LocalEndpoint(self.home).connection()) as connection:
            try:
                connection.connect()
            except OSError:
                self.start_pool()
                connection.connect()
            if not isinstance(body, bytes):
                body.seek(0)
            # A server that refuses early stops reading, but has still said why.
            with contextlib.suppress(BrokenPipeError):
                connection.request(method, api.PREFIX + route, body)
            with connection.getresponse() as response:
                if response.status != http.client.OK:
                    raise _refusal(response)
                yield response

    def _is_ready(self) -> bool:
        with contextlib.closing(LocalEndpoint(self.home).connection()) as connection:
            try:
                connection.request("GET", f"{api.PREFIX}/pool")
                status = Decoder[api.PoolStatus](api.PoolStatus)(connection.getresponse().read())
                return status.workers > 0
            except (*_BROKEN, MalformedMessage):
                return False

    def _lost(self, error: Exception) -> PoolError:
        return PoolError(
            f"lost the connection to the pool in {self.home.path}: {error}",
            remedy="The request may have been carried out: check with `kuntur q`, then try again.",
        )


def _refusal(response: http.client.HTTPResponse) -> PoolError:
    try:
        problem = Decoder[api.Problem](api.Problem)(response.read())
    except MalformedMessage:
        return PoolError(
            f"the pool's server answered {response.status} {response.reason}",
            remedy="If Kuntur was upgraded, restart the pool with `kuntur down` and `kuntur up`.",
        )
    return PoolError(problem.cause, remedy=problem.remedy)
