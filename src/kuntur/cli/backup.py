"""`kuntur backup`."""

from pathlib import Path

import click

from kuntur.cli import interrupts, output
from kuntur.client.backups import save_backup
from kuntur.client.transport import Transport
from kuntur.formats.words import byte_size


@click.command("backup")
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Replace PATH if it exists.")
def command(path: Path, force: bool) -> None:
    """Copy the pool's queue and history to a file, while it runs.

    PATH becomes a tar archive that only you can read. It also has the tokens, the TLS key,
    checkpoints and spooled files, but not the configuration. In a shared pool, this is for
    administrators.

    \b
    Examples:
      kuntur backup queue.tar
      tar -xf queue.tar -C "$KUNTUR_HOME"    restores it, while the server is stopped
    """
    with interrupts.explained("No backup was written."):
        size = save_backup(Transport.find(), path, overwrite=force)
    output.say(f"Wrote {path} ({byte_size(size)}).")
