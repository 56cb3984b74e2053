"""What a worker asks of its server for a job that uses Chirp.

POST FILES_ROUTE/ATTEMPT/chirp has a `Call` and gets an `Answer`, both in MessagePack. A call stands
alone: the server keeps no open file for a job, so its restart loses nothing.
"""

import errno
from enum import IntEnum

from msgspec import Struct

ROUTE_END = "chirp"
CONFIG_FILE = ".chirp.config"
REMOTE_SPOOL = "/kuntur-remote-spool"  # no real folder: the server gives each gang its own

CHUNK_BYTES = 2**20  # of a read, and of a write that is no append
APPEND_BYTES = 8 * 2**20

ATTRIBUTE_VERBS = frozenset({"get_job_attr", "set_job_attr", "ulog"})
DELAYED_VERBS = frozenset({"get_job_attr_delayed", "set_job_attr_delayed"})


class Error(IntEnum):
    """Chirp's own numbers."""

    NOT_AUTHENTICATED = -1
    NOT_AUTHORIZED = -2
    DOES_NOT_EXIST = -3
    EXISTS = -4
    TOO_BIG = -5
    NO_SPACE = -6
    NO_MEMORY = -7
    INVALID = -8
    TOO_MANY_OPEN = -9
    BUSY = -10
    TRY_AGAIN = -11
    BAD_DESCRIPTOR = -12
    IS_FOLDER = -13
    NOT_FOLDER = -14
    NOT_EMPTY = -15
    CROSS_DEVICE = -16
    OFFLINE = -17
    UNKNOWN = -127


_OF_ERRNO = {
    errno.EPERM: Error.NOT_AUTHORIZED,
    errno.EACCES: Error.NOT_AUTHORIZED,
    errno.EROFS: Error.NOT_AUTHORIZED,
    errno.ENOENT: Error.DOES_NOT_EXIST,
    errno.EEXIST: Error.EXISTS,
    errno.EFBIG: Error.TOO_BIG,
    errno.ENAMETOOLONG: Error.TOO_BIG,
    errno.ENOSPC: Error.NO_SPACE,
    errno.EDQUOT: Error.NO_SPACE,
    errno.ENOMEM: Error.NO_MEMORY,
    errno.EINVAL: Error.INVALID,
    errno.EMFILE: Error.TOO_MANY_OPEN,
    errno.ENFILE: Error.TOO_MANY_OPEN,
    errno.EBUSY: Error.BUSY,
    errno.ETXTBSY: Error.BUSY,
    errno.EAGAIN: Error.TRY_AGAIN,
    errno.EBADF: Error.BAD_DESCRIPTOR,
    errno.EISDIR: Error.IS_FOLDER,
    errno.ENOTDIR: Error.NOT_FOLDER,
    errno.ENOTEMPTY: Error.NOT_EMPTY,
    errno.EXDEV: Error.CROSS_DEVICE,
    errno.ETIMEDOUT: Error.OFFLINE,
}


class Call(Struct, frozen=True, array_like=True):
    """`words` are paths, or an attribute's name and value."""

    verb: str
    words: tuple[bytes, ...] = ()
    numbers: tuple[int, ...] = ()
    data: bytes = b""


class Answer(Struct, frozen=True, array_like=True):
    """A negative `result` is an `Error`, and `data` then says why, for people."""

    result: int = 0
    data: bytes = b""


class Refusal(Exception):
    def __init__(self, error: int, why: str) -> None:
        super().__init__(why)
        self.answer = Answer(int(error), why.encode(errors="replace"))

    @classmethod
    def of(cls, error: OSError) -> "Refusal":
        return cls(_OF_ERRNO.get(error.errno or 0, Error.UNKNOWN), error.strerror or str(error))
