"""The arguments and options that several commands share, so that each means the same in all."""

import re
from collections.abc import Callable
from typing import TypeVar

import click

from kuntur.classad import ParseError, parse
from kuntur.model.ids import parse_target

F = TypeVar("F", bound=Callable[..., object])


def _ids(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(str(parse_target(word)) for word in given))


def _constraint(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> object:
    for text in given:
        try:
            parse(text)
        except ParseError as error:
            error.where = ", ".join(filter(None, ["--constraint", error.where]))
            raise
    # The line break ends a `//` comment.
    return (
        " && ".join(f"({text}\n)" for text in given) if len(given) > 1 else next(iter(given), None)
    )


def _attributes(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> object:
    names = {name.lower(): name for name in re.findall(r"[^\s,]+", ",".join(given))}
    if given and not names:
        raise click.BadParameter("name at least one attribute, such as ClusterId,ProcId.")
    return list(names.values()) or None


ids = click.argument("ids", metavar="[ID]...", nargs=-1, callback=_ids)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
show_secrets = click.option(
    "--show-secrets", is_flag=True, help="Also show what looks like a password or a token."
)
all_users = click.option(
    "-A", "--all-users", is_flag=True, help="In a shared pool, everyone's jobs and their owners."
)
limit = click.option(
    "-n", "--limit", type=click.IntRange(min=1), metavar="N", help="Show N at most."
)
constraint = click.option(
    "-c",
    "--constraint",
    metavar="EXPR",
    multiple=True,
    callback=_constraint,
    help="Only those for which this ClassAd expression is true.",
)
attributes = click.option(
    "-a",
    "--attributes",
    metavar="NAME,...",
    multiple=True,
    callback=_attributes,
    help="Show these attributes instead.",
)


def submit_arguments(command: F) -> F:
    command = click.argument("definitions", metavar="[NAME=VALUE]...", nargs=-1)(command)
    return click.argument("file")(command)
