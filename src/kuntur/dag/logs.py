"""FILE.dagman.out and the JOBSTATE_LOG. Tools parse both, so their fixed words are HTCondor's."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from kuntur.dag.facts import Milestone, Submitting
from kuntur.dag.nodes import NodeRun, Phase
from kuntur.dag.workflow import Workflow
from kuntur.formats.eventlog.attributes import name_of
from kuntur.model.events import Held, JobEvent
from kuntur.model.ids import JobId

_STAMP = "%m/%d/%y %H:%M:%S"
_PROGRAM = "(condor_DAGMAN)"
_MOST_WARNINGS = 1000
_COLUMNS = (
    Phase.DONE,
    Phase.PRERUN,
    Phase.SUBMITTED,
    Phase.POSTRUN,
    Phase.READY,
    Phase.NOT_READY,
    Phase.ERROR,
)


class _Appender:
    """What is gathered goes out in one write, so a reader never sees half a table."""

    def __init__(self, path: str) -> None:
        self._path = Path(path).absolute()
        self._pending: list[str] = []

    def flush(self) -> None:
        if self._pending:
            text, self._pending = "".join(self._pending), []
            with self._path.open("ab", buffering=0) as file:
                file.write(text.encode("utf-8", "surrogateescape"))


class DebugLog(_Appender):
    def __init__(self, path: str, job: JobId) -> None:
        super().__init__(path)
        self._name = f"condor_scheduniv_exec.{job}"
        self._warned: set[str] = set()

    def say(self, text: str) -> None:
        """Later lines are indented, so that a user's text cannot pass for a line of the log."""
        stamp = time.strftime(_STAMP)
        self._pending.append(stamp + " " + f"\n{stamp}     ".join(text.splitlines()) + "\n")

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(warning)
                self.say(f"Warning: {warning}")

    def begin(self) -> None:
        rule = "*" * 54
        name = f"** {self._name} (CONDOR_DAGMAN) STARTING UP"
        for line in (rule, name, f"** PID = {os.getpid()}", rule):
            self.say(line)

    def end(self, status: int) -> None:
        self.say(f"**** {self._name} {_PROGRAM} pid {os.getpid()} EXITING WITH STATUS {status}")
        self.flush()

    def submitted(self, fact: Submitting) -> None:
        self.say(f"Submitting HTCondor Node {fact.node} job(s)...")
        for cluster in fact.clusters:
            self.say(f"\t{cluster.size} job(s) submitted to cluster {cluster.id}.")
            self.say(f"\tassigned HTCondor ID ({cluster.id}.0.0)")

    def event(self, run: NodeRun, event: JobEvent) -> None:
        when = time.strftime(_STAMP, time.localtime(event.time))
        self.say(f"Event: {name_of(event)} for HTCondor Node {run.name} ({event.job}.0) {{{when}}}")
        if isinstance(event, Held):
            self.say(f"  Hold reason: {event.reason}")

    def table(self, workflow: Workflow) -> None:
        """pycondor takes exactly seven counts, so futile nodes are among the unready ones."""
        counts, status = workflow.counts.copy(), workflow.status
        counts[Phase.NOT_READY] += counts[Phase.FUTILE]
        row = "{:5}   {:5}    {:5}   {:5}   {:5}      {:5}    {:5}"
        self.say(f"DAG status: {status.value} (DAG_STATUS_{status.name})")
        self.say(f"Of {workflow.total} nodes total:")
        self.say(" Done     Pre   Queued    Post   Ready   Un-Ready   Failed")
        self.say(row.format(*["  ==="] * len(_COLUMNS)))
        self.say(row.format(*(counts[phase] for phase in _COLUMNS)))
        self.say(f"{workflow.jobs['held']} job proc(s) currently held")

    def outcome(self, workflow: Workflow) -> None:
        if not workflow.exit_status:
            self.say("All jobs Completed!")
        elif workflow.failed:
            self.say("ERROR: the following job(s) failed:")
            for run in workflow.failed:
                assert run.failure is not None
                self.say(f"      Node Name: {run.name}")
                self.say(f"          Error: {run.failure.summary} {run.failure.error}".rstrip())


class JobStateLog(_Appender):
    """Each attempt of a node has a number of its own. With no path, nothing is kept."""

    def __init__(self, path: str | None) -> None:
        super().__init__(path or os.devnull)
        self._is_kept = path is not None
        self._numbers: dict[tuple[str, int], int] = {}
        self._last_number = self._highest_number() if path else 0

    def internal(self, text: str) -> None:
        self._add(time.time(), f"INTERNAL *** {text} ***")

    def event(self, run: NodeRun, event: JobEvent) -> None:
        name = name_of(event).removeprefix("ULOG_")
        self.milestone(Milestone(run.name, name, str(event.job), run.retries), event.time)

    def milestone(self, milestone: Milestone, when: float) -> None:
        if self._is_kept:
            node, name, detail, retries = milestone
            if (node, retries) not in self._numbers:
                self._last_number = self._numbers[node, retries] = self._last_number + 1
            self._add(when, f"{node} {name} {detail} - - {self._numbers[node, retries]}")

    def _add(self, when: float, text: str) -> None:
        if self._is_kept:
            self._pending.append(f"{int(when)} {text}\n")

    def _highest_number(self) -> int:
        try:
            with self._path.open("rb") as lines:
                ends = (line.rstrip().rpartition(b" ")[2] for line in lines)
                return max((int(end) for end in ends if end.isdigit()), default=0)
        except OSError:
            return 0
