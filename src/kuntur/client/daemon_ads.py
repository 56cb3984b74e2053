"""The ads that a collector would have. One server stands for all of HTCondor's central daemons."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.client.pool import Pool
from kuntur.client.requests import Run, caller_in, runs_in
from kuntur.client.users import shares
from kuntur.formats.version import CONDOR_VERSION
from kuntur.model.jobs import Status, Universe

_JOB_READS = ["JobStatus", "JobUniverse", "User", "AccountingGroup"]
_COUNTED = {
    Status.IDLE: "Idle",
    Status.RUNNING: "Running",
    Status.SUSPENDED: "Running",
    Status.HELD: "Held",
    Status.REMOVED: "Removed",
}
_ON_THE_SERVER = {Universe.SCHEDULER: "Scheduler", Universe.LOCAL: "Local"}
_OF_THE_MACHINE = """
    Machine MyAddress CondorVersion CondorPlatform DaemonStartTime DetectedCpus DetectedMemory Arch
    OpSys OpSysAndVer OpSysName OpSysLongName OpSysShortName OpSysMajorVer MyCurrentTime
"""


class Server(NamedTuple):
    host: str
    address: str  # as ads write it


def server_of(pool: Pool) -> Server:
    if known := caller_in(pool):
        return Server(known.host, known.address)
    from kuntur.formats.config import knobs, load_config
    from kuntur.protocol.link import LOCAL_ADDRESS

    return Server(load_config(pool._transport.home.path)[knobs.FULL_HOSTNAME], LOCAL_ADDRESS)


def worker_of(slot: ClassAd) -> str:
    return slot.string("Name", "").partition("@")[2]


def slots(pool: Pool) -> list[ClassAd]:
    pool._transport.keep_pool_running()
    ads, now = pool.slots(), int(time.time())
    counts = Counter(map(worker_of, ads))
    for ad in ads:
        ad["TotalSlots"] = counts[worker_of(ad)]  # with the dynamic ones
        ad["LastHeardFrom"] = ad["MyCurrentTime"] = now  # a listed worker is connected
        for name in ("PartitionableSlot", "Draining"):  # HTCondor's have them only if true
            if ad.get(name) is False:
                del ad[name]
    return ads


def masters(pool: Pool) -> list[ClassAd]:
    """One for each machine that has a worker."""
    machines = {worker_of(ad): ad for ad in slots(pool)}
    return [
        ClassAd(
            {"MyType": "DaemonMaster", "Name": name}
            | {each: slot[each] for each in _OF_THE_MACHINE.split() if each in slot}
        )
        for name, slot in machines.items()
    ]


def start_daemons(pool: Pool) -> list[ClassAd]:
    return [ClassAd({"MyType": "StartD"}, base=ad) for ad in masters(pool)]


def submitters(pool: Pool) -> list[ClassAd]:
    """Those who have jobs, and those whose past use the pool remembers."""
    remembered = {user.name for user in shares(pool._transport).users}
    counts: dict[str, Counter[str]] = defaultdict(Counter, {n: Counter() for n in remembered})
    for job, kind, state in _jobs(pool):
        user = job.string("User", "")
        claimed = f"{job.string('AccountingGroup', '')}@{user.rpartition('@')[2]}"
        name = f"{kind}Jobs{state}" if kind and state != "Held" else f"{state}Jobs"
        counts[claimed if claimed in remembered else user][name] += job.length
    server = _server_ad(pool, "Submitter")
    server.update(ScheddName=server["Name"], ScheddIpAddr=server["MyAddress"])
    names = ["RunningJobs", "IdleJobs", "HeldJobs"]
    names += [f"{k}Jobs{s}" for k in _ON_THE_SERVER.values() for s in ("Running", "Idle")]
    return [
        ClassAd({"Name": submitter} | {name: own[name] for name in names}, base=server)
        for submitter, own in counts.items()
    ]


def schedd(pool: Pool) -> list[ClassAd]:
    ad = _server_ad(pool, "Scheduler")
    counts: Counter[str] = Counter()
    users = set()
    for job, kind, state in _jobs(pool):
        users.add(job.string("User", ""))
        is_apart = kind and state in ("Running", "Idle")
        for name in ("JobAds", f"{kind}Jobs{state}" if is_apart else f"{state}Jobs"):
            counts[name] += job.length
    names = ["JobAds", "RunningJobs", "IdleJobs", "HeldJobs", "RemovedJobs"]
    names += [f"{k}Jobs{s}" for k in _ON_THE_SERVER.values() for s in ("Running", "Idle")]
    ad.update({f"Total{name}": counts[name] for name in names})
    ad.update(NumUsers=len(users), ScheddIpAddr=ad["MyAddress"], ServerTime=ad["MyCurrentTime"])
    ad["ShadowsRunning"] = counts["RunningJobs"]
    return [ad]


def collector(pool: Pool) -> list[ClassAd]:
    ad = _server_ad(pool, "Collector")
    states = Counter(slot.string("State", "") for slot in slots(pool))
    jobs: Counter[str] = Counter()
    for job, kind, state in _jobs(pool):
        jobs[state] += 0 if kind else job.length
    ad.update({f"Hosts{state}": states[state] for state in ("Claimed", "Unclaimed", "Owner")})
    ad.update(HostsTotal=states.total(), RunningJobs=jobs["Running"], IdleJobs=jobs["Idle"])
    ad["CollectorIpAddr"] = ad["MyAddress"]
    return [ad]


def negotiator(pool: Pool) -> list[ClassAd]:
    """It has no figures about cycles, since jobs are matched as they come."""
    return [_server_ad(pool, "Negotiator")]


def everything(pool: Pool) -> list[ClassAd]:
    kinds = (collector, schedd, masters, negotiator, slots, submitters)
    return [ad for kind in kinds for ad in kind(pool)]


def _server_ad(pool: Pool, kind: str) -> ClassAd:
    server, now = server_of(pool), int(time.time())
    ad = ClassAd({"MyType": kind, "Name": server.host, "Machine": server.host})
    ad.update(MyAddress=server.address, CondorVersion=CONDOR_VERSION)
    ad.update(MyCurrentTime=now, LastHeardFrom=now)
    return ad


def _jobs(pool: Pool) -> Iterator[tuple[Run, str, str]]:
    """Each run with the words that it counts under: a universe that takes no slot, and a state."""
    kinds: dict[int, str] = dict(_ON_THE_SERVER.items())
    states: dict[int, str] = dict(_COUNTED.items())
    for job in runs_in(pool, attributes=_JOB_READS):
        kind = kinds.get(job.integer("JobUniverse", 0), "")
        yield job, kind, states.get(job.integer("JobStatus", 0), "Other")
