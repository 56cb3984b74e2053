"""Show what a gang's nodes do as the doings of one job: in its procs' ads and attempts, and in the
leader's events.

Each proc has an `Attempt` that is on no worker, for whatever reads jobs: policy, listings, `why`.
As in HTCondor, the leader counts the CPU time of all nodes, and memory and disk are those of the
node that uses most, since they are compared with what each node requests.
"""

from msgspec.structs import replace

from kuntur.model import events
from kuntur.model.jobs import Status
from kuntur.model.slots import Activity, Resources, State
from kuntur.model.tickets import Cause, Moment, Ticket, Usage, Who
from kuntur.scheduler import accounting
from kuntur.scheduler.attempts import leases
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.gangs.nodes import HOST_LISTS, MOST_LISTED, Node
from kuntur.scheduler.jobs import Attempt, Job, abridged
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.queue import Queue

_EXECUTE_HOST = "MPI_job"  # as in HTCondor
_NOTABLE_GROWTH = 1.1
_CONNECTED = Cause(Who.LEASE, "The worker connected")


def attempt_of(job: Job) -> Attempt:
    assert job.attempt is not None
    return job.attempt


def sum_up(nodes: list[Node]) -> Attempt:
    """The attempt of the proc that has these nodes."""
    first = nodes[0].last

    def with_all_cores(resources: Resources) -> Resources:
        return resources | {"Cpus": resources.get("Cpus", 1) * len(nodes)}

    return Attempt(
        first.number,
        first.worker,
        first.address,
        first.slot,
        with_all_cores(first.requested),
        with_all_cores(first.granted),
        first.lease,
        first.offered_at,
    )


def tell_hosts(gang: Gang) -> None:
    """For the offers, in which slots are not cut yet."""
    everyone = _hosts(gang.nodes)
    for nodes in gang.nodes_of.values() if len(gang.nodes) <= MOST_LISTED else ():
        own = _hosts(nodes)
        for node in nodes:
            node.ad.update(RemoteHosts=own, AllRemoteHosts=everyone)


def _hosts(nodes: list[Node]) -> str:
    return ",".join(node.slot for node in nodes)


