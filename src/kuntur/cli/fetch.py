"""`kuntur fetch`."""

import click


@click.command("fetch")
def command() -> None:
    raise NotImplementedError
