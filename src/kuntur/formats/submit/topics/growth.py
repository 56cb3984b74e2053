"""Larger requests for a job that ran out of memory or disk.

HTCondor records these as a transform, in the job's ad, to apply when the job is evicted.
"""

from dataclasses import dataclass
from itertools import pairwise

from kuntur.classad import ClassAd, Expr, unparse
from kuntur.classad.ad import Stored
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.model.jobs import OUT_OF_DISK, OUT_OF_MEMORY

TOPIC = Topic("Asking for more after running out")

_LINE_BREAK = "\x1e"


def _add(name: str, help_line: str) -> Command:
    return TOPIC.add(name, help_line, needs="when the request is a number")


@dataclass(frozen=True, slots=True)
class Growth:
    attribute: str
    unit: int
    eviction_subcode: int
    sequence: Command
    maximum: Command | None = None
    increase: Command | None = None

    def set(self, job: JobDraft, request: Command, later_sizes: str) -> None:
        """`later_sizes` is what follows the first comma of the request itself."""
        if later_sizes.strip():
            lines = self._through(job, request, later_sizes)
        elif sizes := job.text(self.sequence):
            lines = self._through(job, self.sequence, sizes)
        else:
            lines = self._by_steps(job)
        if not lines:
            return
        condition = (
            "REQUIREMENTS (VacateReasonCode==21 || VacateReasonCode == 34)"
            f" && VacateReasonSubCode == {self.eviction_subcode}"
        )
        job.set(f"TransformBody_{self.attribute}", _LINE_BREAK.join([condition, *lines]))
        job.set("TransformOnEvict", f"{job.string('TransformOnEvict')} {self.attribute}".strip())

    def _through(self, job: JobDraft, command: Command, text: str) -> list[str]:
        sizes = self._sizes(job, command, text)
        if len(sizes) == 1:
            verb = "SET" if isinstance(sizes[0], int) else "EVALSET"
            return [f"{verb} {self.attribute} {unparse(sizes[0], old=True)}"]
        name = f"Retry{self.attribute}"
        listed = ",".join(unparse(size, old=True) for size in sizes)
        job.set(name, job.parse(command, f"{{{listed}}}"))
        return [
            f"EVALSET {self.attribute} {name}[{name}Index?:0]",
            f"EVALSET {name}Index MIN({{size({name})-1, ({name}Index?:0)+1}})",
        ]

    def _sizes(self, job: JobDraft, command: Command, text: str) -> list[Stored]:
        """Rising sizes, of which the last may be an expression."""
        numbers = []
        while (number := values.size(text.partition(",")[0], self.unit)) is not None:
            numbers.append(number)
            text = text.partition(",")[2]
        if any(earlier >= later for earlier, later in pairwise(numbers)):
            cause = f"the sizes in `{command.name}` do not rise"
            raise job.error(command, cause, "List them from smallest to largest.")
        return [*numbers, job.parse(command, text)] if text.strip() else [*numbers]

    def _by_steps(self, job: JobDraft) -> list[str]:
        if self.maximum is None or self.increase is None:
            return []
        limit, step = job.text(self.maximum), job.text(self.increase)
        if step is None:
            return self._through(job, self.maximum, limit) if limit else []
        amount = values.size(step, self.unit)
        larger = job.parse(self.increase, f"{self.attribute} + {amount}" if amount else step)
        if not isinstance(larger, Expr) or self.attribute.lower() not in larger.references.bare:
            raise job.error(
                self.increase,
                f"`{self.increase.name}` does not make the request larger",
                f"Write a size above zero, or an expression like `{self.attribute} * 2`.",
            )
        if limit is None:
            once = larger.evaluate(ClassAd({self.attribute: job.get(self.attribute) or 0}))
            return [f"SET {self.attribute} {int(once) if isinstance(once, float) else once}"]
        job.set(f"Max{self.attribute}", self._sizes(job, self.maximum, limit)[-1])
        job.set(f"Next{self.attribute}", larger)
        return [f"EVALSET {self.attribute} MIN({{Next{self.attribute}, Max{self.attribute}}})"]


MEMORY_GROWTH = Growth(
    "RequestMemory",
    values.MIB,
    OUT_OF_MEMORY,
    _add("retry_request_memory", "Larger memory requests to try in turn."),
    _add("retry_request_memory_max", "The largest memory request to try."),
    _add("retry_request_memory_increase", "How much more memory to ask for each time."),
)
DISK_GROWTH = Growth(
    "RequestDisk",
    values.KIB,
    OUT_OF_DISK,
    _add("retry_request_disk", "Larger disk requests to try in turn."),
)
