"""Sort jobs by cause, and explain one job of each cause in full.

Sorting reads only what is at hand, so 100,000 jobs cost little. The work comes in small steps,
between which the queue moves on: each job is counted once, as it was when its turn came.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import get_args

from kuntur.classad import Expr
from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import HoldCode
from kuntur.model.kinds import is_runner
from kuntur.protocol.why import (
    DagReport,
    Explanation,
    Finding,
    Happening,
    JobState,
    NodeReport,
    Span,
)
from kuntur.scheduler.explain import endings, waiting
from kuntur.scheduler.explain.choosing import Choice
from kuntur.scheduler.explain.diagnosis import Diagnosis, Remedy, pattern
from kuntur.scheduler.explain.examining import Examiner, Records
from kuntur.scheduler.explain.standing import is_refused
from kuntur.scheduler.explain.tickets import stderr_findings
from kuntur.scheduler.explain.workflows import DagStory, Sources
from kuntur.scheduler.jobs import Cluster, Job, Phase, state_of
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced

MOST_CAUSES = 100  # for each state; any more make one last group
_STDERRS_READ = 100
_STDERRS_SHOWN = 3
_LOOKALIKES_AT_ONCE = 200
_OF_A_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_STATES: tuple[JobState, ...] = get_args(JobState)
_IN_LINE = ("busy", "next", "reserved", "own_reservation", "other_server")
_AFTER_AN_EXIT = (HoldCode.JobPolicy, HoldCode.TransferOutputError)


@dataclass
class _Group:
    state: JobState
    example: JobId
    found: Diagnosis
    timeline: list[Happening]
    particulars: Hashable = None
    test: str | None = None  # a constraint that all its jobs meet
    runs: list[list[int]] = field(default_factory=list)  # cluster, first, last
    count: int = 0
    varies: bool = False
    stderrs: dict[str, Finding] = field(default_factory=dict)  # by their last lines
    nodes: list[NodeReport] | None = None  # of a parallel job, which is a group by itself
    dag: DagReport | None = None  # as is a DAG

    def add(self, cluster: int, first: int, last: int) -> None:
        self.count += last - first + 1
        if self.runs and self.runs[-1][0] == cluster and self.runs[-1][2] == first - 1:
            self.runs[-1][2] = last
        else:
            self.runs.append([cluster, first, last])


def explain(
    scheduler: Scheduler,
    records: Records,
    targets: Sequence[Target],
    states: Collection[JobState] | None = None,
    *,
    user: str | None = None,
) -> Sliced[list[Explanation]]:
    """Trouble first, and the commonest cause first. With no targets, for `user`'s jobs or all."""
    sorter = _Sorter(scheduler, records, _STATES if states is None else states)
    whole = {target.cluster for target in targets if target.proc is None}
    if not targets:
        whole = {c.id for c in scheduler.queue.clusters.values() if user in (None, c.user)}
    single = {target for target in targets if target.cluster not in whole}
    for target in sorted([*single, *(Target(cluster, None) for cluster in whole)]):
        if not (yield from sorter.take(target, with_history=bool(targets))) and targets:
            raise PoolError(
                f"there is no job or cluster {target}",
                remedy="`kuntur q` and `kuntur history` list those that there are.",
            )
    return sorter.explanations(whole)


