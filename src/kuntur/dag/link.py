"""The runner's requests to its pool. Each is safe to repeat, and waits for an absent server."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from kuntur.classad import ClassAd, Value
from kuntur.client.pool import Pool
from kuntur.client.submitting import JobSource, Sent, send_jobs
from kuntur.client.transport import Transport, Unreachable
from kuntur.dag.inbox import Inbox
from kuntur.errors import PoolError
from kuntur.host.home import Role
from kuntur.model.events import Aborted, JobEvent
from kuntur.model.ids import JobId
from kuntur.model.jobs import Status
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder
from kuntur.protocol.feed import EventPage

T = TypeVar("T")

_POLL_SECONDS = 50.0
_CLUSTERS_AT_ONCE = 500
_END_OF_FEED = 2**62
_decode_page = Decoder[EventPage](EventPage)


class JobTransport(Transport):
    """It never starts a pool, whose processes would then be the job's, and end with it."""

    def start_pool(self) -> list[Role]:
        return []

    def keep_pool_running(self) -> None:
        pass


class Link:
    def __init__(self, transport: Transport, job: JobId, inbox: Inbox) -> None:
        self.job = job
        self.home = transport.home.path
        self._transport, self._pool, self._inbox = transport, Pool(transport), inbox

    def own_ad(self, attributes: Sequence[str] | None = None) -> ClassAd:
        ads = self._ask(lambda: list(self._pool.query(self.job, attributes=attributes)))
        return ads[0] if ads else ClassAd()

    def publish(self, attributes: Mapping[str, Value]) -> None:
        self._ask(lambda: self._pool.edit(self.job, attributes))

    def hold_runner(self, reason: str) -> None:
        self._ask(lambda: self._pool.act("hold", self.job, reason=reason))

    def edit(self, clusters: Sequence[int], attributes: Mapping[str, Value]) -> None:
        for chosen in _in_parts(clusters):
            self._ask(partial(self._pool.edit, chosen, attributes))

    def ads_of(
        self, clusters: Sequence[int], attributes: Sequence[str], *, ended: bool = False
    ) -> list[ClassAd]:
        search = self._pool.history if ended else self._pool.query

        def ask(chosen: list[int]) -> list[ClassAd]:
            return list(search(chosen, attributes=attributes))

        return [ad for chosen in _in_parts(clusters) for ad in self._ask(partial(ask, chosen))]

    def sees_passing_jobs(self, *, mine: bool) -> bool:
        """Any that will make room by ending. Runners and services might wait for this very DAG."""
        passing = "JobUniverse != 7 && DAGNodeIsService =!= true"
        search = partial(self._pool.query, constraint=passing, attributes=["ProcId"], limit=1)
        return self._ask(lambda: bool(list(search(mine=mine))))

    def reserve(self, count: int) -> range:
        route, decode = f"/clusters?count={count}", Decoder[api.Reservation](api.Reservation)
        first = self._transport.call("POST", route, None, decode).cluster
        return range(first, first + count)

    def submit(self, jobs: JobSource, submission: str, before_sending: Callable[[], None]) -> Sent:
        """Raises Unreachable, since only the caller knows whether the jobs may have been sent."""
        with self._inbox.interruptible():
            return send_jobs(self._transport, jobs, before_sending, submission=submission)

    def remove(self, clusters: Sequence[int], reason: str) -> None:
        for chosen in _in_parts(clusters):
            self._ask(partial(self._pool.act, "remove", chosen, reason=reason))

    def tells_of_removal(self, events: list[JobEvent]) -> bool:
        """The events of the nodes that went with the runner may come before its own signal."""
        is_suspect = any(isinstance(event, Aborted) for event in events)
        return is_suspect and self.own_ad(["JobStatus"]).get("JobStatus") == Status.REMOVED.value

    def end_of_feed(self) -> int:
        return self._ask(lambda: self._page([], _END_OF_FEED, 0)).cursor

    def past_events(self, clusters: Sequence[int]) -> Iterator[JobEvent]:
        for chosen in _in_parts(clusters):
            page = EventPage([], 0, caught_up=False, settled=False)
            while not page.caught_up:
                page = self._ask(partial(self._page, chosen, page.cursor, 0))
                yield from page.events

    def follow(self, cursor: int) -> None:
        """From now on, the inbox gets the events of the owner's jobs, by one long poll."""
        threading.Thread(target=self._follow, args=(cursor,), daemon=True).start()

    def _follow(self, cursor: int) -> None:
        try:
            while True:
                try:
                    page = _patiently(partial(self._page, [], cursor, _POLL_SECONDS))
                except PoolError:  # such as MAX_WAITS_PER_USER, which spares a mere look
                    time.sleep(1)
                    page = _patiently(partial(self._page, [], cursor, 0))
                cursor = page.cursor
                if page.events:
                    self._inbox.put(page.events)
        except Exception as error:
            self._inbox.put(error)

    def _page(self, clusters: list[int], cursor: int, seconds: float) -> EventPage:
        request = api.Follow(list(map(str, clusters)), cursor, seconds)
        return self._transport.call("POST", "/events/search", request, _decode_page)

    def _ask(self, request: Callable[[], T]) -> T:
        with self._inbox.interruptible():
            return _patiently(request)


def _in_parts(clusters: Sequence[int]) -> Iterator[list[int]]:
    for first in range(0, len(clusters), _CLUSTERS_AT_ONCE):
        yield list(clusters[first : first + _CLUSTERS_AT_ONCE])


def _patiently(request: Callable[[], T]) -> T:
    pause = 0.05
    while True:
        try:
            return request()
        except Unreachable:
            time.sleep(pause)
            pause = min(2 * pause, 1.0)
