"""The real scheduler, machines and store, wired together on a made-up clock.

Only the starter and the links are stand-ins. A job's ad says how its program behaves: `RunsFor`
seconds, then `ExitsWith`; with `IgnoresSignals` it has to be killed; it takes `UsesMemory` MiB.
"""

import math
from collections import Counter
from dataclasses import dataclass

from kuntur.classad import ClassAd, parse, parse_ads
from kuntur.machine.machine import Machine
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import OUT_OF_MEMORY, HoldCode
from kuntur.model.slots import SlotKind, amounts, device_attribute, device_key
from kuntur.model.tickets import Blame, Cause, Exit, Who
from kuntur.protocol import api, link, starter
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.admission import Identity, NewCluster
from kuntur.scheduler.changes import Batch
from kuntur.scheduler.scheduler import Scheduler
from kuntur.server.store import Store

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


@dataclass
class Process:
    launch: starter.Launch
    ad: ClassAd
    started_at: float
    ends_at: float
    exit: Exit
    cause: Cause | None = None
    paused: bool = False
    ended: starter.Ended | None = None


class SimulatedStarter:
    def __init__(self, pool):
        self.pool = pool
        self.processes = {}
        self.told = []
        self.leases_since = pool.clock
        self.cleaning = []
        self.slow_to_clean = False
        self.fault = None  # a Blame, to fail every launch with

    def running(self):
        return [process for process in self.processes.values() if process.ended is None]

    def holdings(self):
        held = [
            starter.Holding(
                key, process.launch.note, process.started_at, process.ended, process.paused
            )
            for key, process in self.processes.items()
        ]
        return starter.Holdings(starter.VERSION, held)

    def handle(self, message):
        now = self.pool.clock
        match message:
            case starter.Launch() if self.fault:
                self.fail(message)
            case starter.Launch(key=key):
                (ad,) = parse_ads(message.files[".job.ad"])
                ending = Exit(code=ad.evaluate("ExitsWith"))
                self.processes[key] = Process(message, ad, now, now + ad["RunsFor"], ending)
                self.pool.starts[JobId(ad["ClusterId"], ad["ProcId"])] += 1
                self.told.append(starter.Started(key, now))
            case starter.Stop(key=key) if (
                process := self.processes.get(key)
            ) and not process.ended:
                process.paused = False
                stubborn = process.ad.get("IgnoresSignals")
                process.cause = process.cause or message.cause
                process.ends_at = min(process.ends_at, now + message.grace * bool(stubborn))
                process.exit = Exit(signal=9) if stubborn else Exit(code=0)
            case starter.Pause(key=key, paused=paused):
                self.processes[key].paused = paused
            case starter.Renew(since=since):
                self.leases_since = since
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
            if now > self.leases_since + process.launch.lease:
                self.handle(starter.Stop(key, Cause(Who.LEASE, "lease", Blame.UNCLEAR), 9, 0))
            if now >= process.ends_at:
                process.ended = starter.Ended(key, now, process.cause, process.exit)
                self.told.append(process.ended)
        if not self.slow_to_clean:
            self.told += map(starter.Cleaned, self.cleaning)
            self.cleaning = []


class SimulatedWorker:
    def __init__(self, pool, name, capacity, attributes, policy, kind):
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
        self.link = None  # the server's `Worker`, while they are connected
        self.reachable = True
        self.clock_error = 0
        self.load = 0.0
        self.restart()

    def restart(self):
        """As after `kill -9`: the starter and its jobs go on."""
        self.hang_up()
        self.machine = Machine(self.settings)
        self.starter.told = [self.starter.holdings()]

    def reboot(self):
        self.starter = SimulatedStarter(self.pool)
        self.restart()

    def hang_up(self):
        if self.link is not None:
            self.machine.server_lost()
            if self.pool.scheduler is not None:
                self.pool.scheduler.disconnect(self.link)
        self.link = None

    def cut_off(self):
        self.reachable = False
        self.hang_up()

    def step(self):
        """Do all that can be done now, and say whether there was anything."""
        scheduler = self.pool.scheduler
        self.machine.set_time(EPOCH + self.pool.clock + self.clock_error, self.pool.clock)
        self.starter.step()
        told, self.starter.told = self.starter.told, []
        for message in told:
            self.machine.from_starter(message)
        outbox = self.machine.take_outbox()
        for message in outbox.to_starter:
            self.starter.handle(message)
        if self.link is not None:
            for message in _over_the_link["up"](encode(outbox.to_server)):
                scheduler.receive(self.link, message)
        elif self.reachable and scheduler is not None:
            self.link = scheduler.connect(self.machine.hello())
        return bool(told or outbox.to_starter or outbox.to_server)


