"""What workers may still be told while nothing can be committed, so that their jobs live on."""

from collections.abc import Container

from msgspec.structs import replace

from kuntur.model.ids import AttemptId
from kuntur.protocol import link
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.workers.roster import Worker


def take_lifelines(
    changes: Changes, linked: Container[Worker]
) -> list[tuple[Worker, link.ToWorker]]:
    """Take out the messages that leases need, and drop those that nobody could receive."""
    lifelines: list[tuple[Worker, link.ToWorker]] = []
    kept: list[tuple[Worker, link.ToWorker]] = []
    unacknowledged: dict[tuple[str, AttemptId], Worker] = {}
    for worker, message in changes.messages:
        if isinstance(message, link.Renewed):
            lifelines.append((worker, message))
        elif isinstance(message, link.Acknowledge):
            unacknowledged[worker.name, message.attempt] = worker
        elif isinstance(message, link.Welcome):
            # The scheduler is done with these, but the worker has the only lasting copy.
            ended = [attempt for name, attempt in unacknowledged if name == worker.name]
            lifelines.append((worker, replace(message, wanted=[*message.wanted, *ended])))
        elif worker in linked:
            kept.append((worker, message))
    acknowledgements = [
        (w, link.Acknowledge(attempt)) for (_, attempt), w in unacknowledged.items()
    ]
    changes.messages = [*acknowledgements, *kept]
    return lifelines
