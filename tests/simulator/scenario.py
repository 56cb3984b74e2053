"""One seed's pool: a storm of faults, then a calm in which every job must finish.

One seed in three is gentle. Its faults are those that must cost nothing, so each of its jobs has to
run exactly once.
"""

from collections import Counter

from kuntur.classad import ClassAd, parse
from kuntur.formats.config.sharing import SharingRules
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.slots import SlotKind, amounts, device_attribute, device_key
from simulator.network import Route
from simulator.referee import LICENCES, PROGRESS, Referee
from simulator.servers import Server
from simulator.users import Users
from simulator.workers import Worker
from simulator.world import Violation, World

SEEDS = 240  # that the tests run

_STORM_SECONDS = 45
_CALM_SECONDS = 2000
_OWNERS_POLICY = {
    "WANT_SUSPEND": "true",
    "SUSPEND": "TotalLoadAvg > 1",
    "CONTINUE": "TotalLoadAvg < 1",
    "PREEMPT": "TotalLoadAvg > 5",
}


class Failure(AssertionError):
    def __init__(self, seed, error, story):
        super().__init__(f"seed {seed}: {error}\n{story}\nseed {seed}: {error}")
        self.invariant = getattr(error, "invariant", None)


def run_seed(seed):
    """Returns counts of what happened. Raises a `Failure` with the seed and the job's story."""
    world = World(seed)
    try:
        return Scenario(world, is_gentle=seed % 3 == 0).run()
    except Violation as error:
        raise Failure(seed, error, world.story(error.job)) from None
    except Exception as error:
        latest = next((job for _, job, _ in reversed(world.notes) if job), None)
        raise Failure(seed, repr(error), world.story(latest)) from error


