"""The jobs that did not succeed, as `kuntur why` explains them, for other commands' summaries."""

from collections.abc import Sequence
from typing import TextIO

from kuntur.cli import output, why_layout
from kuntur.client.pool import Pool
from kuntur.protocol.api import Progress
from kuntur.protocol.why import Explanation, JobState


def find(pool: Pool, ids: Sequence[str], progress: Progress) -> list[Explanation]:
    numbers: dict[JobState, int] = {
        "failed": progress.failed,
        "held": progress.held,
        "idle": progress.unmatchable,
        "removed": progress.removed,
    }
    states = [state for state, number in numbers.items() if number]
    answers = pool.why(ids, states=states) if states else []
    return [each for each in answers if each.waits_for in (None, "unmatchable", "over_limit")]


def as_data(problem: Explanation) -> dict[str, object]:
    return {
        "kind": problem.waits_for or problem.state,
        "jobs": list(map(str, problem.job_ids())),
        "cause": problem.cause,
        "stderr": stderr_data(problem),
    }


def stderr_data(answer: Explanation) -> list[dict[str, object]]:
    return [
        {"job": each.job, "path": each.path, "tail": each.tail}
        for each in answer.evidence
        if each.tail is not None
    ]


def show(problems: Sequence[Explanation], stream: TextIO) -> None:
    if problems:
        why_layout.show_groups(stream, problems)
        output.write(stream, f"\nFor one job and its timeline:  kuntur why {problems[0].job}")
