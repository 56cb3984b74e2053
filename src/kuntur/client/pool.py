"""The Python API: `connect` and `Pool`. The functions after those are not public."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from msgspec import Struct, structs

from kuntur.classad import ClassAd, Expr, Value
from kuntur.client.transport import Transport, Unreachable
from kuntur.errors import PoolError
from kuntur.model.ids import JobId, parse_target
from kuntur.protocol import api
from kuntur.protocol.api import Outcome, Progress
from kuntur.protocol.codec import Decoder

if TYPE_CHECKING:
    from kuntur.client.fetching import Fetched
    from kuntur.client.submitting import JobSource
    from kuntur.model.events import JobEvent
    from kuntur.protocol.why import Explanation, JobState

# A long wait is made of short ones, between which a process of the pool that died is restarted.
_POLL_SECONDS = 5.0


class Submission(Struct, frozen=True):
    """What `Pool.submit` queued. Pass it wherever jobs are chosen."""

    clusters: dict[int, int]  # the number of jobs in each; most descriptions make one cluster
    warnings: list[str]
    spooled: bool = False  # its outputs will wait on the server for `Pool.fetch`


Jobs = Submission | JobId | int | str | Iterable[Submission | JobId | int | str]
"""A submission, a cluster (`12`), a job (`"12.3"`), or several. An empty list chooses no job."""


def connect(home: str | os.PathLike[str] | None = None, *, token: str | None = None) -> "Pool":
    """The pool that commands would use, or that of `token`, or the one in `home`.

    They default to `KUNTUR_TOKEN` and `KUNTUR_HOME`. A personal pool starts when first needed.
    """
    return Pool(Transport.find(home, token))


class Pool:
    """A pool's queue. Get one from `connect`. Failures raise `KunturError`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._waiting = transport.for_waiting()
        self._last_seen: tuple[list[str], Progress] | None = None

    def submit(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        macros: Mapping[str, str] | None = None,
        spool: bool = False,
    ) -> Submission:
        """Queue the jobs of a submit file, or of a description given as `text`: all, or none.

        `macros` are defined before the first line is read. `spool` sends the inputs along, as
        happens anyway where the server cannot reach them.
        """
        from kuntur.formats.config import load_config
        from kuntur.formats.submit import SubmitText, read_submit

        source: Path | SubmitText
        if file is not None and text is None:
            source = Path(file)
        elif text is not None and file is None:
            source = SubmitText(text, "<text>")
        else:
            raise TypeError("give either a file or text=")
        config = load_config(self._transport.home.path)
        description = read_submit(
            source, config, cwd=Path.cwd(), environ=os.environ, macros=macros or {}
        )
        return submit_description(self, description, spool=spool)

    def fetch(
        self, jobs: Jobs | None = None, *, into: str | os.PathLike[str] | None = None
    ) -> "Fetched":
        """Bring home spooled jobs' outputs and event logs; without `jobs`, all yours that wait."""
        from kuntur.client.fetching import Fetched, fetch

        ids = ids_of(jobs)
        return Fetched() if ids is None else fetch(self._transport, ids, into=into)

    def query(
        self,
        jobs: Jobs | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
        mine: bool = False,
    ) -> Iterator[ClassAd]:
        """The ads of queued jobs, in order of id.

        With `attributes`, an ad holds those, and whichever others they refer to. `mine`
        leaves out other users' jobs, which in any case come without their environment.
        """
        return self._search("/jobs/search", jobs, constraint, attributes, limit, mine)

    def history(
        self,
        jobs: Jobs | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
        mine: bool = False,
    ) -> Iterator[ClassAd]:
        """The same for jobs that have left the queue, the latest first."""
        return self._search("/history/search", jobs, constraint, attributes, limit, mine)

    def slots(self) -> list[ClassAd]:
        """The machines' slots. A partitionable one also has a dynamic slot for each of its jobs."""
        ads = self._transport.call(
            "GET", "/slots", None, Decoder[list[api.WireAd]](list[api.WireAd])
        )
        return [ClassAd.from_wire(ad) for ad in ads]

    def act(
        self,
        action: api.Action,
        jobs: Jobs | None = None,
        *,
        constraint: str | None = None,
        reason: str | None = None,
        subcode: int = 0,
        force: bool = False,
    ) -> Outcome:
        """Hold, release, remove, suspend, continue or vacate jobs. For all: `constraint="true"`.

        `force` kills a job without warning, and in a removal overrides `leave_in_queue`.
        """
        _check_among("action", action, get_args(api.Action))
        if (ids := _chosen(jobs, constraint)) is None:
            return Outcome()
        request = api.Act(
            ids, constraint=constraint, action=action, reason=reason, subcode=subcode, force=force
        )
        return self._change("/jobs/act", request)

    def edit(
        self,
        jobs: Jobs | None,
        attributes: Mapping[str, Value | Expr],
        *,
        constraint: str | None = None,
    ) -> Outcome:
        """Set attributes of queued jobs. A `str` is a string; `classad.parse` makes expressions."""
        if (ids := _chosen(jobs, constraint)) is None:
            return Outcome()
        request = api.Edit(ids, constraint=constraint, attributes=ClassAd(attributes).to_wire())
        return self._change("/jobs/edit", request)

    def wait(self, jobs: Jobs | None = None, *, timeout: float | None = None) -> Progress:
        """Wait until each job has ended, is held or fits no machine, and count them by state.

        After `timeout` seconds it returns with `settled` false. Without `jobs`, it waits for the
        caller's clusters that are in the queue.
        """
        if (ids := ids_of(jobs)) is None:
            return Progress(settled=True)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        decode = Decoder[Progress](Progress)
        transport = self._waiting.until(deadline) if timeout else self._waiting
        if timeout == 0 and not transport.is_personal:
            transport = self._transport  # a mere look has no more patience than a query
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), _POLL_SECONDS)
            if seconds:  # a mere look must not bring back a worker that was told to stop
                self._waiting.keep_pool_running()
            try:
                progress = transport.call("POST", "/jobs/wait", api.Wait(ids, seconds), decode)
            except Unreachable as error:
                seen = self._last_seen
                if transport.is_personal or not timeout or seen is None or seen[0] != ids:
                    raise
                time.sleep(min(max(deadline - time.monotonic(), 0), 1))
                progress = structs.replace(seen[1], settled=False, delays=[error.cause])
            else:
                self._last_seen = ids, progress
            if progress.settled or time.monotonic() >= deadline:
                return progress

    def why(
        self, jobs: Jobs | None = None, *, states: "JobState | Sequence[JobState] | None" = None
    ) -> "list[Explanation]":
        """Why the jobs are where they are: an `Explanation` for each cause, trouble first.

        Named jobs may be in the history. Without `jobs`, it explains those in the queue.
        """
        from kuntur.protocol.why import Explanation, JobState, Question

        if isinstance(states, str):
            states = [states]
        for state in states or ():
            _check_among("state", state, get_args(JobState))
        if (ids := ids_of(jobs)) is None:
            return []
        question = Question(ids, None if states is None else list(states))
        decode = Decoder[list[Explanation]](list[Explanation])
        return self._transport.call("POST", "/jobs/why", question, decode)

    def events(self, jobs: Jobs | None = None, *, follow: bool = True) -> "Iterator[JobEvent]":
        """The jobs' events from the first on, with or without an event log.

        With `follow`, new ones come as they happen, until the chosen jobs have settled as for
        `wait`; without `jobs`, for ever.
        """
        from kuntur.protocol.feed import EventPage

        if (ids := ids_of(jobs)) is None:
            return
        decode = Decoder[EventPage](EventPage)
        cursor = 0
        while True:
            if follow:
                self._waiting.keep_pool_running()
            request = api.Follow(ids, cursor, _POLL_SECONDS if follow else 0)
            page = self._waiting.call("POST", "/events/search", request, decode)
            yield from page.events
            cursor = page.cursor
            if page.caught_up and (page.settled or not follow):
                return

    def _change(self, route: str, request: api.Selection) -> Outcome:
        decode = Decoder[Outcome](Outcome)
        self._transport.keep_pool_running()
        return self._transport.call("POST", route, request, decode, repeatable=False)

    def _search(
        self,
        route: str,
        jobs: Jobs | None,
        constraint: str | None,
        attributes: Sequence[str] | None,
        limit: int | None,
        mine: bool,
    ) -> Iterator[ClassAd]:
        if (ids := ids_of(jobs)) is None:
            return
        if limit is not None and limit < 0:
            raise ValueError("a limit cannot be negative")
        if isinstance(attributes, str):
            attributes = [attributes]
        names = None if attributes is None else list(attributes)
        request = api.Search(ids, constraint=constraint, attributes=names, limit=limit, mine=mine)
        for page, clusters in pages_of(self._transport, route, request):
            for cluster, ad in page.jobs:
                yield ClassAd.from_wire(ad, base=clusters[cluster])


