"""Parcels: small transfers that travel on the link itself, each in a frame of its own.

A request costs more than a few small files do, and so would base64 in the link's JSON. A parcel
holds the stream that the request would have had. The server answers each `Request` once, and may
decline any: the worker then makes the request after all, as it does if the link breaks first.
"""

from typing import Generic, TypeVar

from msgspec import DecodeError, Struct, msgpack

from kuntur.protocol.codec import MalformedMessage

T = TypeVar("T")

MOST_BYTES = 2**18
MOST_ITEMS = 100  # a file takes three

_MARK = b"\0"  # with which no JSON begins
_encoder = msgpack.Encoder()


class Request(Struct, frozen=True, array_like=True):
    """For an attempt's inputs, unless it brings its `outputs`."""

    number: int
    attempt: tuple[int, int, int, int | None]
    has_cache: bool = False
    outputs: bytes | None = None


class Answer(Struct, frozen=True, array_like=True):
    """The inputs, or the `TransferResult` of the outputs. None if the server declines."""

    number: int
    data: bytes | None = None


def is_parcel(frame: bytes) -> bool:
    return frame[:1] == _MARK


def to_frame(parcel: Request | Answer) -> bytes:
    return _MARK + _encoder.encode(parcel)


class Reader(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._decoder = msgpack.Decoder(kind)

    def __call__(self, frame: bytes) -> T:
        if len(frame) > 2 * MOST_BYTES:
            raise MalformedMessage("a parcel is too large")
        try:
            return self._decoder.decode(memoryview(frame)[len(_MARK) :])
        except (DecodeError, RecursionError) as error:
            raise MalformedMessage(f"a parcel makes no sense: {error}") from None
