"""What crosses the network between a server and a worker, and what a broken link costs."""

import asyncio
import contextlib
import errno
import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.bottleneck import Bottleneck
from support.job_accounts import Submitter
from support.mounts import hung_mount, small_disk
from support.pools import until
from support.probes import (
    TRANSFER,
    logged,
    run_script,
    run_transferring,
    submit_script,
    wait_until_running,
)
from support.shared_pools import shared_pool
from support.web import Site, multi_file_plugin

from kuntur.files.stream import File, to_chunks
from kuntur.host.remote import endpoint_of
from kuntur.protocol import link, parcels
from kuntur.protocol.codec import encode
from kuntur.worker.connecting import open_link

MIB = 2**20
DOMAIN = "UID_DOMAIN=transfers.test"
SMALL_JOB = "request_disk = 100MB"


@pytest.fixture(scope="module")
def _pool(open_folder):
    with shared_pool(
        open_folder, DOMAIN, "MAX_CONCURRENT_UPLOADS=1", "MAX_TRANSFER_OUTPUT_MB=60"
    ) as pool:
        pool.neck = Bottleneck(pool.address)
        pool.worker = pool.add_worker(
            DOMAIN,
            "INPUT_CACHE_MB=48",
            "TRANSFER_STALL_TIMEOUT=2",
            f"FILETRANSFER_PLUGINS={multi_file_plugin(pool.folder / 'plugin', 'vault')}",
            tokens=[pool.neck.reroute(pool.join_token())],
        )
        yield pool
        assert pool.complaints() == []
        pool.neck.close()


@pytest.fixture
def pool(_pool, folder):
    _pool.neck.passed = 0
    yield _pool
    _pool.neck.open()
    _pool.api.act("remove", constraint="true", force=True)
    _pool.api.wait(timeout=60)


def random_file(name, size):
    """Returns a script that fails unless its sandbox has that very file."""
    Path(name).write_bytes(data := os.urandom(size))
    return f"echo '{hashlib.md5(data).hexdigest()}  {Path(name).name}' | md5sum -c || exit 1\n"


def submit(pool, script, inputs, more="", count=1, name="job.sh"):
    settings = f"{TRANSFER}\n{SMALL_JOB}\ntransfer_input_files = {inputs}\n{more}"
    return submit_script(pool, script, settings, count, name)


def succeed(pool, cluster):
    pool.finish(cluster)
    ads = [*pool.api.query(cluster), *pool.api.history(cluster)]
    assert {(ad.get("ExitCode"), ad["NumJobStarts"]) for ad in ads} == {(0, 1)}, pool.story(cluster)
    return ads


def why(pool, job):
    return str(pool.api.why(job))


def test_inputs_that_sixteen_jobs_share_cross_once_and_each_job_has_its_own_copy(pool):
    script = random_file("large", 8 * MIB) + random_file("small", 50_000) + "echo >> large"

    ads = succeed(pool, submit(pool, script, "large, small", 'transfer_output_files = ""', 16))

    size = sum(os.path.getsize(name) for name in ("large", "small", "job.sh"))
    assert pool.neck.passed < size + MIB // 2
    assert sum(ad["BytesRecvd"] for ad in ads) == size
    assert sum(ad["TransferInputStats"].get("CacheSizeBytesLastRun", 0) for ad in ads) == 15 * size


def test_small_files_need_no_request_in_either_direction(pool):
    script = random_file("tool", 150_000) + random_file("small", 1000) + "cp small result.$$"
    succeed(pool, submit(pool, script, "tool, small"))
    pool.neck.cut_all_but_the_oldest()  # which is the link
    before = pool.neck.connections

    ads = succeed(pool, submit(pool, script, "tool, small", "log = log", count=4))

    assert pool.neck.connections == before
    assert [ad["BytesSent"] for ad in ads] == [1000] * 4
    assert [each.count(40) for each in logged("log").values()] == [4] * 4
    assert [path.read_bytes() for path in Path().glob("result.*")] == [
        Path("small").read_bytes()
    ] * 5


