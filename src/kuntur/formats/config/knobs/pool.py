"""Knobs of the server."""

from kuntur.errors import KunturError
from kuntur.formats.config.knob import Knob, real


def _database_url(value: str) -> str:
    scheme, separator, rest = value.partition("://")
    if value and not (separator and scheme.lower().partition("+")[0] in ("postgresql", "postgres")):
        raise KunturError(
            "is not a PostgreSQL URL",
            remedy="Write postgresql://USER@HOST/DATABASE, or leave it empty for SQLite.",
        )
    return value and f"postgresql://{rest}"


DATABASE_URL = Knob(
    "DATABASE_URL",
    "",
    "A PostgreSQL database for the queue, as `postgresql://USER@HOST/DATABASE`. If unset, SQLite.",
    kind="URL",
    parse=_database_url,
    restart=True,
    may_be_empty=True,
)
IDLE_POOL_TIMEOUT = real(
    "IDLE_POOL_TIMEOUT",
    900,
    "The seconds without work after which a pool that started on demand exits.",
    minimum=1,
)
PERIODIC_EXPR_INTERVAL = real(
    "PERIODIC_EXPR_INTERVAL",
    5,
    "The seconds between evaluations of jobs' periodic policy. 0 turns it off.",
    minimum=0,
)
MACHINE_SET_ASIDE_TIME = real(
    "MACHINE_SET_ASIDE_TIME",
    60,
    "The seconds for which a machine that fails job after job is first set aside. 0: never.",
    minimum=0,
)
