"""Write to stdout and stderr so that no text, locale or closed stream can do harm."""

import codecs
import io
import os
import sys
from collections.abc import Iterable
from typing import Literal, TextIO

from kuntur.errors import KunturError

CLOSED_PIPE_STATUS = 141  # as if killed by SIGPIPE

Style = Literal["bold", "dim", "red", "green", "yellow"]
_SGR: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


def prepare_streams() -> None:
    codecs.register_error("kuntur.lenient", _encode_anyway)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="kuntur.lenient")


def close_streams() -> None:
    """Drop what cannot be written, or Python would complain of it on the way out."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _encode_anyway(error: UnicodeError) -> tuple[str | bytes, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.backslashreplace_errors(error)


def printable(text: str) -> str:
    """The text on one line, with control characters and stray bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled_out(char) for char in text)


def _spelled_out(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return " " if char == "\t" else char.encode("unicode_escape").decode()


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def styled(text: str, style: Style | None, stream: TextIO) -> str:
    if style is None or not text or not is_terminal(stream) or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{_SGR[style]}m{text}\x1b[0m"


def say(text: str = "", style: Style | None = None) -> None:
    """Print a command's result."""
    write(sys.stdout, text, style)


def tell(text: str = "", style: Style | None = None) -> None:
    """Print what is not the result, on stderr."""
    write(sys.stderr, text, style)


def wrapped(stream: TextIO, line: str, indent: str) -> str:
    """Indented prose, which a terminal gets broken between words and a pipe on one line."""
    if not is_terminal(stream):
        return indent + line
    import shutil
    import textwrap

    return textwrap.fill(
        printable(line),
        shutil.get_terminal_size().columns,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _write_labelled("WARNING:", "yellow", warning)


def error(problem: KunturError) -> None:
    _write_labelled("ERROR:", "red", str(problem))


def _write_labelled(label: str, style: Style, text: str) -> None:
    sys.stderr.write(styled(label, style, sys.stderr) + " ")
    tell(text)


def write(stream: TextIO, text: str, style: Style | None = None) -> None:
    lines = (styled(printable(line), style, stream) for line in text.split("\n"))
    print("\n".join(lines), file=stream, flush=True)
