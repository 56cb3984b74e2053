"""`kuntur shell`."""

import shlex

import click

from kuntur.cli import options, output
from kuntur.client import shell
from kuntur.client.transport import Transport
from kuntur.errors import KunturError
from kuntur.model.ids import JobId, parse_target


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may come before the job or after it. From COMMAND on, all words are its own."""
        has_job = False
        for at, word in enumerate(args):
            if word == "--":
                break
            if not word.startswith("-") and args[at - 1 : at] != ["--node"]:
                if has_job:
                    return super().parse_args(ctx, [*args[:at], "--", *args[at:]])
                has_job = True
        return super().parse_args(ctx, args)


@click.command("shell", cls=_Command)
@click.argument("job", shell_complete=options.complete_id)
@click.argument("words", metavar="[COMMAND]...", nargs=-1)
@click.option(
    "-t/-T",
    "--tty/--no-tty",
    default=None,
    help="Give it a terminal, or none (default: one for a shell, if you are on one).",
)
@click.option(
    "--node",
    metavar="N",
    type=click.IntRange(0, 2**31),
    help="Of a parallel job, enter this node (default: the first).",
)
def command(job: str, words: tuple[str, ...], tty: bool | None, node: int | None) -> int:
    """Open a shell, or run a command, inside a running job of yours.

    It has the job's account, folder, environment and limits, and ends with the job. A COMMAND of
    one word is a line for the shell; several words are a program and its arguments. The exit
    status is the command's, or 255 if Kuntur could not see it through.

    \b
    Examples:
      kuntur shell 12.3
      kuntur shell 12.3 ls -l
      kuntur shell 12.3 'cat /proc/$_CONDOR_JOB_PIDS/status'
      kuntur shell -t --node 2 14 top
    """
    line = shlex.join(words) if len(words) > 1 else next(iter(words), None)
    try:
        cluster, proc = parse_target(job)
        wanted = shell.command_for(line, terminal=tty)
        end = shell.run(Transport.find(), JobId(cluster, proc or 0), node, wanted)
    except KunturError as error:
        output.error(error)
        return shell.BROKEN_STATUS
    return (128 + end.signal if end.signal else end.code or 0) % 256
