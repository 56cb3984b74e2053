"""JSON for every message and stored record.

File names and environments need not be UTF-8. Their odd bytes travel as lone surrogates, which
msgspec refuses, so such rare messages take the slower road through the standard library.
"""

from typing import Any, Generic, NoReturn, TypeVar

import msgspec

T = TypeVar("T")

_encoder = msgspec.json.Encoder()


class MalformedMessage(ValueError):
    """The bytes are not a message of the expected type."""


def encode(message: object) -> bytes:
    """One line of JSON, without the newline."""
    try:
        return _encoder.encode(message)
    except UnicodeEncodeError:
        import json

        return json.dumps(msgspec.to_builtins(message), separators=(",", ":")).encode()


class Decoder(Generic[T]):
    """Decodes and validates messages of one type, which may be a union."""

    def __init__(self, message_type: Any) -> None:
        self._type = message_type
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(message_type)

    def __call__(self, data: bytes) -> T:
        try:
            return self._decoder.decode(data)
        except msgspec.ValidationError as error:
            raise MalformedMessage(str(error)) from None
        except (ValueError, RecursionError):
            return self._decode_with_surrogates(data)

    def _decode_with_surrogates(self, data: bytes) -> T:
        import json

        try:
            message: T = msgspec.convert(
                json.loads(data, parse_constant=_refuse), self._type, str_keys=True
            )
        except (ValueError, RecursionError) as error:
            raise MalformedMessage(str(error)) from None
        return message


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
