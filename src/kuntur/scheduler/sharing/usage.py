"""Keep every submitter's usage across restarts, at the cost of a write now and then."""

from collections.abc import Iterable

from kuntur.formats.config.sharing import SharingRules
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.sharing.affiliation import default_factor
from kuntur.scheduler.sharing.submitters import Submitter, UsageRecord

_SECONDS_BETWEEN_SAVES = 10.0


class Usage:
    """Time is counted on the steady clock. The date tells only how long the server was down."""

    def __init__(self, queue: Queue) -> None:
        self.rules = SharingRules()
        self.steady = 0.0
        # The time that the server was down is settled once the half-life is known, and with it
        # which jobs ran all through it.
        self.is_restoring = True
        self._queue = queue
        self._records = queue.records("usage", UsageRecord)
        self._unsaved: dict[Submitter, None] = {}
        self._saved_at = 0.0
        self.submitters = {
            name: Submitter(name, record, min(record.saved_at - queue.now, 0))
            for name, record in self._records.all.items()
        }

    def submitter(self, name: str, group: str) -> Submitter:
        if (found := self.submitters.get(name)) is None:
            found = self.submitters[name] = Submitter(name, UsageRecord(), self.steady)
        found.record.group = group
        self.refresh(found)
        return found

    def refresh(self, submitter: Submitter) -> None:
        """After a change of the rules, or by an administrator."""
        record = submitter.record
        submitter.factor = record.factor or default_factor(self.rules, submitter.name, record.group)
        self.settle([submitter])

    def settle(self, submitters: Iterable[Submitter]) -> None:
        for submitter in submitters:
            if not self.is_restoring:
                submitter.settle(self.steady, self.rules.halflife)
            submitter.find_turn()
            self._queue.idle.turn_changed(submitter)

    def add(self, submitter: Submitter, weight: float, jobs: int) -> None:
        if not self.is_restoring:
            submitter.settle(self.steady, self.rules.halflife)
            submitter.record.first_used = submitter.record.first_used or self._queue.now
            submitter.record.last_used = self._queue.now
            self._unsaved[submitter] = None
        submitter.running += jobs
        submitter.in_use = round(submitter.in_use + weight, 9) if submitter.running else 0.0
        submitter.find_turn()
        self._queue.idle.turn_changed(submitter)

    def end_restoring(self) -> None:
        if self.is_restoring:
            self.is_restoring = False
            for submitter in self.submitters.values():
                self.settle([submitter])
                if submitter.running:
                    self.add(submitter, 0, 0)

    def tick(self) -> None:
        """One that has nothing running is saved at once, since its record is final."""
        is_due = self.steady >= self._saved_at + _SECONDS_BETWEEN_SAVES
        if is_due:
            self._saved_at = self.steady
        for submitter in [each for each in self._unsaved if is_due or not each.running]:
            self.save(submitter)

    def save(self, submitter: Submitter) -> None:
        self.settle([submitter])
        submitter.record.saved_at = self._queue.now
        if submitter.running:
            submitter.record.last_used = self._queue.now
        else:
            self._unsaved.pop(submitter, None)
        self._records.put(submitter.name, submitter.record)

    def forget(self, submitter: Submitter) -> None:
        del self.submitters[submitter.name]
        self._unsaved.pop(submitter, None)
        self._records.drop(submitter.name)
