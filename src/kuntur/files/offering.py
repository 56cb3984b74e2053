"""The server's side of workers' caches: say what each input is, and send only what is lacking.

Every job's inputs are opened with its owner's rights, so a cache never stands in for a permission.
A key holds the pool, the user and the file's identity at that moment. For a small file that is a
hash of its contents. For a large one it is what fstat says, which two versions share only if both
were written in one tick of the file system's clock: so its data is read after that tick is over.
"""

import hashlib
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from kuntur.files.stream import CHUNK_BYTES, Changed, File, Item, Offer, mode_of, read_data
from kuntur.model.transfers import Source
from kuntur.protocol.transfers import Wanted

SMALL_BYTES = 2**16

_REMEMBERED_FILES = 200_000
_FINE_TICK, _COARSE_TICK = 0.025, 2.0
_CLOCK_DOUBT = 600.0  # the times may be a file server's


class SentFiles:
    """The smaller files that each worker was sent lately. Only a guess at what it still has."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._carriers: OrderedDict[int, str] = OrderedDict()

    def earlier_carrier(self, worker: str, key: str, attempt: str) -> str | None:
        """With none, the file is taken to go with this attempt."""
        entry = hash((worker, key))  # a collision costs one request
        with self._lock:
            if (carrier := self._carriers.get(entry)) is not None:
                self._carriers.move_to_end(entry)
                return carrier
            self._carriers[entry] = attempt
            if len(self._carriers) > _REMEMBERED_FILES:
                self._carriers.popitem(last=False)
        return None


class Offerer:
    """A `Reader` for the first request. A small file goes at once if it is new to the worker."""

    def __init__(self, scope: str, sent: SentFiles, worker: str, attempt: str) -> None:
        self._scope, self._sent, self._worker, self._attempt = scope, sent, worker, attempt
        self._own: set[str] = set()  # the keys that go with this answer

    def __call__(self, source: Source, descriptor: int, status: os.stat_result) -> Iterator[Item]:
        path, name, mode = source.path, source.name, mode_of(source, status)
        if status.st_size > SMALL_BYTES:
            key = _large_key(self._scope, status)
            may_queue = status.st_size >= CHUNK_BYTES  # so the server must hear how it ends
            yield Offer(
                path, name, mode, key, status.st_size, "" if may_queue else self._carrier(key)
            )
            return
        data, key = _read_small(self._scope, descriptor)
        if key and (carrier := self._carrier(key)):
            yield Offer(path, name, mode, key, len(data), carrier)
        else:
            yield from _small_file(File(name, mode, key, len(data)), data, descriptor)

    def _carrier(self, key: str) -> str:
        """An attempt that asks again may not have got the first answer."""
        if key in self._own:
            return self._attempt
        carrier = self._sent.earlier_carrier(self._worker, key, self._attempt)
        if carrier is None or carrier == self._attempt:
            self._own.add(key)
            return ""
        return carrier


class Supplier:
    """A `Reader` for what a worker then asks for. It finds that among the job's inputs again."""

    def __init__(self, scope: str, wanted: Sequence[Wanted]) -> None:
        self._scope = scope
        self._asked_at = time.monotonic()  # each key was seen before this
        self._wanted = {(each.path, each.name): each for each in wanted}
        self._on_the_way: set[str] = set()
        for each in wanted:
            path = each.path.rstrip("/")
            while path not in self._on_the_way:
                self._on_the_way.add(path)
                path = path.rpartition("/")[0].rstrip("/")

    def visits(self, path: str) -> bool:
        return path.rstrip("/") in self._on_the_way

    def __call__(self, source: Source, descriptor: int, status: os.stat_result) -> Iterator[Item]:
        if (wanted := self._wanted.pop((source.path, source.name), None)) is None:
            return
        name, mode = source.name, mode_of(source, status)
        if status.st_size <= SMALL_BYTES:
            data, key = _read_small(self._scope, descriptor)
            key = key if key == wanted.key and not wanted.offset else ""
            yield from _small_file(File(name, mode, key, len(data)), data, descriptor)
            return
        self._outwait_tick(status)
        key = wanted.key if self._key_now(descriptor) == wanted.key else ""
        if key:
            os.lseek(descriptor, min(max(wanted.offset, 0), status.st_size), os.SEEK_SET)
        yield File(name, mode, key, status.st_size)
        yield from read_data(descriptor)
        if key and self._key_now(descriptor) != key:
            yield Changed()
        yield b""

    def _key_now(self, descriptor: int) -> str:
        return _large_key(self._scope, os.fstat(descriptor))

    def _outwait_tick(self, status: os.stat_result) -> None:
        if status.st_ctime > time.time() - _CLOCK_DOUBT:
            tick = _FINE_TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
            time.sleep(max(self._asked_at + tick - time.monotonic(), 0))


def _read_small(scope: str, descriptor: int) -> tuple[bytes, str]:
    """No key for one that is empty, or is not small after all."""
    data = b""
    while len(data) <= SMALL_BYTES and (more := os.read(descriptor, SMALL_BYTES + 1)):
        data += more
    return data, _key(scope, b"data" + data) if 0 < len(data) <= SMALL_BYTES else ""


def _small_file(entry: File, data: bytes, descriptor: int) -> Iterator[Item]:
    yield entry
    if data:
        yield data
    if len(data) > SMALL_BYTES:
        yield from read_data(descriptor)
    yield b""


def _large_key(scope: str, status: os.stat_result) -> str:
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _key(scope, repr(identity).encode())


def _key(scope: str, identity: bytes) -> str:
    return hashlib.sha256(ascii(scope).encode() + identity).hexdigest()
