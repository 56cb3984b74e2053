"""`kuntur migrate`."""

import click

from kuntur.cli import output
from kuntur.client.migrating import migrate


@click.command("migrate")
@click.argument("url")
def command(url: str) -> None:
    """Move the pool's queue and history from SQLite to PostgreSQL.

    URL names an empty database, and is saved as DATABASE_URL. Stop a shared pool's server first,
    and start it again afterwards; a personal pool's is restarted for you. Running jobs go on.

    \b
    Examples:
      kuntur migrate postgresql://kuntur@db.example.org/kuntur
      kuntur migrate 'postgresql://kuntur@/kuntur?host=/var/run/postgresql'
    """
    for line in migrate(url):
        output.say(line)