class _Sorter:
    def __init__(
        self,
        scheduler: Scheduler,
        records: Records,
        states: Collection[str],
        *,
        opens_dags: bool = True,
    ) -> None:
        self._opens_dags = opens_dags
        self._scheduler = scheduler
        self._queue = scheduler.queue
        self._records = records
        self._states = states
        self._groups: dict[tuple[JobState, Hashable], _Group] = {}
        self._causes: Counter[JobState] = Counter()
        self._examiner = Examiner(scheduler, records)
        self._queued: dict[int, set[Hashable]] = {}  # the groups of each cluster's queued jobs
        self._growing: set[int] = set()

    def take(self, target: Target, *, with_history: bool) -> Sliced[bool]:
        """Says whether there is any such job."""
        queued = self._queue.select([target]) if target.proc is not None else []
        unmade = range(0)
        if cluster := self._queue.clusters.get(target.cluster):
            unmade = range(cluster.admitted, cluster.size)
            if target.proc is None:
                is_wanted = any(
                    n and state_of(p) in self._states for p, n in cluster.phases.items()
                )
                queued = list(cluster.jobs.values()) if is_wanted or with_history else []
            else:
                unmade = range(target.proc, target.proc + (target.proc in unmade))
        are_all_here = bool(cluster and len(cluster.jobs) == cluster.admitted)
        exists, horizon = bool(queued or unmade), cluster.admitted if cluster else None
        # Those that have just ended are in the store only after the next commit.
        fresh = self._queue.changes.jobs.values() if with_history else ()
        queued += (job for job in fresh if job.departure is not None and _is_in(job.id, target))
        if unmade and cluster:
            self._add_unmade(cluster, unmade)
        yield from self._add_all(queued, self._queued.setdefault(target.cluster, set()))
        may_have_left = (
            with_history and not are_all_here and not (exists and target.proc is not None)
        )
        seen, successes = {job.id.proc for job in queued} if may_have_left else set(), None
        for proc, phase, load in self._records.jobs_of(target) if may_have_left else ():
            exists = True
            if proc in seen or (horizon is not None and proc >= horizon):
                pass
            elif phase is Phase.SUCCEEDED and successes:
                successes.add(target.cluster, proc, proc)
            elif state_of(phase) in self._states:
                key = yield from self._add(load())
                if key == ("succeeded", None):
                    successes = self._groups["succeeded", None]
            yield
        return exists or bool(queued)

    def explanations(self, whole: set[int]) -> list[Explanation]:
        tests = Counter(group.test for group in self._groups.values())
        if ("held", "others") in self._groups:
            tests.clear()  # those may have any hold code
        alone = {cluster for cluster in whole if len(self._queued.get(cluster, ())) == 1}
        explanations = []
        for group in self._groups.values():
            spans, found = _spans(group.runs), group.found
            is_telling = tests[group.test] == 1 and all(span.cluster in whole for span in spans)
            choice = Choice(spans, alone, self._growing, group.test if is_telling else None)
            # What would mend one idle job may not mend another that asks for something else.
            differ, (cluster, proc) = group.varies and group.state == "idle", group.example
            example = Choice([Span(cluster, proc, proc)], set(), set(), None)
            explanations.append(
                Explanation(
                    job=str(group.example),
                    state=group.state,
                    waits_for=found.waits_for,
                    cause=found.cause,
                    evidence=_with_stderrs(found.evidence, list(group.stderrs.values())),
                    advice=[
                        (example if differ and remedy.is_an_edit() else choice).advice(remedy)
                        for remedy in found.remedies
                    ],
                    timeline=group.timeline,
                    count=group.count,
                    spans=spans,
                    causes_vary=group.varies,
                    nodes=group.nodes,
                    dag=group.dag,
                )
            )
        return sorted(explanations, key=lambda each: (_STATES.index(each.state), -each.count))

    def _add_unmade(self, cluster: Cluster, procs: range) -> None:
        self._growing.add(cluster.id)
        if "idle" in self._states:
            key = "unmade", cluster.is_factory()
            first, submitted = JobId(cluster.id, procs[0]), cluster.ad.integer("QDate", 0)
            found = waiting.not_materialized(self._scheduler, cluster)
            lines = [Happening(submitted, "submitted")]
            group = self._groups.setdefault(("idle", key), _Group("idle", first, found, lines))
            group.varies |= group.found.cause != found.cause
            group.add(cluster.id, procs[0], procs[-1])

    def _add_all(self, jobs: list[Job], keys: set[Hashable]) -> Sliced[None]:
        """Of one cluster. A job that looks like the one before it joins that one's group."""
        last, group = None, None
        for place, job in enumerate(jobs):
            look = _look_of(job)
            if look is not None and look == last and group and group.count >= _STDERRS_READ:
                group.add(job.cluster.id, job.id.proc, job.id.proc)
                if place % _LOOKALIKES_AT_ONCE:
                    continue
            else:
                keys.add(key := (yield from self._add(job)))
                last, group = look, self._groups.get(key)
            yield

    def _add(self, job: Job) -> Sliced[tuple[JobState, Hashable]]:
        state = state_of(job.phase)
        if state not in self._states:
            return state, None
        cause, particulars = self._cause_of(job, state)
        if (state, cause) not in self._groups and self._causes[state] >= MOST_CAUSES:
            cause = "others"
            remedy = Remedy("Ask about them apart:", [f"kuntur why {job.id}"])
            found = Diagnosis("These have yet other causes.", remedies=[remedy])
            self._groups.setdefault((state, cause), _Group(state, job.id, found, []))
        if (group := self._groups.get((state, cause))) is None:
            self._causes[state] += 1
            group = self._groups[state, cause] = yield from self._new_group(job, state, particulars)
        elif group.count < _STDERRS_READ and group.stderrs:
            for ticket in self._examiner.tickets(job)[-1:]:
                _note_stderrs(group, stderr_findings(job, ticket, self._queue.now))
        group.varies |= cause != "others" and particulars != group.particulars
        group.add(job.id.cluster, job.id.proc, job.id.proc)
        return state, cause

    def _cause_of(self, job: Job, state: JobState) -> tuple[Hashable, Hashable]:
        """What is the same for jobs with one cause, and what may still differ among them."""
        now, attempt = self._queue.now, job.attempt
        if job.cluster.gang is not None:
            return ("gang", job.id.cluster), None
        if self._opens_dags and is_runner(job.ad):
            return ("dag", job.id), None
        if state == "idle":
            standing = self._examiner.standing(job)
            has_a_place = standing.waits_for in _IN_LINE
            key = standing.waits_for, standing.key, is_refused(job, standing)
            return key, job.id if has_a_place else job.job_class
        if state == "held":
            reason, code = job.text("HoldReason", now), job.integer("HoldReasonCode", 0, now)
            more: Hashable = endings.exit_of(job, now) if code in _AFTER_AN_EXIT else None
            if code == HoldCode.JobOutOfResources:
                more = job.integer("RequestMemory", 0, now), job.integer("RequestDisk", 0, now)
            subcode = job.integer("HoldReasonSubCode", 0, now)
            return (code, subcode, pattern(reason), more), reason
        if state == "removed":
            reason = job.text("RemoveReason", now)
            return (pattern(reason), bool(attempt and attempt.lost_at)), reason
        if attempt is None:
            return (endings.exit_of(job, now) if state == "failed" else None), None
        is_heard = attempt.lost_at is None
        if state == "starting":
            return (is_heard, attempt.transfer_stage, pattern(attempt.step)), job.id
        changed_by = attempt.moments[-1].cause.who if attempt.moments else None
        return (is_heard, attempt.activity, changed_by), job.id

    def _new_group(self, job: Job, state: JobState, particulars: Hashable) -> Sliced[_Group]:
        test = None
        if state == "held":
            code = job.integer("HoldReasonCode", 0, self._queue.now)
            test = f"JobStatus == 5 && HoldReasonCode == {code}"
        found, lines, nodes = yield from self._examiner.examine(job, state)
        group = _Group(state, job.id, found, lines, particulars, test)
        if self._opens_dags and is_runner(job.ad):
            sources = Sources(self._scheduler, self._examiner.find, self._explain_plainly)
            group.found, group.dag = yield from DagStory(sources, job).tell(state, found)
        elif nodes is None:
            _note_stderrs(group, found.evidence)
        else:
            group.nodes = nodes
        return group

    def _explain_plainly(self, targets: Sequence[Target]) -> Sliced[list[Explanation]]:
        sorter = _Sorter(self._scheduler, self._records, _STATES, opens_dags=False)
        for target in targets:
            with contextlib.suppress(PoolError):  # the history has lost it
                is_queued = self._queue.find(JobId(target.cluster, target.proc or 0)) is not None
                yield from sorter.take(target, with_history=not is_queued)
        return sorter.explanations(set())


