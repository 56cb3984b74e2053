"""The table of `kuntur`'s commands. Each is imported when it is used, so that all start fast."""

import importlib

import click

import kuntur
from kuntur.cli import interrupts, output

# In the order of the help: each command's name, and its module and attribute under `kuntur.cli`.
_COMMANDS = {
    "run": "run:command",
    "submit": "submit:command",
    "wait": "wait:command",
    "q": "q:command",
    "why": "why:command",
    "tail": "tail:command",
    "shell": "shell:command",
    "fetch": "fetch:command",
    "history": "history:command",
    "usage": "usage:command",
    "status": "status:command",
    "web": "web:command",
    "users": "users:command",
    "hold": "actions:hold",
    "release": "actions:release",
    "rm": "actions:remove",
    "suspend": "actions:suspend",
    "continue": "actions:resume",
    "vacate": "actions:vacate",
    "drain": "drain:command",
    "up": "lifecycle:up",
    "down": "lifecycle:down",
    "server": "serving:server",
    "worker": "serving:worker",
    "starter": "serving:starter",
    "token": "tokens:command",
    "login": "login:login",
    "logout": "login:logout",
    "config": "config:command",
    "reconfig": "lifecycle:reconfig",
    "doctor": "doctor:command",
    "backup": "backup:command",
    "pilots": "pilots:command",
    "migrate": "migrate:command",
    "eval": "eval:command",
    "shims": "condor.shims:command",
    "bindings": "bindings:command",
    "completion": "completion:command",
}

# What people who know other tools may try.
_SYNONYMS = {
    "queue": "q",
    "jobs": "q",
    "list": "q",
    "ls": "q",
    "remove": "rm",
    "cancel": "rm",
    "delete": "rm",
    "kill": "rm",
    "watch": "q --watch",
    "watch_q": "q --watch",
    "analyze": "why",
    "explain": "why",
    "logs": "tail",
    "peek": "tail",
    "ssh": "shell",
    "ssh_to_job": "shell",
    "exec": "shell",
    "pause": "suspend",
    "resume": "continue",
    "evict": "vacate",
    "vacate_job": "vacate",
    "config_val": "config",
    "settings": "config",
    "start": "up",
    "stop": "down",
    "help": "--help",
    "version": "--version",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name].partition(":")
        with interrupts.explained("Nothing was done."), interrupts.deferred():
            loaded = importlib.import_module(f"kuntur.cli.{module}")
        command: click.Command = getattr(loaded, attribute)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{_suggestion(args[0])}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make it status 1, which here means that a job failed
            ctx.exit(output.CLOSED_PIPE_STATUS)


def _suggestion(word: str) -> str:
    import difflib
    import os
    import shlex

    meanings = _SYNONYMS | {name: name for name in _COMMANDS}
    if os.path.isfile(word):
        return f" Did you mean `kuntur run {output.printable(shlex.quote(word))}`?"
    if close := difflib.get_close_matches(word.lower().removeprefix("condor_"), meanings, n=1):
        return f" Did you mean `kuntur {meanings[close[0]]}`?"
    return ""


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(kuntur.__version__, message="kuntur %(version)s")
def _kuntur() -> None:
    """Run many jobs from HTCondor submit files, with no set-up.

    Your personal pool starts when a command first needs it. KUNTUR_HOME chooses its folder.

    \b
    Examples:
      kuntur run sweep.sub       run the jobs, and wait for them
      kuntur submit sweep.sub    or queue them, and come back later
      kuntur q                   see how they are doing
      kuntur why 12.3            ask why a job waits, or how it ended
      kuntur run --help          read about one command
    """


def dispatch() -> int:
    """Run the command that the arguments name, and return its exit status."""
    try:
        status = _kuntur.main(prog_name="kuntur", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort as abort:  # how click passes on a KeyboardInterrupt
        raise abort.__cause__ or KeyboardInterrupt from None
    return status if isinstance(status, int) else 0
