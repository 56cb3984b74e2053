"""Knobs of the accounts that jobs run as."""

from kuntur.formats.config.knob import boolean, expression, integer, text

STARTER_ALLOW_RUNAS_OWNER = expression(
    "STARTER_ALLOW_RUNAS_OWNER", "true", "Which jobs of a shared pool may run as their owner."
)
ENABLE_SSH_TO_JOB = expression(
    "ENABLE_SSH_TO_JOB", "true", "Which jobs on a machine their owners may open a shell in."
)
MIN_OWNER_UID = integer(
    "MIN_OWNER_UID",
    1000,
    "The lowest uid of an owner that jobs run as. Those below are the system's.",
    minimum=1,
)
SLOT_USER = text(
    "SLOT<N>_USER", "", "The account for a slot's jobs that do not run as their owner."
)
NOBODY_SLOT_USER = text(
    "NOBODY_SLOT_USER",
    "",
    "The account for slots that have no `SLOT<N>_USER`. Empty: each user gets a guest uid.",
)
FIRST_GUEST_UID = integer(
    "FIRST_GUEST_UID",
    2_100_000_000,
    "Where the uids and gids begin that a worker gives to guests.",
    minimum=1000,
    maximum=2**31 - 1,
    restart=True,
)
NUM_GUEST_UIDS = integer(
    "NUM_GUEST_UIDS",
    1_000_000,
    "How many uids there are for guests, from `FIRST_GUEST_UID` on.",
    minimum=1,
    maximum=2**24,
    restart=True,
)
DISABLE_SETUID = boolean(
    "DISABLE_SETUID", False, "Whether setuid programs are powerless in the jobs of a root worker."
)
