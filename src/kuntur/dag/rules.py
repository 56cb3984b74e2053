"""The settings that the core goes by."""

from dataclasses import dataclass


@dataclass(slots=True)
class Rules:
    """A limit of 0 is none. The first five may change while the DAG runs."""

    max_jobs: int = 0
    max_idle: int = 0
    max_pre: int = 0
    max_post: int = 0
    max_hold: int = 0
    max_job_holds: int = 0
    always_run_post: bool = False
    depth_first: bool = False
    retry_first: bool = False
    remove_on_failure: bool = True