def test_the_cache_outlasts_the_worker_and_drops_the_least_recently_used(pool):
    checks = {name: random_file(name, 20 * MIB) for name in "abc"}

    def crosses(name):
        return succeed(pool, submit(pool, checks[name], name))[0]["BytesRecvd"] > MIB

    assert [crosses(name) for name in "aba"] == [True, True, False]
    pool.worker.kill()
    pool.worker.start()
    assert [crosses(name) for name in "cab"] == [True, False, True]
    cache = pool.worker.home.path / "cache"
    assert sum(path.stat().st_size for path in cache.iterdir()) <= 48 * MIB


def test_a_file_too_large_for_the_cache_passes_it_by(pool):
    kept = random_file("kept", MIB)
    succeed(pool, submit(pool, kept, "kept"))

    succeed(pool, submit(pool, random_file("huge", 49 * MIB), "huge"))

    assert succeed(pool, submit(pool, kept, "kept"))[0]["BytesRecvd"] == 0


@pytest.mark.parametrize("size", [100, MIB])
def test_a_file_that_changes_but_keeps_its_size_and_time_is_sent_again(pool, size):
    for _ in range(2):
        check = random_file("data", size)
        os.utime("data", (1e9, 1e9))

        succeed(pool, submit(pool, check, "data"))


def test_when_the_first_job_is_removed_another_goes_on_from_there(pool):
    check = random_file("data", 16 * MIB)
    pool.neck.allow(8 * MIB)
    first = submit(pool, check, "data")
    until(lambda: pool.neck.standing, "the transfer to stand still")
    others = submit(pool, check, "data", count=3)
    until(lambda: "cache" in why(pool, f"{others}.2"), "the others to wait for it")

    pool.api.act("remove", first)
    pool.finish(first)
    pool.neck.open(for_those_standing=False)

    succeed(pool, others)
    assert pool.neck.passed < 18 * MIB


def test_transfers_whose_packets_vanish_are_done_again_and_counted_once(pool):
    script = random_file("data", 16 * MIB) + "cp data result"
    pool.neck.allow(6 * MIB)
    job = submit(pool, script, "data", "log = log")

    for allowance in (12 * MIB, None):
        until(lambda: pool.neck.standing, "the transfer to stand still")
        pool.neck.open(for_those_standing=False, then_allow=allowance)

    (ad,) = succeed(pool, job)
    assert (ad["BytesRecvd"], ad["BytesSent"]) == (16 * MIB + os.path.getsize("job.sh"), 16 * MIB)
    assert Path("result").read_bytes() == Path("data").read_bytes()
    assert logged("log")[0].count(40) == 4
    until(lambda: not list(Path().glob(".kuntur-*")), "staged outputs to be deleted")


def test_a_server_killed_in_each_direction_costs_nothing(pool):
    script = random_file("data", 16 * MIB) + "cp data result"
    pool.neck.allow(6 * MIB)
    job = submit(pool, script, "data", "log = log")

    for allowance in (12 * MIB, None):
        until(lambda: pool.neck.standing, "the transfer to stand still")
        pool.server.kill()
        pool.neck.open(then_allow=allowance)
        pool.start_server()

    succeed(pool, job)
    assert Path("result").read_bytes() == Path("data").read_bytes()
    assert logged("log")[0].count(40) == 4
    until(lambda: not list(Path().glob(".kuntur-*")), "staged outputs to be deleted")


def test_a_large_transfer_queues_visibly_and_a_small_one_passes(pool):
    pool.neck.allow(2 * MIB)
    first = submit(pool, random_file("a", 40 * MIB), "a", name="a.sh")
    until(lambda: pool.neck.standing, "the first to stand still")
    second = submit(pool, random_file("b", 2 * MIB), "b", "log = log", name="b.sh")

    until(lambda: "MAX_CONCURRENT_UPLOADS" in why(pool, second), "the second to queue")
    succeed(pool, submit(pool, random_file("c", 1000), "c"))
    pool.neck.open()

    succeed(pool, first)
    succeed(pool, second)
    log = Path("log").read_text()
    assert log.index("Entered queue to transfer input") < log.index("Seconds spent in queue")


