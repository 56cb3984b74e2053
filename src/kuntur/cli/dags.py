"""What the ad of a DAG's runner says, in people's terms."""

from collections import Counter
from collections.abc import Sequence

from kuntur.classad import ClassAd
from kuntur.cli import jobs
from kuntur.client.pool import Pool
from kuntur.formats.dag_files import dag_files
from kuntur.model.kinds import RUNNER_ATTRIBUTES, is_runner

NAME = (*RUNNER_ATTRIBUTES, *jobs.COMMAND, "DAGNodeName", "DAGManJobId")
_NODES = ("Total", "Done", "Failed", "Futile", "Queued", "Prerun", "Postrun")
COUNTS = (
    *(f"DAG_Nodes{what}" for what in _NODES),
    *(f"DAG_Jobs{what}" for what in ("Running", "Idle", "Held")),
)


def is_dag_file(file: str) -> bool:
    return file.lower().endswith(".dag")


def among(pool: Pool, ids: Sequence[str]) -> list[str]:
    """Those of the ids that name a DAG. Its runner is the first job of its cluster."""
    firsts = {f"{target.partition('.')[0]}.0" for target in ids}
    ads = jobs.anywhere(pool, sorted(firsts), RUNNER_ATTRIBUTES)
    runners = {str(jobs.job_id(ad)) for ad in ads if is_runner(ad)}
    return [target for target in ids if target in runners or f"{target}.0" in runners]


def title(ad: ClassAd) -> str:
    """A job's command line, after its node's name; for a runner, its DAG."""
    files = dag_files(ad) if is_runner(ad) else []
    what = f"DAG {' '.join(files)}" if files else jobs.command_line(ad)
    node = ad.string("DAGNodeName", "")
    return f"{node}: {what}" if node else what


def nodes(ad: ClassAd) -> Counter[str]:
    """Each node once."""
    total, done, failed, futile, *busy = (ad.integer(f"DAG_Nodes{what}", 0) for what in _NODES)
    numbers = Counter({"done": done, "failed": failed, "cannot run": futile})
    has_ended = jobs.state(ad) in ("succeeded", "failed", "removed")
    numbers["under way"] = 0 if has_ended else sum(busy)
    numbers["not run" if has_ended else "waiting"] = max(total - numbers.total(), 0)
    return numbers


def listed(numbers: Counter[str]) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in numbers.items() if number)


def standing(ad: ClassAd) -> str:
    """Such as `3 of 9 nodes done, 1 failed, 5 waiting`. Empty until the runner has said."""
    numbers = nodes(ad)
    if not (total := numbers.total()):
        return ""
    done = f"{numbers.pop('done'):,} of {total:,} node{'s' * (total != 1)} done"
    return ", ".join(filter(None, [done, listed(numbers)]))
