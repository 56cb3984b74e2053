"""One timeline of all that has happened to a job, in causal order and on the server's clock."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Cause, Moment, Ticket, Who
from kuntur.protocol.why import Happening
from kuntur.scheduler.explain.diagnosis import in_sentence, pattern, shortened
from kuntur.scheduler.explain.gangs import nodes
from kuntur.scheduler.explain.tickets import ending, refusal
from kuntur.scheduler.jobs import Attempt, Job

_FIRST_KEPT, _LAST_KEPT = 20, 180
_ENDED_NODES_KEPT = 8
_SENT, _OBEYED = "matched", "stopped as ordered"
_COMMANDING = (Who.USER, Who.POLICY)
_ACTIVITIES = {
    "Suspended": "suspended",
    "Busy": "continued",
    "Retiring": "given time to finish",
    "Vacating": "told to leave",
    "Killing": "killed",
}


def timeline(job: Job, tickets: Sequence[Ticket], now: float) -> list[Happening]:
    orders = {moment.cause.reason for moment in job.moments if moment.cause.who in _COMMANDING}
    attempts = [
        *_past(tickets, orders),
        *(_present(job, job.attempt, orders, now) if job.attempt else []),
    ]
    changes = [Happening(m.when, _change(m, tickets)) for m in job.moments]
    merged = heapq.merge(attempts, changes, key=_causal_order)
    holds = job.ad.get("NumHoldsByReason")
    held = isinstance(holds, ClassAd) and HoldCode.SubmittedOnHold.name in holds
    submitted = Happening(job.integer("QDate", 0, now), "submitted" + " on hold" * held)
    lines = [submitted, *merged]
    if (left_out := len(lines) - _FIRST_KEPT - _LAST_KEPT) > 1:
        gap = Happening(lines[_FIRST_KEPT].when, f"({left_out:,} more lines are left out)")
        lines[_FIRST_KEPT:-_LAST_KEPT] = [gap]
    return lines


def _causal_order(line: Happening) -> tuple[float, int]:
    """At one instant, an attempt's end causes a hold; a hold or release causes a stop or offer."""
    if line.attempt is None:
        return line.when, 1
    return line.when, 2 if line.text.startswith(_SENT) or line.text.endswith(_OBEYED) else 0


def _past(tickets: Sequence[Ticket], orders: set[str]) -> Iterator[Happening]:
    for reason, alike in groupby(tickets, _refused_for):
        if reason is None:
            for ticket in alike:
                yield from _attempt(ticket, orders)
            continue
        first, *repeats = alike
        text = f"refused by the worker, so not started: {refusal(first)}"
        yield Happening(first.when, text, first.attempt, first.worker)
        if repeats:
            text = f"refused for the same cause {words.count(len(repeats), 'more time')}"
            yield Happening(repeats[-1].when, text, repeats[-1].attempt, first.worker)


def _refused_for(ticket: Ticket) -> tuple[str, str] | None:
    refused = ticket.cause.who is Who.REFUSAL
    return (ticket.worker, pattern(ticket.cause.reason)) if refused else None


def _attempt(ticket: Ticket, orders: set[str]) -> Iterator[Happening]:
    number, machine = ticket.attempt, ticket.worker
    offered_at = ticket.offered_at or ticket.when
    moments = [moment for moment in ticket.moments if moment.cause.reason not in orders]
    # A job can end before its worker is missed, and is often reported only once that is back.
    places = [node.worker for node in ticket.nodes]
    machine = nodes.machines(places) or machine
    course = list(_course(number, machine, offered_at, ticket.started_at, moments, places))
    sooner = [node for node in ticket.nodes if node.node != ticket.node]
    course = _with_ended_nodes(course, sooner, ticket.when)
    yield from (line for line in course if line.when <= ticket.when)
    how = _OBEYED if ticket.cause.reason in orders else ending(ticket)
    if ticket.nodes and ticket.node is not None:
        how = nodes.how_it_ended(ticket)
    if ticket.started_at is None:
        yield Happening(ticket.when, f"never started: {how}", number, machine)
    else:
        seconds = ticket.when - ticket.started_at
        text = f"ended after {words.fine_duration(seconds)}: {how}"
        yield Happening(ticket.when, text, number, machine, seconds)
    yield from (line for line in course if line.when > ticket.when)


def _present(job: Job, attempt: Attempt, orders: set[str], now: float) -> Iterator[Happening]:
    number, machine, started_at = attempt.number, attempt.worker, attempt.started_at
    moments = [moment for moment in attempt.moments if moment.cause.reason not in orders]
    moments += attempt.absences
    members = job.cluster.gang.nodes if job.cluster.gang else []
    places = [node.last.worker for node in members]
    machine = nodes.machines(places) or machine
    course = list(_course(number, machine, attempt.offered_at, started_at, moments, places))
    yield from _with_ended_nodes(course, nodes.ended(members), now)
    if started_at is not None and attempt.lost_at is None:
        text = f"still there after {words.fine_duration(now - started_at)}"
        yield Happening(now, text, number, machine, now - started_at)


def _course(
    number: int,
    machine: str,
    offered_at: float,
    started_at: float | None,
    moments: Sequence[Moment],
    places: Sequence[str],
) -> Iterator[Happening]:
    """`places` has the machine of each node, if the job is parallel."""
    lines = [(offered_at, f"{_SENT}: {nodes.layout(places)}" if places else _SENT)]
    moments = [moment for moment in moments if moment.cause.who is not Who.GANG]
    if started_at is not None:
        lines.append((started_at, "started"))
    lines += ((max(moment.when, offered_at), _activity(moment)) for moment in moments)
    for when, text in sorted(lines, key=lambda line: line[0]):
        yield Happening(when, text, number, machine)


def _with_ended_nodes(
    course: list[Happening], tickets: Sequence[Ticket], until: float
) -> list[Happening]:
    """Only the first few that ended by themselves. The evidence has them all."""
    own = (t for t in tickets if t.exit and not nodes.was_stopped(t) and t.when <= until)
    number, machine = course[0].attempt, course[0].machine
    lines = [
        Happening(ticket.when, f"{nodes.place(ticket)} {nodes.fate(ticket)}", number, machine)
        for ticket in heapq.nsmallest(_ENDED_NODES_KEPT, own, key=lambda ticket: ticket.when)
    ]
    return list(heapq.merge(course, lines, key=lambda line: line.when))


def _activity(moment: Moment) -> str:
    what = _ACTIVITIES.get(moment.what.rpartition("/")[2], moment.what)
    if moment.node is not None and moment.cause.who is not Who.USER:
        what = f"node {moment.node} on {moment.slot} {what}"
    return f"{what}: {_because(moment.cause)}"


def _because(cause: Cause) -> str:
    values = cause.evidence.values if cause.evidence else {}
    read = ", ".join(f"{name} was {value}" for name, value in values.items())
    return shortened(in_sentence(cause.reason)) + (read and f" ({shortened(read)})")


def _change(moment: Moment, tickets: Sequence[Ticket]) -> str:
    is_ruling = moment.cause.who in _COMMANDING
    if not is_ruling and any(ticket.cause.reason in moment.cause.reason for ticket in tickets):
        return moment.what  # the line before has said why
    return f"{moment.what}: {_because(moment.cause)}"
