"""Knobs for parallel jobs."""

from kuntur.formats.config.knob import integer

PARALLEL_MAX_RESTARTS = integer(
    "PARALLEL_MAX_RESTARTS",
    5,
    "How often a parallel job starts again after a node was evicted, killed or lost, before it "
    "is held.",
    minimum=0,
)
PARALLEL_START_TIMEOUT = integer(
    "PARALLEL_START_TIMEOUT",
    3600,
    "Seconds that a parallel job's nodes have to get their inputs, and again to start their "
    "programs, before all are given up.",
    minimum=1,
)
