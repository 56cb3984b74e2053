"""Ways to give a machine a job, and to see what it is doing and why it did so."""

from support.pools import until
from support.probes import Gate, submit_script, tickets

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


def start(pool, prelude="", settings="", name="gate"):
    """A running job that waits at a gate, and that gate."""
    gate = Gate(name)
    job = submit_script(pool, f"{prelude}\n{gate.script}", settings, name=f"{name}.sh")
    gate.wait_for()
    wait_for_status(pool, job, RUNNING)
    return job, gate
