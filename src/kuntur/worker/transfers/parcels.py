"""The parcels that one link has under way: small transfers that need no request of their own."""

import itertools
from collections.abc import Callable

from kuntur.model.ids import AttemptId
from kuntur.protocol import parcels

_AT_ONCE = 16  # so that renewals of leases wait behind little

_read_answer = parcels.Reader(parcels.Answer)

Then = Callable[[bytes | None], None]
"""Is called once: with the answer, or with None if the transfer needs a request after all."""


class ParcelPost:
    def __init__(self, send: Callable[[bytes], None] | None) -> None:
        self._send = send
        self._numbers = itertools.count()
        self._waiting: dict[int, Then] = {}

    def close(self) -> None:
        self._send = None
        for number in list(self._waiting):
            self.give_up(number)

    def has_room(self) -> bool:
        return self._send is not None and len(self._waiting) < _AT_ONCE

    def ask(
        self,
        attempt: AttemptId,
        then: Then,
        *,
        has_cache: bool = False,
        outputs: bytes | None = None,
    ) -> int:
        """Only if it has room. Returns the parcel's number."""
        assert self._send is not None
        self._waiting[number := next(self._numbers)] = then
        self._send(parcels.to_frame(parcels.Request(number, attempt, has_cache, outputs)))
        return number

    def give_up(self, number: int) -> None:
        if then := self._waiting.pop(number, None):
            then(None)

    def take(self, frame: bytes) -> None:
        """Raises MalformedMessage."""
        answer = _read_answer(frame)
        if then := self._waiting.pop(answer.number, None):
            then(answer.data)
