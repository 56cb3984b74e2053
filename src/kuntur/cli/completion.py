"""`kuntur completion`, and what the shell is offered for an id."""

import contextlib
import os

import click
from click.shell_completion import CompletionItem, get_completion_class

from kuntur.errors import KunturError

_SHELLS = ("bash", "zsh", "fish")
# A plain ~/.zshrc has not turned completion on. This goes second, as `#compdef` must be first.
_WAKE_ZSH = "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }"
_MOST_OFFERED = 200
_PATIENCE_SECONDS = 2


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False), required=False)
@click.pass_context
def command(context: click.Context, shell: str | None) -> None:
    """Print the script by which your shell completes commands, options, files and jobs' ids.

    \b
    Examples:
      kuntur completion fish > ~/.config/fish/completions/kuntur.fish
      eval "$(kuntur completion bash)"    in ~/.bashrc
      eval "$(kuntur completion zsh)"     in ~/.zshrc
    """
    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in _SHELLS or (kind := get_completion_class(shell)) is None:
        raise click.UsageError("name your shell: bash, zsh or fish.")
    script = kind(context.find_root().command, {}, "kuntur", "_KUNTUR_COMPLETE").source()
    print(script.replace("\n", f"\n{_WAKE_ZSH}\n", 1) if shell == "zsh" else script)


def queued_ids(begun: str) -> list[CompletionItem]:
    """It starts no pool, and says nothing of any trouble."""
    from kuntur.cli import interrupts, jobs, output
    from kuntur.client import personal, views
    from kuntur.client.pool import connect

    found: dict[str, str] = {}
    with contextlib.suppress(KunturError, OSError, KeyboardInterrupt):
        transport = (pool := connect())._transport
        if transport.is_personal and not personal.is_running(transport.home):
            return []
        with interrupts.after(_PATIENCE_SECONDS):
            if "." in begun:
                ads = pool.query(begun.partition(".")[0], attributes=jobs.STATE, limit=10_000)
                found |= ((str(jobs.job_id(ad)), jobs.state(ad)) for ad in ads)
            else:
                batches = views.batches(transport, mine=True).batches
                found |= ((str(n), batch.name) for batch in batches for n in batch.clusters)
    begin_so = [target for target in found if target.startswith(begun)][:_MOST_OFFERED]
    return [CompletionItem(target, help=output.printable(found[target])) for target in begin_so]
