"""Say where each node of a parallel job is, and what it does or how it ended."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from kuntur.formats import words
from kuntur.model.events import TransferStage
from kuntur.model.jobs import Status
from kuntur.model.slots import Activity
from kuntur.model.tickets import Exit, Ticket, Who
from kuntur.protocol.why import Finding, NodeReport, NodeState
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.active import LEAVING, step_of
from kuntur.scheduler.explain.diagnosis import in_sentence, pattern, shortened
from kuntur.scheduler.gangs.blame import ORDERED
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt

_LINES_SHOWN = 16
_RANGES_SHOWN = 6
_MACHINES_SHOWN = 3
_WHILE_SUSPENDED = " while the job was suspended"


def place(ticket: Ticket) -> str:
    return f"node {ticket.node} on {ticket.slot or ticket.worker}"


def was_stopped(ticket: Ticket) -> bool:
    """Was its exit our doing, and so no verdict on its work?"""
    if ticket.exit is None:
        return False
    if ticket.cause.who is Who.TRANSFER:  # a node that dies of another's signal owes no outputs
        return ticket.exit.signal is not None
    return ticket.cause.who not in (Who.JOB, Who.SETUP)


def has_failed(ticket: Ticket, success: Exit) -> bool:
    """By itself."""
    if (status := ticket.exit) is None or was_stopped(ticket):
        return False
    return Exit(status.code, status.signal) != success


def fate(ticket: Ticket) -> str:
    """What follows `node 2`, such as `was stopped, and ended with exit code 0`."""
    cause = ticket.cause
    status = told.how_it_exited(ticket.exit) if ticket.exit else ""
    if cause.who is Who.JOB and status:
        if not cause.reason.endswith(_WHILE_SUSPENDED):
            return status
        is_the_program = cause.reason.startswith("The program")
        return (
            status + _WHILE_SUSPENDED if is_the_program else f"ended: {in_sentence(cause.reason)}"
        )
    if cause.who in ORDERED:
        if ticket.started_at is None:
            return "never started"
        if ticket.exit is None:
            return "was given up before its end was seen"
        how = status.replace("was killed by", "with") if ticket.exit.signal else f"and {status}"
        return f"was stopped by Kuntur, {how}"
    if told.exhausted(cause):
        return told.ending(ticket)
    if cause.who is Who.TRANSFER and status and told.is_missing_output(cause):
        how = "was stopped by Kuntur, and" if was_stopped(ticket) else "ended with"
        return f"{how} {told.ending(ticket)}"
    reason = told.file_fault(cause) or in_sentence(shortened(cause.reason))
    if ticket.started_at is None:
        return f"could not start: {reason}"
    if cause.who is Who.TRANSFER and status:
        return f"{status}; then {reason}"
    if cause.who is Who.LEASE or not status:
        return f"was lost: {reason}"
    return f"{'was evicted' if cause.is_eviction else 'ended'}: {reason}"


def of_ticket(ticket: Ticket) -> NodeReport:
    text, status = fate(ticket), ticket.exit or Exit()
    if ticket.exit and ticket.cause.who not in (*ORDERED, Who.JOB, Who.TRANSFER):
        text += f"; it {told.how_it_exited(status)}"
    return NodeReport(
        node=ticket.node or 0,
        machine=ticket.worker,
        slot=ticket.slot,
        state="ended",
        text=text,
        exit_code=status.code,
        signal=status.signal,
        stopped=was_stopped(ticket),
    )


def of_node(node: Node, now: float) -> NodeReport:
    if node.ticket is not None:
        return of_ticket(replace(node.ticket, node=node.node))
    (state, text), machine = _doing(node, node.last, now), node.last.worker
    return NodeReport(node=node.node, machine=machine, slot=node.slot, state=state, text=text)


def ended(nodes: Iterable[Node]) -> list[Ticket]:
    return [replace(node.ticket, node=node.node) for node in nodes if node.ticket]


def _doing(node: Node, attempt: Attempt, now: float) -> tuple[NodeState, str]:
    because = in_sentence(shortened(attempt.moments[-1].cause.reason)) if attempt.moments else ""
    if attempt.lost_at is not None:
        return "out_of_contact", "is out of contact"
    if attempt.ticket or attempt.transfer_stage >= TransferStage.OUTPUT_QUEUED:
        return "stopping", "is sending its files back"
    if attempt.stop is not None:
        return "stopping", "is being stopped"
    if attempt.started_at is None:
        if node.staged is not None:
            return "staged", "has its inputs, and is ready to start"
        return "starting", f"is not ready: {step_of(node, attempt, now)}"
    if attempt.activity is Activity.SUSPENDED:
        return "suspended", f"is suspended: {because}"
    if node.proc.status is Status.SUSPENDED:
        return "paused", "is paused with the rest"
    if leaving := LEAVING.get(attempt.activity):
        is_running = attempt.activity is Activity.RETIRING
        return "running" if is_running else "stopping", f"{leaving}: {because}"
    return "running", "is running"


def roll_call(heading: str, reports: Sequence[NodeReport]) -> Finding:
    """A line for each node, or in a large job for those that are alike, the rarest first."""
    if len(reports) <= _LINES_SHOWN:
        return Finding(heading, [_line([report]) for report in reports])
    alike: dict[tuple[object, ...], list[NodeReport]] = {}
    for each in reports:
        alike.setdefault((pattern(each.text), each.exit_code, each.signal), []).append(each)
    groups = sorted(alike.values(), key=len)
    lines = [_line(group) for group in groups[:_LINES_SHOWN]]
    if left_out := sum(map(len, groups[_LINES_SHOWN:])):
        lines.append(f"`kuntur why --json` has the other {words.count(left_out, 'node')}.")
    return Finding(heading, lines)


def _line(group: Sequence[NodeReport]) -> str:
    first = group[0]
    if len(group) == 1:
        return f"Node {first.node} on {first.slot} {first.text}."
    where = machines(each.machine for each in group)
    return f"Each of {numbers([each.node for each in group])}, on {where}, {first.text}."


def numbers(nodes: Sequence[int]) -> str:
    """Such as `nodes 0-3, 7 and 9`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(nodes), lambda at: at[1] - at[0])]
    parts = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:_RANGES_SHOWN]]
    if rest := sum(map(len, runs[_RANGES_SHOWN:])):
        parts.append(f"{rest:,} more")
    return f"{words.agree(len(nodes), 'node', 'nodes')} {words.series(parts)}"


