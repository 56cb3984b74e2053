"""A submit digest: what HTCondor's clients send in place of jobs that are to be made late.

It has the commands that differ from job to job, the macros, and a queue statement; the rest is in
the cluster's ad, which is that of the first job. It is another user's text, so here it can include
no file, run no command and learn nothing about the file system.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from kuntur.classad import UNDEFINED, ClassAd, unparse
from kuntur.errors import SubmitError
from kuntur.formats import environment
from kuntur.formats.config import Config, knobs
from kuntur.formats.macros import Definition
from kuntur.formats.macros.template import escaped
from kuntur.formats.submit.attribute_layers import is_same
from kuntur.formats.submit.catalog import COMMANDS
from kuntur.formats.submit.description import ClusterPlan, Description
from kuntur.formats.submit.file_checks import FileChecks
from kuntur.formats.submit.queue_statement import Batch
from kuntur.formats.submit.setting import Setting
from kuntur.model.jobs import Universe

_WHERE = "the submit description"
_PLAIN_SUBMIT = "Submit it without max_materialize and max_idle."
_LINE = re.compile(r"^([^\s=@]+)(?:@=end\n(.*?)\n@end|=([^\n]*))$", re.MULTILINE | re.DOTALL)
_QUEUE = re.compile(
    r"queue +(?:(\d{1,18}) *)?(?:([\w.,]+) +)??"
    r"(from +(?:\[(-?\d{0,18}):(-?\d{0,18})(?::([1-9]\d{0,17}))?\] +)?\S+)? *",
    re.IGNORECASE,
)
# Commands that decide how others are read. A digest leaves them out unless they differ.
_FROM_THE_CLUSTER = {
    "executable": "Cmd",
    "initialdir": "Iwd",
    "transfer_executable": "TransferExecutable",
    "docker_image": "DockerImage",
    "container_image": "ContainerImage",
    "should_transfer_files": "ShouldTransferFiles",
    "when_to_transfer_output": "WhenToTransferOutput",
    "max_retries": "JobMaxRetries",
}
# As in HTCondor, every job has the first one's. Sizes would need the files.
_OF_THE_FIRST = frozenset(["requirements", "diskusage", "transferinputsizemb", "defaultrequests"])
_ENVIRONMENT = frozenset(["environment", "env", "envdelim"])


def read_digest(
    digest: str, items: list[str] | None, cluster: ClassAd, limit: int, config: Config
) -> ClusterPlan:
    """Raises SubmitError, as may the plan's jobs. `limit` is that of `max_materialize`."""
    commands, _, statement = digest.rstrip("\n").rpartition("\n")
    given = {name: lines or line for name, lines, line in _LINE.findall(commands)}
    cwd = next((text for name, text in given.items() if name.lower() == "factory.iwd"), None)
    batch = _batch(statement, _definitions(given, cluster), items)
    if not 0 < batch.size <= (most := config[knobs.MAX_JOBS_PER_SUBMISSION]):
        cause = f"Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION ({most:,})"
        raise SubmitError(cause if batch.size else "the queue statement makes no jobs")
    if cluster.get("JobUniverse") == Universe.PARALLEL:
        raise SubmitError("a parallel job's nodes cannot be made late", remedy=_PLAIN_SUBMIT)
    cwd = cwd or cluster.string("Iwd", "/")
    setting = Setting(config, cwd, {}, None, False, files=FileChecks(is_blind=True))
    number = cluster.integer("ClusterId", 0)

    def plan(batch: Batch) -> ClusterPlan:
        return next(Description(setting, [batch], [], set()).clusters(lambda: number))

    made = plan(batch)
    # The client made its ad from the first item, even if a slice leaves that out.
    first = plan(replace(batch, chosen=range(1))).ad if batch.chosen[0] else made.ad
    cluster["JobStatus"] = first["JobStatus"]  # clients say it only of jobs, and so not at all here
    cluster["JobMaterializeLimit"] = limit if 0 < limit < batch.size else batch.size
    is_random = "$random" in commands.lower()
    jobs = _jobs(made, first, cluster, is_random=is_random)
    return ClusterPlan(number, cluster, jobs, batch.size)


def _definitions(given: dict[str, str], cluster: ClassAd) -> list[Definition]:
    commanded = {COMMANDS.get(name.lower()) for name in given}
    known = {}
    for name, attribute in _FROM_THE_CLUSTER.items():
        value = cluster.get(attribute, "")
        if COMMANDS[name] not in commanded and value not in ("", UNDEFINED):
            text = value if isinstance(value, str) else unparse(value)
            known[name] = escaped(text)
    pairs = chain(known.items(), given.items())
    return [
        Definition(re.sub(r"^\+", "MY.", name), text, _WHERE)
        for name, text in pairs
        if not name.lower().startswith("factory.")
    ]


def _batch(statement: str, definitions: list[Definition], items: list[str] | None) -> Batch:
    found = _QUEUE.fullmatch(statement + " ")
    if found is None or (found[3] and items is None):
        cause = f"the digest's queue statement is not one that clients send: {statement[:80]!r}"
        raise SubmitError(cause, remedy=_PLAIN_SUBMIT)
    count = int(found[1] or 1)
    if not found[3] or items is None:
        return Batch(_WHERE, definitions, count)
    chosen = range(len(items))[slice(*(int(part) if part else None for part in found.groups()[3:]))]
    variables = tuple(filter(None, (found[2] or "Item").split(",")))
    return Batch(_WHERE, definitions, count, variables, items, chosen)


def _jobs(
    made: ClusterPlan, first: ClassAd, cluster: ClassAd, *, is_random: bool
) -> Iterator[ClassAd]:
    """What differs between the jobs that the digest alone makes, over the client's own ad."""
    trusted = {"procid"}
    shifted = [(name, v) for name, v in made.ad.items() if not is_same(v, first.get(name))]
    for draft in made.procs:
        job = ClassAd(base=cluster)
        for name, value in chain(shifted, draft.own_items()):
            if (key := name.lower()) in _ENVIRONMENT:
                variables = environment.job_environment(cluster) | environment.job_environment(
                    draft
                )
                job["Environment"] = environment.format_new(variables)
            elif key not in _OF_THE_FIRST:
                if key not in trusted and not is_random:
                    _check_first(name, first, cluster)
                    trusted.add(key)
                job[name] = value
        yield job


def _check_first(name: str, ours: ClassAd, theirs: ClassAd) -> None:
    """If the first job's value is not the client's, the others' cannot be relied on."""
    one, other = ours.get(name), theirs.get(name)
    if one is not None and other is not None and not is_same(one, other):
        raise SubmitError(
            f"{name} differs from job to job, and Kuntur would give the first "
            f"{unparse(one)[:200]} where the client gave it {unparse(other)[:200]}",
            remedy=_PLAIN_SUBMIT,
        )
