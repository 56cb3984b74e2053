"""Install the units that ship with Kuntur, and tell systemd when a process is ready."""

import contextlib
import os
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from kuntur.errors import PoolError
from kuntur.host.home import Role

_UNITS = Path(__file__).with_name("units")


def write_units(
    roles: Sequence[Role], folder: Path, program: str, environment: Mapping[str, str]
) -> list[Path]:
    settings = "\n".join(f"Environment={_quoted(f'{k}={v}')}" for k, v in environment.items())
    written = []
    for role in roles:
        path = folder / f"kuntur-{role}.service"
        text = (_UNITS / path.name).read_text()
        text = re.sub(r"(?m)^Environment=KUNTUR_HOME=.*$", lambda _: settings, text)
        text = re.sub(r"(?m)^(Exec\w+)=kuntur ", lambda key: f"{key[1]}={_quoted(program)} ", text)
        if os.geteuid() != 0:  # the user's own manager has no such target
            text = text.replace("multi-user.target", "default.target")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(text, errors="surrogateescape")
        except OSError as error:
            raise PoolError(
                f"cannot write {path}: {error.strerror}",
                remedy="Run this as root, or choose another folder.",
            ) from None
        written.append(path)
    return written


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w=/.+-]+", word):
        return word
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(plain, escaped)
    return f'"{word}"'


def notify_ready(address: str) -> None:
    """`address` is what NOTIFY_SOCKET held."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(b"READY=1", os.fsencode(re.sub("^@", "\0", address)))
