"""The routes of `kuntur shell`: let a job's owner in, and join their stream to its worker's."""

import asyncio
import contextlib
import logging
import secrets
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kuntur.errors import PoolError
from kuntur.model.ids import JobId, parse_target
from kuntur.model.rights import Right
from kuntur.protocol import api, link, shell
from kuntur.scheduler.jobs import Job
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.access.ownership import Ownership
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.worker_links import WorkerLinks

_STARTING_SECONDS = 5.0  # for a job that has a machine to start, or for that to come back
_DIALLING_SECONDS = 20.0
_STATES = {1: "idle", 3: "removed", 4: "completed", 5: "held", 7: "suspended"}


class _Appointment(NamedTuple):
    worker: str
    arrival: asyncio.Future[web.Request]
    answer: web.StreamResponse  # to the worker
    is_over: asyncio.Event


class Shells(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers
        self._appointments: dict[int, _Appointment] = {}
        self._counts: Counter[object] = Counter()  # by user, and by job and node

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(api.PREFIX + shell.ROUTE, self._serve_client),
            web.post(shell.WORKER_ROUTE + r"/{number:\d{1,19}}", self._serve_worker),
        ]

    @needs(Right.WRITE)
    async def _serve_client(self, request: web.Request) -> web.StreamResponse:
        cluster, proc = parse_target(request.query.get("job", ""))
        job_id, caller = JobId(cluster, proc or 0), caller_of(request)
        self._check_owner(job_id, caller)
        with self._counted(caller.user, shell.MAX_PER_USER, caller.user):
            job = await self._started(job_id, request.query.get("node"))
            with self._counted(job.attempt_id(), shell.MAX_PER_JOB, f"job {job_id}"):
                return await self._join(request, job)

    @needs(Right.DAEMON)
    async def _serve_worker(self, request: web.Request) -> web.StreamResponse:
        worker = self._workers.sender_of(request)
        appointment = self._appointments.get(int(request.match_info["number"]))
        if appointment is None or appointment.worker != worker or appointment.arrival.done():
            raise web.HTTPGone
        appointment.arrival.set_result(request)
        await appointment.is_over.wait()
        return appointment.answer

    def _check_owner(self, job_id: JobId, caller: Caller) -> None:
        owner = Ownership(self._coordinator, caller).user_of(job_id.cluster)
        if owner is None:
            raise Refused(404, f"there is no job {job_id}", "`kuntur q` lists your jobs.")
        if owner != caller.user and self._coordinator.is_shared:
            raise Refused(
                403,
                f"permission denied to enter job {job_id}: it belongs to {owner}, "
                f"and you are {caller.user}",
                "Only its owner may, and not even an administrator.",
            )

    @contextlib.contextmanager
    def _counted(self, key: object, most: int, name: str) -> Iterator[None]:
        if self._counts[key] >= most:
            raise Refused(429, f"{name} has {most} shells, which is the limit", "Leave one.")
        self._counts[key] += 1
        try:
            yield
        finally:
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]

    async def _started(self, job_id: JobId, node: str | None) -> Job:
        """The job or its node, once its program runs on a machine that is in contact."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STARTING_SECONDS):
                while self._delay(job := self._running(job_id, node)):
                    await self._coordinator.next_turn()
        if delay := self._delay(job := self._running(job_id, node)):
            raise Refused(409, f"job {job_id} {delay}", f"`kuntur why {job_id}` says more.")
        return job

    def _running(self, job_id: JobId, node: str | None) -> Job:
        queue, why = self._coordinator.scheduler.queue, f"`kuntur why {job_id}` says more."
        job = queue.find(job_id)
        if job is None:
            raise Refused(404, f"job {job_id} is not in the queue", why)
        status = job.integer("JobStatus", 0, queue.now)
        chosen = _node_of(job, node)
        state = _STATES.get(status)
        if state and not (state == "idle" and chosen.attempt):
            code = {"held": 423, "removed": 410, "completed": 410}.get(state, 409)
            raise Refused(code, f"job {job_id} is {state}, and not running", why)
        if chosen.attempt is None or chosen.attempt.ticket is not None:
            subject = "it" if chosen is job else "that node"
            raise Refused(409, f"cannot enter job {job_id}: {subject} is not running", why)
        return chosen

    def _delay(self, job: Job) -> str:
        assert job.attempt is not None
        if job.attempt.started_at is None:
            return "has not started yet"
        if not self._workers.is_linked(job.attempt.worker):
            return "runs on a machine that is out of contact"
        return ""

    async def _join(self, request: web.Request, job: Job) -> web.StreamResponse:
        assert job.attempt is not None
        number, worker, attempt = secrets.randbits(62), job.attempt.worker, job.attempt_id()
        arrival = asyncio.get_running_loop().create_future()
        appointment = _Appointment(worker, arrival, web.StreamResponse(), asyncio.Event())
        self._appointments[number] = appointment
        try:
            self._workers.send(worker, link.OpenShell(number, attempt))
            await asyncio.wait([arrival], timeout=_DIALLING_SECONDS)
            if not arrival.done():
                cause = f"the machine that runs job {attempt.job} does not answer"
                raise Refused(409, cause, "Try again.")
            logging.info("job %s: %s has a shell", attempt.job, caller_of(request).user)
            answer = web.StreamResponse()
            await _splice((request, answer), (arrival.result(), appointment.answer))
            return answer
        finally:
            del self._appointments[number]
            appointment.is_over.set()


def _node_of(job: Job, node: str | None) -> Job:
    """Nodes are numbered across the cluster, whichever of its jobs is named."""
    nodes = job.cluster.gang.nodes if job.cluster.gang else [job]
    if node == shell.SOLE_NODE and len(nodes) > 1:
        raise Refused(
            422,
            f"This is a parallel job.  Please specify job {job.id}.X "
            f"where X is an integer from 0 to {len(nodes) - 1}.",
            None,
        )
    if node is None or node == shell.SOLE_NODE:
        return next((each for each in nodes if each.id == job.id), job)
    if not (node.isascii() and node.isdigit() and len(node) < 19 and int(node) < len(nodes)):
        remedy = f"Its nodes are numbered from 0 to {len(nodes) - 1}."
        raise PoolError(
            f"job {job.id} has no node {node[:20]}",
            remedy=remedy if job.cluster.gang else "It is not a parallel job.",
        )
    return nodes[int(node)]


async def _splice(*ends: tuple[web.Request, web.StreamResponse]) -> None:
    """Until either end goes, and then the other is cut off."""

    async def copy(source: web.Request, target: web.StreamResponse) -> None:
        with contextlib.suppress(OSError, web.RequestPayloadError, HttpProcessingError):
            while data := await source.content.readany():
                await target.write(data)

    (client, to_client), (worker, to_worker) = ends
    copies = []
    try:
        with contextlib.suppress(OSError):
            await to_client.prepare(client)
            await to_worker.prepare(worker)
            copies = [asyncio.create_task(copy(client, to_worker))]
            copies += [asyncio.create_task(copy(worker, to_client))]
            await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in copies:
            each.cancel()
        for request, _ in ends:
            if request.transport is not None:
                request.transport.abort()
