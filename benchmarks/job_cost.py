"""Where the cores' time goes for each short job. See docs/performance.md."""

import resource
import statistics
import tempfile
from pathlib import Path

import psutil
import running_jobs
from checks import run_script
from systems import Kuntur

from kuntur.host.home import ROLES, Home

_RUNS = 5
_WORK = {
    "`/bin/true`": (running_jobs.empty_jobs, 2000),
    "With transfer": (running_jobs.transfer_jobs, 1000),
}


class _Metered(Kuntur):
    spent: dict[str, float]  # seconds, in the latest timed script

    def timed(self, script: str, cwd: Path, times: int = 1) -> list[float]:
        before = self._clocks()
        seconds = super().timed(script, cwd, times)
        self.spent = {name: clock - before[name] for name, clock in self._clocks().items()}
        self.spent["all cores"] = sum(seconds) * psutil.cpu_count()
        return seconds

    def _clocks(self) -> dict[str, float]:
        home = Home(self.folder / "home")
        times = {role: psutil.Process(home.pid(role)).cpu_times() for role in ROLES}
        machine = psutil.cpu_times()
        return {role: each.user + each.system for role, each in times.items()} | {
            "job": times["starter"].children_user + times["starter"].children_system,
            "commands": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
            "idle": machine.idle + machine.iowait,
        }


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir="/tmp") as scratch:
        pool = _Metered(Path(scratch), 8)
        with pool.running():
            running_jobs.warm_up(pool, Path(scratch))
            for name, (turn, jobs) in _WORK.items():
                runs = []
                for _ in range(_RUNS):
                    turn(pool, Path(tempfile.mkdtemp(dir=scratch)), jobs)
                    runs.append(pool.spent)
                medians = {part: statistics.median(run[part] for run in runs) for part in runs[0]}
                parts = (f"{part} {1000 * spent / jobs:.2f}" for part, spent in medians.items())
                print(f"{name}, ms a job: {', '.join(parts)}")


if __name__ == "__main__":
    run_script(main)
