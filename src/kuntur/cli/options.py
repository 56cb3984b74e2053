"""The arguments and options that several commands share, so that each means the same in all."""

from collections.abc import Callable
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., object])

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def submit_arguments(command: F) -> F:
    command = click.argument("definitions", metavar="[NAME=VALUE]...", nargs=-1)(command)
    return click.argument("file")(command)


def ways_on(ids: str) -> str:
    return f"  To go on waiting:  kuntur wait {ids}\n  To remove them:    kuntur rm {ids}"
