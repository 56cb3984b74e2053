"""What becomes of a job when its attempt has a ticket. Blame decides."""

from msgspec.structs import replace

from kuntur.model import events
from kuntur.model.jobs import HoldCode, Status
from kuntur.model.tickets import Blame, Cause, Exit, Ticket, Who
from kuntur.scheduler import accounting
from kuntur.scheduler.attempts.growth import ask_for_more
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.policies import policy
from kuntur.scheduler.policies.rulings import Step
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers.health import Health

MAX_SETBACKS = 5

# HTCondor finds these before it starts a job, and so logs nothing but the hold.
_QUIET_HOLDS = {HoldCode.IwdError, HoldCode.MaxTransferInputSizeExceeded}


class Outcomes:
    def __init__(self, queue: Queue, lifecycle: Lifecycle, health: Health) -> None:
        self._health = health
        self._queue = queue
        self._lifecycle = lifecycle

    def conclude(self, job: Job, ticket: Ticket) -> None:
        if isinstance(job, Node):  # its gang sees to the rest
            job.attempt, job.ticket = None, ticket
            job.last.ticket, job.last.outputs = None, []
            self._queue.changed(job)
            return
        attempt = self.close(job, ticket)
        if attempt.stop is not None and attempt.is_overruled:
            self.stopped(job, attempt, ticket, attempt.stop.cause)
        elif ticket.cause.who is Who.JOB:
            self._exited(job, attempt, ticket)
        else:
            self._interrupted(job, attempt, ticket)

    def close(self, job: Job, ticket: Ticket) -> Attempt:
        """Take the attempt from the job, and put it on record."""
        attempt = job.attempt
        assert attempt is not None
        self._queue.changes.tickets[job.attempt_id()] = ticket
        job.attempt = None
        job.cluster.attempts -= 1
        accounting.note_end(job.ad, attempt, ticket)
        if ticket.exit is not None:
            accounting.note_exit(job.ad, ticket.exit)
        return attempt

    def skip(self, job: Job) -> None:
        """Complete a `noop_job` without running it."""
        now = self._queue.now
        code = job.integer("NoopJobExitCode", 0, now)
        signal = job.integer("NoopJobExitSignal", 0, now) or None
        self._lifecycle.complete(job, events.Terminated(job.id, now, code, signal))

    def stopped(self, job: Job, attempt: Attempt, ticket: Ticket, cause: Cause) -> None:
        """A user or a policy has already given the job its next status."""
        if attempt.started_at is not None:
            accounting.note_eviction(job.ad, cause, ticket.when)
            if cause.who is Who.USER:
                self._record_eviction(job, attempt, ticket, cause)
        for event in attempt.postponed:
            if isinstance(event, events.Aborted):
                event = replace(event, tag=accounting.execution_tag(ticket))
            self._queue.record(job, replace(event, time=self._queue.now))
        if job.status is Status.REMOVED:
            self._queue.retire(job)
        else:
            self._queue.changed(job)

    def complete(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        ending = ticket.exit or Exit()
        accounting.note_committed_time(job.ad, attempt, ticket)
        terminated = events.Terminated(
            job.id,
            self._queue.now,
            ending.code or 0,
            ending.signal,
            usage=accounting.run_usage(attempt, ticket),
            total_usage=accounting.total_usage(job.ad),
            resources=accounting.resource_table(job.ad, attempt, ticket),
            exited_at=ticket.when,
        )
        self._lifecycle.complete(job, terminated)

    def record_requeue(self, job: Job, attempt: Attempt, ticket: Ticket, cause: Cause) -> None:
        ending = ticket.exit or Exit()
        requeued = events.Evicted(
            job.id,
            self._queue.now,
            cause.reason,
            usage=accounting.run_usage(attempt, ticket),
            requeued=True,
            exit_code=ending.code or 0,
            signal=ending.signal,
        )
        self._queue.record(job, requeued)

    def record_interruption(
        self, job: Job, attempt: Attempt, ticket: Ticket, *, has_begun: bool
    ) -> None:
        cause = ticket.cause
        faulty = cause.who in (Who.SETUP, Who.TRANSFER) and cause.hold_code not in _QUIET_HOLDS
        if faulty:
            host = attempt.worker if attempt.dynamic_slot is None else ticket.slot
            codes = {"code": int(cause.hold_code), "subcode": cause.hold_subcode}
            self._queue.record(
                job,
                events.RemoteError(
                    job.id, self._queue.now, host, cause.reason, "starter", True, **codes
                ),
            )
        if faulty or has_begun:
            self._record_eviction(job, attempt, ticket, cause)

    def _exited(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        job.setbacks = 0
        accounting.increase(job.ad, "NumJobCompletions")
        ruling = policy.at_exit(job, self._queue.site, self._queue.now)
        if ruling is None:
            self.complete(job, attempt, ticket)
            return
        if ruling.step is Step.REQUEUE:
            self.record_requeue(job, attempt, ticket, ruling.cause)
        self._lifecycle.obey(job, ruling)

    def _interrupted(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        cause = ticket.cause
        self.record_interruption(job, attempt, ticket, has_begun=attempt.started_at is not None)
        if attempt.started_at is not None:
            accounting.note_eviction(job.ad, cause, ticket.when)
        if cause.blame is Blame.MACHINE and self._health.is_set_aside(attempt.worker):
            job.setbacks = 0  # the machine has taken the blame
        elif cause.blame in (Blame.UNCLEAR, Blame.MACHINE):
            job.setbacks += 1
        ran_out = cause.hold_code == HoldCode.JobOutOfResources
        if cause.blame is Blame.JOB and not (ran_out and ask_for_more(job, self._queue.now)):
            self._lifecycle.hold(job, cause)
        elif job.setbacks >= MAX_SETBACKS:
            reason = f"{job.setbacks} attempts in a row went wrong. The last: {cause.reason}"
            self._lifecycle.hold(job, replace(cause, reason=reason))
        else:
            self._lifecycle.set_status(job, Status.IDLE)
            self._queue.changed(job)

    def _record_eviction(self, job: Job, attempt: Attempt, ticket: Ticket, cause: Cause) -> None:
        evicted = events.Evicted(
            job.id,
            self._queue.now,
            cause.reason,
            int(cause.hold_code),
            cause.hold_subcode,
            accounting.run_usage(attempt, ticket),
            accounting.resource_table(job.ad, attempt, ticket),
        )
        self._queue.record(job, evicted)
