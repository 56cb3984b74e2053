"""The real machine, in a stand-in for the worker's process and its computer."""

from collections import deque

from kuntur.machine.claims import Cancel
from kuntur.machine.machine import Machine
from kuntur.machine.peers import Badge
from simulator.network import Link
from simulator.starters import Starter
from simulator.transfers import Transfer
from simulator.world import EPOCH, Process


class Worker(Process):
    def __init__(self, world, name, settings, servers, routes, referee):
        super().__init__(world, name)
        self.settings = settings
        self.routes = routes  # by server: the way there, and the way back
        self.address = f"<{name}>"
        self.clock_error = world.chance.choice([0, 0, 8, -8, 3600, -3600])
        self._flushes = 0
        self.load = 0.0
        self.has_power = False
        self._servers = servers
        self._referee = referee
        self._rate = world.chance.uniform(0.99, 1.01)
        self._drains = {}
        self._links = {}
        self._boots = 0
        self.starter = Starter(self, referee)
        self.power_on()

    def boot_clock(self, when=None):
        return 30 + ((self.world.now if when is None else when) - self._booted_at) * self._rate

    @property
    def machine(self):
        """With its clocks set. What it then decides is carried out soon after."""
        self._machine.set_time(EPOCH + self.world.now + self.clock_error, self.boot_clock())
        if not self._flush_is_due:
            self._flush_is_due = True
            self.later(0.0005, self._due_flush)
        return self._machine

    def is_empty(self):
        return self.life is not None and self._machine.is_empty() and not self.starter.runs

    def is_in_touch(self, server):
        link, now = self._links.get(server.name), self.world.now
        is_stalled = max(self.stopped_until, server.stopped_until) > now
        is_parted = any(route.is_blocked() for route in self.routes[server.name])
        return link is not None and not (is_stalled or is_parted) and server.is_linked(link)

    def power_on(self):
        if not self.has_power:
            self.has_power, self._booted_at = True, self.world.now
            self._boots += 1
            self.starter.start()
            self.start()

    def lose_power(self):
        self.has_power, self.life, self._links = False, None, {}
        self.starter.lose_power()

    def start(self):
        if self.life is not None or not self.has_power:
            return
        self.be_born()
        self.world.note(None, self.name, "starts")
        badge = Badge(self.settings.name, f"secret of {self.name}", f"boot {self._boots}")
        self._machine = Machine(self.settings, badge, self._drains)
        self._flush_is_due, self._transfers, self._to_starter = False, {}, None
        self.machine.serve([server.name for server in self._servers])
        self.machine.poll({"TotalLoadAvg": self.load})
        self._meet_starter()
        self.later(self.world.chance.random(), self._tick)

    def kill(self):
        for each in self._links.values():
            each.up.send(None)
        self.life, self._links, self.starter.tell = None, {}, None

    def kill_starter(self, seconds):
        if self.starter.life is not None:
            self.starter.kill()
            self.world.later(seconds, self._replace_starter, self._boots)
            self.later(0.001, self._notice_starter)

    def hang_up(self, server):
        if (each := self._links.pop(server, None)) is not None:
            each.up.send(None)
            self.machine.server_lost(server)

    def hear(self, source, messages):
        server = source.server.name
        if self._links.get(server) is not source:
            return
        for message in messages or ():
            self.machine.from_server(server, message)
        if messages is None:
            self.hang_up(server)

    def transfer_ended(self, key, problem):
        del self._transfers[key]
        if problem is None:
            self.machine.transferred(key, None, {})
        else:
            self.machine.transfer_broke(key, problem)

    def _replace_starter(self, boots):
        if self.has_power and boots == self._boots:
            self.starter.start()

    def _notice_starter(self):
        if self.starter.tell is None:
            self._lose_starter()

    def _lose_starter(self):
        self._to_starter = None
        for server in list(self._links):
            self.hang_up(server)

    def _meet_starter(self):
        starter = self.starter
        if starter.life is None or starter.tell is not None:
            return
        self._lose_starter()
        orders = self._to_starter = deque()

        def hear(message):
            if self._to_starter is orders:
                self.machine.from_starter(message)

        starter.tell = lambda message: self.later(0.001, hear, message)
        self.machine.from_starter(starter.holdings())

    def _tell_starter(self, connection, messages):
        """Of a worker that has died, it reads what it can until the next one connects."""
        if self.starter.tell in (connection, None):
            for message in messages:
                self.starter.handle(message)

    def _tick(self):
        machine = self.machine
        machine.tick()
        if machine.is_poll_due():
            machine.poll({"TotalLoadAvg": self.load})
        self._meet_starter()
        for server in self._servers:
            if server.name not in self._links:
                self.later(self.world.chance.uniform(0.01, 0.9), self._dial, server)
        self.later(1, self._tick)

    def _dial(self, server):
        is_cut_off = any(route.is_blocked() for route in self.routes[server.name])
        is_deaf = server.life is None or server.stopped_until > self.world.now
        if not (is_cut_off or is_deaf or server.name in self._links or self._to_starter is None):
            self._flush()
            link = self._links[server.name] = Link(self, server)
            link.up.send([self.machine.hello(server.name)])

    def _due_flush(self):
        _ = self.machine
        self._flush_is_due = False
        self._flush()

    def _flush(self):
        outbox, self._flushes = self._machine.take_outbox(), self._flushes + 1
        if outbox.drains is not None:
            self._drains = outbox.drains
        if outbox.to_starter and self._to_starter is not None and self.starter.tell is not None:
            self.starter.later(0.002, self._tell_starter, self.starter.tell, outbox.to_starter)
        for server, messages in outbox.to_server.items():
            if server in self._links:
                self._links[server].up.send(messages)
        for order in outbox.transfers:
            if isinstance(order, Cancel):
                if order.key in self._transfers:
                    self.later(0.01, self._transfers[order.key].cancel)
            elif link := self._links.get(order.terms.server):
                self._transfers[order.key] = Transfer(self, link, order)
            else:
                self.machine.transfer_broke(order.key, "there is no link")
        for server in outbox.silent:
            self.hang_up(server)
        if self._machine.early_offers():
            self._referee.counts["waits for room"] += 1
            self.later(0.025, self._remind, self._flushes)

    def _remind(self, flushes):
        if flushes == self._flushes:
            _ = self.machine
