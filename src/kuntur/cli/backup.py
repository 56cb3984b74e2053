"""`kuntur backup`."""

import click


@click.command("backup")
def command() -> None:
    raise NotImplementedError
