"""Note what happens during an attempt, in the job's ad and its events."""

from msgspec.structs import replace

from kuntur.classad import unparse
from kuntur.model import events
from kuntur.model.events import TransferStage
from kuntur.model.jobs import Status
from kuntur.model.slots import Activity, State, amounts
from kuntur.model.tickets import Moment, Usage
from kuntur.protocol import link
from kuntur.scheduler import accounting
from kuntur.scheduler.jobs import Attempt, Job, abridged
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.queue import Queue

_QUEUES = {
    TransferStage.INPUT_STARTED: TransferStage.INPUT_QUEUED,
    TransferStage.OUTPUT_STARTED: TransferStage.OUTPUT_QUEUED,
}
_TRANSFER_DATES = {
    TransferStage.INPUT_QUEUED: ("TransferInQueued",),
    TransferStage.OUTPUT_QUEUED: ("TransferOutQueued",),
    TransferStage.INPUT_STARTED: ("TransferInStarted", "JobCurrentStartTransferInputDate"),
    TransferStage.INPUT_FINISHED: ("TransferInFinished", "JobCurrentFinishTransferInputDate"),
    TransferStage.OUTPUT_STARTED: ("TransferOutStarted", "JobCurrentStartTransferOutputDate"),
    TransferStage.OUTPUT_FINISHED: ("TransferOutFinished", "JobCurrentFinishTransferOutputDate"),
}


class Milestones:
    def __init__(self, queue: Queue, lifecycle: Lifecycle) -> None:
        self._queue = queue
        self._lifecycle = lifecycle

    def transfer(self, job: Job, attempt: Attempt, stage: TransferStage, size: int) -> None:
        if stage <= attempt.transfer_stage:
            return  # a repeat, after a broken link
        now = self._queue.now
        queue = _QUEUES.get(stage)
        was_queued, attempt.transfer_stage = attempt.transfer_stage == queue, stage.value
        if stage is TransferStage.INPUT_FINISHED:
            attempt.bytes_in = size
        else:
            attempt.bytes_out += size
        job.ad.update(dict.fromkeys(_TRANSFER_DATES[stage], int(now)))
        accounting.note_transfer(job.ad, stage, now)
        host = attempt.address if stage is TransferStage.INPUT_STARTED else ""
        event = events.FileTransfer(job.id, now, stage, host)
        if queue is not None and was_queued:
            since = job.integer(_TRANSFER_DATES[queue][0], int(now), now)
            event = replace(event, queue_seconds=int(now) - since)
        self._record(job, attempt, event)
        self._queue.changed(job)

    def started(self, job: Job, attempt: Attempt, when: float) -> None:
        attempt.started_at, attempt.step = when, ""
        if attempt.activity is Activity.IDLE:
            attempt.activity = Activity.BUSY
        accounting.note_start(job.ad, when)
        if not attempt.is_overruled:
            self._lifecycle.set_status(job, Status.RUNNING)
        executing = events.Executing(job.id, self._queue.now, attempt.address)
        if "Cpus" in attempt.granted:
            properties = {"CondorScratchDir": unparse(attempt.sandbox)}
            properties |= {name: str(n) for name, n in sorted(amounts(attempt.granted).items())}
            executing = replace(executing, slot=attempt.dynamic_slot, properties=properties)
        self._record(job, attempt, executing)
        self._queue.changed(job)

    def changed(self, job: Job, attempt: Attempt, change: link.Changed, when: float) -> None:
        was_suspended = attempt.activity is Activity.SUSPENDED
        is_suspended = change.activity is Activity.SUSPENDED
        attempt.state, attempt.activity = change.state, change.activity
        attempt.last_change = change.stamp
        moment = Moment(when, f"{change.state}/{change.activity}", change.cause)
        attempt.moments = abridged([*attempt.moments, moment])
        if attempt.pause is not None and not attempt.pause.paused and not is_suspended:
            attempt.pause = None  # repeating it could undo a later suspension by the machine
        if is_suspended != was_suspended and not attempt.is_overruled:
            self._lifecycle.set_status(job, Status.SUSPENDED if is_suspended else Status.RUNNING)
        if is_suspended and not was_suspended:
            accounting.note_suspension(job.ad, when)
            self._record(job, attempt, events.Suspended(job.id, self._queue.now))
        elif was_suspended and not is_suspended:
            accounting.note_end_of_suspension(job.ad, when)
            if change.state is State.CLAIMED:
                self._record(job, attempt, events.Unsuspended(job.id, self._queue.now))
        self._queue.changed(job)

    def measured(self, job: Job, attempt: Attempt, usage: Usage) -> None:
        self.log_growth(job, attempt, usage)
        attempt.usage = usage
        accounting.note_usage(job.ad, usage)
        self._queue.changed(job)

    def log_growth(self, job: Job, attempt: Attempt, usage: Usage) -> None:
        peak = usage.peak_memory_kib
        if peak > attempt.usage.peak_memory_kib and "Cpus" in attempt.granted:
            size = events.ImageSize(job.id, self._queue.now, peak, accounting.mebibytes(peak), peak)
            self._record(job, attempt, size)

    def checkpoint(self, job: Job, attempt: Attempt) -> None:
        attempt.transfer_stage = TransferStage.INPUT_FINISHED.value  # more will come out
        job.ad["CheckpointNumber"] = job.integer("CheckpointNumber", -1, self._queue.now) + 1
        job.ad["JobLastCheckpointTime"] = int(self._queue.now)
        self._queue.changed(job)

    def _record(self, job: Job, attempt: Attempt, event: events.JobEvent) -> None:
        if attempt.is_logged:
            self._queue.record(job, event)
