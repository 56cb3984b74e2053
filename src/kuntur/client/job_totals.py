"""How many jobs are in each state: the last lines of `condor_q`, and its summary ad."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd
from kuntur.client.pool import Pool
from kuntur.client.requests import Run, totals_of
from kuntur.model.jobs import Status, Universe

READS = ["JobStatus", "JobUniverse"]

_OF_RUNNERS = (Status.COMPLETED, Status.REMOVED, Status.IDLE, Status.RUNNING, Status.HELD)
_STATES = (*_OF_RUNNERS, Status.SUSPENDED)


class JobTotals:
    """As in HTCondor, the scheduler universe, and so the runners of DAGs, is counted apart."""

    def __init__(self, ads: Iterable[ClassAd] = ()) -> None:
        self._jobs: Counter[int] = Counter()
        self._runners: Counter[int] = Counter()
        self.add(ads)

    @classmethod
    def of_queue(cls, pool: Pool) -> tuple["JobTotals", "JobTotals"]:
        """Everyone's, and the caller's own."""
        totals = totals_of(pool)
        everyone, mine = cls(), cls()
        for each, counted in ((everyone, totals.everyone), (mine, totals.mine)):
            each._jobs.update(counted.jobs)
            each._runners.update(counted.runners)
        return everyone, mine

    def add(self, ads: Iterable[ClassAd]) -> None:
        for _ in self.counting(ads):
            pass

    def counting(self, ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
        for ad in ads:
            counts = self._runners if ad.get("JobUniverse") == Universe.SCHEDULER else self._jobs
            counts[ad.integer("JobStatus", 0)] += ad.length if isinstance(ad, Run) else 1
            yield ad

    def __str__(self) -> str:
        counts = ", ".join(f"{self._jobs[state]} {state.name.lower()}" for state in _STATES)
        return f"{self._jobs.total()} jobs; {counts}"

    def attributes(self, prefix: str = "") -> dict[str, int]:
        found = {}
        for kind, counts, states in (
            (prefix, self._jobs, _STATES),
            (f"{prefix}Scheduler", self._runners, _OF_RUNNERS),
        ):
            found[f"{kind}Jobs"] = counts.total()
            found.update({f"{kind}{state.name.title()}": counts[state] for state in states})
        return found

    def summary(self) -> ClassAd:
        return ClassAd({"MyType": "Summary", **self.attributes()})
