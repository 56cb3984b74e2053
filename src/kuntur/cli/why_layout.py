"""Lay out explanations, whose words are the server's."""

import time
from collections.abc import Sequence
from itertools import groupby
from typing import TextIO

from kuntur.cli import jobs, output, words
from kuntur.protocol.why import Advice, Explanation, Finding, Happening, JobState, Span

_GROUPS_SHOWN = 5  # in each state
_PAST_TENSE = {
    "failed": ("failed", "failed"),
    "succeeded": ("succeeded", "succeeded"),
    "removed": ("was removed", "were removed"),
}


def is_one_job(answers: Sequence[Explanation]) -> bool:
    """A parallel job is one, however many procs describe its nodes."""
    return len(answers) == 1 and (answers[0].count == 1 or answers[0].nodes is not None)


def show_job(stream: TextIO, answer: Explanation) -> None:
    """The cause, the evidence, what to do, and the timeline."""
    name = answer.job if answer.count == 1 else answer.spans[0].cluster  # of a parallel job
    kind = "Job" if answer.dag is None else "DAG"
    headline = f"{kind} {name} {_verb(answer.state, 1)}."
    output.write(stream, headline, jobs.STYLES.get(answer.state, "yellow"))
    output.write(stream, output.wrapped(stream, answer.cause, ""), "bold")
    sections = {
        "Evidence": _evidence(stream, answer.evidence),
        "What to do": _advice(stream, answer.advice),
        "Timeline": _timeline(stream, answer.timeline),
    }
    for title, lines in sections.items():
        if lines:
            output.write(stream, f"\n{title}", "bold")
            output.write(stream, "\n".join(lines))


def show_cause(stream: TextIO, answer: Explanation) -> None:
    """After an empty line, and without a timeline."""
    output.write(stream, f"\n{_prose(stream, answer.cause, '')}", "yellow")
    if lines := [*_evidence(stream, answer.evidence), *_advice(stream, answer.advice)]:
        output.write(stream, "\n".join(lines))


def show_groups(stream: TextIO, answers: Sequence[Explanation]) -> None:
    """Each cause under its jobs, after an empty line, and without a timeline."""
    for state, alike in groupby(answers, lambda answer: answer.state):
        groups = list(alike)
        for answer in groups[:_GROUPS_SHOWN]:
            output.write(stream, f"\n{_headline(answer)}", jobs.STYLES.get(state, "yellow"))
            cause = f"For example, {answer.job}: " * answer.causes_vary + answer.cause
            lines = [output.wrapped(stream, cause, "  "), *_evidence(stream, answer.evidence)]
            output.write(stream, "\n".join([*lines, *_advice(stream, answer.advice)]))
        if rest := groups[_GROUPS_SHOWN:]:
            number = sum(answer.count for answer in rest)
            spans = sorted((s for a in rest for s in a.spans), key=lambda s: (s.cluster, s.first))
            more = f"{words.count(number, 'more job')} {_verb(state, number)}"
            output.write(stream, f"\n{more} for other reasons: {_ranges(spans, number)}")


def _verb(state: JobState, number: int) -> str:
    return words.agree(number, *_PAST_TENSE.get(state, (f"is {state}", f"are {state}")))


def _headline(answer: Explanation) -> str:
    verb = _verb(answer.state, answer.count)
    if answer.waits_for == "unmatchable":
        verb = words.agree(answer.count, "fits no machine", "fit no machine")
    elif answer.waits_for == "over_limit":
        verb = "can never start"
    noun = "job" if answer.dag is None else "DAG"
    return f"{words.count(answer.count, noun)} {verb}: {_ranges(answer.spans, answer.count)}"


def _ranges(spans: Sequence[Span], number: int) -> str:
    return words.ranges(((span.cluster, span.first, span.last) for span in spans), number)


def _evidence(stream: TextIO, findings: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        text = finding.text
        if finding.path and finding.job:
            text = text.replace(finding.job, f"{finding.job} ({words.short_path(finding.path)})", 1)
        lines.append(_prose(stream, text, "  "))
        lines += [_prose(stream, detail, "    ") for detail in finding.details]
        lines += [f"    | {line}" for line in finding.tail or []]
    return lines


def _advice(stream: TextIO, advice: Sequence[Advice]) -> list[str]:
    lines = []
    for each in advice:
        lines.append(_prose(stream, each.text, "  "))
        lines += [f"      {line}" for line in (*each.submit_lines, *each.commands)]
    return lines


def _timeline(stream: TextIO, happenings: Sequence[Happening]) -> list[str]:
    """The date is given where it changes, and an attempt's machine where it begins."""
    lines, day, attempt = [], "", None
    for each in happenings:
        date, _, clock = _moment(each.when).partition(" ")
        stamp = f"{date if date != day else '':10} {clock}"
        text = each.text
        if each.attempt is not None:
            place = f" on {each.machine}" if each.attempt != attempt else ""
            text, attempt = f"attempt {each.attempt}{place}: {text}", each.attempt
        indent = " " * len(f"  {stamp}  ")
        lines.append(f"  {stamp}  " + _prose(stream, text, indent).removeprefix(indent))
        day = date
    return lines


def _moment(when: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
    except (OverflowError, OSError, ValueError):
        return f"{when} "


def _prose(stream: TextIO, text: str, indent: str) -> str:
    return output.wrapped(stream, output.printable(text), indent)
