"""The invariants. It knows what really ran, and compares the servers' records with that."""

import re
from collections import Counter, defaultdict

from kuntur.model import events
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import Status
from kuntur.model.tickets import Who
from kuntur.protocol import link
from simulator.gang_referee import GangReferee
from simulator.transfers import output_of
from simulator.world import require

LICENCES = 2

COMMIT_FIRST = "commit, then tell"
ONE_TICKET = "every attempt ends in exactly one ticket"
OWN_RESOURCES = "the worker alone owns its resources"
ONE_ATTEMPT = "one attempt at a time"
RUNNING = "running means running"
BLAME = "blame decides the next step"
WHOLE = "outputs are whole, and events come once"
ONE_CLOCK = "timelines are causal, on the server's clock"
LIMITS = "a concurrency limit is never passed"
NOTHING_LOST = "nothing is lost"
PROGRESS = "every job finishes"

_DRIFT_SECONDS = 5.0  # what clocks that run 1% fast or slow add up to
_LETTERS = {0: "S", 1: "X", 4: "V", 5: "T", 9: "A", 22: "d", 23: "r", 24: "f"}
# Submitted; attempts that start, lose and regain contact, and are evicted; and one end.
_LOG = re.compile(r"S(V|X(dr)*(df?)?V?)*(T|A)?")


