"""Each entry reaches its log exactly once, wherever a crash cut the writing."""

import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.files.appending import append, still_missing

# Few kinds, so that the same text often comes twice.
entries = st.lists(
    st.sampled_from([b"001 (1.0) ran\n...\n", b"001 (1.1) ran\n...\n", b"005 (1.0) ended\n...\n"]),
    max_size=4,
)


@given(written=entries, doubtful=entries, before=st.sampled_from([b"", b"000 (9.0) old\n...\n"]))
def test_a_log_cut_anywhere_is_completed_exactly(tmp_path, written, doubtful, before):
    log, certain, rest = tmp_path / "log", before + b"".join(written), b"".join(doubtful)
    log.write_bytes(certain + rest)

    for length in range(len(rest), -1, -1):
        os.truncate(log, len(certain) + length)

        assert still_missing(str(log), written, doubtful) == rest[length:]


def test_entries_of_another_writer_in_between_cause_no_repeat(tmp_path):
    (tmp_path / "log").write_bytes(b"first\nforeign\nsecond\nforeign\n")

    assert still_missing(f"{tmp_path}/log", [], [b"first\n", b"second\n", b"third\n"]) == b"third\n"


@pytest.mark.parametrize("make", [lambda path: None, os.mkfifo, os.mkdir])
def test_what_cannot_be_read_back_is_owed_everything(tmp_path, make):
    make(tmp_path / "log")

    assert still_missing(f"{tmp_path}/log", [b"old\n"], [b"a\n", b"b\n"]) == b"a\nb\n"


def test_appending_creates_the_log_and_keeps_what_is_there(tmp_path):
    for entry in (b"one\n", b"two\n"):
        append(f"{tmp_path}/log", bytearray(entry))

    assert (tmp_path / "log").read_bytes() == b"one\ntwo\n"


def test_after_a_failure_just_the_unwritten_part_is_left(tmp_path):
    os.mkfifo(tmp_path / "log")
    reader = os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)
    whole = os.urandom(4 * 2**20)
    data = bytearray(whole)

    with pytest.raises(OSError, match=os.strerror(errno.EAGAIN)):
        append(f"{tmp_path}/log", data)

    assert os.read(reader, len(whole)) + data == whole
    os.close(reader)
