"""One real server with 2,000 stand-in workers and 100,000 running jobs. See docs/performance.md."""

import math
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks import require
from findings import Finding
from fleet_pool import KUNTUR, Fleet, real_slot_ad
from fleet_workers import SYSTEMS

import kuntur
from kuntur.classad import ClassAd

WORKERS, JOBS, USERS = 2000, 100_000, 50
_KINDS_PER_USER = 18
_STEADY_SECONDS, _PROBE_SECONDS = 30, 20
_MOST_SLOWDOWN = 10
_IDENTITY = ["ClusterId", "ProcId", "JobStatus", "NumJobStarts", "RemoteHost", "JobRunCount"]

_JOB = """
executable = /bin/sleep
arguments = infinity
transfer_executable = false
log = job.log
"""


def measure(folder: Path, scale: float = 1.0) -> list[Finding]:
    return list(_findings(folder, scale))


def _findings(folder: Path, scale: float) -> Iterator[Finding]:
    workers = max(round(WORKERS * scale), 12)
    jobs = max(round(JOBS * scale / USERS), 1) * USERS
    model = real_slot_ad(folder)
    with Fleet(folder) as fleet:
        fleet.start_server()
        yield from _join(fleet, workers, model)
        yield from _fill(fleet, jobs)
        yield from _rest(fleet, _STEADY_SECONDS * math.sqrt(scale))
        yield from _restart(fleet, workers, jobs)
        yield from _probe(fleet, jobs, _PROBE_SECONDS * math.sqrt(scale))


class _Meter:
    """What the server uses from now on."""

    def __init__(self, fleet: Fleet) -> None:
        self._server = fleet.server()
        self._began = time.monotonic()
        self._cpu = sum(self._server.cpu_times()[:2])
        self._memory = self._server.memory_info().rss

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def cpu(self) -> str:
        return f"{(sum(self._server.cpu_times()[:2]) - self._cpu) / self.seconds():.0%} of a core"

    def cpu_each(self, count: int) -> str:
        return f"{1000 * (sum(self._server.cpu_times()[:2]) - self._cpu) / count:.2f} ms"

    def memory(self, count: int, each: str) -> str:
        now = self._server.memory_info().rss
        return f"{now / 2**20:,.0f} MiB, {(now - self._memory) / count / 1000:,.1f} kB {each}"


def _join(fleet: Fleet, workers: int, model: ClassAd) -> Iterator[Finding]:
    meter = _Meter(fleet)
    fleet.start_workers(workers, model)
    fleet.until(lambda: fleet.counts()["linked"] == workers, "the workers to join")
    yield Finding(
        f"{workers:,} stand-in workers of varied shapes join one server at once. They speak the "
        "real link, over loopback with TLS and a token, and run no process",
        f"{meter.seconds():.1f} s; {meter.cpu_each(workers)} of the server's CPU each",
    )
    yield Finding("The server's memory with the stand-ins", meter.memory(workers, "a worker"))


