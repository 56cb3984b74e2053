"""Bring home the outputs and event logs of spooled jobs.

A shared pool's server is not trusted. A file is written only where its job declared one, and a
declaration counts only if this user's receipt shows it, or within the current folder or `into`.
"""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, Literal, cast

from msgspec import Struct

from kuntur.client import landing, receipts
from kuntur.client.transport import Denied, Transport, Unreachable
from kuntur.errors import PoolError
from kuntur.files import stream
from kuntur.files.peeking import Part
from kuntur.model.ids import JobId
from kuntur.model.jobs import NODE_PLACEHOLDER
from kuntur.model.transfers import TransferFailure
from kuntur.protocol import spooling, tailing
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.spooling import Absent, ClusterEnd, JobsPage, ListingEnd, Output, SpooledJob

if TYPE_CHECKING:
    from kuntur.formats.eventlog import LogEntry

_IN_MEMORY_BYTES = 16 * 2**20
_FILES_PER_REQUEST = 1000
_PROCS_PER_REQUEST = 10_000
_LAST_EVENTS = (5, 9)  # terminated, aborted
_CLUSTER_REMOVED = 36

Outputs = Literal["all", "departed", "none"]

_decode_line = Decoder[spooling.ListingLine](spooling.ListingLine)


class Fetched(Struct):
    """What `Pool.fetch` did. An ended job is in `jobs` only if all its files arrived."""

    jobs: list[JobId] = []
    held: list[JobId] = []  # what they had made so far was fetched
    unfinished: int = 0
    files: list[str] = []  # that were written, or were in place already
    problems: list[str] = []  # one for each file that could not be written
    absent: dict[str, str] = {}  # by job or cluster: "unknown", "unspooled" or "deleted"


def fetch(
    transport: Transport,
    ids: Sequence[str],
    *,
    into: str | os.PathLike[str] | None = None,
    constraint: str | None = None,
    again: bool | None = None,
    outputs: Outputs = "all",
) -> Fetched:
    """`again` also takes jobs that were fetched before, as is the default for named ones.

    With `outputs="departed"`, ended jobs that wait in the queue for a fetch get only their events.
    """
    request = spooling.ListOutputs(list(ids), constraint, bool(ids) if again is None else again)
    place = None if into is None else os.path.abspath(into)
    fetched, cluster = Fetched(), None
    for line in _listing(transport, request):
        match line:
            case Absent(target, why):
                fetched.absent[target] = why
            case JobsPage():
                cluster = cluster or _Cluster(transport, line, place, fetched)
                cluster.take(line.jobs, outputs)
            case ClusterEnd():
                fetched.unfinished += line.unmade
                if cluster:
                    cluster.finish(line)
                cluster = None
    fetched.files = list(dict.fromkeys(fetched.files))
    return fetched


def has_unfetched(transport: Transport, ids: Sequence[str]) -> bool:
    """Does the server keep files of these jobs that their owner has yet to fetch?"""
    with contextlib.suppress(PoolError, MalformedMessage):
        for line in transport.lines("/spool/search", spooling.ListOutputs(list(ids))):
            if isinstance(_decode_line(line), JobsPage):
                return True
    return False


def clusters_logging_to(transport: Transport, log: str, clusters: Iterable[int]) -> list[int]:
    """Those of the caller's spooled clusters whose events belong in this file."""
    found: dict[int, None] = {}
    mine = os.path.realpath(log)
    for cluster in clusters:
        with contextlib.suppress(Denied):
            for line in _listing(transport, spooling.ListOutputs([str(cluster)])):
                if isinstance(line, JobsPage) and line.is_own:
                    logs = {path for job in line.jobs for path in job.declared.logs}
                    if any(os.path.realpath(path) == mine for path in logs if "\0" not in path):
                        found[cluster] = None
    return list(found)


def read_spooled(
    transport: Transport, job: JobId, path: str, offset: int, max_bytes: int
) -> Part | None:
    """A part of one of the job's outputs, or None if the server does not have that file."""
    request = spooling.ReadPart(path, offset, max_bytes)
    decode = Decoder[tailing.Output | None](tailing.Output | None)
    part = transport.call("POST", f"/spool/{job.cluster}/part", request, decode)
    return None if part is None else Part(part.data, part.offset, part.size)


