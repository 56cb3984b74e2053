"""Read a job's stdout or stderr, wherever it is by now. Not part of the public API."""

import time
from collections.abc import Callable, Iterator

from kuntur.client.pool import Pool
from kuntur.client.transport import Transport
from kuntur.errors import KunturError, PoolError
from kuntur.files.peeking import Part, read_part
from kuntur.model.ids import JobId
from kuntur.protocol import tailing
from kuntur.protocol.codec import Decoder
from kuntur.protocol.tailing import Output, ReadOutput, Stream

_POLL_SECONDS = 0.2
_SCAN_BYTES = 2**16
_OVERLAP_BYTES = 256

_decode = Decoder[Output](Output)


class Rewritten(KunturError):
    """The file no longer goes on from what was read."""


class Tap:
    """One stream of one job. Like a wait, it restarts what died but undoes no `kuntur down`."""

    def __init__(self, job: JobId, stream: Stream, node: int | None = None, file: str = "") -> None:
        self.file = file  # one of the running job's outputs, to read in place of the stream
        self.job = job
        self.node = node
        self.subject = f"job {job}" if node is None else f"node {node} of job {job}"
        self.stream = stream
        self._transport = Transport.find().for_waiting()
        self.pool = Pool(self._transport)

    def ask(self, offset: int, max_bytes: int, *, patient: bool) -> Output:
        request = ReadOutput(str(self.job), self.stream, offset, max_bytes, self.node, self.file)
        while True:
            self._transport.keep_pool_running()
            output = self._transport.call("POST", tailing.ROUTE, request, _decode)
            if output.answered:
                return output
            if not patient:
                raise PoolError(
                    f"the machine that runs {self.subject} does not answer",
                    remedy="Try again, or add -f to wait for it.",
                )

    def check_allowed(self) -> None:
        """So that another user's job is refused before any waiting."""
        if not self._transport.is_personal:
            request = ReadOutput(str(self.job), self.stream, 0, 1)
            self._transport.call("POST", tailing.ROUTE, request, _decode)

    def read_spooled(self, path: str, offset: int, max_bytes: int) -> Part | None:
        from kuntur.client.fetching import read_spooled

        return read_spooled(self._transport, self.job, path, offset, max_bytes)

    def pause(self) -> None:
        time.sleep(_POLL_SECONDS)
        self._transport.keep_pool_running()


class Run:
    """The output of one start of a job: on its machine while it runs, then in its final file.

    `find_file` gives that file's path, and whether the server may still have it in its spool.
    """

    def __init__(
        self, tap: Tap, number: int, find_file: Callable[[], tuple[str, bool]], follow: bool
    ) -> None:
        self._tap = tap
        self._number = number
        self._find_file = find_file
        self._follow = follow
        self._file: str | None = None  # once the run is over
        self._is_spooled = False

    def start_of_last(self, lines: int) -> int:
        """The offset at which the last lines begin."""
        part = self._read(-_SCAN_BYTES, _SCAN_BYTES)
        if not lines:
            return part.size
        text = part.data.removesuffix(b"\n")
        while (found := text.count(b"\n")) < lines:
            if not part.offset:
                return 0
            lines -= found
            start = max(part.offset - _SCAN_BYTES, 0)
            part = self._read(start, part.offset - start)
            text = part.data
        return part.offset + len(text.rsplit(b"\n", lines)[0]) + 1

    def chunks(self, offset: int) -> Iterator[bytes]:
        """Up to the present end or, when following, the last. May raise `Rewritten`.

        Each read takes in a little of the one before, to prove that it is the same output.
        """
        seen, end = b"", None
        while True:
            part = self._read(offset - len(seen), tailing.MAX_BYTES)
            if part.size < offset or not part.data.startswith(seen):
                raise Rewritten(f"the {self._tap.stream} of {self._tap.subject} was rewritten")
            if fresh := part.data[len(seen) :]:
                yield fresh
            offset, seen = offset + len(fresh), part.data[-_OVERLAP_BYTES:]
            if end is None and (self.is_over or not self._follow):
                end = part.size
            if end is not None and (offset >= end or not fresh):
                return
            if offset >= part.size:
                self._tap.pause()

    @property
    def is_over(self) -> bool:
        return self._file is not None

    def _read(self, offset: int, max_bytes: int) -> Part:
        if self._file is None:
            output = self._tap.ask(offset, max_bytes, patient=self._follow)
            if output.run == self._number:
                return Part(output.data, output.offset, output.size)
            self._file, self._is_spooled = self._find_file()
        if self._is_spooled and (part := self._tap.read_spooled(self._file, offset, max_bytes)):
            return part
        try:
            return read_part(self._file, offset, max_bytes)
        except OSError as error:
            raise KunturError(
                f"cannot read the {self._tap.stream} of {self._tap.subject}: "
                f"{self._file}: {error.strerror}",
                remedy=f"`kuntur why {self._tap.job}` says what became of the job.",
            ) from None
