"""A job's moves between statuses.

    Idle <-> Running -> Completed                   Running <-> Suspended
    Idle, Running, Suspended -> Held -> Idle        any -> Removed

A hold or a removal changes the status at once, and tells the worker to stop the attempt. The job
is not matched again, and does not leave the queue, until that attempt has its ticket.
"""

import signal
from collections.abc import Callable

from kuntur.model import events
from kuntur.model.jobs import Status
from kuntur.model.tickets import Cause, Moment, Who
from kuntur.protocol.link import Pause, Stop, ToWorker
from kuntur.scheduler import accounting
from kuntur.scheduler.damage import lasting_damage
from kuntur.scheduler.jobs import Job, abridged
from kuntur.scheduler.policy import Ruling, Step
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster


class Lifecycle:
    def __init__(self, queue: Queue, roster: Roster) -> None:
        self.on_forced: Callable[[Job], None] = lambda job: None
        self._queue = queue
        self._roster = roster

    def set_status(self, job: Job, status: Status) -> None:
        if job.status is not status:
            job.ad["LastJobStatus"] = job.status.value
            job.ad["JobStatus"] = status.value
            job.ad["EnteredCurrentStatus"] = int(self._queue.now)
            job.status = status

    def hold(self, job: Job, cause: Cause) -> None:
        if job.status is Status.HELD:
            accounting.note_end_of_hold(job.ad)
        self.set_status(job, Status.HELD)
        accounting.note_hold(job.ad, cause.reason, cause.hold_code, cause.hold_subcode)
        self._note(job, "held", cause)
        self._stop(job, cause, "HoldKillSig")
        held = events.Held(
            job.id, self._queue.now, cause.reason, int(cause.hold_code), cause.hold_subcode
        )
        # As in HTCondor, a user's hold follows the eviction; a policy's stands alone.
        self._announce(job, held, after_attempt=cause.who is Who.USER)
        self._queue.changed(job)

    def release(self, job: Job, cause: Cause) -> None:
        reason = cause.reason
        self._note(job, "released", cause)
        self.set_status(job, Status.IDLE)
        accounting.note_end_of_hold(job.ad)
        job.ad["ReleaseReason"] = reason
        job.setbacks = 0
        self._announce(job, events.Released(job.id, self._queue.now, reason), after_attempt=False)
        self._queue.changed(job)
        if damage := lasting_damage(job.ad):
            self.hold(job, damage)

    def remove(self, job: Job, cause: Cause) -> None:
        if job.status is Status.HELD:
            accounting.note_end_of_hold(job.ad)
        self.set_status(job, Status.REMOVED)
        job.ad["RemoveReason"] = cause.reason
        self._note(job, "removed", cause)
        if job.ad.get("WantGracefulRemoval") is False:
            self._kill(job, cause)
        self._stop(job, cause, "RemoveKillSig")
        self._announce(
            job, events.Aborted(job.id, self._queue.now, cause.reason), after_attempt=True
        )
        self._queue.retire(job)

    def remove_by_force(self, job: Job, cause: Cause) -> None:
        """Kill it without a warning, and take it out of the queue even if it asks to stay."""
        if "LeaveJobInQueue" in job.ad:
            job.ad["LeaveJobInQueue"] = False
        self._kill(job, cause)
        if job.status is Status.REMOVED:
            self._queue.retire(job)
        else:
            self.remove(job, cause)
        if job.attempt is not None:
            job.attempt.is_forced = True
            self.on_forced(job)

    def vacate(self, job: Job, cause: Cause, *, fast: bool) -> None:
        """Send it back to the queue. It stays Running until its attempt has ended."""
        if fast:
            self._kill(job, cause)
        else:
            self._stop(job, cause, "KillSig")
        self._queue.changed(job)

    def pause(self, job: Job, cause: Cause, *, paused: bool) -> None:
        """Suspend it or let it continue. Its status follows when the worker has done so."""
        assert job.attempt is not None
        job.attempt.pause = Pause(job.attempt_id(), paused, cause, self._roster.next_serial())
        self.tell_worker(job, job.attempt.pause)
        self._queue.changed(job)

    def tell_worker(self, job: Job, message: ToWorker) -> None:
        """If the worker is away, the message is dropped; reconciling makes up for that."""
        if job.attempt is not None and (worker := self._roster.workers.get(job.attempt.worker)):
            self._queue.changes.messages.append((worker, message))

    def complete(self, job: Job, event: events.Terminated) -> None:
        self.set_status(job, Status.COMPLETED)
        job.ad["CompletionDate"] = int(event.time)
        self._queue.record(job, event)
        self._queue.retire(job)

    def obey(self, job: Job, ruling: Ruling) -> None:
        match ruling.step:
            case Step.HOLD:
                self.hold(job, ruling.cause)
            case Step.RELEASE:
                self.release(job, ruling.cause)
            case Step.REMOVE:
                self.remove(job, ruling.cause)
            case Step.VACATE:
                self.vacate(job, ruling.cause, fast=False)
            case Step.REQUEUE:
                self.set_status(job, Status.IDLE)
                job.ad["RequeueReason"] = ruling.cause.reason
                self._queue.changed(job)

    def _note(self, job: Job, what: str, cause: Cause) -> None:
        job.moments = tuple(abridged([*job.moments, Moment(self._queue.now, what, cause)]))

    def _kill(self, job: Job, cause: Cause) -> None:
        if (attempt := job.attempt) is not None:
            first = attempt.stop.cause if attempt.stop and attempt.is_overruled else cause
            self._order(job, Stop(job.attempt_id(), first, signal.SIGKILL.value, 0))

    def _announce(self, job: Job, event: events.JobEvent, *, after_attempt: bool) -> None:
        if job.attempt is not None and (after_attempt or job.attempt.postponed):
            job.attempt.postponed.append(event)
        else:
            self._queue.record(job, event)

    def _stop(self, job: Job, cause: Cause, signal_attribute: str) -> None:
        if job.attempt is None or job.attempt.is_overruled:
            return
        now = self._queue.now
        grace = job.integer("JobMaxVacateTime", job.integer("KillSigTimeout", -1, now), now)
        chosen = job.value(signal_attribute, now)
        number = (
            signal_number(chosen)
            or signal_number(job.value("KillSig", now))
            or signal.SIGTERM.value
        )
        self._order(job, Stop(job.attempt_id(), cause, number, None if grace < 0 else grace))

    def _order(self, job: Job, stop: Stop) -> None:
        assert job.attempt is not None
        job.attempt.stop = stop
        self.tell_worker(job, stop)


def signal_number(value: object) -> int | None:
    """A signal as a job ad names it: 15, "15", "TERM" or "SIGTERM"."""
    text = str(value).strip().upper() if isinstance(value, int | str) else ""
    if text.isascii() and text.isdigit():
        return int(text) if len(text) < 3 and 0 < int(text) < signal.NSIG else None
    known = signal.Signals.__members__.get(f"SIG{text.removeprefix('SIG')}")
    return known.value if known else None