def _listing(transport: Transport, request: spooling.ListOutputs) -> Iterator[spooling.ListingLine]:
    """Read to its end first, so that it holds no connection while large files come."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as lines:
        last = b""
        for last in transport.lines("/spool/search", request):
            lines.write(last)
        try:
            end = _decode_line(last)
        except MalformedMessage:
            end = None
        if not isinstance(end, ListingEnd):
            raise Unreachable("the pool's answer was cut short", remedy="Try again.")
        if end.problem:
            raise PoolError(end.problem.cause, remedy=end.problem.remedy)
        lines.seek(0)
        try:
            yield from map(_decode_line, lines)
        except MalformedMessage as error:
            raise PoolError(f"the pool's answer makes no sense: {error}") from None


class _Refused(Exception):
    """This file is not to be written. The text says why."""


class _Cluster:
    """The fetch of one cluster: its jobs' files, then their events, then the word to the server."""

    def __init__(
        self, transport: Transport, page: JobsPage, into: str | None, fetched: Fetched
    ) -> None:
        self._transport = transport
        self._id, self._base, self._is_own = page.cluster, page.base, page.is_own
        self._into = into
        self._fetched = fetched
        self._receipt = receipts.Receipts(transport.name).read(page.cluster)
        self._logs: dict[str, tuple[str, set[int]]] = {}  # by path: the target, and its procs
        self._makers: dict[str, SpooledJob] = {}  # by each folder that outputs may lie in
        self._ended: set[int] = set()  # whose files are in place
        self._spared: set[int] = set()
        self._is_complete = True

    def take(self, jobs: list[SpooledJob], which: Outputs) -> None:
        wanted: dict[str, tuple[Output, str, list[int]]] = {}
        for job in jobs:
            outputs = job.outputs
            if which == "none":
                self._is_complete, outputs = False, []
            elif job.state == "ended" and which == "departed" and job.is_queued:
                self._spared.add(job.proc)
                outputs = []
            elif job.state == "ended":
                self._ended.add(job.proc)
            else:
                self._is_complete = False
                if job.state == "held":
                    self._fetched.held.append(JobId(self._id, job.proc))
                else:
                    self._fetched.unfinished += 1
            if job.has_run and outputs is job.outputs:
                self._makers.update(dict.fromkeys(job.declared.trees, job))
            for path in job.declared.logs:
                with self._reporting(path, [job.proc]):
                    self._logs.setdefault(path, (self._target(job, path), set()))[1].add(job.proc)
            for output in outputs:
                with self._reporting(output.path, [job.proc]):
                    if not job.declared.covers(output.path):
                        raise _Refused("the job did not declare it")
                    target = self._target(job, output.path)
                    if landing.is_in_place(target, output):
                        self._fetched.files.append(target)
                    elif job.state == "ended" or not landing.is_newer(target, output):
                        wanted.setdefault(output.path, (output, target, []))[2].append(job.proc)
        missing = iter(wanted.values())
        while some := list(itertools.islice(missing, _FILES_PER_REQUEST)):
            self._download(some)
            landing.sync_folders(target for _, target, _ in some)

    def finish(self, end: ClusterEnd) -> None:
        self._make_folders(end.folders)
        for path, (target, procs) in self._logs.items():
            with self._reporting(target, procs):
                self._merge_log(path, target, procs, end)
        ended = sorted(self._ended)
        self._fetched.jobs += (JobId(self._id, proc) for proc in ended)
        # An administrator's copy is not the owner's.
        for at in range(0, len(ended) if self._is_own else 0, _PROCS_PER_REQUEST):
            delivered = spooling.Delivered(ended[at : at + _PROCS_PER_REQUEST])
            self._transport.exchange("POST", f"/spool/{self._id}/delivered", encode(delivered))

    def _target(self, job: SpooledJob, path: str) -> str:
        if not path.startswith("/") or "\0" in path:
            raise _Refused("it is not a plain absolute path")
        if self._into is not None:
            tidy, base = ("/" + os.path.normpath(each).strip("/") for each in (path, self._base))
            return os.path.join(self._into, tidy.removeprefix(f"{base}/").lstrip("/"))
        if self._transport.is_personal or receipts.digest(job.declared) in self._receipt:
            return path
        inside = os.path.relpath(os.path.realpath(path))
        if self._is_own and not any(part.startswith(".") for part in inside.split("/")):
            return path
        raise _Refused(
            "you did not name that place in a submit from this account on this machine; "
            "choose a folder with `kuntur fetch --into DIR`"
        )

    @contextlib.contextmanager
    def _reporting(self, path: str, procs: Iterable[int]) -> Iterator[None]:
        """A file that cannot be written leaves its jobs on the server, and stops no other."""
        try:
            yield
        except (_Refused, OSError, ValueError) as error:
            self._report(path, procs, getattr(error, "strerror", None) or str(error))

    def _report(self, path: str, procs: Iterable[int], why: str) -> None:
        procs = list(procs)
        self._ended.difference_update(procs)
        self._is_complete = False
        self._fetched.problems.append(f"job {self._id}.{min(procs)}: cannot write {path}: {why}")

    def _items(self, paths: list[str]) -> Iterator[stream.Item]:
        request = encode(spooling.ReadFiles(paths))
        with self._transport.answer("POST", f"/spool/{self._id}/files", request) as response:
            try:
                yield from stream.from_stream(response.read)
            except stream.BrokenStream as error:
                raise Unreachable(
                    f"the files of cluster {self._id} did not all arrive: {error}",
                    remedy="Nothing is lost. Fetch again.",
                ) from None

    def _download(self, wanted: list[tuple[Output, str, list[int]]]) -> None:
        waiting = {str(number): each for number, each in enumerate(wanted)}
        unreadable: dict[str, str] = {}
        items = self._items([output.path for output, _, _ in wanted])
        for item in items:
            if isinstance(item, TransferFailure):
                unreadable[item.path] = item.message
            elif isinstance(item, stream.File) and item.name in waiting:
                output, target, procs = waiting.pop(item.name)
                with (
                    self._reporting(target, procs),
                    contextlib.closing(landing.Landing(target, item.mode)) as file,
                ):
                    for data in _data(items):
                        file.write(data)
                    file.finish(output.modified_ns)
                    self._fetched.files.append(target)
        for output, target, procs in waiting.values():
            why = unreadable.get(output.path, "it did not come")
            self._report(target, procs, f"the server cannot read it: {why}")

    def _make_folders(self, folders: list[str]) -> None:
        by_node = {job.proc: job for tree, job in self._makers.items() if NODE_PLACEHOLDER in tree}
        for folder in folders:
            above = folder
            while above not in self._makers and above != os.path.dirname(above):
                above = os.path.dirname(above)
            job = self._makers.get(above) or self._makers.get(os.path.join(above, ""))
            makers = [*filter(None, [job]), *by_node.values()]
            if job := next((each for each in makers if each.declared.covers(folder)), None):
                with self._reporting(folder, [job.proc]):
                    os.makedirs(self._target(job, folder), exist_ok=True)

    def _merge_log(self, path: str, target: str, procs: set[int], end: ClusterEnd) -> None:
        """Whoever reads that a job has ended must find its files, so that news may have to wait."""
        open_procs = set(procs)

        def is_wanted(entry: "LogEntry") -> bool:
            cluster, proc = entry.job
            if cluster != self._id:
                return False
            if proc < 0:
                is_last = self._is_complete and end.is_whole and not end.unmade
                return is_last or entry.number != _CLUSTER_REMOVED
            if entry.number in _LAST_EVENTS and not (proc in self._ended or proc in self._spared):
                open_procs.discard(proc)
            return proc in open_procs

        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spooled:
            items = self._items([path])
            for item in items:
                if isinstance(item, stream.File):
                    for data in _data(items):
                        spooled.write(data)
            spooled.seek(0)
            landing.merge_events(target, cast(BinaryIO, spooled), is_wanted)


def _data(items: Iterator[stream.Item]) -> Iterator[bytes]:
    """Of the file that has just begun."""
    for item in items:
        if not isinstance(item, bytes):
            break
        if not item:
            return
        yield item
    raise _Refused("the server could not read all of it")
