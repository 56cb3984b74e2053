"""`kuntur eval`: print the values of ClassAd expressions, exactly one line for each."""

import codecs
import io
import re
import sys
from collections.abc import Iterator

import click

from kuntur.classad import EvaluationLimit, ParseError, parse, unparse
from kuntur.classad.limits import MAX_TEXT, within
from kuntur.cli import output


# An expression may begin with a minus, so nothing but --help is taken for an option.
@click.command(
    "eval", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument("expressions", nargs=-1, metavar="[EXPR]...")
@click.pass_context
def command(context: click.Context, expressions: tuple[str, ...]) -> None:
    """Evaluate ClassAd expressions.

    Prints each value in ClassAd syntax, on a line of its own. With no EXPR, reads one expression
    a line from standard input.

    An expression that does not parse, or passes a limit, prints `error` and is explained on
    standard error. The rest are still evaluated, and the exit status is then 1.

    \b
    Examples:
      kuntur eval '2 * 1024' 'strcat("job", 7)'
      kuntur eval '[Memory = 4096; Fits = Memory >= 2048].Fits'
      kuntur eval < expressions.txt
    """
    if expressions == ("-h",):
        click.echo(context.get_help())
        return
    for text in expressions:
        if re.fullmatch(r"--[a-z][a-z-]*(=[^=?!].*)?", text):
            raise click.NoSuchOption(text, ctx=context)
    failed = False
    for number, text in enumerate(expressions or _input_lines(), start=1):
        try:
            blank = not expressions and not text.strip()
            click.echo("" if blank else unparse(parse(text).evaluate()))
        except (ParseError, EvaluationLimit) as error:
            failed = True
            click.echo("error")
            place = f"expression {number}" if expressions else f"line {number}"
            output.error(within(place, error))
    if failed:
        context.exit(1)


def _input_lines() -> Iterator[str]:
    """Each line as it arrives. Of one that is too long, just enough for `parse` to refuse it."""
    data = sys.stdin.buffer
    start = data.peek(2) if isinstance(data, io.BufferedReader) else b""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = io.TextIOWrapper(data, "utf-16", "replace", newline="\n")
    else:
        stream = io.TextIOWrapper(data, "utf-8-sig", "surrogateescape", newline="\n")
    enough = MAX_TEXT + len("\r\n") + 1
    while line := stream.readline(enough):
        yield line.removesuffix("\n").removesuffix("\r")
        while len(line) == enough and not line.endswith("\n"):
            line = stream.readline(enough)