class Scenario:
    def __init__(self, world, *, is_gentle):
        self._world, self._chance, self._is_gentle = world, world.chance, is_gentle
        self._counts = Counter()
        self._is_over = False
        self._referee = referee = Referee(world)
        self._users = Users(world, referee, [600] if is_gentle else [20, 20, 30])
        self._servers = [Server(world, name, referee, _configure) for name in ("north", "south")]
        referee.servers.update((server.name, server) for server in self._servers)
        self._workers = [self._new_worker(number) for number in range(self._chance.randint(3, 6))]

    def run(self):
        world, chance = self._world, self._chance
        for server in self._servers:
            for latest in (3, 10, _STORM_SECONDS):
                self._users.plan_submit(server, self._most_nodes(server), chance.uniform(0, latest))
        self._watch_gangs()
        for _ in range(chance.randint(4, 24)):
            world.at(chance.uniform(1, _STORM_SECONDS), self._strike)
        world.at(_STORM_SECONDS, self._calm)
        while not self._is_over:
            world.step()
            self._referee.check_step()
        self._referee.check_end(is_gentle=self._is_gentle)
        return self._tally()

    def _most_nodes(self, server):
        """Of one core each, that its pool could hold."""
        workers = (worker for worker in self._workers if server.name in worker.routes)
        slots = (slot for worker in workers for slot in worker.settings.slots)
        return sum(1 if slot.kind is SlotKind.STATIC else slot.capacity["Cpus"] for slot in slots)

    def _watch_gangs(self):
        self._referee.gangs.check_second()
        self._world.later(1, self._watch_gangs)

    def _new_worker(self, number):
        """The first can run any job. Some share a hostname, and some serve only one server."""
        chance, is_first = self._chance, number == 0
        host, cpus = chance.choice(["node", f"node{number}"]), chance.choice([1, 2, 4])
        is_static = not is_first and chance.random() < 0.2
        slots = [
            self._new_slot(f"slot{slot}@{host}", is_static, 4 if is_first else cpus, is_first)
            for slot in range(1, 3 if is_static else 2)
        ]
        settings = Settings(host, f"<{host}>", tuple(slots), "/execute", 5, {}, ())
        servers = self._servers
        if not is_first and chance.random() < 0.2:
            servers = [chance.choice(servers)]
        delay, repeats = chance.choice([0.1, 1, 4]), chance.choice([0, 0.05, 0.3])
        routes = {s.name: [Route(self._world, delay, repeats) for _ in "ud"] for s in servers}
        return Worker(self._world, f"worker{number}", settings, servers, routes, self._referee)

    def _new_slot(self, name, is_static, cpus, has_gpus):
        kind = SlotKind.STATIC if is_static else SlotKind.PARTITIONABLE
        capacity = {"Cpus": cpus, "Memory": 4096, "Disk": 10**5}
        ad = ClassAd({"Name": name, "Machine": name.partition("@")[2], "SlotType": kind.value})
        ad.update(Requirements=parse("TARGET.RequestGPUs <= GPUs"), GPUs=0)
        for gpu in ("GPU-a", "GPU-b") if has_gpus else ():
            capacity |= {"GPUs": 2, device_key("GPUs", gpu): 1}
            ad[device_attribute("GPUs", gpu)] = {"Id": gpu}
        ad.update(amounts(capacity))
        policy = ClassAd()
        if not self._is_gentle and self._chance.random() < 0.2:
            ad["Rank"] = parse("TARGET.Favour")
        if not self._is_gentle and self._chance.random() < 0.4:
            policy.update({knob: parse(text) for knob, text in _OWNERS_POLICY.items()})
        return SlotSpec(name, kind, ad, capacity, policy)

    def _strike(self):
        harmless = [self._kill_server, self._kill_worker, self._partition, self._partition]
        harmless += [self._reset_link, self._stall, self._set_clock]
        costly = [self._cut_power, self._kill_starter, self._raise_load, self._drain]
        costly += [self._kill_node, self._raise_load, *[self._meddle] * 3]
        fault = self._chance.choice(harmless if self._is_gentle else harmless + costly)
        worker = self._chance.choice(self._workers)
        server = self._referee.servers[self._chance.choice(list(worker.routes))]
        seconds = self._chance.choice([0.2, 3, 12, 45]) * self._chance.uniform(0.7, 1.3)
        self._counts["faults"] += 1
        fault(server, worker, seconds)

    def _kill_server(self, server, _, seconds):
        """Now, or just before or just after its next commit."""

        def kill():
            self._world.note(None, server.name, "is killed")
            server.kill(silently=self._chance.random() < 0.3)
            self._world.later(seconds, server.start)

        if server.life is not None:
            if self._chance.random() < 0.3:
                kill()
            else:
                server.on_next_commit = kill, self._chance.random() < 0.5

    def _kill_worker(self, _, worker, seconds):
        self._world.note(None, worker.name, "is killed")
        worker.kill()
        self._world.later(seconds, worker.start)

    def _kill_starter(self, _, worker, seconds):
        self._world.note(None, worker.starter.name, "is killed")
        worker.kill_starter(min(seconds, 2))

    def _kill_node(self, _, worker, __):
        worker.starter.later(0, worker.starter.kill_a_node)

    def _cut_power(self, _, worker, seconds):
        self._world.note(None, worker.name, "loses power")
        worker.lose_power()
        self._world.later(seconds, worker.power_on)

    def _partition(self, server, worker, seconds):
        ways = self._chance.choice([(0, 1), (0, 1), (0,), (1,)])
        self._world.note(None, worker.name, "and", server.name, f"are parted {seconds:.1f} s", ways)
        for way in ways:
            worker.routes[server.name][way].block(seconds)

    def _reset_link(self, server, worker, _):
        self._world.note(None, worker.name, "loses its link to", server.name)
        worker.later(0, worker.hang_up, server.name)

    def _stall(self, server, worker, seconds):
        victim = self._chance.choice([server, worker])
        self._world.note(None, victim.name, f"is stopped for {seconds:.1f} s")
        victim.stall(seconds)

    def _set_clock(self, _, worker, __):
        worker.clock_error = self._chance.choice([0, 8, -8, 3600, -3600])
        self._world.note(None, f"the clock of {worker.name} is set {worker.clock_error} s off")

    def _raise_load(self, _, worker, seconds):
        worker.load = self._chance.choice([2.0, 9.0])
        self._world.note(None, f"the load of {worker.name} is {worker.load}")
        self._world.later(seconds, setattr, worker, "load", 0.0)

    def _drain(self, server, *_):
        server.later(0, self._users.drain, server)

    def _meddle(self, server, *_):
        server.later(0, self._users.meddle, server)

    def _calm(self):
        """No new fault comes. Those under way run their course."""
        world = self._world
        if world.is_stormy:
            world.is_stormy = False
            world.note(None, "the storm is over")
        for server in self._servers:
            server.on_next_commit = None
            server.later(0, self._users.set_free, server)
        self._is_over = (
            not self._users.waiting
            and all(server.life and server.disk.is_finished() for server in self._servers)
            and all(worker.is_empty() for worker in self._workers)
        )
        if world.now > _STORM_SECONDS + _CALM_SECONDS:
            rows = ((s.name, *job) for s in self._servers for job in s.disk.jobs.items())
            stuck = [(server, job) for server, job, row in rows if row.departure is None]
            stuck += [run.job for each in self._workers for run in each.starter.runs.values()]
            raise Violation(PROGRESS, "the pool does not come to rest", next(iter(stuck), None))
        world.later(5, self._calm)

    def _tally(self):
        counts = self._counts + self._referee.counts
        counts.update(steps=self._world.steps, jobs=len(self._referee.plans))
        runs = [run for runs in self._referee.runs.values() for run in runs]
        counts["starts"] = sum(not run.terms.attempt.node for run in runs)
        counts["gangs"] = len({run.job for run in runs if run.plan.nodes})
        counts["gangs' starts"] = sum(run.terms.attempt.node == 0 for run in runs)
        for server in self._servers:
            counts.update(f"ended by {t.cause.who}" for t in server.disk.tickets.values())
            logs = server.disk.events.values()
            counts.update(f"event {e.number:03}" for log in logs for e in log if e.number > 9)
        return counts


def _configure(scheduler):
    rules = SharingRules(halflife=60, limits={"licence": LICENCES}, reservation_seconds=10)
    scheduler.shares.configure(rules, "pool", is_shared=True)
