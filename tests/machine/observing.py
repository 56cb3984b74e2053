"""Ways to see what a machine is doing, and why it did so."""

import psutil
from pool.probes import tickets
from support.pools import until

IDLE, RUNNING, COMPLETED, HELD, SUSPENDED = 1, 2, 4, 5, 7


def activities(pool):
    """Each slot's `State/Activity`, by its name without the host."""
    return {
        ad["Name"].partition("@")[0]: f"{ad['State']}/{ad['Activity']}" for ad in pool.api.slots()
    }


def wait_for_activity(pool, activity):
    until(lambda: activity in activities(pool).values(), f"a slot to be {activity}", timeout=20)


def wait_for_status(pool, job, status):
    until(lambda: pool.ad(job)["JobStatus"] == status, f"JobStatus {status}", timeout=20)


def first_ticket(pool, job):
    return until(lambda: tickets(pool, job), "a ticket", timeout=20)[0]


def changes(ticket):
    """The evidence for each activity that the attempt's slot entered, in order."""
    return {
        moment["what"]: moment["cause"].get("evidence", {}) for moment in ticket.get("moments", [])
    }


def is_stopped(pid):
    """By a signal, or by a cgroup's freezer, under which a process stops waking up."""
    process = psutil.Process(pid)
    before = process.num_ctx_switches()
    try:
        process.wait(0.35)  # a job at a gate wakes every 0.1 s
    except psutil.TimeoutExpired:
        return process.num_ctx_switches() == before
    return False
