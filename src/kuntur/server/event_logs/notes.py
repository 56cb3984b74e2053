"""Tell users, in `kuntur why`, of event logs that are behind."""

from msgspec.structs import replace

from kuntur.protocol.why import Advice, Explanation
from kuntur.server.event_logs.delivery import EventLogs


def with_log_notes(explanation: Explanation, logs: EventLogs) -> Explanation:
    clusters = {span.cluster for span in explanation.spans}
    notes = [Advice(text) for text in logs.troubles(clusters)]
    return replace(explanation, advice=[*explanation.advice, *notes]) if notes else explanation
