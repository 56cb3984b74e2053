"""Each entry reaches its log exactly once, wherever a crash or a full disk cut the writing."""

import contextlib
import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mounts import fill, small_disk

from kuntur.files.appending import LogFile

# Few kinds, so that the same text often comes twice.
entries = st.lists(
    st.sampled_from([b"001 (1.0) ran\n...\n", b"001 (1.1) ran\n...\n", b"005 (1.0) ended\n...\n"]),
    max_size=4,
)


def after_crash(path, written, *batches):
    log = LogFile(str(path))
    log.doubt(written)
    for batch in batches:
        log.append(list(batch))


@given(
    written=entries,
    doubtful=entries,
    before=st.sampled_from([b"", b"000 (9.0) old\n...\n", b"x" * 4090]),
    page=st.integers(0, 4),
)
def test_a_log_cut_anywhere_is_completed_exactly(tmp_path, written, doubtful, before, page):
    log, certain, rest = tmp_path / "log", before + b"".join(written), b"".join(doubtful)
    log.write_bytes(certain + rest)

    for length in range(len(rest), -1, -1):
        os.truncate(log, len(certain) + length)
        after_crash(log, written, doubtful[:page], doubtful[page:])

        assert log.read_bytes() == certain + rest


def test_entries_of_another_writer_in_between_cause_no_repeat(tmp_path):
    (tmp_path / "log").write_bytes(b"first\nforeign\nsecond\nforeign\n")

    after_crash(tmp_path / "log", [], [b"first\n", b"second\n", b"third\n"])

    assert (tmp_path / "log").read_bytes() == b"first\nforeign\nsecond\nforeign\nthird\n"


def test_what_cannot_be_read_back_is_owed_everything(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    for name in ("pipe", "absent"):
        after_crash(tmp_path / name, [b"old\n"], [b"a\n", b"b\n"])

    assert os.read(reader, 100) == (tmp_path / "absent").read_bytes() == b"a\nb\n"
    os.close(reader)


def test_a_pipe_that_fills_gets_the_rest_later(tmp_path):
    os.mkfifo(tmp_path / "log")
    reader = os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)
    log, left = LogFile(f"{tmp_path}/log"), [os.urandom(50_000) for _ in range(8)]
    whole, received = b"".join(left), b""

    while left:
        with contextlib.suppress(BlockingIOError):
            log.append(left)
        received += os.read(reader, len(whole))

    assert received == whole
    os.close(reader)


def test_a_full_disk_leaves_whole_entries_only(tmp_path):
    all_entries = [letter * 1500 for letter in (b"a", b"b", b"c", b"d")]
    with small_disk(tmp_path / "disk") as disk:
        log, left = LogFile(f"{disk}/log"), all_entries[1:]
        log.append(all_entries[:1])
        ballast = fill(disk)

        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            log.append(left)
        assert left
        assert (disk / "log").read_bytes() + b"".join(left) == b"".join(all_entries)

        ballast.unlink()
        log.append(left)
        assert (disk / "log").read_bytes() == b"".join(all_entries)
