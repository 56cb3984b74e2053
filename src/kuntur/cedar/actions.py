"""Hold, release, remove, vacate, suspend and continue.

HTCondor commits an action once the client has confirmed its results. No client declines, so the
gateway acts first, and its results are those of the deed.
"""

import enum
from collections import Counter
from typing import NamedTuple

from kuntur.cedar import vetting, wire
from kuntur.cedar.ads import constraint_in, packed, read_ad
from kuntur.cedar.visit import Visit
from kuntur.classad import ClassAd, unparse
from kuntur.client.requests import itemized_act, runs_in, totals_of
from kuntur.errors import PoolError
from kuntur.model.ids import Target, parse_target
from kuntur.model.jobs import Status
from kuntur.protocol import api

_FOR_EACH_JOB = 1  # as ActionResultType; any other asks for totals


class _Result(enum.IntEnum):
    ERROR = 0
    SUCCESS = 1
    NOT_FOUND = 2
    BAD_STATUS = 3
    ALREADY_DONE = 4
    PERMISSION_DENIED = 5
    LIMIT_EXCEEDED = 6


class _Verb(NamedTuple):
    action: api.Action
    reason: str = ""  # the attribute that holds it
    force: bool = False
    only: str = "true"  # the jobs that it is for


_VERBS = {
    1: _Verb("hold", "HoldReason"),
    2: _Verb("release", "ReleaseReason"),
    3: _Verb("remove", "RemoveReason"),
    4: _Verb("remove", "RemoveReason", force=True, only=f"JobStatus == {Status.REMOVED:d}"),
    5: _Verb("vacate"),
    6: _Verb("vacate", force=True),
    8: _Verb("suspend", "SuspendReason"),
    9: _Verb("continue", "ContinueReason"),
}
_RESULTS = {
    "changed": _Result.SUCCESS,
    "already": _Result.ALREADY_DONE,
    "wrong_status": _Result.BAD_STATUS,
}


def act(visit: Visit) -> None:
    """Raises KunturError, for which the protocol has no words: the client sees a broken link."""
    channel = visit.channel
    request = read_ad(channel.receive())
    if (number := request.integer("JobAction", 0)) not in _VERBS:
        raise vetting.unsupported(f"job action {number}", "Use hold, release or remove.")
    verb = _VERBS[number]
    everyone = totals_of(visit.pool).everyone
    if "ActionConstraint" in request:
        results = _on_constraint(visit, verb, request)
    else:
        results = _on_ids(visit, verb, request)
    reply = _worded(results, for_each=request.get("ActionResultType") == _FOR_EACH_JOB)
    has_succeeded = _Result.SUCCESS in results.values()
    reply.update(
        JobAction=number,
        ActionResult=int(has_succeeded),
        TotalJobAds=sum(everyone.jobs.values()) + sum(everyone.runners.values()),
        IsQueueSuperUser=visit.identity.is_administrator,
    )
    channel.send(packed(reply))
    if has_succeeded:
        channel.receive()
        channel.send(wire.integer(1))


def _on_ids(visit: Visit, verb: _Verb, request: ClassAd) -> dict[str, _Result]:
    words = request.string("ActionIds", "").replace(",", " ").split()
    targets = [parse_target(word.removesuffix(".-1")) for word in words]
    results = {str(each): _Result.NOT_FOUND for each in targets if each.proc is not None}
    foreign = set()
    for job in visit.pool.query(
        list(map(str, targets)), attributes=["ClusterId", "ProcId", "User"]
    ):
        name = f"{job['ClusterId']}.{job['ProcId']}"
        if visit.may_manage(job.get("User")):
            results[name] = _Result.BAD_STATUS  # unless the action says more
        else:
            results[name] = _Result.PERMISSION_DENIED
            foreign.add(job["ClusterId"])
    if own := [each for each in targets if each.cluster not in foreign]:
        results |= _carry_out(visit, verb, request, own, verb.only)
    return results


def _on_constraint(visit: Visit, verb: _Verb, request: ClassAd) -> dict[str, _Result]:
    """As in HTCondor, jobs that the action is not for are left out of the results."""
    constraint = f"{verb.only} && ({constraint_in(request, 'ActionConstraint') or 'true'})"
    results = {}
    if not visit.identity.is_administrator:
        foreign = f"User =!= {unparse(visit.identity.user)} && {constraint}"
        for run in runs_in(visit.pool, constraint=foreign, attributes=["ClusterId", "ProcId"]):
            first = run.integer("ProcId", 0)
            for proc in range(first, first + run.length):
                results[f"{run['ClusterId']}.{proc}"] = _Result.PERMISSION_DENIED
    counted = {_Result.SUCCESS, *([_Result.ALREADY_DONE] if verb.action == "hold" else [])}
    done = _carry_out(visit, verb, request, [], constraint)
    return results | {job: result for job, result in done.items() if result in counted}


def _carry_out(
    visit: Visit, verb: _Verb, request: ClassAd, targets: list[Target], constraint: str
) -> dict[str, _Result]:
    reason = request.get(verb.reason) if verb.reason else None
    if not isinstance(reason, str) or not reason:
        reason = "via HTCondor's client"
    subcode = request.get("HoldReasonSubCode", 0)  # the bindings send `None` for none
    if isinstance(subcode, str):
        raise PoolError(f"the hold's subcode {subcode[:40]!r} is not a number")
    order = api.Act(
        list(map(str, targets)),
        constraint,
        action=verb.action,
        reason=f"{reason} (by user {visit.identity.name})",
        subcode=subcode if type(subcode) is int else 0,
        force=verb.force,
    )
    results = _RESULTS
    if verb.action in ("suspend", "continue"):  # as HTCondor counts them
        results = _RESULTS | {"already": _Result.BAD_STATUS}
    return {job: results[word] for job, word in itemized_act(visit.pool, order).items()}


def _worded(results: dict[str, _Result], *, for_each: bool) -> ClassAd:
    if for_each:
        reply = ClassAd({f"job_{job.replace('.', '_')}": int(r) for job, r in results.items()})
    else:
        totals = Counter(results.values())
        reply = ClassAd({f"result_total_{result:d}": totals[result] for result in _Result})
    reply["ActionResultType"] = _FOR_EACH_JOB if for_each else 2
    return reply
