"""Send a submit description's jobs to the server, all or none."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Protocol

from kuntur.classad import ClassAd
from kuntur.client.transport import Transport
from kuntur.formats.submit import ClusterPlan
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, encode

_JOBS_PER_LINE = 500
_LINE_BYTES = 2**20
_IN_MEMORY_BYTES = 16 * 2**20


class JobSource(Protocol):
    """A submit description, or several that act as one."""

    @property
    def warnings(self) -> list[str]: ...

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]: ...


def send_jobs(
    transport: Transport, description: JobSource, before_sending: Callable[[], None] | None
) -> dict[int, int]:
    """Return the number of jobs in each new cluster."""

    def reserve_cluster() -> int:
        transport.keep_pool_running()
        decode = Decoder[api.Reservation](api.Reservation)
        return transport.call("POST", "/clusters", None, decode).cluster

    sizes: dict[int, int] = {}
    # Expanded in full first: a fault in the last job must queue nothing, and a request whose
    # answer is lost must be repeatable without running the description's commands again.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as body:
        for plan in description.clusters(reserve_cluster):
            body.write(encode(api.ClusterLine(plan.id, plan.ad.to_wire())) + b"\n")
            sizes[plan.id] = 0
            for ads in _batches(plan.procs):
                _write_jobs(body, ads)
                sizes[plan.id] += len(ads)
        if sizes:
            body.write(encode(api.EndLine()) + b"\n")
            if before_sending:
                before_sending()
            transport.exchange("PUT", f"/submissions/{os.urandom(16).hex()}", body)
    return sizes


def _batches(jobs: Iterable[ClassAd]) -> Iterator[list[api.WireAd]]:
    ads = (job.to_wire(own=True) for job in jobs)
    while batch := list(itertools.islice(ads, _JOBS_PER_LINE)):
        yield batch


def _write_jobs(body: IO[bytes], ads: list[api.WireAd]) -> None:
    line = encode(api.JobsLine(ads))
    if len(line) <= _LINE_BYTES or len(ads) == 1:
        body.write(line + b"\n")
    else:
        _write_jobs(body, ads[: len(ads) // 2])
        _write_jobs(body, ads[len(ads) // 2 :])
