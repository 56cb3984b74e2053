"""A spool keeps its files inside and within their quota, and a growing copy catches up."""

import errno
import os

import pytest

from kuntur.files.access import OWN
from kuntur.files.growing import GrowingCopy
from kuntur.files.quota import Usage
from kuntur.files.spool import Spool
from kuntur.files.stream import BrokenStream, File, Folder
from kuntur.files.uploads import Upload
from kuntur.model.transfers import Rename


@pytest.fixture
def spool(tmp_path):
    spool = Spool(tmp_path / "files")
    upload = Upload(spool, "owner", lambda cluster: cluster == 1)
    upload.receive([File("1/root/work/in", 0o644), b"12345", b"", File("=1/root/work/same", 0)])
    upload.adopt()
    return spool


def write(mirror, path, data, proc=0):
    staged = f"{os.path.dirname(path)}/.staged"
    with open(mirror.create(staged, 0o644), "wb") as file:
        file.write(data)
    mirror.expect(proc, [Rename(staged, path)])
    mirror.replace(staged, path)


def test_no_path_leads_out_or_to_another_cluster(spool, tmp_path):
    paths = ["/../../../out", "/work/../../../../2/out", f"{tmp_path}/out", "/dev/zero", "//./out"]
    for path in paths:
        write(spool.mirror(1), path, b"text")
    made = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.is_relative_to(spool.folder / "1") for path in made)
    assert [output.path for output in spool.mirror(1).outputs_of(0, [])] == paths
    with pytest.raises(FileNotFoundError):
        spool.mirror(1).open("/etc/passwd", os.O_RDONLY)


@pytest.mark.parametrize("path", ["/a\0b", "/" + "n" * 256, "/d" * 300, "/work/out/below"])
def test_an_impossible_path_is_an_error(spool, path):
    write(spool.mirror(1), "/work/out", b"")
    with pytest.raises((OSError, ValueError)):
        spool.mirror(1).create(path, 0o644)


def test_a_deleted_spool_is_not_made_again_by_a_late_writer(spool):
    mirror = spool.mirror(1)
    spool.delete(1)
    for access in (mirror, spool.mirror(1)):
        with pytest.raises(FileNotFoundError):
            access.open("/work/log", os.O_WRONLY | os.O_CREAT)
    assert sorted(path.name for path in spool.folder.rglob("*")) == ["trash", "uploads"]


def test_the_quota_follows_what_is_there(spool):
    spool.quota.limit = Usage(size=15, entries=100)
    mirror = spool.mirror(1)
    for _ in range(3):
        write(mirror, "/work/out", b"12345678")
    assert mirror.room() == 2
    with pytest.raises(OSError, match="MAX_SPOOL_MB_PER_USER") as refusal:
        write(mirror, "/work/more", b"123")
    assert refusal.value.errno == errno.EDQUOT
    mirror.unlink("/work/.staged")
    mirror.drop_inputs()
    assert mirror.room() == 7
    spool.delete(1)
    assert spool.quota.room("owner") == 15


def test_an_upload_has_a_limit_of_entries_and_only_its_own_clusters(spool):
    spool.quota.limit.entries = 20
    upload = Upload(spool, "owner", lambda cluster: cluster == 2)
    with pytest.raises(BrokenStream, match="not reserved"):
        upload.receive([Folder("1/root", 0o755)])
    with pytest.raises(OSError, match="MAX_SPOOL_FILES_PER_USER"):
        upload.receive(Folder(f"2/root/{number}", 0o755) for number in range(20))
    upload.discard()
    spool.quota.check("owner", 0, 10)


@pytest.mark.parametrize("there", [b"", b"one\n", b"of another run\n"])
def test_a_resumed_copy_ends_like_its_original_whatever_was_there(tmp_path, there):
    path = tmp_path / "out"
    path.write_bytes(there)
    copy = GrowingCopy(OWN, str(path), resume=True)
    copy.open()
    copy.begin()
    for original in (b"one\ntwo\n", b"rewritten\n"):
        for _ in range(3):
            copy.add(original[copy.next_offset :])
        assert path.read_bytes() == original
    copy.close(False)
