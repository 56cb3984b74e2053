"""`kuntur up`, `kuntur reconfig` and `kuntur down`."""

import shlex
from collections.abc import Sequence

import click

from kuntur.cli import interrupts, output, words
from kuntur.client import admin
from kuntur.client.reconfiguring import reconfigure
from kuntur.errors import KunturError
from kuntur.host.home import ROLES, Home, Role

_RESTART_PERSONAL = ": run `kuntur down`, then `kuntur up`"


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
    home = admin.personal_home()
    with interrupts.explained("The pool may be partly up: run `kuntur up` or `kuntur down`."):
        report = admin.up(home, settings)
    output.warn(report.warnings)
    if report.started:
        output.say(f"Started {_processes(report.started)} in {home.path}.")
    else:
        output.say(f"The pool in {home.path} is already running.")
    _say_changes(settings, report.applied, report.need_restart, _RESTART_PERSONAL)


@click.command("reconfig")
@click.argument("settings", metavar="[KNOB=VALUE]...", nargs=-1)
def reconfig(settings: tuple[str, ...]) -> int:
    """Apply a new configuration, with jobs running.

    A server has each of its workers read its own files again too. On a machine that has only a
    worker, that worker does. Settings given here are saved on this machine alone.

    \b
    Examples:
      kuntur reconfig
      kuntur reconfig MATLAB_LIMIT=10
    """
    with interrupts.explained("It may be partly applied: run `kuntur reconfig` again."):
        report = reconfigure(settings)
    output.warn(report.warnings)
    applied, need_restart = sorted(set(report.applied)), sorted(set(report.need_restart))
    _say_changes(settings, applied, need_restart, "" if report.is_shared else _RESTART_PERSONAL)
    if not report.told:
        output.say("Nothing is running. The configuration is sound, and applies at the next start.")
    elif not (applied or need_restart or report.problems):
        output.say("The configuration was read again, and no knob has changed.")
    for problem in report.problems:
        output.error(KunturError(problem))
    return 1 if report.problems else 0


@click.command("down")
def down() -> None:
    """Stop your pool. Its queue and history are kept.

    Jobs that are running are stopped, and run again when the pool next starts, which it does for
    any command that needs it, `kuntur q` included. If KUNTUR_HOME names the home of your
    `kuntur server` or `kuntur worker`, that is stopped, and no command starts it again.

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
    if other := admin.service_elsewhere():
        command = f"KUNTUR_HOME={shlex.quote(str(other.path))} kuntur down"
        output.say(f"A shared pool's server or worker is still running. To stop it: {command}")


def _say_changes(
    settings: Sequence[str], applied: list[str], need_restart: list[str], how_to_restart: str
) -> None:
    if settings:
        names = dict.fromkeys(setting.partition("=")[0].strip() for setting in settings)
        output.say(f"Saved {words.series(list(names))}.")
    if applied:
        output.say(f"Applied {words.series(applied)} to the running pool.")
    if need_restart:
        needs = words.agree(len(need_restart), "needs", "need")
        output.say(f"{words.series(need_restart)} {needs} a restart{how_to_restart}.", "yellow")


def _processes(roles: Sequence[Role]) -> str:
    return "the pool" if len(roles) == len(ROLES) else f"the {words.series(roles)} of the pool"
