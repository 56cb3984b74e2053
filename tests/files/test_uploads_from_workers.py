"""What a worker can and cannot make the server write."""

import errno
import os
import stat

import pytest

from kuntur.classad import ClassAd
from kuntur.files.access import OWN
from kuntur.files.checkpoints import Checkpoints
from kuntur.files.convoy import run_through
from kuntur.files.manifests import Manifest
from kuntur.files.outputs import Staging, publish
from kuntur.files.receiving import Receiver
from kuntur.files.screening import Bounds, Screen
from kuntur.files.stream import BrokenStream, File, Folder, Link, Offer, Restored, to_chunks
from kuntur.formats.transfer_plan import DeclaredFiles, OutputTargets, event_logs
from kuntur.model.ids import JobId

ROOMY = Bounds(None, "", 100)


def file(name, mode=0o644):
    return [File(name, mode), b"new", b""]


def feed(screen, items):
    data = b"".join(to_chunks(items))
    for start in range(0, len(data), 7):
        screen.feed([data[start : start + 7]], is_last=start + 7 >= len(data))


def upload(folder, items, bounds=ROOMY, **attributes):
    """Returns the failure, and the names that arrived."""
    before = set(folder.rglob("*"))
    job = ClassAd({"Iwd": str(folder), "Cmd": "/bin/job", "Out": "out"} | attributes)
    declared, targets = DeclaredFiles(job, checkpoint=False), OutputTargets(job)
    staging = Staging(
        targets,
        Manifest(folder.parent / "manifest"),
        spared=lambda name: [] if declared.names(name) else event_logs(job),
    )
    receiver = Receiver(staging)
    feed(Screen(receiver, declared, bounds, targets), items)
    run_through(staging.finishing())
    publish(staging.whole, lambda _: OWN, replay=False)
    arrived = sorted(str(path.relative_to(folder)) for path in set(folder.rglob("*")) - before)
    return receiver.failure, arrived


@pytest.mark.parametrize(
    ("items", "attributes"),
    [
        (file(".ssh/authorized_keys"), {}),
        ([Folder("made", 0o755)], {}),
        (file("job"), {}),
        (file("_condor_stderr"), {}),
        (file("_condor_stdout/a"), {"TransferOutput": "a"}),
        (file("b"), {"TransferOutput": "a"}),
        (file("ab/c"), {"TransferOutput": "a"}),
        (file("d/b"), {"TransferOutput": "d/a", "PreserveRelativePaths": True}),
        (file("a"), {"TransferOutput": ""}),
        (file("a"), {"OutputDestination": "vault://far"}),
        (file("log"), {"UserLog": "log"}),
        (file("log"), {"UserLog": "log", "TransferOutput": "results/"}),
        ([Link("a", "/etc"), Offer("/p", "a", 0, "key", 1), Restored()], {"TransferOutput": "a"}),
    ],
)
def test_what_is_not_declared_is_refused_and_stdout_still_arrives(folder, items, attributes):
    failure, arrived = upload(folder, [*items, *file("_condor_stdout")], **attributes)

    assert (failure.errno, arrived) == (errno.EPERM, ["out"])


def test_nothing_is_taken_for_a_job_that_transfers_nothing(folder):
    items = [*file("a"), *file("_condor_stdout")]

    assert upload(folder, items, ShouldTransferFiles="NO")[1] == []


def test_the_event_log_is_spared_under_any_name_unless_it_is_declared(folder):
    (folder / "log").write_text("events")
    (folder / "alias").symlink_to("log")

    assert upload(folder, file("alias"), UserLog="log")[0].errno == errno.EPERM
    assert (folder / "log").read_text() == "events"
    assert upload(folder, file("log"), UserLog="log", TransferOutput="log")[0] is None
    assert (folder / "log").read_text() == "new"


def test_no_special_mode_survives(folder):
    items = [Folder("d", 0o7777), *file("d/a", 0o6755)]

    assert upload(folder, items, TransferOutput="d") == (None, ["d", "d/a"])
    assert not (os.stat("d").st_mode | os.stat("d/a").st_mode) & (stat.S_ISUID | stat.S_ISGID)


@pytest.mark.parametrize("bounds", [Bounds(7, "", 100), Bounds(None, "", 2)])
def test_nothing_arrives_past_a_bound(folder, bounds):
    failure, arrived = upload(folder, [*file("a"), *file("b"), *file("c"), *file("d")], bounds)

    assert failure is not None and arrived == ["a", "b"]


def test_an_upload_that_stops_short_is_broken(folder):
    screen = Screen(Receiver(None), DeclaredFiles(ClassAd(), checkpoint=False), ROOMY, str)

    with pytest.raises(BrokenStream):
        screen.feed([b"".join(to_chunks([]))[:-1]], is_last=True)


def test_a_checkpoint_is_private_and_one_with_a_link_is_not_kept(folder):
    checkpoints, job = Checkpoints(folder / "saved", lambda _: True), JobId(1, 0)
    good, bad = checkpoints.begin(), checkpoints.begin()
    for fresh, items in ((good, file("a")), (bad, [*file("a"), Link("b", "/etc/shadow")])):
        feed(Screen(fresh, DeclaredFiles(ClassAd(), checkpoint=True), ROOMY, str), items)
        fresh.finish()

    good.adopt(job)

    assert bad.failure.errno == errno.EPERM
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder / "saved").iterdir()] == [0o600]
    assert list(checkpoints.restore(job)) == [Restored(), *file("a")]
