"""How a job is set aside when a stored record of it cannot be read."""

from kuntur.classad import ClassAd
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Who

UNREADABLE = "UnreadableRecord"
"""In an ad that stands in for one that was lost, what was wrong. Such a job must never run."""

_SET_ASIDE = "The job was set aside, since its stored record is damaged: "


def set_aside(problem: str) -> Cause:
    return Cause(Who.SETUP, _SET_ASIDE + problem, Blame.JOB, HoldCode.Unspecified)


def is_set_aside(reason: str) -> bool:
    return reason.startswith(_SET_ASIDE)


def lasting_damage(ad: ClassAd) -> Cause | None:
    """What holds the job again if it is released."""
    return set_aside(str(ad[UNREADABLE])) if UNREADABLE in ad else None
