"""What the scheduler has decided since the last commit.

The server stores the records in one transaction, and only then carries out the effects.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur.model.accounts import FileOwner
from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId, JobId
from kuntur.model.tickets import Ticket
from kuntur.model.transfers import Rename
from kuntur.protocol.link import ToWorker
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.notification import Letter
from kuntur.scheduler.workers.roster import Worker


class EventLog(NamedTuple):
    """A user's file. `style` is 0 for text, 1 for XML and 2 for JSON, as in UserLogUseXML."""

    path: str
    style: int
    owner: FileOwner


class Batch(NamedTuple):
    """Jobs as they were submitted, from `first_proc` on. Kept until they are all admitted."""

    cluster: int
    first_proc: int
    data: bytes


@dataclass(slots=True)
class Changes:
    # Records
    next_cluster: int | None = None
    new_clusters: list[Cluster] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    clusters: dict[int, Cluster] = field(default_factory=dict)
    jobs: dict[JobId, Job] = field(default_factory=dict)
    tickets: dict[AttemptId, Ticket] = field(default_factory=dict)
    late_reports: dict[AttemptId, Ticket] = field(default_factory=dict)
    events: list[tuple[JobEvent, tuple[EventLog, ...]]] = field(default_factory=list)
    letters: list[Letter] = field(default_factory=list)  # each comes with an event
    records: dict[tuple[str, str], bytes | None] = field(default_factory=dict)  # None: dropped
    nodes: dict[Node, None] = field(default_factory=dict)  # for observers; stored as `records`
    # Effects
    messages: list[tuple[Worker, ToWorker]] = field(default_factory=list)
    publish: list[tuple[AttemptId, list[Rename]]] = field(default_factory=list)
    discard: list[Rename] = field(default_factory=list)
    stale_checkpoints: list[JobId] = field(default_factory=list)
    notices: list[tuple[bool, str]] = field(default_factory=list)  # for the log; True: a warning

    def has_records(self) -> bool:
        return bool(
            self.jobs
            or self.events
            or self.clusters
            or self.tickets
            or self.late_reports
            or self.next_cluster
            or self.records
        )

    def __bool__(self) -> bool:
        return self.has_records() or bool(
            self.messages or self.publish or self.discard or self.notices
        )
