"""Explain a DAG by its nodes: those that its runner says have failed, and those in the queue.

The runner's account is its user's text, so it is believed only about that user's own jobs.
"""

import posixpath
import shlex
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats import words
from kuntur.formats.dag_files import HAS_OPTIONS, dag_files, values_of
from kuntur.model.ids import Target, parse_target
from kuntur.model.kinds import is_runner
from kuntur.model.tickets import Exit
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.protocol.dag_account import ATTRIBUTE, Account, NodeNote
from kuntur.protocol.why import Advice, DagReport, Explanation, Finding, JobState, NodeCause
from kuntur.scheduler.explain.diagnosis import (
    Diagnosis,
    Remedy,
    in_sentence,
    pattern,
    sentence,
    shortened,
)
from kuntur.scheduler.explain.tickets import how_it_exited
from kuntur.scheduler.jobs import ENDED, Job, Phase
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced

_MOST_NAMES = 100  # of one cause
_NAMES_SHOWN = 5
_CAUSES_SHOWN = 6
_MOST_NOTES = 200
_MOST_SUBDAGS = 50  # opened for one DAG, at all depths
_DEEPEST = 12
_THROTTLES = {
    "maxjobs": "`-maxjobs` allows {limit} in the queue at a time",
    "maxidle": "`-maxidle` allows {limit} idle jobs",
    "category": "MAXJOBS allows {limit} of the category {name} at a time",
    "maxpre": "`-maxpre` allows {limit} PRE scripts at a time",
    "maxpost": "`-maxpost` allows {limit} POST scripts at a time",
    "defer": "its script asked to be run again in {limit} seconds (DEFER)",
    "halt": "the DAG is halted for as long as {name} exists",
}
_RANKS = ("failed", "held", "never", "suspended", "idle", "starting", "running", "waiting")
_VERBS = {"failed": ("failed", "failed"), "waiting": ("waits", "wait")}
_NEVER = ("unmatchable", "over_limit")

_decode_account = Decoder[Account](Account)


class Sources(NamedTuple):
    scheduler: Scheduler
    find: Callable[[Target], Job | None]  # in the queue or the history
    explain: Callable[[Sequence[Target]], Sliced[list[Explanation]]]  # as jobs, not as DAGs


@dataclass
class _Nodes:
    """Nodes with one cause. The first is the example."""

    names: list[str]
    state: str
    cause: str
    job: str | None = None
    retries: int = 0
    evidence: list[Finding] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    waits_for: str | None = None
    varies: bool = False
    unnamed: int = 0  # more of them, which the runner only counts

    @property
    def count(self) -> int:
        return len(self.names) + self.unnamed

    @property
    def rank(self) -> int:
        state = "never" if self.waits_for in _NEVER else self.state
        return _RANKS.index(state) if state in _RANKS else len(_RANKS)

    def headline(self) -> str:
        number = self.count
        rest = number - len(self.names[:_NAMES_SHOWN])
        names = words.series(self.names[:_NAMES_SHOWN] + [f"{rest:,} more"] * (rest > 0))
        verb = words.agree(
            number, *_VERBS.get(self.state, (f"is {self.state}", f"are {self.state}"))
        )
        if self.retries:
            verb += f" after {self.retries:,} {words.agree(self.retries, 'retry', 'retries')}"
        job = f" (job {self.job})" if self.job and number == 1 else ""
        example = f"for example, for {self.names[0]}, " * self.varies
        subject = f"{words.agree(number, 'Node', 'Nodes')} {names}{job}"
        return sentence(f"{subject} {verb}: {example}{in_sentence(self.cause)}")


def account_of(runner: Job) -> Account:
    text = runner.ad.get(ATTRIBUTE)
    try:
        return _decode_account(text.encode()) if isinstance(text, str) else Account()
    except (MalformedMessage, UnicodeError):
        return Account()


def membership(job: Job, now: float) -> list[Finding]:
    """For the explanation of a node's job."""
    dag, node = job.integer("DAGManJobId", 0, now), job.text("DAGNodeName", now)
    if not (dag and node):
        return []
    text = f"Job {job.id} is node {shortened(node)} of the DAG {dag}: see `kuntur why {dag}`."
    return [Finding(text, values={"DAGManJobId": str(dag)})]


