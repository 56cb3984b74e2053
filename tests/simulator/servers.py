"""The real scheduler, in a stand-in for the server's process."""

from kuntur.protocol import link
from kuntur.scheduler.admission import Identity
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.workers.contacts import StaleLink
from simulator.disk import Disk
from simulator.world import EPOCH, Process

_WORK_IN_A_TURN = 40
_BULKY = link.Offer | link.Describe | link.Go


class Server(Process):
    def __init__(self, world, name, referee, configure):
        super().__init__(world, name)
        self.disk = Disk()
        self.clock_error = world.chance.uniform(-100, 100)
        self.on_next_commit = None  # a fault, and whether it strikes before the commit
        self.links = {}
        self._referee = referee
        self._configure = configure
        self._rate = world.chance.uniform(0.99, 1.01)
        self.start()

    def date(self):
        return EPOCH + self.world.now + self.clock_error

    @property
    def scheduler(self):
        """With its clocks set. What it then decides is committed soon after."""
        self._scheduler.set_time(self.date(), (self.world.now - self._started) * self._rate)
        if not self._turn_is_due:
            self._turn_is_due = True
            self.later(0.05 if self.world.happens(0.1) else 0.001, self._due_turn)
        return self._scheduler

    def start(self):
        if self.life is not None:
            return
        self.be_born()
        self.world.note(None, self.name, "starts")
        stored = self.disk.load()
        identity = Identity(self.name, self.disk.epoch, self.name, f"<{self.name}>", "pool")
        self._scheduler = Scheduler(identity, stored, self.date(), 5)
        self._started, self._turn_is_due = self.world.now, False
        self._configure(self.scheduler)
        gangs = [cluster.gang for cluster in stored.clusters if cluster.gang]
        self._discard_abandoned([*stored.jobs, *(node for gang in gangs for node in gang.nodes)])
        self.later(self.world.chance.random(), self._tick)

    def kill(self, *, silently):
        """A machine that loses power closes no connection."""
        for each in [] if silently else self.links:
            each.down.send(None)
        self.life, self.links, self.on_next_commit = None, {}, None

    def accept(self, new):
        self.links[new] = None
        return self.scheduler.accept(new.worker.address)

    def hear(self, source, messages):
        if source not in self.links:
            return
        scheduler = self.scheduler
        for message in messages or ():
            if hasattr(message, "attempt"):
                self._referee.heard(self, source.worker, message)
            if source.peer is not None:
                scheduler.receive(source.peer, message)
                continue
            try:
                source.peer = scheduler.connect(message, source.origin)
            except StaleLink:
                self._close(source)
                return
        if messages is None:
            self._close(source)

    def is_linked(self, each):
        return each in self.links and each.peer and self._scheduler.roster.is_linked(each.peer)

    def turn(self):
        scheduler = self._scheduler
        for _ in range(_WORK_IN_A_TURN):
            if scheduler.has_work():
                scheduler.work()
        changes = scheduler.take_changes()
        if changes.has_records():
            fault, is_before = self.on_next_commit or (None, False)
            if not is_before:
                self.commit(changes)
            if fault:
                fault()
                return
            self._referee.check_memory(self, scheduler)
        self.carry_out(changes)
        if scheduler.has_work():
            _ = self.scheduler

    def commit(self, changes):
        self._referee.check_commit(self, changes)
        self.disk.commit(changes)

    def carry_out(self, changes):
        if changes.messages:
            for each in self.links:
                if messages := [m for target, m in changes.messages if target is each.peer]:
                    self._send(each, messages)
        for attempt, renames in changes.publish:
            self.later(self.world.chance.uniform(0.001, 0.3), self._publish, attempt, renames)
        for rename in changes.discard:
            self.disk.files.pop(rename.staged, None)

    def _send(self, target, messages):
        for message in messages:
            if attempt := getattr(message, "attempt", None):
                self._referee.check_order(self, message)
                shown = type(message).__name__ if isinstance(message, _BULKY) else message
                if isinstance(message, link.Offer):
                    shown = f"{shown} of attempt {attempt}, tentative={message.tentative}"
                self.world.note(
                    self._referee.name_of(self, attempt.job), target.worker.name, "is sent", shown
                )
        target.down.send(messages)

    def _due_turn(self):
        _ = self.scheduler
        self._turn_is_due = False
        self.turn()

    def _tick(self):
        self.scheduler.tick()
        for each in [each for each in self.links if each.peer and not self.is_linked(each)]:
            self._close(each)
        self.later(1, self._tick)

    def _close(self, each):
        del self.links[each]
        each.down.send(None)
        if each.peer is not None:
            self.scheduler.disconnect(each.peer)

    def _publish(self, attempt, renames):
        for rename in renames:
            if rename.staged in self.disk.files:  # or else an earlier server got this far
                self.disk.files[rename.target] = self.disk.files.pop(rename.staged)
        self.scheduler.attempts.published(attempt, None)

    def _discard_abandoned(self, jobs):
        committed = {each.staged for job in jobs if job.attempt for each in job.attempt.outputs}
        for name in [name for name in self.disk.files if name.startswith(".")]:
            if name not in committed:
                del self.disk.files[name]
