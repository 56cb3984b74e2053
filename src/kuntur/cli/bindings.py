"""`kuntur bindings`."""

import click

from kuntur.cli import output
from kuntur.client import bindings


@click.command("bindings")
@click.option("--off", is_flag=True, help="Close the listener, and forget it.")
def command(off: bool) -> None:
    """Let HTCondor's own Python bindings and commands use this pool.

    It opens a listener on loopback, and prints the path of a configuration that points them at
    it. The listener stays on across restarts, and keeps a personal pool from stopping when idle.

    \b
    Examples:
      export CONDOR_CONFIG=$(kuntur bindings)
      python -c 'import htcondor2; print(htcondor2.Schedd().query())'
      kuntur bindings --off
    """
    if off:
        bindings.turn_off()
        output.say("HTCondor's clients are not served any more.")
    else:
        print(bindings.turn_on())
