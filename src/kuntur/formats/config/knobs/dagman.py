"""Knobs for DAG workflows. A DAG's CONFIG file overrides them, and its flags override both."""

from kuntur.formats.config.knob import boolean, integer, text

DAGMAN_CONFIG_FILE = text(
    "DAGMAN_CONFIG_FILE", "", "The CONFIG file of a DAG that names none. Sub-DAGs get their DAG's."
)
DAGMAN_MAX_JOBS_SUBMITTED = integer(
    "DAGMAN_MAX_JOBS_SUBMITTED",
    0,
    "The most nodes of a DAG with jobs in the queue (`-maxjobs`). 0 is no limit.",
    minimum=0,
)
DAGMAN_MAX_JOBS_IDLE = integer(
    "DAGMAN_MAX_JOBS_IDLE",
    1000,
    "A DAG submits no node while this many of its jobs are idle or held (`-maxidle`). "
    "0 is no limit.",
    minimum=0,
)
DAGMAN_MAX_PRE_SCRIPTS = integer(
    "DAGMAN_MAX_PRE_SCRIPTS", 20, "The most PRE scripts that a DAG runs at once.", minimum=0
)
DAGMAN_MAX_POST_SCRIPTS = integer(
    "DAGMAN_MAX_POST_SCRIPTS", 20, "The most POST scripts that a DAG runs at once.", minimum=0
)
DAGMAN_MAX_HOLD_SCRIPTS = integer(
    "DAGMAN_MAX_HOLD_SCRIPTS", 20, "The most HOLD scripts that a DAG runs at once.", minimum=0
)
DAGMAN_MAX_JOB_HOLDS = integer(
    "DAGMAN_MAX_JOB_HOLDS",
    100,
    "A node whose jobs are held this often is removed, and fails. 0 is no limit.",
    minimum=0,
)
DAGMAN_MAX_SUBMIT_ATTEMPTS = integer(
    "DAGMAN_MAX_SUBMIT_ATTEMPTS",
    6,
    "How often a node is offered to a pool that refuses it, unless other jobs must end first.",
    minimum=1,
    maximum=16,
)
DAGMAN_SUBMIT_DELAY = integer(
    "DAGMAN_SUBMIT_DELAY", 0, "Seconds between the submits of two nodes.", minimum=0
)
DAGMAN_DEFAULT_PRIORITY = integer(
    "DAGMAN_DEFAULT_PRIORITY", 0, "Added to each node's priority (`-priority`)."
)
DAGMAN_SUBMIT_DEPTH_FIRST = boolean(
    "DAGMAN_SUBMIT_DEPTH_FIRST", False, "Of nodes of one priority, submit the last to be ready."
)
DAGMAN_RETRY_NODE_FIRST = boolean(
    "DAGMAN_RETRY_NODE_FIRST", False, "Submit a retry before other nodes of its priority."
)
DAGMAN_ALWAYS_RUN_POST = boolean(
    "DAGMAN_ALWAYS_RUN_POST", False, "Run a node's POST script even if its PRE script failed."
)
DAGMAN_REMOVE_JOB_LIST_ON_FAILURE = boolean(
    "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE", True, "When a job of a node fails, remove its others."
)
DAGMAN_PROHIBIT_MULTI_JOBS = boolean(
    "DAGMAN_PROHIBIT_MULTI_JOBS", False, "Fail a node that would queue several jobs."
)
DAGMAN_SUPPRESS_NOTIFICATION = boolean(
    "DAGMAN_SUPPRESS_NOTIFICATION", False, "Send no mail for the jobs of nodes."
)
DAGMAN_SUPPRESS_JOB_LOGS = boolean(
    "DAGMAN_SUPPRESS_JOB_LOGS", False, "Ignore `log` in the submit descriptions of nodes."
)
DAGMAN_DEFAULT_APPEND_VARS = boolean(
    "DAGMAN_DEFAULT_APPEND_VARS", False, "VARS with neither PREPEND nor APPEND are appended."
)
DAGMAN_NODE_RECORD_INFO = text(
    "DAGMAN_NODE_RECORD_INFO", "", "With `Retry`, a retry's jobs have `DAGManNodeRetry`."
)
DAGMAN_AUTO_RESCUE = boolean(
    "DAGMAN_AUTO_RESCUE", True, "A DAG goes on from its latest rescue file (`-autorescue`)."
)
DAGMAN_MAX_RESCUE_NUM = integer(
    "DAGMAN_MAX_RESCUE_NUM",
    100,
    "The highest number of a rescue file. With 0, none is written.",
    minimum=0,
    maximum=999,
)
DAGMAN_RESET_RETRIES_UPON_RESCUE = boolean(
    "DAGMAN_RESET_RETRIES_UPON_RESCUE", True, "A rescue file gives each node all its retries again."
)
DAGMAN_INSERT_SUB_FILE = text(
    "DAGMAN_INSERT_SUB_FILE", "", "A file whose lines go into each DAG's `.condor.sub`."
)
DAGMAN_ON_EXIT_REMOVE = text(
    "DAGMAN_ON_EXIT_REMOVE", "", "Replaces `on_exit_remove` in each DAG's `.condor.sub`."
)
DAGMAN_MANAGER_JOB_APPEND_GETENV = text(
    "DAGMAN_MANAGER_JOB_APPEND_GETENV", "", "More variables for `getenv` in a DAG's `.condor.sub`."
)
