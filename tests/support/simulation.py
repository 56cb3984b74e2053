"""The real scheduler, machines and store, wired together on a made-up clock.

Only the starter and the links are stand-ins. A job's ad says how its program behaves: `RunsFor`
seconds, then `ExitsWith`; with `IgnoresSignals` it has to be killed; it takes `UsesMemory` MiB.
The first two may be expressions, as of `Node` in a parallel job.
"""

import math
from collections import Counter
from dataclasses import dataclass

import msgspec
from support.databases import open_store

from kuntur.classad import ClassAd, parse, parse_ads
from kuntur.machine.machine import Machine
from kuntur.machine.peers import Badge
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import OUT_OF_MEMORY, HoldCode
from kuntur.model.slots import SlotKind, amounts, device_attribute, device_key
from kuntur.model.tickets import Blame, Cause, Exit, Who
from kuntur.protocol import api, link, starter
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.admission import Identity, NewCluster
from kuntur.scheduler.changes import Batch
from kuntur.scheduler.explain.groups import explain
from kuntur.scheduler.scheduler import Scheduler

EPOCH = 1_800_000_000
DEFAULT_JOB = {
    "Cmd": "/bin/job",
    "Iwd": "/home/user",
    "JobUniverse": 5,
    "ShouldTransferFiles": "NO",
    "RequestCpus": 1,
    "RequestMemory": 128,
    "RequestDisk": 1024,
    "Requirements": parse("TARGET.Disk >= RequestDisk && TARGET.Memory >= RequestMemory"),
    "RunsFor": 10,
    "ExitsWith": 0,
}
_over_the_link = {
    "up": Decoder(list[link.FromWorker]),
    "down": Decoder(list[link.ToWorker]),
}


def _job_of(ad):
    return JobId(ad["ClusterId"], ad["ProcId"])


def _target_of(job):
    """A number stands for a whole cluster."""
    return Target(job, None) if isinstance(job, int) else Target(*job)


def _strings(data):
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        return [text for member in data for text in _strings(member)]
    return [data] if isinstance(data, str) else []


@dataclass
class Process:
    launch: starter.Launch
    ad: ClassAd
    started_at: float
    ends_at: float
    exit: Exit
    cause: Cause | None = None
    paused: bool = False
    pause_note: str = ""
    ended: starter.Ended | None = None


class SimulatedStarter:
    def __init__(self, pool):
        self.pool = pool
        self.processes = {}
        self.told = []
        self.leases_since = {}
        self.cleaning = []
        self.slow_to_clean = False
        self.fault = None  # a Blame, to fail every launch with

    def running(self):
        return [process for process in self.processes.values() if process.ended is None]

    def holdings(self):
        held = [
            starter.Holding(key, p.launch.note, p.started_at, p.ended, p.paused, p.pause_note)
            for key, p in self.processes.items()
        ]
        return starter.Holdings(starter.VERSION, held)

    def handle(self, message):
        now = self.pool.clock
        match message:
            case starter.Launch() if self.fault:
                self.fail(message)
            case starter.Launch(key=key):
                (ad,) = parse_ads(message.files[".job.ad"])
                ending, runs_for = Exit(code=ad.evaluate("ExitsWith")), ad.evaluate("RunsFor")
                self.processes[key] = Process(message, ad, now, now + runs_for, ending)
                self.pool.servers[message.lessor].starts[_job_of(ad)] += ad.get("Node", 0) == 0
                self.told.append(starter.Started(key, now))
            case starter.Stop(key=key) if (
                process := self.processes.get(key)
            ) and not process.ended:
                process.paused = False
                stubborn = process.ad.get("IgnoresSignals")
                process.cause = process.cause or message.cause
                process.ends_at = min(process.ends_at, now + message.grace * bool(stubborn))
                process.exit = Exit(signal=9) if stubborn else Exit(code=0)
            case starter.Pause(key=key) if (
                process := self.processes.get(key)
            ) and not process.cause:
                process.paused, process.pause_note = message.paused, message.note
            case starter.Renew(since=since, lessor=lessor):
                self.leases_since[lessor] = since
            case starter.Release(key=key):
                self.processes.pop(key, None)
                self.cleaning.append(key)

    def fail(self, launch):
        cause = Cause(
            Who.SETUP, "cannot make the sandbox", self.fault, HoldCode.FailedToCreateProcess
        )
        self.told.append(starter.Ended(launch.key, self.pool.clock, cause))

    def tick(self):
        for process in self.running():
            process.ends_at += process.paused
            limit, used = process.launch.limits.memory_mib, process.ad.get("UsesMemory", 0)
            if limit is not None and used > limit:
                process.ends_at, process.exit = self.pool.clock, Exit(signal=9)
                process.cause = Cause(
                    Who.KERNEL, "memory", Blame.JOB, HoldCode.JobOutOfResources, OUT_OF_MEMORY
                )

    def step(self):
        now = self.pool.clock
        for process in self.running():
            key = process.launch.key
            if now > self.leases_since[process.launch.lessor] + process.launch.lease:
                self.handle(starter.Stop(key, Cause(Who.LEASE, "lease", Blame.UNCLEAR), 9, 0))
            if now >= process.ends_at:
                process.ended = starter.Ended(key, now, process.cause, process.exit)
                self.told.append(process.ended)
        if not self.slow_to_clean:
            self.told += map(starter.Cleaned, self.cleaning)
            self.cleaning = []


