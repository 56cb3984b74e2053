"""`kuntur pilots`."""

import os
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from kuntur.cli import options, output, words
from kuntur.cli.tables import Column, print_table
from kuntur.client import pilots
from kuntur.formats.config.saving import save_settings
from kuntur.formats.submit import values
from kuntur.formats.words import count, duration
from kuntur.protocol.codec import encode
from kuntur.protocol.pilots import (
    NAME_PATTERN,
    SHORTEST_SECONDS,
    SYSTEM_NAMES,
    Listed,
    Recipe,
    System,
)

_RECIPES = [
    *map(Column, ("NAME", "SYSTEM", "SIZE", "TIME")),
    *(Column(title, right=True) for title in ("MAX", "WAITING", "RUNNING", "JOBS")),
    Column("OPTIONS", elastic=True, optional=True),
]
_PILOTS = [
    *map(Column, ("PILOT", "ID", "STATE", "FOR")),
    Column("JOBS", right=True),
    Column("DETAIL", elastic=True, optional=True),
]


def _name(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.match(NAME_PATTERN, text):
        raise click.BadParameter("use up to 32 letters, digits, dashes and underscores.")
    return text


def _mebibytes(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not 0 < (size := values.size(text, 2**20) or 0) <= 2**40:
        raise click.BadParameter("write a size such as 500M or 16G.")
    return None if text is None else size


def _time_limit(context: click.Context, option: click.Parameter, text: str) -> int:
    seconds = options.seconds(context, option, text) or 0
    if not SHORTEST_SECONDS <= seconds <= 10**8 or text.isdecimal():  # which Slurm reads as minutes
        raise click.BadParameter(f"write {SHORTEST_SECONDS}s or more, with a unit, such as 4h.")
    return round(seconds)


@click.group("pilots")
def command() -> None:
    """Get workers from Slurm or HTCondor, as jobs need them.

    A pilot is a worker that runs as a job of the other system. One is submitted when idle jobs
    would fit it, and it leaves when it is idle or near its time limit.

    \b
    Examples:
      kuntur pilots add slurm --cpus 32 --time 4h --max 10 -- --partition=short
      kuntur pilots list
      kuntur pilots remove slurm
    """


@command.command("add")
@click.argument("system", type=click.Choice(list(SYSTEM_NAMES), case_sensitive=False))
@click.option("--name", callback=_name, help="For `list` and `remove`.  [default: the system's]")
@click.option(
    "--cpus",
    type=click.IntRange(1, 100_000),
    default=1,
    show_default=True,
    help="Cores of each pilot.",
)
@click.option("--memory", metavar="SIZE", callback=_mebibytes, help="Of each, such as 16G.")
@click.option("--gpus", type=click.IntRange(0, 1024), default=0, help="GPUs of each.")
@click.option(
    "--time",
    "seconds",
    metavar="TIME",
    default="1h",
    show_default=True,
    callback=_time_limit,
    help="How long each lasts, such as 4h or 4:00:00.",
)
@click.option(
    "--max",
    "most",
    type=click.IntRange(1, 10_000),
    default=1,
    show_default=True,
    help="The most at once, waiting or running.",
)
@click.option(
    "--idle",
    metavar="TIME",
    default="1m",
    show_default=True,
    callback=options.seconds,
    help="How long one stays without a job.",
)
@click.option("--set", "settings", metavar="KNOB=VALUE", multiple=True, help="For their workers.")
@click.option("--address", metavar="HOST[:PORT]", help="Where the nodes reach this machine.")
@click.option(
    "--python", metavar="PATH", help="A Python with Kuntur, on the nodes.  [default: this one]"
)
@click.argument("passed", metavar="[-- OPTION...]", nargs=-1)
def add(
    system: System,
    name: str | None,
    cpus: int,
    memory: int | None,
    gpus: int,
    seconds: int,
    most: int,
    idle: float,
    settings: tuple[str, ...],
    address: str | None,
    python: str | None,
    passed: tuple[str, ...],
) -> None:
    """Submit pilots of this size whenever idle jobs would fit them.

    Each OPTION goes to sbatch, or for HTCondor is a line of the submit file. A personal pool then
    listens on the network, for its pilots alone.

    \b
    Examples:
      kuntur pilots add slurm --cpus 32 --memory 64G --time 4h --max 10 -- -p short -A lab
      kuntur pilots add htcondor --cpus 8 --max 20 -- 'accounting_group = lab'
    """
    with tempfile.TemporaryDirectory() as home:
        save_settings(Path(home), settings)  # only to refuse a faulty one now
    recipe = Recipe(
        name=name or system,
        system=system,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        seconds=seconds,
        most=most,
        idle_seconds=min(max(round(idle), 1), 10**8),
        options=list(passed),
        settings=list(settings),
        address=address,
        python=os.path.abspath(python) if python and os.sep in python else python or sys.executable,
        programs=pilots.find_programs(system),
        environment=pilots.commands_environment(),
    )
    output.warn(pilots.add(recipe).warnings)
    output.say(
        f"Added `{recipe.name}`: up to {count(most, 'pilot')} of {_size(recipe)} for "
        f"{duration(seconds)}, from {SYSTEM_NAMES[system]}, as idle jobs need them."
    )


@command.command("list")
@options.as_json
def list_pilots(as_json: bool) -> None:
    """List the kinds of pilot, and those that are waiting or running."""
    listed = pilots.listing()
    if as_json:
        output.say(encode(listed).decode())
        return
    if not print_table(_RECIPES, map(_row, listed)):
        output.tell("There are no pilots. See `kuntur pilots add --help`.")
    if rows := [row for each in listed for row in _pilot_rows(each)]:
        output.say()
        print_table(_PILOTS, rows)
    for each in listed:
        if each.problem:
            again = f" The next try is in {duration(each.retry_in)}." * (each.retry_in >= 1)
            output.say("\n" + output.printable(f"{each.recipe.name}: {each.problem}.{again}"))


@command.command("remove")
@click.argument("name", callback=_name)
@click.option("--peaceful", is_flag=True, help="Let the jobs that they are running finish first.")
def remove(name: str, peaceful: bool) -> None:
    """Cancel these pilots, and submit no more. Their jobs go back to the queue."""
    removed = pilots.remove(name, is_peaceful=peaceful).pilots
    output.say(
        f"Removed `{name}`." + f" {count(len(removed), 'pilot')} will leave." * bool(removed)
    )
    if jobs := sum(each.jobs for each in removed):
        fate = "finish first" if peaceful else "go back to the queue"
        output.say(f"{count(jobs, 'running job')} will {fate}.")


def _size(recipe: Recipe) -> str:
    parts = [count(recipe.cpus, "core"), recipe.memory and words.size(recipe.memory)]
    return ", ".join(map(str, filter(None, [*parts, recipe.gpus and count(recipe.gpus, "GPU")])))


def _row(listed: Listed) -> list[str]:
    recipe = listed.recipe
    waiting = sum(each.state in ("submitting", "queued") for each in listed.pilots)
    running = sum(each.state in ("starting", "working") or each.jobs > 0 for each in listed.pilots)
    counts = recipe.most, waiting, running, sum(p.jobs for p in listed.pilots)
    name = recipe.name + " (removed)" * listed.is_removed
    about = [name, recipe.system, _size(recipe), duration(recipe.seconds)]
    return [*about, *map(str, counts), shlex.join(recipe.options)]


def _pilot_rows(listed: Listed) -> Iterator[list[str]]:
    for each in listed.pilots:
        age = duration(time.time() - each.since)
        yield [each.name, each.id, each.state, age, str(each.jobs), each.detail]
