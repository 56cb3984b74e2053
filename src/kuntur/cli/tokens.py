"""`kuntur tokens`."""

import click


@click.command("tokens")
def command() -> None:
    raise NotImplementedError