class SimulatedWorker:
    def __init__(self, pool, name, capacity, attributes, policy, kind, remote):
        ad = ClassAd(
            {"Name": f"slot1@{name}", "Machine": name, "Requirements": True, "SlotType": kind.value}
        )
        ad.update(amounts(capacity) | attributes)
        expressions = ClassAd({knob: parse(text) for knob, text in policy.items()})
        slot = SlotSpec(f"slot1@{name}", kind, ad, capacity, expressions)
        variables = {"GPUs": ("CUDA_VISIBLE_DEVICES",)}
        self.settings = Settings(name, f"<{name}>", (slot,), "/execute", 600, {}, (), 1, variables)
        self.pool = pool
        self.capacity = capacity
        self.starter = SimulatedStarter(pool)
        self.badge = Badge(name, f"secret{len(pool.workers)}", "boot")
        self.address = f"<10.0.0.{len(pool.workers) + 1}:0>" if remote else None
        self.drains = {}
        self.links = {}  # by server: its `Worker`, while they are connected
        self.partitioned = set()  # the servers to and from which everything is silently lost
        self.reachable = True
        self.clock_error = 0
        self.load = 0.0
        self.restart()

    @property
    def link(self):
        return self.links.get(self.pool.key)

    def restart(self):
        """As after `kill -9`: the starter and its jobs go on."""
        self.hang_up()
        self.machine = Machine(self.settings, self.badge, self.drains)
        self.starter.told = [self.starter.holdings()]

    def reboot(self):
        self.starter = SimulatedStarter(self.pool)
        self.badge = self.badge._replace(boot=f"{self.badge.boot}+"[-50:])
        self.restart()

    def hang_up(self, *servers):
        for key in servers or list(self.links):
            if (worker := self.links.pop(key, None)) is not None:
                self.machine.server_lost(key)
                if (scheduler := self.pool.servers[key].scheduler) is not None:
                    scheduler.disconnect(worker)

    def cut_off(self):
        self.reachable = False
        self.hang_up()

    def step(self):
        """Do all that can be done now, and say whether there was anything."""
        self.machine.set_time(EPOCH + self.pool.clock + self.clock_error, self.pool.clock)
        self.starter.step()
        told, self.starter.told = self.starter.told, []
        for message in told:
            self.machine.from_starter(message)
        outbox = self.machine.take_outbox()
        self.drains = self.drains if outbox.drains is None else outbox.drains
        for message in outbox.to_starter:
            self.starter.handle(message)
        for key in outbox.silent:
            self.links.pop(key, None)  # the server has to notice by itself
        for key, server in self.pool.servers.items():
            if server.scheduler is not None and key not in self.partitioned:
                self._talk(key, server.scheduler, outbox.to_server.get(key, []))
        return bool(told or outbox.to_starter or outbox.to_server)

    def _talk(self, key, scheduler, messages):
        if key in self.links and scheduler.roster.is_linked(self.links[key]):
            for message in _over_the_link["up"](encode(messages)):
                scheduler.receive(self.links[key], message)
        elif self.reachable:
            (hello,) = _over_the_link["up"](encode([self.machine.hello(key)]))
            self.links[key] = scheduler.connect(hello, scheduler.accept(self.address))


