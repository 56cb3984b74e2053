"""How a runner's process begins and ends. No moment's crash makes a node run twice."""

import contextlib
import os
import sys
import time
from pathlib import Path

from kuntur.classad import UNDEFINED, Value
from kuntur.dag import recovery, rescuing
from kuntur.dag.facts import ClusterEnded
from kuntur.dag.inbox import Inbox, Leave
from kuntur.dag.job_events import fact_of
from kuntur.dag.journal import Began, Journal, take_lock
from kuntur.dag.link import JobTransport, Link
from kuntur.dag.logs import DebugLog, JobStateLog
from kuntur.dag.node_jobs import Describer
from kuntur.dag.nodes import DagStatus
from kuntur.dag.plan import Plan
from kuntur.dag.reports import THROTTLES, Reports, account_attribute, obey_throttles
from kuntur.dag.runner import Runner
from kuntur.dag.submitter import Submitter
from kuntur.dag.workflow import EXIT_FAILED, EXIT_REMOVED, Workflow
from kuntur.errors import KunturError
from kuntur.formats.config import knobs, load_config
from kuntur.formats.dag import DagOptions, rescue
from kuntur.host.home import Home
from kuntur.model.ids import JobId
from kuntur.protocol.dag_account import Account

_EXIT_RESTART = 3  # `on_exit_remove` keeps the job in the queue
# Set before the journal is deleted, for a runner that is killed just after that.
_VERDICT = "DAG_ExitStatus"


def run_dag(options: DagOptions, job: JobId) -> int:
    inbox = Inbox()
    inbox.catch_signals()
    log = DebugLog(options.debug_log, job)
    log.begin()
    with contextlib.suppress(OSError):  # it is met again, where it can be reported
        log.flush()
    link = Link(JobTransport(Home()), job, inbox)
    try:
        status = _Lifetime(options, link, inbox, log).live()
    except Leave:
        status = _EXIT_RESTART
    with contextlib.suppress(OSError):
        log.end(status)
    return status


