"""Put into words the limits, quotas and reservations that keep a job waiting.

Of other users' jobs only ids and amounts are told, which everybody may see.
"""

import math
import shlex
from collections import Counter
from collections.abc import Mapping

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.slots import Resources, amounts
from kuntur.protocol.why import Finding, Wait
from kuntur.scheduler.explain.diagnosis import GIVE_UP, Diagnosis, Remedy, amount, shortened
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.reservations import Reservation
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.charges import Cap
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.roster import Slot

SEE_SHARES = Remedy("To see who has what:", ["kuntur users"])
LAPSED = (
    "Room was reserved for it, but no job in its way ended in time. It is reserved again, "
    "for twice as long, once those have ended."
)

_HOLDERS_NAMED = 5
_WAITS: dict[str, Wait] = {"quota": "quota", "ceiling": "ceiling"}  # by a cap's kind


def wait_for(lacking: Mapping[Cap, float]) -> Wait:
    return _WAITS.get(next(iter(lacking)).kind, "limit")


def weight(shares: Shares, number: float) -> str:
    rounded = round(number, 2)
    return amount("Cpus", rounded) if shares.weights.are_cores else f"{rounded:,g} of slot weight"


def capped(scheduler: Scheduler, job_class: JobClass, lacking: Mapping[Cap, float]) -> Diagnosis:
    cap, needed = next(iter(lacking.items()))
    shares, name = scheduler.shares, scheduler.matchmaker.outlook.name(cap)
    used, most = shares.used.get(cap, 0), shares.most(cap, job_class.submitter)
    cause = f"It waits for {name}: {used:,.6g} of {most:,.6g} {words.agree(used == 1, 'is', 'are')}"
    cause += " in use" + f", and it needs {needed:,.6g}" * (needed != 1)
    if holder := next(scheduler.matchmaker.reservations.holders(job_class, cap), None):
        cause += f". What comes free is reserved for job {first_job(holder)}"
    remedies = [
        Remedy("It starts by itself as those jobs end."),
        _how_to_raise(shares, cap, max(used + needed, most)),
        SEE_SHARES,
    ]
    return Diagnosis(f"{cause}.", cap_findings(scheduler, job_class, lacking), remedies)


def over_limit(
    scheduler: Scheduler, job_class: JobClass, lacking: Mapping[Cap, float]
) -> Diagnosis:
    shares, outlook, submitter = scheduler.shares, scheduler.matchmaker.outlook, job_class.submitter
    beyond = {cap: n for cap, n in lacking.items() if n > shares.most(cap, submitter)} or lacking
    cap, needed = next(iter(beyond.items()))
    remedies = [_how_to_raise(shares, cap, needed), GIVE_UP]
    if cap.kind == "quota":
        remedies.insert(0, Remedy("Ask for less, or submit it in another `accounting_group`."))
    cause = f"It can never start: {outlook.too_much(submitter, cap, needed)}."
    return Diagnosis(cause, cap_findings(scheduler, job_class, beyond), remedies)


def cap_findings(
    scheduler: Scheduler, job_class: JobClass, lacking: Mapping[Cap, float]
) -> list[Finding]:
    shares, reservations, findings = scheduler.shares, scheduler.matchmaker.reservations, []
    for cap, needed in list(lacking.items())[:_HOLDERS_NAMED]:
        used, most = shares.used.get(cap, 0), shares.most(cap, job_class.submitter)
        holders: Counter[str] = Counter(each.submitter.name for each in shares.tenants(cap))
        details = [
            f"{name} runs {words.count(count)} with it"
            for name, count in holders.most_common(_HOLDERS_NAMED)
        ]
        details += (
            f"{each.needs[cap]:,.6g} of it is reserved for job {first_job(each)}"
            for each in reservations.holders(job_class, cap)
        )
        if job_class in reservations.of_class:
            details.append("What comes free is reserved for this job, and kept from smaller ones")
        values = {"InUse": f"{used:g}", "Maximum": f"{most:g}", "Needed": f"{needed:g}"}
        findings.append(Finding(_setting(shares, cap, used, most), details, values))
    return findings


def room_in_words(room: Resources) -> str:
    shown = [(name, n) for name, n in amounts(room).items() if name != "Disk"]
    return words.series([amount(name, n) + " of memory" * (name == "Memory") for name, n in shown])


