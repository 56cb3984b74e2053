"""Whatever bytes come, the gateway answers or closes quickly, and goes on serving."""

import contextlib
import os
import random
import socket
import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.bindings import Client
from support.raw_requests import wait_for_close

from kuntur.cedar import wire
from kuntur.cedar.ads import packed, read_ad
from kuntur.cedar.wire import Channel, Incoming, Malformed
from kuntur.classad import ClassAd, ParseError

SUBMIT, QUERY, HISTORY, ACT, MACHINES = 1112, 516, 515, 478, 5
NAMES = st.from_regex(r"A[a-z0-9_]{0,8}", fullmatch=True)
# Old syntax cannot write a backslash before a string's end or a quote.
TEXT = st.text(st.characters(exclude_characters="\0\\", exclude_categories=["Cs"]))
VALUES = st.booleans() | st.integers(-(2**62), 2**62) | TEXT
ADS = st.dictionaries(NAMES, VALUES, max_size=6).map(ClassAd)


def packet(payload, is_last=True):
    return struct.pack(">BI", is_last, len(payload)) + payload


def received(data, most_bytes=2**16):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data)
        theirs.shutdown(socket.SHUT_WR)
        return Channel(ours, 5, most_bytes).receive()


@given(ADS, st.lists(st.integers(1, 40)))
def test_an_ad_survives_any_cut_into_packets(ad, sizes):
    data, packets = packed(ad), b""
    for size in sizes:
        if len(data) > size:
            packets, data = packets + packet(data[:size], is_last=False), data[size:]

    assert dict(read_ad(received(packets + packet(data)))) == dict(ad)


@given(st.binary(max_size=60) | st.builds(packet, st.binary(max_size=60), st.booleans()))
@example(struct.pack(">BI", 1, 2**32 - 1))
def test_any_bytes_are_a_message_within_the_limit_or_a_refusal(data):
    try:
        message = received(data, most_bytes=40)
    except (Malformed, ConnectionError):
        return
    assert len(message.rest()) <= min(40, len(data) - 5)


@given(ADS, st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=3), st.integers(0, 3))))
def test_a_damaged_ad_is_an_ad_or_a_refusal(ad, damage):
    data = bytearray(packed(ad))
    for place, new, length in damage:
        data[place : place + length] = new
    try:
        found = read_ad(Incoming(bytes(data)))
    except (Malformed, ParseError):
        return
    assert len(found) <= struct.unpack(">q", data[:8])[0]


@contextlib.contextmanager
def admitted(address, command):
    with socket.create_connection(address, 10) as connection:
        channel = Channel(connection, 10, 2**24)
        channel.send(
            wire.integer(60010), packed(ClassAd({"Command": command, "AuthMethods": "FS"}))
        )
        channel.receive()
        channel.send(wire.integer(4))
        channel.receive()
        os.mkdir(proof := channel.receive().string(), 0o700)
        try:
            channel.send(wire.integer(0))
            assert channel.receive().integer() == 0
        finally:
            os.rmdir(proof)
        channel.receive()
        assert read_ad(channel.receive())["ReturnCode"] == "AUTHORIZED"
        yield connection


@pytest.mark.parametrize(
    "junk",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack(">BI", 1, 2**31),
        struct.pack(">BI", 1, 100) + b"short",
        b"\1\0",
        packet(b"", is_last=False) * 9,
        packet(b"x" * 60_000, is_last=False) * 2,
        packet(wire.integer(SUBMIT)),
        packet(wire.integer(60010) + wire.integer(2**40)),
    ],
    ids=["http", "huge", "cut", "cut header", "empty", "long", "no handshake", "endless ad"],
)
def test_a_strangers_junk_gets_a_quick_close(personal, junk):
    with socket.create_connection(Client(personal).address, 10) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(junk)
        wait_for_close(connection)


def any_value(chance):
    texts = ["", "true", "1", "-1", '"a"', "a b", "{1}", "[a=1]", "1/0", "Owner", "ClusterId", "é"]
    texts += ['"1.0 x"', "99999999999999", "JobStatus", "\n", "x=$(x)\nqueue 2", "queue x from y"]
    return chance.choice(texts)


def any_request(chance):
    names = "Requirements Projection LimitResults NumJobMatches Since JobAction ActionIds MyJobs"
    names += " ActionConstraint HoldReason HoldReasonSubCode TargetType SummaryOnly"
    lines = [f"{name} = {any_value(chance)}" for name in chance.sample(names.split(), 4)]
    return packet(wire.integer(4) + b"".join(map(wire.string, [*lines, "", ""])))


def any_calls(chance, cluster):
    shapes = {10003: "c", 10004: "c", 10006: "cpss", 10021: "sss", 10009: "cps", 10018: "cp"}
    shapes |= {10007: "", 10026: "ss", 10037: "cpss", 10039: "cps", 10030: "s", 10024: ""}
    fields = {
        "c": lambda: wire.integer(chance.choice([cluster, cluster, cluster, -1, 2**62])),
        "p": lambda: wire.integer(chance.choice([-1, 0, 0, 5, -(2**63), 2**62])),
        "s": lambda: wire.string(any_value(chance)),
    }
    calls = [*chance.choices(list(shapes), k=chance.randrange(1, 8)), 10007]
    return b"".join(
        packet(wire.integer(call) + b"".join(fields[each]() for each in shapes[call]))
        for call in calls
    )


def test_a_known_clients_nonsense_is_never_a_fault_of_the_gateways(personal):
    client, chance = Client(personal), random.Random(0)
    for command in chance.choices([SUBMIT, SUBMIT, QUERY, HISTORY, ACT, MACHINES], k=300):
        with admitted(client.address, command) as connection:
            if command == SUBMIT:
                connection.sendall(packet(wire.integer(10002)))
                cluster = Channel(connection, 10, 2**10).receive().integer()
                connection.sendall(any_calls(chance, cluster))
            else:
                connection.sendall(any_request(chance))
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            wait_for_close(connection)

    assert client.run('say(schedd.submit(job(hold="true")).num_procs())') == [1]
    assert personal.complaints() == []
