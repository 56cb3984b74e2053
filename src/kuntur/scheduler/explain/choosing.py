"""Fill in a command's jobs, so that it acts on those that were explained and on no others."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import islice

from kuntur.protocol.why import Advice, Span
from kuntur.scheduler.explain.diagnosis import Command, Remedy

_FEW_IDS = 6
_FEW_SPANS = 4
_MOST_IDS = 20


class Choice:
    """`whole` lists clusters with no other queued job, and `growing` those with jobs yet to be
    made, which would only meet the same fate. `test`, if given, tells the jobs from all the others
    of their clusters."""

    def __init__(
        self, spans: Sequence[Span], whole: set[int], growing: set[int], test: str | None
    ) -> None:
        ids = list(islice(_ids(spans), _MOST_IDS + 1))
        clusters = list(dict.fromkeys(span.cluster for span in spans))
        self._ids, self._constraint, self._is_partial = ids, "", False
        are_few = len(ids) <= _FEW_IDS
        are_whole = len(clusters) <= _MOST_IDS and whole.issuperset(clusters)
        if are_whole and not (are_few and growing.isdisjoint(clusters)):
            self._ids = list(map(str, clusters))
        elif are_few:
            return
        elif len(clusters) <= _FEW_SPANS and test:
            either = " || ".join(f"ClusterId == {cluster}" for cluster in clusters)
            self._constraint = f"({either}) && {test}" if clusters[1:] else f"{either} && {test}"
        elif len(spans) <= _FEW_SPANS:
            self._constraint = " || ".join(
                f"ClusterId == {span.cluster} && ProcId >= {span.first} && ProcId <= {span.last}"
                for span in spans
            )
        else:
            self._ids, self._is_partial = ids[:_MOST_IDS], len(ids) > _MOST_IDS

    def advice(self, remedy: Remedy) -> Advice:
        commands = [c if isinstance(c, str) else self._line(c) for c in remedy.commands]
        return Advice(remedy.text, list(remedy.submit_lines), commands)

    def _line(self, command: Command) -> str:
        flag = "-c" if command.program.startswith("kuntur") else "-constraint"
        jobs = [flag, self._constraint] if self._constraint else self._ids
        remark = f"  # the first {_MOST_IDS}" * self._is_partial
        return f"{command.program} {shlex.join([*jobs, *command.arguments])}{remark}"


def _ids(spans: Sequence[Span]) -> Iterator[str]:
    for span in spans:
        yield from (f"{span.cluster}.{proc}" for proc in range(span.first, span.last + 1))