def reservation_finding(shares: Shares, reservation: Reservation, *, is_own: bool) -> Finding:
    job = "it" if is_own else f"job {first_job(reservation)}"
    owner = "" if is_own else f" of {reservation.job_class.submitter.name}"
    count = len(reservation.in_the_way)
    details = [
        f"{words.count(count)} from before still {words.agree(count, 'runs', 'run')} there",
        f"It lapses in {words.duration(reservation.until - shares.steady)} unless one of them ends",
    ]
    if reservation.displaces:
        details = ["Jobs that the machines' RANK likes less are giving way to it"]
    if reservation.slot is None:
        nodes: Counter[str] = Counter()
        for slot, number in reservation.nodes.items():
            nodes[slot.worker.name] += number
        places = [f"{n:,} on {name}" for name, n in nodes.most_common(_HOLDERS_NAMED)]
        places += ["others elsewhere"] * (len(nodes) > _HOLDERS_NAMED)
        whom = job if is_own else f"parallel {job}{owner}"
        text = f"Room for {words.count(nodes.total(), 'node')} is reserved for {whom}"
        text += f": {words.series(places)}."
        return Finding(text, details if count else [], machines=len(nodes))
    needs = room_in_words(reservation.room)
    text = f"{reservation.slot.worker.name} is reserved for {job}{owner}, which needs {needs}."
    return Finding(text, details if count else [], machines=1)


def foreign_use(slot: Slot) -> str:
    """What the slot does for another server, to follow its name."""
    cores = slot.foreign.get("Cpus")
    return f"runs its jobs on {amount('Cpus', cores)}" if cores else "keeps room for its next job"


def affiliation_notes(shares: Shares, user: str, claim: str, ad: ClassAd) -> list[str]:
    """Where a job is not charged as it asked to be."""
    found = shares.affiliation(user, claim)
    named = ad.get("AcctGroup")
    is_consistent = isinstance(named, str) and claim.startswith(f"{named}.")
    is_a_user = claim == ad.get("AcctGroupUser")
    asked = shortened(
        str(named) if is_consistent else "" if is_a_user else claim.rpartition(".")[0]
    )
    is_nice = asked.lower() == shares.rules.nice_group.lower()
    charged = f"it is charged to {found.submitter}"
    if found.closed_group:
        return [
            f"Its owner may not use the group {found.closed_group} (see GROUP_MEMBERS_"
            f"{found.closed_group}), so it counts as <none>, and {charged}."
        ]
    if asked and not is_nice and asked.lower() not in shares.rules.groups:
        if found.group:
            return [f"This pool has no group {asked}, so it counts as {found.group}."]
        if shares.rules.groups or found.is_renamed:
            return [f"This pool has no group {asked}, so it counts as <none>, and {charged}."]
    if found.is_renamed:
        return [f"Only ACCOUNTING_DELEGATES may have a job charged to another user, so {charged}."]
    return []


def first_job(reservation: Reservation) -> str:
    job_class = reservation.job_class
    return str(job_class.first()[3].id) if job_class.size else "that has just left"


def _setting(shares: Shares, cap: Cap, used: float, most: float) -> str:
    match cap.kind:
        case "limit":
            return f"{shares.rules.limit(cap.name)[1]} is {most:,.6g}, with {used:,.6g} in use."
        case "quota":
            rules = shares.quotas.of(cap.name).rules
            basis = f" ({rules.quota:.0%} of what there is now)" * rules.is_dynamic
            return (
                f"The group {rules.name} uses {weight(shares, used)} of a quota of {most:,.6g}"
                f"{basis}, and accepts no surplus."
            )
        case "ceiling":
            return f"{cap.name} uses {weight(shares, used)}, under a ceiling of {most:,.6g}."
    return f"{_knob(shares, cap)} is {most:,.0f}, with {words.count(int(used))} running."


def _knob(shares: Shares, cap: Cap) -> str:
    match cap.kind:
        case "limit":
            return f"{shortened(cap.name).upper()}_LIMIT"
        case "quota":
            return f"GROUP_QUOTA_{shares.quotas.of(cap.name).rules.name}"
    return "MAX_JOBS_RUNNING" if cap.kind == "running" else "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"


def _how_to_raise(shares: Shares, cap: Cap, to: float) -> Remedy:
    who = "An administrator" if shares.is_shared else "You"
    if cap.kind == "ceiling":
        command = shlex.join(["kuntur", "users", cap.name, "--set-ceiling", str(math.ceil(to))])
        return Remedy(f"{who} can raise it:", [command])
    setting, otherwise = f"{_knob(shares, cap)}={math.ceil(to)}", ""
    if cap.kind == "quota":
        name = shares.quotas.of(cap.name).rules.name
        otherwise = f", or let the group use idle cores with GROUP_ACCEPT_SURPLUS_{name}=true"
    where = " on the server's machine" * shares.is_shared
    text = f"{who} can raise it{where}{otherwise}:"
    return Remedy(text, [f"kuntur reconfig {shlex.quote(setting)}"])
