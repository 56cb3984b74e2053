"""Keep gangs' attempts in the store, and take them up again in a new server.

Nodes are stored from the moment that they are confirmed: until then they lapse with their links.
"""

import copy

from msgspec import Struct

from kuntur.classad import ClassAd, ParseError
from kuntur.model.kinds import node_count
from kuntur.model.slots import Activity
from kuntur.model.tickets import Ticket
from kuntur.protocol.api import WireAd
from kuntur.protocol.link import Go
from kuntur.scheduler.gangs.gang import Gang, GangState, Stage
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.queue import Queue

_UNKNOWN_WORKER = "an-unknown-machine"
_NO_STATE = "its nodes' state cannot be read"


class StoredNode(Struct, omit_defaults=True):
    attempt: Attempt
    ad: WireAd
    ticket: Ticket | None = None
    last_seen: float | None = None


class Storage:
    def __init__(self, queue: Queue) -> None:
        self._states = queue.records("gang", GangState)
        self._starts = queue.records("gang-start", Go)
        self._nodes = queue.records("gang-node", StoredNode)

    def put_state(self, gang: Gang) -> None:
        self._states.put(str(gang.cluster.id), gang.state)

    def put_go(self, gang: Gang, go: Go) -> None:
        self._starts.put(str(gang.cluster.id), go)

    def put_node(self, node: Node) -> None:
        record = StoredNode(node.last, node.ad.to_wire(own=True), node.ticket, node.last_seen)
        self._nodes.put(f"{node.id.cluster}.{node.node}", record)

    def drop_attempt(self, gang: Gang) -> None:
        self._starts.drop(str(gang.cluster.id))
        for node in gang.nodes:
            self._nodes.drop(f"{gang.cluster.id}.{node.node}")

    def drop_state(self, gang: Gang) -> None:
        self._states.drop(str(gang.cluster.id))

    def drop_leftovers(self, gangs: list[Gang]) -> None:
        """Those of clusters that were damaged."""
        known = {str(gang.cluster.id): gang for gang in gangs}
        for key in [key for key in self._states.all if key not in known]:
            self._states.drop(key)
        for records in (self._starts, self._nodes):
            for key in list(records.all):
                gang = known.get(key.partition(".")[0])
                if gang is None or not gang.nodes:
                    records.drop(key)

    def restore(self, gang: Gang) -> str | None:
        """Returns what was damaged. That has a stand-in, so that no node is left to run unseen."""
        stored = self._states.all.get(str(gang.cluster.id))
        attempts = [job.attempt for job in gang.procs if job.attempt]
        if not attempts:
            gang.state = GangState(last_withdrawal=stored.last_withdrawal if stored else None)
            return None
        problem = None
        for job in gang.procs:
            if job.attempt is None or job.attempt.number != attempts[0].number:
                job.attempt, job.attempts = copy.deepcopy(attempts[0]), attempts[0].number
                problem = f"job {job.id} lacks its attempt"
        sizes = [node_count(job.ad) or 1 for job in gang.procs]
        if stored is None or stored.stage is None or not _fits(stored, len(sizes)):
            stored, problem = GangState(Stage.ENDING, sizes, has_launched=True), _NO_STATE
        gang.state = stored
        if stored.stage is Stage.RESERVING and all(each.granted for each in attempts):
            return problem
        gang.go = self._starts.all.get(str(gang.cluster.id))
        if gang.go is None and stored.has_launched:
            problem = problem or "its start cannot be read"
        for job, size in zip(gang.procs, stored.sizes, strict=True):
            hosts = str(job.ad.get("RemoteHosts", "")).split(",")
            for index in range(size):
                if (node := self._node(gang, job)) is None:
                    problem = problem or f"its node {len(gang.nodes)} cannot be read"
                    node = _stand_in(gang, job, hosts[index] if index < len(hosts) else "")
                _take_up(gang, node)
        if stored.stage is Stage.STAGING:
            gang.unready = set(gang.living)
        return problem

    def _node(self, gang: Gang, job: Job) -> Node | None:
        number = len(gang.nodes)
        record = self._nodes.all.get(f"{gang.cluster.id}.{number}")
        # A proc that a server has failed on is loaded without its resources.
        if record is None or not (job.attempt and job.attempt.granted):
            return None
        attempt = record.attempt
        if attempt.number != job.attempts or not attempt.is_sound():
            return None
        try:
            node = Node(gang, job, number, ClassAd.from_wire(record.ad, base=job.ad), job.attempts)
        except ParseError:
            return None
        node.last, node.ticket, node.last_seen = attempt, record.ticket, record.last_seen
        return node


def _fits(state: GangState, procs: int) -> bool:
    sizes, order = state.sizes, state.order
    return (
        len(sizes) == procs
        and all(node_count(ClassAd({"MaxHosts": size})) for size in sizes)
        and (order is None or 0 <= (order.node or 0) < sum(sizes))
    )


def _stand_in(gang: Gang, job: Job, slot: str) -> Node:
    assert job.attempt is not None
    number, whole = len(gang.nodes), job.attempt
    node = Node(gang, job, number, ClassAd({"Node": number}, base=job.ad), job.attempts)
    worker = slot.partition("@")[2] or _UNKNOWN_WORKER
    slot = slot or f"slot1@{worker}"
    node.last = Attempt(job.attempts, worker, "", slot, {}, {}, whole.lease, whole.offered_at)
    node.last.dynamic_slot, node.last.started_at = slot, whole.started_at
    return node


def _take_up(gang: Gang, node: Node) -> None:
    attempt = node.last
    gang.add(node)
    node.counted = node.ticket.usage if node.ticket else attempt.usage
    node.last_change = attempt.last_change
    if attempt.started_at is None:
        gang.unstarted.add(node.node)
    if node.ticket is None:
        node.attempt = attempt
        gang.living.add(node.node)
        if attempt.activity is Activity.SUSPENDED and attempt.ticket is None:
            gang.suspended.add(node.node)