def test_a_hung_mount_delays_only_its_user_and_is_not_taken_for_a_broken_link(pool, two_users):
    owner, log = Submitter(pool, two_users[0]), pool.worker.home.path / "log/worker.log"
    logged_before = len(log.read_text())
    with hung_mount(pool.folder / "hung") as hung:
        inputs = f'+TransferInput = "{hung}/data"'
        stuck = owner.submit("", TRANSFER, inputs)
        sending = owner.submit("truncate -s 50M a", f'transfer_output_remaps = "a={hung}/a"')
        until(lambda: "waiting for the disk" in why(pool, stuck), "the inputs to hang")
        until(lambda: "TransferOutStarted" in pool.ad(sending), "the outputs to hang")

        waited = submit(pool, random_file("data", 4 * MIB) + "sleep 2.5", "data")

        succeed(pool, waited)
        assert "broke off" not in log.read_text()[logged_before:]
    assert [pool.finish(job)["HoldReasonCode"] for job in (stuck, sending)] == [13, 12]


def test_a_small_file_that_the_cache_has_lost_is_fetched_and_counted(pool):
    check = random_file("small", 1000)
    succeed(pool, submit(pool, check, "small"))
    for path in (pool.worker.home.path / "cache").glob("?" * 64):
        path.unlink()

    (ad,) = succeed(pool, submit(pool, check, "small"))

    size, counts = 1000 + os.path.getsize("job.sh"), ad["TransferInputStats"]
    assert ad["BytesRecvd"] == counts["CedarSizeBytesTotal"] == size
    assert not counts.get("CacheSizeBytesTotal")


def test_a_url_crosses_once_for_each_version(pool):
    with Site() as site:
        for version in (b"first", b"other"):
            site.files["/data"] = version * 100_000
            check = f"test $(head -c 5 data) = {version.decode()}"
            succeed(pool, submit(pool, check, f"{site.url}/data", count=6))

        assert site.gets["/data"] == 2


def test_an_unpacked_image_travels_once_with_its_links(pool):
    Path("image/usr/bin").mkdir(parents=True)
    check = (
        f"test -L image/gone && cd image/bin || exit 1; {random_file('image/usr/bin/tool', MIB)}"
    )
    os.symlink("usr/bin", "image/bin")
    os.symlink("/etc/no/such/file", "image/gone")
    os.mkfifo("image/pipe")
    as_image = '+WantSandboxImage = true\n+ContainerImageFullPath = "image/"'

    ads = succeed(pool, submit(pool, check, "image/", as_image, count=3))

    assert sum(ad["BytesRecvd"] for ad in ads) == MIB + os.path.getsize("job.sh")


def test_the_server_takes_nothing_that_the_job_does_not_declare(pool):
    Path("kept").write_text("old")
    script = f"until [ -e {pool.folder}/go ]; do sleep 0.1; done; echo new > kept; echo a > a"
    job = submit(pool, script, "", "transfer_output_files = a, kept")
    wait_until_running(pool, job)

    pool.run("condor_qedit", job, "TransferOutput", '"a"')  # which the worker does not take up
    (pool.folder / "go").touch()

    ad = pool.finish(job)
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (12, errno.EPERM)
    assert "does not declare" in ad["HoldReason"]
    assert (Path("kept").read_text(), Path("a").read_text()) == ("old", "a\n")


def test_another_workers_token_reaches_no_file_of_this_ones_attempt(pool):
    job = submit(pool, "sleep 600", "")
    wait_until_running(pool, job)
    server, route = endpoint_of(pool.join_token()), f"{link.FILES_ROUTE}/{job}.0.1"
    planted = b"".join(to_chunks([File("planted", 0o644), b""]))
    requests = ("GET", "inputs", None), ("POST", "wanted", b"[]"), ("PUT", "outputs", planted)

    def statuses(transfer_pass):
        for method, what, body in requests:
            with contextlib.closing(server.connection()) as connection:
                connection.request(
                    method, f"{route}/{what}", body, {link.PASS_HEADER: transfer_pass}
                )
                yield connection.getresponse().status

    async def as_a_worker():
        hello = link.Hello(link.VERSION, "other", "<127.0.0.1:0>", [], {}, [], "key", "boot", 0, 0)
        async with open_link(server) as socket:
            await socket.send_bytes(encode([hello]))
            welcome, *_ = json.loads(await socket.receive_bytes())
            for outputs in (None, planted):
                request = parcels.Request(7, (job, 0, 1, None), outputs=outputs)
                await socket.send_bytes(parcels.to_frame(request))
                while not parcels.is_parcel(frame := await socket.receive_bytes()):
                    pass
                assert frame == parcels.to_frame(parcels.Answer(7, None))
            return list(statuses(welcome["transfer_pass"]))

    assert list(statuses("guess")) == [409] * 3
    assert asyncio.run(as_a_worker()) == [410] * 3
    assert os.listdir() == ["job.sh"]


