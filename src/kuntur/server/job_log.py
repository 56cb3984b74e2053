"""What the server's log says of jobs at INFO: each ticket, hold, release and removal."""

import logging

from kuntur.host import logs
from kuntur.model import events
from kuntur.scheduler.changes import Changes

_VERBS = {events.Held: "held", events.Released: "released", events.Aborted: "removed"}
_LOGGED = (events.Held, events.Released, events.Aborted)
_LONGEST_REASON = 500


def log_changes(changes: Changes) -> None:
    """All of a commit's lines are one record, so that each costs next to nothing."""
    lines = [
        f"job {cluster}.{proc}: attempt {number} ended: {ticket.cause.reason[:_LONGEST_REASON]}"
        for (cluster, proc, number, _), ticket in changes.tickets.items()
    ]
    lines += [
        f"job {event.job}: {_VERBS[type(event)]}: {event.reason[:_LONGEST_REASON]}"
        for event, _ in changes.events
        if isinstance(event, _LOGGED)
    ]
    if lines:
        logging.info(lines)
    logs.pass_on(changes.notices)
