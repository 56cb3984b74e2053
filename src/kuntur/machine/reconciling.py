"""Square the worker's claims with what the starter holds, whenever the two connect.

Either may be new. A new worker adopts the starter's jobs from the notes that were left with them,
and a job that a new starter lacks has ended.
"""

from collections.abc import Callable, Iterable

from kuntur.machine.claims import Stage, Stillness, Terms
from kuntur.machine.custody import Custody
from kuntur.machine.intake import Intake
from kuntur.machine.peers import Peer
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.protocol import starter
from kuntur.protocol.codec import Decoder

_FORGOTTEN = Cause(Who.MACHINE, "The starter restarted without the job", Blame.UNCLEAR)
_SUSPENDED = Cause(Who.MACHINE, "The job was suspended when the worker restarted")
_decode_terms = Decoder[Terms](Terms)
_decode_stillness = Decoder[Stillness](Stillness)


def reconcile(
    holdings: list[starter.Holding],
    custody: Custody,
    intake: Intake,
    peers: Iterable[Peer],
    peer_of: Callable[[str], Peer],
) -> None:
    """`peer_of` gives the server with that key, also if it is not among `peers` yet."""
    held = {holding.key: holding for holding in holdings}
    custody.has_starter = True
    custody.outbox.to_starter.clear()  # or a launch that is given up below could yet happen
    for peer in peers:
        if peer.renewed_at is not None:  # or a new starter would count from its own start
            custody.outbox.to_starter.append(starter.Renew(peer.renewed_at, peer.key))
    intake.sweep({})
    for key, holding in held.items():
        if key not in custody.claims:
            terms = _decode_terms(holding.note.encode())
            intake.adopt(key, terms, peer_of(terms.server))
            custody.recall_stillness(custody.claims[key], _stillness(holding, custody.boot))
    for claim in list(custody.claims.values()):
        if claim.stage is Stage.CLEANING:
            custody.acknowledged(claim)
        if claim.stage is not Stage.LAUNCHED:
            continue
        if (found := held.get(claim.key)) is None:
            custody.end_unlaunched(claim, _FORGOTTEN)
            continue
        if found.started_at is not None:
            custody.started(claim, found.started_at)
        if found.ended is not None:
            custody.ended(claim, found.ended)
        elif claim.stop is not None:
            custody.outbox.to_starter.append(claim.stop)
        elif found.paused != claim.is_still():
            custody.tell_stillness(claim)


def _stillness(holding: starter.Holding, boot: float) -> Stillness:
    why = _decode_stillness(holding.pause_note.encode() or b"{}")
    if not holding.paused:  # whatever the note says, as a stop ends any pause
        return Stillness(earlier_seconds=why.earlier_seconds, entered_activity=why.entered_activity)
    return why if holding.pause_note else Stillness(_SUSPENDED, since=boot, entered_activity=boot)
