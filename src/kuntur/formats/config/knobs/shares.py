"""Knobs of fair share, accounting groups and concurrency limits."""

from kuntur.formats.config.knob import boolean, expression, integer, optional, real, text, words

PRIORITY_HALFLIFE = real(
    "PRIORITY_HALFLIFE", 86400, "The seconds in which past usage fades by half.", minimum=0.001
)
DEFAULT_PRIO_FACTOR = real(
    "DEFAULT_PRIO_FACTOR", 1000, "A user's priority factor. A higher one gets less.", minimum=1
)
NICE_USER_PRIO_FACTOR = real(
    "NICE_USER_PRIO_FACTOR", "1e10", "The priority factor of `nice_user` jobs.", minimum=1
)
REMOTE_PRIO_FACTOR = real(
    "REMOTE_PRIO_FACTOR", "1e7", "The priority factor of users of other domains.", minimum=1
)
ACCOUNTANT_LOCAL_DOMAIN = text(
    "ACCOUNTANT_LOCAL_DOMAIN", "", "The domain whose users are not remote. Unset, nobody is."
)
SLOT_WEIGHT = expression(
    "SLOT_WEIGHT", "Cpus", "What a job's slot counts for, in usage and against quotas."
)
ACCOUNTING_DELEGATES = words(
    "ACCOUNTING_DELEGATES",
    "root $(QUEUE_SUPER_USERS)",
    "Who may charge jobs to any name, with `accounting_group_user`, and to any group.",
)

GROUP_NAMES = words("GROUP_NAMES", "", "The accounting groups, such as `physics, physics.hep`.")
GROUP_QUOTA = optional(real("GROUP_QUOTA_<group>", "", "The group's quota, in cores.", minimum=0))
GROUP_QUOTA_DYNAMIC = optional(
    real(
        "GROUP_QUOTA_DYNAMIC_<group>",
        "",
        "The group's quota, as a fraction of what its parent has besides fixed quotas.",
        minimum=0,
        maximum=1,
    )
)
GROUP_ACCEPT_SURPLUS = boolean(
    "GROUP_ACCEPT_SURPLUS", False, "Whether groups may use quota that others leave unused."
)
GROUP_ACCEPT_SURPLUS_OF = boolean(
    "GROUP_ACCEPT_SURPLUS_<group>", "$(GROUP_ACCEPT_SURPLUS)", "The same, for one group."
)
GROUP_AUTOREGROUP = boolean(
    "GROUP_AUTOREGROUP", False, "Whether jobs beyond a quota compete as if they had no group."
)
GROUP_AUTOREGROUP_OF = boolean(
    "GROUP_AUTOREGROUP_<group>", "$(GROUP_AUTOREGROUP)", "The same, for one group."
)
GROUP_PRIO_FACTOR = optional(
    real("GROUP_PRIO_FACTOR_<group>", "", "The priority factor of the group's users.", minimum=1)
)
GROUP_MEMBERS = words(
    "GROUP_MEMBERS", "*", "Who may use a group, if neither it nor one above it lists its members."
)
GROUP_MEMBERS_OF = words(
    "GROUP_MEMBERS_<group>", "", "Who may use the group: names, or `name@domain`, with `*`."
)
NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = boolean(
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION",
    True,
    "If false, fixed quotas that add up to more than there is are scaled down.",
)

CONCURRENCY_LIMIT = optional(
    real("<limit>_LIMIT", "", "How many units of a concurrency limit there are.", minimum=0)
)
CONCURRENCY_LIMIT_DEFAULT = optional(
    real(
        "CONCURRENCY_LIMIT_DEFAULT",
        "",
        "The units of a concurrency limit that no other knob sets. Unset, there is no limit.",
        minimum=0,
    )
)
CONCURRENCY_LIMIT_DEFAULT_OF = optional(
    real(
        "CONCURRENCY_LIMIT_DEFAULT_<name>",
        "",
        "The same, for each limit called `<name>.something`.",
        minimum=0,
    )
)
MAX_JOBS_RUNNING = optional(
    integer("MAX_JOBS_RUNNING", "", "The most vanilla jobs that have slots at once.", minimum=0)
)
MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = integer(
    "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER",
    200,
    "The most scheduler universe jobs that one user runs at once.",
    minimum=0,
)

RESERVATION_TIME = real(
    "RESERVATION_TIME",
    300,
    "The seconds for which room is first kept for a large job while no job ends there. 0: never.",
    minimum=0,
)
MAX_RESERVED_MACHINES = optional(
    integer(
        "MAX_RESERVED_MACHINES",
        "",
        "The most machines that are reserved at once. Unset, one and a tenth of the pool.",
        minimum=0,
    )
)
