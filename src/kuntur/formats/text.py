"""Read text as people save it, and refuse quickly what is not text.

The result has `\\n` line ends and no byte-order mark or NUL. Bytes that are not UTF-8 travel as
`surrogateescape`, so a Latin-1 file name still names the same file.
"""

import codecs
import os
from typing import BinaryIO

from kuntur.errors import KunturError
from kuntur.formats.words import byte_size

MIB = 1 << 20
MAX_FILE_BYTES = 16 * MIB

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(
    path: str | os.PathLike[str],
    *,
    limit: int = MAX_FILE_BYTES,
    error: type[KunturError] = KunturError,
    where: str | None = None,
) -> str:
    """The text of a file or pipe. `where` is the line that asked for it, for error messages."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as stream:
            return read_stream(stream, name, limit=limit, error=error, where=where)
    except IsADirectoryError:
        cause, remedy = f"{name} is a folder, not a file", "Name a file in it."
    except FileNotFoundError:
        cause, remedy = f"cannot read {name}: no such file", "Check the name and the folder."
    except OSError as failure:
        cause = f"cannot read {name}: {failure.strerror}"
        remedy = "Check the path and its permissions."
    raise error(cause, where=where, remedy=remedy)


def read_stream(
    stream: BinaryIO,
    name: str,
    *,
    limit: int = MAX_FILE_BYTES,
    error: type[KunturError] = KunturError,
    where: str | None = None,
) -> str:
    """The text of an open stream, such as standard input. Stops reading once past `limit`."""
    data = bytearray()
    while len(data) <= limit and (chunk := stream.read(1 << 16)):
        if not data and b"\0" in chunk and not _wide_encoding(chunk):
            raise _not_text(name, error, where)
        data += chunk
    return decode_text(bytes(data), name, limit=limit, error=error, where=where)


def decode_text(
    data: bytes,
    name: str,
    *,
    limit: int = MAX_FILE_BYTES,
    error: type[KunturError] = KunturError,
    where: str | None = None,
) -> str:
    """The text in `data`, which came from `name`."""
    if len(data) > limit:
        raise error(
            f"{name} is larger than the limit of {byte_size(limit)}",
            where=where,
            remedy="Check that it is the file you meant, or split it.",
        )
    try:
        encoding = _wide_encoding(data)
        text = data.decode(encoding) if encoding else data.decode("utf-8", "surrogateescape")
    except UnicodeDecodeError:
        raise _not_text(name, error, where) from None
    if "\0" in text:
        raise _not_text(name, error, where)
    # DOS editors end a file with Ctrl-Z.
    return normalize_newlines(text.lstrip("\ufeff").removesuffix("\x1a"))


def normalize_newlines(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, mostly-ASCII UTF-16 still shows by a NUL in every other byte.
    even, odd = data[0:256:2], data[1:256:2]
    for low, high, encoding in ((even, odd, "utf-16-le"), (odd, even, "utf-16-be")):
        if len(high) > 1 and 0 not in low and high.count(0) > 0.8 * len(high):
            return encoding
    return None


def _not_text(name: str, error: type[KunturError], where: str | None) -> KunturError:
    return error(
        f"{name} is binary data, not text",
        where=where,
        remedy="Check that it is the file you meant, and save it as plain text (UTF-8).",
    )
