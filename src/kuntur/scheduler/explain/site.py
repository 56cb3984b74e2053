"""Explain what the site's policy did to a job."""

from collections.abc import Sequence

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Cause
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.diagnosis import (
    RELEASE,
    Diagnosis,
    Remedy,
    expression_findings,
    in_sentence,
    sentence,
)


def held_by_site(cause: Cause, more: Sequence[Finding]) -> Diagnosis:
    knob = _knob(cause)
    if cause.hold_code == HoldCode.SystemPolicyUndefined:
        text = "Mend the attributes that it reads with condor_qedit, then:"
    else:
        text = (
            f"It is held again for as long as {knob} is true of it. Change what that reads, or ask "
            "the pool's administrator to change it. Then:"
        )
    evidence = [*expression_findings(cause.evidence, knob), *more]
    return Diagnosis(_sentence("held", cause), evidence, [Remedy(text, [RELEASE])])


def removed_by_site(cause: Cause, evidence: Sequence[Finding]) -> Diagnosis:
    """`evidence` begins with the expression, which is named here."""
    named = expression_findings(cause.evidence, _knob(cause))
    remedy = f"Submit a job of which {_knob(cause)} is not true, or ask the pool's administrator."
    return Diagnosis(
        _sentence("removed", cause), [*named, *evidence[len(named) :]], [Remedy(remedy)]
    )


def _knob(cause: Cause) -> str:
    return (cause.evidence and cause.evidence.knob) or "the policy"


def _sentence(verb: str, cause: Cause) -> str:
    by = "" if _knob(cause) in cause.reason else f", by {_knob(cause)}"
    return sentence(f"The pool's policy {verb} it{by}: {in_sentence(cause.reason)}")
