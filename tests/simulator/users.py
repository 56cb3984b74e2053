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

    def plan_submit(self, server, most_nodes, when):
        self.waiting += 1
        self._world.at(when, self._submit, server, most_nodes)

    def meddle(self, server):
        chance = self._world.chance
        if jobs := server.scheduler.queue.select([]):
            job = chance.choice([job for job in jobs if job.attempt] or jobs).id
            action, force = chance.choice(_ACTIONS), chance.random() < 0.3
            name = self._referee.name_of(server, job)
            self._world.note(name, "a user asks:", action, job, "by force" * force)
            self._referee.meddled_with.add(name)
            if action == "remove" and force:
                self._referee.abandoned.add(name)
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

    def _submit(self, server, most_nodes):
        """Repeated until it is acknowledged, as a client does."""
        if server.life is not None and server.stopped_until <= self._world.now:
            chance, admission = self._world.chance, server.scheduler.admission
            is_gang = chance.random() < 0.3
            ad, own, plans = self._gang(most_nodes) if is_gang else self._single_jobs()
            cluster, owner = admission.reserve(), chance.choice(["ana", "ben"])
            new = NewCluster(cluster, ad, [Batch(cluster, 0, encode(api.JobsLine(own)))], len(own))
            admission.submit(f"submission{cluster}", owner, [new])
            names = [(server.name, JobId(cluster, proc)) for proc in range(len(own))]
            self._referee.plans.update(zip(names, plans, strict=True))
            server.turn()
            if server.disk.has_cluster(cluster):
                self.waiting -= 1
                return
            for name in names:
                del self._referee.plans[name]
        self._world.later(1, self._submit, server, most_nodes)

    def _flood(self):
        """Brief jobs, whose room is offered ahead, and a few that only seem to be."""
        chance, (ad, _) = self._world.chance, self._cluster_ad()
        ad.update(Cmd="/bin/brief", ShouldTransferFiles="NO", RequestGPUs=0)
        ad.update(RequestCpus=chance.choice([1, 1, 2]), RequestMemory=128)
        times = [2 if chance.random() < 0.04 else 0.005 for _ in range(50)]
        return ad, [{}] * len(times), [Plan(each, 0, False, False, False) for each in times]

    def _single_jobs(self):
        if self._world.happens(0.05):
            return self._flood()
        chance, (ad, transfers) = self._world.chance, self._cluster_ad()
        ad.update(
            RequestCpus=chance.choice([1, 1, 1, 2, 4]),
            RequestMemory=chance.choice([128, 1024, 3072]),
            RequestGPUs=int(chance.random() < 0.15),
        )
        if licensed := chance.random() < 0.2:
            ad["ConcurrencyLimits"] = "licence"
        if chance.random() < 0.15:
            ad["JobMaterializeLimit"] = 2
        plans = [Plan(*self._program(), transfers, licensed) for _ in range(chance.randint(1, 5))]
        return ad, [{}] * len(plans), plans

    def _gang(self, most_nodes):
        """It may need the whole pool, and its first node may be unlike the others."""
        chance, (ad, transfers) = self._world.chance, self._cluster_ad()
        nodes, waits = min(chance.choice([2, 3, 5, 8]), most_nodes), chance.random() < 0.5
        policy = "WAIT_FOR_ALL" if waits else "WAIT_FOR_NODE0"
        ad.update(JobUniverse=11, ParallelShutdownPolicy=policy)
        ad.update(RequestCpus=1, RequestMemory=128, RequestGPUs=0)
        own = [{"MinHosts": n, "MaxHosts": n} for n in chance.choice([[nodes], [1, nodes - 1]])]
        if len(own) > 1:
            own[0]["RequestGPUs"] = 1
        return ad, own, [Plan(*self._program(), transfers, False, nodes, waits)] * len(own)

    def _cluster_ad(self):
        chance, ad = self._world.chance, ClassAd(_JOB)
        transfers = chance.random() < 0.5
        ad.update(ShouldTransferFiles="YES" if transfers else "NO", Favour=chance.randint(0, 2))
        ad["JobLeaseDuration"] = chance.choice(self._leases)
        return ad, transfers

    def _program(self):
        chance = self._world.chance
        return chance.choice([0.01, 1, 5, 30]), chance.choice([0, 0, 3]), chance.random() < 0.3


def _act(server, targets, request):
    for _ in server.scheduler.actions.act(targets, None, request, "user"):
        pass
