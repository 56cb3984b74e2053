"""Keep track of which attempts are out of contact, and say when their leases have run out.

The starter counts a lease from when the last answered renewal was sent, and the server from when it
last heard the worker, which is later. So a job has been killed before it is given up here.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.model import events
from kuntur.model.ids import JobId
from kuntur.model.jobs import VacateCode
from kuntur.model.tickets import Blame, Cause, Moment, Ticket, Who
from kuntur.scheduler import accounting
from kuntur.scheduler.jobs import Attempt, Job, abridged
from kuntur.scheduler.queue import Queue

_DEFAULT_SECONDS = 2400
_SHORTEST_SECONDS, _LONGEST_SECONDS = 20, 2**31
# The starter kills first: its clock may run slow, and killing takes a moment.
_MARGIN, _GRACE_SECONDS = 1.05, 5.0
# A process on the server's own machine is back in a moment, which is no news to a job's owner.
_LOCAL_QUIET_SECONDS = 15.0

# Scripts look for these in the event log.
LINK_BROKE = "Socket between submit and execute hosts closed unexpectedly"
SERVER_RESTARTED = "Local schedd and job shadow died, schedd now running again"
_NOT_FOUND = "Job not found at execution machine"

WHILE_AWAY = ("JobDisconnectedDate", "JobCurrentReconnectAttempt", "JobLeaseExpiration")
OUT_OF_CONTACT, IN_CONTACT = "out of contact", "in contact again"
_IN_WORDS = {LINK_BROKE: "The link to the worker broke", SERVER_RESTARTED: "The server restarted"}


def lease_of(job: Job, now: float) -> float:
    return _allowed(job.integer("JobLeaseDuration", _DEFAULT_SECONDS, now))


def lease_seconds(ad: ClassAd) -> float:
    """For where nothing may be evaluated."""
    stored = ad.get("JobLeaseDuration")
    return _allowed(stored if type(stored) is int else _DEFAULT_SECONDS)


def _allowed(seconds: int) -> float:
    """0, which in HTCondor means that a job does not outlive its link, gives the shortest."""
    return min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)


def expiry(attempt: Attempt) -> Cause:
    reason = f"{attempt.worker} was out of contact for longer than the job's lease"
    return Cause(Who.LEASE, reason, Blame.UNCLEAR, VacateCode.ReconnectFailed)


def failure(attempt: Attempt, ticket: Ticket) -> str:
    """Why contact was never regained, for the event log."""
    too_long = f"Job disconnected too long: JobLeaseDuration ({attempt.lease:.0f} seconds)"
    return f"{too_long} expired" if ticket.cause.who is Who.LEASE else _NOT_FOUND


def last_seen(job: Job, attempt: Attempt) -> float | None:
    """If it is out of contact. `lost_at` may be as late as this server's start."""
    renewed = job.ad.get("LastJobLeaseRenewal")
    if attempt.lost_at is None or type(renewed) is not int:
        return attempt.lost_at
    return max(min(attempt.lost_at, renewed + 1), attempt.started_at or attempt.offered_at)


def absences(attempt: Attempt, ticket: Ticket) -> list[Moment]:
    """A server that was down or stalled notices late, but contact was lost before a lease ended."""
    *earlier, last = attempt.absences
    if ticket.cause.who is Who.LEASE and last.what == OUT_OF_CONTACT and last.when > ticket.when:
        since = earlier[-1].when if earlier else attempt.started_at or attempt.offered_at
        last = replace(last, when=max(since, ticket.when - attempt.lease))
    return [*earlier, last]


