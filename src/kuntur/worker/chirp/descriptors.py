"""Chirp's verbs for the contents of files, on one connection.

A descriptor is only a path and a position here, so it outlives the server. Appends are gathered
until the client does something else, and then made in one write: so all of a `put` stays together.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from kuntur.protocol.chirp import APPEND_BYTES, CHUNK_BYTES, Call, Error, Refusal
from kuntur.worker.chirp.relay import Relay
from kuntur.worker.chirp.wire import Client, Hopeless

_MOST_OPEN = 256
_SHORTEST_READ, _LONGEST_READ = 2**16, 16 * 2**20  # a client must expect a short read in any case
_MOST_GATHERED = 8 * APPEND_BYTES  # in the memory of all the attempt's connections
_MODE, _SIZE = 2, 7  # in the line that `stat` answers


@dataclass
class Gathered:
    size: int = 0


@dataclass
class _File:
    path: bytes
    letters: bytes
    final_mode: int | None  # of a new file whose owner is not to read it, or not to write it
    position: int = 0
    appended: bytearray = field(default_factory=bytearray)


class Descriptors:
    def __init__(self, client: Client, relay: Relay, gathered: Gathered) -> None:
        self._client, self._relay, self._gathered = client, relay, gathered
        self._files: dict[int, _File] = {}

    async def open(self, path: bytes, letters: bytes, mode: int) -> tuple[int, bytes]:
        """The descriptor, and the file's line of `stat`."""
        if len(self._files) >= _MOST_OPEN:
            raise Refusal(Error.TOO_MANY_OPEN, f"a connection may have {_MOST_OPEN} files open")
        answer = await self._relay.ask(Call("open", (path,), (mode,), letters))
        withheld = ~mode & 0o600 if answer.result else 0
        final_mode = _field(answer.data, _MODE) & 0o777 & ~withheld if withheld else None
        number = next(n for n in range(3, _MOST_OPEN + 3) if n not in self._files)
        self._files[number] = _File(path, bytes(set(letters)), final_mode)
        return number, answer.data

    def path_of(self, number: int) -> bytes:
        return self._file(number).path

    def renamed(self, old: bytes, new: bytes) -> None:
        for file in self._files.values():
            file.path = new if file.path == old else file.path

    async def close(self, number: int) -> None:
        file = self._file(number)
        del self._files[number]
        await self._flush(file)
        if file.final_mode is not None:
            await self._relay.ask(Call("chmod", (file.path,), (file.final_mode,)))

    async def close_all(self) -> None:
        for number in list(self._files):
            with contextlib.suppress(Refusal):
                await self.close(number)

    async def flush(self) -> None:
        for file in self._files.values():
            await self._flush(file)

    async def sync(self, number: int) -> None:
        if b"w" in (file := self._file(number)).letters:
            await self._relay.ask(Call("fsync", (file.path,)))

    async def seek(self, number: int, offset: int, whence: int) -> int:
        file = self._file(number)
        if whence == os.SEEK_END:
            offset += _field((await self._relay.ask(Call("stat", (file.path,)))).data, _SIZE)
        elif whence == os.SEEK_CUR:
            offset += file.position
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END) or not 0 <= offset < 2**62:
            raise Refusal(Error.INVALID, "there is no such position")
        file.position = offset
        return offset

    async def send_part(self, number: int, length: int, *place: int) -> None:
        """The answer waits in memory for the client, so it is shorter while many others do."""
        room = max(_MOST_GATHERED - self._gathered.size, _SHORTEST_READ)
        length = min(length, _LONGEST_READ, room)
        self._gathered.size += max(length, 0)
        try:
            data = await self._read(number, length, *place)
            await self._client.say(len(data), data)
        finally:
            self._gathered.size -= max(length, 0)

    async def _read(self, number: int, length: int, *place: int) -> bytes:
        """`place` is nothing, an offset, or an offset and a stride."""
        file, data = self._file(number), bytearray()
        if b"w" in file.letters and b"r" not in file.letters:
            raise Refusal(Error.BAD_DESCRIPTOR, "the file is not open for reading")
        for size, where in _chunks(length, *place or [file.position]):
            chunk = (await self._relay.ask(Call("read", (file.path,), (size, *where)))).data
            data += chunk
            if len(chunk) < size:
                break
        file.position += 0 if place else len(data)
        return bytes(data)

    async def write(self, number: int, length: int, *place: int) -> None:
        """Takes all the data even if it fails, as the next request follows that."""
        left = length
        try:
            file = self._file(number)
            if b"w" not in file.letters:
                raise Refusal(Error.BAD_DESCRIPTOR, "the file is not open for writing")
            for size, where in _chunks(length, *place or [file.position]):
                data, left = await self._client.take(size), left - size
                if b"a" in file.letters:
                    await self._gather(file, data)
                else:
                    await self._relay.ask(Call("write", (file.path,), where, data))
                    file.position += 0 if place else size
        except Refusal:
            await self._discard(left)
            raise
        except (EOFError, OSError):
            if file.appended:  # half a record would spoil a file that others append to
                self._gathered.size -= len(file.appended)
                file.appended.clear()
            raise

    async def _discard(self, length: int) -> None:
        for done in range(0, length, CHUNK_BYTES):
            await self._client.take(min(length - done, CHUNK_BYTES))

    async def send_whole(self, path: bytes) -> None:
        number, status = await self.open(path, b"r", 0)
        try:
            await self._client.say(left := _field(status, _SIZE))
            while left > 0:
                chunk = b""
                with contextlib.suppress(Refusal):
                    chunk = await self._read(number, min(left, CHUNK_BYTES))
                if not chunk:  # only a short answer can now say that it failed
                    raise EOFError
                await self._client.give(chunk)
                left -= len(chunk)
        finally:
            del self._files[number]

    async def take_whole(self, path: bytes, mode: int, length: int) -> None:
        if length < 0:
            raise Hopeless(Error.INVALID, "a length cannot be negative")
        number, _ = await self.open(path, b"wct", mode)
        try:
            await self._client.say(0)
            await self.write(number, length)
        finally:
            await self.close(number)

    def _file(self, number: int) -> _File:
        if number not in self._files:
            raise Refusal(Error.BAD_DESCRIPTOR, f"no file is open as {number}")
        return self._files[number]

    async def _gather(self, file: _File, data: bytes) -> None:
        if len(file.appended) + len(data) > APPEND_BYTES:
            await self._flush(file)
        file.appended += data
        self._gathered.size += len(data)
        if self._gathered.size > _MOST_GATHERED:
            await self._flush(file)

    async def _flush(self, file: _File) -> None:
        if data := bytes(file.appended):
            file.appended.clear()
            try:
                file.position = (
                    await self._relay.ask(Call("append", (file.path,), (), data))
                ).result
            finally:
                self._gathered.size -= len(data)


def _chunks(
    length: int, offset: int, piece: int = 0, skip: int = 0
) -> Iterator[tuple[int, tuple[int, int, int]]]:
    """The size of each call, with its offset and stride."""
    if min(length, offset, piece, skip) < 0 or offset + length * max(skip, 1) >= 2**62:
        raise Refusal(Error.INVALID, "a length or an offset is out of range")
    if piece > CHUNK_BYTES:
        for number, done in enumerate(range(0, length, piece)):
            yield from _chunks(min(piece, length - done), offset + number * skip)
        return
    step = min(CHUNK_BYTES // piece, 4096) * piece if piece else CHUNK_BYTES
    for done in range(0, length, step):
        start = offset + (done // piece * skip if piece else done)
        yield min(step, length - done), (start, piece, skip)


def _field(status: bytes, index: int) -> int:
    try:
        return int(status.split()[index])
    except (IndexError, ValueError):
        raise Refusal(Error.UNKNOWN, "the server's answer makes no sense") from None
