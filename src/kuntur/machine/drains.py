"""Empty the machine: of one server's jobs at that server's order, or of all for a shutdown."""

from kuntur.machine.claims import Claim, Stage
from kuntur.machine.custody import Custody
from kuntur.machine.peers import Peer
from kuntur.machine.policy import Policy
from kuntur.model.jobs import VacateCode
from kuntur.model.tickets import Cause, Who
from kuntur.protocol.link import DrainPace

SHUT_DOWN = Cause(Who.MACHINE, "The worker was shut down", hold_code=VacateCode.StartdShutdown)


def drain_cause(peer: Peer) -> Cause | None:
    if peer.drain is None:
        return None
    why = peer.drain.reason and f": {peer.drain.reason}"
    return Cause(
        Who.MACHINE,
        f"{peer.slots.name} is being drained{why}",
        hold_code=VacateCode.StartdDraining,
        remedy="`kuntur drain --cancel` ends the drain.",
    )


def apply_drain(policy: Policy, claim: Claim) -> None:
    """Do to the claim what its server's present order asks, or undo that if there is none."""
    order, cause = claim.peer.drain, drain_cause(claim.peer)
    if "Cpus" not in claim.terms.granted:
        return  # local and scheduler jobs are not in a slot
    if order is None or cause is None:
        policy.reprieve(claim, VacateCode.StartdDraining, "The drain was cancelled")
    elif order.pace in (DrainPace.QUICK, DrainPace.FAST):
        policy.evict(claim, cause, fast=order.pace is DrainPace.FAST)
    else:
        policy.retire(claim, cause)


def has_jobs(custody: Custody, peer: Peer) -> bool:
    return any(
        claim.peer is peer and claim.stage is not Stage.CLEANING and "Cpus" in claim.terms.granted
        for claim in custody.claims.values()
    )
