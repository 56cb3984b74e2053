"""The route by which a worker acts for a job that uses Chirp.

The worker has the job's cookie, but what the job asked for is checked here, against the queue's ad.
As with transfers, a lost link gets 409, and any but a present attempt of that worker 410.
"""

import os
import posixpath
from pathlib import Path

from aiohttp import web
from msgspec import DecodeError, msgpack

from kuntur.errors import KunturError
from kuntur.files.lanes import Lane
from kuntur.files.remote_files import GangSpool, OwnersFiles, RootsFiles, SpooledFiles
from kuntur.formats.config import knobs
from kuntur.model.rights import Right
from kuntur.protocol.chirp import (
    ATTRIBUTE_VERBS,
    DELAYED_VERBS,
    REMOTE_SPOOL,
    ROUTE_END,
    Answer,
    Call,
    Error,
    Refusal,
)
from kuntur.protocol.codec import MalformedMessage
from kuntur.scheduler import chirp
from kuntur.scheduler.jobs import Job
from kuntur.server.access.callers import needs
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.worker_links import ATTEMPT_ROUTE, WorkerLinks

_LONGEST_WORD = 5120

_decode = msgpack.Decoder(Call).decode


class Chirp(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers
        self._folder = coordinator.config.at_start[knobs.SPOOL] / "gangs"
        self._spools = {each.name: GangSpool(each) for each in self._folder.glob("*.*")}
        self._cleaner = Lane(1)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(f"{ATTEMPT_ROUTE}/{ROUTE_END}", self._serve)]

    def tick(self) -> None:
        for name in [name for name in self._spools if not self._is_in_use(name)]:
            self._cleaner.submit(self._spools.pop(name).delete)

    def _is_in_use(self, name: str) -> bool:
        cluster_id = name.partition(".")[0]
        clusters = self._coordinator.scheduler.queue.clusters
        cluster = clusters.get(int(cluster_id)) if cluster_id.isdecimal() else None
        nodes = cluster.gang.nodes if cluster and cluster.gang else ()
        return any(node.attempt is not None and _spool_name(node) == name for node in nodes)

    @needs(Right.DAEMON)
    async def _serve(self, request: web.Request) -> web.Response:
        try:
            call = _decode(await request.read())
        except DecodeError as error:
            raise MalformedMessage(str(error)) from None
        if len(call.words) > 2 or any(len(word) > _LONGEST_WORD for word in call.words):
            raise MalformedMessage("a word of the call is too long")
        _, job = self._workers.attempt_of(request)
        try:
            answer = await self._answer(job, call)
        except Refusal as refusal:
            answer = refusal.answer
        except OSError as error:
            answer = Refusal.of(error).answer
        except KunturError as error:  # as when the database cannot be written to
            answer = Refusal(Error.TRY_AGAIN, error.cause).answer
        except (ValueError, OverflowError) as error:
            answer = Refusal(Error.INVALID, str(error)).answer
        return web.Response(body=msgpack.encode(answer))

    async def _answer(self, job: Job, call: Call) -> Answer:
        wishes = chirp.wishes_of(job.ad)
        if call.verb in ATTRIBUTE_VERBS:
            _require(wishes.updates, "want_io_proxy = true")
        elif call.verb in DELAYED_VERBS:
            _require(wishes.delayed, "+WantDelayedUpdates = true")
        else:
            return await self._on_files(job, call, may_leave_spool=wishes.files)
        coordinator, config = self._coordinator, self._coordinator.config.current
        patterns = config[knobs.CHIRP_DELAYED_UPDATE_PREFIX]
        match call.verb, *(word.decode(errors="surrogateescape") for word in call.words):
            case "get_job_attr", name:
                return _text(chirp.attribute(job, name) or "UNDEFINED")
            case "get_job_attr_delayed", name:
                value = chirp.attribute(job, name) if chirp.is_delayed(name, patterns) else None
                if value is None:
                    raise Refusal(Error.DOES_NOT_EXIST, f"no delayed update has set {name}")
                return _text(value)
            case "set_job_attr", name, source:
                self._set(job, name, source, has_files=wishes.files)
                await coordinator.committed()
            case "set_job_attr_delayed", name, source:
                most = config[knobs.CHIRP_DELAYED_UPDATE_MAX_ATTRS]
                chirp.check_delayed(job, name, source, patterns, most)
                self._set(job, name, source, has_files=wishes.files)
            case "ulog", _:
                coordinator.check_database()
                chirp.log(coordinator.scheduler.queue, job, call.words[0].decode(errors="replace"))
                await coordinator.committed()
            case _:
                raise Refusal(Error.INVALID, f"{call.verb} has the wrong number of words")
        coordinator.wake()
        return Answer()

    def _set(self, job: Job, name: str, source: str, *, has_files: bool) -> None:
        coordinator = self._coordinator
        coordinator.check_database()
        protection = coordinator.scheduler.actions.protection
        is_free = not coordinator.is_shared or (has_files and job.ad.get("Owner") != "root")
        values = chirp.read_setting(job, name, source, protection, may_name_files=is_free)
        chirp.set_attributes(coordinator.scheduler.queue, job, values)
        coordinator.wake()

    async def _on_files(self, job: Job, call: Call, *, may_leave_spool: bool) -> Answer:
        coordinator, owner = self._coordinator, job.cluster.file_owner
        inside = [_in_remote_spool(word) for word in call.words] if job.node is not None else []
        if call.verb == "symlink" and inside:  # whose target is only text
            inside = inside[-1:]
        if any(inside):
            if not all(inside):
                raise Refusal(Error.CROSS_DEVICE, "only one of the paths is in the remote spool")
            call = Call(call.verb, tuple(inside), call.numbers, call.data)
            return await coordinator.files.run(job.cluster.id, self._spool_of(job).carry_out, call)
        _require(may_leave_spool, "want_io_proxy = true")
        if call.verb == "whoami":
            return _text(job.cluster.user)
        if call.verb == "whoareyou":
            return _text(coordinator.scheduler.identity.host)
        folder, files = job.matched_ad().string("Iwd", "/"), coordinator.files
        place: OwnersFiles
        if isinstance(owner, int):
            place = SpooledFiles(files.spool.mirror(owner), folder, job.id.proc)
        elif owner == "root" and coordinator.is_shared:
            place = RootsFiles(files.of(owner), folder)
        else:
            place = OwnersFiles(files.of(owner), folder)
        return await files.run(owner, place.carry_out, call)

    def _spool_of(self, node: Job) -> GangSpool:
        if (name := _spool_name(node)) not in self._spools:
            self._spools[name] = GangSpool(self._folder / name)
        spool = self._spools[name]
        spool.limit = self._coordinator.config.current[knobs.MAX_REMOTE_SPOOL_MB] * 2**20
        return spool


def _spool_name(node: Job) -> str:
    return f"{node.cluster.id}.{node.attempts}"


def _in_remote_spool(word: bytes) -> bytes:
    """The path from that folder on, with a slash in front. Empty if it lies elsewhere."""
    path = Path(posixpath.normpath(os.fsdecode(word)))
    if not path.is_relative_to(REMOTE_SPOOL):
        return b""
    return b"/" + bytes(path.relative_to(REMOTE_SPOOL))


def _require(is_wanted: bool, line: str) -> None:
    """HTCondor treats a verb that the job did not ask for as one that does not exist."""
    if not is_wanted:
        raise Refusal(Error.INVALID, f"the job did not ask for this. Submit it with `{line}`")


def _text(text: str) -> Answer:
    return Answer(data=text.encode(errors="surrogateescape"))
