"""What a run is made from: the DAG, and its flags and knobs."""

import os
from dataclasses import replace
from pathlib import Path

from kuntur.dag.rules import Rules
from kuntur.dag.workflow import Workflow
from kuntur.formats.config import Config, Knob, knobs
from kuntur.formats.dag import DagOptions, NodeKind, read_dag
from kuntur.formats.dag.own_knobs import DagKnobs
from kuntur.formats.dag.rescue import apply_rescue, rescue_files


class Plan:
    def __init__(self, options: DagOptions, config: Config) -> None:
        self.config, self.cwd = config, Path.cwd()
        # -force retired all rescue files, so these are of a run since, from the same .condor.sub.
        is_forced = options.force and not rescue_files(options, self.cwd)
        self.options = replace(options, force=is_forced)
        self.dag = read_dag(options, cwd=self.cwd)
        for node in self.dag.nodes:
            node.afresh = is_forced and node.kind is NodeKind.SUBDAG
        self.knobs = DagKnobs(self.dag, config, self.cwd, os.environ)
        self.priority = self._choose(options.priority, knobs.DAGMAN_DEFAULT_PRIORITY)

    def new_workflow(self, rescue_file: str) -> Workflow:
        if rescue_file:
            apply_rescue(self.dag, rescue_file, self.cwd)
        options, own, choose = self.options, self.knobs, self._choose
        rules = Rules(
            max_jobs=choose(options.max_jobs, knobs.DAGMAN_MAX_JOBS_SUBMITTED),
            max_idle=choose(options.max_idle, knobs.DAGMAN_MAX_JOBS_IDLE),
            max_pre=choose(options.max_pre, knobs.DAGMAN_MAX_PRE_SCRIPTS),
            max_post=choose(options.max_post, knobs.DAGMAN_MAX_POST_SCRIPTS),
            max_hold=choose(options.max_hold, knobs.DAGMAN_MAX_HOLD_SCRIPTS),
            max_job_holds=own[knobs.DAGMAN_MAX_JOB_HOLDS],
            always_run_post=self.is_on(options.always_run_post, knobs.DAGMAN_ALWAYS_RUN_POST),
            depth_first=own[knobs.DAGMAN_SUBMIT_DEPTH_FIRST],
            retry_first=own[knobs.DAGMAN_RETRY_NODE_FIRST],
            remove_on_failure=own[knobs.DAGMAN_REMOVE_JOB_LIST_ON_FAILURE],
        )
        return Workflow(self.dag, rules)

    def is_on(self, flag: bool | None, knob: Knob[bool]) -> bool:
        return self.knobs[knob] if flag is None else flag

    def _choose(self, flag: int | None, knob: Knob[int]) -> int:
        return self.knobs[knob] if flag is None else flag
