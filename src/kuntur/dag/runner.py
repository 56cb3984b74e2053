"""The runner's loop: take the news, start what may start, report, and wait for more news."""

import os
import time
from typing import assert_never

from kuntur.dag import facts, rescuing
from kuntur.dag.inbox import Inbox, Leave, News
from kuntur.dag.job_events import fact_of
from kuntur.dag.journal import Journal
from kuntur.dag.link import Link
from kuntur.dag.logs import DebugLog, JobStateLog
from kuntur.dag.macros import script_command
from kuntur.dag.plan import Plan
from kuntur.dag.reports import Reports
from kuntur.dag.scripts import Ended, Scripts
from kuntur.dag.submitter import Submitter
from kuntur.dag.workflow import Workflow
from kuntur.model.events import JobEvent

_HALT_SECONDS = 1.0  # between two looks for the halt file


class Runner:
    def __init__(
        self,
        plan: Plan,
        workflow: Workflow,
        *,
        link: Link,
        inbox: Inbox,
        journal: Journal,
        log: DebugLog,
        states: JobStateLog,
        submitter: Submitter,
        reports: Reports,
    ) -> None:
        self._plan, self._workflow = plan, workflow
        self._link, self._inbox, self._journal = link, inbox, journal
        self._log, self._states = log, states
        self._submitter, self._reports = submitter, reports
        self._scripts = Scripts(inbox)
        self._halt_file = plan.options.beside(".halt")

    def run(self) -> int:
        """Gives the DAG's exit status, or raises Leave."""
        workflow, wait = self._workflow, 0.0
        try:
            while True:
                for news in self._inbox.take(wait):
                    self._take(news)
                self._look_around()
                self._perform()
                if workflow.exit_status is not None:
                    return workflow.exit_status
                wait = self._advance()
        finally:
            self._stop_scripts()

    def record(self, fact: facts.Fact) -> None:
        self._journal.add(fact)
        self._workflow.apply(fact)

    def take_event(self, event: JobEvent) -> None:
        if (run := self._workflow.by_cluster.get(event.job.cluster)) and (fact := fact_of(event)):
            self._log.event(run, event)
            self._states.event(run, event)
            self.record(fact)
            if isinstance(fact, facts.JobEnded):
                self._submitter.hurry()
            self._perform()

    def _take(self, news: News) -> None:
        if isinstance(news, BaseException):
            raise news
        if isinstance(news, Ended):
            if news.era == self._scripts.era:
                self.record(news.fact)
                self._perform()
        elif news:
            # A removal also ends the nodes' jobs, which must not count as their failure.
            if self._inbox.is_removed or self._link.tells_of_removal(news):
                self._note_removal()
            for event in news:
                self.take_event(event)

    def _look_around(self) -> None:
        workflow = self._workflow
        if self._inbox.is_removed:
            self._note_removal()
        if self._inbox.must_leave:
            raise Leave
        if os.path.exists(self._halt_file) != workflow.is_halted:
            workflow.is_halted = not workflow.is_halted
            workflow.changes += 1
            self._log.say(f"DAG going {'into' if workflow.is_halted else 'out of'} halted state")
        if workflow.has_halted:
            self.record(facts.Halted())

    def _note_removal(self) -> None:
        if not self._workflow.was_removed:
            self._log.say("Received SIGUSR1")
            self.record(facts.Removed())
            self._perform()

    def _advance(self) -> float:
        """Gives the seconds until there is more to do, if no news comes."""
        workflow, submitter = self._workflow, self._submitter
        while starting := workflow.next_script(time.time()):
            run, kind = starting
            script = run.script(kind)
            assert script is not None
            command = script_command(workflow, run, kind, script, self._link.job.cluster)
            self._scripts.start(run.node, kind, script, command)
            workflow.changes += 1
        wake = time.monotonic() + min(_HALT_SECONDS, workflow.next_due - time.time())
        if ready := workflow.next_node():
            wake = min(wake, submitter.not_before)
            if time.monotonic() >= submitter.not_before:
                submitter.submit(ready)
        self._perform()
        self._reports.trouble = submitter.refusal
        wake = min(wake, self._reports.update())
        self._log.flush()
        self._states.flush()
        return wake - time.monotonic()

    def _perform(self) -> None:
        workflow = self._workflow
        effects, workflow.effects = workflow.effects, []
        for effect in effects:
            match effect:
                case str():
                    self._log.say(effect)
                case facts.Milestone():
                    self._states.milestone(effect, time.time())
                case facts.RemoveJobs(clusters, reason):
                    self._link.remove(clusters, reason)
                case facts.KillScripts():
                    self._scripts.kill_all()
                case facts.SaveProgress(node):
                    self._save(node)
                case _:
                    assert_never(effect)
        if workflow.needs_rescue:
            if name := rescuing.write_rescue(self._plan, workflow):
                self._log.say(f"Writing Rescue DAG to {name}...")
            self.record(facts.Rescued(name))

    def _save(self, node: str) -> None:
        name = self._workflow.run_of(node).node.save_file
        assert name is not None
        try:
            rescuing.write_save_point(self._plan, self._workflow, name)
        except OSError as error:
            self._log.warn([f"cannot write the save file {name}: {error.strerror}"])

    def _stop_scripts(self) -> None:
        """Those that had ended by themselves need not run again."""
        for news in self._inbox.take(0):
            if isinstance(news, Ended) and news.era == self._scripts.era and news.fact.status >= 0:
                self._journal.add(news.fact)
        self._scripts.kill_all()