class SimulatedPool:
    def __init__(self, folder):
        self.folder = folder
        self.clock = 0.0
        self.workers = []
        self.starts = Counter()
        self.steps = 0
        self.start_server()

    def start_server(self):
        self.store = Store(self.folder / "queue.db")
        identity = Identity(self.store.pool_id, self.store.epoch, "server", "<server>", "domain")
        self.scheduler = Scheduler(identity, self.store.load(), EPOCH + self.clock, 1)
        self._server_started = self.clock

    def crash_server(self):
        """What it had not committed is lost."""
        self.scheduler = None
        self.store.close()
        for worker in self.workers:
            worker.hang_up()

    def add_worker(
        self, cpus=1, memory=4096, disk=10**6, gpus=None, policy=None, static=False, **attributes
    ):
        """`gpus` gives each GPU's properties by its id, and `policy` each knob's text."""
        capacity = {"Cpus": cpus, "Memory": memory, "Disk": disk}
        for device, properties in (gpus or {}).items():
            capacity |= {"GPUs": len(gpus), device_key("GPUs", device): 1}
            attributes[device_attribute("GPUs", device)] = {"Id": device} | properties
        kind = SlotKind.STATIC if static else SlotKind.PARTITIONABLE
        worker = SimulatedWorker(
            self, f"worker{len(self.workers)}", capacity, attributes, policy or {}, kind
        )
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

    def act(self, action, *jobs, constraint=None, **options):
        targets = [Target(job, None) if isinstance(job, int) else Target(*job) for job in jobs]
        request = api.Act(action=action, **options)
        condition = constraint and parse(constraint)
        return self._drive(self.scheduler.actions.act(targets, condition, request, "user"))

    def edit(self, job, **attributes):
        target = Target(job, None) if isinstance(job, int) else Target(*job)
        return self._drive(self.scheduler.actions.edit([target], None, ClassAd(attributes)))

    def _drive(self, steps):
        try:
            while True:
                next(steps)
        except StopIteration as end:
            self.settle()
            return end.value

    def exchange(self):
        """One round of messages. Says whether there may be more."""
        busy = False
        if self.scheduler is not None:
            self.scheduler.set_time(EPOCH + self.clock, self.clock - self._server_started)
        for worker in self.workers:
            busy |= worker.step()
        if self.scheduler is None:
            return busy
        while self.scheduler.has_work():
            self.scheduler.work()
            self.steps += 1
        changes = self.scheduler.take_changes()
        if changes.has_records():
            self.store.commit(changes)
        for target, message in changes.messages:
            for worker in self.workers:
                if worker.link is target:
                    worker.machine.from_server(*_over_the_link["down"](encode([message])))
        return busy or bool(changes)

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

    def tick(self):
        self.clock += 1
        if self.scheduler is not None:
            self.scheduler.set_time(EPOCH + self.clock, self.clock - self._server_started)
            self.scheduler.tick()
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
            running.update(JobId(ad["ClusterId"], ad["ProcId"]) for ad in ads)
            for name, amount in amounts(worker.capacity).items():
                assert sum(ad.get(f"{name}Provisioned", 0) for ad in ads) <= amount, (
                    f"{name} overbooked"
                )
            gpus = [
                gpu for ad in ads if "AssignedGPUs" in ad for gpu in ad["AssignedGPUs"].split(",")
            ]
            assert len(gpus) == len(set(gpus)), f"a GPU is shared: {gpus}"
        for job, copies in running.items():
            assert copies == 1, f"{job} runs twice:\n{self.story(job)}"

    def running(self):
        ads = [process.ad for worker in self.workers for process in worker.starter.running()]
        return sorted(JobId(ad["ClusterId"], ad["ProcId"]) for ad in ads)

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
