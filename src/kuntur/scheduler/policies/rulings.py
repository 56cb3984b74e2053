"""What a policy, the job's own or the site's, can ask for."""

from enum import Enum, auto
from typing import NamedTuple

from kuntur.model.tickets import Cause


class Step(Enum):
    HOLD = auto()
    RELEASE = auto()
    REMOVE = auto()
    REQUEUE = auto()
    VACATE = auto()


class Ruling(NamedTuple):
    step: Step
    cause: Cause
