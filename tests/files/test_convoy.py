"""Brief work shares a thread and its syncs, but never waits for work that hangs."""

import asyncio
import errno
import os
import threading

from files.staging import stage

from kuntur.files.access import OWN
from kuntur.files.convoy import Convoy, at_once, run_through
from kuntur.files.lanes import Lane
from kuntur.files.manifests import Manifest, Manifests, listed_in
from kuntur.files.outputs import FolderSyncs, Staging
from kuntur.files.stream import File
from kuntur.model.transfers import Rename


def test_work_before_and_behind_a_piece_that_hangs_is_reported():
    release = threading.Event()

    async def run():
        convoy, heard = Convoy(Lane(4)), asyncio.Queue()
        for work in (lambda: "before", release.wait, lambda: 1 / 0, lambda: "behind"):
            convoy.add(at_once(work), heard.put_nowait, lambda e: heard.put_nowait(type(e)))
        async with asyncio.timeout(60):
            assert {await heard.get() for _ in range(3)} == {"before", ZeroDivisionError, "behind"}
            convoy.add(at_once(lambda: "later"), heard.put_nowait, heard.put_nowait)
            assert await heard.get() == "later"
            release.set()
            assert await heard.get() is True

    asyncio.run(run())


def test_a_folders_sync_serves_only_the_changes_that_came_before_it(tmp_path):
    opened = []

    class Counting:
        def open(self, path, flags):
            opened.append(path)
            return OWN.open(path, flags)

    syncs, renames = FolderSyncs(), [Rename("", f"{tmp_path}/out")]
    first, second, late = (syncs.after(renames, lambda _: Counting()) for _ in range(3))
    next(first), next(second)

    run_through(first), run_through(second)
    assert opened == [str(tmp_path)]
    run_through(late)
    assert opened == [str(tmp_path)] * 2


def test_an_output_whose_sync_fails_is_not_whole(tmp_path, monkeypatch):
    def fsync(descriptor):
        if os.fstat(descriptor).st_size == len(b"lost"):
            raise OSError(errno.EDQUOT, "as a file server says it, late")

    staging = Staging(lambda name: f"{tmp_path}/{name}", Manifest(tmp_path / "manifest"))
    stage([File("a", 0o644), b"lost", b"", File("b", 0o644), b"x", b""], staging)
    monkeypatch.setattr(os, "fsync", fsync)

    run_through(staging.finishing())

    assert (staging.failure.path, staging.failure.errno) == (f"{tmp_path}/a", errno.EDQUOT)
    assert [str(path) for path in tmp_path.glob(".kuntur-*")] == [staging.whole[0].staged]
    assert [rename.target for rename in staging.whole] == [f"{tmp_path}/b"]


def test_a_manifest_stays_until_the_last_of_its_uploads_is_committed(tmp_path):
    (folder := tmp_path / "staging").mkdir()
    manifests = Manifests(folder)
    stagings = [Staging(lambda name: f"{tmp_path}/{name}", manifests.current()) for _ in "ab"]
    for name, staging in zip("ab", stagings, strict=True):
        stage([File(name, 0o644), b""], staging)
        run_through(staging.finishing())

    stagings[0].forget()
    manifests.tick()
    (manifest,) = folder.iterdir()
    assert stagings[1].whole[0] in listed_in(manifest)
    stagings[1].forget()
    manifests.tick()
    assert not manifest.exists()
