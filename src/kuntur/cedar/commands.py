"""The commands that the gateway serves, and the names of those that it refuses."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kuntur.cedar import actions, collector, listing, queue_calls, vetting
from kuntur.cedar.handshake import Greeting
from kuntur.cedar.visit import Visit
from kuntur.errors import PoolError
from kuntur.model.rights import Right
from kuntur.protocol.tokens import Identity


class _Command(NamedTuple):
    right: Right
    serve: Callable[[Visit], None]


def _nothing(_: Visit) -> None:
    """Jobs are matched at every change, so a request to reschedule finds nothing to do."""


_SERVED = {
    421: _Command(Right.WRITE, _nothing),
    478: _Command(Right.WRITE, actions.act),
    515: _Command(Right.READ, listing.history),
    516: _Command(Right.READ, listing.queue),
    519: _Command(Right.READ, listing.queue),
    1111: _Command(Right.READ, partial(queue_calls.serve, may_write=False)),
    1112: _Command(Right.WRITE, partial(queue_calls.serve, may_write=True)),
    60011: _Command(Right.READ, _nothing),
    60020: _Command(Right.READ, _nothing),
    60021: _Command(Right.WRITE, _nothing),
    60023: _Command(Right.ADMINISTRATOR, _nothing),
    **{
        number: _Command(Right.READ, partial(collector.query, kind=kind))
        for number, kind in collector.KINDS_BY_COMMAND.items()
    },
}
_REFUSED = {
    (480, 486, 488, 489): vetting.SPOOLING,
    (479, 487, 497, 499, *range(81000, 81100)): vetting.CREDENTIALS,
    (0, 1, 2, 11, 19, 58): ("advertising", "Only the pool's own machines have ads."),
    (449, 451, 458, 459, 460, 463, 514): ("the negotiator's accounting", "Use `kuntur users`."),
    (429,): ("a machine's history", "Ask the schedd for its history."),
    (509,): ("ssh_to_job", "Use `kuntur shell`."),
    (512, 513): ("draining", "Use `kuntur drain`."),
    (526, 527, 528): ("exporting jobs", "Use `kuntur backup` to move a queue."),
    tuple(range(540, 554)): ("managing user and project records", "Use `kuntur users`."),
    (60002, 60003, 60004, 60007): ("remote configuration", "Use `kuntur config` and `reconfig`."),
    tuple(range(60046, 60053)): ("requesting tokens", "Use `kuntur token`."),
}
_OTHERWISE = "The page `Coming from HTCondor` lists the calls that work."


def server_of(greeting: Greeting, identity: Identity) -> Callable[[Visit], None]:
    """Only a refusal in the handshake reaches every client with its words, so rights count here."""
    command = greeting.command
    if command not in _SERVED:
        named = (refusal for numbers, refusal in _REFUSED.items() if command in numbers)
        raise vetting.unsupported(*next(named, (f"command {command}", _OTHERWISE)))
    right, serve = _SERVED[command]
    if right not in identity.rights:
        raise PoolError(
            f"permission denied: this needs the right {right}, which {identity.user} lacks",
            remedy="Ask the pool's administrator.",
        )
    return _nothing if greeting.wants_session else serve
