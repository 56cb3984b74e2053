"""Move an attempt's files over HTTP. Each transfer blocks a thread of its own."""

import contextlib
import http.client
import socket
from typing import NamedTuple

from kuntur.files import stream
from kuntur.files.access import Access
from kuntur.files.receiving import receive
from kuntur.files.sandbox import Sandbox, collect
from kuntur.host.endpoints import Endpoint
from kuntur.host.sandboxes import make_sandbox
from kuntur.machine.claims import Fetch, Send
from kuntur.model.transfers import Catalog, TransferFailure, TransferResult
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, MalformedMessage

_decode_result = Decoder[TransferResult](TransferResult)


class TransferBroke(Exception):
    """The link or the server failed, so the same transfer may work later."""


class Door(NamedTuple):
    """A server, and the headers by which it knows this worker and the epoch."""

    server: Endpoint
    headers: dict[str, str]


class Transfer:
    def __init__(self, door: Door, order: Fetch | Send, access: Access) -> None:
        self._access = access
        self._connection = door.server.connection()
        self._headers = door.headers
        self._order = order
        self._cancelled = False

    def run(self) -> tuple[TransferFailure | None, Catalog]:
        try:
            with contextlib.closing(self._connection):
                self._connection.connect()
                if self._cancelled:
                    raise TransferBroke("it was cancelled")
                return (
                    self._fetch()
                    if isinstance(self._order, Fetch)
                    else (self._send(self._order), {})
                )
        except (OSError, http.client.HTTPException, stream.BrokenStream, MalformedMessage) as error:
            raise TransferBroke(str(error)) from None

    def cancel(self) -> None:
        """From another thread: make `run` fail, even if it is waiting for the server."""
        self._cancelled = True
        if connection := self._connection.sock:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _fetch(self) -> tuple[TransferFailure | None, Catalog]:
        sandbox = Sandbox(self._order.terms.sandbox, self._access)
        try:
            make_sandbox(sandbox.path, self._order.terms.account)
        except OSError as error:
            return stream.failure("create", sandbox.path, error, sending=False), {}
        self._connection.request("GET", self._route(link.Cargo.INPUTS), headers=self._headers)
        with self._connection.getresponse() as response:
            _check(response)
            result = receive(stream.from_stream(response.read), sandbox, go_on=False)
        return result.failure, sandbox.catalog

    def _send(self, order: Send) -> TransferFailure | None:
        terms, access = order.terms, self._access
        sources = collect(terms.sandbox, order.listed, order.rules, terms.catalog, access)
        chunks = stream.to_chunks(stream.read_sources(sources, order.rules.max_bytes, access))
        with contextlib.suppress(BrokenPipeError):  # an early refusal can still be read
            self._connection.request("PUT", self._route(order.cargo), chunks, self._headers)
        with self._connection.getresponse() as response:
            if response.status == http.client.GONE:
                return None  # the attempt has its ticket already
            _check(response)
            return _decode_result(response.read()).failure

    def _route(self, cargo: link.Cargo) -> str:
        return f"{link.FILES_ROUTE}/{self._order.terms.attempt}/{cargo}"


def _check(response: http.client.HTTPResponse) -> None:
    if response.status != http.client.OK:
        said = response.read(1000).decode(errors="replace")
        raise TransferBroke(f"the server answered {response.status}: {said}")
