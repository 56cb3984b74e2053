"""What a job shows of a transfer that is under way, as a request or as a parcel."""

from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.scheduler.jobs import Job
from kuntur.server.coordinator import Coordinator

SLOW_DISK = "the server is waiting for the disk that has its input files"


class Transit:
    def __init__(self, coordinator: Coordinator, attempt: AttemptId, job: Job) -> None:
        self.attempt, self.job = attempt, job
        self._coordinator = coordinator

    def note(self, stage: TransferStage, size: int = 0) -> None:
        self._coordinator.scheduler.attempts.note_transfer(self.attempt, stage, size)
        self._coordinator.wake()

    def set_step(self, step: str) -> None:
        """Only for showing, so it waits for some other change to be stored."""
        attempt = self.job.attempt
        is_present = attempt and attempt.number == self.attempt.number
        if attempt and is_present and attempt.transfer_stage < TransferStage.INPUT_FINISHED:
            attempt.step = step
