"""The commands that act on queued jobs: hold, release, rm, suspend, continue and vacate."""

import json
from typing import NamedTuple

import click
from msgspec import structs

from kuntur.cli import interrupts, jobs, options, output, words
from kuntur.client.pool import Pool, connect
from kuntur.client.requests import caller_in
from kuntur.errors import KunturError
from kuntur.protocol.api import Action, Outcome


class _Wording(NamedTuple):
    done: str
    already: str
    wrong_status: str
    sequel: str = ""  # what now becomes of the jobs that were changed


_WORDING: dict[Action, _Wording] = {
    "hold": _Wording("Held", "already held", "already over"),
    "release": _Wording("Released", "not held", "not held"),
    "remove": _Wording("Removed", "already being removed", "already over"),
    "suspend": _Wording(
        "Suspended", "already suspended", "not running", "`kuntur continue` undoes that."
    ),
    "continue": _Wording("Continued", "already running", "not on a machine"),
    "vacate": _Wording(
        "Vacating", "already leaving", "not on a machine", "A vacated job waits to run again."
    ),
}

# The option that kills without warning, where there is one.
_FORCE: dict[Action, tuple[str, str]] = {
    "remove": ("--force", "Kill at once, and remove even jobs that `leave_in_queue` keeps."),
    "vacate": ("--fast", "Kill at once, with no time to save anything."),
}


def _command(name: str, action: Action, description: str) -> click.Command:
    @click.command(name, help=description)
    @options.ids
    @options.constraint
    @click.option(
        "--all", "everything", is_flag=True, help="Every job in the queue that you may change."
    )
    @click.option("--reason", metavar="TEXT", help="Say why, in the jobs' ads and event logs.")
    @options.as_json
    def command(
        ids: list[str],
        constraint: str | None,
        everything: bool,
        reason: str | None,
        as_json: bool,
        force: bool = False,
    ) -> int:
        if everything and (ids or constraint):
            raise click.UsageError("--all cannot be combined with ids or --constraint.")
        if not (everything or ids or constraint):
            raise click.UsageError("Say which jobs: give ids, --constraint or --all.")
        pool = connect()
        with interrupts.explained("No job was changed."):
            absent = {target: jobs.why_absent(pool, target) for target in jobs.absent(pool, ids)}
        with interrupts.explained("See what was changed with `kuntur q`."):
            chosen = "true" if everything else constraint
            outcome = pool.act(action, ids or None, constraint=chosen, reason=reason, force=force)
        if as_json:
            print(json.dumps(structs.asdict(outcome) | {"not_in_queue": list(absent)}))
        elif outcome != Outcome() or everything:
            output.say(_describe(outcome, _WORDING[action]) or _nothing(pool))
        for why in absent.values():
            output.error(KunturError(why))
        if outcome == Outcome() and constraint and not absent:
            whose = " of yours" * _is_limited(pool)
            raise KunturError(
                f"no queued job{whose} meets the constraint", remedy="See `kuntur q --jobs`."
            )
        return 0 if everything or (not absent and (outcome.changed or outcome.already)) else 1

    if action in _FORCE:
        flag, about = _FORCE[action]
        return click.option(flag, "force", is_flag=True, help=about)(command)
    return command


def _is_limited(pool: Pool) -> bool:
    return (caller := caller_in(pool)) is not None and not caller.is_administrator


def _nothing(pool: Pool) -> str:
    return "You have no jobs in the queue." if _is_limited(pool) else "The queue is empty."


def _describe(outcome: Outcome, wording: _Wording) -> str:
    sentences = [f"{wording.done} {words.count(outcome.changed)}."] if outcome.changed else []
    others = (outcome.already, wording.already), (outcome.wrong_status, wording.wrong_status)
    sentences += [
        f"{words.count(number)} {words.agree(number, 'was', 'were')} {state}."
        for number, state in others
        if number
    ]
    if outcome.changed and wording.sequel:
        sentences.append(wording.sequel)
    return " ".join(sentences)


hold = _command(
    "hold",
    "hold",
    """Keep jobs from running until they are released.

    An ID is a cluster (12) or one job (12.3). A job that is running is stopped, and starts again
    once it is released.

    \b
    Examples:
      kuntur hold 12
      kuntur hold 12.3 12.4 --reason 'the input is being fixed'
      kuntur hold -c 'RequestMemory > 8192'
    """,
)

release = _command(
    "release",
    "release",
    """Let held jobs run.

    An ID is a cluster (12) or one job (12.3). `kuntur q` shows why jobs are held.

    \b
    Examples:
      kuntur release 12
      kuntur release -c 'HoldReasonCode == 13'    those whose input was missing
      kuntur release --all
    """,
)

remove = _command(
    "rm",
    "remove",
    """Remove jobs from the queue, stopping those that run.

    An ID is a cluster (12) or one job (12.3). Removed jobs stay in the history.

    \b
    Examples:
      kuntur rm 12
      kuntur rm 12 -c 'JobStatus == 5'    only the held jobs of cluster 12
      kuntur rm --all
    """,
)

suspend = _command(
    "suspend",
    "suspend",
    """Freeze running jobs where they are, until `kuntur continue`.

    An ID is a cluster (12) or one job (12.3). A suspended job uses no CPU, but keeps its slot and
    its memory. To free those, use `kuntur hold`.

    \b
    Examples:
      kuntur suspend 12.3
      kuntur suspend --all --reason 'I need the machine for a while'
    """,
)

resume = _command(
    "continue",
    "continue",
    """Let suspended jobs go on.

    An ID is a cluster (12) or one job (12.3). A job that its machine's policy suspended is
    suspended again for as long as that policy asks for it.

    \b
    Examples:
      kuntur continue 12.3
      kuntur continue --all
    """,
)

vacate = _command(
    "vacate",
    "vacate",
    """Take jobs off their machines, and put them back in the queue.

    An ID is a cluster (12) or one job (12.3). Each job gets its kill_sig and time to exit, and
    then runs again from the beginning, or from what it saved. If there is room, that is at once:
    to keep it from running, use `kuntur hold`.

    \b
    Examples:
      kuntur vacate 12.3
      kuntur vacate --fast 12
    """,
)
