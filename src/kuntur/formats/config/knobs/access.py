"""Knobs of who may do what in a shared pool."""

from kuntur.formats.config.knob import boolean, integer, optional, path, real, text, words

AUTH_SSL_SERVER_CERTFILE = optional(
    path(
        "AUTH_SSL_SERVER_CERTFILE",
        "",
        "The site's certificate and its chain, in PEM. Unset, the server makes its own.",
        restart=True,
    )
)
AUTH_SSL_SERVER_KEYFILE = optional(
    path("AUTH_SSL_SERVER_KEYFILE", "", "That certificate's private key, in PEM.", restart=True)
)
TCP_FORWARDING_HOST = text(
    "TCP_FORWARDING_HOST",
    "",
    "The `HOST` or `HOST:PORT` that goes into tokens, if others reach the server through NAT.",
    restart=True,
)

TOKEN_LIFETIME = integer(
    "TOKEN_LIFETIME", "365 * 86400", "The seconds for which a user's token lasts.", minimum=1
)
JOIN_TOKEN_LIFETIME = integer(
    "JOIN_TOKEN_LIFETIME", "3650 * 86400", "The seconds for which a join token lasts.", minimum=1
)
SEC_ISSUED_TOKEN_EXPIRATION = integer(
    "SEC_ISSUED_TOKEN_EXPIRATION",
    -1,
    "The most seconds that users may ask for their own tokens. Negative: `TOKEN_LIFETIME`.",
)
MAX_TOKENS_PER_USER = integer(
    "MAX_TOKENS_PER_USER", 100, "The most valid tokens that users may make themselves.", minimum=0
)

QUEUE_SUPER_USERS = words(
    "QUEUE_SUPER_USERS", "", "Accounts of the server's machine that are administrators."
)
ALLOW_READ = words("ALLOW_READ", "*", "Who may look at the queue and the machines.")
ALLOW_WRITE = words("ALLOW_WRITE", "*", "Who may submit jobs, and act on their own.")
ALLOW_DAEMON = words("ALLOW_DAEMON", "*", "From where a join token may be used.")
ALLOW_ADMINISTRATOR = words(
    "ALLOW_ADMINISTRATOR", "", "More local administrators, each written `name@domain`."
)
DENY_READ = words("DENY_READ", "", "Who may not use the pool at all.")
DENY_WRITE = words("DENY_WRITE", "", "Who may only look.")
DENY_DAEMON = words("DENY_DAEMON", "", "From where no worker may join.")
DENY_ADMINISTRATOR = words("DENY_ADMINISTRATOR", "", "Who may not administer the pool.")
CONDOR_Q_ONLY_MY_JOBS = boolean(
    "CONDOR_Q_ONLY_MY_JOBS", True, "Whether listings show users only their own jobs by default."
)
CONDOR_Q_DASH_BATCH_IS_DEFAULT = boolean(
    "CONDOR_Q_DASH_BATCH_IS_DEFAULT", True, "If false, condor_q lists each job, as with -nobatch."
)

IMMUTABLE_JOB_ATTRS = words(
    "IMMUTABLE_JOB_ATTRS", "", "More attributes that nobody may change once a job is queued."
)
PROTECTED_JOB_ATTRS = words(
    "PROTECTED_JOB_ATTRS", "", "More attributes that only administrators may then change."
)
SECURE_JOB_ATTRS = words("SECURE_JOB_ATTRS", "", "More attributes that no submit or edit may set.")
PRIVATE_JOB_ATTRS = words(
    "PRIVATE_JOB_ATTRS", "", "More attributes that only a job's owner and administrators see."
)

MAX_CONNECTIONS = integer(
    "MAX_CONNECTIONS", 16384, "The most connections that the server holds.", minimum=16
)
MAX_CONNECTIONS_PER_USER = integer(
    "MAX_CONNECTIONS_PER_USER", 256, "The most connections of one user.", minimum=1
)
MAX_WAITS_PER_USER = integer(
    "MAX_WAITS_PER_USER", 200, "The most requests of one user that wait for jobs.", minimum=1
)
MAX_ANONYMOUS_CONNECTIONS = integer(
    "MAX_ANONYMOUS_CONNECTIONS",
    256,
    "The most connections from one address that have yet to show a token.",
    minimum=1,
)
SEC_DEFAULT_AUTHENTICATION_TIMEOUT = real(
    "SEC_DEFAULT_AUTHENTICATION_TIMEOUT",
    20,
    "The seconds that a new connection has for its handshake and its first request's headers.",
    minimum=1,
)