class DagStory:
    def __init__(self, sources: Sources, runner: Job) -> None:
        self._sources = sources
        self._queue = sources.scheduler.queue
        self._runner = runner
        self._account = account_of(runner)
        self._groups: dict[Hashable, _Nodes] = {}
        self._opened = {runner.id}

    def tell(self, state: JobState, own: Diagnosis) -> Sliced[tuple[Diagnosis, DagReport]]:
        """`own` is what would be said of the runner if it were any job."""
        is_stuck = yield from self._gather(self._runner, "", 0)
        groups = sorted(self._groups.values(), key=lambda each: (each.rank, -each.count))
        causes = [
            NodeCause(
                nodes=each.names[:_MOST_NAMES],
                count=each.count,
                state=each.state,
                waits_for=each.waits_for,
                cause=each.headline(),
                job=each.job,
            )
            for each in groups[:_MOST_NOTES]
        ]
        report = DagReport(
            file=next(iter(dag_files(self._runner.ad)), ""),
            total=self._count("Total"),
            done=self._count("Done"),
            failed=self._count("Failed"),
            futile=self._count("Futile"),
            is_stuck=is_stuck,
            causes=causes,
            rescue_file=self._account.rescue_file or None,
        )
        return self._diagnosis(state, own, groups, report), report

    def _count(self, what: str, runner: Job | None = None) -> int:
        return (runner or self._runner).integer(f"DAG_Nodes{what}", 0, self._queue.now)

    def _gather(self, runner: Job, prefix: str, depth: int) -> Sliced[bool]:
        """Says whether nothing more will happen in this DAG until someone acts."""
        account = account_of(runner)
        for note in account.failed[:_MOST_NOTES]:
            yield from self._add_failure(note, prefix, depth)
            yield
        if runner.phase in ENDED and runner.attempt is None:
            return False
        key = runner.cluster.user, runner.id.cluster
        queued = [job for job in self._queue.workflows.nodes(key) if job.phase not in ENDED]
        are_stuck = yield from self._add_queued(queued, prefix, depth)
        if runner.phase is not Phase.RUNNING:
            return self._sources.scheduler.tally.is_settled([Target(*runner.id)])
        for note in account.active[:_MOST_NOTES]:
            if note.stage in ("pre", "post"):
                cause = f"its {note.stage.upper()} script {note.script} has yet to end"
                self._add(_Nodes([prefix + note.node], "running", cause))
        obstacles = {note.waits_for for note in account.waiting}
        self._add_throttled(runner, account.waiting[:_MOST_NOTES], prefix)
        names = {self._name(job) for job in queued if not _is_service(job)}
        return (
            are_stuck
            and (bool(names) or "halt" in obstacles)
            # Otherwise the runner has yet to learn of a node's end.
            and len(names) >= self._count("Queued", runner)
            and not any(self._count(what, runner) for what in ("Prerun", "Postrun", "Holdrun"))
            and "defer" not in obstacles
            and (not self._count("Ready", runner) or bool(obstacles & _THROTTLES.keys()))
        )

    def _add_throttled(self, runner: Job, notes: list[NodeNote], prefix: str) -> None:
        ready: list[_Nodes] = []
        for note in notes:
            if text := _THROTTLES.get(note.waits_for or ""):
                cause = text.format(limit=note.limit, name=next(iter(note.names), ""))
                nodes = _Nodes([prefix + note.node], "waiting", cause, waits_for=note.waits_for)
                ready += [self._add(nodes)] * (note.stage == "submit")
        if ready and all(each is ready[0] for each in ready) and ready[0].waits_for != "category":
            ready[0].unnamed += max(self._count("Ready", runner) - len(ready), 0)

    def _add_queued(self, queued: list[Job], prefix: str, depth: int) -> Sliced[bool]:
        are_stuck, plain = True, {}
        for job in queued:
            if job.phase is Phase.RUNNING and self._may_open(job, depth):
                inner = f"{prefix}{self._name(job)}/"
                known = sum(len(each.names) for each in self._groups.values())
                are_stuck &= yield from self._gather(job, inner, depth + 1)
                if sum(len(each.names) for each in self._groups.values()) > known:
                    continue
            elif are_stuck and not _is_service(job):
                are_stuck = self._sources.scheduler.tally.is_settled([Target(*job.id)])
            plain[job.id] = job
            yield
        targets = [Target(*job) for job in plain]
        for answer in (yield from self._sources.explain(targets)) if targets else ():
            jobs = [plain[job] for job in answer.job_ids() if job in plain]
            if answer.state in _RANKS[1:] and jobs:
                names = list(dict.fromkeys(prefix + self._name(job) for job in jobs))
                nodes = _from(answer, names, answer.state)
                nodes.varies = answer.causes_vary and len(names) > 1
                if answer.state in ("starting", "running"):
                    nodes.evidence = []
                self._groups[prefix, answer.job] = nodes
        return are_stuck

    def _add_failure(self, note: NodeNote, prefix: str, depth: int) -> Sliced[None]:
        name, job = prefix + note.node, self._job_of(note)
        nodes = _Nodes([name], "failed", _failure(note), str(job.id) if job else None)
        if job is not None and note.stage in ("job", "post") and job.phase is not Phase.SUCCEEDED:
            if job.phase is Phase.FAILED and self._may_open(job, depth):
                inner = account_of(job)
                if inner.failed:
                    yield from self._gather(job, f"{name}/", depth + 1)
                    return
                if inner.error:
                    nodes.cause = f"its DAG cannot be run: {shortened(inner.error)}"
                    self._add(nodes)
                    return
            for answer in (yield from self._sources.explain([Target(*job.id)]))[:1]:
                cause, nodes = nodes.cause, _from(answer, [name], "failed")
                if note.stage == "post":
                    nodes.evidence.insert(0, Finding(f"Before that: {in_sentence(nodes.cause)}."))
                    nodes.cause = cause
                elif answer.state == "removed":
                    nodes.cause = f"its job was removed. {answer.cause}"
        if lines := [shortened(line) for line in note.output.splitlines() if line.strip()]:
            nodes.evidence.insert(0, Finding("The script's output ends:", tail=lines[-8:]))
        if note.where and note.stage != "job":
            nodes.evidence.append(Finding(f"Node {name} is declared at {shortened(note.where)}."))
        nodes.retries = note.retries
        self._add(nodes)

    def _add(self, nodes: _Nodes) -> _Nodes:
        """One exit code often hides several errors, which the last line of stderr tells apart."""
        tails = tuple(pattern(each.tail[-1]) for each in nodes.evidence if each.tail)
        gist = nodes.cause if nodes.job or nodes.state != "failed" else pattern(nodes.cause)
        group = self._groups.setdefault((nodes.state, gist, nodes.retries, tails), nodes)
        if group is not nodes:
            group.names += nodes.names
            group.varies |= group.cause != nodes.cause
        return group

    def _job_of(self, note: NodeNote) -> Job | None:
        try:
            job = self._sources.find(parse_target(note.job)) if note.job else None
        except KunturError:  # the history has lost it
            return None
        return job if job and job.cluster.user == self._runner.cluster.user else None

    def _may_open(self, job: Job, depth: int) -> bool:
        is_new = is_runner(job.ad) and job.id not in self._opened
        if may := is_new and depth < _DEEPEST and len(self._opened) <= _MOST_SUBDAGS:
            self._opened.add(job.id)
        return may

    def _name(self, job: Job) -> str:
        return job.text("DAGNodeName", self._queue.now) or str(job.id)

    def _diagnosis(
        self, state: JobState, own: Diagnosis, groups: list[_Nodes], report: DagReport
    ) -> Diagnosis:
        account, shown = self._account, groups[:_CAUSES_SHOWN]
        evidence = [finding for each in shown for finding in _findings(each)]
        remedies = _remedies(advice for each in shown for advice in each.advice)
        if state in ("running", "failed") and account.error:
            cause = sentence(f"The DAG cannot be run: {account.error}")
        elif state == "failed" and account.halted_by:
            cause = f"It was halted, because someone made the file {account.halted_by}."
        elif state in ("running", "failed") and groups:
            cause, evidence = evidence[0].text, evidence[1:]
        elif state == "running":
            cause = "It is between nodes." if report.total else "It is reading the DAG."
        elif state == "succeeded":
            cause = f"{report.done:,} of its {words.count(report.total, 'node')} succeeded."
            remedies = []
        else:
            cause = own.cause
            if state != "removed":
                verb = state if state == "failed" else f"is {state}"
                cause = f"The DAG's runner itself {verb}. {cause}"
            evidence, remedies = [*own.evidence, *evidence], [*own.remedies, *remedies]
        if rest := sum(each.count for each in groups[_CAUSES_SHOWN:]):
            evidence.append(Finding(f"Other causes account for {words.count(rest, 'more node')}."))
        if 0 < (named := len(account.failed)) < report.failed:
            evidence.append(Finding(f"Only the first {named:,} nodes that failed are explained."))
        if account.aborted_by:
            text = f"Node {account.aborted_by} met its ABORT-DAG-ON, which ended the DAG."
            evidence.append(Finding(text))
        evidence += self._standing(state, report)
        evidence += [f for f in membership(self._runner, self._queue.now) if f not in evidence]
        if state in ("failed", "removed") or (state == "running" and report.failed):
            remedies = [each for each in remedies if not each.text.startswith("Fix the cause")]
            remedies.append(self._way_to_resume(state, report))
        return Diagnosis(cause, evidence, remedies, own.waits_for)

    def _standing(self, state: JobState, report: DagReport) -> list[Finding]:
        findings = []
        if report.total and (state != "succeeded" or report.done != report.total):
            waiting = "did not run" if self._runner.phase in ENDED else "not yet run"
            busy = self._count("Queued") + self._count("Prerun") + self._count("Postrun")
            busy *= self._runner.phase not in ENDED
            numbers = {
                "done": report.done,
                "failed": report.failed,
                "cannot run because of that": report.futile,
                "under way": busy,
                waiting: report.total - report.done - report.failed - report.futile - busy,
            }
            parts = ", ".join(
                f"{number:,} {what}" for what, number in numbers.items() if number > 0
            )
            findings.append(Finding(f"Of its {words.count(report.total, 'node')}: {parts}."))
        if report.is_stuck and state == "running":
            findings.append(Finding("No other node can run until someone acts."))
        if resumed := self._account.resumed_from:
            findings.append(Finding(f"It resumed from the rescue file {resumed}."))
        log = report.file
        for folder in values_of(self._runner.ad, "-outfile_dir"):
            log = posixpath.join(folder, posixpath.basename(log))
        if state != "succeeded" and (log := self._path(log)):
            findings.append(Finding(f"The runner's log is {log}.dagman.out."))
        return findings

    def _way_to_resume(self, state: JobState, report: DagReport) -> Remedy:
        text = {
            "failed": "Fix the cause, then submit the DAG again",
            "removed": "Submit the DAG again to go on",
        }.get(state, "Fix what failed, and submit the DAG again when it has ended")
        if self._account.halted_by and not report.failed:
            text = "Submit the DAG again to go on"
        if report.rescue_file:
            name = posixpath.basename(report.rescue_file)
            text += f". The rescue file {name} makes it skip the nodes that are done"
        elif state == "running":
            text += ". A rescue file will make it skip the nodes that are done"
        files, folder = dag_files(self._runner.ad), self._runner.text("Iwd", self._queue.now)
        program = "kuntur run" if len(files) == 1 and files[0].endswith(".dag") else None
        command = f"{program or 'condor_submit_dag -update_submit'} {shlex.join(files)}"
        if self._runner.integer("DAGManJobId", 0, self._queue.now) or not files:
            return Remedy(f"{text}.")  # a sub-DAG is submitted by the DAG above it
        if set(values_of(self._runner.ad, "-dorescuefrom", "-load_save", "-rescuefile")) - {"0"}:
            return Remedy(f"{text}. Leave out the flag that chose where this run started.")
        if self._runner.ad.get(HAS_OPTIONS) is True:
            command = f"kuntur submit {shlex.quote(files[0] + '.condor.sub')}"
        return Remedy(f"{text}. In {folder}:", [command])

    def _path(self, file: str) -> str:
        return file and posixpath.join(self._runner.text("Iwd", self._queue.now), file)