class Referee:
    def __init__(self, world):
        self.world = world
        self.plans = {}
        self.counts = Counter()
        self.runs = defaultdict(list)
        self.meddled_with = set()  # the jobs that a user acted on
        self.abandoned = set()  # removed by force, which waits for no machine
        self.servers = {}
        self.gangs = GangReferee(self.servers)
        self._living = {}
        self._has_news = False

    def name_of(self, server, job):
        """A gang goes by its first proc."""
        plan = self.plans.get((server.name, job))
        return server.name, job._replace(proc=0) if plan and plan.nodes else job

    def heard(self, server, worker, report):
        self.world.note(self.name_of(server, report.attempt.job), worker.name, "says", report)
        self.counts["offers handed back"] += isinstance(report, link.HandedBack)
        if isinstance(report, link.Staged):
            self.gangs.staged(server, report.attempt)

    def started(self, run):
        self.world.note(run.job, "attempt", run.terms.attempt, "STARTS on", run.worker.name)
        if run.plan.nodes:
            self.gangs.started(run)
        again = any(each.terms.attempt == run.terms.attempt for each in self.runs[run.job])
        require(not again, ONE_ATTEMPT, "an attempt was started twice", run.job)
        self.runs[run.job].append(run)
        self._living[run], self._has_news = None, True
        date = int(re.search(r"JobCurrentStartDate = (\d+)", run.launch.files[".job.ad"])[1])
        error = date - self.servers[run.terms.server].date()
        require(abs(error) < 600, ONE_CLOCK, f"the job's own ad is {error:.0f} s off", run.job)

    def ended(self, run):
        how = run.cause.reason if run.cause else "of its own accord"
        self.world.note(run.job, "attempt", run.terms.attempt, "ENDS:", run.exit, how)
        del self._living[run]

    def check_step(self):
        """What runs now, against the machines and the records. Only a start or a commit bears."""
        if not self._has_news:
            return
        self._has_news = False
        used, licences, seen = defaultdict(Counter), Counter(), {}
        for run in self._living:
            attempt = run.terms.attempt._replace(node=None)
            is_alone = seen.setdefault(run.job, attempt.number) == attempt.number
            require(is_alone, ONE_ATTEMPT, "the job runs twice at once", run.job)
            used[run.worker].update(run.terms.granted)
            if run.job not in self.abandoned:
                has_ticket = attempt in self.servers[run.terms.server].disk.tickets
                require(not has_ticket, ONE_ATTEMPT, "it runs on after its ticket", run.job)
                licences[run.terms.server] += run.plan.licensed
                require(licences[run.terms.server] <= LICENCES, LIMITS, "one too many", run.job)
            capacity = sum((Counter(s.capacity) for s in run.worker.settings.slots), Counter())
            if excess := used[run.worker] - capacity:
                require(False, OWN_RESOURCES, f"{run.worker.name} is short of {excess}", run.job)

    def check_release(self, run):
        if run is not None:
            require(run.ended_at is not None, ONE_TICKET, "its sandbox went as it ran", run.job)

    def check_order(self, server, order):
        job, row = self.name_of(server, order.attempt.job), server.disk.jobs.get(order.attempt.job)
        if isinstance(order, link.Offer | link.Acknowledge):
            require(row is not None, COMMIT_FIRST, "the job is not stored", job)
            state = row.state()
            is_open = state.attempt is not None and state.attempt.number == order.attempt.number
            if isinstance(order, link.Offer):
                require(state.attempts >= order.attempt.number, COMMIT_FIRST, "an offer", job)
            elif is_open and order.attempt.node is None:
                require(state.attempt.ticket, COMMIT_FIRST, "an acknowledgement", job)

    def check_memory(self, server, scheduler):
        """What a server believes after a commit is what the next one would load."""
        for cluster in scheduler.queue.clusters.values():
            for job in cluster.jobs.values():
                is_stored = server.disk.jobs[job.id].phase is job.phase
                require(is_stored, COMMIT_FIRST, "a change is not stored", (server.name, job.id))

    def check_commit(self, server, changes):
        self._has_news = self._has_news or bool(changes.tickets)
        for attempt, ticket in changes.tickets.items():
            self._check_ticket(server, attempt, ticket)
        for event, _ in changes.events:
            self.world.note(self.name_of(server, event.job), "event", f"{event.number:03}", event)
            self._check_event(server, event, changes)
        for job in changes.jobs.values():
            name = self.name_of(server, job.id)
            if job.status is Status.RUNNING:
                self._check_started(server, job.attempt_id())
            starts = job.ad.get("NumJobStarts", 0)
            require(starts <= len(self.runs[name]), RUNNING, "NumJobStarts is too high", name)

    def check_end(self, *, is_gentle):
        for name, plan in self.plans.items():
            server, job = self.servers[name[0]], name[1]
            disk, is_leader = server.disk, self.name_of(server, job) == name
            name = self.name_of(server, job)
            if job not in disk.jobs:
                require(name in self.meddled_with, NOTHING_LOST, "it was never queued", name)
                continue
            numbers = range(1, disk.jobs[job].state().attempts + 1)
            tickets = [disk.tickets.get(AttemptId(*job, number)) for number in numbers]
            require(all(tickets), ONE_TICKET, "an attempt has none", name)
            for run in self.runs[name]:
                has_ticket = AttemptId(*job, run.terms.attempt.number) in disk.tickets
                require(has_ticket, ONE_TICKET, "a run has none", name)
            log = "".join(_LETTERS.get(event.number, "") for event in disk.events[job])
            require(_LOG.fullmatch(log) and log[-1] in "TA", WHOLE, f"its log is {log}", name)
            require(log[-1] == "T" or name in self.meddled_with, NOTHING_LOST, "removed", name)
            if is_gentle and is_leader:
                # A worker that restarts as a gang is launched may give its node's room to another
                # server, when the other nodes have begun.
                refused = {t.attempt for t in tickets if t.nodes and t.cause.who is Who.REFUSAL}
                runs = [run for run in self.runs[name] if run.terms.attempt.number not in refused]
                is_once = len(runs) == max(plan.nodes, 1)
                require(is_once, NOTHING_LOST, "it did not run just once", name)
                is_plain = re.fullmatch(f"SV{{0,{len(refused)}}}X(dr)*T", log)
                require(is_plain, NOTHING_LOST, f"its log is {log}", name)
            if plan.transfers and log[-1] == "T":
                self._check_output(server, AttemptId(*job, len(tickets)))
        for server in self.servers.values():
            staged = [name for name in server.disk.files if name.startswith(".")]
            require(not staged, WHOLE, f"{server.name} left staged files: {staged}")

    def _check_ticket(self, server, attempt, ticket):
        name = self.name_of(server, attempt.job)
        plan, run = self.plans[name], self._run_of(server, attempt, ticket.node)
        self.world.note(name, "TICKET of attempt", attempt.number, ticket.cause.reason)
        require(attempt not in server.disk.tickets, ONE_TICKET, "it got a second one", name)
        if plan.nodes and attempt.proc == 0:
            self.gangs.check_ticket(server, attempt, ticket, name, plan)
        if ticket.cause.who is Who.JOB:
            is_true = run and run.ended_at and run.cause is None and ticket.exit == run.exit
            require(is_true, ONE_TICKET, "it tells of an end that the program did not have", name)
        if ticket.cause.who is Who.REFUSAL and run and run.worker.starter.runs.get(run.launch.key):
            require(False, OWN_RESOURCES, "a job that ran is on record as refused", name)
        times = [ticket.offered_at, ticket.started_at or ticket.offered_at, ticket.when]
        require(times == sorted(times), ONE_CLOCK, "the ticket's times are out of order", name)
        require(ticket.when <= server.date(), ONE_CLOCK, "the ticket is from the future", name)
        if ticket.started_at is not None:
            self._check_started(server, attempt)
            early = server.date() - (self.world.now - run.started_at) - ticket.started_at
            require(early < _DRIFT_SECONDS, ONE_CLOCK, f"its start is {early:.0f} s early", name)

    def _check_event(self, server, event, changes):
        name, earlier = self.name_of(server, event.job), server.disk.events[event.job]
        latest = earlier[-1].time if earlier else 0
        require(latest <= event.time <= server.date(), ONE_CLOCK, f"{event} is misplaced", name)
        if isinstance(event, events.Terminated):
            run = self._run_of(server, changes.jobs[event.job].attempt_id())
            is_true = run and run.ran_to_its_end and event.exit_code == run.plan.exit_code
            require(is_true, BLAME, "it completed, though its program did not", name)
            if run.plan.nodes:
                self.gangs.check_completion(server, run.terms.attempt, name, run.plan)
            if run.plan.transfers:
                self._check_output(server, run.terms.attempt)
        elif isinstance(event, events.Held) and name not in self.meddled_with:
            tickets = (server.disk.tickets | changes.tickets).items()
            lost = [t for a, t in tickets if a.job == event.job and t.cause.who is not Who.REFUSAL]
            require(len(lost) >= 5, BLAME, f"held after {len(lost)} faults not its own", name)

    def _check_started(self, server, attempt):
        name = self.name_of(server, attempt.job)
        started = sum(run.terms.attempt.number == attempt.number for run in self.runs[name])
        require(started == max(self.plans[name].nodes, 1), RUNNING, "not all has started", name)

    def _check_output(self, server, attempt):
        run = self._run_of(server, attempt)
        is_whole = server.disk.files.get(output_of(run.terms.attempt)) is run
        require(is_whole, WHOLE, "the output is not its last attempt's", run.job)

    def _run_of(self, server, attempt, node=None):
        """Of a gang, that node's, or else node 0's."""
        wanted = attempt.number, node or 0
        runs = self.runs[self.name_of(server, attempt.job)]
        found = (r for r in runs if (r.terms.attempt.number, r.terms.attempt.node or 0) == wanted)
        return next(found, None)
