"""A job's moves between statuses.

    Idle <-> Running -> Completed                   Running <-> Suspended
    Idle, Running, Suspended -> Held -> Idle        any -> Removed

A hold or a removal changes the status at once, and tells the worker to stop the attempt. The job
is not matched again, and does not leave the queue, until that attempt has its ticket.

What is done to one proc of a gang is done to all, and its orders go to their nodes.
"""

import signal
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from kuntur.model import events
from kuntur.model.jobs import Status
from kuntur.model.kinds import is_runner
from kuntur.model.signals import signal_number
from kuntur.model.slots import Activity
from kuntur.model.tickets import Cause, Moment, Who
from kuntur.protocol.link import Pause, Stop, ToWorker
from kuntur.scheduler import accounting
from kuntur.scheduler.damage import lasting_damage
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Job, abridged
from kuntur.scheduler.policies.rulings import Ruling, Step
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers.roster import Roster

REMOVES_OTHERS = "OtherJobRemoveRequirements"
_SECONDS_FOR_FINAL_NODE = 7 * 24 * 3600  # which a removed DAG still runs, and waits for


class Lifecycle:
    def __init__(self, queue: Queue, roster: Roster) -> None:
        self.on_forced: Callable[[Job], None] = lambda job: None
        self.on_removed: Callable[[Job], None] = lambda job: None  # if it has REMOVES_OTHERS
        self._queue = queue
        self._roster = roster

    def set_status(self, job: Job, status: Status) -> None:
        if job.status is not status and job.node is None:  # a node's ad shows its proc's
            job.ad["LastJobStatus"] = job.status.value
            job.ad["JobStatus"] = status.value
            job.ad["EnteredCurrentStatus"] = int(self._queue.now)
            job.status = status

    def hold(self, job: Job, cause: Cause) -> None:
        for each in job.fellows():
            self._hold(each, cause)

    def share_hold(self, job: Job) -> None:
        """Hold the rest of its gang for the same reason."""
        now = self._queue.now
        code = job.integer("HoldReasonCode", 0, now)
        cause = Cause(Who.USER, job.text("HoldReason", now), hold_code=code)
        for each in job.fellows():
            if each.status is Status.IDLE:
                self._hold(each, cause)

    def release(self, job: Job, cause: Cause) -> None:
        held = [each for each in job.fellows() if each.status is Status.HELD]
        for each in held:
            self._release(each, cause)
        if damage := next(filter(None, (lasting_damage(each.ad) for each in held)), None):
            self.hold(job, damage)

    def remove(self, job: Job, cause: Cause) -> None:
        for each in job.fellows():
            self._remove(each, cause)

    def remove_by_force(self, job: Job, cause: Cause) -> None:
        """Kill it without a warning, and take it out of the queue even if it asks to stay."""
        for each in job.fellows():
            self._remove_by_force(each, cause)

    def _hold(self, job: Job, cause: Cause) -> None:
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

    def _release(self, job: Job, cause: Cause) -> None:
        reason = cause.reason
        self._note(job, "released", cause)
        self.set_status(job, Status.IDLE)
        accounting.note_end_of_hold(job.ad)
        job.ad["ReleaseReason"] = reason
        job.setbacks = 0
        self._announce(job, events.Released(job.id, self._queue.now, reason), after_attempt=False)
        self._queue.changed(job)

    def _remove(self, job: Job, cause: Cause) -> None:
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
        if REMOVES_OTHERS in job.ad:
            self.on_removed(job)
        self._queue.retire(job)

    def _remove_by_force(self, job: Job, cause: Cause) -> None:
        if "LeaveJobInQueue" in job.ad:
            job.ad["LeaveJobInQueue"] = False
        self._kill(job, cause)
        if job.status is Status.REMOVED:
            if REMOVES_OTHERS in job.ad:
                self.on_removed(job)  # for the FINAL node
            self._queue.retire(job)
        else:
            self._remove(job, cause)
        for each in _on_workers(job):
            assert each.attempt is not None
            each.attempt.is_forced = True
            self.on_forced(each)

    def vacate(self, job: Job, cause: Cause, *, fast: bool) -> None:
        """Send it back to the queue. It stays Running until its attempt has ended."""
        for each in job.fellows():
            if fast:
                self._kill(each, cause)
            else:
                self._stop(each, cause, "KillSig")
            self._queue.changed(each)

    def pause(self, job: Job, cause: Cause, *, paused: bool) -> None:
        """Suspend it or let it continue. Its status follows when the worker has done so."""
        for proc in job.fellows():
            for each in dict.fromkeys([proc, *_on_workers(proc)]):
                attempt = each.attempt
                assert attempt is not None
                if paused or attempt.pause or attempt.activity is Activity.SUSPENDED:
                    serial = self._roster.next_serial()
                    attempt.pause = Pause(each.attempt_id(), paused, cause, serial)
                    self.tell_worker(each, attempt.pause)
                    self._queue.changed(each)

    def stop_order(self, job: Job, cause: Cause, signal_attribute: str = "KillSig") -> Stop:
        now = self._queue.now
        grace = job.integer("JobMaxVacateTime", job.integer("KillSigTimeout", -1, now), now)
        if grace < 0 and job.status is Status.REMOVED and is_runner(job.ad):
            grace = _SECONDS_FOR_FINAL_NODE
        chosen = job.value(signal_attribute, now)
        number = (
            signal_number(chosen)
            or signal_number(job.value("KillSig", now))
            or signal.SIGTERM.value
        )
        return Stop(job.attempt_id(), cause, number, None if grace < 0 else grace)

    def order(self, job: Job, stop: Stop) -> None:
        assert job.attempt is not None
        job.attempt.stop = stop
        self.tell_worker(job, stop)
        for node in _nodes(job):
            self.order(node, replace(stop, attempt=node.attempt_id()))
            self._queue.changed(node)

    def tell_worker(self, job: Job, message: ToWorker) -> None:
        """If the worker is away, the message is dropped; reconciling makes up for that."""
        if job.cluster.gang is not None and job.node is None:
            return  # only its nodes are on workers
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
                for each in job.fellows():
                    self.set_status(each, Status.IDLE)
                    each.ad["RequeueReason"] = ruling.cause.reason
                    self._queue.changed(each)

    def _note(self, job: Job, what: str, cause: Cause) -> None:
        job.moments = tuple(abridged([*job.moments, Moment(self._queue.now, what, cause)]))

    def _kill(self, job: Job, cause: Cause) -> None:
        if (attempt := job.attempt) is not None:
            first = attempt.stop.cause if attempt.stop and attempt.is_overruled else cause
            self.order(job, Stop(job.attempt_id(), first, signal.SIGKILL.value, 0))

    def _announce(self, job: Job, event: events.JobEvent, *, after_attempt: bool) -> None:
        if job.attempt is not None and (after_attempt or job.attempt.postponed):
            job.attempt.postponed.append(event)
        else:
            self._queue.record(job, event)

    def _stop(self, job: Job, cause: Cause, signal_attribute: str) -> None:
        if job.attempt is not None and not job.attempt.is_overruled:
            self.order(job, self.stop_order(job, cause, signal_attribute))


def _nodes(job: Job) -> list[Node]:
    """Those of a proc that may be running. Before they are launched, the gang withdraws them."""
    gang = job.cluster.gang
    if gang is None or not gang.state.has_launched:
        return []
    return [node for node in gang.nodes_of.get(job, ()) if node.attempt and not node.attempt.ticket]


def _on_workers(job: Job) -> Sequence[Job]:
    if job.cluster.gang is not None:
        return _nodes(job)
    return [] if job.attempt is None else [job]
