"""`kuntur server`, `kuntur worker` and `kuntur reconfig`."""

import click

from kuntur.client import serving


@click.command("server")
@click.option("--listen", "address", required=True)
def server(address: str) -> None:
    serving.become_server(address)


@click.command("worker")
@click.option("--join", "tokens", multiple=True)
def worker(tokens: tuple[str, ...]) -> None:
    serving.become_worker(tokens)


@click.command("reconfig")
def reconfig() -> None:
    raise NotImplementedError
