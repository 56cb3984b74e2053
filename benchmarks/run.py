"""Measure Kuntur beside its peers, in one run and on the same work. See docs/performance.md."""

import argparse
import contextlib
import importlib
import importlib.util
import os
import platform
import shlex
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import psutil
from checks import run_script
from results import Line, Results, rounded
from running_jobs import warm_up
from systems import BenchmarkError, Kuntur
from work import PEERS, WORK, Entrant

from kuntur import KunturError

SLOTS = 8
# Kuntur alone. Each is a module with `measure(folder, scale)`, which returns findings.
GROWTH = {"deep-growth": "deep_growth", "fleet": "fleet", "browsing": "browsing"}
# HTCondor's chroot shares only /tmp, and all systems must write to the same disk.
_SCRATCH = "/tmp"


def main() -> int:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    results = Results(shlex.join(["benchmarks/run.py", *sys.argv[1:]]), _hardware(_SCRATCH))
    present = {Kuntur.name, *_present_peers(options.peers, results)}
    try:
        for name in dict.fromkeys(options.work):
            began = time.monotonic()
            if name in GROWTH:
                _grow(name, options.scale, results)
            else:
                _compete(name, present, options.runs, options.scale, results)
            results.seconds[name] = round(time.monotonic() - began, 1)
            _save(results, options.out)
    finally:
        print(results.markdown(), end="")
        _plot(results, options.out / "results.svg")
    _tell(f"The results are in {options.out}.")
    return 1 if results.failures else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*WORK, *GROWTH]
    add("--work", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help=", ".join(PEERS))
    add("--runs", type=_positive, default=3, metavar="N", help="turns of each system (default 3)")
    add("--scale", type=_fraction, default=1.0, metavar="X", help="of each size, such as 0.1")
    add("--out", type=Path, default=Path("build/benchmark"), metavar="DIR", help="(%(default)s)")
    return parser.parse_args()


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and at most 1")


def _present_peers(names: list[str], results: Results) -> Iterator[str]:
    for name in dict.fromkeys(names):
        if obstacle := PEERS[name].obstacle():
            _leave_out(name, obstacle, results)
        else:
            yield name


def _leave_out(name: str, obstacle: str, results: Results) -> None:
    _tell(f"Leaving out {name}: {obstacle}.")
    results.left_out.append(f"{name}, since {obstacle}")


def _compete(name: str, present: set[str], runs: int, scale: float, results: Results) -> None:
    work = WORK[name]
    if obstacle := work.entrants[0].system.obstacle():
        _leave_out(name, obstacle, results)
        return
    results.methods[name] = work.method
    entrants = [entrant for entrant in work.entrants if entrant.system.name in present]
    # The systems take turns, so that a slow spell of the machine falls on all of them.
    for _ in range(runs):
        staying = []
        for entrant in entrants:
            size = max(round((entrant.size or work.size) * scale), 1)
            with _surviving(f"{name} on {entrant.system.name}", results):
                _take_turn(entrant, size, size if work.has_a_slot_for_each else SLOTS, results)
                if not entrant.is_slow:
                    staying.append(entrant)
        entrants = staying


def _take_turn(entrant: Entrant, size: int, slots: int, results: Results) -> None:
    """Each turn has a new pool, and no other is running meanwhile."""
    with _scratch() as scratch:
        system = entrant.system(_new_folder(scratch), slots)
        with system.running():
            results.versions[system.name] = system.version()
            if system.wants_warm_up:
                warm_up(system, _new_folder(scratch))
            samples = entrant.turn(system, _new_folder(scratch), size)
    for row, values in samples.items():
        line = results.lines.setdefault(row, Line(row, size))
        line.samples.setdefault(system.name, []).extend(values)
        if entrant.note:
            line.notes[system.name] = entrant.note
        _tell(f"{line.what}: {system.name} {rounded(statistics.median(values))} {row.unit}")


def _grow(name: str, scale: float, results: Results) -> None:
    _tell(f"Measuring {name}")
    with _surviving(name, results), _scratch() as scratch:
        results.findings += importlib.import_module(GROWTH[name]).measure(scratch, scale)


@contextlib.contextmanager
def _surviving(what: str, results: Results) -> Iterator[None]:
    """One failure must not cost the other results."""
    try:
        yield
    except Exception as error:
        expected = isinstance(error, BenchmarkError | KunturError | OSError)
        results.failures.append(f"{what}: {error if expected else traceback.format_exc()}")
        _tell(f"FAILED: {results.failures[-1]}")


def _save(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(results.json())
    (folder / "results.md").write_text(results.markdown(), encoding="utf-8")


def _plot(results: Results, path: Path) -> None:
    path.unlink(missing_ok=True)  # it would be taken for this run's
    if importlib.util.find_spec("matplotlib"):
        importlib.import_module("plot").draw(results, path)
    else:
        _tell("Leaving out the plot: matplotlib is not installed; `make benchmark` installs it.")


def _tell(text: str) -> None:
    print(text, file=sys.stderr)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=_SCRATCH) as name:
        Path(name).chmod(0o755)
        yield Path(name)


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
    run_script(main)
