"""The WebSocket of each worker."""

import asyncio
import itertools
import logging

from aiohttp import WSMsgType, web

from kuntur.errors import KunturError, PoolError
from kuntur.host import logs
from kuntur.host.tasks import keep_sending
from kuntur.model.ids import AttemptId
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.protocol.tailing import ReadOutput
from kuntur.scheduler.roster import Worker
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part

_SILENCE_SECONDS = 12 * link.RENEWAL_SECONDS
_ANSWER_SECONDS = 30

_decode = Decoder[list[link.FromWorker]](list[link.FromWorker])


class _Link:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self.outgoing: asyncio.Queue[list[link.ToWorker]] = asyncio.Queue()
        self.answers: asyncio.Queue[link.Reconfigured] = asyncio.Queue()
        self.peeks: dict[int, asyncio.Future[link.Peeked | None]] = {}

    def answer_peek(self, request: int, peeked: link.Peeked | None) -> None:
        if (waiting := self.peeks.get(request)) and not waiting.done():
            waiting.set_result(peeked)


class WorkerLinks(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._links: dict[Worker, _Link] = {}
        self._requests = itertools.count()

    def routes(self) -> list[web.RouteDef]:
        return [web.get(link.ROUTE, self._serve)]

    def sender_of(self, request: web.Request) -> str | None:
        """The name of the worker that asks for a transfer. Raises 409 for an earlier epoch's."""
        store = self._coordinator.store
        if request.headers.get(link.EPOCH_HEADER) != f"{store.pool_id}:{store.epoch}":
            raise web.HTTPConflict
        return None

    def retire(self) -> None:
        for connection in self._links.values():
            connection.outgoing.put_nowait([link.Retire()])

    async def reconfigure(self) -> list[link.Reconfigured]:
        answers = []
        for connection in list(self._links.values()):
            connection.outgoing.put_nowait([link.Reconfigure()])
            try:
                answers.append(await asyncio.wait_for(connection.answers.get(), _ANSWER_SECONDS))
            except TimeoutError:
                raise PoolError(
                    "the worker does not answer",
                    remedy="Restart it with `kuntur down` and `kuntur up`.",
                ) from None
        return answers

    async def peek(self, name: str, attempt: AttemptId, wanted: ReadOutput) -> link.Peeked | None:
        """None if the worker is not connected, or goes away before it answers."""
        worker = self._coordinator.scheduler.roster.workers.get(name)
        if worker is None:
            return None
        connection, request = self._links[worker], next(self._requests)
        connection.peeks[request] = asyncio.get_running_loop().create_future()
        connection.outgoing.put_nowait(
            [link.Peek(request, attempt, wanted.stream, wanted.offset, wanted.max_bytes)]
        )
        try:
            return await connection.peeks[request]
        finally:
            del connection.peeks[request]

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            max_msg_size=link.MAX_FRAME_BYTES,
            compress=False,
            receive_timeout=_SILENCE_SECONDS,
            timeout=1,
        )
        await socket.prepare(request)
        connection = _Link(socket)
        sender = asyncio.create_task(keep_sending(connection.outgoing, socket.send_bytes))
        try:
            await self._converse(connection)
        except TimeoutError:
            logging.info("a worker fell silent; dropping its link")
        except (MalformedMessage, KunturError) as error:
            logging.warning("dropping a worker's link: %s", error)
        finally:
            sender.cancel()
        return socket

    async def _converse(self, connection: _Link) -> None:
        coordinator = self._coordinator
        worker: Worker | None = None
        try:
            async for frame in connection.socket:
                messages = _decode(frame.data) if frame.type is WSMsgType.BINARY else []
                logs.trace("from the worker", messages)
                for message in messages:
                    if worker is None:
                        worker = self._greet(connection, message)
                    elif isinstance(message, link.Reconfigured):
                        connection.answers.put_nowait(message)
                    elif isinstance(message, link.Peeked):
                        connection.answer_peek(message.request, message)
                    else:
                        self._receive(worker, message)
                coordinator.wake()
        finally:
            for request in connection.peeks:
                connection.answer_peek(request, None)
            if worker is not None:
                logging.info("worker %s disconnected", worker.name)
                del coordinator.senders[worker], self._links[worker]
                coordinator.scheduler.disconnect(worker)

    def _greet(self, connection: _Link, hello: link.FromWorker) -> Worker:
        if not isinstance(hello, link.Hello) or hello.version != link.VERSION:
            raise PoolError(
                f"it does not speak version {link.VERSION} of the link; restart the pool"
            )
        worker = self._coordinator.scheduler.connect(hello)
        self._coordinator.senders[worker] = connection.outgoing.put_nowait
        self._links[worker] = connection
        logging.info("worker %s connected", worker.name)
        return worker

    def _receive(self, worker: Worker, message: link.FromWorker) -> None:
        try:
            self._coordinator.scheduler.receive(worker, message)
        except Exception as error:
            self._coordinator.crash(error)
