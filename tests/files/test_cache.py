"""A cache gives back what it was given, within its bounds, or nothing."""

import os

import pytest
from support.mounts import fill, small_disk

from kuntur.files.cache import Absent, Cache, Filling, entry_name
from kuntur.files.offering import SMALL_BYTES, Offerer, SentFiles, Supplier
from kuntur.files.stream import Changed, File, Offer, read_sources
from kuntur.model.transfers import Source
from kuntur.protocol.transfers import Wanted

NAME = entry_name("a")


def keep(cache, name, data):
    filling = cache.find(name, len(data))
    filling.write(data)
    filling.close(is_whole=True)


def test_one_fills_while_the_rest_wait_and_a_part_outlasts_the_worker(tmp_path):
    cache = Cache(tmp_path / "cache", 2**20)
    first = cache.find(NAME, 4)
    first.write(b"ab")
    assert cache.find(NAME, 4) is Absent.COMING
    first.close()

    cache = Cache(tmp_path / "cache", 2**20)
    second = cache.find(NAME, 4)
    assert list(second.read_part()) == [b"ab"]
    second.write(b"cd")
    second.close(is_whole=True)

    with open(cache.find(NAME, 4), "rb") as kept:
        assert kept.read() == b"abcd"


@pytest.mark.parametrize("damage", ["boot", NAME])
def test_nothing_is_trusted_after_a_reboot_or_damage(tmp_path, damage):
    keep(Cache(tmp_path / "cache", 2**20), NAME, b"data")
    (tmp_path / "cache" / damage).write_text("x")

    assert isinstance(Cache(tmp_path / "cache", 2**20).find(NAME, 4), Filling)


def test_a_folder_that_others_can_write_to_is_refused(tmp_path):
    tmp_path.chmod(0o777)

    with pytest.raises(PermissionError):
        Cache(tmp_path, 2**20)


def test_a_full_disk_costs_only_the_caching(tmp_path):
    with small_disk(tmp_path / "disk", 256) as disk:
        cache = Cache(disk / "cache", 2**20)
        filling = cache.find(NAME, 50_000)
        fill(disk)

        filling.write(bytes(50_000))
        filling.close(is_whole=True)

        assert cache.find(NAME, 50_000) is Absent.NO_ROOM
        assert os.listdir(disk / "cache") == ["boot"]


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(bytes(SMALL_BYTES + 1))
    return Source(f"{tmp_path}/large", "large")


def offer(source, user="ana"):
    (item,) = read_sources([source], reader=Offerer(user, SentFiles(), "worker", "1.0.1"))
    return item


def supply(sources, *wanted):
    supplier = Supplier("ana", wanted)
    return read_sources(sources, reader=supplier, visits=supplier.visits)


def test_a_file_that_changes_as_it_is_read_is_not_to_be_kept(large):
    offered = offer(large)
    items = supply([large], Wanted(large.path, "large", offered.key, offered.size))
    assert next(items).key == offered.key

    with open(large.path, "r+b") as file:
        file.write(b"x")

    assert Changed() in list(items)
    assert offer(large).key != offered.key


def test_a_worker_gets_only_the_jobs_inputs_and_users_share_no_key(large, tmp_path):
    (tmp_path / "other").write_text("not an input")
    asked = (
        Wanted(f"{tmp_path}/other", "large", "", 1),
        Wanted(f"{large.path}/../other", "a", "", 1),
    )

    assert list(supply([large], *asked)) == []
    assert offer(large, "ana").key != offer(large, "stranger").key


def test_a_small_file_goes_at_once_and_is_only_offered_afterwards(tmp_path):
    (tmp_path / "small").write_text("data")
    source, sent = Source(f"{tmp_path}/small", "small"), SentFiles()

    firsts = [
        type(next(read_sources([source], reader=Offerer("ana", sent, worker, attempt))))
        for worker, attempt in (
            ("one", "1.0.1"),
            ("one", "1.1.1"),
            ("two", "1.2.1"),
            ("one", "1.0.1"),
        )
    ]

    assert firsts == [File, Offer, File, File]  # the last asks again, so it lost the answer
