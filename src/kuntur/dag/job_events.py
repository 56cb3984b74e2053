"""What a job's event means to its node."""

from kuntur.dag.facts import ClusterEnded, JobChanged, JobEnded, JobState
from kuntur.model import events

JobFact = JobChanged | JobEnded | ClusterEnded

_STATES: dict[type[events.Event], JobState] = {
    events.Submitted: "idle",
    events.Executing: "running",
    events.NodeExecuting: "running",
    events.Evicted: "idle",
    events.ShadowException: "idle",
    events.ReconnectFailed: "idle",
    events.Suspended: "idle",
    events.Unsuspended: "running",
    events.Held: "held",
    events.Released: "idle",
}


def fact_of(event: events.JobEvent) -> JobFact | None:
    cluster, proc = event.job
    match event:
        case events.Terminated(exit_code=code, signal=signal):
            return JobEnded(cluster, proc, -signal if signal else code)
        case events.Aborted():
            return JobEnded(cluster, proc, None)
        case events.ClusterRemoved(notes=notes):
            return ClusterEnded(cluster, notes)
    state = _STATES.get(type(event))
    return JobChanged(cluster, proc, state) if state else None
