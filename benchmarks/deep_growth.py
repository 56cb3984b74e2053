"""How do costs grow from a short queue to one of a million jobs? See docs/performance.md."""

import contextlib
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import deep_queues
import psutil
from checks import require
from findings import Finding
from systems import Kuntur

from kuntur.host.home import Home
from kuntur.protocol.api import Progress

_JOBS = 1_000_000
_SLOTS = 8
_STARTS = 2000  # in each round of the start rate
_ROUNDS = 3
_COMMANDS, _CALLS = 5, 51  # for each lookup
_IDLE_PROBES = 30
_PATIENCE_SECONDS = 600
# Each pool begins with a cluster that has run, a job that stays idle, and one that takes all cores.
_ENDED, _WAITING, _PLUG, _SWEEP = "1", "2.0", "3.0", 4
_STANDING = 2  # of those, in the queue
_ENDED_JOBS = 10


def measure(folder: Path, scale: float = 1.0) -> list[Finding]:
    jobs = max(int(_JOBS * scale), 2000)
    with _pool(folder / "tenth") as tenth:
        with _Probe(tenth):  # as in the deep pool, where it takes its share of the cores
            small_submit = _submit(tenth, jobs // 10)
        small_restart = statistics.median(_restart(tenth, jobs // 10) for _ in range(_ROUNDS))
    with _pool(folder / "deep") as deep:
        idle = _percentile_99(deep.timed(f"kuntur q {_WAITING}", deep.folder, _IDLE_PROBES))
        before = _server_bytes(deep)
        with _Probe(deep) as submitting:
            submit = _submit(deep, jobs)
        added = (_server_bytes(deep) - before) / jobs
        restart = _restart(deep, jobs)
        findings = [
            _growth("Submit", jobs, submit, small_submit),
            _growth("Restart on", jobs, restart, small_restart),
            Finding(f"Server's memory for each of {jobs:,} queued jobs", f"{added / 1000:.2f} kB"),
            submitting.finding("during that submit", idle),
            *_list(deep, jobs, idle),
        ]
        with _pool(folder / "short") as short:
            findings.append(_start_rate(deep, short, jobs, max(int(_STARTS * scale), 40)))
        findings.append(_empty_out(deep, idle))
        with _pool(folder / "empty") as empty:
            return findings + _lookups(deep, empty, jobs)


@contextlib.contextmanager
def _pool(folder: Path) -> Iterator[Kuntur]:
    """Its machine is busy, so that other jobs start only while their rate is measured."""
    folder.mkdir(parents=True)
    pool = Kuntur(folder, _SLOTS)
    with pool.running():
        api = pool.connect()
        ended = api.wait(api.submit(text=f"executable = /bin/true\nqueue {_ENDED_JOBS}"))
        require(ended.succeeded == _ENDED_JOBS, "the first jobs did not succeed")
        api.submit(text=f"executable = /bin/true\nrequest_cpus = {_SLOTS + 1}\nqueue")
        api.submit(text=f"shell = sleep 86400\nrequest_cpus = {_SLOTS}\npriority = 99\nqueue")
        _await(pool, _PLUG, lambda progress: progress.running)
        yield pool


def _await(pool: Kuntur, jobs: str, is_reached: Callable[[Progress], object]) -> Progress:
    api, deadline = pool.connect(), time.monotonic() + _PATIENCE_SECONDS
    while not is_reached(progress := api.wait(jobs, timeout=0)):
        require(not (progress.failed or progress.held), f"of {jobs}, a job failed or was held")
        require(time.monotonic() < deadline, f"{jobs} did not run")
        time.sleep(0.02)
    return progress


def _submit(pool: Kuntur, jobs: int) -> float:
    mix = deep_queues.varied(jobs)
    (pool.folder / "varied.sub").write_text(mix.text)
    [seconds] = pool.timed("condor_submit varied.sub > submitted", pool.folder)
    queued = pool.connect().wait(timeout=0)
    require(
        (queued.idle, queued.held) == (jobs + 1 - mix.held, mix.held),
        f"of {jobs} jobs, {queued.idle - 1} were idle and {queued.held} held",
    )
    logged = sum(log.read_bytes().count(b"Job submitted") for log in pool.folder.glob("*.log"))
    require(logged == jobs, f"of {jobs} jobs, {logged} were in the event logs")
    return seconds


def _restart(pool: Kuntur, jobs: int) -> float:
    pool.shell("kuntur down", pool.folder)
    [seconds] = pool.timed(f"kuntur up; kuntur q {_WAITING}", pool.folder)
    queued = pool.connect().wait(timeout=0).total - _STANDING
    require(queued == jobs, f"of {jobs} jobs, {queued} were queued after the restart")
    return seconds


def _growth(what: str, jobs: int, seconds: float, of_a_tenth: float) -> Finding:
    times = seconds / of_a_tenth
    return Finding(
        f"{what} {jobs:,} jobs in varied clusters",
        f"{seconds:.1f} s, {times:.1f} times the {of_a_tenth:.1f} s for a tenth",
        "12 times at most",
        times <= 12,
    )


def _list(pool: Kuntur, jobs: int, idle: float) -> list[Finding]:
    commands = ("condor_q -af ClusterId ProcId Args", "condor_q", "kuntur q", "kuntur status")
    times, printed = [], []
    with _Probe(pool) as probe:
        for command in commands:
            times += pool.timed(f"{command} > listed", pool.folder)
            printed.append((pool.folder / "listed").read_text())
    queued = jobs + _STANDING
    require(printed[0].count("\n") == queued, "condor_q -af did not list each job")
    require(f"all users: {queued} jobs" in printed[1], "condor_q did not count each job")
    require(f"{queued:,} jobs in the queue" in printed[2], "kuntur q did not count each job")
    figures = ", ".join(f"`{name}` {s:.1f} s" for name, s in zip(commands, times, strict=True))
    return [Finding(f"List {jobs:,} jobs", figures), probe.finding("during those listings", idle)]


def _start_rate(deep: Kuntur, short: Kuntur, jobs: int, starts: int) -> Finding:
    """The pools take turns. The short one is given only a few more jobs than it is to run."""
    of_deep, of_short = [], []
    (short.folder / "sweep.sub").write_text(deep_queues.sweep(starts + starts // 2))
    for turn in range(_ROUNDS):
        short.shell("condor_submit sweep.sub", short.folder)
        of_short.append(_rate(short, _SWEEP + turn, starts))
        short.connect().act("remove", _SWEEP + turn)
        of_deep.append(_rate(deep, _SWEEP, starts))
    rate, best = statistics.median(of_deep), statistics.median(of_short)
    return Finding(
        f"Start rate with {jobs:,} jobs queued",
        f"{rate:,.0f}/s, {rate / best:.0%} of a short queue's {best:,.0f}/s",
        "80% at least",
        rate >= 0.8 * best,
    )


def _rate(pool: Kuntur, cluster: int, starts: int) -> float:
    def reach(count: int) -> tuple[int, float]:
        progress = _await(pool, str(cluster), lambda progress: progress.succeeded >= count)
        return progress.succeeded, time.monotonic()

    api, (earlier, _) = pool.connect(), reach(0)
    api.act("hold", _PLUG)
    first, began = reach(earlier + 1)
    last, ended = reach(max(earlier + starts, first + 1))
    api.act("release", _PLUG)
    _await(pool, _PLUG, lambda progress: progress.running)
    return (last - first) / (ended - began)


def _empty_out(pool: Kuntur, idle: float) -> Finding:
    with _Probe(pool) as probe:
        pool.shell(
            f"condor_hold {_SWEEP}; condor_rm -constraint 'ClusterId >= {_SWEEP}'", pool.folder
        )
    left = sum(1 for _ in pool.connect().query(attributes=["ProcId"]))
    require(left == _STANDING, f"{left - _STANDING} jobs were left in the queue")
    return probe.finding("while the largest cluster is held, and all are removed", idle)


def _lookups(deep: Kuntur, empty: Kuntur, jobs: int) -> list[Finding]:
    """Most of a command's time goes into starting it, so the API's is given too."""
    ended = deep.connect().wait(_SWEEP, timeout=0).ended
    require(ended == deep_queues.varied(jobs).sweep, "the history lacks jobs that were removed")
    commands: dict[str, Callable[[Kuntur], float]] = {}
    calls: dict[str, Callable[[Kuntur], float]] = {}
    for target, rows in ((f"{_ENDED}.3", 1), (_ENDED, _ENDED_JOBS)):
        for name in ("condor_history", "kuntur history", "kuntur why", "condor_q"):
            commands[f"`{name} {target}`"] = partial(_time_command, f"{name} {target}")
        for name in ("history", "why"):
            calls[f"`{name}({target!r})`"] = partial(_time_call, name, target, rows)
    findings = []
    for way, lookups, times in (
        ("by command", commands, _COMMANDS),
        ("through the API", calls, _CALLS),
    ):
        medians = {name: _in_turns(lookup, times, deep, empty) for name, lookup in lookups.items()}
        worst = max(medians, key=lambda name: medians[name][0] / medians[name][1])
        seconds, least = medians[worst]
        findings.append(
            Finding(
                f"Look up a job or a cluster in a history of {jobs:,}, {way}",
                f"{seconds / least:.2f} times an empty one's at worst: "
                f"{worst}, {seconds * 1000:.1f} ms",
                "twice at most",
                seconds <= 2 * least,
            )
        )
    return findings


def _time_command(command: str, pool: Kuntur) -> float:
    return pool.timed(f"{command} > listed", pool.folder)[0]


def _time_call(name: str, target: str, jobs: int, pool: Kuntur) -> float:
    api, began = pool.connect(), time.perf_counter()
    found = sum(each.count for each in api.why(target)) if name == "why" else None
    found = len(list(api.history(target))) if found is None else found
    seconds = time.perf_counter() - began
    require(found == jobs, f"{name} found {found} jobs for {target}")
    return seconds


def _in_turns(lookup: Callable[[Kuntur], float], times: int, *pools: Kuntur) -> list[float]:
    rounds = [[lookup(pool) for pool in pools] for _ in range(times)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


class _Probe:
    """Asks about one job again and again while other work goes on: by command, and through the
    API, whose quick requests meet every stall of the server's."""

    def __init__(self, pool: Kuntur) -> None:
        self._pool = pool
        self._commands: list[float] = []
        self._requests: list[float] = []
        self._is_over = threading.Event()
        self._threads = contextlib.ExitStack()

    def __enter__(self) -> "_Probe":
        self._threads.enter_context(_in_background(self._run_commands))
        self._threads.enter_context(_in_background(self._send_requests))
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._threads.close()

    def finding(self, when: str, idle: float) -> Finding:
        seconds = _percentile_99(self._commands)
        return Finding(
            f"99th percentile of `kuntur q JOB` {when}",
            f"{seconds:.2f} s of {len(self._commands)} calls, {seconds / idle:.1f} times the idle "
            f"{idle:.2f} s; the slowest single request took {max(self._requests):.2f} s",
            "under 10 times",
            seconds < 10 * idle,
        )

    def _run_commands(self) -> None:
        while not self._commands or not self._is_over.wait(0.2):
            self._commands += self._pool.timed(f"kuntur q {_WAITING}", self._pool.folder)

    def _send_requests(self) -> None:
        api = self._pool.connect()
        while not self._requests or not self._is_over.wait(0.05):
            began = time.perf_counter()
            require(list(api.query(_WAITING, attributes=["JobStatus"])), "a job was not listed")
            self._requests.append(time.perf_counter() - began)


@contextlib.contextmanager
def _in_background(work: Callable[[], object]) -> Iterator[None]:
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(work)
        yield
        done.result()


def _percentile_99(values: list[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]


def _server_bytes(pool: Kuntur) -> int:
    return int(psutil.Process(Home(pool.folder / "home").pid("server")).memory_info().rss)
