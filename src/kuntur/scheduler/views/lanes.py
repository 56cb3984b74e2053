"""A job's life as stretches of time: a lane for the queue, and one for each attempt or node."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from kuntur.model.jobs import Status
from kuntur.model.tickets import Moment, Ticket, Who
from kuntur.protocol.views import Doing, Lane, Stretch
from kuntur.scheduler.accounting import mebibytes
from kuntur.scheduler.jobs import Attempt, Job

Change = tuple[float, Doing | None]


def lanes_of(job: Job, tickets: Sequence[Ticket], now: float) -> list[Lane]:
    """Of a parallel job, give its first proc."""
    tickets = [each for each in tickets if each.cause.who is not Who.REFUSAL]
    lanes = [Lane(stretches=_in_the_queue(job, tickets, now))]
    for ticket in tickets:
        sent_at = job.ad.real("TransferOutStarted", 0.0) if not ticket.nodes else 0.0
        lanes += (
            _lane(ticket.attempt, part.node, part, ticket.moments, part.when, sent_at)
            for part in ticket.nodes or [ticket]
        )
    if (attempt := job.attempt) is not None:
        for node in job.cluster.gang.nodes if job.cluster.gang else []:
            end = node.ticket.when if node.ticket else now
            lanes.append(_lane(attempt.number, node.node, node.last, attempt.moments, end, 0.0))
        if job.cluster.gang is None:
            sent_at = job.ad.real("TransferOutStarted", 0.0)
            lanes.append(_lane(attempt.number, None, attempt, attempt.moments, now, sent_at))
    return lanes


def _lane(
    number: int,
    node: int | None,
    run: Ticket | Attempt,
    moments: Sequence[Moment],
    end: float,
    sent_at: float,
) -> Lane:
    changes: list[Change] = [(run.offered_at or end, "transfer")]
    if (started_at := run.started_at) is not None:
        changes.append((started_at, "running"))
        changes += (
            (max(each.when, started_at), "suspended" if "/Suspended" in each.what else "running")
            for each in moments
            if "/" in each.what
        )
        if started_at < sent_at <= end:
            changes.append((sent_at, "transfer"))
    return Lane(
        attempt=number,
        node=node,
        machine=run.worker,
        stretches=list(_stretches(changes, end)),
        memory_used=mebibytes(run.usage.peak_memory_kib) or None,
        memory_granted=run.granted.get("Memory"),
    )


def _in_the_queue(job: Job, tickets: Sequence[Ticket], now: float) -> list[Stretch]:
    holds = [(each.when, each.what == "held") for each in job.moments]
    began_held = job.moments[0].what == "released" if holds else job.status is Status.HELD
    holds.insert(0, (job.ad.real("QDate", now), began_held))
    busy = [(each.offered_at or each.when, each.when) for each in tickets]
    busy += [(job.attempt.offered_at, float("inf"))] if job.attempt else []
    times = sorted({when for when, _ in holds}.union(*busy))
    changes: list[Change] = []
    for when in times:
        is_held = next((held for since, held in reversed(holds) if since <= when), False)
        is_busy = any(start <= when < end for start, end in busy)
        changes.append((when, None if is_busy else "held" if is_held else "waiting"))
    has_ended = job.status in (Status.COMPLETED, Status.REMOVED) and job.attempt is None
    return list(_stretches(changes, times[-1] if has_ended else now))


def _stretches(changes: list[Change], end: float) -> Iterator[Stretch]:
    changes = sorted((each for each in changes if each[0] < end), key=lambda each: each[0])
    turns = [each for at, each in enumerate(changes) if not at or each[1] != changes[at - 1][1]]
    for (start, doing), (stop, _) in pairwise([*turns, (end, None)]):
        if doing is not None and stop > start:
            yield Stretch(doing, start, stop)
