"""What people do to a pool: submit jobs, change their minds, and in the end set all free."""

from kuntur.classad import ClassAd, parse
from kuntur.model.ids import JobId, Target
from kuntur.protocol import api, link
from kuntur.protocol.codec import encode
from kuntur.scheduler.admission import NewCluster
from kuntur.scheduler.changes import Batch
from simulator.starters import Plan

_JOB = {
    "Cmd": "/bin/job",
    "Iwd": "/home/user",
    "Out": "out",
    "JobUniverse": 5,
    "RequestDisk": 1024,
    "JobMaxVacateTime": 3,
    "Requirements": parse("TARGET.Disk >= RequestDisk && TARGET.Memory >= RequestMemory"),
}
_ACTIONS = ("hold", "hold", "release", "remove", "vacate", "suspend", "continue")


class Users:
    def __init__(self, world, referee, leases):
        self.waiting = 0  # submits that are not yet acknowledged
        self._world = world
        self._referee = referee
        self._leases = leases

    def plan_submit(self, server, when):
        self.waiting += 1
        self._world.at(when, self._submit, server)

    def meddle(self, server):
        chance = self._world.chance
        if jobs := server.scheduler.queue.select([]):
            job = chance.choice([job for job in jobs if job.attempt] or jobs).id
            action, force = chance.choice(_ACTIONS), chance.random() < 0.3
            self._world.note((server.name, job), "a user asks:", action, "by force" * force)
            self._referee.meddled_with.add((server.name, job))
            if action == "remove" and force:
                self._referee.abandoned.add((server.name, job))
            _act(server, [Target(*job)], api.Act(action=action, force=force))

    def drain(self, server):
        chance, scheduler = self._world.chance, server.scheduler
        if names := list(scheduler.roster.workers):
            name, order = chance.choice(names), link.Drain(chance.choice(list(link.DrainPace)))
            self._world.note(None, server.name, "drains", name, order.pace)
            scheduler.drain(name, order)

    def set_free(self, server):
        server.scheduler.drain(None, link.Drain(None))
        for action in ("release", "continue"):
            _act(server, [], api.Act(action=action))

    def _submit(self, server):
        """Repeated until it is acknowledged, as a client does."""
        if server.life is None or server.stopped_until > self._world.now:
            self._world.later(1, self._submit, server)
            return
        chance, admission = self._world.chance, server.scheduler.admission
        cluster, count = admission.reserve(), chance.randint(1, 5)
        ad, transfers, licensed = self._cluster_ad()
        batches = [Batch(cluster, 0, encode(api.JobsLine([{}] * count)))]
        owner = chance.choice(["ana", "ben"])
        admission.submit(f"submission{cluster}", owner, [NewCluster(cluster, ad, batches, count)])
        for proc in range(count):
            seconds = chance.choice([0.01, 1, 5, 30]) * chance.uniform(0.5, 1.5)
            plan = Plan(
                seconds, chance.choice([0, 0, 3]), chance.random() < 0.3, transfers, licensed
            )
            self._referee.plans[server.name, JobId(cluster, proc)] = plan
        server.turn()
        if server.disk.has_cluster(cluster):
            self.waiting -= 1
        else:
            for proc in range(count):
                del self._referee.plans[server.name, JobId(cluster, proc)]
            self._world.later(1, self._submit, server)

    def _cluster_ad(self):
        chance = self._world.chance
        transfers, licensed = chance.random() < 0.5, chance.random() < 0.2
        ad = ClassAd(_JOB)
        ad.update(
            ShouldTransferFiles="YES" if transfers else "NO",
            RequestCpus=chance.choice([1, 1, 1, 2, 4]),
            RequestMemory=chance.choice([128, 1024, 3072]),
            RequestGPUs=int(chance.random() < 0.15),
            JobLeaseDuration=chance.choice(self._leases),
            Favour=chance.randint(0, 2),
        )
        if licensed:
            ad["ConcurrencyLimits"] = "licence"
        if chance.random() < 0.15:
            ad["JobMaterializeLimit"] = 2
        return ad, transfers, licensed


def _act(server, targets, request):
    for _ in server.scheduler.actions.act(targets, None, request, "user"):
        pass
