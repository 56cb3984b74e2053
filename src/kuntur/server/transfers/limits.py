"""How much a job may send or be sent."""

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.formats import transfer_plan
from kuntur.formats.config import knobs
from kuntur.formats.config.knob import Knob
from kuntur.server.coordinator import Coordinator


def input_limit(coordinator: Coordinator, job: ClassAd) -> tuple[int | None, str]:
    return _limit(coordinator, job, "MaxTransferInputMB", knobs.MAX_TRANSFER_INPUT_MB)


def output_limit(coordinator: Coordinator, job: ClassAd) -> tuple[int | None, str]:
    return _limit(coordinator, job, "MaxTransferOutputMB", knobs.MAX_TRANSFER_OUTPUT_MB)


def _limit(
    coordinator: Coordinator, job: ClassAd, attribute: str, knob: Knob[Expr]
) -> tuple[int | None, str]:
    """In bytes, and the knob's name if it is the pool's. As in HTCondor, the job's own wins."""
    if attribute in job:
        return transfer_plan.size_limit(job, attribute), ""
    try:
        megabytes = coordinator.config.current[knob].evaluate(job)
    except EvaluationLimit:
        megabytes = 0
    if isinstance(megabytes, int | float) and 0 <= megabytes < 2**40:
        return int(megabytes * 2**20), knob.name
    return None, knob.name
