"""Take one attempt's calls to its server, and hold them while that is away."""

import asyncio
import contextlib
import http.client
import time
from collections.abc import Callable
from concurrent.futures import Executor

from msgspec import DecodeError, msgpack

from kuntur.errors import KunturError
from kuntur.machine.claims import Terms
from kuntur.protocol import link
from kuntur.protocol.chirp import ROUTE_END, Answer, Call, Error, Refusal
from kuntur.worker.doors import Door, Spares

_AT_ONCE = 4
_ANSWER_SECONDS = 330  # longer than a server waits for its users' files
_LONGEST_PAUSE = 1.0
_LONGEST_ANSWER = 32 * 2**20
_ONCE_ONLY = ("append", "ulog", "unlink", "rename", "mkdir", "rmdir", "rmall", "link", "symlink")

_decode = msgpack.Decoder(Answer).decode


class Relay:
    """`door` gives None once the attempt is over."""

    def __init__(
        self, terms: Terms, door: Callable[[], Door | None], threads: Executor, spares: Spares
    ) -> None:
        self._route = f"{link.FILES_ROUTE}/{terms.attempt}/{ROUTE_END}"
        self._lease, self._door, self._threads, self._spares = terms.lease, door, threads, spares
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def ask(self, call: Call) -> Answer:
        """Raises a Refusal in place of an answer that is an error."""
        deadline, pause = time.monotonic() + self._lease, 0.02
        async with self._turns:
            while door := self._door():
                answer = await asyncio.wrap_future(self._threads.submit(self._try, door, call))
                if answer is None and time.monotonic() < deadline:
                    await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
                elif answer is None:
                    raise Refusal(Error.OFFLINE, "the server was away for the job's whole lease")
                elif answer.result < 0:
                    raise Refusal(answer.result, answer.data[:1000].decode(errors="replace"))
                else:
                    return answer
        raise _over()

    def _try(self, door: Door, call: Call) -> Answer | None:
        """None if it is safe to try again."""
        connection, is_sent = self._spares.take(door.server), False
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(_ANSWER_SECONDS)
            connection.request("POST", self._route, msgpack.encode(call), door.headers)
            is_sent = True
            with connection.getresponse() as response:
                status, body = response.status, response.read(_LONGEST_ANSWER)
                is_whole = response.isclosed()
            answer = _decode(body) if status == http.client.OK else None
        except (OSError, http.client.HTTPException, KunturError, DecodeError):
            connection.close()
            is_exclusive = call.verb == "open" and b"x" in call.data
            if is_sent and (call.verb in _ONCE_ONLY or is_exclusive):
                why = "the server went away before it answered, and may have done it or not"
                raise Refusal(Error.TRY_AGAIN, why) from None
            return None
        if is_whole and connection.sock is not None:
            self._spares.give(door.server, connection)
        else:
            with contextlib.suppress(OSError):
                connection.close()
        if status == http.client.GONE:
            raise _over()
        if status not in (http.client.OK, http.client.CONFLICT, http.client.SERVICE_UNAVAILABLE):
            raise Refusal(Error.UNKNOWN, f"the server answered {status}")
        return answer


def _over() -> Refusal:
    return Refusal(Error.NOT_AUTHORIZED, "this attempt of the job is over")