class SimulatedPool:
    """One server. Those made by `add_server` share its clock and its workers."""

    def __init__(self, folder, first=None):
        self.folder = folder
        self.servers = first.servers if first else {}
        self.workers = first.workers if first else []
        self._time = first._time if first else [0.0]
        self.key = f"server{len(self.servers)}"
        self.servers[self.key] = self
        self.starts = Counter()
        self.steps = 0
        self.start_server()

    @property
    def clock(self):
        return self._time[0]

    @clock.setter
    def clock(self, seconds):
        self._time[0] = seconds

    def add_server(self):
        folder = self.folder / f"server{len(self.servers)}"
        folder.mkdir(exist_ok=True)
        server = SimulatedPool(folder, self)
        self.settle()
        return server

    def start_server(self):
        self.store = open_store(self.folder)
        identity = Identity(self.store.pool_id, self.store.epoch, "server", "<server>", "domain")
        self.scheduler = Scheduler(identity, self.store.load(), EPOCH + self.clock, 1)
        self._server_started = self.clock

    def crash_server(self):
        """What it had not committed is lost."""
        self.scheduler = None
        self.store.close()
        for worker in self.workers:
            worker.hang_up(self.key)

    def add_worker(
        self,
        cpus=1,
        memory=4096,
        disk=10**6,
        gpus=None,
        policy=None,
        static=False,
        remote=False,
        name=None,
        **attributes,
    ):
        """`gpus` gives each GPU's properties by its id, and `policy` each knob's text.

        A `remote` worker is as one that joined over the network; any other is a personal pool's.
        """
        capacity = {"Cpus": cpus, "Memory": memory, "Disk": disk}
        for device, properties in (gpus or {}).items():
            capacity |= {"GPUs": len(gpus), device_key("GPUs", device): 1}
            attributes[device_attribute("GPUs", device)] = {"Id": device} | properties
        kind = SlotKind.STATIC if static else SlotKind.PARTITIONABLE
        name = name or f"worker{len(self.workers)}"
        worker = SimulatedWorker(self, name, capacity, attributes, policy or {}, kind, remote)
        self.workers.append(worker)
        self.settle()
        return worker

    def submit(self, count=1, each=None, owner="user", **attributes):
        """Queue `count` jobs, or one for each dict of own attributes. Returns their ids."""
        own = [ClassAd(ad).to_wire() for ad in each or [{}] * count]
        cluster = self.scheduler.admission.reserve()
        batches = [
            Batch(cluster, first, encode(api.JobsLine(own[first : first + 3])))
            for first in range(0, len(own), 3)
        ]
        new = NewCluster(cluster, ClassAd(DEFAULT_JOB | attributes), batches, len(own))
        self.scheduler.admission.submit(f"submission{cluster}", owner, [new])
        self.settle()
        return [JobId(cluster, proc) for proc in range(len(own))]

    def submit_gang(self, *counts, each=None, **attributes):
        """A parallel job with a proc for each count of nodes. Returns the procs' ids."""
        procs = [
            {"MinHosts": count, "MaxHosts": count} | own
            for count, own in zip(counts, each or [{}] * len(counts), strict=True)
        ]
        return self.submit(each=procs, **{"JobUniverse": 11} | attributes)

    def act(self, action, *jobs, constraint=None, **options):
        targets = list(map(_target_of, jobs))
        request = api.Act(action=action, **options)
        condition = constraint and parse(constraint)
        return self._drive(self.scheduler.actions.act(targets, condition, request, "user"))

    def edit(self, job, **attributes):
        steps = self.scheduler.actions.edit([_target_of(job)], None, ClassAd(attributes))
        return self._drive(steps)

    def steps_of_why(self, *jobs):
        return explain(self.scheduler, self.store.archive, list(map(_target_of, jobs)))

    def explanations(self, *jobs):
        return self._drive(self.steps_of_why(*jobs))

    def why_one(self, job):
        """The explanation, and all its words as one text."""
        (answer,) = self.explanations(job)
        return answer, "\n".join(_strings(msgspec.to_builtins(answer)))

    def _drive(self, steps):
        try:
            while True:
                next(steps)
        except StopIteration as end:
            self.settle()
            return end.value

    def exchange(self):
        """One round of messages. Says whether there may be more."""
        busy, servers = False, self._running_servers()
        for worker in self.workers:
            busy |= worker.step()
        for server in servers:
            busy |= server.take_turn()
        return busy

    def take_turn(self):
        while self.scheduler.has_work():
            self.scheduler.work()
            self.steps += 1
        changes = self.scheduler.take_changes()
        if changes.has_records():
            self.store.commit(changes)
        for target, message in changes.messages:
            for worker in self.workers:
                if worker.links.get(self.key) is target and self.key not in worker.partitioned:
                    worker.machine.from_server(self.key, *_over_the_link["down"](encode([message])))
        return bool(changes)

    def _running_servers(self):
        """With their clocks set."""
        servers = [server for server in self.servers.values() if server.scheduler is not None]
        for server in servers:
            server.scheduler.set_time(EPOCH + self.clock, self.clock - server._server_started)
        return servers

    def settle(self):
        for _ in range(2000):
            if not self.exchange():
                return
            self.check_invariants()
        raise AssertionError("the pool spins, though no time passes")

    def advance(self, seconds):
        for _ in range(math.ceil(seconds)):
            self.tick()
            self.settle()

    def seconds_until_start(self, job, most):
        for waited in range(most + 1):
            if self.starts[job]:
                return waited
            self.advance(1)
        raise AssertionError(f"{job} starves: {self.why_one(job)[1]}")

    def tick(self):
        self.clock += 1
        for server in self._running_servers():
            server.scheduler.tick()
        for worker in self.workers:
            worker.machine.set_time(EPOCH + self.clock + worker.clock_error, self.clock)
            worker.starter.tick()
            worker.machine.tick()
            if worker.machine.is_poll_due():
                worker.machine.poll({"TotalLoadAvg": worker.load})

    def check_invariants(self):
        running = Counter()
        for worker in self.workers:
            ads = [process.ad for process in worker.starter.running()]
            running.update(
                (p.launch.lessor, _job_of(p.ad), p.ad.get("Node")) for p in worker.starter.running()
            )
            for name, amount in amounts(worker.capacity).items():
                assert sum(ad.get(f"{name}Provisioned", 0) for ad in ads) <= amount, (
                    f"{name} overbooked"
                )
            gpus = [
                gpu for ad in ads if "AssignedGPUs" in ad for gpu in ad["AssignedGPUs"].split(",")
            ]
            assert len(gpus) == len(set(gpus)), f"a GPU is shared: {gpus}"
        for (server, job, _), copies in running.items():
            assert copies == 1, f"{job} runs twice:\n{self.servers[server].story(job)}"

    def running(self):
        processes = [process for worker in self.workers for process in worker.starter.running()]
        return sorted(_job_of(p.ad) for p in processes if p.launch.lessor == self.key)

    def nodes(self, cluster):
        """The processes of a parallel job that run now, by node."""
        processes = [process for worker in self.workers for process in worker.starter.running()]
        ours = (p for p in processes if p.launch.lessor == self.key and "Node" in p.ad)
        return dict(sorted((p.ad["Node"], p) for p in ours if p.ad["ClusterId"] == cluster))

    def ad(self, job):
        if queued := self.scheduler.queue.find(job):
            return queued.ad
        ((_, ad),) = self.store.archive.history([Target(*job)])
        return ad

    def progress(self, cluster):
        targets = [Target(cluster, None)]
        return self.scheduler.tally.progress(targets, self.store.archive.count_ended)

    def events(self, job):
        found, cursor = [], 0
        while cursor is not None:
            page, cursor = self.store.archive.events_after(cursor, [Target(*job)])
            found += page
        return found

    def event_numbers(self, job):
        return [event.number for event in self.events(job)]

    def tickets(self, job):
        return self.store.archive.tickets_of(job)

    def changes(self, job):
        """What the slot of the job's first attempt went through."""
        return [moment.what for moment in self.tickets(job)[0].moments]

    def story(self, job):
        return "\n".join(map(repr, [*self.events(job), *self.tickets(job)]))