def _look_of(job: Job) -> object:
    """All that a waiting job's cause depends on, where that is quick to tell."""
    if job.phase is Phase.IDLE and job.job_class is not None:
        return None if job.cluster.gang else (job.job_class, job.refusals)
    if job.phase is Phase.HELD and not job.attempts:
        look = [job.ad.get(name) for name in _OF_A_HOLD]
        return None if any(isinstance(each, Expr) for each in look) else look
    return None


def _is_in(job: JobId, target: Target) -> bool:
    return job.cluster == target.cluster and target.proc in (None, job.proc)


def _spans(runs: list[list[int]]) -> list[Span]:
    spans: list[Span] = []
    for cluster, first, last in sorted(runs):
        if spans and (spans[-1].cluster, spans[-1].last) == (cluster, first - 1):
            first = spans.pop().first
        spans.append(Span(cluster, first, last))
    return spans


def _note_stderrs(group: _Group, findings: Sequence[Finding]) -> None:
    for finding in findings:
        if finding.tail is not None:
            group.stderrs.setdefault(pattern("".join(finding.tail[-1:])), finding)


def _with_stderrs(evidence: Sequence[Finding], stderrs: list[Finding]) -> list[Finding]:
    """One exit code often hides several errors, which the last lines of stderr tell apart."""
    if not stderrs:
        return list(evidence)
    telling = ([each for each in stderrs if each.tail] or stderrs)[:_STDERRS_SHOWN]
    return [shown for each in evidence for shown in ([each] if each.tail is None else telling)]
