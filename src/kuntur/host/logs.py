"""A process's own log: one line for each thing said, in a file that rotates.

A line about a job begins `job 12.3:`. To log many lines for the price of one, pass a list.
"""

import errno
import io
import itertools
import logging
import logging.handlers
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

DEFAULT_MAX_BYTES = 10 * 2**20

_JOB_ID = re.compile(r"\d+\.\d+")
# Bulky, or apt to hold a user's secrets, as an environment does.
_UNTRACED = frozenset(
    {"attempt", "key", "ad", "files", "program", "container", "note", "data", "secret", "secrets"}
)


class _OneLine(logging.Formatter):
    """Line breaks are spelled out, so that no text of a user can pass for a line of the log."""

    def format(self, record: logging.LogRecord) -> str:
        heading = f"{self.formatTime(record)} {record.levelname}"
        said = record.msg if isinstance(record.msg, list) else [record.getMessage()]
        lines = [f"{heading} {line}" for line in said]
        if record.exc_info:
            lines += (f"    {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(map(spelled_out, lines))


def spelled_out(line: str) -> str:
    """With an escape in place of each character that cannot be printed."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


class _Rotating(logging.handlers.RotatingFileHandler):
    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """A file may pass its limit by one record, which spares formatting each twice."""
        return self.stream is not None and 0 < self.maxBytes <= self.stream.tell()

    def doRollover(self) -> None:
        if os.access(os.path.dirname(self.baseFilename), os.W_OK):
            super().doRollover()
        else:
            self._roll_in_place()

    def _roll_in_place(self) -> None:
        """A server that has left root owns its files, but not the folder that they are in."""
        import shutil

        names = [name for name in names_of(self.baseFilename, self.backupCount) if _is_mine(name)]
        try:
            for newer, older in reversed(list(itertools.pairwise(names))):
                shutil.copyfile(newer, older)
        finally:
            assert self.stream is not None
            self.stream.seek(0)
            self.stream.truncate()

    def _open(self) -> io.TextIOWrapper:
        return open(self.baseFilename, "a", encoding=self.encoding, opener=_open_log)


def names_of(path: str, backups: int) -> list[str]:
    """A log and its older parts."""
    return [path, *(f"{path}.{number}" for number in range(1, max(backups, 1) + 1))]


def _is_mine(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.W_OK)


def _open_log(path: str, flags: int) -> int:
    """Root follows no link in a folder where another account could have made it."""
    folder = os.stat(os.path.dirname(path))
    if os.geteuid() != 0 or (folder.st_uid == 0 and not folder.st_mode & 0o022):
        return os.open(path, flags, 0o666)
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        os.close(descriptor)
        raise OSError(errno.EPERM, f"{os.path.basename(path)} is a link, or not a plain file")
    return descriptor


def direct_to(path: Path, level: int, max_bytes: int, backups: int, *, echo: bool) -> None:
    """Replace the process's log. With `max_bytes` 0 it never rotates.

    With `echo`, warnings go to stderr too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # With no backup at all, the handler would let the file grow for ever.
    handler = _Rotating(path, maxBytes=max_bytes, backupCount=max(backups, 1), encoding="utf-8")
    handlers: list[logging.Handler] = [handler]
    if echo:
        handlers.append(logging.StreamHandler())
        handlers[-1].setLevel(logging.WARNING)
    for each in handlers:
        each.setFormatter(_OneLine())
    logging.raiseExceptions = False  # on a full disk, complaints would only fill it further
    logging.basicConfig(level=level, handlers=handlers, force=True)
    # At DEBUG, what the libraries have to say would bury what concerns jobs.
    for library in ("aiohttp", "asyncio"):
        logging.getLogger(library).setLevel(max(level, logging.INFO))


def job_of(name: object) -> str:
    """`job 12.3`, for an attempt's id, its key or the name of its sandbox."""
    found = _JOB_ID.search(str(name))
    return f"job {found[0] if found else name}"


def trace(direction: str, messages: Iterable[Struct]) -> None:
    """At DEBUG, log those of the messages that are about a job."""
    if not logging.root.isEnabledFor(logging.DEBUG):
        return
    for message in messages:
        if name := getattr(message, "attempt", None) or getattr(message, "key", None):
            fields = [field for field in message.__struct_fields__ if field not in _UNTRACED]
            details = "".join(f" {field}={getattr(message, field)!r}" for field in fields)
            logging.debug("%s: %s: %s%s", job_of(name), direction, type(message).__name__, details)


def pass_on(notices: Iterable[tuple[bool, str]]) -> None:
    """Log what a core, which can write no file, had to say."""
    for is_warning, text in notices:
        logging.log(logging.WARNING if is_warning else logging.INFO, "%s", text)