def test_the_pools_limit_on_outputs_holds_though_the_worker_knows_none(pool):
    ad = run_transferring(pool, "echo said; truncate -s 61M large")

    assert ad["HoldReasonCode"] == 33 and "MAX_TRANSFER_OUTPUT_MB" in ad["HoldReason"]
    assert (sorted(os.listdir()), Path("out").read_text()) == (["err", "job.sh", "out"], "said\n")


def test_a_full_disk_under_an_output_holds_the_job_and_keeps_the_old_file(pool, folder):
    with small_disk(folder / "disk", 256) as disk:
        (disk / "large").write_text("old")
        script = "head -c 3000000 /dev/zero > large; echo fits > small"

        ad = run_script(pool, script, f"{TRANSFER}\ninitialdir = disk")

        assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (12, errno.ENOSPC)
        assert f"{disk}/large" in ad["HoldReason"]
        left = {path.name: path.read_text() for path in disk.iterdir()}
        assert left == {"large": "old", "small": "fits\n"}


def test_no_path_link_url_or_cache_gives_a_stranger_the_owners_file(pool, two_users):
    owner, stranger = (Submitter(pool, user) for user in two_users)
    secret = owner.user.write(owner.user.new_folder() / "secret", "s3cret\n" * 20_000, 0o600)
    assert owner.output_of("head -1 secret", TRANSFER, f"transfer_input_files = {secret}")
    link = stranger.user.new_folder() / "link"
    link.symlink_to(secret)
    tries = [
        ("", f"transfer_input_files = {secret}"),
        ("", f"transfer_input_files = {link.parent}"),
        ("", f"transfer_input_files = file://{secret}"),
        ("", f"transfer_input_files = vault://{secret}"),
        (f"ln -s {secret} got", "transfer_output_files = got"),
        (
            f"ln -s {secret} got",
            "transfer_output_files = got",
            f"output_destination = file://{link.parent}",
        ),
        ("echo mine > a", f'transfer_output_remaps = "a = {secret}"'),
        ("echo mine > a", f'transfer_output_remaps = "a = {link}"'),
        ("echo mine > a", f'transfer_output_remaps = "a = file://{secret}"'),
    ]
    statements = []
    for script, *lines in tries:
        resets = [f"{line.partition('=')[0]}=" for line in lines]
        statements += [f"arguments = \"-c '{script or ':'}'\"", *lines, "queue", *resets]
    job = stranger.submit("", TRANSFER, "executable = /bin/sh", *statements)

    pool.finish(job)
    for proc in range(len(tries)):
        reason = pool.ad(f"{job}.{proc}")["HoldReason"]
        assert "Permission denied" in reason or "no luck" in reason
    assert secret.read_text().startswith("s3cret")
    assert subprocess.run(["grep", "-rq", "s3cret", stranger.user.home]).returncode == 1
    listing = pool.run_as(stranger.user, "ls", pool.worker.home.path / "cache", check=False)
    assert "Permission denied" in listing.stderr

    secret.chmod(0)
    again = owner.submit("", TRANSFER, f"transfer_input_files = {secret}")
    assert pool.finish(again)["HoldReasonSubCode"] == errno.EACCES


def test_urls_and_plugins_have_the_jobs_account(pool, two_users):
    owner = Submitter(pool, two_users[0])
    mine = owner.user.write(owner.user.new_folder() / "mine", "", 0o600)
    with Site() as site:
        site.files["/web"] = b"web"
        inputs = f"transfer_input_files = vault://{mine}, {site.url}/web"

        said = owner.output_of("cat mine; stat -c %u mine web", TRANSFER, inputs)

    assert said.split() == [str(owner.user.uid)] * 3