class Leases:
    def __init__(self, queue: Queue) -> None:
        self.steady = 0.0  # a clock that never jumps, and reads 0 when the server starts
        self._queue = queue
        self._heard: dict[str, float] = {}
        self._unlogged: dict[Job, tuple[float, str]] = {}  # when to log its absence, and how

    def heard_from(self, worker: str) -> None:
        self._heard[worker] = self.steady

    def silence(self, worker: str) -> float:
        return self.steady - self._heard.get(worker, 0.0)

    def forget(self, worker: str) -> None:
        self._heard.pop(worker, None)

    def renewed(self, jobs: Iterable[Job]) -> None:
        """Only for showing, so it waits for some other change to be stored."""
        for job in jobs:
            job.ad["LastJobLeaseRenewal"] = int(self._queue.now)

    def expired(self, worker: str, placed: dict[Job, Attempt]) -> Iterator[tuple[Job, Attempt]]:
        if (silence := self.silence(worker)) > _SHORTEST_SECONDS:
            yield from ((job, a) for job, a in placed.items() if silence > _patience(a))

    def lost(self, job: Job, attempt: Attempt, reason: str) -> None:
        now, silence = self._queue.now, self.silence(attempt.worker)
        if attempt.lost_at is None:
            attempt.lost_at = max(now - silence, attempt.started_at or attempt.offered_at)
            job.ad.update(JobDisconnectedDate=int(now), JobCurrentReconnectAttempt=1)
        if attempt.worker in self._heard:
            job.ad["LastJobLeaseRenewal"] = int(now - silence)
        attempt.given_up_at = now - silence + _patience(attempt)
        job.ad["JobLeaseExpiration"] = int(attempt.given_up_at)
        if attempt.is_remote:
            self._log_loss(job, attempt, reason)
        else:
            self._unlogged[job] = self.steady + _LOCAL_QUIET_SECONDS, reason
        self._queue.changed(job)

    def tick(self) -> None:
        for job, (due, reason) in list(self._unlogged.items()):
            if job.attempt is not None and self.steady >= due:
                del self._unlogged[job]
                self._log_loss(job, job.attempt, reason)
                self._queue.changed(job)

    def regained(self, job: Job, attempt: Attempt) -> None:
        if attempt.is_loss_logged:
            accounting.increase(job.ad, "NumJobReconnects")
            _note(attempt, self._queue.now, IN_CONTACT, "The worker connected")
            self._log(job, attempt, events.Reconnected(*self._about(job, attempt), attempt.address))
        self._close(job, attempt)
        self.renewed([job])
        self._queue.changed(job)

    def ended(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        if attempt.lost_at is None:
            return
        if attempt.is_loss_logged and not attempt.is_overruled:
            reason = failure(attempt, ticket)
            self._log(job, attempt, events.ReconnectFailed(*self._about(job, attempt), reason))
        self._close(job, attempt)

    def _log_loss(self, job: Job, attempt: Attempt, reason: str) -> None:
        """As in HTCondor, only for a program that runs in a slot."""
        if attempt.is_loss_logged or attempt.started_at is None or "Cpus" not in attempt.granted:
            return
        attempt.is_loss_logged = True
        _note(attempt, attempt.lost_at or self._queue.now, OUT_OF_CONTACT, _IN_WORDS[reason])
        event = events.Disconnected(*self._about(job, attempt), attempt.address, reason)
        self._log(job, attempt, event)

    def _close(self, job: Job, attempt: Attempt) -> None:
        if attempt.is_loss_logged:
            accounting.increase(job.ad, "TotalJobReconnectAttempts")
        attempt.lost_at, attempt.is_loss_logged = None, False
        self._unlogged.pop(job, None)
        for name in WHILE_AWAY:
            accounting.unset(job.ad, name)

    def _about(self, job: Job, attempt: Attempt) -> tuple[JobId, float, str]:
        return job.id, self._queue.now, attempt.slot_name

    def _log(self, job: Job, attempt: Attempt, event: events.JobEvent) -> None:
        if attempt.is_logged:
            self._queue.record(job, event)


def _note(attempt: Attempt, when: float, what: str, reason: str) -> None:
    when = max(when, attempt.absences[-1].when) if attempt.absences else when
    attempt.absences = abridged([*attempt.absences, Moment(when, what, Cause(Who.LEASE, reason))])


def _patience(attempt: Attempt) -> float:
    return attempt.lease * _MARGIN + _GRACE_SECONDS
