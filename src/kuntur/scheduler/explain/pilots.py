"""What pilots have to do with an idle job."""

from collections.abc import Collection

from kuntur.formats import words
from kuntur.model.slots import SlotKind
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.diagnosis import Diagnosis, Remedy
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.prospects import Prospect, welcoming

_FOR_WANT_OF_A_MACHINE = ("no_worker", "not_now", "closed")
_SEE_PILOTS = Remedy("To see the pilots:", ["kuntur pilots list"])


def with_pilots(
    found: Diagnosis, prospects: Collection[Prospect], job_class: JobClass, now: float
) -> Diagnosis:
    if not prospects or job_class.kind is not SlotKind.PARTITIONABLE:
        return found
    if not (willing := welcoming(prospects, job_class, now)):
        refusals = [
            Finding(
                f"The pilots `{each.name}` would not run it: {each.chance(job_class, now).reason}."
            )
            for each in prospects
        ]
        return found._replace(evidence=[*found.evidence, *refusals])
    news = [Finding(text) for each in willing for text in each.news]
    if found.waits_for not in _FOR_WANT_OF_A_MACHINE:
        return found._replace(evidence=[*found.evidence, *news])
    names = words.series([f"`{each.name}`" for each in willing])
    if all(each.is_failing for each in willing):
        text = "Mend what that names. If it is an option, remove the pilots and add them again:"
        remedy = Remedy(text, [f"kuntur pilots remove {willing[0].name}"])
        return Diagnosis(
            f"It needs a pilot of {names}, and those fail to start.", news, [remedy], "pilot"
        )
    return Diagnosis(f"It waits for a pilot of {names}.", news, [_SEE_PILOTS], "pilot")
