"""What do the web page's requests cost in a deep queue? See docs/performance.md."""

import json
import statistics
import time
from pathlib import Path

import deep_queues
from checks import require
from findings import Finding
from systems import Kuntur

from kuntur.client.transport import Transport

_FEW, _JOBS, _CLUSTERS = 200, 1_000_000, 20_000
_CALLS, _SORTINGS = 31, 3
_PROGRAMS = ("/bin/true", "/usr/bin/true")  # a new cluster begins where `executable` changes
_CAUSES = json.dumps({"states": ["held", "idle"]}).encode()


def measure(folder: Path, scale: float = 1.0) -> list[Finding]:
    jobs, clusters = max(int(_JOBS * scale), 2000), max(int(_CLUSTERS * scale), _FEW)
    queues = {
        f"{_FEW} jobs, a cluster each": (_singles(_FEW), _FEW),
        f"{clusters:,} jobs, a cluster each": (_singles(clusters), clusters),
        f"{jobs:,} jobs in varied clusters": (deep_queues.varied(jobs).text, jobs),
    }
    return [
        Finding(f"The page's requests with {name}", _browse(folder / str(place), *queue))
        for place, (name, queue) in enumerate(queues.items())
    ]


def _singles(count: int) -> str:
    return "".join(f"executable = {_PROGRAMS[n % 2]}\nhold = true\nqueue\n" for n in range(count))


def _browse(folder: Path, text: str, jobs: int) -> str:
    folder.mkdir(parents=True)
    (folder / "queue.sub").write_text(text)
    pool = Kuntur(folder, slots=8)
    pool.knobs.append("START=False")  # so that the queue stays as it is
    with pool.running():
        pool.shell("condor_submit queue.sub > submitted", folder)
        transport = Transport.find(folder / "home")

        def timed(calls: int, route: str, body: bytes = b"") -> tuple[str, object]:
            seconds = []
            for _ in range(calls):
                began = time.perf_counter()
                answer = transport.exchange("POST" if body else "GET", route, body)
                seconds.append(time.perf_counter() - began)
            return f"{statistics.median(seconds) * 1000:,.1f} ms", json.loads(answer)

        batches, listed = timed(_CALLS, "/batches?limit=20")
        require(sum(listed["queued"].values()) == jobs, "the batches do not count each job")
        first, page = timed(_CALLS, "/jobs")
        require(len(page["jobs"]) == 50, "the first page is not full")
        sorting, causes = timed(_SORTINGS, "/jobs/why", _CAUSES)
        require(sum(each["count"] for each in causes) == jobs, "a job has no cause")
        middle = max(span["cluster"] for each in causes for span in each["spans"]) // 2
        later, page = timed(_CALLS, f"/jobs?after={middle}.0")
        require(len(page["jobs"]) == 50, "the later page is not full")
        overview, _ = timed(_CALLS, "/overview")
    return (
        f"50 jobs {first}, from the middle {later}; 20 batches {batches}; the plots {overview}; "
        f"all jobs by cause {sorting}"
    )
