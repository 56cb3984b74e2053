"""The queues in which nodes wait for their turn.

An entry is never taken out early. It goes stale when its node's ticket changes, and is dropped when
it comes up. So facts can be replayed from a journal without making the choices that led to them.
"""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from kuntur.dag.nodes import NodeRun
from kuntur.formats.dag.model import ScriptKind

_Entry = tuple[bool, int, int, int, NodeRun]  # by rank, then with the node's ticket


class ReadyNodes:
    """SERVICE nodes first, then by priority, then in order. A full category's nodes stand aside."""

    def __init__(self, category_limits: Mapping[str, int]) -> None:
        self.limits = category_limits
        self._heap: list[_Entry] = []
        self._aside: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._submitted: Counter[str | None] = Counter()
        self._order = itertools.count(1)

    def add(self, run: NodeRun, *, first: bool) -> None:
        order = -next(self._order) if first else next(self._order)
        entry = not run.is_service, -run.node.priority, order, run.ticket, run
        heapq.heappush(self._heap, entry)

    def best(self) -> NodeRun | None:
        """It stays in the queue until its phase changes."""
        while self._heap:
            *_, ticket, run = self._heap[0]
            if ticket != run.ticket:
                heapq.heappop(self._heap)
            elif (category := run.node.category) is not None and self.is_full(category):
                heapq.heappush(self._aside[category], heapq.heappop(self._heap))
            else:
                return run
        return None

    def is_full(self, category: str) -> bool:
        return self._submitted[category] >= self.limits.get(category, 0) > 0

    def occupy(self, run: NodeRun) -> None:
        self._submitted[run.node.category] += 1

    def vacate(self, run: NodeRun) -> None:
        self._submitted[run.node.category] -= 1
        self.pass_turn(run)

    def pass_turn(self, run: NodeRun) -> None:
        if aside := self._aside.get(run.node.category or ""):
            heapq.heappush(self._heap, heapq.heappop(aside))

    def some(self, most: int) -> Iterator[NodeRun]:
        """A few from near the front of each queue."""
        for entries in (self._heap, *itertools.islice(filter(None, self._aside.values()), most)):
            yield from _fresh(entry[-2:] for entry in sorted(entries[:most]))


class WaitingScripts:
    """Scripts of one kind, in order. A deferred one takes no place until its time has come."""

    def __init__(self, kind: ScriptKind) -> None:
        self.kind = kind
        self.running = 0
        self._queue: deque[tuple[int, NodeRun]] = deque()
        self._deferred: list[tuple[float, int, int, NodeRun]] = []
        self._order = itertools.count()

    def add(self, run: NodeRun) -> None:
        self._queue.append((run.ticket, run))

    def defer(self, run: NodeRun, until: float) -> None:
        heapq.heappush(self._deferred, (until, next(self._order), run.ticket, run))

    def take(self, now: float, limit: int) -> NodeRun | None:
        while self._deferred and self._deferred[0][0] <= now:
            self._queue.append(heapq.heappop(self._deferred)[2:])
        while self._queue and not 0 < limit <= self.running:
            ticket, run = self._queue.popleft()
            # A HOLD script is no part of its node, which may well have moved on.
            if ticket == run.ticket or self.kind == "HOLD":
                self.running += 1
                return run
        return None

    @property
    def next_due(self) -> float:
        return self._deferred[0][0] if self._deferred else float("inf")

    def clear(self) -> None:
        self.running = 0
        self._queue.clear()
        self._deferred.clear()

    def some_queued(self, most: int) -> Iterator[NodeRun]:
        return _fresh(itertools.islice(self._queue, most))

    def some_deferred(self, most: int) -> Iterator[NodeRun]:
        return _fresh(entry[2:] for entry in self._deferred[:most])


def _fresh(entries: Iterable[tuple[int, NodeRun]]) -> Iterator[NodeRun]:
    return (run for ticket, run in entries if ticket == run.ticket)
