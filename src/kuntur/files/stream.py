"""Files as one stream, made and read in constant memory.

A frame is a kind byte, a four-byte length and a payload: an entry as JSON, or data for the file
that the last entry opened, which is whole once empty data closes it. Unlike tar, a sender can
report a failure halfway, a file may change size while it is read, and a stream that was cut short
cannot pass for a whole one.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from kuntur.files.access import OWN, Access
from kuntur.model.transfers import Source, TransferFailure
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

CHUNK_BYTES = 2**20

_HEADER = struct.Struct(">cI")
_ENTRY, _DATA = b"E", b"D"
_TO_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_NULL_DEVICE = os.makedev(1, 3)


class File(Struct, frozen=True, tag="file"):
    name: str
    mode: int


class Folder(Struct, frozen=True, tag="folder"):
    name: str
    mode: int


class Restored(Struct, frozen=True, tag="restored"):
    """What follows comes from a checkpoint, and replaces inputs of the same name."""


class End(Struct, frozen=True, tag="end"):
    pass


Entry = File | Folder | Restored | TransferFailure | End
Item = Entry | bytes

_decode = Decoder[Entry](Entry)


class BrokenStream(Exception):
    """The stream was cut short or makes no sense. That says nothing about the files."""


def frame(item: Item) -> bytes:
    kind, payload = (_DATA, item) if isinstance(item, bytes) else (_ENTRY, encode(item))
    return _HEADER.pack(kind, len(payload)) + payload


def to_chunks(items: Iterable[Item]) -> Iterator[bytes]:
    """The whole stream, with small frames joined so that a few small files take one write."""
    pending: list[bytes] = []
    size = 0
    for item in items:
        pending.append(frame(item))
        size += len(pending[-1])
        if size >= CHUNK_BYTES:
            yield b"".join(pending)
            pending, size = [], 0
    yield b"".join([*pending, frame(End())])


class Meter:
    """Passes items on, and counts their data."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.size = 0
        self.is_finished = False
        self._items = items

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            self.size += len(item) if isinstance(item, bytes) else 0
            yield item
        self.is_finished = True


def from_stream(read: Callable[[int], bytes]) -> Iterator[Item]:
    """`read(n)` gives n bytes, or fewer only at the end. Names that come out are safe to join."""
    while True:
        kind, length = _HEADER.unpack(_read_exactly(read, _HEADER.size))
        if length > CHUNK_BYTES or kind not in (_ENTRY, _DATA):
            raise BrokenStream("a frame makes no sense")
        payload = _read_exactly(read, length)
        if kind == _DATA:
            yield payload
            continue
        try:
            entry = _decode(payload)
        except MalformedMessage as error:
            raise BrokenStream(str(error)) from None
        if isinstance(entry, End):
            return
        if isinstance(entry, File | Folder) and not _stays_inside(entry.name):
            raise BrokenStream(f"{entry.name!r} is not a plain relative name")
        yield entry


def _read_exactly(read: Callable[[int], bytes], length: int) -> bytes:
    try:
        data = read(length)
    except OSError as error:
        raise BrokenStream(str(error)) from None
    if len(data) != length:
        raise BrokenStream("the stream was cut short")
    return data


def _stays_inside(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def read_sources(
    sources: Iterable[Source], max_bytes: int | None = None, access: Access = OWN
) -> Iterator[Item]:
    """Each source's files. One that cannot be read gives a failure, and the rest still come."""
    size = 0
    for source in sources:
        for item in _walk(source, access):
            size += len(item) if isinstance(item, bytes) else 0
            if max_bytes is not None and size > max_bytes:
                message = f"the files come to more than the limit of {max_bytes // 2**20} MB"
                yield TransferFailure("read", source.path, 0, message, True, over_limit=True)
                return
            yield item


def _walk(top: Source, access: Access) -> Iterator[Item]:
    waiting = [top]
    while waiting:
        source = waiting.pop()
        try:
            descriptor, is_link = _open(source.path, access, is_nested=source is not top)
            if descriptor is None:
                continue
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISDIR(status.st_mode):
                    yield from _read_file(source, descriptor, status)
                    continue
                if is_link:
                    raise OSError(errno.ELOOP, "a link to a folder is not followed inside a folder")
                names = sorted(os.listdir(descriptor), reverse=True)
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            yield failure("read", source.path, error, sending=True)
            continue
        if source.name:
            yield Folder(source.name, status.st_mode & 0o777)
        waiting += (
            Source(os.path.join(source.path, name), os.path.join(source.name, name))
            for name in names
        )


def _open(path: str, access: Access, *, is_nested: bool) -> tuple[int | None, bool]:
    """No descriptor for a socket, which is a leftover with no contents; and was it a link?"""
    try:
        return access.open(path, _TO_READ | os.O_NOFOLLOW * is_nested), False
    except OSError as error:
        if error.errno == errno.ELOOP and is_nested:
            return _open(path, access, is_nested=False)[0], True
        if error.errno == errno.ENXIO and stat.S_ISSOCK(access.stat(path).st_mode):
            return None, False
        raise


def _read_file(source: Source, descriptor: int, status: os.stat_result) -> Iterator[Item]:
    is_null = stat.S_ISCHR(status.st_mode) and status.st_rdev == _NULL_DEVICE
    if not stat.S_ISREG(status.st_mode) and not is_null:
        raise OSError(errno.EINVAL, "it is a pipe or a device, not a file")
    yield File(source.name, 0o755 if source.executable else status.st_mode & 0o777)
    while data := os.read(descriptor, CHUNK_BYTES):
        yield data
    yield b""


def failure(operation: str, path: str, error: Exception, *, sending: bool) -> TransferFailure:
    if isinstance(error, OSError) and error.errno:
        return TransferFailure(operation, path, error.errno, str(error.strerror), sending)
    return TransferFailure(operation, path, 0, str(error), sending)
