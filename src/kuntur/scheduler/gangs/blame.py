"""Which node ended a gang's attempt.

One node's end soon brings on the others', and their reports race. So endings are ordered by when
they happened, and a kind that cannot be the effect of another has a head start, which covers the
error in those times.
"""

import signal
from enum import Enum, auto
from typing import NamedTuple

from kuntur.model.slots import State
from kuntur.model.tickets import Cause, Moment, Ticket, Who
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.gangs.nodes import Node

# Somebody sent these. Any other is the program's own doing, and would come again in another try.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
ORDERED = (Who.GANG, Who.USER, Who.POLICY)  # the server stopped the node for these
_HEAD_START_OF_MACHINES, _HEAD_START_OF_KILLS = 1.0, 0.25


class Kind(Enum):
    EXIT = auto()  # of node 0, which finishes the job
    CRASH = auto()  # which finishes it too, with the signal
    KILL = auto()
    LOSS = auto()  # evicted, past a limit, or gone with its machine
    FAILURE = auto()  # it never started, or its outputs did not come back
    ORDER = auto()  # of a user or a policy


class Ending(NamedTuple):
    when: float
    node: int | None
    cause: Cause
    kind: Kind

    @property
    def finishes(self) -> bool:
        return self.kind in (Kind.EXIT, Kind.CRASH)

    def place(self) -> tuple[float, bool, int]:
        head_start = {Kind.LOSS: _HEAD_START_OF_MACHINES, Kind.KILL: _HEAD_START_OF_KILLS}
        return self.when - head_start.get(self.kind, 0), self.kind is Kind.EXIT, self.node or 0


def of_order(order: Moment) -> Ending:
    kind = Kind.ORDER if order.node is None else Kind.FAILURE
    return Ending(order.when, order.node, order.cause, kind)


def of_node(node: Node) -> Ending | None:
    """What it has done or suffered, so far, that ends the attempt."""
    attempt = node.last
    ticket, evicted = node.ticket or attempt.ticket, None
    if attempt.state is State.PREEMPTING:
        began = next((m for m in attempt.moments if m.what.startswith(State.PREEMPTING)), None)
        evicted = began if began and not _is_ours(node, began.cause) else None
    if ticket is None or _is_ours(node, ticket.cause):
        return Ending(evicted.when, node.node, evicted.cause, Kind.LOSS) if evicted else None
    kind = _kind(ticket)
    if evicted is not None:
        cause = ticket.cause if kind is Kind.LOSS and ticket.exit else evicted.cause
        return Ending(evicted.when, node.node, cause, Kind.LOSS)
    if kind is Kind.EXIT and (node.node != 0 or node.gang.state.waits_for_all):
        return None
    when = ticket.when
    # Its peers may have missed it long before its lease ran out. But a program that was seen to
    # run on until after node 0 had succeeded did no harm.
    if node.last_seen is not None and not (ticket.exit and _has_succeeded(node.gang.nodes[0])):
        when = min(when, node.last_seen)
    return Ending(when, node.node, ticket.cause, kind)


def verdict(gang: Gang) -> Ending:
    """Once every node has its ticket."""
    tickets = [node.ticket for node in gang.nodes if node.ticket]
    endings = [ending for node in gang.nodes if (ending := of_node(node))]
    if gang.state.order is not None:
        endings.append(of_order(gang.state.order))
    if not endings or all(_kind(ticket) is Kind.EXIT for ticket in tickets):
        return Ending(tickets[0].when, 0, tickets[0].cause, Kind.EXIT)  # any stop came too late
    first = min(endings, key=Ending.place)
    # Node 0's exit is no success unless every node ran, and all the outputs are back.
    others = (ending for ending in endings if ending.kind is not Kind.EXIT)
    failures = [ending for ending in others if ending.kind is Kind.FAILURE or gang.unstarted]
    return min(failures, key=Ending.place) if failures and first.kind is Kind.EXIT else first


def _is_ours(node: Node, cause: Cause) -> bool:
    stop = node.last.stop
    return stop is not None and (cause.who in ORDERED or cause == stop.cause)


def _kind(ticket: Ticket) -> Kind:
    who, ending = ticket.cause.who, ticket.exit
    if ticket.started_at is None or who is Who.TRANSFER:
        return Kind.FAILURE
    if who is not Who.JOB or ending is None:
        return Kind.LOSS
    if ending.signal is None:
        return Kind.EXIT
    return Kind.KILL if ending.signal in _FROM_OUTSIDE else Kind.CRASH


def _has_succeeded(node: Node) -> bool:
    ticket = node.ticket or node.last.ticket
    return bool(ticket and ticket.exit and _kind(ticket) is Kind.EXIT and not ticket.exit.code)
