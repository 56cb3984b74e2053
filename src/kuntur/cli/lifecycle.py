"""`kuntur up` and `kuntur down`."""

from collections.abc import Sequence

import click

from kuntur.cli import interrupts, output, words
from kuntur.client import admin
from kuntur.host.home import ROLES, Home, Role


@click.command("up")
@click.argument("settings", metavar="[KNOB=VALUE]...", nargs=-1)
def up(settings: tuple[str, ...]) -> None:
    """Start your pool and keep it up, or change its settings.

    Starts whichever of the pool's processes are not running, and returns when it can take jobs.
    The settings are saved in the pool's home, and a running pool applies them if it can.

    \b
    Examples:
      kuntur up
      kuntur up NUM_CPUS=4 MEMORY=8192    give jobs 4 cores and 8 GiB at most
    """
    home = Home()
    with interrupts.explained("The pool may be partly up: run `kuntur up` or `kuntur down`."):
        report = admin.up(home, settings)
    output.warn(report.warnings)
    if report.started:
        output.say(f"Started {_processes(report.started)} in {home.path}.")
    else:
        output.say(f"The pool in {home.path} is already running.")
    if settings:
        names = dict.fromkeys(setting.partition("=")[0].strip() for setting in settings)
        output.say(f"Saved {words.series(list(names))}.")
    if report.applied:
        output.say(f"Applied {words.series(report.applied)} to the running pool.")
    if report.need_restart:
        needs = words.agree(len(report.need_restart), "needs", "need")
        output.say(
            f"{words.series(report.need_restart)} {needs} a restart: "
            "run `kuntur down`, then `kuntur up`.",
            "yellow",
        )


@click.command("reconfig")
def reconfig() -> None:
    """Soon."""


@click.command("down")
def down() -> None:
    """Stop your pool. Its queue and history are kept.

    Jobs that are running are stopped, and run again when the pool next starts, which it does for
    any command that needs it, `kuntur q` included.

    \b
    Examples:
      kuntur down
      KUNTUR_HOME=~/other-pool kuntur down
    """
    home = Home()
    with interrupts.explained("The pool may be partly up: run `kuntur down` again."):
        stopped = admin.down(home)
    if stopped:
        output.say(f"Stopped {_processes(stopped)} in {home.path}.")
    else:
        output.say(f"The pool in {home.path} is not running.")


def _processes(roles: Sequence[Role]) -> str:
    return "the pool" if len(roles) == len(ROLES) else f"the {words.series(roles)} of the pool"
