"""`kuntur why`."""

import json
import sys
from collections import Counter

import click
import msgspec

from kuntur.cli import options, output, progress, why_layout, words
from kuntur.client.pool import connect
from kuntur.client.requests import caller_in
from kuntur.protocol.why import Explanation


@click.command("why")
@options.ids
@options.as_json
def command(ids: list[str], as_json: bool) -> None:
    """Say why jobs are waiting, held, or ended as they did.

    For one job (12.3) it gives the cause, the evidence, what to do, and a timeline of all its
    attempts. For a cluster (12), or without an ID for all your jobs, it groups the jobs by
    cause. A job may have left the queue.

    \b
    Examples:
      kuntur why 12.3
      kuntur why 12
      kuntur why --json 12.3 | jq -r '.[0].cause'
    """
    pool = connect()
    answers = pool.why(ids or None)
    if as_json:
        print(json.dumps(msgspec.to_builtins(answers)))
    elif not answers:
        empty = "You have no jobs in the queue" if caller_in(pool) else "The queue is empty"
        output.say(f"{empty}. For a job that has left it, give an id from kuntur history.")
    elif why_layout.is_one_job(answers):
        why_layout.show_job(sys.stdout, answers[0])
    else:
        _show_groups(answers)


def _show_groups(answers: list[Explanation]) -> None:
    states: Counter[str] = Counter()
    for answer in answers:
        states[answer.state] += answer.count
    output.say(f"{words.count(states.total())}: {progress.listed(states)}.", "bold")
    why_layout.show_groups(sys.stdout, answers)
    output.say(f"\nFor one job and its timeline:  kuntur why {answers[0].job}")
