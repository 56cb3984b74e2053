"""The simulator catches faults that are planted in the real cores."""

import pytest

from kuntur.formats.config.sharing import SharingRules
from kuntur.machine.custody import Custody
from kuntur.machine.peers import Peer
from kuntur.machine.turns import Turns
from kuntur.scheduler.attempts import leases
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.queue import Queue
from simulator import referee
from simulator.scenario import SEEDS, Failure, run_seed
from simulator.servers import Server


def server_gives_up_before_the_lease_ends(patch):
    patch(leases, "_patience", lambda attempt: attempt.lease / 2)
    patch(leases, "_SHORTEST_SECONDS", 1)


def worker_believes_each_server_about_what_is_free(patch):
    patch(Turns, "room_for", lambda self, peer, slot: self._ledger.free_of_others(slot, peer.key))


def worker_does_not_repeat_its_reports(patch):
    patch(Custody, "repeat_reports", lambda self, claim: None)


def worker_takes_a_repeated_offer_for_a_new_one(patch):
    patch(Peer, "is_news", lambda self, order: True)


def worker_dates_a_job_by_its_own_clock(patch):
    patch(Peer, "date", lambda self, now, boot: now)


def server_takes_a_stale_report_for_the_present_attempts(patch):
    def current(self, attempt):
        job = self._find(attempt)
        return job if job and job.attempt and job.attempt.ticket is None else None

    patch(Attempts, "current", current)


def server_forgets_what_a_worker_holds(patch):
    reconcile = Attempts.reconcile
    patch(Attempts, "reconcile", lambda self, worker, held, lapsed: reconcile(self, worker, [], []))


def server_drops_uploaded_outputs(patch):
    patch(Attempts, "note_outputs", lambda self, attempt, outputs: None)


def server_does_not_store_a_change(patch):
    store = Queue.changed
    patch(Queue, "changed", lambda self, job: self.index(job) if job.attempt else store(self, job))


def server_ignores_a_concurrency_limit(patch):
    patch(SharingRules, "limit", lambda self, name: (None, name))


def server_tells_before_it_commits(patch):
    commit = Server.commit

    def tell_first(self, changes):
        self.carry_out(changes)
        commit(self, changes)

    patch(Server, "commit", tell_first)


PLANTED = {
    server_gives_up_before_the_lease_ends: {referee.ONE_ATTEMPT},
    worker_believes_each_server_about_what_is_free: {referee.OWN_RESOURCES},
    worker_does_not_repeat_its_reports: {referee.PROGRESS},
    worker_takes_a_repeated_offer_for_a_new_one: {referee.ONE_ATTEMPT},
    worker_dates_a_job_by_its_own_clock: {referee.ONE_CLOCK},
    server_takes_a_stale_report_for_the_present_attempts: {referee.ONE_TICKET, referee.ONE_ATTEMPT},
    server_forgets_what_a_worker_holds: {referee.ONE_ATTEMPT, referee.NOTHING_LOST},
    server_drops_uploaded_outputs: {referee.WHOLE},
    server_does_not_store_a_change: {referee.COMMIT_FIRST},
    server_ignores_a_concurrency_limit: {referee.LIMITS},
    server_tells_before_it_commits: {referee.COMMIT_FIRST},
}
# Seeds that are known to catch a fault that few do, and so spare the search.
RARE = {server_takes_a_stale_report_for_the_present_attempts: [106]}


@pytest.mark.parametrize("plant", PLANTED)
def test_planted_fault_breaks_the_invariant_that_guards_against_it(plant, monkeypatch):
    plant(monkeypatch.setattr)
    caught_by = []
    for seed in [*RARE.get(plant, ()), *range(SEEDS)]:
        try:
            run_seed(seed)
        except Failure as failure:
            caught_by.append(failure.invariant)
            if failure.invariant in PLANTED[plant]:
                return
    pytest.fail(f"it was caught only by {caught_by}")


def test_failure_gives_its_seed_and_the_jobs_story(monkeypatch):
    server_drops_uploaded_outputs(monkeypatch.setattr)

    with pytest.raises(Failure, match=r"(?s)^seed 3: outputs are whole.*event 000.*STARTS.*TICKET"):
        run_seed(3)
