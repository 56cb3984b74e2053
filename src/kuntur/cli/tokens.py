"""`kuntur token`: make, list, renew and revoke a shared pool's tokens."""

import re

import click

from kuntur.cli import options, output, words
from kuntur.cli.tables import Column, print_table
from kuntur.client import tokens
from kuntur.errors import KunturError
from kuntur.model.rights import Right
from kuntur.protocol.codec import encode
from kuntur.protocol.tokens import PREFIX, IssuedToken, NewToken, TokenInfo, parse_token

_COLUMNS = [
    Column("ID"),
    Column("USER"),
    Column("RIGHTS"),
    Column("STATE", styles={"expired": "yellow", "revoked": "red"}),
    Column("EXPIRES"),
    Column("MADE BY"),
    Column("NOTE", elastic=True, optional=True),
]


def _rights(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> object:
    names = re.findall(r"[^\s,]+", ",".join(given).upper())
    if not names or not set(names) <= set(Right):
        raise click.BadParameter(f"choose from {', '.join(Right)}.")
    return [Right(name) for name in names]


def _token_id(text: str) -> str:
    if text.startswith(PREFIX):
        return parse_token(text).id
    if not re.fullmatch("[0-9a-f]{8}", text):
        raise KunturError("that is neither a token nor its id", remedy="See `kuntur token list`.")
    return text


_lifetime = click.option(
    "--lifetime",
    metavar="TIME",
    callback=options.seconds,
    help="How long it lasts, such as 12h or 30d.",
)
_address = click.option(
    "--address", metavar="HOST[:PORT]", help="Where its holder reaches the server, as through NAT."
)
_note = click.option("--note", default="", help="What it is for, to show in the list.")
_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.group("token")
def command() -> None:
    """Make, list, renew and revoke a shared pool's tokens.

    A token is one word that holds the server's address, its certificate's fingerprint and a
    secret. It is shown once, since the server keeps only a hash.

    \b
    Examples:
      kuntur token join          for `kuntur worker --join`
      kuntur token create ana    for `kuntur login` on another machine
    """


@command.command("join")
@_lifetime
@_address
@_note
def join(lifetime: float | None, address: str | None, note: str) -> None:
    """Print a token with which any number of workers can join.

    It lasts ten years by default, and gives no access to the queue.
    """
    issued = tokens.create(NewToken("worker", (Right.DAEMON,), lifetime, address, note))
    _hand_over(issued, "On each machine, run: kuntur worker --join TOKEN")


@command.command("create")
@click.argument("user", required=False)
@click.option(
    "--rights",
    metavar="RIGHT,...",
    multiple=True,
    default=["READ,WRITE"],
    callback=_rights,
    help="Of READ, WRITE, DAEMON and ADMINISTRATOR.  [default: READ,WRITE]",
)
@_lifetime
@_address
@_note
def create(
    user: str | None, rights: list[Right], lifetime: float | None, address: str | None, note: str
) -> None:
    """Print a token for USER, by default yourself.

    USER is NAME or NAME@DOMAIN. It lasts a year by default. Only administrators make tokens for
    others.
    """
    issued = tokens.create(NewToken(user, tuple(rights), lifetime, address, note))
    _hand_over(issued, "Its holder runs `kuntur login`, or sets KUNTUR_TOKEN.")


@command.command("list")
@options.as_json
def list_tokens(as_json: bool) -> None:
    """List your tokens, or as an administrator everyone's."""
    listed = tokens.listing()
    if as_json:
        output.say(encode(listed).decode())
    elif not print_table(_COLUMNS, map(_row, listed)):
        output.tell("There are no tokens.")


@command.command("renew")
@_ids
@_lifetime
def renew(ids: tuple[str, ...], lifetime: float | None) -> None:
    """Extend tokens from now on, even expired ones. For administrators."""
    for token_id in [_token_id(text) for text in ids]:
        info = tokens.renew(token_id, lifetime)
        output.say(f"Token {info.id} of {info.user} now lasts until {words.moment(info.expires)}.")


@command.command("revoke")
@_ids
def revoke(ids: tuple[str, ...]) -> None:
    """Revoke tokens, and close their connections.

    An ID is one from `kuntur token list`, or the token itself.
    """
    for token_id in [_token_id(text) for text in ids]:
        info = tokens.revoke(token_id)
        output.say(f"Revoked token {info.id} of {info.user}.")


def _hand_over(issued: IssuedToken, advice: str) -> None:
    info = issued.info
    output.say(issued.token)
    output.tell(
        f"Token {info.id} gives {info.user} {', '.join(info.rights)} at {issued.address} "
        f"until {words.moment(info.expires)}.\n{advice}"
    )


def _row(info: TokenInfo) -> list[str]:
    rights = ",".join(info.rights)
    return [
        info.id,
        info.user,
        rights,
        info.state,
        words.moment(info.expires),
        info.creator,
        info.note,
    ]