def pages_of(
    transport: Transport, route: str, request: api.Search
) -> Iterator[tuple[api.JobPage, dict[int, ClassAd]]]:
    """Each with the ads of the clusters so far."""
    decode = Decoder[api.JobPage](api.JobPage)
    clusters: dict[int, ClassAd] = {}
    for line in transport.lines(route, request):
        page = decode(line)
        clusters.update((key, ClassAd.from_wire(ad)) for key, ad in page.clusters.items())
        yield page, clusters
        if page.problem:
            raise PoolError(page.problem.cause, remedy=page.problem.remedy)
        if page.end:
            return
    raise PoolError("the pool's answer was cut short", remedy="Try again.")


def submit_description(
    pool: Pool,
    description: "JobSource",
    *,
    before_sending: Callable[[], None] | None = None,
    spool: bool = False,
) -> Submission:
    """For the commands, which read descriptions with options that the API does not offer.

    Nothing is queued until `before_sending` has been called.
    """
    from kuntur.client.forewarning import Sampler
    from kuntur.client.submitting import send_jobs

    sampler = Sampler(description)
    sent = send_jobs(pool._transport, sampler, before_sending, spool=spool)
    forewarnings = sampler.ask(pool._transport) if sent.sizes else []
    return Submission(sent.sizes, sent.warnings + forewarnings, sent.spooled)


def ids_of(jobs: Jobs | None) -> list[str] | None:
    """The ids to send, where an empty list means every job; None if no job was chosen."""
    if jobs is None:
        return []
    if isinstance(jobs, Submission | JobId | int | str):
        jobs = [jobs]
    named = (job.clusters if isinstance(job, Submission) else [job] for job in jobs)
    return [str(parse_target(str(job))) for some in named for job in some] or None


def _check_among(kind: str, word: str, known: Sequence[str]) -> None:
    if word not in known:
        raise ValueError(f"there is no {kind} {word!r}: choose among {', '.join(known)}")


def _chosen(jobs: Jobs | None, constraint: str | None) -> list[str] | None:
    if jobs is None and constraint is None:
        raise TypeError('give jobs or a constraint; constraint="true" chooses every job')
    return ids_of(jobs)
