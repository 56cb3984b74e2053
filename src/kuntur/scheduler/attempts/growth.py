"""`retry_request_memory` and its kin: ask for more after running out.

Submit writes them into the ad as HTCondor does. TransformOnEvict names a TransformBody_NAME for
each request, whose lines are `REQUIREMENTS expr`, `SET name expr` and `EVALSET name expr`.
"""

from kuntur.classad import ClassAd, is_true, parse
from kuntur.errors import KunturError
from kuntur.scheduler.jobs import Job

_LINE_BREAK = "\x1e"
_MAX_LINES = 10
_REQUESTS = ("RequestMemory", "RequestDisk")


def ask_for_more(job: Job, now: float) -> bool:
    """Raise the request that the job's last eviction calls for. False if it can go no higher."""
    for request in _REQUESTS:
        if request.lower() not in job.text("TransformOnEvict", now).lower().split():
            continue
        try:
            changes = _transform(job.text(f"TransformBody_{request}", now), job.ad, now)
            if changes.real(request, 0.0, now=now) <= job.ad.real(request, 0.0, now=now):
                continue
        except KunturError:
            continue  # written by hand, and faulty: the job is held as if it had none
        # Only such as RetryRequestMemoryIndex: a transform is no way to edit what a user may not.
        job.ad.update(item for item in changes.own_items() if request.lower() in item[0].lower())
        return True
    return False


def _transform(body: str, ad: ClassAd, now: float) -> ClassAd:
    changes = ClassAd(base=ad)
    for line in body.split(_LINE_BREAK)[:_MAX_LINES]:
        verb, _, rest = line.strip().partition(" ")
        if verb == "REQUIREMENTS":
            if not is_true(parse(rest, old=True).evaluate(ad, now=now)):
                break
        elif verb in ("SET", "EVALSET"):
            name, _, text = rest.partition(" ")
            expr = parse(text, old=True)
            changes[name] = expr if verb == "SET" else expr.evaluate(changes, now=now)
    return changes
