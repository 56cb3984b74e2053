"""The client's own HTTP, against answers that a healthy server would not give."""

import io
import socket

import pytest

from kuntur.client.exchange import Answer, BrokenAnswer, send_request

CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"
WHOLE = [
    CHUNKED + b"2\r\non\r\nA;note\r\ne\ntwo\nsix\n\r\n0\r\n\r\n",
    b"HTTP/1.0 200 OK\r\nContent-Length: 12\r\n\r\none\ntwo\nsix\n",
]


def answer(data):
    return Answer(io.BufferedReader(io.BytesIO(data)))


@pytest.mark.parametrize("data", WHOLE)
def test_an_answer_is_whole_or_an_error(data):
    assert list(answer(data + b"more")) == [b"one\n", b"two\n", b"six\n"]
    for length in range(len(data)):
        with pytest.raises(BrokenAnswer):
            answer(data[:length]).read()


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 fine\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\nof no length",
        b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 1000,
        CHUNKED + b"1\r\nlonger\r\n0\r\n\r\n",
        CHUNKED + b"z\r\n",
        b"x" * 100_000,
    ],
    ids=lambda data: repr(data[-20:]),
)
def test_nonsense_is_an_error(data):
    with pytest.raises(BrokenAnswer):
        answer(data).read()


def test_a_line_is_given_before_the_next_has_come():
    client, server = socket.socketpair()
    with client, server, client.makefile("rb") as source:
        client.settimeout(30)
        server.sendall(CHUNKED + b"ffff\r\none\n")

        assert Answer(source).readline() == b"one\n"


def test_a_path_cannot_add_to_the_request():
    with socket.socket(socket.AF_UNIX) as unused, pytest.raises(ValueError, match="quoted"):
        send_request(unused, "GET", "/a\r\nHost: b", {}, b"")
