"""Warn of the two settings whose change, between two starts, hides jobs from their owners."""

import contextlib
import os

from msgspec import Struct

from kuntur.formats.config import Config, knobs
from kuntur.host.home import Home, replace_file
from kuntur.protocol.codec import Decoder, MalformedMessage, encode


class _Start(Struct, frozen=True):
    spool: str
    domain: str


def compare_with_last_start(home: Home, config: Config) -> list[str]:
    """Returns the warnings. To be called before root is given up, since the file is root's."""
    warnings = []
    file = home.run / "server.last"
    last = now = _Start(str(config[knobs.SPOOL]), config[knobs.UID_DOMAIN])
    with contextlib.suppress(OSError, MalformedMessage):
        last = Decoder[_Start](_Start)(file.read_bytes())
    if last.spool != now.spool and _has_queue(last.spool) and not _has_queue(now.spool):
        warnings.append(
            f"SPOOL is now {now.spool}, so the queue is empty. The old one is still in "
            f"{last.spool}: to go on with it, stop the server, and move it or change SPOOL back.",
        )
    if last.domain != now.domain and home.is_shared():
        warnings.append(
            f"UID_DOMAIN is now {now.domain}, so local users no longer own the jobs that they "
            f"submitted as NAME@{last.domain}. To undo that, set UID_DOMAIN={last.domain}.",
        )
    if last is now or last != now:
        with contextlib.suppress(OSError):  # as on a full disk
            replace_file(file, encode(now).decode(), 0o600)
    return warnings


def _has_queue(spool: str) -> bool:
    return os.path.exists(f"{spool}/queue.db")
