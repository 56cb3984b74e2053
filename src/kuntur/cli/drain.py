"""`kuntur drain`."""

import shlex
import sys

import click

from kuntur.cli import interrupts, output, words
from kuntur.client.machines import drain
from kuntur.protocol.draining import Drain
from kuntur.protocol.link import DrainPace

# What becomes of each job on the machine.
_FATES = {
    DrainPace.PEACEFUL: "will run to the end.",
    DrainPace.GRACEFUL: "will be asked to stop (at once, unless MaxJobRetirementTime is set), "
    "and will go back to the queue to run again.",
    DrainPace.QUICK: "will be asked to stop now, and will go back to the queue to run again.",
    DrainPace.FAST: "will be killed now, and will go back to the queue to run again.",
}


@click.command("drain")
@click.argument("machine", required=False)
@click.option("--peaceful", is_flag=True, help="Let the running jobs finish.")
@click.option("--graceful", is_flag=True, help="Stop them after their retirement time (default).")
@click.option("--quick", is_flag=True, help="Ask them to stop now.")
@click.option("--fast", is_flag=True, help="Kill them now.")
@click.option("--resume", is_flag=True, help="Take jobs again as soon as it is empty.")
@click.option("--reason", metavar="TEXT", help="Say why, in `kuntur status` and `kuntur why`.")
@click.option("--cancel", is_flag=True, help="End a drain, and take jobs again.")
def command(
    machine: str | None, resume: bool, reason: str | None, cancel: bool, **paces: bool
) -> None:
    """Empty a machine of jobs, and keep new ones off it.

    With no MACHINE, every machine is drained. Jobs that are stopped go back to the queue, and
    later start again from the beginning or their last checkpoint. MaxJobRetirementTime is 0 unless
    you set it, so use --peaceful if no work should be lost. A machine that has other servers too
    goes on running their jobs.

    \b
    Examples:
      kuntur drain --peaceful --reason 'a reboot is due'
      kuntur drain --fast --resume    restart all running jobs
      kuntur drain --cancel
    """
    chosen = [DrainPace(name) for name, is_given in paces.items() if is_given]
    if len(chosen) > 1:
        raise click.UsageError("Give only one of --peaceful, --graceful, --quick and --fast.")
    if machine == "":  # as from a shell variable that is not set
        raise click.UsageError("MACHINE is empty. Leave it out to drain every machine.")
    if cancel and (chosen or resume or reason):
        raise click.UsageError("--cancel cannot be combined with other options.")
    pace = None if cancel else next(iter(chosen), DrainPace.GRACEFUL)
    with interrupts.explained("See what was changed with `kuntur status`."):
        drained = drain(Drain(pace, machine, reason or "", resume))
    names = words.series(drained.machines)
    if pace is None:
        output.say(f"{names} {words.agree(len(drained.machines), 'is', 'are')} taking jobs.")
        return
    until = "until it is empty" if resume else "until you cancel the drain"
    fate = f"{words.count(drained.jobs, 'running job')} {_FATES[pace]}"
    output.say(
        output.wrapped(sys.stdout, f"Draining {names}: no new job starts there {until}.", "")
    )
    output.say(output.wrapped(sys.stdout, fate if drained.jobs else "No job is running there.", ""))
    if drained.jobs or not resume:
        named = "" if machine is None else f" {shlex.quote(machine)}"
        output.say(f"To cancel:  kuntur drain{named} --cancel")