def _is_service(job: Job) -> bool:
    return job.ad.get("DAGNodeIsService") is True


def _from(answer: Explanation, names: list[str], state: str) -> _Nodes:
    evidence = [each for each in answer.evidence if "DAGManJobId" not in each.values]
    return _Nodes(
        names, state, answer.cause, answer.job, 0, evidence, list(answer.advice), answer.waits_for
    )


def _failure(note: NodeNote) -> str:
    """In the runner's words, which must do once the history has lost the job."""
    status = note.status or 0
    ending = how_it_exited(Exit(signal=-status) if status < 0 else Exit(code=status))
    if note.stage == "submit":
        return f"its job could not be submitted: {note.error}"
    if note.stage == "job":
        return "its job was removed" if note.was_removed else note.error or f"its job {ending}"
    script = f"its {note.stage.upper()} script {note.script}"
    return f"{script} could not be started: {note.error}" if note.error else f"{script} {ending}"


def _findings(nodes: _Nodes) -> list[Finding]:
    return [Finding(nodes.headline()), *nodes.evidence]


def _remedies(advice: Iterable[Advice]) -> list[Remedy]:
    remedies = (Remedy(a.text, tuple(a.commands), tuple(a.submit_lines)) for a in advice)
    return list(dict.fromkeys(remedies))
