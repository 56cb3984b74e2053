"""The arguments and options that several commands share, so that each means the same in all."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from kuntur.classad import ParseError, parse
from kuntur.model.ids import parse_target

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., object])

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def targets(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(str(parse_target(word)) for word in given))


def complete_id(
    _context: click.Context, _option: click.Parameter, begun: str
) -> "list[CompletionItem]":
    from kuntur.cli.completion import queued_ids

    return queued_ids(begun)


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


def seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):(\d\d):(\d\d)", text):
        return sum(
            int(n or 0) * _UNITS[unit] for n, unit in zip(clock.groups(), "dhms", strict=True)
        )
    if not (match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhdwy]?)", text.lower())):
        raise click.BadParameter("write a number and one of s, m, h, d, w and y, such as 30d.")
    return float(match[1]) * _UNITS[match[2]]


ids = click.argument(
    "ids", metavar="[ID]...", nargs=-1, callback=targets, shell_complete=complete_id
)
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
    return click.argument("file", type=click.Path(readable=False))(command)
