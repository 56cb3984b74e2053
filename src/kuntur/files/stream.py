"""Files as one stream, made and read in constant memory.

A frame is a kind byte, a four-byte length and a payload: an entry as JSON, or data for the file
that the last entry opened, which is whole once empty data closes it. Unlike tar, a sender can
report a failure halfway, a file may change size while it is read, and a stream that was cut short
cannot pass for a whole one.
"""

import errno
import itertools
import os
import stat
import struct
from collections.abc import Callable, Generator, Iterable, Iterator

from msgspec import Struct

from kuntur.files.access import OWN, Access
from kuntur.model.transfers import Source, TransferFailure
from kuntur.protocol import parcels
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

CHUNK_BYTES = 2**20

_HEADER = struct.Struct(">cI")
_ENTRY, _DATA, _NOTHING = b"E", b"D", b"K"
_TO_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_NULL_DEVICE = os.makedev(1, 3)

KEEP_ALIVE = _HEADER.pack(_NOTHING, 0)
"""May come between any two frames, from a sender that is waiting."""


class File(Struct, frozen=True, tag="file", omit_defaults=True):
    """With a `key`, a cache may keep its `size` bytes under that."""

    name: str
    mode: int
    key: str = ""
    size: int = 0


class Offer(Struct, frozen=True, tag="offer"):
    """A file without its data, which the receiver has in its cache or will ask for."""

    path: str
    name: str
    mode: int
    key: str
    size: int
    carrier: str = ""  # the attempt with which the data was sent to this worker, if it was


class Changed(Struct, frozen=True, tag="changed"):
    """The open file changed while it was read, so its key does not stand for this data."""


class Link(Struct, frozen=True, tag="link"):
    name: str
    target: str


class Folder(Struct, frozen=True, tag="folder"):
    name: str
    mode: int


class Restored(Struct, frozen=True, tag="restored"):
    """What follows comes from a checkpoint, and replaces inputs of the same name."""


class End(Struct, frozen=True, tag="end"):
    pass


Entry = File | Folder | Offer | Changed | Link | Restored | TransferFailure | End
Item = Entry | bytes
Reader = Callable[[Source, int, os.stat_result], Iterable[Item]]
"""Makes the items of one file, from its open descriptor and its status."""

_decode = Decoder[Entry](Entry)


class BrokenStream(Exception):
    """The stream was cut short or makes no sense. That says nothing about the files."""


def frame(item: Item) -> bytes:
    kind, payload = (_DATA, item) if isinstance(item, bytes) else (_ENTRY, encode(item))
    return _HEADER.pack(kind, len(payload)) + payload


_END = frame(End())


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
    yield b"".join([*pending, _END])


def to_parcel(items: Iterable[Item]) -> tuple[bytes | None, Iterator[Item]]:
    """The whole stream, if it is small enough. If not, None and all the items once more."""
    rest, taken, frames, size = iter(items), [], [], 0
    for item in rest:
        taken.append(item)
        frames.append(frame(item))
        size += len(frames[-1])
        if size > parcels.MOST_BYTES or len(taken) > parcels.MOST_ITEMS:
            return None, itertools.chain(taken, rest)
    return b"".join([*frames, _END]), rest


