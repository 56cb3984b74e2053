"""The route that reads the end of the file in which a job left its output."""

import asyncio

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.files.peeking import read_part
from kuntur.formats import job_files, node_files
from kuntur.model.ids import JobId, parse_target
from kuntur.model.kinds import is_parallel
from kuntur.model.rights import Right
from kuntur.protocol import api, tailing, views
from kuntur.scheduler.jobs import Job
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.part import Part
from kuntur.server.routes.browsing import JOB, find_job
from kuntur.server.web import answer, read_query

_BYTES = 16384
_PATIENCE_SECONDS = 5.0


class LastOutput(Part):
    def routes(self) -> list[web.RouteDef]:
        return [web.get(f"{api.PREFIX}/jobs/{JOB}/output", self._read)]

    @needs(Right.READ)
    async def _read(self, request: web.Request) -> web.Response:
        cluster, proc = parse_target(request.match_info["job"])
        wanted, files = read_query(request, views.ReadLastOutput), self._coordinator.files
        job = find_job(self._coordinator, JobId(cluster, proc or 0))
        _check(caller_of(request), job)
        path, owner = _path(job, wanted), job.cluster.file_owner
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                part = await files.run(owner, read_part, path, -_BYTES, _BYTES, files.of(owner))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it does not answer"
            raise PoolError(f"cannot read {path}: {reason}") from None
        return answer(tailing.Output(0, *part))


def _check(caller: Caller, job: Job) -> None:
    """Whoever may edit a job may name any file in it, so a token reaches no further than the spool.
    One that its user made for the page can edit nothing."""
    is_at_home = caller.user == job.cluster.user and (caller.is_local or caller.is_for_page)
    is_spooled = isinstance(job.cluster.file_owner, int)
    if not (is_at_home or (is_spooled and caller.may_manage(job.cluster.user))):
        remedy = "Its owner can, with `kuntur tail` on the server's machine."
        raise Refused(403, f"permission denied to read the files of job {job.id}", remedy)


def _path(job: Job, wanted: views.ReadLastOutput) -> str:
    if not job.ad.get("NumJobStarts"):
        raise PoolError(f"job {job.id} has not started, so it has no output")
    ad = job.ad
    if is_parallel(ad):
        nodes = node_files.numbers(ad)
        if (node := nodes.start if wanted.node is None else wanted.node) not in nodes:
            raise PoolError(f"job {job.id} has no node {node}")
        ad = node_files.as_node(ad, node)
    if (path := job_files.stream(ad, "Out" if wanted.stream == "stdout" else "Err")) is None:
        raise PoolError(f"job {job.id} does not keep its {wanted.stream}")
    return path
