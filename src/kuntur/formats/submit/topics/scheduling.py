"""A job's place in the queue: its names, priority, accounting and start time."""

import re

from kuntur.classad import Expr
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.topics.program import universe
from kuntur.formats.words import shortened
from kuntur.model.jobs import Universe

TOPIC = Topic("Order, names and accounting")
add = TOPIC.add

add("priority", "Your jobs with higher numbers go first.", "JobPrio", Kind.INTEGER, aliases="prio")
add("batch_name", "A name for this set of jobs.", "JobBatchName", Kind.LABEL)
add("batch_id", "An id for this set of jobs.", "JobBatchId", Kind.LABEL)
add("description", "What listings show in place of the command line.", "JobDescription", Kind.TEXT)
add("dag_node_name", "The job's node in a workflow.", "DAGNodeName", Kind.TEXT)
add("dagman_job_id", "The cluster of that workflow.", "DAGManJobId", Kind.INTEGER)
MAX_MATERIALIZE = add(
    "max_materialize", "How many of the cluster's jobs are queued at once.", "JobMaterializeLimit"
)
MAX_IDLE = add(
    "max_idle",
    "How many of them may be idle at once.",
    "JobMaterializeMaxIdle",
    aliases="materialize_max_idle",
)
DEFERRAL_TIME = add("deferral_time", "When to start, in seconds since 1970.", "DeferralTime")
DEFERRAL_WINDOW = add(
    "deferral_window",
    "How many seconds late the job may still start.",
    "DeferralWindow",
    aliases="cron_window CronWindow",
    needs="with `deferral_time`",
)
DEFERRAL_PREP_TIME = add(
    "deferral_prep_time",
    "How many seconds early it may take its slot.",
    "DeferralPrepTime",
    aliases="cron_prep_time CronPrepTime",
    needs="with `deferral_time`",
)
GROUP = add("accounting_group", "The group that the job is charged to.", "AccountingGroup")
GROUP_USER = add("accounting_group_user", "The user that it is charged to.", "AcctGroupUser")
NICE_USER = add("nice_user", "Run only on machines that nobody else wants.", "NiceUser")
add("project_name", "The project that the job belongs to.", "ProjectName", Kind.TEXT)
LIMITS = add(
    "concurrency_limits",
    "Pool-wide tokens that the job takes: `NAME[:COUNT]`.",
)
LIMITS_EXPRESSION = add("concurrency_limits_expr", "An expression that gives such a list.")
add("job_machine_attrs", "Machine attributes to record in the job.", "JobMachineAttrs", Kind.TEXT)
add(
    "job_machine_attrs_history_length",
    "For how many attempts they are kept.",
    "JobMachineAttrsHistoryLength",
    Kind.INTEGER,
)

_START_TIMES = (
    "DeferralTime",
    "CronMinute",
    "CronHour",
    "CronDayOfMonth",
    "CronMonth",
    "CronDayOfWeek",
)
_DEFAULT_PREP_TIME = 300
_SCHEDD_INTERVAL = 300
_LIMIT = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", re.ASCII)


def set_materialization(job: JobDraft) -> None:
    """These limits belong to the cluster, so later jobs repeat its first job's."""
    limit, idle = job.integer(MAX_MATERIALIZE), job.integer(MAX_IDLE)
    if job.cluster is not None:
        for attribute in (MAX_MATERIALIZE.attribute, MAX_IDLE.attribute):
            if attribute in job.cluster:
                job.set(attribute, job.cluster[attribute])
        return
    if idle is not None:
        job.set(MAX_IDLE.attribute, idle)
    if limit is not None or idle is not None:
        is_binding = limit is not None and 0 < limit < job.cluster_size
        job.set(MAX_MATERIALIZE.attribute, limit if limit and is_binding else job.cluster_size)


def is_deferred(job: JobDraft) -> bool:
    return any(map(job.has, _START_TIMES))


def set_deferral(job: JobDraft) -> None:
    _set_seconds(job, DEFERRAL_TIME, None)
    if not is_deferred(job):
        return
    if job.has("DeferralTime") and universe(job) is Universe.SCHEDULER:
        cause = "`deferral_time` does not work in the scheduler universe"
        raise job.error(DEFERRAL_TIME, cause, "Use `universe = local`.")
    _set_seconds(job, DEFERRAL_WINDOW, 0)
    _set_seconds(job, DEFERRAL_PREP_TIME, _DEFAULT_PREP_TIME)
    job.set("ScheddInterval", _SCHEDD_INTERVAL)


def _set_seconds(job: JobDraft, command: Command, default: int | None) -> None:
    text = job.text(command)
    seconds = default if text is None else job.parse(command, text)
    if seconds is None:
        return
    if not isinstance(seconds, Expr) and not (type(seconds) is int and seconds >= 0):
        raise job.error(
            command,
            f"`{command.name}` cannot be `{shortened(text or '')}`",
            "Write a whole number of seconds, or an expression like `QDate + 60`.",
        )
    job.set(command.attribute, seconds)


def set_accounting(job: JobDraft) -> None:
    group, user = job.text(GROUP), job.text(GROUP_USER)
    for command, name in ((GROUP, group), (GROUP_USER, user)):
        if name and any(character.isspace() for character in name):
            raise job.error(command, f"`{command.name}` has a space in it", "Remove the space.")
    if job.boolean(NICE_USER, False):
        nice_group = job.config[knobs.NICE_USER_ACCOUNTING_GROUP_NAME]
        if group and group != nice_group:
            job.warn(NICE_USER, "`nice_user` has no effect, because `accounting_group` is set.")
        group = group or nice_group
        job.set("MaxJobRetirementTime", 0)
    if not group and not user:
        return
    user = user or job.setting.user
    job.set("AcctGroupUser", user)
    job.set("AccountingGroup", f"{group}.{user}" if group else user)
    if group:
        job.set("AcctGroup", group)


def set_concurrency_limits(job: JobDraft) -> None:
    listed, expression = job.text(LIMITS), job.text(LIMITS_EXPRESSION)
    if listed and expression:
        cause = "the job has both `concurrency_limits` and `concurrency_limits_expr`"
        raise job.error(LIMITS_EXPRESSION, cause, "Remove one of them.")
    if expression:
        job.set("ConcurrencyLimits", job.parse(LIMITS_EXPRESSION, expression))
    limits = sorted(values.words((listed or "").lower()))
    for limit in limits:
        if not _LIMIT.fullmatch(limit):
            cause = f"`{shortened(limit)}` is not the name of a limit"
            raise job.error(LIMITS, cause, "Write it like `license` or `license.small:2`.")
    if limits:
        job.set("ConcurrencyLimits", ",".join(limits))
