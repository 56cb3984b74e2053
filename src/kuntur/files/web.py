"""Move one file from or to an http or https URL. This runs in an errand, as the job's account."""

import base64
import email.utils
import encodings.idna  # an errand cannot import these later
import encodings.punycode  # noqa: F401
import errno
import functools
import http.client
import os
import socket
import ssl
import stat
import string
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from typing import BinaryIO
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit, urlunsplit

from kuntur.files.stream import CHUNK_BYTES, File, Item, Offer
from kuntur.formats.transfer_lists import shown
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.errands import FAILED, Begin

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_MAY_PASS = (408, 429, 500, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_LOOK_SECONDS = 10.0
_NAME, _MODE = "file", 0o644


class _Fault(Exception):
    def __init__(self, message: str, *, may_pass: bool = False, pause: float = 0.0) -> None:
        super().__init__(message)
        self.may_pass, self.pause = may_pass, pause


_FAULTS = (_Fault, OSError, ValueError, http.client.HTTPException)


class Web:
    def __init__(self, terms: Begin) -> None:
        self._terms = terms

    def look(self, url: str) -> Iterator[Item]:
        """Any fault is left for `get` to meet."""
        seconds = min(_LOOK_SECONDS, self._terms.stall_seconds)
        try:
            with self._open("HEAD", url, seconds) as response:
                (version, size), age = _version(response), _age(response)
            if age == 0:  # in a second, its date will tell
                time.sleep(1)
                with self._open("HEAD", url, seconds) as response:
                    version, size = _version(response)
        except _FAULTS:
            return
        if version:
            yield Offer("", _NAME, _MODE, version, size)

    def get(self, url: str) -> Iterator[Item]:
        def once(deadline: float) -> Iterator[Item]:
            with self._open("GET", url, self._terms.stall_seconds) as response:
                yield File(_NAME, _MODE, *_version(response))
                while data := response.read1(CHUNK_BYTES):
                    yield data
                    if time.monotonic() > deadline:
                        raise _Fault("it took longer than MAX_FILE_TRANSFER_PLUGIN_LIFETIME")
                if response.length:
                    raise http.client.IncompleteRead(b"")
            yield b""

        return self._with_retries("download", once)

    def put(self, url: str, path: str) -> Iterator[Item]:
        def once(deadline: float) -> Iterator[Item]:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise _Fault(f"{path} is not a file")
                self._open("PUT", url, self._terms.stall_seconds, file).close()
            return iter(())

        return self._with_retries("upload", once)

    def _with_retries(
        self, operation: str, once: Callable[[float], Iterator[Item]]
    ) -> Iterator[Item]:
        deadline, tries = time.monotonic() + self._terms.lifetime, 0
        while True:
            tries += 1
            try:
                yield from once(deadline)
                return
            except _FAULTS as error:
                fault = _as_fault(error)
            pause = min(max(_FIRST_PAUSE * 2 ** (tries - 1), fault.pause), _LONGEST_PAUSE)
            is_late = time.monotonic() + pause > deadline
            if not fault.may_pass or tries > self._terms.retries or is_late:
                message = str(fault) + f" (tried {tries} times)" * (tries > 1)
                yield TransferFailure(operation, "", FAILED, message, False)
                return
            time.sleep(pause)

    def _open(
        self, method: str, url: str, seconds: float, body: BinaryIO | None = None
    ) -> http.client.HTTPResponse:
        for _ in range(_MOST_REDIRECTS + 1):
            request = _request(method, url, body)
            opener = self._secure_opener if request.type == "https" else self._plain_opener
            response: http.client.HTTPResponse = opener.open(request, timeout=seconds)
            status, headers = response.status, response.headers
            if status in (200, 203) or (body is not None and 200 <= status < 300):
                return response
            response.close()
            if status not in _REDIRECTS or "Location" not in headers:
                wait = headers.get("Retry-After", "")
                raise _Fault(
                    f"the web server answered {status} {http.client.responses.get(status, '')}",
                    may_pass=status in _MAY_PASS,
                    pause=float(wait) if wait.isdecimal() else 0.0,
                )
            url = urljoin(url, _escaped(headers["Location"], "latin-1"))
            if urlsplit(url).scheme not in ("http", "https"):
                raise _Fault(f"it redirects to {shown(url)[:200]}, which is not http or https")
        raise _Fault(f"it redirects more than {_MOST_REDIRECTS} times")

    @functools.cached_property
    def _plain_opener(self) -> urllib.request.OpenerDirector:
        """One that knows no other scheme, follows no redirect, and returns any status."""
        opener = urllib.request.OpenerDirector()
        opener.addheaders = [("User-Agent", "Kuntur")]
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.UnknownHandler())
        return opener

    @functools.cached_property
    def _secure_opener(self) -> urllib.request.OpenerDirector:
        """Reading the authorities' certificates takes longer than many a download."""
        handler = urllib.request.HTTPSHandler(context=ssl.create_default_context())
        self._plain_opener.add_handler(handler)
        return self._plain_opener


