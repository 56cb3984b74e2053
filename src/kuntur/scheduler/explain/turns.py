"""Who goes before an idle job, and how the shares stand."""

from collections.abc import Collection
from typing import NamedTuple

from kuntur.formats import words
from kuntur.model.slots import SlotKind
from kuntur.protocol.users import UserShare
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.allowances import weight
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.line import Entry
from kuntur.scheduler.matching.verdicts import verdict
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.census import census
from kuntur.scheduler.sharing.shares import Shares, Turn
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.workers.roster import Slot

_OTHERS_NAMED = 5


class Line(NamedTuple):
    """Of those whose jobs could take one of the same slots.

    Other users' jobs are not counted, since the turn changes hands with every start.
    """

    jobs_ahead: int  # of its owner's
    before: list[Submitter]  # in the order of their turns
    after: list[Submitter]

    def in_words(self) -> str:
        count = self.jobs_ahead
        if not (self.before or self.after):
            jobs = (
                f"{words.count(count)} {words.agree(count, 'is', 'are')}" if count else "no job is"
            )
            return f"{jobs} ahead of it"
        if not (self.before or count):
            return "by fair share the next turn is this job's"
        turn = f"{self.before[0].name}'s" if self.before else "its owner's"
        own = f"{count:,} of its owner's jobs {words.agree(count, 'is', 'are')} ahead of it"
        own = own if count else "it is its owner's next job"
        return f"by fair share the next turn is {turn}; {own}"


def line_of(
    scheduler: Scheduler, own: JobClass, place: Entry, usable: Collection[Slot]
) -> Sliced[Line]:
    matchmaker, ahead = scheduler.matchmaker, 0
    rivals: dict[Submitter, tuple[float, Turn, Entry]] = {}
    own_place, own_favour, submitter = matchmaker.place_in_line(own), own.favour, own.submitter
    for other in list(scheduler.queue.idle.classes.values()):
        yield
        if (
            not other.size
            or other.kind is not own.kind
            or not _could_take(scheduler, other, usable)
        ):
            continue
        if other.submitter is not submitter:
            if (its_place := matchmaker.place_in_line(other)) is not None:
                rivals[other.submitter] = min(its_place, rivals.get(other.submitter, its_place))
        elif other.favour > own_favour:
            ahead += other.size
        elif other.favour == own_favour and other.first() < place:
            ahead += other.line.count_ahead(place)
    order = sorted(rivals, key=rivals.__getitem__)
    before = [each for each in order if own_place is None or rivals[each] < own_place]
    return Line(ahead, before, order[len(before) :])


def share_findings(scheduler: Scheduler, own: JobClass, line: Line) -> Sliced[list[Finding]]:
    """Nothing, if it has the pool to itself."""
    shares, name = scheduler.shares, own.submitter.name
    others = (each for each in shares.usage.submitters.values() if each is not own.submitter)
    is_alone = not (line.before or line.after or any(each.running for each in others))
    if is_alone or own.kind is not SlotKind.PARTITIONABLE:
        return []
    counted = yield from census(scheduler)
    users = {user.name: user for user in counted.users}
    if (user := users.get(name)) is None:
        return []
    busiest = sorted((u for u in counted.users if u.running), key=lambda u: -u.in_use)
    rivals = [each.name for each in (*line.before, *line.after)] + [u.name for u in busiest]
    named = [users[each] for each in dict.fromkeys(rivals) if each != name and each in users]
    details = [_standing(shares, each) for each in named[:_OTHERS_NAMED]]
    if more := len(named[_OTHERS_NAMED:]):
        details.append(f"and {words.count(more, 'more user')}")
    values = {
        "EffectivePriority": f"{user.effective_priority:g}",
        "InUse": f"{user.in_use:g}",
        "Share": f"{user.share:g}",
    }
    text = f"{_standing(shares, user)}. A lower priority is due more, but evicts no job."
    findings = [Finding(text, details, values)]
    involved = {user.group, *(each.group for each in named[:_OTHERS_NAMED])}
    if len(involved) > 1:
        details = [
            f"{group.name} uses {weight(shares, group.in_use)} of a quota of {group.quota:,.4g}"
            for group in counted.groups
            if group.name in involved
        ]
        text = "The group with the least of its quota goes first, and <none> after those under it."
        findings.append(Finding(text, details))
    return findings


def _could_take(scheduler: Scheduler, job_class: JobClass, usable: Collection[Slot]) -> bool:
    matchmaker, now = scheduler.matchmaker, scheduler.queue.now
    for slot in usable:
        if isinstance(demand := verdict(job_class, slot, now).answer, Demand):
            needs = matchmaker.outlook.needs(job_class, slot, demand, now)
            return matchmaker.reservations.lacking(job_class, needs) is None
    return False


def _standing(shares: Shares, user: UserShare) -> str:
    return (
        f"{user.name} has {weight(shares, user.in_use)} and is due {round(user.share, 2):,g}, "
        f"at priority {user.effective_priority:,.6g} (factor {user.factor:,.6g})"
    )
