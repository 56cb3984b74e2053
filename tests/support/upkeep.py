"""A simulated pool that starts as a real server does, and can be asked why."""

import msgspec
from support.databases import open_store
from support.simulation import EPOCH, SimulatedPool

from kuntur.model.ids import Target
from kuntur.scheduler.admission import Identity
from kuntur.scheduler.explain.groups import explain
from kuntur.scheduler.scheduler import Scheduler
from kuntur.server.startup.revival import revive


class KeptPool(SimulatedPool):
    def start_server(self):
        self.store = open_store(self.folder)
        identity = Identity(self.store.pool_id, self.store.epoch, "server", "<server>", "domain")
        now = EPOCH + self.clock
        self.scheduler = revive(self.store, lambda stored: Scheduler(identity, stored, now, 1))
        self._server_started = self.clock

    def why(self, job):
        """All the words of the answer."""
        target = Target(job, None) if isinstance(job, int) else Target(*job)
        answers = self._drive(explain(self.scheduler, self.store.archive, [target]))
        return str(msgspec.to_builtins(answers))