def _fill(fleet: Fleet, jobs: int) -> Iterator[Finding]:
    users = [kuntur.connect(token=fleet.token_for(f"user{n:02}")) for n in range(USERS)]
    chance = random.Random(0)
    unqueued = _Meter(fleet)
    # Held at first, or this process, which expands the submits, would set the pace.
    for user in users:
        macros = {"initialdir": str(fleet.folder), "hold": "true"}
        user.submit(text=_sweep(jobs // USERS, chance), macros=macros)
    meter = _Meter(fleet)
    fleet.api.act("release", constraint="true")
    fleet.until(lambda: fleet.counts()["starts"] >= jobs, "the jobs to start")
    waiting = "JobStatus != 2"
    fleet.until(lambda: not list(fleet.api.query(constraint=waiting, limit=1)), "all to run")
    yield Finding(
        f"Starts on the stand-ins, from releasing {jobs:,} jobs of {USERS} users until all run",
        f"{jobs / meter.seconds():,.0f} a second",
    )
    yield Finding("The server's CPU meanwhile", f"{meter.cpu()}, {meter.cpu_each(jobs)} a job")
    yield Finding("Its memory then", unqueued.memory(jobs, "a job"))


def _sweep(jobs: int, chance: random.Random) -> str:
    """Jobs of several sizes. One user in three needs a certain system."""
    text = _JOB
    if chance.random() < 1 / 3:
        text += f'requirements = OpSysAndVer == "{chance.choice(SYSTEMS)}"\n'
    for kind in range(_KINDS_PER_USER):
        if count := len(range(kind, jobs, _KINDS_PER_USER)):
            text += f"request_cpus = {chance.choice((1, 1, 1, 2))}\n"
            text += f"request_memory = {chance.randrange(500, 3500)}\nqueue {count}\n"
    return text


def _rest(fleet: Fleet, seconds: float) -> Iterator[Finding]:
    time.sleep(seconds)  # each job's first report of its size is an event; later ones are not
    meter = _Meter(fleet)
    time.sleep(seconds / 2)
    yield Finding(
        "Its CPU while they run: the stand-ins' lease renewals, loads and reports of usage",
        meter.cpu(),
    )
    require(not fleet.counts()["links_lost"], "links broke while the server was up")


def _restart(fleet: Fleet, workers: int, jobs: int) -> Iterator[Finding]:
    before = _attempts(fleet)
    began = time.monotonic()
    fleet.kill_server()
    fleet.start_server()
    answering = time.monotonic() - began
    fleet.until(lambda: fleet.counts()["links_lost"] >= workers, "the links to break")
    fleet.until(lambda: fleet.counts()["linked"] == workers, "the workers to come back")
    reconciled = time.monotonic() - began
    away = "JobDisconnectedDate =!= undefined"
    require(not list(fleet.api.query(constraint=away, limit=1)), "a job is still out of contact")
    counts = fleet.counts()
    require(counts["starts"] == jobs and not counts["faults"], f"the stand-ins counted {counts}")
    require(_attempts(fleet) == before, "the jobs are not on the attempts that they had")
    states = Counter(attempt[2:4] for attempt in before)
    require(states == {(2, 1): jobs}, f"the jobs' statuses and starts are {states}")
    yield Finding(
        "From `kill -9` of the server until every stand-in is reconciled, each job on its attempt",
        f"{reconciled:.1f} s; it answers after {answering:.1f} s",
    )


def _attempts(fleet: Fleet) -> list[tuple[object, ...]]:
    return [tuple(map(ad.get, _IDENTITY)) for ad in fleet.api.query(attributes=_IDENTITY)]


def _probe(fleet: Fleet, jobs: int, seconds: float) -> Iterator[Finding]:
    too_large = f"{_JOB}batch_name = large\nrequest_memory = 100 TB\nqueue {jobs}\n"
    (fleet.folder / "large.sub").write_text(too_large)  # the stand-ins cannot stop a job
    loads = {
        f"listings of all {jobs:,} jobs' ads": lambda: _quietly(
            fleet, "q", "--all-users", "--json"
        ),
        "listings of all slots": lambda: _quietly(fleet, "status"),
        f"submits and removals of {jobs:,} jobs": lambda: _submit_and_remove(fleet),
    }
    lost = fleet.counts()["links_lost"]
    command, request = _latencies(fleet, lambda: time.sleep(0.1), seconds)
    yield Finding("`kuntur q JOB` among the stand-ins, 99th percentile", _both(command, request))
    for name, load in loads.items():
        under, its_request = _latencies(fleet, load, seconds)
        slowdown = _percentile(under) / _percentile(command)
        yield Finding(
            f"The same during {name}",
            f"{slowdown:.1f} times: {_both(under, its_request)}",
            f"under {_MOST_SLOWDOWN} times",
            slowdown < _MOST_SLOWDOWN,
        )
    require(fleet.counts()["links_lost"] == lost, "links broke while the server was busy")


def _submit_and_remove(fleet: Fleet) -> None:
    _quietly(fleet, "submit", "large.sub")
    fleet.api.act("remove", constraint='JobBatchName == "large"')


def _quietly(fleet: Fleet, *arguments: str) -> None:
    done = subprocess.run(
        [KUNTUR, *arguments],
        env=fleet.environ,
        cwd=fleet.folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    require(not done.returncode, f"`kuntur {arguments[0]}` failed:\n{done.stderr}")


def _latencies(
    fleet: Fleet, load: Callable[[], None], seconds: float
) -> tuple[list[float], list[float]]:
    """Of the command, and of its request without Python's start, while the load is repeated."""
    is_over = threading.Event()

    def sample(ask: Callable[[], object], pause: float) -> list[float]:
        took = []
        while not (took and is_over.is_set()):
            began = time.perf_counter()
            require(ask(), "the job was not listed")
            took.append(time.perf_counter() - began)
            is_over.wait(pause)
        return took

    with ThreadPoolExecutor() as threads:
        command = threads.submit(sample, lambda: "1.0" in fleet.run("q", "1.0"), 0)
        request = threads.submit(sample, lambda: list(fleet.api.query("1.0")), 0.02)
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                load()
        finally:
            is_over.set()
        return command.result(), request.result()


def _percentile(samples: list[float]) -> float:
    return sorted(samples)[math.ceil(0.99 * len(samples)) - 1]


def _both(command: list[float], request: list[float]) -> str:
    return (
        f"{1000 * _percentile(command):,.0f} ms of {len(command)} runs; "
        f"its request alone {1000 * _percentile(request):,.0f} ms of {len(request)}"
    )
