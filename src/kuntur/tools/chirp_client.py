"""A job's connection to Chirp."""

from __future__ import annotations

import errno
import os
import re
import socket

CHUNK_BYTES = 2**20
LONGEST_LINE = 5120

_ERRNOS = {
    -1: errno.EACCES,
    -2: errno.EACCES,
    -3: errno.ENOENT,
    -4: errno.EEXIST,
    -5: errno.EFBIG,
    -6: errno.ENOSPC,
    -7: errno.ENOMEM,
    -8: errno.EINVAL,
    -9: errno.EMFILE,
    -10: errno.EBUSY,
    -11: errno.EAGAIN,
    -12: errno.EBADF,
    -13: errno.EISDIR,
    -14: errno.ENOTDIR,
    -15: errno.ENOTEMPTY,
    -16: errno.EXDEV,
    -17: errno.ETIMEDOUT,
}
_TRIES = 5


class ChirpError(OSError):
    """`why` says more than the number does, or is empty."""

    def __init__(self, number: int, why: str = "") -> None:
        super().__init__(number, os.strerror(number))
        self.why = "" if why == self.strerror else why


def explain(error: OSError) -> str:
    """In Chirp's own words, if it had any."""
    return getattr(error, "why", "") or str(error.strerror)


class Connection:
    def __init__(self) -> None:
        config = os.environ.get("_CONDOR_CHIRP_CONFIG") or "./.chirp.config"
        try:
            with open(config) as file:
                host, port, cookie = file.read().split()
            address = host, int(port)
        except (OSError, ValueError) as error:
            raise ChirpError(
                getattr(error, "errno", errno.EINVAL),
                f"Can't open {config} file\n"
                "Chirp works only in a running job that has `want_io_proxy = true`, on a machine "
                "with ENABLE_CHIRP.",
            ) from None
        for tries_left in reversed(range(_TRIES)):
            try:
                self._socket = socket.create_connection(address)
                self._replies = self._socket.makefile("rb")
                self.ask("cookie", cookie)
                return
            except ConnectionError as error:  # as when a worker stops just then
                if not tries_left:
                    raise ChirpError(
                        error.errno or errno.EIO, f"Can't connect to {host}:{port}"
                    ) from None

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def ask(self, verb: str, *words: str | int, data: bytes = b"") -> int:
        escaped = (re.sub(rb"([\\\s])", rb"\\\1", os.fsencode(str(word))) for word in words)
        line = b" ".join([verb.encode(), *escaped]) + b"\n"
        if len(line) > LONGEST_LINE:
            raise ChirpError(errno.EFBIG, f"A request may have {LONGEST_LINE} bytes.")
        self.send(line + data)
        return self.result(may_ask_why=verb not in ("cookie", "kuntur_why"))

    def ask_for_data(self, verb: str, *words: str | int, data: bytes = b"") -> bytes:
        return self.take(self.ask(verb, *words, data=data))

    def result(self, may_ask_why: bool = True) -> int:
        result = int(self.line())
        if result >= 0:
            return result
        try:
            why = self.ask_for_data("kuntur_why").decode(errors="replace") if may_ask_why else ""
        except OSError:
            why = ""
        raise ChirpError(_ERRNOS.get(result, errno.EIO), why)

    def open(self, path: str, letters: str, mode: int = 0) -> int:
        descriptor = self.ask("open", path, letters, mode)
        self.line()
        return descriptor

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def line(self) -> bytes:
        line = self._replies.readline(LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise _broken()
        return line

    def take(self, size: int) -> bytes:
        data = self._replies.read(size)
        if len(data) < size:
            raise _broken()
        return data


def _broken() -> OSError:
    return ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