class _Lifetime:
    def __init__(self, options: DagOptions, link: Link, inbox: Inbox, log: DebugLog) -> None:
        self._options, self._link, self._inbox, self._log = options, link, inbox, log
        self._ad = link.own_ad()
        self._identity = self._ad.string("GlobalJobId", "")
        self._has_begun = False  # there is work to lose

    def live(self) -> int:
        lock = Path(self._options.lock_path)
        try:
            if not take_lock(lock):
                remedy = "Wait for it to end, or remove its job."
                raise KunturError("another runner has this DAG", where=str(lock), remedy=remedy)
            try:
                return self._live_locked()
            finally:
                lock.unlink(missing_ok=True)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            return self._give_up(f"{place}{error.strerror or error}")
        except KunturError as error:
            return self._give_up(str(error).replace("\n", ". "))

    def _give_up(self, problem: str) -> int:
        self._log.say(f"ERROR: {problem}")
        with contextlib.suppress(OSError):
            print(f"ERROR: {problem}", file=sys.stderr, flush=True)
        if self._has_begun:
            self._link.hold_runner(f"The DAG goes on when this is mended and released: {problem}")
            return _EXIT_RESTART
        account = account_attribute(Account(error=problem))
        self._link.publish({**account, "DAG_Status": DagStatus.ERROR.value})
        return EXIT_FAILED

    def _live_locked(self) -> int:
        ad, journal = self._ad, Journal(Path(self._options.journal_path))
        verdict = ad.get(_VERDICT)
        was_heard = ad.get("ExitCode") == verdict and ad.get("ExitBySignal") is not True
        if isinstance(verdict, int) and not was_heard:  # or else `on_exit_remove` wants it again
            journal.delete()
            return verdict
        runners = journal.runners()
        self._has_begun = any(began.runner == self._identity for began in runners)
        try:
            config = load_config(self._link.home, subsystem=("DAGMAN", "TOOL"))
            status = self._run(Plan(self._options, config), journal, next(iter(runners), None))
        except BaseException:
            if not (runners or self._has_begun):
                journal.delete()
            raise
        journal.delete()
        return status

    def _run(self, plan: Plan, journal: Journal, first: Began | None) -> int:
        link, log, cursor = self._link, self._log, self._link.end_of_feed()
        workflow, past, start = self._take_up(plan, journal, first)
        if self._has_begun:
            obey_throttles(workflow, self._ad)
        journal.add(Began(self._identity, link.job.cluster, time.time(), start))
        self._has_begun = True
        self._introduce(workflow, start, is_recovering=past is not None)
        states = JobStateLog(plan.dag.jobstate_log)
        states.internal(f"DAGMAN_STARTED {link.job}")
        describer = Describer(plan, self._ad, link.home)
        submitter = Submitter(plan, workflow, describer, link, journal, log)
        reports = Reports(workflow, link, log, plan.options.beside(".halt"), start)
        runner = Runner(
            plan,
            workflow,
            link=link,
            inbox=self._inbox,
            journal=journal,
            log=log,
            states=states,
            submitter=submitter,
            reports=reports,
        )
        try:
            if past:
                states.internal("RECOVERY_STARTED")
                self._catch_up(workflow, past, runner, submitter)
                states.internal("RECOVERY_FINISHED")
            link.follow(cursor)
            status = runner.run()
        except Leave:
            reports.write_files("held")
            states.flush()
            raise
        reports.write_files()
        log.outcome(workflow)
        states.internal(f"DAGMAN_FINISHED {status}")
        states.flush()
        last_words: dict[str, Value] = {_VERDICT: status}
        if status > EXIT_REMOVED and not plan.knobs[knobs.DAGMAN_ON_EXIT_REMOVE]:
            last_words["OnExitRemove"] = True  # or an aborted DAG would start over for ever
        reports.publish(last_words)
        return status

    def _take_up(
        self, plan: Plan, journal: Journal, first: Began | None
    ) -> tuple[Workflow, recovery.Past | None, str]:
        """The workflow, its past if it has one, and the rescue file that it started from."""
        options, start = plan.options, rescue.named_start(plan.options)
        if first and (self._has_begun or not (options.rescue_from or start)):
            workflow = plan.new_workflow(first.rescue_file)
            past = recovery.replay(journal, workflow)
            if self._has_begun or self._adopt(workflow, past):
                return workflow, past, first.rescue_file
            start = self._rescue_instead(plan, workflow, past)
        if options.rescue_from:
            rescue.retire_rescue_files(options, plan.cwd)
        automatic = plan.knobs[knobs.DAGMAN_AUTO_RESCUE]
        if not start and (number := rescue.rescue_number(options, plan.cwd, automatic=automatic)):
            start = rescue.rescue_name(options, number)
        workflow = plan.new_workflow(start)
        journal.clear()
        Path(options.beside(".nodes.log")).write_bytes(b"")
        return workflow, None, start

    def _adopt(self, workflow: Workflow, past: recovery.Past) -> bool:
        """Go on with the run of a job that is gone, if some of its nodes are still in the queue."""
        if workflow.is_stopped:
            return False
        past.runners.add(self._link.job.cluster)
        queued = recovery.own_clusters(self._link, workflow, past, ended=False)
        self._link.edit(sorted(queued), {"DAGManJobId": self._link.job.cluster})
        return bool(queued)

    def _rescue_instead(self, plan: Plan, workflow: Workflow, past: recovery.Past) -> str:
        """Write the rescue file that the job before this one had no chance to."""
        for news in recovery.missed(self._link, workflow, past):
            if not isinstance(news, ClusterEnded) and (fact := fact_of(news)):
                workflow.apply(fact)
        return workflow.rescue_file or rescuing.write_rescue(plan, workflow)

    def _introduce(self, workflow: Workflow, start: str, *, is_recovering: bool) -> None:
        job, log = self._link.job, self._log
        log.warn(workflow.dag.warnings)
        if start:
            log.say(f"Using rescue DAG {start}")
        log.say(f"Dag contains {workflow.total} total nodes")
        name = f"{os.path.basename(self._options.files[0])}+{job.cluster}"
        batch = {"JobBatchName": self._options.batch_name or name, "JobBatchId": str(job)}
        news: dict[str, Value] = {key: text for key, text in batch.items() if key not in self._ad}
        self._ad.update(news.items())
        news |= {attribute: getattr(workflow.rules, rule) for attribute, rule in THROTTLES.items()}
        if _VERDICT in self._ad:
            news[_VERDICT] = UNDEFINED
        self._link.publish({**news, "DAG_InRecovery": int(is_recovering)})

    def _catch_up(
        self, workflow: Workflow, past: recovery.Past, runner: Runner, submitter: Submitter
    ) -> None:
        self._log.say("Running in RECOVERY mode... " + ">" * 30)
        submitter.settle(list(past.in_doubt.values()))
        for news in recovery.missed(self._link, workflow, past):
            if isinstance(news, ClusterEnded):
                runner.record(news)
            else:
                runner.take_event(news)
        self._log.say("...done with RECOVERY mode " + "<" * 30)
        self._link.publish({"DAG_InRecovery": 0})
