"""Which of a sandbox's files go back, given how its program ended."""

from msgspec.structs import replace

from kuntur.machine.claims import Claim, Fetch, Send
from kuntur.model.tickets import Who
from kuntur.protocol.link import Cargo
from kuntur.scheduler.transfer_causes import is_finished_for_gang


def uploads_of(claim: Claim, *, checkpoint: bool) -> list[Fetch | Send]:
    key, terms, rules = claim.key, claim.terms, claim.terms.rules
    if rules is None or claim.started_at is None:
        return []
    if checkpoint:
        return [Send(key, terms, Cargo.CHECKPOINT, rules, rules.checkpoint)]
    assert claim.cause and claim.ended
    code = claim.ended.exit.code if claim.ended.exit else None
    is_success = terms.success_code is None or code == terms.success_code
    if (claim.cause.who is Who.JOB and is_success) or is_finished_for_gang(claim.cause):
        return [Send(key, terms, Cargo.OUTPUTS, rules, rules.outputs)]
    # However it ended, its stdout and stderr are what tells the user why.
    uploads: list[Fetch | Send] = (
        [Send(key, terms, Cargo.OUTPUTS, rules, [])] if rules.streams else []
    )
    # A removal has no code, and a job that was killed outright had no time to save anything.
    stop = claim.stop
    may_return = stop.cause.hold_code and stop.grace if stop else claim.cause.is_eviction
    if may_return and terms.save_on_eviction:
        uploads.insert(
            0, Send(key, terms, Cargo.CHECKPOINT, replace(rules, streams=[]), rules.checkpoint)
        )
    return uploads
