"""The routes that queue jobs."""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator

from aiohttp import web

from kuntur.classad import ClassAd
from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.model.kinds import is_factory, is_runner
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.spooling import Submitted
from kuntur.scheduler.admission import JobLimits, NewCluster
from kuntur.scheduler.changes import Batch
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.coordinator import SLICE_SECONDS, Coordinator
from kuntur.server.part import Part
from kuntur.server.routes.reservations import Reservations
from kuntur.server.spool.uploads import Uploads
from kuntur.server.store.database import Away
from kuntur.server.web import answer

_ID = "{id:[0-9A-Za-z_-]{8,64}}"
_SHARED_JOBS_PER_OWNER = 100_000
_MOST_RESERVED = 100  # by one request
_STORED_BYTES_PER_JOB = 1000  # its row and its first event

_decode_line = Decoder[api.SubmissionLine](api.SubmissionLine)


class Submissions(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        scheduler = coordinator.scheduler
        # A personal pool's ids are all its one user's.
        self._reservations = Reservations(scheduler.queue) if coordinator.is_shared else None
        self._uploads = Uploads(coordinator)
        self._spooling: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._arriving: Counter[str] = Counter()  # bytes, by user
        self._protection = scheduler.actions.protection
        self._ad_bytes = api.MAX_REQUEST_BYTES
        for cluster in scheduler.queue.clusters.values():
            scheduler.admission.track(cluster)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/clusters", self._reserve),
            web.get(f"{api.PREFIX}/submissions/room", self._check_room),
            web.put(f"{api.PREFIX}/submissions/{_ID}", self._submit),
            web.put(f"{api.PREFIX}/spool/uploads/{_ID}", self._upload),
        ]

    def configure(self) -> None:
        config, per_owner = self._coordinator.config.current, JobLimits().per_owner
        if (chosen := config[knobs.MAX_JOBS_PER_OWNER]) is not None:
            per_owner = chosen
        elif self._coordinator.is_shared:
            per_owner = _SHARED_JOBS_PER_OWNER
        self._coordinator.scheduler.admission.limits = JobLimits(
            per_owner, config[knobs.MAX_JOBS_SUBMITTED], config[knobs.MAX_JOBS_PER_SUBMISSION]
        )
        if self._coordinator.is_shared:
            self._ad_bytes = config[knobs.MAX_JOB_AD_KB] * 1024

    def tick(self) -> None:
        self._coordinator.scheduler.admission.retry_starved()
        self._uploads.expire()
        if self._reservations:
            self._reservations.expire()

    @needs(Right.WRITE)
    async def _reserve(self, request: web.Request) -> web.Response:
        coordinator, caller = self._coordinator, caller_of(request)
        coordinator.check_room()
        if (count := _count(request, "count") or 1) > _MOST_RESERVED:
            raise MalformedMessage(f"`count` is more than {_MOST_RESERVED}")
        clusters = [coordinator.scheduler.admission.reserve() for _ in range(count)]
        if self._reservations:
            for cluster in clusters:
                self._reservations.add(cluster, caller.user)
        coordinator.try_commit()
        coordinator.check_database()  # ids that go unused are no change to speak of
        return answer(api.Reservation(clusters[0], self._must_spool(caller)))

    @needs(Right.WRITE)
    async def _check_room(self, request: web.Request) -> web.Response:
        admission = self._coordinator.scheduler.admission
        admission.check_count(caller_of(request).user, _count(request, "jobs"))
        return answer({})

    @needs(Right.WRITE)
    async def _upload(self, request: web.Request) -> web.Response:
        user = caller_of(request).user
        key = user, request.match_info["id"]
        await self._uploads.receive(key, request.content, lambda c: self._is_reserved(user, c))
        return answer({})

    @needs(Right.WRITE)
    async def _submit(self, request: web.Request) -> web.Response:
        coordinator, caller = self._coordinator, caller_of(request)
        key = caller.user, request.match_info["id"]
        try:
            with self._metered(caller.user) as count:
                clusters = await self._read(request, caller, key, count)
                if any(is_runner(new.ad) for new in clusters):
                    self._check_workflow(caller, is_spooled="spool" in request.query)
                if "spool" in request.query:
                    async with self._spooling[caller.user]:
                        if not await self._queue_spooled(request, key, clusters):
                            return answer(Submitted(needs_inputs=True))
                elif self._must_spool(caller):
                    raise PoolError(
                        f"the server cannot reach the files of {caller.user}",
                        remedy="Spool the inputs, as `kuntur submit` does.",
                    )
                else:
                    self._queue(caller, key, clusters, is_spooled=False)
        except Away:
            raise  # the client comes again, and its inputs are kept for that
        except PoolError:
            self._uploads.discard(key)
            raise
        # Scripts expect to find their jobs in the queue and the log as soon as the submit returns.
        for new in clusters:
            while self._is_admitting(new):
                await coordinator.next_turn()
                coordinator.check_stored()
        await coordinator.committed()
        return answer(Submitted(warnings=coordinator.logs.troubles({new.id for new in clusters})))

    def _queue(
        self, caller: Caller, key: tuple[str, str], clusters: list[NewCluster], *, is_spooled: bool
    ) -> None:
        if self._is_new(key, [new.id for new in clusters]):
            self._coordinator.check_room(sum(map(_stored_bytes, clusters)))
            self._coordinator.scheduler.admission.submit(
                "/".join(key), caller.name, clusters, caller.domain, is_spooled=is_spooled
            )
            for new in clusters:
                if self._reservations:
                    self._reservations.drop(new.id)
            self._coordinator.wake()

    async def _queue_spooled(
        self, request: web.Request, key: tuple[str, str], clusters: list[NewCluster]
    ) -> bool:
        """False if all is well but the inputs, which have yet to come."""
        caller, ids = caller_of(request), {new.id for new in clusters}
        if not self._is_new(key, list(ids)):
            self._uploads.discard(key)
            return True
        self._coordinator.check_room(sum(map(_stored_bytes, clusters)))
        self._coordinator.scheduler.admission.check_room(caller.user, clusters)
        if not await self._uploads.adopt(key, ids):
            size, entries = (_count(request, name) for name in ("bytes", "entries"))
            await self._uploads.check_fits(caller.user, size, entries)
            return False
        try:
            self._queue(caller, key, clusters, is_spooled=True)
        except PoolError:
            await self._uploads.disown(ids)
            raise
        return True

    def _check_workflow(self, caller: Caller, *, is_spooled: bool) -> None:
        """Its runner reads the nodes' files, and submits them, as its owner on this machine."""
        if self._must_spool(caller):
            raise PoolError(
                f"the server cannot reach the files of {caller.user}, as a DAG's runner must",
                remedy="Submit it on the server's machine, with no token. Unless the server is "
                "your own, root must have started it.",
            )
        if is_spooled:
            raise PoolError(
                "a DAG cannot be spooled: its runner reads each node's files when its turn comes",
                remedy="Submit it without spooling.",
            )
        if self._coordinator.is_shared and caller.name == "root":
            raise PoolError(
                "no job of a shared pool runs as root, so the DAG's runner could neither write in "
                "your folder nor submit your nodes",
                remedy="Submit it as an ordinary user.",
            )

    def _must_spool(self, caller: Caller) -> bool:
        return not (caller.is_local and self._coordinator.files.reaches(caller.name))

    def _is_new(self, key: tuple[str, str], ids: list[int]) -> bool:
        """False for a repeat. Another's cluster gets the words of one that does not exist."""
        earlier = [self._submission_of(cluster) for cluster in ids]
        if set(earlier) == {"/".join(key)}:
            return False
        for cluster, submission in zip(ids, earlier, strict=True):
            if submission is not None or not self._is_reserved(key[0], cluster):
                raise PoolError(
                    f"cluster {cluster} was not reserved for this submission",
                    remedy="Reserve a new one, or submit again.",
                )
        return True

    def _is_reserved(self, user: str, cluster: int) -> bool:
        return self._reservations is None or self._reservations.holds(user, cluster)

    def _submission_of(self, cluster_id: int) -> str | None:
        queue = self._coordinator.scheduler.queue
        cluster = queue.clusters.get(cluster_id) or queue.changes.clusters.get(cluster_id)
        return (
            cluster.submission
            if cluster
            else self._coordinator.store.archive.submission_of(cluster_id)
        )

    def _is_admitting(self, new: NewCluster) -> bool:
        scheduler = self._coordinator.scheduler
        cluster, admission = scheduler.queue.clusters.get(new.id), scheduler.admission
        return (
            cluster is not None
            and admission.can_admit(cluster)
            and not admission.is_starved(cluster)
        )

    @contextlib.contextmanager
    def _metered(self, user: str) -> Iterator[Callable[[int], None]]:
        """Ads are kept in memory until their jobs are admitted, so one user's have a limit."""
        coordinator, own = self._coordinator, 0
        most = coordinator.config.current[knobs.MAX_SUBMISSION_MB]
        waiting = coordinator.scheduler.admission.backlog_bytes(user)

        def count(size: int) -> None:
            nonlocal own
            own += size
            self._arriving[user] += size
            if coordinator.is_shared and waiting + self._arriving[user] > most * 2**20:
                raise Refused(
                    413,
                    f"the ads of the jobs that {user} is submitting pass the limit of {most:,} MiB "
                    "(MAX_SUBMISSION_MB)",
                    "Submit in parts, and keep bulky data in files, not in arguments.",
                )

        try:
            yield count
        finally:
            self._arriving[user] -= own

    async def _read(
        self,
        request: web.Request,
        caller: Caller,
        key: tuple[str, str],
        count: Callable[[int], None],
    ) -> list[NewCluster]:
        clusters: list[NewCluster] = []
        jobs, is_new = 0, True
        async for data in _lines(request, count):
            match _decode_line(data):
                case api.ClusterLine(id=cluster_id, ad=ad) if 0 < cluster_id < 2**63:
                    is_new = self._is_new(key, [cluster_id])
                    base = self._checked(ad, len(data), caller)
                    clusters.append(NewCluster(cluster_id, base, [], 0))
                    await asyncio.sleep(0)
                case api.JobsLine(ads=ads) if clusters and ads:
                    last = clusters[-1]
                    jobs += (not last.size) if is_factory(last.ad) else len(ads)
                    if is_new:
                        self._coordinator.scheduler.admission.check_count(caller.user, jobs)
                    await self._check_each(ads, len(data), caller)
                    last.batches.append(Batch(last.id, last.size, data))
                    clusters[-1] = last._replace(size=last.size + len(ads))
                case api.EndLine() if clusters and all(cluster.size for cluster in clusters):
                    return clusters
                case _:
                    break
        raise MalformedMessage("a submission is clusters, each followed by its jobs, and an end")

    async def _check_each(self, ads: list[api.WireAd], line_bytes: int, caller: Caller) -> None:
        """A job that cannot be admitted must fail now."""
        deadline = time.perf_counter() + SLICE_SECONDS
        for ad in ads if line_bytes > self._ad_bytes else self._worth_checking(ads):
            self._checked(ad, line_bytes, caller)
            if time.perf_counter() > deadline:
                await asyncio.sleep(0)
                deadline = time.perf_counter() + SLICE_SECONDS
        await asyncio.sleep(0)

    def _worth_checking(self, ads: list[api.WireAd]) -> list[api.WireAd]:
        """Jobs mostly differ in strings and small numbers, so only their names can be wrong."""
        names: api.WireAd = dict.fromkeys(set().union(*ads), "")
        if any(map(self._protection.has_limited_values, names)):
            return ads
        return [
            names,
            *(
                {name: value}
                for ad in ads
                for name, value in ad.items()
                if type(value) is not str and (type(value) is not int or abs(value) >= 2**62)
            ),
        ]

    def _checked(self, wire: api.WireAd, line_bytes: int, caller: Caller) -> ClassAd:
        if line_bytes > self._ad_bytes and (size := len(encode(wire))) > self._ad_bytes:
            raise Refused(
                413,
                f"a job's ad of {size // 1024:,} KiB passes the limit of "
                f"{self._ad_bytes // 1024:,} KiB (MAX_JOB_AD_KB)",
                "Keep bulky data in files, and name the files instead.",
            )
        ad = ClassAd.from_wire(wire)
        self._protection.check_submitted(ad, is_administrator=caller.is_administrator)
        return ad


def _stored_bytes(new: NewCluster) -> int:
    admitted = 0 if is_factory(new.ad) else new.size
    return sum(len(batch.data) for batch in new.batches) + admitted * _STORED_BYTES_PER_JOB


def _count(request: web.Request, name: str) -> int:
    text = request.query.get(name, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise MalformedMessage(f"`{name}` is not a count")
    return int(text)


async def _lines(request: web.Request, count: Callable[[int], None]) -> AsyncIterator[bytes]:
    rest = bytearray()
    async for chunk in request.content.iter_any():
        count(len(chunk))
        head, *lines = chunk.split(b"\n")
        rest += head
        if len(rest) > api.MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(api.MAX_REQUEST_BYTES, len(rest))
        for line in lines:
            yield bytes(rest)
            rest = bytearray(line)
    if rest:
        yield bytes(rest)