class Summary:
    def __init__(self, queue: Queue, lifecycle: Lifecycle) -> None:
        self._queue = queue
        self._lifecycle = lifecycle

    def claimed(self, gang: Gang) -> None:
        for job, nodes in gang.nodes_of.items():
            first = nodes[0].last
            accounting.note_claim(
                job.ad, nodes[0].slot, first.address, first.granted, first.offered_at
            )
            own = nodes[0].ad.own_items()
            job.ad.update(each for each in own if each[0].startswith(("MachineAttr", "MATCH_")))
            job.ad["CurrentHosts"] = len(gang.nodes)
            job.refusals = 0
        self.list_hosts(gang)
        for node in gang.nodes:
            node.ad["CurrentHosts"] = len(gang.nodes)
            for name in HOST_LISTS:
                node.ad.pop(name, None)

    def list_hosts(self, gang: Gang) -> None:
        """A worker that restarts before its node does cuts a new slot for it."""
        everyone = _hosts(gang.nodes)
        for job, nodes in gang.nodes_of.items():
            attempt, slot = attempt_of(job), nodes[0].slot
            attempt.dynamic_slot, attempt.sandbox = slot, nodes[0].last.sandbox
            job.ad.update(RemoteHost=slot, RemoteHosts=_hosts(nodes), AllRemoteHosts=everyone)
            self._queue.changed(job)

    def take_note(self, node: Node) -> None:
        """Of all that has happened to it since the last time."""
        gang, attempt, number = node.gang, node.last, node.node
        said, node.events = node.events, []
        is_there = node.attempt is not None and attempt.ticket is None
        if attempt.started_at is not None and number in gang.unstarted:
            self._started(node, said)
        if attempt.last_change != node.last_change:
            node.last_change = attempt.last_change
            self._changed(node, attempt.moments[-1])
        _mark(gang.suspended, number, is_there and attempt.activity is Activity.SUSPENDED)
        was_away = number in gang.away
        _mark(gang.away, number, is_there and attempt.lost_at is not None)
        if was_away or number in gang.away:
            self._contact(node, said)
        self._count(node, node.ticket.usage if node.ticket else attempt.usage)
        if node.ticket is not None and number in gang.living:
            gang.living.remove(number)
            self._ended(node, node.ticket)

    def show_suspension(self, gang: Gang) -> None:
        """The gang is suspended while it is held, if it has started."""
        leading, now = attempt_of(gang.leader), self._queue.now
        if leading.started_at is None or gang.is_held == (leading.activity is Activity.SUSPENDED):
            return
        for job in gang.procs:
            attempt = attempt_of(job)
            attempt.activity = Activity.SUSPENDED if gang.is_held else Activity.BUSY
            if gang.is_held:
                accounting.note_suspension(job.ad, now)
            else:
                accounting.note_end_of_suspension(job.ad, now)
                attempt.pause = attempt.pause if attempt.pause and attempt.pause.paused else None
            if not attempt.is_overruled:
                status = Status.SUSPENDED if gang.is_held else Status.RUNNING
                self._lifecycle.set_status(job, status)
            self._queue.changed(job)
        if gang.is_held:
            self._log(gang, events.Suspended(gang.leader.id, now, len(gang.living)))
        elif not gang.is_doomed:
            self._log(gang, events.Unsuspended(gang.leader.id, now))

    def show_doom(self, gang: Gang) -> None:
        for job in gang.procs:
            if (attempt := attempt_of(job)).started_at is not None:
                attempt.state, attempt.activity = State.PREEMPTING, Activity.VACATING
                self._queue.changed(job)

    def _started(self, node: Node, said: list[events.JobEvent]) -> None:
        gang, now = node.gang, self._queue.now
        leader = gang.leader.id
        gang.unstarted.remove(node.node)
        for event in said:
            if isinstance(event, events.Executing):
                where = event.host, event.slot, event.properties
                self._log(gang, events.NodeExecuting(leader, now, node.node, *where))
        if gang.unstarted:
            return
        self.list_hosts(gang)
        when = max(each.last.started_at or 0 for each in gang.nodes)
        for job in gang.procs:
            attempt = attempt_of(job)
            attempt.started_at, attempt.activity = when, Activity.BUSY
            accounting.note_start(job.ad, when)
            if not attempt.is_overruled:
                self._lifecycle.set_status(job, Status.RUNNING)
            self._queue.changed(job)
        self._log(gang, events.Executing(leader, now, _EXECUTE_HOST))

    def _changed(self, node: Node, moment: Moment) -> None:
        """What was done to all nodes is told once."""
        gang = node.gang
        if moment.cause.who is Who.USER and node.last.state is State.CLAIMED:
            if len(gang.suspended) > (node.node in gang.suspended):
                return
        elif moment.cause.who is not Who.MACHINE:
            return
        moment = replace(moment, node=node.node, slot=node.slot)
        for job in {gang.leader, node.proc}:
            attempt = attempt_of(job)
            moments = sorted([*attempt.moments, moment], key=lambda each: each.when)
            attempt.moments = abridged(moments)
            self._queue.changed(job)

    def _contact(self, node: Node, said: list[events.JobEvent]) -> None:
        """The gang is out of contact while any node is, and its log says so once."""
        gang, now = node.gang, self._queue.now
        leader, leading = gang.leader, attempt_of(gang.leader)
        loss = next((event for event in said if isinstance(event, events.Disconnected)), None)
        if loss and leading.started_at and not (leading.is_loss_logged or _has_lost_one(gang)):
            leading.is_loss_logged = True
            absence = replace(node.last.absences[-1], node=node.node, slot=node.slot)
            self._note_absence(leader, absence)
            self._log(gang, replace(loss, job=leader.id))
        ticket = node.ticket or node.last.ticket
        if leading.is_loss_logged and ticket and node.last_seen is not None:
            reason = leases.failure(node.last, ticket)
            self._close_loss(gang, events.ReconnectFailed(leader.id, now, node.slot, reason))
        elif leading.is_loss_logged and not gang.away:
            accounting.increase(leader.ad, "NumJobReconnects")
            # All are back, and the last of them need not be the one that went first.
            self._note_absence(leader, Moment(now, leases.IN_CONTACT, _CONNECTED))
            self._close_loss(gang, events.Reconnected(leader.id, now, node.slot, node.last.address))
        if bool(gang.away) == (leading.lost_at is not None):
            return
        for job in gang.procs:
            attempt = attempt_of(job)
            attempt.lost_at = node.last.lost_at if gang.away else None
            attempt.given_up_at = node.last.given_up_at
            for name in leases.WHILE_AWAY:
                if gang.away and name in node.ad:
                    job.ad[name] = node.ad[name]
                else:
                    job.ad.pop(name, None)
            self._queue.changed(job)

    def _note_absence(self, leader: Job, moment: Moment) -> None:
        attempt = attempt_of(leader)
        attempt.absences = abridged([*attempt.absences, moment])
        self._queue.changed(leader)

    def _close_loss(self, gang: Gang, event: events.JobEvent) -> None:
        attempt_of(gang.leader).is_loss_logged = False
        accounting.increase(gang.leader.ad, "TotalJobReconnectAttempts")
        self._log(gang, event)
        self._queue.changed(gang.leader)

    def _count(self, node: Node, usage: Usage) -> None:
        if usage == node.counted:
            return
        before, node.counted, leader = node.counted, usage, node.gang.leader
        for job in {leader, node.proc}:
            attempt = attempt_of(job)
            old, own = attempt.usage, usage if job is node.proc else Usage()
            attempt.usage = Usage(
                max(old.user_seconds + usage.user_seconds - before.user_seconds, 0),
                max(old.system_seconds + usage.system_seconds - before.system_seconds, 0),
                max(old.peak_memory_kib, own.peak_memory_kib),
                max(old.disk_kib, own.disk_kib),
            )
            if attempt.started_at is not None:
                accounting.note_usage(job.ad, attempt.usage)
                peak = attempt.usage.peak_memory_kib
                if job is leader and peak > old.peak_memory_kib * _NOTABLE_GROWTH:
                    memory = peak, accounting.mebibytes(peak), peak
                    self._log(node.gang, events.ImageSize(job.id, self._queue.now, *memory))
            self._queue.changed(job)

    def _ended(self, node: Node, ticket: Ticket) -> None:
        if ticket.exit is None:
            return
        usage = accounting.run_usage(node.last, ticket)
        terminated = events.NodeTerminated(
            node.gang.leader.id,
            self._queue.now,
            node.node,
            ticket.exit.code or 0,
            ticket.exit.signal,
            usage=usage,
            total_usage=usage,
            resources=accounting.resource_table(node.ad, node.last, ticket),
        )
        self._log(node.gang, terminated)

    def _log(self, gang: Gang, event: events.JobEvent) -> None:
        if attempt_of(gang.leader).is_logged:
            self._queue.record(gang.leader, event)


def _has_lost_one(gang: Gang) -> bool:
    """Once the log has said that reconnecting failed, it says no more of contact."""
    return any(node.last_seen is not None for node in gang.nodes)


def _mark(numbers: set[int], number: int, is_among: bool) -> None:
    if is_among:
        numbers.add(number)
    else:
        numbers.discard(number)
