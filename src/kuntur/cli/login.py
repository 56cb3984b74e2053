"""`kuntur login`."""

import click


@click.command("login")
def login() -> None:
    raise NotImplementedError


@click.command("logout")
def logout() -> None:
    raise NotImplementedError