def _request(method: str, url: str, body: BinaryIO | None) -> urllib.request.Request:
    """A password in the URL goes to its host, and after a redirect to no other."""
    parts, headers = urlsplit(url), {}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        pair = unquote_to_bytes(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    if body is not None:
        body.seek(0)
        headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
        headers["Content-Type"] = "application/octet-stream"
    plain = urlunsplit((parts.scheme, host, _escaped(parts.path), _escaped(parts.query), ""))
    return urllib.request.Request(plain, body, headers, method=method)


def _escaped(text: str, encoding: str = "utf-8") -> str:
    return quote(text, string.punctuation, encoding, "surrogateescape")


def _version(response: http.client.HTTPResponse) -> tuple[str, int]:
    """What any change of the file would change, and its size; or nothing."""
    tag, modified, length, control = (
        response.headers.get(name, "")
        for name in ("ETag", "Last-Modified", "Content-Length", "Cache-Control")
    )
    if "no-store" in control.lower() or not (length.isdecimal() and 0 < int(length) < 2**56):
        return "", 0
    # Dates are in whole seconds, and many servers make their tags from the same.
    is_telling = tag.startswith('"') if (age := _age(response)) is None else age > 0
    return (ascii((tag, modified, length)), int(length)) if is_telling else ("", 0)


def _age(response: http.client.HTTPResponse) -> float | None:
    """Of the file, on the web server's own clock."""
    try:
        modified, now = (
            email.utils.parsedate_to_datetime(response.headers.get(name, ""))
            for name in ("Last-Modified", "Date")
        )
        return (now - modified).total_seconds()
    except (ValueError, TypeError, OverflowError):
        return None


def _as_fault(error: BaseException) -> _Fault:
    """The libraries' own messages may quote the URL, secrets and all."""
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, OSError):
        error = error.reason
    match error:
        case _Fault():
            return error
        case ssl.SSLCertVerificationError():
            return _Fault(f"its certificate cannot be trusted: {error.verify_message}")
        case TimeoutError():
            return _Fault("the web server was silent for TRANSFER_STALL_TIMEOUT", may_pass=True)
        case socket.gaierror():
            may_pass = error.errno == socket.EAI_AGAIN
            return _Fault(f"its host was not found: {error.strerror}", may_pass=may_pass)
        case http.client.IncompleteRead() | ssl.SSLEOFError():
            return _Fault("the connection closed before the end of the file", may_pass=True)
        case OSError():
            may_pass = isinstance(error, ConnectionError) or error.errno in (
                errno.EHOSTUNREACH,
                errno.ENETUNREACH,
            )
            return _Fault(shown(error.strerror or str(error))[:300], may_pass=may_pass)
        case http.client.InvalidURL() | ValueError():
            return _Fault("it is not a valid URL, or the proxy's is not")
        case _:
            return _Fault("the answer was not HTTP")