def machines(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if (rest := len(distinct) - _MACHINES_SHOWN) > 1:
        distinct[_MACHINES_SHOWN:] = [f"{rest:,} other machines"]
    return words.series(distinct)


def layout(machine_of: Sequence[str]) -> str:
    """Such as `nodes 0-1 on a; node 2 on b`, from each node's machine."""
    on: dict[str, list[int]] = {}
    for number, machine in enumerate(machine_of):
        on.setdefault(machine, []).append(number)
    if len(on) == 1:
        return words.count(len(machine_of), "node")
    if len(on) > _RANGES_SHOWN:
        return f"{words.count(len(machine_of), 'node')} on {len(on):,} machines"
    return "; ".join(f"{numbers(nodes)} on {machine}" for machine, nodes in on.items())


def first_of(ticket: Ticket) -> Ticket | None:
    """That of the node that ended the attempt, if one did, with the cause that counted."""
    own = next((each for each in ticket.nodes if each.node == ticket.node), None)
    if own is None:
        return None
    reason = ticket.cause.reason.removeprefix(f"Node {own.node} on {own.slot}: ")
    return replace(own, cause=replace(ticket.cause, reason=reason))


def how_it_ended(ticket: Ticket) -> str:
    """A whole attempt, as a clause that names the first node, its machine and the cause."""
    if (first := first_of(ticket)) is None:
        return in_sentence(shortened(ticket.cause.reason))
    return f"{place(first)} {fate(first)}"
