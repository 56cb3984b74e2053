"""The WebSocket of each worker. Whatever a worker does can cost it its own link, and no more."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from aiohttp import WSCloseCode, WSMsgType, web
from msgspec import Struct

from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.host import logs
from kuntur.model.ids import AttemptId
from kuntur.model.rights import Right
from kuntur.protocol import absence, api, link, parcels
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.tailing import ReadOutput
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.workers.contacts import StaleLink, Twin
from kuntur.scheduler.workers.roster import Origin, Worker
from kuntur.scheduler.workers.slot_listing import list_absent
from kuntur.scheduler.workers.vetting import sound_text
from kuntur.server.access.callers import caller_of, needs
from kuntur.server.coordinator import SLICE_SECONDS, Coordinator
from kuntur.server.match_log import MatchLog
from kuntur.server.part import Part
from kuntur.server.web import answer

Answer = TypeVar("Answer", link.Peeked, link.Reconfigured)

# Where the routes of an attempt's files begin. A fourth number is a node.
ATTEMPT_ROUTE = link.FILES_ROUTE + r"/{attempt:\d{1,18}(?:\.\d{1,18}){2,3}}"
_HELLO_SECONDS = 30
_ANSWER_SECONDS = 75  # trying container runtimes can take most of that
_MOST_UNSENT_BYTES = 64 * 2**20
_COMPLAINT_SECONDS = 600


class _Introduction(Struct):
    """The part of a hello that every version has."""

    version: int
    name: str = ""


_decode = Decoder[list[link.FromWorker]](list[link.FromWorker])
_decode_introduction = Decoder[list[_Introduction]](list[_Introduction])


class _Link:
    def __init__(self, request: web.Request, socket: web.WebSocketResponse, origin: Origin) -> None:
        self.socket = socket
        self.origin = origin
        self.token = caller_of(request).token
        self.who = "a worker" + (f" at {request.remote}" if origin.address else "")
        self.worker: Worker | None = None
        self.questions: dict[int, asyncio.Future[link.Peeked | link.Reconfigured | None]] = {}
        self._has_overflowed = False
        self.busy = 0.0  # the seconds that it has taken since it last gave way
        self._transport = request.transport
        self._unsent: deque[bytes] = deque()
        self._unsent_bytes = 0
        self._has_unsent = asyncio.Event()

    def send(self, messages: list[link.ToWorker]) -> None:
        self.send_frame(encode(messages))

    def send_frame(self, data: bytes) -> None:
        if self._unsent_bytes > _MOST_UNSENT_BYTES:
            if not self._has_overflowed:
                logging.warning("dropping the link of %s: it does not read what is sent", self.who)
            self._has_overflowed = True
            self.cut()
            return
        self._unsent.append(data)
        self._unsent_bytes += len(data) + 100
        self._has_unsent.set()

    async def keep_sending(self) -> None:
        """Until the link breaks, which whoever reads from it will notice."""
        with contextlib.suppress(OSError):
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                while self._unsent:
                    data = self._unsent.popleft()
                    self._unsent_bytes -= len(data) + 100
                    await self.socket.send_bytes(data)

    def cut(self) -> None:
        if self._transport is not None:
            self._transport.abort()

    def answer(self, request: int, reply: link.Peeked | link.Reconfigured | None) -> None:
        if (waiting := self.questions.get(request)) and not waiting.done():
            waiting.set_result(reply)

    async def ask(
        self, question: link.Peek | link.Reconfigure, kind: type[Answer]
    ) -> Answer | None:
        """None if the worker goes away first."""
        waiting = self.questions[question.request] = asyncio.get_running_loop().create_future()
        self.send([question])
        try:
            reply = await waiting
        finally:
            del self.questions[question.request]
        return reply if isinstance(reply, kind) else None


class WorkerLinks(Part):
    on_parcel: Callable[[str, bytes, Callable[[bytes], None]], None]

    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self.on_joined: Callable[[Worker, str | None], None] = lambda *_: None  # with its token
        self.on_left: Callable[[Worker], None] = lambda _: None
        self._links: dict[Worker, _Link] = {}
        self._by_pass: dict[str, Worker] = {}
        self._servers = coordinator.tenure.addresses()
        self._requests = itertools.count(1)
        self._complained: dict[str, float] = {}
        self._match_log = MatchLog(coordinator.config.at_start[knobs.LOG] / "match.log")
        entries = coordinator.scheduler.attempts.match_log
        coordinator.observers.append(lambda _: self._match_log.write(entries))

    def routes(self) -> list[web.RouteDef]:
        return [web.get(link.ROUTE, self._serve), web.get(api.PREFIX + absence.ROUTE, self._absent)]

    def configure(self) -> None:
        self._match_log.max_bytes = self._coordinator.config.current[knobs.MAX_NEGOTIATOR_MATCH_LOG]
        self._match_log.reopen()

    def tick(self) -> None:
        roster = self._coordinator.scheduler.roster
        for worker, connection in self._links.items():
            if not roster.is_linked(worker):
                connection.cut()
        if (servers := self._coordinator.tenure.addresses()) != self._servers:
            self._servers = servers
            for connection in self._links.values():
                connection.send([link.Servers(servers)])

    def sender_of(self, request: web.Request) -> str:
        """The name of the worker that asks for a transfer. Raises 409 unless its link is alive."""
        worker = self._by_pass.get(request.headers.get(link.PASS_HEADER, ""))
        if worker is None or not self._coordinator.scheduler.roster.is_linked(worker):
            raise web.HTTPConflict
        return worker.name

    def attempt_of(self, request: web.Request) -> tuple[AttemptId, Job]:
        """The one that ATTEMPT_ROUTE names. Raises 410 unless it is the sender's, and present."""
        worker = self.sender_of(request)
        attempt = AttemptId(*map(int, request.match_info["attempt"].split(".")))
        job = self._coordinator.scheduler.attempts.current(attempt)
        if job is None or job.attempt is None or job.attempt.worker != worker:
            raise web.HTTPGone
        return attempt, job

    def is_linked(self, name: str) -> bool:
        return self._coordinator.scheduler.roster.workers.get(name) in self._links

    def send(self, name: str, message: link.ToWorker) -> None:
        """To a worker that is linked."""
        self._links[self._coordinator.scheduler.roster.workers[name]].send([message])

    def retire(self) -> None:
        for connection in self._links.values():
            connection.send([link.Retire()])

    async def reconfigure(self) -> list[link.Reconfigured]:
        """One for each worker. In a shared pool, a `problem` begins with the worker's name."""
        roster = self._coordinator.scheduler.roster
        linked = [(w.name, each) for w, each in self._links.items() if roster.is_linked(w)]
        return list(await asyncio.gather(*itertools.starmap(self._reconfigure, linked)))

    async def peek(self, name: str, attempt: AttemptId, wanted: ReadOutput) -> link.Peeked | None:
        """None if the worker is not connected, or goes away before it answers."""
        worker = self._coordinator.scheduler.roster.workers.get(name)
        if worker is None:
            return None
        part = wanted.stream, wanted.offset, wanted.max_bytes, wanted.file
        question = link.Peek(next(self._requests), attempt, *part)
        peeked = await self._links[worker].ask(question, link.Peeked)
        if peeked is None or peeked.problem is not None:
            return peeked and link.Peeked(peeked.request, problem=sound_text(peeked.problem or ""))
        fits = 0 <= peeked.offset < 2**62 and 0 <= peeked.size < 2**62
        if not fits or len(peeked.data) > wanted.max_bytes:
            return link.Peeked(peeked.request, problem=f"{name} gave an answer that cannot be")
        return peeked

    async def _reconfigure(self, name: str, connection: _Link) -> link.Reconfigured:
        reply = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                question = link.Reconfigure(next(self._requests))
                reply = await connection.ask(question, link.Reconfigured)
        if not self._coordinator.is_shared and connection.origin.address is None:
            if reply is None:
                remedy = "Restart it with `kuntur down` and `kuntur up`."
                raise PoolError("the worker does not answer", remedy=remedy)
            return reply
        reply = reply or link.Reconfigured([], [], "it does not answer")
        problem = reply.problem and f"{name}: {sound_text(reply.problem)}"
        applied, need_restart = _knob_names(reply.applied), _knob_names(reply.need_restart)
        return link.Reconfigured(applied, need_restart, problem)

    @needs(Right.READ)
    async def _absent(self, request: web.Request) -> web.Response:
        scheduler = self._coordinator.scheduler
        return answer(list_absent(scheduler.attempts, scheduler.queue.now))

    @needs(Right.DAEMON)
    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        address = None if caller_of(request).is_local else _sinful(request.remote or "")
        origin = self._coordinator.scheduler.accept(address, secrets.token_urlsafe(24))
        socket = web.WebSocketResponse(
            max_msg_size=link.MAX_WORKER_FRAME_BYTES, compress=False, timeout=1
        )
        await socket.prepare(request)
        connection = _Link(request, socket, origin)
        sender = asyncio.create_task(connection.keep_sending())
        try:
            await self._converse(connection)
        except (TimeoutError, ConnectionError):
            connection.cut()
        except (MalformedMessage, link.Breach) as error:
            sender.cancel()
            if isinstance(error, Twin) or not isinstance(error, StaleLink):
                await self._dismiss(connection, str(error)[:1000])
        finally:
            sender.cancel()
        return socket

    async def _converse(self, connection: _Link) -> None:
        coordinator, socket = self._coordinator, connection.socket
        try:
            while True:
                frame = await socket.receive(None if connection.worker else _HELLO_SECONDS)
                if getattr(frame.data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
                    raise link.Breach(f"a frame may have {link.MAX_WORKER_FRAME_BYTES:,} bytes")
                if frame.type is WSMsgType.TEXT:
                    raise link.Breach("it sent text, not a frame of the link")
                if frame.type is not WSMsgType.BINARY:
                    return
                await self._take(connection, frame.data)
        finally:
            for request in connection.questions:
                connection.answer(request, None)
            if (worker := connection.worker) is not None:
                logging.info("worker %s disconnected", worker.name)
                del coordinator.senders[worker], self._links[worker]
                del self._by_pass[connection.origin.transfer_pass]
                coordinator.scheduler.disconnect(worker)
                self.on_left(worker)
                coordinator.wake()

    async def _take(self, connection: _Link, frame: bytes) -> None:
        """However much a worker says, it gets half of the server's time at most."""
        since = time.perf_counter()
        if connection.worker is None:
            self._check_version(connection, frame)
        elif parcels.is_parcel(frame):
            if self._coordinator.scheduler.roster.is_linked(connection.worker):
                self.on_parcel(connection.worker.name, frame, connection.send_frame)
            await self._give_way(connection, since)
            return
        messages = _decode(frame)
        logs.trace("from the worker", messages)
        if not messages:
            raise link.Breach("it sent an empty frame")
        for message in messages:
            self._hear(connection, message)
            await self._give_way(connection, since)
            since = time.perf_counter()
        self._coordinator.wake()

    async def _give_way(self, connection: _Link, busy_since: float) -> None:
        connection.busy += time.perf_counter() - busy_since
        if connection.busy > SLICE_SECONDS:
            self._coordinator.wake()
            await asyncio.sleep(0 if connection.origin.address is None else connection.busy)
            connection.busy = 0.0

    def _hear(self, connection: _Link, message: link.FromWorker) -> None:
        try:
            if connection.worker is None:
                self._greet(connection, message)
            elif isinstance(message, link.Reconfigured | link.Peeked):
                connection.answer(message.request, message)
            else:
                self._coordinator.scheduler.receive(connection.worker, message)
        except link.Breach:
            raise
        except Exception as error:
            self._coordinator.crash(error)

    def _check_version(self, connection: _Link, frame: bytes) -> None:
        try:
            first, *_ = _decode_introduction(frame)
        except ValueError:
            return  # the whole frame is looked at next
        if first.version != link.VERSION:
            connection.who += f" ({first.name[:100]})"
            older = "worker" if first.version < link.VERSION else "server"
            remedy = f"Upgrade Kuntur on the {older}'s machine, and restart the {older}"
            if not self._coordinator.is_shared:
                remedy = "Restart the pool, with `kuntur down` and `kuntur up`"
            raise link.Breach(
                f"the worker speaks version {first.version} of the link, "
                f"and the server version {link.VERSION}. {remedy}."
            )

    def _greet(self, connection: _Link, hello: link.FromWorker) -> None:
        if not isinstance(hello, link.Hello) or hello.version != link.VERSION:
            raise link.Breach("it did not begin with a hello")
        worker = connection.worker = self._coordinator.scheduler.connect(hello, connection.origin)
        connection.who = f"worker {worker.name}"
        self._coordinator.senders[worker] = connection.send
        self._links[worker] = connection
        self._by_pass[connection.origin.transfer_pass] = worker
        self.on_joined(worker, connection.token)
        if self._servers:
            connection.send([link.Servers(self._servers)])
        logging.info("worker %s connected from %s", worker.name, worker.address)

    async def _dismiss(self, connection: _Link, reason: str) -> None:
        """It will be back every few seconds, so the administrator is told only now and then."""
        now = time.monotonic()
        self._complained = {w: at for w, at in self._complained.items() if at > now}
        level = logging.INFO if connection.who in self._complained else logging.WARNING
        self._complained.setdefault(connection.who, now + _COMPLAINT_SECONDS)
        logging.log(level, "dropping the link of %s: %s", connection.who, reason)
        try:
            async with asyncio.timeout(2):
                await connection.socket.send_bytes(encode([link.Dismiss(reason)]))
                await connection.socket.close()
        except OSError:
            connection.cut()


def _sinful(host: str) -> str:
    """An address as HTCondor writes them. A worker has no port."""
    host = host.removeprefix("::ffff:") if "." in host else host
    return f"<[{host}]:0>" if ":" in host else f"<{host}:0>"


def _knob_names(names: list[str]) -> list[str]:
    return [name for name in names[:1000] if len(name) < 200 and name.isprintable()]