class Meter:
    """Passes items on, and counts their data."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.size = 0
        self.files = 0
        self.offers = 0
        self.offered_size = 0
        self.has_new_offers = False  # of files that the receiver may never have had
        self.is_finished = False
        self._items = items

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            if isinstance(item, bytes):
                self.size += len(item)
                self.files += not item
            elif isinstance(item, Offer):
                self.offers += 1
                self.offered_size += item.size
                self.has_new_offers |= not item.carrier
            yield item
        self.is_finished = True


def from_stream(read: Callable[[int], bytes]) -> Iterator[Item]:
    """`read(n)` gives n bytes, or fewer only at the end. Names that come out are safe to join."""
    while True:
        kind, length = _header(_read_exactly(read, _HEADER.size))
        item = _item(kind, _read_exactly(read, length))
        if isinstance(item, End):
            return
        if item is not None:
            yield item


class Unframer:
    """`from_stream` for a caller that is handed the bytes, and must not wait for them."""

    def __init__(self) -> None:
        self.has_ended = False
        self._rest = b""

    def items(self, pieces: Iterable[bytes]) -> Iterator[Item]:
        data, start = b"".join([self._rest, *pieces]), 0
        while not self.has_ended and (body := start + _HEADER.size) <= len(data):
            kind, length = _header(data[start:body])
            if body + length > len(data):
                break
            start = body + length
            item = _item(kind, data[body:start])
            if isinstance(item, End):
                self.has_ended = True
            elif item is not None:
                yield item
        self._rest = data[start:]


def _header(data: bytes) -> tuple[bytes, int]:
    kind, length = _HEADER.unpack(data)
    if length > CHUNK_BYTES or (kind not in (_ENTRY, _DATA) and data != KEEP_ALIVE):
        raise BrokenStream("a frame makes no sense")
    return kind, length


def _item(kind: bytes, payload: bytes) -> Item | None:
    if kind != _ENTRY:
        return payload if kind == _DATA else None
    try:
        entry = _decode(payload)
    except MalformedMessage as error:
        raise BrokenStream(str(error)) from None
    if isinstance(entry, File | Folder | Offer | Link) and not _stays_inside(entry.name):
        raise BrokenStream(f"{entry.name[:200]!r} is not a plain relative name")
    return entry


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


def mode_of(source: Source, status: os.stat_result) -> int:
    return 0o755 if source.executable else status.st_mode & 0o777


def read_data(descriptor: int) -> Iterator[bytes]:
    while data := os.read(descriptor, CHUNK_BYTES):
        yield data


def read_file(source: Source, descriptor: int, status: os.stat_result) -> Iterator[Item]:
    yield File(source.name, mode_of(source, status))
    yield from read_data(descriptor)
    yield b""


def read_sources(
    sources: Iterable[Source],
    max_bytes: int | None = None,
    access: Access = OWN,
    *,
    reader: Reader = read_file,
    visits: Callable[[str], bool] = lambda _: True,
) -> Generator[Item, None, None]:
    """Each source's files. One that cannot be read gives a failure, and the rest still come."""
    size = 0
    for source in sources:
        for item in _walk(source, access, reader, visits):
            size += size_of(item)
            if max_bytes is not None and size > max_bytes:
                yield too_large(source.path, max_bytes, sending=True)
                return
            yield item


def size_of(item: Item) -> int:
    return len(item) if isinstance(item, bytes) else item.size if isinstance(item, Offer) else 0


def _walk(
    top: Source, access: Access, reader: Reader, visits: Callable[[str], bool]
) -> Iterator[Item]:
    waiting = [top]
    while waiting:
        source = waiting.pop()
        if not visits(source.path):
            continue
        try:
            odd = _in_image(source, access) if top.is_image and source is not top else None
            if odd is not None:
                yield from odd
                continue
            descriptor, is_link = _open(source.path, access, is_nested=source is not top)
            if descriptor is None:
                continue
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISDIR(status.st_mode):
                    _check_is_file(status)
                    yield from reader(source, descriptor, status)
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


def _in_image(source: Source, access: Access) -> list[Item] | None:
    """A link stays one, and a device or pipe is left out. None for a file or folder."""
    descriptor = access.open(source.path, os.O_PATH | os.O_NOFOLLOW)
    try:
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISLNK(mode):
            return [Link(source.name, os.readlink("", dir_fd=descriptor))]  # no path is looked up
    finally:
        os.close(descriptor)
    return None if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else []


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


def _check_is_file(status: os.stat_result) -> None:
    is_null = stat.S_ISCHR(status.st_mode) and status.st_rdev == _NULL_DEVICE
    if not stat.S_ISREG(status.st_mode) and not is_null:
        raise OSError(errno.EINVAL, "it is a pipe or a device, not a file")


def too_large(path: str, max_bytes: int, *, sending: bool, knob: str = "") -> TransferFailure:
    message = f"the files come to more than the limit of {max_bytes // 2**20} MB"
    message += f" ({knob})" * bool(knob)
    return TransferFailure("read" if sending else "write", path, 0, message, sending, True)


def failure(operation: str, path: str, error: Exception, *, sending: bool) -> TransferFailure:
    if isinstance(error, OSError) and error.errno:
        return TransferFailure(operation, path, error.errno, str(error.strerror), sending)
    return TransferFailure(operation, path, 0, str(error), sending)
