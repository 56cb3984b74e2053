"""A large input, beside `curl` on the same kind of link and onto the same disk."""

import contextlib
import os
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import rows
from checks import check_log, require
from rows import Samples
from systems import Curl, Kuntur, SharedKuntur, System

_MB = 10**6
_CHUNK_BYTES = 2**18
_CURL = "curl -fsS --noproxy '*' -o copy"
_CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)
_JOB = """executable = /bin/sh
transfer_executable = false
arguments = "-c 'date +%s.%N; cksum < input'"
should_transfer_files = YES
transfer_input_files = input
output = said
log = job.log
queue
"""


def by_kuntur(pool: Kuntur, folder: Path, megabytes: int) -> Samples:
    """From the submit to the job's first act."""
    checksum = _write_input(pool, folder, megabytes)
    api, daemons = pool.connect(), pool.processes()
    for daemon in daemons:
        Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")  # forget the peak so far
    before = _peak_mb(daemons)
    with contextlib.chdir(folder):
        began = time.time()
        api.wait(api.submit(text=_JOB), timeout=600)
    added = _peak_mb(pool.processes()) - before
    check_log(folder / "job.log", 1)
    started, found = (folder / "said").read_text().split("\n", 1)
    require(found == checksum, "the job's input was not the file")
    speed = megabytes / (float(started) - began)
    if isinstance(pool, SharedKuntur):
        return {rows.TLS_INPUT: [speed], rows.TLS_INPUT_MEMORY: [added]}
    return {rows.LOCAL_INPUT: [speed], rows.LOCAL_INPUT_MEMORY: [added]}


def by_curl_on_a_socket(curl: Curl, folder: Path, megabytes: int) -> Samples:
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        speed = _download(curl, folder, megabytes, listener, "--unix-socket socket localhost")
    return {rows.LOCAL_INPUT: [speed]}


def by_curl_with_tls(curl: Curl, folder: Path, megabytes: int) -> Samples:
    curl.shell(_CERTIFY, folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    with tls.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as listener:
        source = f"--cacert certificate.pem https://127.0.0.1:{listener.getsockname()[1]}"
        return {rows.TLS_INPUT: [_download(curl, folder, megabytes, listener, source)]}


def _download(
    curl: Curl, folder: Path, megabytes: int, listener: socket.socket, source: str
) -> float:
    checksum = _write_input(curl, folder, megabytes)
    threading.Thread(target=_serve_once, args=(listener, folder / "input"), daemon=True).start()
    (seconds,) = curl.timed(f"{_CURL} {source}", folder)
    require(curl.shell("cksum < copy", folder) == checksum, "curl's copy was not the file")
    return megabytes / seconds


def _serve_once(listener: socket.socket, path: Path) -> None:
    """The least that a web server can do, so that it does not hold `curl` back."""
    connection, _ = listener.accept()
    with connection, path.open("rb", buffering=0) as file:
        connection.recv(_CHUNK_BYTES)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % path.stat().st_size)
        if isinstance(connection, ssl.SSLSocket):
            while chunk := file.read(_CHUNK_BYTES):
                connection.sendall(chunk)
        else:
            connection.sendfile(file)


def _write_input(system: System, folder: Path, megabytes: int) -> str:
    """Returns its checksum. It is synced, or writing it back would slow the transfer."""
    block = os.urandom(_MB)
    with (folder / "input").open("wb") as file:
        for _ in range(megabytes):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    checksum = system.shell("cksum < input", folder)
    _touch_memory(folder, 2 * megabytes)
    return checksum


def _touch_memory(folder: Path, megabytes: int) -> None:
    """A virtual machine's first use of a page can cost more than the transfer, for any program."""
    block = bytes(_MB // 10)
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(10 * megabytes):
            file.write(block)


def _peak_mb(processes: set[psutil.Process]) -> float:
    return sum(_peaks_kib(processes)) * 1024 / _MB


def _peaks_kib(processes: set[psutil.Process]) -> Iterator[int]:
    for process in processes:
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    yield int(line.split()[1])
