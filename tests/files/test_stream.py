"""A stream of files arrives exactly, or is known to be broken."""

import contextlib
import io
import os
from pathlib import Path

import pytest
from files.staging import stage
from hypothesis import given
from hypothesis import strategies as st

from kuntur.files.access import OWN
from kuntur.files.convoy import run_through
from kuntur.files.manifests import Manifest
from kuntur.files.outputs import Staging, publish
from kuntur.files.stream import (
    CHUNK_BYTES,
    BrokenStream,
    File,
    Folder,
    Restored,
    from_stream,
    read_sources,
    to_chunks,
)
from kuntur.model.transfers import Source, TransferFailure

FAILURE = TransferFailure("read", "/some/file", 5, "Input/output error", True)

names = st.binary(min_size=1, max_size=8).map(lambda raw: "n" + os.fsdecode(raw).replace("/", ""))
names = names.filter(lambda name: "\0" not in name)
modes = st.integers(0, 0o777)
items = st.lists(
    st.builds(File, names, modes)
    | st.builds(Folder, names, modes)
    | st.binary(max_size=20)
    | st.sampled_from([Restored(), FAILURE]),
    max_size=6,
)


def packed(items):
    return b"".join(to_chunks(items))


def unpacked(data):
    return list(from_stream(io.BytesIO(data).read))


@given(items)
def test_what_is_sent_arrives(items):
    assert unpacked(packed(items)) == items


@given(items)
def test_a_stream_cut_anywhere_never_passes_for_whole(items):
    data = packed(items)

    for length in range(len(data)):
        with pytest.raises(BrokenStream):
            unpacked(data[:length])


@given(items, st.data())
def test_damage_raises_nothing_but_broken_stream(items, choices):
    data = bytearray(packed(items))
    data[choices.draw(st.integers(0, len(data) - 1))] ^= choices.draw(st.integers(1, 255))

    with contextlib.suppress(BrokenStream):
        assert len(unpacked(bytes(data))) <= len(items)


@pytest.mark.parametrize("name", ["", ".", "../up", "a/../../up", "/root", "a//b", "a\0"])
def test_a_name_that_leaves_its_folder_breaks_the_stream(name):
    with pytest.raises(BrokenStream, match="not a plain relative name"):
        unpacked(packed([File(name, 0o644), b""]))


@pytest.mark.parametrize("size", [0, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
def test_a_file_of_any_size_goes_in_small_chunks(tmp_path, size):
    data = os.urandom(size)
    (tmp_path / "file").write_bytes(data)

    chunks = list(to_chunks(read_sources([Source(f"{tmp_path}/file", "file")])))

    assert max(map(len, chunks)) < CHUNK_BYTES + 100
    assert b"".join(unpacked(b"".join(chunks))[1:]) == data


@pytest.mark.parametrize(("limit", "is_over"), [(9, True), (10, False)])
def test_the_limit_is_on_all_the_files_together(tmp_path, limit, is_over):
    for name in "ab":
        (tmp_path / name).write_text("12345")

    *_, last = read_sources([Source(str(tmp_path), "")], limit)

    assert (isinstance(last, TransferFailure) and last.over_limit) == is_over


@pytest.mark.parametrize(("earlier", "later"), [(0o600, 0o700), (0o640, 0o750), (0o644, 0o755)])
def test_an_output_opens_its_target_to_no_new_readers(tmp_path, earlier, later):
    (target := tmp_path / "out").touch()
    target.chmod(earlier)
    staging = Staging(lambda _: str(target), Manifest(tmp_path / "manifest"))
    stage([File("out", 0o755), b"new", b""], staging)
    run_through(staging.finishing())
    publish(staging.whole, lambda _: OWN, replay=False)
    assert target.stat().st_mode & 0o777 == later


def test_only_whole_outputs_replace_their_targets_and_only_when_published(tmp_path):
    for name in ("torn", "whole"):
        (tmp_path / name).write_text("old")
    staging = Staging(lambda name: f"{tmp_path}/{name}", Manifest(Path(os.devnull)))
    sent = [File("torn", 0o644), b"ne", FAILURE, File("whole", 0o644), b"new", b""]

    assert stage(sent, staging) == FAILURE
    run_through(staging.finishing())
    staging.forget()
    assert (tmp_path / "whole").read_text() == "old"
    assert publish(staging.whole, lambda _: OWN, replay=False) is None
    assert publish(staging.whole, lambda _: OWN, replay=True) is None

    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"torn": "old", "whole": "new"}
