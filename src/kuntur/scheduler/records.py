"""Small stored records beside the queue, such as tokens and usage. Each kind has one owner."""

from collections.abc import Callable
from typing import Generic, TypeVar

from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.scheduler.changes import Changes

T = TypeVar("T")

StoredRecords = dict[str, dict[str, bytes]]  # by kind and key


class Records(Generic[T]):
    """All the records of one kind. A change is committed with the scheduler's other changes."""

    def __init__(
        self, kind: str, shape: type[T], stored: dict[str, bytes], changes: Callable[[], Changes]
    ) -> None:
        self.all: dict[str, T] = {}
        self._kind = kind
        self._changes = changes
        decode = Decoder[T](shape)
        for key, data in stored.items():
            try:
                self.all[key] = decode(data)
            except MalformedMessage as error:
                notice = f"ignoring the stored {kind} {key}, which cannot be read: {error}"
                changes().notices.append((True, notice))

    def put(self, key: str, record: T) -> None:
        self.all[key] = record
        self._changes().records[self._kind, key] = encode(record)

    def drop(self, key: str) -> None:
        if self.all.pop(key, None) is not None:
            self._changes().records[self._kind, key] = None
