"""A stand-in for the starter: programs that run for a planned time, and their leases."""

from dataclasses import dataclass

from kuntur.machine.claims import Terms
from kuntur.model.tickets import Blame, Cause, Exit, Who
from kuntur.protocol import starter
from kuntur.protocol.codec import Decoder
from kuntur.starter import causes
from simulator.world import Process

_decode_terms = Decoder(Terms)
_KILLED = Exit(signal=9)
_ORPHANED = Cause(Who.MACHINE, "The starter restarted", Blame.UNCLEAR)


@dataclass(frozen=True)
class Plan:
    """How a job's program behaves."""

    seconds: float
    exit_code: int
    ignores_signals: bool
    transfers: bool
    licensed: bool
    nodes: int = 0  # in all, for a proc of a gang
    waits_for_all: bool = False


@dataclass(eq=False)
class Run:
    """The truth about one start of a program."""

    worker: object
    launch: starter.Launch
    terms: Terms
    plan: Plan
    started_at: float
    remaining: float
    resumed_at: float | None  # None while it is paused
    cause: Cause | None = None
    exit: Exit | None = None
    ended_at: float | None = None
    report: starter.Ended | None = None
    pause_note: str = ""
    is_start_told: bool = False

    @property
    def job(self):
        """For a node, the first proc of its gang."""
        job = self.terms.attempt.job
        return self.terms.server, job._replace(proc=0) if self.plan.nodes else job

    @property
    def ran_to_its_end(self):
        return self.ended_at is not None and self.cause is None and self.exit != _KILLED

    @property
    def was_struck_down(self):
        """By its machine or a stranger, not by the server."""
        if self.cause is None:
            return self.exit == _KILLED
        return self.ended_at is not None and self.cause.who in (Who.MACHINE, Who.LEASE)


class Starter(Process):
    """The programs and the journal outlast its process, but not a reboot."""

    def __init__(self, worker, referee):
        super().__init__(worker.world, f"the starter of {worker.name}")
        self.runs = {}
        self.tell = None  # while a worker is connected
        self._worker = worker
        self._referee = referee
        self.start()

    def start(self):
        self.be_born()
        self._leases_since = {}
        for run in self.runs.values():
            self._end(run, _KILLED, _ORPHANED)

    def kill(self):
        self.life = self.tell = None

    def lose_power(self):
        self.kill()
        for run in self.runs.values():
            self._end(run, _KILLED, _ORPHANED)
        self.runs = {}

    def holdings(self):
        held = [
            starter.Holding(
                key,
                run.launch.note,
                self._worker.boot_clock(run.started_at),
                run.report,
                run.ended_at is None and run.resumed_at is None and run.cause is None,
                run.pause_note,
            )
            for key, run in self.runs.items()
        ]
        return starter.Holdings(starter.VERSION, held)

    def handle(self, message):
        run = self.runs.get(getattr(message, "key", None))
        is_running = run is not None and run.ended_at is None
        match message:
            case starter.Launch():
                self._launch(message)
            case starter.Stop() if is_running:
                run.cause = run.cause or message.cause
                if message.signal == 9 or run.plan.ignores_signals:
                    self.later(message.grace, self._end, run, _KILLED)
                else:
                    self.later(min(message.grace, 0.2), self._end, run, Exit(code=0))
            case starter.Pause() if is_running and run.cause is None:
                self._pause(run, message)
            case starter.Renew():
                self._leases_since[message.lessor] = message.since
            case starter.Release():
                self._referee.check_release(run)
                self.runs.pop(message.key, None)
                self.later(self.world.chance.random(), self._say, starter.Cleaned(message.key))

    def kill_a_node(self):
        """As `kill -9` by a stranger does."""
        if nodes := [run for run in self.runs.values() if run.plan.nodes and not run.ended_at]:
            self._end(self.world.chance.choice(nodes), _KILLED)

    def _pause(self, run, order):
        run.pause_note = order.note
        if order.paused and run.resumed_at is not None:
            run.remaining -= self.world.now - run.resumed_at
            run.resumed_at = None
        elif not order.paused and run.resumed_at is None:
            self._resume(run)

    def _launch(self, launch):
        terms, now = _decode_terms(launch.note.encode()), self.world.now
        plan = self._referee.plans[terms.server, terms.attempt.job]
        seconds = plan.seconds * self.world.chance.uniform(0.5, 1.5)
        run = self.runs[launch.key] = Run(self._worker, launch, terms, plan, now, seconds, now)
        self._referee.started(run)
        self._resume(run)
        self.later(0.01, self._say_started, run)
        self._watch_lease(run)

    def _say_started(self, run):
        """A moment late, or with its end."""
        if not run.is_start_told:
            run.is_start_told = True
            self._say(starter.Started(run.launch.key, self._worker.boot_clock(run.started_at)))

    def _resume(self, run):
        run.resumed_at = self.world.now
        self.later(run.remaining, self._finish, run, run.resumed_at)

    def _finish(self, run, resumed_at):
        if run.resumed_at == resumed_at:
            self._end(run, Exit(code=run.plan.exit_code))

    def _watch_lease(self, run):
        if run.ended_at is None:
            now = self._worker.boot_clock()
            left = self._leases_since.setdefault(run.launch.lessor, now) + run.launch.lease - now
            if left < 0:
                self._end(run, _KILLED, causes.LEASE_EXPIRED)
            else:
                self.later(left + 0.25, self._watch_lease, run)

    def _end(self, run, ending, cause=None):
        if run.ended_at is None:
            run.ended_at, run.exit, run.cause = self.world.now, ending, run.cause or cause
            run.report = starter.Ended(run.launch.key, self._worker.boot_clock(), run.cause, ending)
            self._referee.ended(run)
            self._say_started(run)
            self._say(run.report)

    def _say(self, message):
        if self.tell is not None:
            self.tell(message)
