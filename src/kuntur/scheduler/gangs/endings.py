"""The one ticket of a gang's attempt, and what then becomes of its procs."""

from msgspec.structs import replace

from kuntur.model.jobs import HoldCode, Status, VacateCode
from kuntur.model.tickets import Blame, Cause, Ticket, Who
from kuntur.scheduler import accounting
from kuntur.scheduler.attempts.growth import ask_for_more
from kuntur.scheduler.attempts.outcomes import Outcomes
from kuntur.scheduler.gangs import blame
from kuntur.scheduler.gangs.blame import Ending, Kind
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.gangs.nodes import HOST_LISTS, Node
from kuntur.scheduler.gangs.summary import attempt_of
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.policies import policy
from kuntur.scheduler.policies.rulings import Step
from kuntur.scheduler.queue import Queue

_MOST_TAILS = 10
_TRANSFER_DATES = (
    *("TransferInStarted", "TransferInFinished", "TransferOutStarted", "TransferOutFinished"),
    *("JobCurrentStartTransferInputDate", "JobCurrentFinishTransferInputDate"),
    *("JobCurrentStartTransferOutputDate", "JobCurrentFinishTransferOutputDate"),
)

_Closed = dict[Job, tuple[Attempt, Ticket]]


def cause_of(gang: Gang, ending: Ending) -> Cause:
    """As the job's, so with the node and its machine."""
    if ending.node is None:
        return ending.cause
    node = gang.nodes[ending.node]
    cause = replace(ending.cause, reason=f"Node {node.node} on {node.slot}: {ending.cause.reason}")
    if ending.kind is Kind.KILL:
        return replace(cause, blame=Blame.UNCLEAR, hold_code=VacateCode.JobShouldRequeue)
    return cause


class Endings:
    def __init__(self, queue: Queue, lifecycle: Lifecycle, outcomes: Outcomes) -> None:
        self._queue = queue
        self._lifecycle = lifecycle
        self._outcomes = outcomes

    def conclude(self, gang: Gang, max_restarts: int) -> None:
        """Every node has its ticket."""
        ending, closed = blame.verdict(gang), _Closed()
        tickets = _nodes_tickets(gang, ending)
        whole = replace(
            tickets[ending.node or 0],
            cause=cause_of(gang, ending),
            node=ending.node,
            when=max(ticket.when for ticket in tickets),
        )
        failed = sum(map(_has_failed, tickets[1:]))
        for job, nodes in gang.nodes_of.items():
            shown = gang.nodes if job is gang.leader else nodes
            attempt = attempt_of(job)
            _add_up(job, attempt, shown)
            ticket = replace(
                whole,
                usage=attempt.usage,
                granted=attempt.granted,
                offered_at=attempt.offered_at,
                started_at=attempt.started_at,
                moments=sorted([*attempt.moments, *attempt.absences], key=lambda each: each.when),
                nodes=[tickets[node.node] for node in shown],
            )
            closed[job] = self._outcomes.close(job, ticket), ticket
            job.ad["NumFailedNodes"] = failed
            if attempt.dynamic_slot is not None:
                job.ad["LastRemoteHosts"] = job.ad.get("RemoteHosts", "")
        leading = closed[gang.leader][0]
        if leading.stop is not None and leading.is_overruled:
            for job, (attempt, ticket) in closed.items():
                _forget_hosts(job)
                self._outcomes.stopped(job, attempt, ticket, leading.stop.cause)
        elif ending.finishes:
            self._finished(gang, closed)
        else:
            self._interrupted(gang, closed, ending, max_restarts)

    def _finished(self, gang: Gang, closed: _Closed) -> None:
        queue, leader = self._queue, gang.leader
        for job in closed:
            job.setbacks = 0
            accounting.increase(job.ad, "NumJobCompletions")
        rulings = (policy.at_exit(job, queue.site, queue.now) for job in closed)
        ruling = next(filter(None, rulings), None)
        if ruling is None:
            for job, (attempt, ticket) in closed.items():
                self._outcomes.complete(job, attempt, ticket)
            return
        for job in closed:
            _forget_hosts(job)
        if ruling.step is Step.REQUEUE:
            self._outcomes.record_requeue(leader, *closed[leader], ruling.cause)
        self._lifecycle.obey(leader, ruling)

    def _interrupted(self, gang: Gang, closed: _Closed, ending: Ending, most: int) -> None:
        leader = gang.leader
        attempt, ticket = closed[leader]
        cause = ticket.cause
        has_begun = len(gang.unstarted) < len(gang.nodes)
        self._outcomes.record_interruption(leader, attempt, ticket, has_begun=has_begun)
        for job in closed:
            _forget_hosts(job)
            if has_begun:
                accounting.note_eviction(job.ad, cause, ticket.when)
        if cause.blame is Blame.JOB:
            ran_out = cause.hold_code == HoldCode.JobOutOfResources
            if not (ran_out and ask_for_more(gang.nodes[ending.node or 0].proc, self._queue.now)):
                self._lifecycle.hold(leader, cause)
                return
        elif cause.who is not Who.USER:
            leader.setbacks += 1
        if leader.setbacks > most:
            times = {0: "may not restart", 1: "has restarted once"}.get(
                most, f"has restarted {most} times"
            )
            reason = f"The job {times} (PARALLEL_MAX_RESTARTS). {cause.reason}"
            self._lifecycle.hold(leader, replace(cause, reason=reason))
            return
        for job in closed:
            self._lifecycle.set_status(job, Status.IDLE)
            self._queue.changed(job)


def _has_failed(ticket: Ticket) -> bool:
    ending = ticket.exit
    return ticket.cause.who is Who.JOB and bool(ending and (ending.code or ending.signal))


def _nodes_tickets(gang: Gang, ending: Ending) -> list[Ticket]:
    """In a large gang, only some keep their stderr, and the gang has the moments of all."""
    tickets = [replace(node.ticket, node=node.node) for node in gang.nodes if node.ticket]
    failed = [ticket.node for ticket in tickets if _has_failed(ticket)]
    telling = {*range(_MOST_TAILS), ending.node, *failed[:_MOST_TAILS]}
    return [
        ticket if ticket.node in telling else replace(ticket, stderr_tail="", moments=[])
        for ticket in tickets
    ]


def _add_up(job: Job, attempt: Attempt, nodes: list[Node]) -> None:
    attempt.bytes_in = sum(node.last.bytes_in for node in nodes)
    attempt.bytes_out = sum(node.last.bytes_out for node in nodes)
    for name in _TRANSFER_DATES:
        stored = (node.ad.get(name) for node in nodes)
        if dates := [d for d in stored if isinstance(d, int) and d >= int(attempt.offered_at)]:
            job.ad[name] = min(dates) if "Start" in name else max(dates)


def _forget_hosts(job: Job) -> None:
    """As in HTCondor, a job that has completed keeps them."""
    for name in HOST_LISTS:
        job.ad.pop(name, None)
