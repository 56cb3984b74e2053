"""Measure Kuntur beside its peers, in one run and on the same work. See docs/performance.md."""

import argparse
import contextlib
import os
import platform
import signal
import statistics
import sys
import tempfile
from pathlib import Path

import psutil
from systems import PEERS, BenchmarkError, Kuntur, System, TunedHTCondor
from work import WORK, Work

SLOTS = 8


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pools are stopped
    kinds: list[type[System]] = [Kuntur]
    for name in dict.fromkeys(options.peers):
        if obstacle := PEERS[name].obstacle():
            print(f"Leaving out {name}: {obstacle}.", file=sys.stderr)
        else:
            kinds.append(PEERS[name])
    # HTCondor's chroot shares only /tmp, and all systems must write to the same disk.
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir="/tmp") as scratch:
        Path(scratch).chmod(0o755)
        print(_hardware(scratch))
        with contextlib.ExitStack() as pools:
            systems = [kind(_new_folder(Path(scratch)), SLOTS) for kind in kinds]
            for system in systems:
                pools.enter_context(system.running())
            for work in map(WORK.__getitem__, options.work):
                jobs = options.jobs or work.jobs
                _report(work, jobs, _measure(work, jobs, systems, options.runs))
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", nargs="+", choices=WORK, default=list(WORK), help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=[TunedHTCondor.name], help="or name none")
    add("--runs", type=_positive, default=3, metavar="N", help="timed runs of each (default 3)")
    add("--jobs", type=_positive, metavar="N", help="in place of the work's own number of jobs")
    return parser.parse_args()


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _measure(work: Work, jobs: int, systems: list[System], runs: int) -> dict[System, list[float]]:
    for system in systems:
        work.measure(system, _new_folder(system.folder), SLOTS)  # a warm-up, which is not counted
    times: dict[System, list[float]] = {system: [] for system in systems}
    # The systems take turns, so that a slow spell of the machine falls on all of them.
    for run in range(1, runs + 1):
        for system in systems:
            seconds = work.measure(system, _new_folder(system.folder), jobs)
            times[system].append(seconds)
            print(f"{system.name}, run {run} of {runs}: {seconds:.2f} s", file=sys.stderr)
    return times


def _report(work: Work, jobs: int, times: dict[System, list[float]]) -> None:
    print(f"\n{jobs:,} jobs on {SLOTS} slots: {work.title}\n")
    print("| System | Runs | Median, s | Range, s | Jobs a second | Kuntur's rate over it |")
    print("|---|---|---|---|---|---|")
    ours = statistics.median(next(iter(times.values())))
    for system, seconds in times.items():
        median = statistics.median(seconds)
        print(
            f"| {system.name} {system.version()} | {len(seconds)} | {median:.2f} "
            f"| {min(seconds):.2f} to {max(seconds):.2f} | {jobs / median:.1f} "
            f"| {median / ours:.1f} |"
        )


def _new_folder(parent: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    folder.chmod(0o1777)  # HTCondor's jobs run as another user
    return folder


def _hardware(scratch: str) -> str:
    facts = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    models = (value.strip() for name, _, value in facts if name.strip() == "model name")
    mounts = [m for m in psutil.disk_partitions(True) if Path(scratch).is_relative_to(m.mountpoint)]
    disk = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, /tmp on {disk.fstype}, "
        f"Linux {platform.release()}, Python {platform.python_version()}; "
        f"load at the start {os.getloadavg()[0]:.1f}"
    )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
