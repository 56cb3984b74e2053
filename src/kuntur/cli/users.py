"""`kuntur users`."""

import click


@click.command("users")
def command() -> None:
    raise NotImplementedError
