"""Send a submit description's jobs to the server, all or none."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Protocol

from kuntur.classad import ClassAd
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.formats.submit import ClusterPlan
from kuntur.model.kinds import is_factory
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, encode

if TYPE_CHECKING:
    from kuntur.client.spooling import Cargo
    from kuntur.protocol.spooling import Submitted

_JOBS_PER_LINE = 500
_LINE_BYTES = 2**20
_IN_MEMORY_BYTES = 16 * 2**20
_JOBS_WORTH_ASKING = 1000  # whether there is room, before they are made
_UPLOADS = 3  # a server that restarts forgets one


class JobSource(Protocol):
    """A submit description, or several that act as one."""

    @property
    def warnings(self) -> list[str]: ...

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]: ...


@dataclass
class Sent:
    sizes: dict[int, int] = field(default_factory=dict)  # the number of jobs in each new cluster
    warnings: list[str] = field(default_factory=list)
    spooled: bool = False


def reserve(transport: Transport) -> api.Reservation:
    transport.keep_pool_running()
    return transport.call("POST", "/clusters", None, Decoder[api.Reservation](api.Reservation))


def check_room(transport: Transport, jobs: int) -> None:
    transport.exchange("GET", f"/submissions/room?jobs={jobs}", b"")


def send_jobs(
    transport: Transport,
    description: JobSource,
    before_sending: Callable[[], None] | None,
    *,
    spool: bool = False,
    submission: str | None = None,
) -> Sent:
    """The inputs are spooled if `spool` asks for it, or the server cannot reach them.

    The same clusters under the same `submission` are queued once, however often they are sent.
    """
    sent, cargo = Sent(), None

    def reserve_cluster() -> int:
        reservation = reserve(transport)
        sent.spooled = spool or reservation.must_spool
        return reservation.cluster

    # Expanded in full first: a fault in the last job must queue nothing, and a request whose
    # answer is lost must be repeatable without running the description's commands again.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as body:
        for plan in description.clusters(reserve_cluster):
            if plan.size > _JOBS_WORTH_ASKING and not is_factory(plan.ad):
                check_room(transport, plan.size)
            if sent.spooled:
                from kuntur.client.spooling import Cargo

                cargo = cargo or Cargo()
                sent.sizes[plan.id] = _write_spooled(body, plan, cargo)
            else:
                body.write(encode(api.ClusterLine(plan.id, plan.ad.to_wire())) + b"\n")
                sent.sizes[plan.id] = _write_all(body, plan.procs)
        sent.warnings = description.warnings
        if sent.sizes:
            body.write(encode(api.EndLine()) + b"\n")
            submission = submission or os.urandom(16).hex()
            if cargo is not None:
                sent.warnings = _spooled_warnings(sent.warnings) + _keep_receipts(transport, cargo)
                sent.warnings += _send_spooled(transport, submission, body, cargo, before_sending)
                sent.warnings += _begin_logs(transport, list(sent.sizes)) if cargo.has_logs else []
            else:
                if before_sending:
                    before_sending()
                answer = transport.exchange("PUT", f"/submissions/{submission}", body)
                sent.warnings += _submitted(answer).warnings if answer != b"{}" else []
    return sent


def _send_spooled(
    transport: Transport,
    submission: str,
    body: IO[bytes],
    cargo: "Cargo",
    before_sending: Callable[[], None] | None,
) -> list[str]:
    """The first request can queue nothing. It gets any refusal before the inputs are sent."""
    route = f"/submissions/{submission}?spool&bytes={cargo.size}&entries={cargo.entries}"
    uploads = 0
    while True:
        if not (answer := _submitted(transport.exchange("PUT", route, body))).needs_inputs:
            return answer.warnings
        if uploads == _UPLOADS:
            raise PoolError(
                "the server lost the inputs each time that they were sent",
                remedy="No jobs were submitted. Ask the pool's administrator to read its log.",
            )
        transport.exchange("PUT", f"/spool/uploads/{submission}", cargo)
        if before_sending and not uploads:
            before_sending()
        uploads += 1


def _submitted(answer: bytes) -> "Submitted":
    from kuntur.protocol.spooling import Submitted

    return Decoder[Submitted](Submitted)(answer)


def _keep_receipts(transport: Transport, cargo: "Cargo") -> list[str]:
    from kuntur.client import receipts

    if transport.is_personal:
        return []
    kept = receipts.Receipts(transport.name)
    try:
        for cluster, digests in cargo.digests.items():
            kept.write(cluster, digests)
    except OSError as error:
        return [
            f"cannot note the jobs' outputs in {receipts.folder()}: {error.strerror}. "
            "Fetch them from the folder that they go to, or with `--into`."
        ]
    kept.prune()
    return []


def _begin_logs(transport: Transport, clusters: list[int]) -> list[str]:
    """Scripts expect their jobs in the event log as soon as the submit returns."""
    from kuntur.client.fetching import fetch

    try:
        return fetch(transport, list(map(str, clusters)), outputs="none").problems[:1]
    except PoolError as error:
        return [f"the event log will not show the jobs until they are fetched: {error.cause}"]


def _spooled_warnings(warnings: list[str]) -> list[str]:
    """They were made for jobs that might run in place. A fetch makes the folders that it needs."""
    from kuntur.formats.submit.topics.transfer import SHARED_FILES_ADVICE

    moot = re.compile(
        rf"{re.escape(SHARED_FILES_ADVICE)}|cannot write the \w+ file: the folder .* does not exist"
    )
    return [warning for warning in warnings if not moot.search(warning)]


def _write_spooled(body: IO[bytes], plan: ClusterPlan, cargo: "Cargo") -> int:
    from kuntur.formats.declared import BASE_ATTRIBUTE

    # A copy, since the jobs that are yet to be made are compared with the plan's own.
    base = plan.ad.copy()
    cargo.open_cluster(plan.id, base)

    def jobs() -> Iterator[ClassAd]:
        for made in plan.procs:
            job = ClassAd(base=base)
            job.update(made.own_items())
            cargo.add(job)
            yield job

    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as lines:
        size = _write_all(lines, jobs())
        base[BASE_ATTRIBUTE] = cargo.base()
        body.write(encode(api.ClusterLine(plan.id, base.to_wire())) + b"\n")
        lines.seek(0)
        shutil.copyfileobj(lines, body)
    return size


def _write_all(body: IO[bytes], jobs: Iterable[ClassAd]) -> int:
    ads, size = (job.to_wire(own=True) for job in jobs), 0
    while batch := list(itertools.islice(ads, _JOBS_PER_LINE)):
        _write_jobs(body, batch)
        size += len(batch)
    return size


def _write_jobs(body: IO[bytes], ads: list[api.WireAd]) -> None:
    line = encode(api.JobsLine(ads))
    if len(line) <= _LINE_BYTES or len(ads) == 1:
        body.write(line + b"\n")
    else:
        _write_jobs(body, ads[: len(ads) // 2])
        _write_jobs(body, ads[len(ads) // 2 :])
