"""Knobs of the server."""

from kuntur.formats.config.knob import real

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
