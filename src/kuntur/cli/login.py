"""`kuntur login` and `kuntur logout`."""

import os
import sys

import click

from kuntur.cli import output, words
from kuntur.client.locating import Place, login_file
from kuntur.client.tokens import identity
from kuntur.client.transport import Transport
from kuntur.errors import KunturError
from kuntur.host.home import Home, replace_file
from kuntur.model.rights import Right


@click.command("login")
@click.argument("token", required=False)
@click.option("--status", is_flag=True, help="Only say which pool commands use, and as whom.")
def login(token: str | None, status: bool) -> None:
    """Save a token, so that commands use its shared pool.

    Without TOKEN it is read from stdin, which keeps it out of `ps` and the shell's history.

    \b
    Examples:
      kuntur login             then paste the token
      kuntur login --status    which pool do my commands use?
    """
    from kuntur.host.remote import endpoint_of

    if status:
        if token is not None:
            raise click.UsageError("--status takes no token.")
        return _describe(Transport.find())
    if os.environ.get("KUNTUR_HOME") and Home().is_shared():
        raise KunturError(
            f"KUNTUR_HOME is a shared server's home, {Home().path}, where no token is needed",
            remedy="Unset it, or set it to a folder of your own.",
        )
    server = endpoint_of(_ask() if token in (None, "-") else token)
    transport = Transport(Place(Home(), server, "this login"))
    if Right.READ not in (rights := identity(transport).rights):
        raise KunturError(
            f"the token gives {', '.join(rights) or 'no rights'} here, and commands need READ",
            remedy="A join token is for `kuntur worker`. Users' come from `kuntur token create`.",
        )
    file = login_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(file, f"{server.token.text()}\n", 0o600)
    _describe(transport)
    output.tell(f"It is saved in {file}. `kuntur logout` deletes it.")
    _warn_of_variable()
    return None


@click.command("logout")
def logout() -> None:
    """Delete the token that `kuntur login` saved.

    It stays valid until it expires, or `kuntur token revoke` ends it.

    \b
    Examples:
      kuntur logout
    """
    file = login_file()
    try:
        file.unlink()
    except FileNotFoundError:
        output.say(f"No token is saved in {file}.")
    else:
        output.say(f"Deleted {file}.")
    _warn_of_variable()


def _ask() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True))
    return sys.stdin.buffer.readline(2**12).decode(errors="replace")


def _describe(transport: Transport) -> None:
    if transport.is_personal:
        output.say(f"Commands use your personal pool in {transport.home.path}.")
        return
    known = identity(transport)
    rights = ", ".join(known.rights) or "no rights"
    output.say(f"You are {known.user} in {transport.name}, with {rights}.")
    if known.token is not None:
        output.say(f"Token {known.token.id} lasts until {words.moment(known.token.expires)}.")


def _warn_of_variable() -> None:
    if os.environ.get("KUNTUR_TOKEN"):
        output.warn(["KUNTUR_TOKEN is set, and commands use that token first."])
